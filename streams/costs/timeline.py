"""Objects through time, as spans in which nothing that a bill depends on changes. Times are Unix seconds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, cast

from streams.cluster.metadata import Object
from streams.cluster.snapshot import Life, Span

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


def joined(records: list[S]) -> list[S]:
    """Without empty spans, and with neighbours of the same content as one."""
    if len(records) == 1 and records[0][0] < records[0][1]:
        return records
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
    parts: list[object] = []
    for life in lives:
        versions = life.versions
        parts += id(life.object), life.start, life.end, life.owner, versions[-1].first
        if len(versions) > 1:
            parts += versions[-2].last, *(version.first for version in versions)
    return hash(tuple(parts))
