"""The list of commands."""

import gc
import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from streams.cli import analyze, backfill, backtest, collect, costs, demo, patches, prices, send, serve, tail, worker
from streams.cli.common import fail


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> None:
        """A full disk is one line. A closed pipe is no error, and Click sees to it."""
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            sys.stdout = None  # or Python would try to flush it again
            raise fail(str(error)) from None


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"kubetide {version('kubetide')}")
        raise typer.Exit


@app.callback()
def kubetide(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    """Replica counts, requests, drains, scale-ups and costs for Kubernetes, streamed on Kafka."""
    # Input is millions of short-lived objects with no cycles, on which the default threshold halves the speed.
    gc.set_threshold(500_000, 50)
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
