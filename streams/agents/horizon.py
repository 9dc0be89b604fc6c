"""Tells the partitions when they have seen all the input, so that a backlog publishes only its result."""

import asyncio
import time
from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient

from streams.agents import intake, metrics
from streams.broker import following, topics
from streams.broker.client import Broker
from streams.broker.following import Offsets

_POLL_SECONDS = 0.3


class Mark(NamedTuple):
    noted: float
    """All input that Kafka had at this monotonic time lies before `ends` of the batches topic."""
    ends: Offsets
    """Of the internal topics and the advice."""


class Horizon:
    def __init__(self, broker: Broker, counts: dict[str, int]) -> None:
        self.mark: Mark | None = None
        self._broker = broker
        self._inputs = following.partitions(counts, intake.input_topics(broker))
        self._own = following.partitions(counts, map(broker.topic, (*topics.INTERNAL, *topics.ADVICE)))

    async def run(self) -> None:
        async with self._broker.consumer() as consumer, self._broker.admin() as admin:
            while True:
                noted = time.monotonic()
                ends = await consumer.end_offsets(self._inputs)
                while not await self._passed(admin, ends):
                    await asyncio.sleep(_POLL_SECONDS)
                self.mark = Mark(noted, await consumer.end_offsets(self._own))
                await asyncio.sleep(_POLL_SECONDS)

    async def _passed(self, admin: AIOKafkaAdminClient, ends: Offsets) -> bool:
        """Whether the intakes have forwarded everything before these offsets."""
        done = await intake.committed_offsets(admin, self._broker, list(ends))
        lag = sum(max(end - done.get(partition, 0), 0) for partition, end in ends.items())
        metrics.LAG.labels("intake").set(lag)
        return not lag
