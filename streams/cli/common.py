"""What the commands share. Imports stay light here and in each command's module, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

FAILED = 1
USAGE = 2

Files = Annotated[
    list[str],
    typer.Argument(metavar="FILE...", help="JSON, JSON Lines, YAML or CSV, gzipped or not; - is standard input."),
]
Broker = Annotated[str, typer.Option(envvar="KUBETIDE_BROKER", help="Kafka, as host:port; several with commas.")]
Prefix = Annotated[str, typer.Option(envvar="KUBETIDE_PREFIX", help="Starts every topic's name.")]
Config = Annotated[Path | None, typer.Option(envvar="KUBETIDE_CONFIG", help="The settings file, in YAML.")]
Json = Annotated[bool, typer.Option("--json", help="Print one message a line, and nothing else.")]

DEFAULT_PREFIX = "kubetide"


def fail(problem: str, status: int = FAILED) -> typer.Exit:
    """Prints the problem, and gives the exception that ends the command."""
    for line in problem.splitlines():
        print(f"kubetide: {line}", file=sys.stderr)
    return typer.Exit(status)
