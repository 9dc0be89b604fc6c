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
from streams.agents.horizon import Horizon, Mark
from streams.agents.outlet import Outlet
from streams.agents.tenant import Tenant
from streams.broker import following, topics
from streams.broker.client import Broker, BrokerError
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
        self._tenants: dict[str, Tenant] = {}
        self._stopping = False
        self._restored_offset = 0
        self._checkpointed = 0.0
        self._bytes_until_checkpoint = 0

    def deliver(self, offset: int, value: bytes) -> None:
        """Never waits, so that a busy partition holds up no other. What overflows is fetched again later."""
        if len(self._inbox) < _INBOX_RECORDS:
            self._inbox.append((offset, value))

    def stop(self) -> None:
        """Makes `run` checkpoint and return."""
        self._stopping = True

    async def run(self, restored_to: int) -> None:
        try:
            while not self._stopping:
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
            for cluster in self._tenants:
                metrics.DATA_AGE.remove(cluster)

    async def _restore(self, restored_to: int) -> Checkpoints:
        # Faust's recovery can skip records, and a rival can delete some meanwhile. A reading from the start cures both.
        for start in (restored_to, 0, 0):
            await self._changelog.claim(start)
            if start and not self._changelog.newest("manifest"):
                continue
            with contextlib.suppress(IncompleteError):
                checkpoints = Checkpoints(self._changelog)
                self._tenants = await asyncio.to_thread(self._load, checkpoints)
                self.offset = self._restored_offset = checkpoints.manifest.offset
                return checkpoints
        raise BrokerError(
            f"records are missing from topic {self._changelog.place.topic}; it must only ever be compacted"
        )

    def _load(self, checkpoints: Checkpoints) -> dict[str, Tenant]:
        tenants = {cluster: Tenant(cluster, self._services.settings) for cluster in checkpoints.manifest.clusters}
        for cluster, tenant in tenants.items():
            for name, part in checkpoints.parts(cluster):
                tenant.load(name, part)
        return tenants

    async def _serve(self, checkpoints: Checkpoints) -> None:
        services, done, known = self._services, time.monotonic(), checkpoints.manifest.published
        outlet = Outlet(services.broker, services.producer, services.counts, self.place.partition, known)
        self._checkpointed, checked = done, False
        while not self._stopping:
            await self._read_inbox()
            if (mark := services.horizon.mark) and mark.noted > done:
                if mark.ends[self._changelog.place] > self._changelog.end:
                    raise RivalError
                if not checked:
                    checked = True
                    self._rewind_if_remade(mark, outlet)
                await self._reach(mark.ends[self.place])
                if self.offset >= mark.ends[self.place]:
                    await self._publish(mark, outlet)
                    self.caught_up, done = True, mark.noted
            if self._checkpoint_due():
                await self._checkpoint(checkpoints, outlet)
            await asyncio.sleep(_TICK_SECONDS)
        await self._checkpoint(checkpoints, outlet)

    def _rewind_if_remade(self, mark: Mark, outlet: Outlet) -> None:
        """A topic that ends before the manifest's offset was deleted and made again. Reading twice is harmless."""
        if mark.ends[self.place] < self._restored_offset:
            log.warning("a topic was made again, and is read from its start", topic=self.place.topic)
            self.offset = 0
        for topic in outlet.rewind(mark.ends):
            log.warning("a topic was made again, and its advice is published anew", topic=topic)
            for tenant in self._tenants.values():
                tenant.forget_published(topic)

    def _checkpoint_due(self) -> bool:
        """Batches are a record too, so large state waits until reading them again would cost as much as saving it."""
        periods = (time.monotonic() - self._checkpointed) / self._services.settings.worker.checkpoint_seconds
        return periods >= (1 if self._bytes_until_checkpoint <= 0 else _LONGEST_CHECKPOINT_PERIODS)

    @property
    def _interrupted(self) -> bool:
        """A long catch-up stops for checkpoints, or a worker that keeps being killed would never get through it."""
        return self._stopping or self._checkpoint_due()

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
        if self.offset >= end or self._stopping:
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
        parcel, settings = formats.parcel(value), self._services.settings
        cluster = parcel.batch.cluster
        if cluster not in self._tenants and len(self._tenants) < settings.worker.max_clusters:
            self._tenants[cluster] = Tenant(cluster, settings)
        if cluster in self._tenants:
            await asyncio.to_thread(self._tenants[cluster].add, parcel)
        else:
            log.warning("input refused", cluster=cluster, reason="the partition already has `worker.max_clusters`")
            metrics.EVENTS.labels("batch", "over_limit").inc()
        self.offset = offset + 1
        self._bytes_until_checkpoint -= len(value)

    async def _publish(self, mark: Mark, outlet: Outlet) -> None:
        for found in await outlet.unaccounted(mark.ends):
            if tenant := self._tenants.get(found.cluster):
                tenant.observe(found.section, found.id, found.value)
        for cluster, tenant in self._tenants.items():
            if tenant.abandoned:
                await outlet.publish(cluster, tenant.farewell())
            elif not self._stopping:
                # In a thread, so that heartbeats and the other partitions go on.
                news = await asyncio.to_thread(tenant.sweep, mark.noted) if tenant.due(mark.noted) else []
                await outlet.publish(cluster, news + tenant.watch())

    async def _checkpoint(self, checkpoints: Checkpoints, outlet: Outlet) -> None:
        """Every output is delivered by now, since only this task publishes and it waits for each delivery."""
        gone = [
            name for name, tenant in self._tenants.items() if tenant.abandoned and not tenant.engine.ledger.sections
        ]
        for cluster in gone:
            del self._tenants[cluster]
            metrics.DATA_AGE.remove(cluster)
        unsaved = {cluster: tenant for cluster, tenant in self._tenants.items() if tenant.unsaved}
        if unsaved or gone:
            with metrics.CHECKPOINT.time():
                changes = await asyncio.to_thread(
                    lambda: {cluster: tenant.save() for cluster, tenant in unsaved.items()}
                )
                written = await checkpoints.save({**changes, **dict.fromkeys(gone)}, self.offset, dict(outlet.known))
            self._bytes_until_checkpoint = written - PIECE_BYTES
        self._checkpointed = time.monotonic()
