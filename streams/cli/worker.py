"""`kubetide worker` and `kubetide topics`: the service, and what it needs of Kafka."""

import shlex
import signal
from typing import Annotated

import typer

from streams.cli.common import DEFAULT_PREFIX, Broker, Config, Prefix, kafka


def worker(
    broker: Broker,
    config: Config = None,
    prefix: Prefix = DEFAULT_PREFIX,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="PORT", help="Serve /healthz, /readyz and /metrics here.")
    ] = None,
) -> None:
    """Run the service. It creates missing topics, and several may run at once."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # until the worker can end well
    import asyncio

    from streams import logs
    from streams.agents.worker import Worker
    from streams.broker import client
    from streams.cli import config as settings_file

    settings = settings_file.load(config)
    logs.configure()

    async def run() -> None:
        await Worker(client.Broker(broker, prefix, settings.kafka), settings).run(port)

    asyncio.run(run())


def topics(broker: Broker = "localhost:9092", config: Config = None, prefix: Prefix = DEFAULT_PREFIX) -> None:
    """Print the commands that make the topics. Use it where a worker may not create them."""
    from streams.broker import topics as needed

    service = kafka(broker, prefix, config)
    for name in needed.CONFIGS:
        topic = needed.wanted(service, name)
        words = ["kafka-topics.sh", "--bootstrap-server", broker, "--create", "--topic", topic.name]
        words += ["--partitions", str(topic.partitions)]
        print(shlex.join(words + [word for item in topic.config.items() for word in ("--config", "=".join(item))]))
