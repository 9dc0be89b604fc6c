"""`kubetide backfill`: weeks of usage from Prometheus, to Kafka or a file."""

import re
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streams.cli.common import DEFAULT_PREFIX, USAGE, Config, Prefix, fail
from streams.cli.feeding import Cluster, Output, ToBroker, feed
from streams.units import DAY, MINUTE, counted

if TYPE_CHECKING:
    from yarl import URL

    from streams.sources.destination import Destination

_PROGRESS_SECONDS = 2
_HEADER = re.compile(r"([\w-]+):[ \t]*([ -~]*)", re.A)


def backfill(
    prometheus: Annotated[str, typer.Option(envvar="KUBETIDE_PROMETHEUS", metavar="URL", help="Where to read.")],
    broker: ToBroker = None,
    output: Output = None,
    cluster: Cluster = None,
    days: Annotated[float, typer.Option(min=0.01, max=366, metavar="NUMBER", help="How far back to go.")] = 15,
    end: Annotated[str | None, typer.Option(metavar="TIME", help="RFC 3339 or Unix seconds; by default now.")] = None,
    match: Annotated[
        str, typer.Option(metavar="MATCHERS", help='Label matchers for every query, such as cluster="eu1".')
    ] = "",
    header: Annotated[
        list[str] | None,
        typer.Option(
            "--header", "-H", metavar="HEADER", help="'Name: value', or @FILE with one a line. May be repeated."
        ),
    ] = None,
    ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The authorities to trust for Prometheus, in PEM.")
    ] = None,
    config: Config = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Load the history of usage from Prometheus."""
    from streams.sources.backfill import Backfill
    from streams.sources.destination import sample_messages
    from streams.sources.prometheus import connected

    url, headers, last = _url(prometheus), _headers(header or []), _last_minute(end)
    if url.user and "authorization" in map(str.lower, headers):
        raise fail("give a user in the address or an Authorization header, not both", USAGE)

    async def work(destination: "Destination") -> None:
        count, reported = 0, time.monotonic()
        async with connected(url, headers, ca_file) as server:
            matchers = match.strip().removeprefix("{").removesuffix("}")
            history = Backfill(server, matchers, last - round(days * DAY / MINUTE) * MINUTE, last)
            async for samples in history.chunks():
                await destination.write(list(sample_messages(cluster, samples)))
                count += len(samples)
                if time.monotonic() > reported + _PROGRESS_SECONDS:
                    print(f"{history.done:4.0%} read, {counted(count, 'sample')}", file=sys.stderr)
                    reported = time.monotonic()
        print(f"Loaded {counted(count, 'sample')}, of {days:g} days.", file=sys.stderr)
        if history.unowned:
            print(
                f"`kube_pod_owner` (kube-state-metrics) is missing for {counted(len(history.unowned), 'pod')}, "
                "whose usage may find no workload.",
                file=sys.stderr,
            )

    feed(work, output, broker, prefix, config, 5 * MINUTE)


def _url(text: str) -> "URL":
    from yarl import URL

    try:
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise fail("write --prometheus as an address, such as http://localhost:9090", USAGE)


def _headers(given: list[str]) -> dict[str, str]:
    lines = []
    for text in given:
        try:
            lines += Path(text[1:]).read_text(errors="replace").splitlines() if text.startswith("@") else [text]
        except OSError as error:
            raise fail(f"{text[1:]}: {error.strerror}", USAGE) from None
    headers = [_HEADER.fullmatch(line.strip()) for line in lines if line.strip()]
    if not all(headers):
        raise fail("write each --header as 'Name: value', in ASCII on one line", USAGE)
    return {header[1]: header[2] for header in headers if header}


def _last_minute(end: str | None) -> int:
    from streams.decoding import fields

    try:
        return int(min(fields.checked_time(end, None), time.time()) if end else time.time()) // MINUTE * MINUTE
    except ValueError as error:
        raise fail(str(error).replace("`time`", "--end"), USAGE) from None
