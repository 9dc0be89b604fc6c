"""The life of one partition on a worker: claim, restore, then read, sweep, publish and checkpoint."""

import asyncio
import contextlib
import time
from collections import deque
from dataclasses import dataclass

from aiokafka import AIOKafkaProducer, TopicPartition
from faust.types import TableT

from streams.agents import formats, metrics
from streams.agents.changelog import Changelog, RivalError
from streams.agents.checkpoint import Checkpoints, IncompleteError
from streams.agents.horizon import Horizon
from streams.agents.outlet import Outlet
from streams.agents.tenants import Tenants
from streams.broker import following, topics
from streams.broker.client import Broker, BrokerError
from streams.broker.following import Offsets
from streams.logs import log
from streams.packing import PIECE_BYTES
from streams.settings import Settings

_TICK_SECONDS = 0.1
_INBOX_RECORDS = 256
# How long Faust gets to deliver a record that is known to exist, before the partition fetches it itself.
_DELIVERY_SECONDS = 1.5
# Long enough for a rival that lost the partition to hear of it.
_RIVAL_SECONDS = 2
_LONGEST_CHECKPOINT_PERIODS = 10


@dataclass(frozen=True)
class Services:
    """What a worker's partitions share."""

    broker: Broker
    settings: Settings
    counts: dict[str, int]
    table: TableT[bytes, bytes]
    producer: AIOKafkaProducer
    horizon: Horizon


class Partition:
    """The manifest's offset is the only one that counts. Whatever Faust skips or repeats is made good against it."""

    def __init__(self, services: Services, number: int) -> None:
        self.offset = 0
        """Of the next batch."""
        self.place = TopicPartition(services.broker.topic(topics.BATCHES), number)
        self.caught_up = False
        self._services = services
        self._changelog = Changelog(services.broker, services.table, number)
        self._inbox: deque[tuple[int, bytes]] = deque()
        self._tenants = self._no_tenants({})
        self._stop = asyncio.Event()
        self._checkpointed = 0.0
        self._bytes_until_checkpoint = 0

    def _no_tenants(self, published: dict[str, int]) -> Tenants:
        services = self._services
        outlet = Outlet(services.broker, services.producer, services.counts, self.place.partition, published)
        return Tenants(services.settings, outlet)

    def deliver(self, offset: int, value: bytes) -> None:
        """Never waits, so that a busy partition holds up no other. What overflows is fetched again later."""
        if len(self._inbox) < _INBOX_RECORDS:
            self._inbox.append((offset, value))

    def stop(self) -> None:
        """Makes `run` checkpoint and return."""
        self._stop.set()

    async def run(self, restored_to: int) -> None:
        try:
            while not self._stop.is_set():
                try:
                    await self._serve(await self._restore(restored_to))
                except RivalError:
                    log.info(
                        "another worker wrote to this partition; restoring it again", partition=self.place.partition
                    )
                    self.caught_up, restored_to = False, self._changelog.end
                    await asyncio.sleep(_RIVAL_SECONDS)
        finally:
            self._changelog.release()
            self._tenants.release()

    async def _restore(self, restored_to: int) -> Checkpoints:
        # Faust's recovery can skip records, and a rival can delete some meanwhile. A reading from the start cures both.
        for start in (restored_to, 0, 0):
            await self._changelog.claim(start)
            if start and not self._changelog.newest("manifest"):
                continue
            with contextlib.suppress(IncompleteError):
                checkpoints = Checkpoints(self._changelog)
                tenants = self._no_tenants(checkpoints.manifest.published)
                await asyncio.to_thread(tenants.load, checkpoints)
                self._tenants, self.offset = tenants, checkpoints.manifest.offset
                return checkpoints
        raise BrokerError(
            f"records are missing from topic {self._changelog.place.topic}; it must only ever be compacted"
        )

    async def _serve(self, checkpoints: Checkpoints) -> None:
        done = self._checkpointed = time.monotonic()
        restored_offset, checked = self.offset, False
        while not self._stop.is_set():
            await self._read_inbox()
            await self._tenants.end_sweeps(wait=False)
            if (mark := self._services.horizon.mark) and mark.noted > done:
                if mark.ends[self._changelog.place] > self._changelog.end:
                    raise RivalError
                if not checked:
                    checked = True
                    self._rewind_if_remade(mark.ends, restored_offset)
                await self._reach(mark.ends[self.place])
                if self.offset >= mark.ends[self.place]:
                    await self._tenants.take_turns(mark, self._stop)
                    self.caught_up, done = True, mark.noted
            if self._checkpoint_due():
                await self._checkpoint(checkpoints)
            await asyncio.sleep(_TICK_SECONDS)
        await self._checkpoint(checkpoints)

    def _rewind_if_remade(self, ends: Offsets, restored_offset: int) -> None:
        """A topic that ends before the manifest's offset was deleted and made again. Reading twice is harmless."""
        if ends[self.place] < restored_offset:
            log.warning("a topic was made again, and is read from its start", topic=self.place.topic)
            self.offset = 0
        self._tenants.rewind(ends)

    def _checkpoint_due(self) -> bool:
        """Batches are a record too, so large state waits until reading them again would cost as much as saving it."""
        periods = (time.monotonic() - self._checkpointed) / self._services.settings.worker.checkpoint_seconds
        convenient = self._bytes_until_checkpoint <= 0 and not self._tenants.sweeping
        return periods >= (1 if convenient else _LONGEST_CHECKPOINT_PERIODS)

    @property
    def _interrupted(self) -> bool:
        """A long catch-up stops for checkpoints, or a worker that keeps being killed would never get through it."""
        return self._stop.is_set() or self._checkpoint_due()

    async def _read_inbox(self) -> None:
        for _ in range(len(self._inbox)):
            await self._fetch(self._inbox[0][0])
            if self._interrupted:
                return
            offset, value = self._inbox.popleft()
            if offset == self.offset:
                await self._add(offset, value)

    async def _reach(self, end: int) -> None:
        deadline = time.monotonic() + _DELIVERY_SECONDS * self.caught_up
        while self.offset < end and time.monotonic() < deadline and not self._interrupted:
            await asyncio.sleep(_TICK_SECONDS / 5)
            await self._read_inbox()
        await self._fetch(end)

    async def _fetch(self, end: int) -> None:
        if self.offset >= end or self._stop.is_set():
            return
        records = following.read(self._services.broker, {self.place: self.offset}, {self.place: end})
        async with contextlib.aclosing(records):
            async for record in records:
                self._skip_to(record.offset)
                await self._add(record.offset, record.value)
                if self._interrupted:
                    return
        self._skip_to(end)

    def _skip_to(self, offset: int) -> None:
        if offset > self.offset:
            log.error("Kafka deleted batches before they were read", topic=self.place.topic, count=offset - self.offset)
            metrics.EVENTS.labels("batch", "expired").inc(offset - self.offset)
            self.offset = offset

    async def _add(self, offset: int, value: bytes) -> None:
        formats.check_version(value, self.place.topic)
        await self._tenants.add(formats.parcel(value))
        self.offset = offset + 1
        self._bytes_until_checkpoint -= len(value)

    async def _checkpoint(self, checkpoints: Checkpoints) -> None:
        began = time.monotonic()
        if changes := await self._tenants.changes():
            written = await checkpoints.save(changes, self.offset, dict(self._tenants.outlet.known))
            self._bytes_until_checkpoint = written - PIECE_BYTES
            metrics.CHECKPOINT.observe(time.monotonic() - began)
        self._checkpointed = time.monotonic()
