"""Objects through time, as spans in which nothing that a bill depends on changes. Times are Unix seconds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, cast

from streams.cluster.metadata import Object
from streams.cluster.snapshot import Life, Snapshot, Span

Name = tuple[str, str, str]
"""Kind, namespace and name."""
T = TypeVar("T", bound=Object)
S = TypeVar("S", bound=tuple[Any, ...])
"""A record that starts with the start and end of its span."""


def phases(life: Life[T]) -> list[tuple[float, float, T]]:
    """Each version from its first sighting. The earliest also stands for the time since creation."""
    versions = life.versions
    if len(versions) == 1:
        return [(life.start, life.end, life.object)]
    turns = [(version.first, cast("T", version.object)) for version in sorted(versions, key=lambda v: v.first)]
    if turns[-1][1] is not life.object:  # it went back to what it had been
        turns.append((versions[-2].last, life.object))
    edges = [life.start, *(min(time, life.end) for time, _ in turns[1:]), life.end]
    return [(start, end, item) for start, end, (_, item) in zip(edges, edges[1:], turns, strict=False)]


def joined(records: Iterable[S]) -> list[S]:
    """Without empty spans, and with neighbours of the same content as one."""
    by_content: dict[tuple[Any, ...], list[S]] = {}
    for record in records:
        if record[0] < record[1]:
            run = by_content.setdefault(record[2:], [])
            if run and run[-1][1] == record[0]:
                record = cast("Any", record)._replace(start=run.pop()[0])
            run.append(record)
    return [record for run in by_content.values() for record in run]


def differences(old: list[S], new: list[S]) -> Iterator[Span]:
    """The spans in which two lists of records disagree."""
    edges: defaultdict[tuple[Any, ...], set[float]] = defaultdict(set)
    for record in old + new:
        edges[record[2:]] ^= {record[0], record[1]}
    for times in map(sorted, edges.values()):
        yield from zip(times[::2], times[1::2], strict=True)


def fingerprint(lives: Iterable[Life[T]]) -> int:
    """Of all that `phases` reads, and the owner. Seeing the newest version again changes none of it."""
    return hash(
        tuple(
            (id(life.object), life.start, life.end, life.owner, *(version.first for version in life.versions))
            + ((life.versions[-2].last,) if len(life.versions) > 1 else ())
            for life in lives
        )
    )


def sighted(snapshot: Snapshot, earlier: Snapshot | None, shape: type[T]) -> dict[Name, tuple[Life[T], ...]]:
    """The names whose objects may have changed since an earlier snapshot, each with its objects now."""
    now, before = snapshot.namesakes.get(shape, {}), earlier.namesakes.get(shape, {}) if earlier else {}
    if now is before:
        return {}
    if (changes := snapshot.changes_since(earlier)) is None:
        return {name: now.get(name, ()) for name in now.keys() | before.keys() if now.get(name) is not before.get(name)}
    objects = ((old or new)[0].object for changed, old, new in changes if changed is shape and (old or new))
    return {name: now.get(name, ()) for name in ((item.kind, *item.key) for item in objects)}
