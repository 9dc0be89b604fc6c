"""Every object that a cluster has reported. Sightings merge in any order, and twice is the same as once."""

import bisect
import math
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import msgspec

from streams.cluster import controllers, nodes, pods
from streams.units import HOUR, MINUTE

AnyObject = (
    pods.Pod
    | nodes.Node
    | nodes.PersistentVolume
    | nodes.PersistentVolumeClaim
    | controllers.Controller
    | controllers.Namespace
    | controllers.PodDisruptionBudget
    | controllers.HorizontalPodAutoscaler
    | controllers.VerticalPodAutoscaler
    | controllers.LimitRange
)

UNLISTED_SECONDS = 3 * HOUR
# One listing can take minutes to arrive, so only listings this far apart count as separate misses.
_LISTING_SECONDS = 10 * MINUTE
# Bills and OOM kills depend on what these were, not only on what they are.
_WITH_PAST = (pods.Pod, nodes.Node, nodes.PersistentVolume, nodes.PersistentVolumeClaim)
_MAX_VERSIONS = 1000
_SHARDS = 64


class Sighting(msgspec.Struct, array_like=True, gc=False):
    """An object as it was at one time."""

    object: AnyObject
    time: float
    revision: str = ""
    """The resource version."""
    via: Literal["object", "list", "watch", "deletion"] = "object"


class Version(msgspec.Struct, array_like=True, gc=False):
    """One distinct content of an object, and when it was first and last seen."""

    object: AnyObject
    first: float
    last: float
    revision: str

    @property
    def order(self) -> tuple[float, int, str]:
        return _order(self.last, self.revision)


class Record(msgspec.Struct, array_like=True, gc=False):
    """One object from creation to deletion."""

    versions: list[Version]
    """The newest is last. Only Pods, Nodes and volumes keep older ones."""
    first: float
    deleted: float = -math.inf

    @property
    def latest(self) -> AnyObject:
        return self.versions[-1].object


def _order(time: float, revision: str) -> tuple[float, int, str]:
    """Resource versions are decimal integers of any length. Anything else gives no order."""
    return (time, len(revision), revision) if revision.isdigit() else (time, 0, "")


class Inventory:
    def __init__(self) -> None:
        self._shards: defaultdict[int, dict[str, Record]] = defaultdict(dict)
        self._listings: defaultdict[str, list[float]] = defaultdict(list)
        self._unsaved: set[int] = set()
        self.size = 0

    def __iter__(self) -> Iterator[Record]:
        return (record for shard in self._shards.values() for record in shard.values())

    def add(self, seen: Sighting, limit: int) -> bool:
        """Refuses a new object when `limit` are already held."""
        item = seen.object
        identity = "/".join((item.kind, *item.key, item.metadata.uid))
        number = zlib.crc32(identity.encode()) % _SHARDS
        self._unsaved.add(number)
        record = self._shards[number].get(identity)
        if record is None:
            if self.size >= limit:
                return False
            record = self._shards[number][identity] = Record([], seen.time)
            self.size += 1
        record.first = min(record.first, seen.time)
        if seen.via == "list":
            self._note_listing(item.kind, seen.time)
        elif seen.via == "deletion":
            # A uid dies once. A bare name can come back, so there the last deletion counts.
            known = item.metadata.uid and record.deleted > -math.inf
            record.deleted = min(record.deleted, seen.time) if known else max(record.deleted, seen.time)
        self._merge(record, seen)
        return True

    def _merge(self, record: Record, seen: Sighting) -> None:
        versions = record.versions
        version = next((known for known in reversed(versions) if known.object == seen.object), None)
        if version is None:
            version = Version(seen.object, seen.time, seen.time, seen.revision)
        else:
            versions.remove(version)
            if seen.via == "object" and seen.revision == version.revision and seen.time != version.first:
                # Only a producer that lists sends an object again when nothing in it has changed.
                self._note_listing(seen.object.kind, max(seen.time, version.first))
            version.first = min(version.first, seen.time)
            if _order(seen.time, seen.revision) > version.order:
                version.last, version.revision = seen.time, seen.revision
        bisect.insort(versions, version, key=lambda known: known.order)
        del versions[: -(_MAX_VERSIONS if isinstance(seen.object, _WITH_PAST) else 1)]

    def _note_listing(self, kind: str, time: float) -> None:
        times, minute = self._listings[kind], time // MINUTE * MINUTE
        index = bisect.bisect_left(times, minute)
        if times[index : index + 1] != [minute]:
            times.insert(index, minute)

    def end(self, record: Record) -> float:
        """When the object was deleted, or first missed by listings that have gone on missing it. Infinite if alive."""
        newest = record.versions[-1]
        if record.deleted >= newest.last or (record.deleted > -math.inf and newest.object.metadata.uid):
            return record.deleted
        listings = self._listings.get(newest.object.kind)
        if listings and listings[-1] + MINUTE > newest.last + UNLISTED_SECONDS:
            missed = listings[bisect.bisect_left(listings, newest.last + _LISTING_SECONDS)]
            if listings[-1] >= missed + _LISTING_SECONDS:
                return missed
        return math.inf

    def expire(self, before: float) -> bool:
        """Forgets what ended before a time, and says whether anything had."""
        changed = set()
        for number, shard in self._shards.items():
            for identity, record in list(shard.items()):
                if self.end(record) < before:
                    del shard[identity]
                    self.size -= 1
                    changed.add(number)
                while len(record.versions) > 1 and record.versions[1].last < before:
                    del record.versions[0]
                    changed.add(number)
        for times in self._listings.values():
            del times[: bisect.bisect_left(times, before)]
        self._unsaved |= changed
        return bool(changed)

    def save(self) -> dict[str, bytes]:
        """The parts that changed since the last call."""
        parts = {str(number): msgspec.msgpack.encode(self._shards[number]) for number in self._unsaved}
        self._unsaved.clear()
        return parts | {"listings": msgspec.msgpack.encode(self._listings)}

    def load(self, name: str, part: bytes) -> None:
        if name == "listings":
            self._listings.update(msgspec.msgpack.decode(part, type=dict[str, list[float]]))
        else:
            self._shards[int(name)] = msgspec.msgpack.decode(part, type=dict[str, Record])
            self.size += len(self._shards[int(name)])
