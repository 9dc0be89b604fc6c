"""Producing records, and knowing that they arrived."""

import asyncio
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any

from aiokafka import AIOKafkaProducer, errors

from streams.broker import topics
from streams.broker.client import Broker
from streams.broker.records import Record, records
from streams.units import MIB

_IN_FLIGHT = 10_000
_BYTES_AT_ONCE = 4 * MIB


class Sender:
    """Keeps many records under way, and lets no failed delivery pass."""

    def __init__(self, producer: AIOKafkaProducer) -> None:
        self._producer = producer
        self._under_way: deque[asyncio.Future[Any]] = deque()

    async def send(self, topic: str, value: bytes | None, **envelope: Any) -> asyncio.Future[Any]:
        delivery: asyncio.Future[Any] = await self._producer.send(topic, value, **envelope)
        self._under_way.append(delivery)
        if len(self._under_way) > _IN_FLIGHT:
            await self._under_way.popleft()
        return delivery

    async def delivered(self) -> None:
        while self._under_way:
            await self._under_way.popleft()

    async def abandon(self) -> None:
        """After a failure, waits for the records that are still under way, whatever becomes of them."""
        await asyncio.gather(*self._under_way, return_exceptions=True)
        self._under_way.clear()


async def deliver(broker: Broker, producer: AIOKafkaProducer, some: list[Record]) -> None:
    """When it returns or fails, nothing is under way."""
    sender = Sender(producer)
    try:
        for name, key, value in some:
            await sender.send(broker.topic(name), value, key=key)
        await sender.delivered()
    except errors.KafkaError:
        await sender.abandon()
        raise


async def send(broker: Broker, messages: Iterable[Any]) -> Counter[str]:
    """Produces samples and objects to their topics. Returns the number of records on each."""
    await topics.provide_for_writing(broker)
    sent: Counter[str] = Counter()
    async with broker.producer() as producer:
        # Reading the messages blocks the loop, and a request that was under way meanwhile would time out.
        for some in _in_batches(records(messages)):
            await deliver(broker, producer, some)
            sent.update(broker.topic(name) for name, *_ in some)
    return sent


def _in_batches(prepared: Iterable[Record]) -> Iterator[list[Record]]:
    some, size = [], 0
    for record in prepared:
        some.append(record)
        if (size := size + len(record[2])) >= _BYTES_AT_ONCE:
            yield some
            some, size = [], 0
    yield some
