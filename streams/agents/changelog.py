"""One partition of the Faust table that holds all state, and the rule that keeps two writers from harming it.

Faust does not stop a worker that lost its partition, say by freezing, from writing. So no key is ever written twice,
and a writer knows that it is alone when its records land at consecutive offsets after its claim. Only then may it
delete: every later writer claims first and then reads all that came before, so it never needs what was deleted.
"""

import asyncio
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, cast

from aiokafka import TopicPartition
from faust.types import TableT

from streams import packing
from streams.agents import formats
from streams.broker import following, topics
from streams.broker.client import Broker
from streams.units import MIB

Kind = Literal["claim", "chunk", "manifest"]
# Faust queues records without bound, and each waits for its turn against the request timeout.
_RECORDS_AT_ONCE, _BYTES_AT_ONCE = 32, 6 * MIB


class Key(NamedTuple):
    """Later writers sort later."""

    partition: int
    epoch: int
    """The offset of the writer's claim."""
    serial: int
    kind: str

    def __bytes__(self) -> bytes:
        return "/".join(map(str, self)).encode()

    @classmethod
    def of(cls, key: bytes) -> "Key":
        partition, epoch, serial, kind = key.decode().split("/")
        return cls(int(partition), int(epoch), int(serial), kind)


class RivalError(Exception):
    """Somebody else has written to the partition."""


class Changelog:
    def __init__(self, broker: Broker, table: TableT[bytes, bytes], partition: int) -> None:
        self.place = TopicPartition(broker.topic(topics.STATE), partition)
        self.end = 0
        """The table holds everything before this offset."""
        self._broker, self._table = broker, table
        self._rows = cast("dict[bytes, bytes]", table.data)
        self._keys: set[bytes] = set()
        self._epoch = self._serial = 0

    def __getitem__(self, key: bytes) -> bytes:
        return self._rows[key]

    async def claim(self, start: int) -> None:
        """Becomes the writer, and reads what Faust's recovery has not: the records from `start` on."""
        key = bytes(Key(self.place.partition, 0, 0, "claim"))
        self._epoch, self._serial = max(await self._send({key: packing.pack(None)[0]})), 0
        async for record in following.read(self._broker, {self.place: start}, {self.place: self._epoch}):
            self._store(record.key, record.value)
        self.end = self._epoch + 1
        own = f"{self.place.partition}/".encode()
        self._keys = {known for known in self._rows if known.startswith(own) and known != key}
        for known in self._keys:
            formats.check_version(self._rows[known], self.place.topic)

    def newest(self, kind: Kind) -> bytes | None:
        key = max((key for key in map(Key.of, self._keys) if key.kind == kind), default=None)
        return bytes(key) if key else None

    def new_key(self, kind: Kind) -> bytes:
        self._serial += 1
        return bytes(Key(self.place.partition, self._epoch, self._serial, kind))

    async def write(self, rows: dict[bytes, bytes | None]) -> None:
        """Returns once Kafka has the rows, and nobody else has written since the claim."""
        for some in _in_groups(rows):
            offsets = await self._send(some)
            if max(offsets) + 1 != self.end + len(offsets):
                raise RivalError
            self.end += len(offsets)
            for key, value in some.items():
                self._store(key, value)

    async def keep_only(self, keys: Iterable[bytes]) -> None:
        await self.write(dict.fromkeys(self._keys.difference(keys)))

    def release(self) -> None:
        """Faust forgets only the keys that it restored itself."""
        for key in list(self._keys):
            self._store(key, None)

    async def _send(self, rows: dict[bytes, bytes | None]) -> list[int]:
        sent = [self._table.send_changelog(self.place.partition, key, value) for key, value in rows.items()]
        # Faust sets each result even if nobody waits for it any more, which a cancelled future would refuse.
        return [delivery.offset for delivery in await asyncio.shield(asyncio.gather(*sent))]

    def _store(self, key: bytes, value: bytes | None) -> None:
        if value is None:
            self._rows.pop(key, None)
            self._keys.discard(key)
        else:
            self._rows[key] = value
            self._keys.add(key)


def _in_groups(rows: dict[bytes, bytes | None]) -> Iterator[dict[bytes, bytes | None]]:
    group: dict[bytes, bytes | None] = {}
    for key, value in rows.items():
        group[key] = value
        if len(group) == _RECORDS_AT_ONCE or sum(len(each or b"") for each in group.values()) >= _BYTES_AT_ONCE:
            yield group
            group = {}
    if group:
        yield group
