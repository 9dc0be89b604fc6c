"""Runs the demo: the real worker as a child process, fed by the simulation."""

import asyncio
import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import confluent_kafka

from streams import report
from streams.broker import sending, topics
from streams.broker.client import Broker
from streams.cli import progress
from streams.cli.common import fail, kafka
from streams.cli.lasting import first_to_end, until_stopped
from streams.cli.saving import save_page
from streams.cli.serve import DEFAULT_PORT
from streams.demo.simulation import CLUSTER, HISTORY_DAYS, Simulation
from streams.events.outputs import MODELS
from streams.logs import log
from streams.report.board import Board
from streams.web import feed

SCRAPE_SECONDS = 15
_PATIENCE_SECONDS = 180
_LOG_LINES = 20


async def simulate(broker: Broker) -> None:
    async def send() -> None:
        simulation = Simulation(int(time.time()))
        await sending.send(broker, simulation.history())
        log.info("sent the history; live data follows", cluster=CLUSTER, days=HISTORY_DAYS)
        await _keep_sending(broker, simulation)

    await until_stopped(send())


async def demo(servers: str | None, prefix: str, config: Path | None, once: bool, html: Path | None) -> None:
    with contextlib.nullcontext(servers) if servers else _built_in_broker() as address:
        broker = kafka(address, prefix, config)
        print(f"Simulating {HISTORY_DAYS} days of a shop's cluster, with faults and one bad sample.", file=sys.stderr)
        print(f"A worker reads them from Kafka at {address}.", file=sys.stderr)
        await topics.provide(broker, topics.CONFIGS)
        simulation = Simulation(int(time.time()))
        await sending.send(broker, simulation.history())
        await until_stopped(_present(broker, simulation, once, html), _run_worker(broker, config))


@contextlib.contextmanager
def _built_in_broker() -> Iterator[str]:
    """librdkafka's, which lives as long as the client that holds it."""
    # The worker inherits these. This broker has no login, and no administration but for making topics on first use.
    for name in [name for name in os.environ if name.upper().startswith(("KUBETIDE_KAFKA", "KUBETIDE_CONFIG"))]:
        del os.environ[name]
    os.environ["KUBETIDE_KAFKA__MANAGE_TOPICS"] = "false"
    holder = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (member,) = holder.list_topics(timeout=_PATIENCE_SECONDS).brokers.values()
    yield f"{member.host}:{member.port}"


async def _run_worker(broker: Broker, config: Path | None) -> None:
    options = [f"--broker={broker.servers}", f"--prefix={broker.prefix}", *([f"--config={config}"] if config else [])]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        # -P keeps a folder called `streams` in the working directory from standing in for ours.
        command = sys.executable, "-P", "-m", "streams", "worker", *options
        worker = await asyncio.create_subprocess_exec(*command, stdout=output, stderr=output)
        try:
            if await worker.wait():
                output.seek(0)
                raise fail("the worker failed:\n" + "".join(output.readlines()[-_LOG_LINES:]))
        finally:
            if worker.returncode is None:
                worker.terminate()
                await worker.wait()


async def _present(broker: Broker, simulation: Simulation, once: bool, html: Path | None) -> None:
    with progress.bar("Waiting for the advice"):
        board = await _first_advice(broker, simulation)
    print(file=sys.stderr)
    report.show(message for message in board.messages() if message.cluster == CLUSTER)
    print(flush=True)
    if html:
        save_page(board, html)
    if not once:
        await _stay(broker, simulation)


async def _first_advice(broker: Broker, simulation: Simulation) -> Board:
    """A sweep's messages arrive one by one, so it waits until every topic has spoken and nothing changes any more."""
    deadline, before = time.monotonic() + _PATIENCE_SECONDS, None
    while time.monotonic() < deadline:
        board = await feed.read(broker, topics.OUTPUTS)
        if (cluster := board.clusters.get(CLUSTER)) and cluster.time and cluster.time.timestamp() >= simulation.start:
            if before == (now := [cluster.all(model) for model in MODELS.values()]):
                return board
            before = now
        await asyncio.sleep(0.5)
    raise fail(f"the worker published no advice within {_PATIENCE_SECONDS} seconds")


async def _stay(broker: Broker, simulation: Simulation) -> None:
    from streams.web import server

    try:
        listener = server.listen("127.0.0.1", DEFAULT_PORT)
    except OSError:
        listener = server.listen("127.0.0.1", 0)
    live = feed.Feed()
    print("The cluster keeps running until Ctrl-C. To follow it from another terminal:")
    print(f"  {sys.argv[0]} tail --broker {broker.servers} --prefix {broker.prefix}")
    print(f"The page is at {server.address(listener)}", flush=True)
    await first_to_end(
        server.serve(live, listener, token=None), _keep_sending(broker, simulation), *live.readers(broker)
    )


async def _keep_sending(broker: Broker, simulation: Simulation) -> None:
    while True:
        await asyncio.sleep(SCRAPE_SECONDS)
        await sending.send(broker, simulation.at(int(time.time())))
