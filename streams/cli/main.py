"""The list of commands."""

import gc
import io
import sys

import typer

from streams.cli import analyze, backfill, backtest, collect, costs, demo, patches, prices, send, serve, tail, worker

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def kubetide() -> None:
    """Replica counts, requests, drains, scale-ups and costs for Kubernetes, streamed on Kafka."""
    gc.set_threshold(
        500_000, 50
    )  # input is millions of short-lived objects with no cycles; the default halves the speed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name may hold what the terminal's encoding cannot


for command in (
    demo.demo,
    analyze.analyze,
    worker.worker,
    collect.collect,
    backfill.backfill,
    send.send,
    tail.tail,
    serve.serve,
    patches.patches,
    costs.costs,
    backtest.backtest,
    demo.simulate,
    worker.topics,
    prices.fit_prices,
):
    app.command()(command)
