"""`kubetide demo` and `kubetide simulate`: the service on a simulated cluster."""

from pathlib import Path
from typing import Annotated

import typer

from streams.cli.common import DEFAULT_PREFIX, Broker, Config, Prefix, kafka, run_with_kafka
from streams.cli.saving import Html


def demo(
    once: Annotated[bool, typer.Option("--once", help="Print the advice, and exit.")] = False,
    html: Html = None,
    # No variable stands in for this option, so that the demo never joins a real deployment unasked.
    broker: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Your Kafka, in place of the built-in broker.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The settings file, in YAML.")] = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Try it all on a simulated cluster. It runs a broker, a worker and the page, with nothing to set up."""
    from streams.cli import showing

    run_with_kafka(showing.demo(broker, prefix, config, once, html))


def simulate(broker: Broker, config: Config = None, prefix: Prefix = DEFAULT_PREFIX) -> None:
    """Send the demo's cluster to Kafka. Its history comes first, then live data until stopped."""
    from streams.cli import showing

    run_with_kafka(showing.simulate(kafka(broker, prefix, config)))
