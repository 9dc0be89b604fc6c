"""Sums one hour's readings by series and minute, and by container."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streams import packing
from streams.cluster.snapshot import Span
from streams.packing import Packed
from streams.units import HOUR, MINUTE
from streams.windows import readings
from streams.windows.readings import LEAD_MINUTES, SLOTS, Readings
from streams.windows.samples import Floats, Indices
from streams.windows.series import SeriesMinutes, SeriesSlots

Mask = NDArray[np.bool_]
Grid = NDArray[np.float32]
Table = NDArray[np.void]

CONTAINER_HOUR = np.dtype(
    [
        ("row", "<i4"),
        ("cpu_read", "<u8"),  # this and the next two have a bit for each minute
        ("cpu_covered", "<u8"),
        ("memory_covered", "<u8"),
        ("cpu_sum", "<f4"),  # millicores, over the covered minutes, start-up included
        ("memory_sum", "<f4"),  # bytes, over the covered minutes
        ("startup_peak", "<f4"),  # millicores, before the pod was Ready
        ("memory_peak", "<f4"),  # bytes; 0 without a reading
        ("peak_minute", "u1"),
    ]
)
_PRECISE_CONTAINERS = 25_000
# Bounds the temporary arrays, which for a whole hour of the largest cluster would take 600 MiB.
_CELLS_AT_ONCE = 200_000
_BITS = np.uint64(1) << np.arange(60, dtype=np.uint64)
_POSITIONS = np.arange(1, SLOTS + 1, dtype=np.uint8)


@dataclass(slots=True)
class Attribution:
    """What the cluster's objects say of each container, by row."""

    series: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    """-1 where no owner is known."""
    startups: dict[int, list[Span]] = field(default_factory=dict)
    starting_until: Floats = field(default_factory=lambda: np.zeros(0))
    """The end of the last of its `startups`, or 0."""


@dataclass(slots=True)
class Sums:
    slots: SeriesSlots
    containers: Table
    packed_minutes: Packed
    """Apart, since they are large and rarely read."""
    as_shares: bool

    @classmethod
    def of(cls, minutes: SeriesMinutes, containers: Table, by_minute: bool) -> "Sums":
        slots, as_shares = minutes.slots(), not by_minute and len(containers) > _PRECISE_CONTAINERS
        return cls(slots, containers, packing.pack(minutes.as_shares(slots) if as_shares else minutes), as_shares)

    @property
    def minutes(self) -> SeriesMinutes:
        minutes = packing.unpack_shared(self.packed_minutes, SeriesMinutes)
        return minutes.as_amounts(self.slots) if self.as_shares else minutes


class _Scrapes:
    """When each container was read. Pods are scraped at different moments, perhaps minutes apart, so a plain sum by
    minute would miss most of them. A reading stands for its container's usual gap, which allows for one late scrape.
    """

    def __init__(self, read: Mask) -> None:
        self.read = read
        first, last = read.argmax(axis=1), SLOTS - 1 - read[:, ::-1].argmax(axis=1)
        gaps = read.view(np.uint8).sum(axis=1, dtype=np.int8) - 1
        usual = np.where(gaps > 0, (last - first) / np.maximum(gaps, 1) + 0.5, 1)
        self.usual = np.minimum(usual, LEAD_MINUTES).astype(np.uint8)
        self.end = min(int((last + self.usual)[gaps >= 0].max(initial=0)) + 1, SLOTS)
        """No reading stands from this slot on."""

    def standing(self, lines: slice, start: int, end: int) -> tuple[Indices, Mask]:
        """For each of these slots, the cell of the latest reading, and whether that reading still stands."""
        read, usual = self.read[lines], self.usual[lines]
        lead = int(usual.max(initial=1))
        latest = np.maximum.accumulate(read[:, start - lead : end] * _POSITIONS[start - lead : end], axis=1)[:, lead:]
        stands = (latest > 0) & (_POSITIONS[start:end] - latest <= usual[:, None])
        return np.maximum(latest, 1) + np.arange(-1, read.size - 1, SLOTS)[:, None], stands


