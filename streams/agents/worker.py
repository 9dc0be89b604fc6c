"""The worker process: starts the parts, gives each assigned partition a task, and ends well or starts afresh."""

import asyncio
import contextlib
import os
import signal
import sys
import time
from collections.abc import Coroutine
from typing import Any, NoReturn

from aiokafka.errors import KafkaError
from faust.exceptions import FaustError

from streams.agents import heap, intake, metrics, probes
from streams.agents.app import FaustApp
from streams.agents.horizon import Horizon
from streams.agents.partition import Partition, Services
from streams.broker import topics
from streams.broker.client import Broker, BrokerError, UnreachableError
from streams.logs import log
from streams.settings import Settings

_CHECKPOINT_SECONDS = 6
_LEAVE_SECONDS = 2
_RECONNECT_SECONDS = 2
# Set across a restart of the process, where a missing broker is to be waited for rather than reported.
_RESTARTED = "KUBETIDE_RESTARTED"
_STOPS = (signal.SIGTERM, signal.SIGINT)
_KAFKA_TROUBLE = (UnreachableError, KafkaError, FaustError, OSError)


class Worker:
    def __init__(self, broker: Broker, settings: Settings) -> None:
        self._broker, self._settings = broker, settings
        self._partitions: dict[int, tuple[Partition, asyncio.Task[None]]] = {}
        self._faust: FaustApp | None = None
        self._intake: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def ready(self) -> bool:
        faust, caught_up = self._faust, {number for number, (it, _) in self._partitions.items() if it.caught_up}
        return faust is not None and faust.recovered and faust.assigned <= caught_up

    async def run(self, port: int | None) -> NoReturn:
        """Ends the process itself, since Kafka's clients would wait long for a broker that is gone."""
        for number in _STOPS:
            asyncio.get_running_loop().add_signal_handler(number, self._end)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        try:
            if port is not None:
                await self._listen(port)
            self._start(self._serve())
            await self._ended
        except BrokerError as error:
            if isinstance(error, UnreachableError) and _RESTARTED in os.environ:
                _restart(error)
            print(f"kubetide: {error}", file=sys.stderr, flush=True)
            os._exit(1)
        except _KAFKA_TROUBLE as error:
            _restart(error)
        except Exception:
            log.exception("the worker failed")
            os._exit(1)
        await self._stop()
        os._exit(0)

    async def _listen(self, port: int) -> None:
        try:
            await probes.listen(self._settings.worker.host, port, lambda: self.ready)
        except OSError as error:
            raise BrokerError(f"cannot listen on port {port}: {error.strerror}") from None

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """If the work fails, so does the worker."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            self._end(task.exception())

    def _end(self, error: BaseException | None = None) -> None:
        if not self._ended.done():
            self._ended.set_exception(error) if error else self._ended.set_result(None)

    async def _serve(self) -> None:
        broker, counts = self._broker, await self._provide()
        os.environ[_RESTARTED] = "1"
        partitions = counts[broker.topic(topics.BATCHES)]
        self._faust = faust = FaustApp(broker, partitions, self._deliver)
        async with broker.producer() as producer:
            services = Services(broker, self._settings, counts, faust.table, producer, Horizon(broker, counts))
            self._intake = self._start(intake.Intake(broker, producer, counts).run())
            self._start(faust.run())
            self._start(heap.keep_trimmed())
            self._start(services.horizon.run())
            log.info("started", broker=broker.servers, prefix=broker.prefix)
            while True:
                await self._follow_assignment(faust, services)
                await asyncio.sleep(0.1)

    async def _provide(self) -> dict[str, int]:
        while True:
            try:
                counts = await topics.provide(self._broker, topics.CONFIGS)
                break
            except UnreachableError as error:
                if _RESTARTED not in os.environ:
                    raise
                log.warning("waiting for Kafka", problem=str(error))
                await asyncio.sleep(_RECONNECT_SECONDS)
        batches, state = map(self._broker.topic, topics.INTERNAL)
        if counts[batches] != counts[state]:
            raise BrokerError(
                f"topic {batches} has {counts[batches]} partitions and {state} has {counts[state]}; they must be equal"
            )
        if missing := self._broker.settings.topics.keys() - counts.keys():
            raise BrokerError(f"there is no topic {min(missing)}, which `kafka.topics` names")
        return counts

    def _deliver(self, number: int, offset: int, value: bytes) -> None:
        if number in self._partitions:
            self._partitions[number][0].deliver(offset, value)

    async def _follow_assignment(self, faust: FaustApp, services: Services) -> None:
        """Faust revokes every partition at each rebalance. Those that come straight back are not interrupted."""
        for number in self._partitions.keys() - faust.assigned:
            _, task = self._partitions.pop(number)
            task.cancel()
            await asyncio.wait([task])
        if faust.recovered and not self._ended.done() and (new := faust.assigned - self._partitions.keys()):
            for number in new:
                partition = Partition(services, number)
                self._partitions[number] = partition, self._start(partition.run(faust.restored_to[number]))
            log.info("assigned", partitions=",".join(map(str, sorted(faust.assigned))))
        if mark := services.horizon.mark:
            lags = (mark.ends[partition.place] - partition.offset for partition, _ in self._partitions.values())
            metrics.LAG.labels("engine").set(sum(max(lag, 0) for lag in lags))

    async def _stop(self) -> None:
        """Whatever does not finish in time is read again by the next owner."""
        leaving = [self._intake] if self._intake and self._intake.cancel() else []
        for partition, _ in self._partitions.values():
            partition.stop()
        if tasks := [task for _, task in self._partitions.values()]:
            await asyncio.wait(tasks, timeout=_CHECKPOINT_SECONDS)
        if self._faust:
            with contextlib.suppress(Exception):
                await asyncio.wait([*leaving, asyncio.create_task(self._faust.stop())], timeout=_LEAVE_SECONDS)
        log.info("stopped")


def _restart(error: BaseException) -> NoReturn:
    """All state is in Kafka, so a new process is the surest way back from a failed delivery or a lost broker."""
    log.warning("starting again after trouble with Kafka", problem=str(error) or type(error).__name__)
    sys.stderr.flush()
    for number in _STOPS:
        signal.signal(number, lambda *_: os._exit(0))
    time.sleep(1)
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)  # a stop waits for the new process to handle it
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
