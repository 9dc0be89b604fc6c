"""The input topics, as the place where `collect` and `backfill` write."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Any

import orjson
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.partitioner import DefaultPartitioner

from streams.broker import following, records, topics
from streams.broker.client import Broker, BrokerError
from streams.broker.sending import deliver
from streams.logs import log
from streams.units import DAY, HOUR

_PAUSE_SECONDS = 1
# A first run finds nothing of its own, and other clusters may have filled the partition.
_SEARCH_SECONDS, _SEARCH_DAYS = 20, 7


class KafkaDestination:
    def __init__(self, broker: Broker, producer: AIOKafkaProducer, patience_seconds: float) -> None:
        self._broker, self._producer, self._patience_seconds = broker, producer, patience_seconds
        self._away = False

    async def write(self, messages: list[Any]) -> None:
        """Sends them all again until they arrive, since twice is the same as once."""
        prepared, deadline = list(records.records(messages)), time.monotonic() + self._patience_seconds
        while prepared:
            try:
                await deliver(self._broker, self._producer, prepared)
            except errors.KafkaError as error:
                if not (error.retriable or isinstance(error, errors.KafkaTimeoutError)) or time.monotonic() > deadline:
                    raise
                if not self._away:
                    log.warning("Kafka is away; trying again", error=str(error))
                self._away = True
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                if self._away:
                    log.info("Kafka is back")
                self._away = False
                return

    async def written(self, cluster: str | None, source: str) -> AsyncIterator[Any]:
        topic, key = self._broker.topic(topics.OBJECTS), records.object_key(cluster)
        numbers = sorted(await self._producer.partitions_for(topic))
        partition = TopicPartition(topic, DefaultPartitioner()(key, numbers, numbers))
        try:
            async with self._broker.consumer() as consumer:
                start, end = await self._last_hours(consumer, partition, key, orjson.dumps(source))
            async for record in following.read(self._broker, {partition: start}, {partition: end}):
                if record.key == key:
                    with contextlib.suppress(orjson.JSONDecodeError):
                        yield orjson.loads(record.value)
        except BrokerError as error:
            log.warning("cannot read back, so deletions since the last run are left to expire", error=str(error))

    async def _last_hours(
        self, consumer: AIOKafkaConsumer, partition: TopicPartition, key: bytes, mark: bytes
    ) -> tuple[int, int]:
        """Offsets from at least an hour before the last record with this key and mark, to the partition's end."""
        first, end = (
            (await consumer.beginning_offsets([partition]))[partition],
            (await consumer.end_offsets([partition]))[partition],
        )

        async def offset_at(seconds: float) -> int:
            found = (await consumer.offsets_for_times({partition: int(seconds * 1000)}))[partition]
            return int(min(found.offset, end) if found else end)

        since, searched, deadline = time.time(), end, time.monotonic() + _SEARCH_SECONDS
        while (
            searched > first
            and time.monotonic() < deadline
            and (since := since - HOUR) > time.time() - _SEARCH_DAYS * DAY
        ):
            start = await offset_at(since)
            hour = following.read(self._broker, {partition: start}, {partition: searched})
            if [record.offset async for record in hour if record.key == key and mark in (record.value or b"")]:
                return await offset_at(since - HOUR), end
            searched = start
        return end, end


@contextlib.asynccontextmanager
async def opened(broker: Broker, patience_seconds: float) -> AsyncIterator[KafkaDestination]:
    """Writes wait this long for a broker that has gone away."""
    await topics.provide_for_writing(broker)
    async with broker.producer() as producer:
        yield KafkaDestination(broker, producer, patience_seconds)
