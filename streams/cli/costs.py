"""`kubetide costs`: what a period cost, from files or from the costs topic."""

import functools
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streams.cli.common import DEFAULT_PREFIX, USAGE, BrokerOrFiles, Config, Prefix, fail, run_with_kafka

if TYPE_CHECKING:
    from streams.broker.client import Broker
    from streams.costs.rollup import Query
    from streams.events.costs import Cost
    from streams.settings import Settings

_TIMES = ["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"]
_LONGEST_HISTORY_DAYS = 92


class Every(StrEnum):
    HOUR = "hour"
    DAY = "day"
    MONTH = "month"


def _time_option(name: str, text: str) -> Any:
    return typer.Option(name, formats=_TIMES, metavar="TIME", help=f"{text}, such as 2027-01-04 or 2027-01-04T09:00.")


def costs(
    files: Annotated[list[str] | None, typer.Argument(metavar="FILE", help="Input, as for analyze.")] = None,
    broker: BrokerOrFiles = None,
    by: Annotated[
        str, typer.Option(metavar="SCOPE", help="cluster, node, namespace, workload, or label:KEY.")
    ] = "namespace",
    start: Annotated[datetime | None, _time_option("--from", "The first hour, in UTC")] = None,
    end: Annotated[datetime | None, _time_option("--to", "The first hour left out")] = None,
    every: Annotated[Every | None, typer.Option(help="Split the period.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="This cluster alone.")] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, not a table.")] = False,
    config: Config = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Print what a period cost."""
    from streams.broker.client import Broker
    from streams.cli import config as settings_file
    from streams.costs.rollup import Query

    scope: Any
    scope, _, label = by.partition(":")
    if by not in ("cluster", "node", "namespace", "workload") and not (scope == "label" and label):
        raise fail("--by must be cluster, node, namespace, workload, or label:KEY such as label:team", USAGE)
    start, end = (time and time.replace(tzinfo=time.tzinfo or UTC) for time in (start, end))
    if start and end and start >= end:
        raise fail("--from must come before --to", USAGE)
    query, settings = Query(scope, label, cluster, start, end, every), settings_file.load(config)
    if files:
        _print(_from_files(files, settings, query), query, csv, label_known=True)
    elif broker:
        _print(
            run_with_kafka(_from_topic(Broker(broker, prefix, settings.kafka), query)), query, csv, label_known=False
        )
    else:
        raise fail("give files to read, or --broker", USAGE)


def _print(found: Iterable["Cost"], query: "Query", as_csv: bool, label_known: bool) -> None:
    from streams.costs import rollup
    from streams.report import cost_sheets

    times: set[datetime] = set()
    scopes: set[str] = set()

    def noted(cost: "Cost") -> "Cost":
        times.update((cost.start, cost.time))
        scopes.add(cost.scope)
        return cost

    lines = rollup.roll_up(map(noted, filter(query.covers, found)), query)
    if lines and query.label and not label_known and "label" not in scopes:
        raise fail(f"there are no totals for the label {query.label!r}; add it to the worker's `costs.labels`")
    if not lines:
        where = f" of the cluster {query.cluster!r}" if query.cluster else ""
        when = " in that period" if query.start or query.end else ""
        print(f"No costs{where}{when}. They need Node objects, and start with the first event.", file=sys.stderr)
    if as_csv:
        cost_sheets.write_csv(lines, query.scope, sys.stdout)
    elif lines:
        cost_sheets.show(lines, query.scope, min(times), max(times))


def _from_files(files: list[str], settings: "Settings", query: "Query") -> Iterator["Cost"]:
    from streams.cli import reading
    from streams.costs.advisor import Costs
    from streams.engine.engine import Engine
    from streams.engine.replay import steps
    from streams.placement.groups import configured_price
    from streams.prices.book import PriceBook

    history = settings.history.model_copy(update={"days": _LONGEST_HISTORY_DAYS})
    allocation = settings.costs.model_copy(update={"labels": (query.label,) if query.label else ()})
    settings = settings.model_copy(update={"history": history})
    recording = reading.read(files, settings)
    prices = PriceBook(settings.prices, functools.partial(configured_price, settings.node_groups))
    reading.mention_rejections(recording)
    for batch in recording.batches:
        engine = Engine(batch.cluster, settings)
        for step in steps(batch, every_minute=False):
            engine.add(step)
        for hour in Costs(allocation, prices).advise(engine.view()).values() if engine.now else ():
            yield from hour.values()  # type: ignore[misc]


async def _from_topic(broker: "Broker", query: "Query") -> Iterator["Cost"]:
    import contextlib

    from streams.broker import following
    from streams.events.costs import Cost

    latest: dict[str, bytes | None] = {}
    async with contextlib.aclosing(following.follow(broker, ["costs"])) as records:
        async for record in records:
            if record is None:
                break
            match record[0].split("/"):
                case ["cost", _, scope, *_] if scope in query.scopes:
                    latest[record[0]] = record[1]
    return (Cost.model_validate_json(value) for _, value in sorted(latest.items()) if value)
