"""Producing records, and knowing that they arrived."""

import asyncio
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any

import orjson
from aiokafka import AIOKafkaProducer

from streams.broker import topics
from streams.broker.client import MAX_VALUE_BYTES, Broker, BrokerError
from streams.decoding import objects, samples

_IN_FLIGHT = 10_000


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


async def send(broker: Broker, messages: Iterable[Any]) -> Counter[str]:
    """Produces samples and objects to their topics. Returns the number of records on each."""
    await topics.provide(broker, topics.INPUTS)
    sent: Counter[str] = Counter()
    async with broker.producer() as producer:
        sender = Sender(producer)
        for name, key, value in records(messages):
            await sender.send(broker.topic(name), value, key=key)
            sent[broker.topic(name)] += 1
        await sender.delivered()
    return sent


def records(messages: Iterable[Any]) -> Iterator[tuple[str, bytes | None, bytes]]:
    """Topic, key and value. Objects are keyed by cluster, so that two of one time keep their order."""
    for message in messages:
        parts = message if isinstance(message, list) else [message]
        found = [isinstance(part, dict) and "pod" not in part and objects.is_object(part) for part in parts]
        for part in (part for part, is_object in zip(parts, found, strict=True) if is_object):
            key = str(part.get("cluster", "")).encode(errors="replace")[:253]
            yield from ((topics.OBJECTS, key, value) for value in _split(part))
        if rest := [part for part, is_object in zip(parts, found, strict=True) if not is_object]:
            yield from ((topics.METRICS, None, value) for value in _split(rest))


def _split(message: Any) -> Iterator[bytes]:
    if isinstance(message, list) and len(message) == 1:
        message = message[0]
    try:
        value = orjson.dumps(message, option=orjson.OPT_NON_STR_KEYS | orjson.OPT_UTC_Z, default=str)
    except orjson.JSONEncodeError as error:
        raise BrokerError(f"a message cannot be written as JSON: {error}") from None
    if len(value) <= MAX_VALUE_BYTES:
        yield value
        return
    whole = message if isinstance(message, dict) else {"items": message}
    columns = {field: whole[field] for field in ("items", *samples.FIELDS) if isinstance(whole.get(field), list)}
    length = max(map(len, columns.values()), default=0)
    if length < 2:
        raise BrokerError(f"one object is {len(value):,} bytes, and a record holds {MAX_VALUE_BYTES:,}")
    step = max(length * MAX_VALUE_BYTES * 3 // (len(value) * 4), 1)
    for start in range(0, length, step):
        part = whole | {field: column[start : start + step] for field, column in columns.items()}
        yield from _split(part if isinstance(message, dict) else part["items"])
