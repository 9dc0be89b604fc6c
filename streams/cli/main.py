"""The list of commands."""

import typer

from streams.cli import analyze

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def kubetide() -> None:
    """Replica counts, requests, drains, scale-ups and costs for Kubernetes, streamed on Kafka."""


app.command()(analyze.analyze)
