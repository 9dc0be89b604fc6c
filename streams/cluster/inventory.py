"""Every object that a cluster has reported. Sightings merge in any order, and twice is the same as once."""

import bisect
import math
import zlib
from collections import defaultdict
from typing import Literal

import msgspec

from streams import packing
from streams.cluster import controllers, nodes, pods, sharing
from streams.cluster.metadata import Metadata, Object
from streams.packing import Packed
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
Name = tuple[str, str, str]
"""Kind, namespace and name."""

UNLISTED_SECONDS = 3 * HOUR
# One listing can take minutes to arrive, so only listings this far apart count as separate misses.
_LISTING_SECONDS = 10 * MINUTE
_RETRY_SECONDS = 5 * MINUTE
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


class Version(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One distinct content of an object, and when it was first and last seen."""

    object: AnyObject
    first: float
    last: float
    revision: str
    """The newest."""
    revised: float
    """When that revision was first seen."""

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

    @property
    def start(self) -> float:
        created = self.latest.metadata.creation_timestamp
        return min(created.timestamp(), self.first) if created else self.first


def _order(time: float, revision: str) -> tuple[float, int, str]:
    """Resource versions are decimal integers of any length. Anything else gives no order."""
    return (time, len(revision), revision) if revision.isdigit() else (time, 0, "")


class Inventory:
    def __init__(self) -> None:
        self._shards: defaultdict[int, dict[Name, list[Record]]] = defaultdict(dict)
        self._listings: defaultdict[str, list[float]] = defaultdict(list)
        self._repeated: defaultdict[str, float] = defaultdict(float)
        """By kind, the last time at which its producer was surely listing, and not just sending changes in bulk."""
        self._unsaved: set[int] = set()
        self._changed: defaultdict[type[Object], dict[Name, None]] = defaultdict(dict)
        self._relisted: set[str] = set()
        self._unlisted: dict[Name, list[float]] = {}
        """The ends of the objects of a name, where listings decide one."""
        self.size = 0

    def spans(self, name: Name) -> list[tuple[Record, float, float]]:
        """The objects that have had a name, oldest first, each with its start and its end."""
        records = self._shards[_shard(name)].get(name, ())
        spans = [(record, record.start, self._end(record)) for record in records]
        if len(spans) < 2:
            return spans
        spans.sort(key=lambda span: (*span[1:], span[0].latest.metadata.uid))
        # A name is reused only after its holder is gone, even if nobody reported the deletion.
        successors = [start for _, start, _ in spans[1:]] + [math.inf]
        return [(record, start, min(end, later)) for (record, start, end), later in zip(spans, successors, strict=True)]

    def add(self, seen: Sighting, limit: int) -> bool:
        """Refuses a new object when `limit` are already held."""
        item = seen.object
        name, uid = (item.kind, *item.key), item.metadata.uid
        shard = self._shards[number := _shard(name)]
        record = next((known for known in shard.get(name, ()) if _same(known.latest.metadata, item.metadata)), None)
        if record is None:
            if self.size >= limit:
                return False
            shard.setdefault(name, []).append(record := Record([], seen.time))
            self.size += 1
        record.first = min(record.first, seen.time)
        if seen.via == "list":
            self._note_listing(item.kind, seen.time)
        elif seen.via == "deletion":
            # A uid dies once. A bare name can come back, so there the last deletion counts.
            known = uid and record.deleted > -math.inf
            record.deleted = min(record.deleted, seen.time) if known else max(record.deleted, seen.time)
        # A deletion that only names its object must not hide what that was.
        if not (seen.via == "deletion" and record.versions and _only_named(item)):
            if record.versions and record.deleted >= record.versions[0].last and _only_named(record.latest):
                record.versions.clear()
            self._merge(record, seen)
        self._unsaved.add(number)
        self._changed[type(item)][name] = None
        return True

    def _merge(self, record: Record, seen: Sighting) -> None:
        versions, version = record.versions, Version(seen.object, seen.time, seen.time, seen.revision, seen.time)
        if same := next((known for known in reversed(versions) if known.object == seen.object), None):
            versions.remove(same)
            newer, repeat = version if version.order > same.order else same, seen.revision == same.revision
            revised = min(same.revised, seen.time) if repeat else newer.revised
            version = Version(same.object, min(same.first, seen.time), newer.last, newer.revision, revised)
            if seen.via == "list" or (seen.via == "object" and repeat):
                self._note_repeat(seen, same, version)
        else:
            sharing.share(seen.object, record.latest if versions else None)
        bisect.insort(versions, version, key=lambda known: known.order)
        del versions[: -(_MAX_VERSIONS if isinstance(seen.object, _WITH_PAST) else 1)]

    def _note_repeat(self, seen: Sighting, before: Version, after: Version) -> None:
        """Only a producer that lists sends an unchanged object again minutes later. A retry comes sooner."""
        kind, since = seen.object.kind, after.first if seen.via == "list" else after.revised
        if seen.via == "object" and seen.time != before.revised:
            self._note_listing(kind, max(seen.time, before.revised))
        if after.last - since >= _RETRY_SECONDS and after.last > self._repeated[kind]:
            self._repeated[kind] = after.last
            self._relisted.add(kind)

    def take_changes(self) -> dict[type[Object], list[Name]]:
        """By shape, the names whose objects were sighted, expired or missed by listings since the last call."""
        for shard in self._shards.values() if self._relisted else ():
            for name, records in shard.items():
                if name[0] in self._relisted and (
                    len(records) > 1 or records[0].deleted < records[0].versions[-1].last
                ):
                    ends = [self._end(record) for record in records]
                    if ends != self._unlisted.get(name, [math.inf]):
                        self._unlisted[name] = ends
                        self._changed[type(records[0].latest)][name] = None
        changed, self._changed, self._relisted = self._changed, defaultdict(dict), set()
        return {shape: sorted(names) for shape, names in changed.items()}  # in the order in which they are read

    def _note_listing(self, kind: str, time: float) -> None:
        times, minute = self._listings[kind], time // MINUTE * MINUTE
        index = bisect.bisect_left(times, minute)
        if times[index : index + 1] != [minute]:
            times.insert(index, minute)
            self._relisted.add(kind)

    def _end(self, record: Record) -> float:
        """When the object was deleted, or first missed by listings that have gone on missing it. Infinite if alive."""
        newest = record.versions[-1]
        if record.deleted >= newest.last or (record.deleted > -math.inf and newest.object.metadata.uid):
            return record.deleted
        listings = self._listings.get(newest.object.kind)
        if listings and min(listings[-1], self._repeated[newest.object.kind]) + MINUTE > newest.last + UNLISTED_SECONDS:
            missed = listings[bisect.bisect_left(listings, newest.last + _LISTING_SECONDS)]
            if listings[-1] >= missed + _LISTING_SECONDS:
                return missed
        return math.inf

    def expire(self, before: float) -> None:
        """Forgets what ended before a time."""
        for number, shard in self._shards.items():
            for name, records in list(shard.items()):
                shape, count = type(records[0].latest), sum(len(record.versions) for record in records)
                kept = [record for record, _, end in self.spans(name) if end >= before]
                for record in kept:
                    while len(record.versions) > 1 and record.versions[1].last < before:
                        del record.versions[0]
                if sum(len(record.versions) for record in kept) < count:
                    self.size -= len(records) - len(kept)
                    self._unsaved.add(number)
                    self._changed[shape][name] = None
                    shard[name] = kept
                if not kept:
                    del shard[name]
                    self._unlisted.pop(name, None)
        for times in self._listings.values():
            del times[: bisect.bisect_left(times, before)]

    def save(self) -> dict[str, Packed]:
        """The parts that changed since the last call."""
        parts = {str(number): packing.pack(list(self._shards[number].values())) for number in self._unsaved}
        self._unsaved.clear()
        return parts | {"listings": packing.pack((self._listings, self._repeated))}

    def load(self, name: str, part: Packed) -> None:
        if name == "listings":
            listings, repeated = packing.unpack(part, tuple[dict[str, list[float]], dict[str, float]])
            self._listings.update(listings)
            self._repeated.update(repeated)
            self._relisted.update(self._listings)
            return
        for records in packing.unpack(part, list[list[Record]]):
            for record in records:
                for place, version in enumerate(record.versions):
                    sharing.share(version.object, record.versions[place - 1].object if place else None)
            item = records[0].latest
            self._shards[int(name)][item.kind, *item.key] = records
            self._changed[type(item)][item.kind, *item.key] = None
            self.size += len(records)


def _same(one: Metadata, other: Metadata) -> bool:
    """Whether two sightings of one name are of one object. Without a uid, the time of creation tells."""
    created = {one.creation_timestamp, other.creation_timestamp} - {None}
    return one.uid == other.uid and (bool(one.uid) or len(created) < 2)


def _only_named(item: Object) -> bool:
    named = Metadata(item.metadata.name, item.metadata.namespace, item.metadata.uid)
    return item == type(item)(item.api_version, item.kind, named)


def _shard(name: Name) -> int:
    return zlib.crc32("/".join(name).encode()) % _SHARDS
