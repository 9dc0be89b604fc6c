"""`kubetide collect`: a cluster's objects and usage, to Kafka or a file."""

import contextlib
import math
import re
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streams.cli.common import DEFAULT_PREFIX, USAGE, Config, Prefix, fail
from streams.cli.feeding import Cluster, Output, ToBroker, feed
from streams.units import MINUTE, counted

if TYPE_CHECKING:
    from streams.sources.destination import Destination

_LABEL = r"[a-z0-9][a-z0-9-]*"


def collect(
    broker: ToBroker = None,
    output: Output = None,
    cluster: Cluster = None,
    once: Annotated[bool, typer.Option("--once", help="Take one snapshot and exit.")] = False,
    kubeconfig: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default KUBECONFIG, ~/.kube/config, or the pod's service account."),
    ] = None,
    context: Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig's context.")] = None,
    namespace: Annotated[
        list[str] | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Only this one, and no nodes. May be repeated."),
    ] = None,
    resource: Annotated[
        list[str] | None,
        typer.Option(metavar="GROUP/VERSION/PLURAL", help="A further kind that owns pods. May be repeated."),
    ] = None,
    interval: Annotated[
        float, typer.Option(min=1, max=900, metavar="SECONDS", help="Seconds between readings of usage.")
    ] = 15,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address that --port listens on.")] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="NUMBER", help="Answer /healthz and /readyz here.")
    ] = None,
    config: Config = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Follow a cluster's objects and usage. It only reads, and passes on no secret."""
    import asyncio

    from streams.agents import probes
    from streams.sources.collector import Collector
    from streams.sources.destination import SourceError
    from streams.sources.follower import Resource
    from streams.sources.kubernetes_api import Api

    if not all(re.fullmatch(_LABEL, name) for name in namespace or ()):
        raise fail("--namespace takes one name, of small letters, digits and dashes", USAGE)
    if not all(re.fullmatch(rf"{_LABEL}(\.{_LABEL})*/{_LABEL}/{_LABEL}", name) for name in resource or ()):
        raise fail("write --resource as group/version/plural, such as apps.kruise.io/v1alpha1/clonesets", USAGE)
    further = [Resource(*name.rsplit("/", 1)) for name in resource or ()]

    async def work(destination: "Destination") -> None:
        if not once and (task := asyncio.current_task()):
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        collector = Collector(Api(kubeconfig, context), destination, cluster, namespace or [], further)
        if port:
            try:
                await probes.listen(host, port, lambda: collector.ready)
            except OSError as error:
                raise SourceError(f"cannot listen on port {port}: {error.strerror}") from None
        objects, samples = await collector.once(patient=not once)
        print(f"Collected {counted(objects, 'object')} and {counted(samples, 'sample')}.", file=sys.stderr)
        if not once:
            print("Following the cluster until stopped.", file=sys.stderr)
            await collector.follow(interval)

    with contextlib.suppress(asyncio.CancelledError):
        feed(work, output, broker, prefix, config, 2 * MINUTE if once else math.inf)
