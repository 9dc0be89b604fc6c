"""Reading topics outside any consumer group."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping

from aiokafka import ConsumerRecord, TopicPartition

from streams.broker import topics
from streams.broker.client import Broker

Offsets = dict[TopicPartition, int]

PATIENCE_SECONDS = 8
"""How long to wait for topics that a starting worker may be making."""
_RECORDS_A_TURN = 500


def partitions(counts: Mapping[str, int], names: Iterable[str]) -> list[TopicPartition]:
    return [TopicPartition(name, number) for name in names for number in range(counts[name])]


async def follow(
    broker: Broker, names: Iterable[str], patience_seconds: float = PATIENCE_SECONDS
) -> AsyncGenerator[tuple[str, bytes | None] | None, None]:
    """Each key and value of some output topics, from their start. Yields None whenever it has caught up."""
    full_names = [broker.topic(name) for name in names]
    async with broker.admin() as admin:
        counts = await topics.awaited(admin, full_names, patience_seconds, "start a worker, or check --prefix")
    async with broker.consumer() as consumer:
        consumer.assign(behind := partitions(counts, full_names))
        ends = await consumer.end_offsets(behind)
        while True:
            behind = [partition for partition in behind if await consumer.position(partition) < ends[partition]]
            if not behind:
                yield None
            # With records waiting, aiokafka answers at once, so a long topic would stall everything else on the loop.
            await asyncio.sleep(0)
            for records in (await consumer.getmany(timeout_ms=1000, max_records=_RECORDS_A_TURN)).values():
                for record in records:
                    yield (record.key or b"").decode(errors="replace"), record.value


async def read(broker: Broker, starts: Offsets, ends: Offsets) -> AsyncGenerator[ConsumerRecord, None]:
    """The records that Kafka still has from each start up to its end."""
    if not (behind := [partition for partition, start in starts.items() if start < ends[partition]]):
        return
    async with broker.consumer(max_partition_fetch_bytes=8 * 2**20, fetch_max_wait_ms=100) as consumer:
        consumer.assign(behind)
        for partition in behind:
            consumer.seek(partition, starts[partition])
        while behind:
            for partition, records in (await consumer.getmany(*behind, timeout_ms=500)).items():
                for record in records:
                    if record.offset < ends[partition]:
                        yield record
            behind = [partition for partition in behind if await consumer.position(partition) < ends[partition]]
