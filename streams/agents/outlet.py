"""Publishes a partition's advice, and notices what anybody else has published in its name.

A cluster's messages all go to the partition that has its number, so the owner can account for every offset there.
Records that it did not write come from an owner that crashed after its last checkpoint, or woke from a freeze.
"""

import time
from collections.abc import Iterable
from typing import NamedTuple

from aiokafka import AIOKafkaProducer, TopicPartition

from streams import logs
from streams.agents import metrics
from streams.broker import following, topics
from streams.broker.client import MAX_VALUE_BYTES, Broker
from streams.broker.following import Offsets
from streams.broker.sending import Sender
from streams.engine.ledger import Publication


class Found(NamedTuple):
    cluster: str
    section: str
    id: str
    value: bytes | None


class Outlet:
    def __init__(
        self, broker: Broker, producer: AIOKafkaProducer, counts: dict[str, int], partition: int, known: dict[str, int]
    ) -> None:
        self._broker, self._sender = broker, Sender(producer)
        self._places = {
            name: TopicPartition(broker.topic(name), partition % counts[broker.topic(name)]) for name in topics.ADVICE
        }
        self.known = dict.fromkeys(topics.ADVICE, 0) | known
        """By topic, the offset before which the ledgers know every record."""
        self.published_at = 0.0
        """The monotonic time of the last delivery."""

    async def publish(self, cluster: str, news: Iterable[Publication]) -> None:
        """Returns once Kafka has it all."""
        deliveries = []
        for item in news:
            if len(item.value or b"") > MAX_VALUE_BYTES:
                logs.log.error("a message is too large to publish", id=item.id, cluster=cluster)
                continue
            topic, partition = self._places[item.topic]
            headers = [("cluster", cluster.encode()), ("section", item.section.encode())]
            sent = await self._sender.send(
                topic, item.value, key=item.id.encode(), partition=partition, headers=headers
            )
            deliveries.append((item, sent))
        await self._sender.delivered()
        self.published_at = time.monotonic() if deliveries else self.published_at
        for item, sent in deliveries:
            self.known[item.topic] += sent.result().offset == self.known[item.topic]
            metrics.PUBLISHED.labels(item.topic).inc()
            logs.published(item.message)

    def rewind(self, ends: Offsets) -> list[str]:
        """Starts again on the topics that end before what was known of them, and names those."""
        remade = [name for name, place in self._places.items() if ends[place] < self.known[name]]
        self.known |= dict.fromkeys(remade, 0)
        return remade

    def behind(self, ends: Offsets) -> bool:
        return any(ends[place] > self.known[name] for name, place in self._places.items())

    async def unaccounted(self, ends: Offsets) -> list[Found]:
        """The last record of each id among those that the ledgers may not know of."""
        found: dict[bytes, Found] = {}
        starts = {place: self.known[name] for name, place in self._places.items()}
        async for record in following.read(self._broker, starts, ends):
            if (headers := dict(record.headers)).keys() >= {"cluster", "section"} and record.key:
                cluster, section = headers["cluster"].decode(), headers["section"].decode()
                found[record.key] = Found(cluster, section, record.key.decode(), record.value)
        self.known = {name: max(self.known[name], ends[place]) for name, place in self._places.items()}
        return list(found.values())
