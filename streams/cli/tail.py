"""`kubetide tail`: the output topics on a terminal."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from streams.cli.common import DEFAULT_PREFIX, USAGE, Broker, Config, Json, Prefix, fail, kafka, run_with_kafka

if TYPE_CHECKING:
    from streams.broker import client


def tail(
    broker: Broker,
    types: Annotated[
        list[str] | None,
        typer.Argument(metavar="TYPE", help="Message types or topics, such as resources or alerts; all if none."),
    ] = None,
    config: Config = None,
    prefix: Prefix = DEFAULT_PREFIX,
    json: Json = False,
    once: Annotated[bool, typer.Option("--once", help="Print the latest message of each live key, and exit.")] = False,
) -> None:
    """Follow the advice."""
    from streams.events.outputs import MODELS, TOPICS

    wanted = set() if types else set(MODELS)
    for word in types or ():
        if not (named := {name for name, model in MODELS.items() if word in (name, TOPICS[model])}):
            raise fail(f"there is no message type {word!r}; there are {', '.join(MODELS)}", USAGE)
        wanted |= named
    run_with_kafka(_follow(kafka(broker, prefix, config), wanted, json, once))


async def _follow(broker: "client.Broker", types: set[str], as_json: bool, once: bool) -> None:
    import contextlib

    from streams.broker import following
    from streams.events.outputs import MODELS, TOPICS
    from streams.logs import log
    from streams.report.tailing import JsonLines, Tables

    output, caught_up = JsonLines() if as_json else Tables(), False
    async with contextlib.aclosing(following.follow(broker, {TOPICS[MODELS[name]] for name in types})) as records:
        async for record in records:
            if record is None:
                if not caught_up:
                    output.print_state()
                caught_up = True
                sys.stdout.flush()
                if once:
                    return
            elif record[0].partition("/")[0] in types:
                try:
                    (output.print_change if caught_up else output.hold)(*record)
                except ValueError:
                    log.warning("skipped a record that is no kubetide message", key=ascii(record[0][:300]))
