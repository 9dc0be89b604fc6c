"""What the commands share. Imports stay light here and in each command's module, so that `--help` is quick."""

import re
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from streams.broker import client

T = TypeVar("T")

FAILED = 1
USAGE = 2


def _checked_prefix(prefix: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", prefix):
        raise typer.BadParameter("a topic's name has only letters, digits, dots, dashes and underscores")
    return prefix


Files = Annotated[
    list[str],
    typer.Argument(metavar="FILE", help="JSON, JSON Lines, YAML or CSV, gzipped or not; - is standard input."),
]
Broker = Annotated[str, typer.Option(envvar="KUBETIDE_BROKER", metavar="HOST:PORT", help="Kafka; several with commas.")]
BrokerOrFiles = Annotated[
    str | None,
    typer.Option(envvar="KUBETIDE_BROKER", metavar="HOST:PORT", help="Read from Kafka, if no FILE is given."),
]
Prefix = Annotated[
    str,
    typer.Option(envvar="KUBETIDE_PREFIX", metavar="NAME", callback=_checked_prefix, help="Starts every topic's name."),
]
Config = Annotated[
    Path | None, typer.Option(envvar="KUBETIDE_CONFIG", metavar="FILE", help="The settings file, in YAML.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one message a line, and nothing else.")]

DEFAULT_PREFIX = "kubetide"


def fail(problem: str, status: int = FAILED) -> typer.Exit:
    """Prints the problem, and gives the exception that ends the command."""
    for line in problem.splitlines():
        print(f"kubetide: {line}", file=sys.stderr)
    return typer.Exit(status)


def kafka(servers: str, prefix: str, config: Path | None) -> "client.Broker":
    """The broker that the three options describe."""
    from streams.broker import client
    from streams.cli import config as settings_file

    return client.Broker(servers, prefix, settings_file.load(config).kafka)


def run_with_kafka(work: Coroutine[Any, Any, T]) -> T:
    """Runs the work, and turns trouble with Kafka into one line."""
    import asyncio

    from streams import logs
    from streams.broker.client import BrokerError

    logs.configure()
    try:
        return asyncio.run(work)
    except BrokerError as error:
        raise fail(str(error)) from None
