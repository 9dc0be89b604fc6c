"""A cluster's rolling window of usage, hour by hour. Its clock is the newest sample, so silence erases nothing."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Literal

import numpy as np

from streams import packing
from streams.cluster.snapshot import Snapshot
from streams.packing import Packed
from streams.units import GIB, HOUR, MIB, MINUTE
from streams.windows import readings
from streams.windows.containers import Containers
from streams.windows.histograms import CpuHistograms
from streams.windows.hour import Hour
from streams.windows.readings import LEAD_MINUTES
from streams.windows.samples import Indices, Samples
from streams.windows.settings import HistorySettings
from streams.windows.sums import Grid

UNSEALED_HOURS = 2
"""So many hours before the running one always keep their single readings."""
# A live producer and a lagging one each write to an hour, and to the lead of the next.
_BUSY_HOURS, _IDLE_SECONDS = 4, 20 * MINUTE
# Open hours take a quarter as much memory again as the shelved ones.
_OPEN_ROWS_PER_MIB = 400
_UNOWNED_SHARE = 0.01
_UNOWNED_BYTES = 2 * GIB
# Advisors read `changed_from` to learn what to work out again. This value means everything.
EVERYTHING = 0


class History:
    def __init__(self, settings: HistorySettings, by_minute: bool) -> None:
        """`by_minute` keeps every minute's amounts even in a large cluster."""
        self.containers = Containers(settings.max_containers)
        self.hours: dict[int, Hour] = {}
        """By hours since 1970, least recently written first. One may lie ahead of `newest`."""
        self.newest = 0.0
        """The time of the newest sample."""
        self.changed_from: float = EVERYTHING
        """The earliest hour whose sums have changed since the last sweep; infinite if none has."""
        self.forgotten = 0
        """CPU readings that were sealed before their pod had an owner. Whoever reports them resets this."""
        self._settings, self._by_minute = settings, by_minute
        self._sealed_cpu = CpuHistograms()
        self._cpu_before: tuple[int, CpuHistograms] | None = None
        self._open_rows = 0
        self._most_open_rows = settings.exact_mib * _OPEN_ROWS_PER_MIB
        self._expired_to = 0
        self._unsaved: set[int] = set()
        self._cpu_saved = True

    @property
    def first_hour(self) -> int:
        """Where the window starts."""
        return int(self.newest // HOUR) - self._settings.days * 24

    def add(self, samples: Samples) -> Counter[str]:
        """Returns how many samples met each outcome."""
        rows, time = self.containers.rows_of(samples.names)[samples.codes], samples.time
        cpu, memory = readings.cpu_slots(time, samples.cpu_cores), readings.memory_slots(samples.memory_bytes)
        minute = (time // MINUTE).astype(np.intp)
        late, refused = minute < self.first_hour * 60, rows < 0
        counts, crowded = samples.counts, 0
        if not (kept := ~(late | refused)).all():
            rows, time, minute, cpu, memory = rows[kept], time[kept], minute[kept], cpu[kept], memory[kept]
            counts = None if counts is None else counts[kept]
        if len(rows):
            self.newest = max(self.newest, float(time.max()))
            self.containers.note_times(rows, time)
        for number, which in _by_hour(minute):
            hour = self.hours.pop(number) if number in self.hours else self._blank(number)
            self.hours[number] = hour
            self._open_rows -= len(hour.open.rows) if hour.open else 0
            opened, hour.written_at = hour.opened(), self.newest
            opened.add(rows[which], minute[which] - number * 60 + LEAD_MINUTES, cpu[which], memory[which])
            if counts is not None:
                lead = LEAD_MINUTES * MINUTE
                lost = opened.counters.add(rows[which], time[which] - (number * HOUR - lead), counts[which])
                crowded += int((lost >= lead).sum())
            self._open_rows += len(opened.rows)
            self._unsaved.add(number)
            self._changed(hour, time[which].min())
        over_limit = int((refused & ~late).sum()) + crowded
        return Counter(used=len(rows) - crowded, too_late=int(late.sum()), over_limit=over_limit)

    def _blank(self, number: int) -> Hour:
        return Hour(number, self.containers.attribution, self._by_minute)

    def _changed(self, hour: Hour, since: float) -> None:
        hour.revise(since)
        self.changed_from = min(self.changed_from, hour.number)
        if self._cpu_before and hour.number < self._cpu_before[0]:
            self._cpu_before = None

    @property
    def overfull(self) -> bool:
        """Whether `settle` is due even if no sweep is."""
        spare = (_BUSY_HOURS - 1) * len(self.containers.rows.numbers)
        return self._open_rows > self._most_open_rows + spare or self.first_hour > self._expired_to + 24

    def settle(self, snapshot: Snapshot) -> None:
        """Gives samples to their owners, then keeps the window within its bounds."""
        if changes := self.containers.attribute(snapshot, self.first_hour * HOUR):
            rows, since = np.array([row for row, _ in changes]), min(time for _, time in changes)
            for hour in self.hours.values():
                if (hour.number + 1) * HOUR > since and (
                    not hour.open or hour.sealed or np.isin(rows, hour.open.rows).any()
                ):
                    self._changed(hour, since)
        if self.first_hour > self._expired_to:
            self._expire()
        if self._open_rows > self._most_open_rows and self._shelve():
            self._seal()

    def _shelve(self) -> bool:
        """The hours written least recently, but none that is still being written. Says whether there was any."""
        before, hours, lately = self._open_rows, list(self.hours.values()), self.newest - _IDLE_SECONDS
        for place, hour in enumerate(hours, -len(hours)):
            busy = (hour.number + 1) * HOUR > lately or (place >= -_BUSY_HOURS and hour.written_at > lately)
            if hour.open and not busy and self._open_rows > self._most_open_rows:
                self._open_rows -= len(hour.open.rows)
                self._unsaved.add(hour.number)
                hour.shelve()
        return self._open_rows < before

    def _seal(self) -> None:
        """Sums by series cannot take in an owner that comes later, so an hour that waits for many is kept longer."""
        shelved = [(hour, sum(map(len, hour.shelved))) for hour in self.hours.values() if hour.shelved]
        total, budget = sum(size for _, size in shelved), self._settings.exact_mib * MIB
        total += max(self._open_rows - self._most_open_rows, 0) * readings.ROW_BYTES  # those that cannot be shelved
        series = self.containers.attribution.series
        unowned = np.count_nonzero(series[: len(self.containers.rows.keys)] < 0) - self.containers.rows.free
        waiting = unowned > _UNOWNED_SHARE * len(self.containers.rows.numbers)
        for hour, size in shelved:
            old = hour.number < self.newest // HOUR - UNSEALED_HOURS
            if old and total > (max(budget, _UNOWNED_BYTES) if waiting else budget):
                total -= size
                table = hour.containers
                self.forgotten += int(np.bitwise_count(table["cpu_read"][series[table["row"]] < 0]).sum())
                self._retire(hour)
                hour.seal()

    def _retire(self, hour: Hour) -> None:
        """Moves an hour's single readings into the lasting histograms."""
        _count(hour, self._sealed_cpu)
        self._open_rows -= len(hour.open.rows) if hour.open else 0
        self._unsaved.add(hour.number)
        self._cpu_saved = False
        if self._cpu_before and hour.number >= self._cpu_before[0]:
            self._cpu_before = None

    def _expire(self) -> None:
        self._expired_to = self.first_hour
        for number in [number for number in self.hours if number < self.first_hour]:
            self._retire(self.hours.pop(number))
        rows = np.flatnonzero(self.containers.last >= self.first_hour * HOUR - LEAD_MINUTES * MINUTE)
        used = np.zeros(len(self.containers.series.keys), bool)
        for hour in self.hours.values():
            used[hour.sealed_series] = True
        if forgotten := self.containers.keep(rows, np.flatnonzero(used)):
            self._sealed_cpu.clear(forgotten)
            self._cpu_before, self._cpu_saved = None, False

    def minutes(
        self,
        field: Literal["cpu_millicores", "memory_bytes", "pods", "readings"],
        series: Indices,
        start: int,
        end: int,
    ) -> Grid:
        """A field of `SeriesMinutes` as [series, end - start], in minutes since 1970. NaN where nothing is known."""
        grid = np.full((len(series), end - start), np.nan, np.float32)
        end = min(end, int(self.newest // MINUTE) + 1)
        for number in range(max(start // 60, self.first_hour), math.ceil(end / 60)):
            if (hour := self.hours.get(number)) and len((sums := hour.minutes).series):
                lines = np.minimum(np.searchsorted(sums.series, series), len(sums.series) - 1)
                found = sums.series[lines] == series
                low, high = max(start, number * 60), min(end, number * 60 + 60)
                values = getattr(sums, field)[lines[found], low - number * 60 : high - number * 60]
                grid[found, low - start : high - start] = values
        return grid

    def cpu_histograms(self) -> CpuHistograms:
        """Of every reading so far, with room for every series."""
        current = int(self.newest // HOUR)
        done, before = self._cpu_before or (0, self._sealed_cpu.copy())
        for number in sorted(number for number in self.hours if done <= number < current) if done < current else ():
            _count(self.hours[number], before)
        self._cpu_before = current, before
        whole = before.copy()
        if current in self.hours:
            _count(self.hours[current], whole)
        whole.reserve(len(self.containers.series.keys))
        return whole

    def save(self) -> dict[str, Packed | None]:
        """The parts that changed since the last call; None for one that is gone."""
        parts: dict[str, Packed | None] = {f"containers/{name}": part for name, part in self.containers.save().items()}
        for number in self._unsaved:
            hour = self.hours.get(number) or self._blank(number)  # an expired one has nothing
            parts[f"hour/{number}"] = packing.pack(hour.open) if hour.open else hour.shelved
            parts[f"sums/{number}"] = hour.sealed
        if not self._cpu_saved:
            parts["histograms"] = packing.pack(self._sealed_cpu)
        self._unsaved, self._cpu_saved = set(), True
        return parts

    def load(self, name: str, part: Packed) -> None:
        match name.split("/"):
            case ["hour" | "sums" as kind, number]:
                hour = self.hours.setdefault(int(number), self._blank(int(number)))
                hour.sealed, hour.shelved = (part, hour.shelved) if kind == "sums" else (hour.sealed, part)
            case ["containers", inner]:
                self.containers.load(inner, part)
                self.newest = float(self.containers.last.max(initial=0))
            case _:
                self._sealed_cpu = packing.unpack(part, CpuHistograms)


def _count(hour: Hour, histograms: CpuHistograms) -> None:
    for part in hour.cpu_readings():
        histograms.add(*part)


def _by_hour(minute: Indices) -> Iterator[tuple[int, Indices | slice]]:
    """The samples that each hour needs: its own, and those just before it."""
    if not len(minute):
        return
    first, last = int(minute.min()) // 60, (int(minute.max()) + LEAD_MINUTES) // 60
    if first == last:
        yield first, slice(None)
        return
    order = np.argsort(minute, kind="stable")
    ordered = minute[order]
    numbers = np.union1d(ordered // 60, (ordered + LEAD_MINUTES) // 60)
    starts, ends = np.searchsorted(ordered, [numbers * 60 - LEAD_MINUTES, numbers * 60 + 60]).tolist()
    yield from ((number, order[start:end]) for number, start, end in zip(numbers.tolist(), starts, ends, strict=True))
