"""What `collect` and `backfill` share."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streams.cli.common import USAGE, fail, kafka, run_with_kafka

if TYPE_CHECKING:
    from streams.sources.destination import Destination


def _checked_cluster(name: str | None) -> str | None:
    from streams.decoding import fields

    try:
        return fields.cluster_name(name) if name else None
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


ToBroker = Annotated[str | None, typer.Option(envvar="KUBETIDE_BROKER", metavar="HOST:PORT", help="Send to Kafka.")]
Output = Annotated[
    str | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Add to this file instead, for `analyze`; - is standard output."
    ),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="NAME", callback=_checked_cluster, help="The cluster's name in the advice.")
]


def feed(
    work: Callable[["Destination"], Awaitable[None]],
    output: str | None,
    broker: str | None,
    prefix: str,
    config: Path | None,
    patience_seconds: float,
) -> None:
    from streams.sources.destination import FileDestination, SourceError
    from streams.sources.files import UnreadableError

    async def run() -> None:
        if output:
            await work(FileDestination(output))
        elif broker:
            from streams.broker import destination

            async with destination.opened(kafka(broker, prefix, config), patience_seconds) as topics:
                await work(topics)

    if not (output or broker):
        raise fail("give --broker for Kafka, or --output for a file", USAGE)
    try:
        run_with_kafka(run())
    except (SourceError, UnreadableError) as error:
        raise fail(str(error)) from None
