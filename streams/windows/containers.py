"""The containers that samples name, and the series that each belongs to.

A row is one container of one pod. A series is all the rows of one container name in one workload.
"""

import sys
from typing import NamedTuple

import numpy as np

from streams import packing
from streams.cluster.pods import Pod
from streams.cluster.snapshot import PodName, Snapshot, WorkloadKey
from streams.packing import Packed
from streams.windows.numbering import Numbering, grown
from streams.windows.samples import Floats, Indices, Source
from streams.windows.sums import Attribution


class Row(NamedTuple):
    namespace: str
    pod: str
    container: str


class Series(NamedTuple):
    workload: WorkloadKey
    container: str


class _Names(NamedTuple):
    rows: list[Row | None]
    hints: dict[int, str]
    series: list[Series | None]
    series_of_row: Indices


class Containers:
    def __init__(self, limit: int) -> None:
        self.rows: Numbering[Row] = Numbering()
        self.series: Numbering[Series] = Numbering()
        self.attribution = Attribution()
        self.first: Floats = np.zeros(0)
        """By row, the time of its first sample, however old."""
        self.last: Floats = np.zeros(0)
        self.revision = 0
        """Changes whenever a row gets a series or loses one."""
        self._limit = limit
        self._hints: dict[int, str] = {}
        self._by_name: dict[str, int] = {}
        self._of_pod: dict[PodName, tuple[int, ...]] = {}
        self._unattributed: set[int] = set()
        self._snapshot: Snapshot | None = None
        self._names_saved = True

    def rows_of(self, names: list[str]) -> Indices:
        """The row of each `Source` name; -1 past the limit."""
        rows = list(map(self._by_name.get, names))
        if None in rows:
            rows = [self._enrol(name) if row is None else row for name, row in zip(names, rows, strict=True)]
            self._reserve()
        return np.array(rows, np.intp)

    def _enrol(self, name: str) -> int:
        source = Source.of(name)
        key = Row(*map(sys.intern, source[:3]))
        if key not in self.rows.numbers and len(self.rows.numbers) >= self._limit:
            return -1
        if key not in self.rows.numbers:
            self._of_pod[key[:2]] = (*self._of_pod.get(key[:2], ()), self.rows.number(key))
        row = self._by_name[name] = self.rows.numbers[key]
        if source.workload > self._hints.get(row, ""):  # a fixed choice, should samples disagree
            self._hints[row] = sys.intern(source.workload)
        self._unattributed.add(row)
        self._names_saved = False
        return row

    def _reserve(self) -> None:
        count = len(self.rows.keys)
        self.first, self.last = grown(self.first, count, np.inf), grown(self.last, count)
        self.attribution.series = grown(self.attribution.series, count, -1)
        self.attribution.starting_until = grown(self.attribution.starting_until, count)

    def note_times(self, rows: Indices, time: Floats) -> None:
        np.minimum.at(self.first, rows, time)
        np.maximum.at(self.last, rows, time)

    def attribute(self, snapshot: Snapshot, window_start: float) -> list[tuple[int, float]]:
        """Brings owners and start-ups up to date. Returns the rows that changed, each with the time from which."""
        rows, news = self._unattributed, snapshot.changes_since(self._snapshot)
        if news is None:
            rows.update(self.rows.numbers.values())
        for shape, old, new in news or ():
            rows.update(self._of_pod.get((old or new)[0].object.key, ()) if shape is Pod and (old or new) else ())
        changes, known = [], self.attribution
        for row in rows:
            key = self.rows.keys[row]
            assert key is not None
            owner = snapshot.owners.get(key[:2])
            if owner is None and row in self._hints:
                owner = WorkloadKey(key.namespace, *self._hints[row].split("/"))
            # Without news of its owner, a container stays where it was: history outlives the Pod object.
            if owner and (series := self.series.number(Series(owner, key.container))) != known.series[row]:
                known.series[row] = series
                self.revision += 1
                self._names_saved = False
                changes.append((row, self.first[row]))
            if (spans := snapshot.startups.get(key[:2], [])) != known.startups.get(row, []):
                # A pod that expires takes its start-up along, which touches no hour that is left.
                moved = set(spans) ^ set(known.startups.get(row, []))
                changes += [(row, start) for start, end in moved if end >= window_start]
                known.startups[row], known.starting_until[row] = spans, max((end for _, end in spans), default=0)
        self._snapshot, self._unattributed = snapshot, set()
        return changes

    def keep(self, rows: Indices, series: Indices) -> list[int]:
        """Forgets all but these rows, their series and the further series given. Returns the series forgotten."""
        if freed := self.rows.keep(rows.tolist()):
            self.first[freed], self.last[freed], self.attribution.series[freed] = np.inf, 0, -1
            self.attribution.starting_until[freed] = 0
            for row in freed:
                self._hints.pop(row, None)
                self.attribution.startups.pop(row, None)
            self._unattributed.difference_update(freed)
            self._by_name = {name: row for name, row in self._by_name.items() if self.rows.keys[row]}
            self._index_pods()
        forgotten = self.series.keep(np.union1d(series, self.attribution.series).tolist())
        if freed or forgotten:
            self.revision += 1
            self._names_saved = False
        return forgotten

    def save(self) -> dict[str, Packed]:
        parts = {"times": packing.pack((self.first, self.last))}
        if not self._names_saved:
            parts["names"] = packing.pack((self.rows.keys, self._hints, self.series.keys, self.attribution.series))
        self._names_saved = True
        return parts

    def load(self, name: str, part: Packed) -> None:
        if name == "times":
            self.first, self.last = packing.unpack(part, tuple[Floats, Floats])
        else:
            rows, self._hints, series, self.attribution.series = packing.unpack(part, _Names)
            self.rows, self.series = Numbering(row and Row(*map(sys.intern, row)) for row in rows), Numbering(series)
            self.attribution.starting_until = np.zeros(len(self.rows.keys))
            self._index_pods()

    def _index_pods(self) -> None:
        self._of_pod = {}
        for key, row in self.rows.numbers.items():
            self._of_pod[key[:2]] = (*self._of_pod.get(key[:2], ()), row)
