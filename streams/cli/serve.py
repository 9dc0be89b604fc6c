"""`kubetide serve`: the output topics over HTTP."""

import os
import re
from typing import Annotated

import typer

from streams.cli.common import DEFAULT_PREFIX, USAGE, Broker, Config, Prefix, fail, kafka, run_with_kafka

DEFAULT_PORT = 8080


def serve(
    broker: Broker,
    config: Config = None,
    prefix: Prefix = DEFAULT_PREFIX,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="NUMBER", help="0 takes any free one.")] = DEFAULT_PORT,
    alertmanager: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Forward alerts here. Repeat it for each member.")
    ] = None,
) -> None:
    """Serve the advice as a page, a JSON API and Prometheus metrics.

    If KUBETIDE_TOKEN is set, every request for data must bring it as a bearer token.
    """
    import asyncio

    from yarl import URL

    from streams import logs
    from streams.cli.lasting import until_stopped
    from streams.web import server
    from streams.web.alertmanager import forward
    from streams.web.feed import Feed

    source = kafka(broker, prefix, config)
    token = _token()
    try:
        members = [URL(address) for address in alertmanager or ()]
        if not all(member.scheme in ("http", "https") and member.host for member in members):
            raise ValueError
    except ValueError:
        raise fail("--alertmanager must be a URL, such as http://alertmanager:9093", USAGE) from None
    try:
        listener = server.listen(host, port)
    except OSError as error:
        raise fail(f"cannot listen on {host}, port {port}: {str(error.strerror).partition(' (')[0]}") from None
    feed = Feed()

    async def announce() -> None:
        await feed.advice_read.wait()
        logs.log.info("serving", address=server.address(listener))
        if token is None and not server.is_loopback(listener.getsockname()[0]):
            logs.log.warning("anyone who can reach this port can read the advice; set KUBETIDE_TOKEN")
        await asyncio.Future()

    forwarders = (forward(feed, member) for member in members)
    run_with_kafka(until_stopped(server.serve(feed, listener, token), announce(), *feed.readers(source), *forwarders))


def _token() -> str | None:
    """Not an option, which other users could read in the list of processes."""
    if (token := os.environ.get("KUBETIDE_TOKEN")) is None:
        return None
    if not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise fail("KUBETIDE_TOKEN must be printable ASCII with no space; unset it to serve without a token", USAGE)
    return token
