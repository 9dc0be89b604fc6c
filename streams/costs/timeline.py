"""Objects through time, as spans in which nothing that a bill depends on changes. Times are Unix seconds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar, cast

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
    if not old:
        yield from (record[:2] for record in new)
        return
    edges: defaultdict[tuple[Any, ...], set[float]] = defaultdict(set)
    for record in old + new:
        edges[record[2:]] ^= {record[0], record[1]}
    for times in map(sorted, edges.values()):
        yield from zip(times[::2], times[1::2], strict=True)


class Timeline(Generic[T, S]):
    """The records of many objects. Those of one are worked out again only when it, or its context, has changed."""

    def __init__(self, records_of: Callable[[Life[T], Any], list[S]]) -> None:
        self.records: list[S] = []
        """In the order of the lives."""
        self._records_of = records_of
        self._known: dict[int, tuple[object, list[S], object]] = {}

    def update(self, lives: Iterable[Life[T]], contexts: Iterable[object]) -> set[Span]:
        """Returns the spans in which anything changed."""
        changed: set[Span] = set()
        old, known, records = self._known, {}, list[S]()
        for life, context in zip(lives, contexts, strict=False):
            versions = life.versions
            # An object keeps one list of versions. The entry holds on to that, so its id is not reused.
            entry = old.pop(key := id(versions), None)
            past = versions[0].first if len(versions) == 1 else _past(life)
            state = (life.object, life.start, life.end, past, context)
            if entry is None or entry[0] != state:
                found = self._records_of(life, context)
                changed.update(differences(entry[1] if entry else [], found))
                entry = (state, found, versions)
            known[key] = entry
            records += entry[1]
        changed.update(record[:2] for _, gone, _ in old.values() for record in gone)
        self._known, self.records = known, records
        return changed


def _past(life: Life[T]) -> list[object]:
    """All that `phases` reads. Seeing the newest version again changes none of it."""
    return [life.versions[-2].last, *((version.object, version.first) for version in life.versions)]
