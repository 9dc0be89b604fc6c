"""The list of commands."""

import io
import sys

import typer

from streams.cli import analyze, prices, send, tail, worker

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def kubetide() -> None:
    """Replica counts, requests, drains, scale-ups and costs for Kubernetes, streamed on Kafka."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name may hold what the terminal's encoding cannot


for command in (analyze.analyze, worker.worker, send.send, tail.tail, worker.topics, prices.fit_prices):
    app.command()(command)