class Progress(NamedTuple):
    """Sums, with what it takes to tell whether their earlier minutes still hold."""

    minutes: SeriesMinutes
    usual_gaps: NDArray[np.uint8]


@dataclass(slots=True)
class _Held:
    """[containers, minutes]: readings stretched over the minutes until the next is due."""

    lines: slice
    """Of the hour's readings."""
    cpu_read: Mask
    cpu_covered: Mask
    starting: Mask
    cpu_millicores: Grid
    memory_covered: Mask
    memory_bytes: Grid


class Summer:
    """Readings count under today's knowledge of owners, and only in the minutes that `sealed` has not covered."""

    def __init__(self, number: int, readings: Readings, sealed: Sums | None, attribution: Attribution) -> None:
        self.number, self.readings, self.sealed, self.attribution = number, readings, sealed, attribution
        self._cpu, self._memory = readings.all_cpu(), readings.memory[: len(readings.rows)]

    @cached_property
    def _scrapes(self) -> tuple[_Scrapes, _Scrapes]:
        return _Scrapes(self._cpu > 0), _Scrapes(self._memory > 0)

    def _rounded(self, sums: NDArray[Any]) -> Grid:
        """A large cluster's sums go up to 8 significant bits, under 1% more, and then pack three times smaller."""
        grid = sums.astype(np.float32)
        if len(self.readings.rows) <= _PRECISE_CONTAINERS:
            return grid
        return ((grid.view(np.uint32) + np.uint32(0xFFFF)) & np.uint32(0xFFFF0000)).view(np.float32)

    def minutes(self, known: Progress | None = None, first_new: int = 0) -> Progress:
        """Minutes before `first_new` are taken from `known`, unless something has changed that bears on them."""
        usual = np.column_stack([scrapes.usual for scrapes in self._scrapes])
        before = known.usual_gaps if known else usual[:0]
        same = (len(before) > _PRECISE_CONTAINERS) == (len(usual) > _PRECISE_CONTAINERS) and (
            usual[: len(before)] == before
        ).all()
        start = first_new if known and same and not self.sealed and not len(self.readings.counters.keys) else 0
        series, base = self.attribution.series[self.readings.rows], self.sealed and self.sealed.minutes
        present = np.flatnonzero(np.bincount(np.append(series, base.series if base else -1) + 1)[1:])
        new, sums = slice(start, self._end(start) - LEAD_MINUTES), SeriesMinutes.empty(present)
        # The values are whole, so these sums are exact whatever the order of the rows.
        cpu, memory, pods, read = totals = np.zeros((4, len(present), new.stop - start))
        if base:
            totals[:, present.searchsorted(base.series)] = np.nan_to_num(base.grids)
        for held in self._held(start):
            counted, own = held.cpu_covered & ~held.starting, series[held.lines]
            order = np.argsort(own, kind="stable")[np.count_nonzero(own < 0) :]
            starts = np.flatnonzero(np.diff(own[order], prepend=-1))
            grids = np.array([held.cpu_millicores * counted, held.memory_bytes, counted, held.cpu_read])[:, order]
            totals[:, present.searchsorted(own[order[starts]])] += (
                np.add.reduceat(grids, starts, axis=1, dtype=np.float64) if len(starts) < len(order) else grids
            )
        if known and start:
            _, lines, old_lines = np.intersect1d(sums.series, known.minutes.series, True, return_indices=True)
            for grid, old in zip(sums.grids, known.minutes.grids, strict=True):
                grid[lines, :start] = old[old_lines, :start]
        sums.cpu_millicores[:, new] = self._rounded(np.where(pods > 0, cpu, np.nan))
        sums.memory_bytes[:, new] = self._rounded(np.where(memory > 0, memory, np.nan))
        sums.pods[:, new], sums.readings[:, new] = pods, read
        return Progress(sums, usual)

    def containers(self) -> Table:
        rows, table = self.readings.rows, self._sealed_containers.copy()
        for held in self._held(0):
            part, memory = table[held.lines], self._memory[held.lines, LEAD_MINUTES:]
            for name in ("cpu_read", "cpu_covered", "memory_covered"):
                part[name] |= getattr(held, name) @ _BITS[: held.cpu_read.shape[1]]
            part["cpu_sum"] += held.cpu_millicores.sum(axis=1, dtype=np.float64)
            part["memory_sum"] += held.memory_bytes.sum(axis=1, dtype=np.float64)
            part["startup_peak"] = np.maximum(part["startup_peak"], (held.cpu_millicores * held.starting).max(axis=1))
            higher = memory.max(axis=1) > part["memory_peak"]
            part["memory_peak"][higher] = memory[higher].max(axis=1)
            part["peak_minute"][higher] = memory[higher].argmax(axis=1)
        for name in ("cpu_sum", "memory_sum", "memory_peak"):
            table[name] = self._rounded(table[name])
        if self.sealed:
            return np.append(self.sealed.containers[~np.isin(self.sealed.containers["row"], rows)], table)
        return table

    def cpu_readings(self) -> Iterator[tuple[Indices, Floats, Floats]]:
        """In parts: series, time and cores of each open reading that has an owner."""
        for part in self._parts(60):
            slots, series = self._cpu[part, LEAD_MINUTES:], self.attribution.series[self.readings.rows[part]]
            lines, minute = np.nonzero((slots > 0) & (series >= 0)[:, None] & self._unsealed("cpu_read", part))
            found = slots[lines, minute]
            time = self.number * float(HOUR) + minute * MINUTE + readings.seconds(found)
            yield series[lines], time, readings.millicores(found).astype(np.float64) / 1000

    def _parts(self, minutes: int) -> Iterator[slice]:
        step = _CELLS_AT_ONCE // minutes
        return (slice(line, line + step) for line in range(0, len(self.readings.rows), step))

    def _end(self, first_minute: int) -> int:
        """The slot after the last that anything covers."""
        return SLOTS if self.sealed else max(LEAD_MINUTES + first_minute + 1, *(each.end for each in self._scrapes))

    def _held(self, first_minute: int) -> Iterator[_Held]:
        start, end = LEAD_MINUTES + first_minute, self._end(first_minute)
        for lines in self._parts(end - start):
            cpu, memory = self._cpu[lines], self._memory[lines]
            (cpu_cell, cpu_covered), (memory_cell, memory_covered) = (
                each.standing(lines, start, end) for each in self._scrapes
            )
            cpu_read = cpu[:, start:end] > 0
            if self.sealed:
                cpu_read &= self._unsealed("cpu_read", lines)
                cpu_covered &= self._unsealed("cpu_covered", lines)
                memory_covered &= self._unsealed("memory_covered", lines)
            slots = cpu.take(cpu_cell)
            yield _Held(
                lines,
                cpu_read,
                cpu_covered,
                self._starting(self.readings.rows[lines], cpu_cell, slots),
                readings.millicores(slots) * cpu_covered,
                memory_covered,
                memory.take(memory_cell) * memory_covered,
            )

    def _starting(self, rows: Indices, cells: Indices, slots: NDArray[np.uint32]) -> Mask:
        starting, startups = np.zeros(cells.shape, bool), self.attribution.startups
        origin = self.number * HOUR - LEAD_MINUTES * MINUTE
        for line in np.flatnonzero(self.attribution.starting_until[rows] > origin).tolist():
            for start, end in startups[rows[line]]:
                if end > origin and start < origin + SLOTS * MINUTE:
                    time = origin + cells[line] % SLOTS * MINUTE + readings.seconds(slots[line])
                    starting[line] |= (start <= time) & (time < end)
        return starting

    @cached_property
    def _sealed_containers(self) -> Table:
        """The sealed sums of the open containers, line for line."""
        table = np.zeros(len(self.readings.rows), CONTAINER_HOUR)
        table["row"] = self.readings.rows
        if self.sealed:
            old = self.sealed.containers
            _, lines, old_lines = np.intersect1d(table["row"], old["row"], assume_unique=True, return_indices=True)
            table[lines] = old[old_lines]
        return table

    def _unsealed(self, bits: str, lines: slice) -> Mask:
        return np.asarray(self._sealed_containers[bits][lines, None] & _BITS == 0)
