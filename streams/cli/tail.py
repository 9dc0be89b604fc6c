"""`kubetide tail`: the output topics on a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from streams.cli.common import DEFAULT_PREFIX, USAGE, Broker, Config, Json, Prefix, fail, kafka, run_with_kafka
from streams.units import counted

if TYPE_CHECKING:
    from streams.broker import client
    from streams.events.base import Message

_PATIENCE_SECONDS = 8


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

    latest: dict[str, bytes | None] | None = {}
    records = following.follow(broker, {TOPICS[MODELS[name]] for name in types}, _PATIENCE_SECONDS)
    async with contextlib.aclosing(records):
        async for record in records:
            if record is None and latest is not None:
                _print_state([(key, value) for key, value in sorted(latest.items()) if value], as_json)
                latest = None
            if record is None:
                sys.stdout.flush()
                if once:
                    return
            elif record[0].partition("/")[0] in types:
                if latest is None:
                    _print_change(*record, as_json)
                else:
                    latest[record[0]] = record[1]


def _messages(records: Iterable[tuple[str, bytes]]) -> Iterator["Message"]:
    from streams.events.outputs import MODELS
    from streams.logs import log

    for key, value in records:
        try:
            yield MODELS[key.partition("/")[0]].model_validate_json(value)
        except ValueError:
            log.warning("skipped a record that is no kubetide message", key=ascii(key[:300]))


def _print_state(records: list[tuple[str, bytes]], as_json: bool) -> None:
    if as_json:
        sys.stdout.buffer.writelines(value + b"\n" for _, value in records)
        return
    from streams import report
    from streams.events.base import Advice

    report.show(messages := list(_messages(records)))
    if expired := sum(isinstance(it, Advice) and it.valid_until.timestamp() < time.time() for it in messages):
        print(f"\nExpired: {counted(expired, 'message')} of this advice. Act on none until the worker has new input.")


def _print_change(key: str, value: bytes | None, as_json: bool) -> None:
    from streams import report
    from streams.events.base import withdrawal

    if as_json:
        sys.stdout.buffer.write((value or withdrawal(key, time.time())) + b"\n")
    elif not value:
        print(report.withdrawal_line(key))
    else:
        for message in _messages([(key, value)]):
            print(report.line(message))
