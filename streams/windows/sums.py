"""Sums one hour's readings by series and minute, and by container."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.cluster.snapshot import Span
from streams.units import HOUR, MINUTE
from streams.windows import readings
from streams.windows.readings import LEAD_MINUTES, SLOTS, Readings
from streams.windows.samples import Floats, Indices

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
_BITS = np.uint64(1) << np.arange(60, dtype=np.uint64)
_POSITIONS = np.arange(1, SLOTS + 1, dtype=np.uint8)


@dataclass(slots=True)
class Attribution:
    """What the cluster's objects say of each container, by row."""

    series: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    """-1 where no owner is known."""
    startups: dict[int, list[Span]] = field(default_factory=dict)


@dataclass(slots=True)
class SeriesMinutes:
    """Sums over each series' pods. Grids are [series, 60]."""

    series: Indices
    """Ascending."""
    cpu_millicores: Grid
    """Of the pods past start-up; NaN where there is none."""
    memory_bytes: Grid
    """NaN where there is no reading."""
    pods: NDArray[np.uint16]
    """How many pods are behind `cpu_millicores`."""
    readings: NDArray[np.uint16]
    """How many CPU readings were taken in that very minute, start-up included."""


@dataclass(slots=True)
class Sums:
    minutes: SeriesMinutes
    containers: Table


@dataclass(slots=True)
class _Held:
    """[containers, 60]: readings stretched over the minutes until the next is due."""

    cpu_read: Mask
    cpu_covered: Mask
    starting: Mask
    cpu_millicores: Grid
    memory_covered: Mask
    memory_bytes: Grid


@dataclass(frozen=True, slots=True)
class Summer:
    """Readings count under today's knowledge of owners, and only in the minutes that `sealed` has not covered."""

    number: int
    readings: Readings
    sealed: Sums | None
    attribution: Attribution

    def _rounded(self, sums: NDArray[Any]) -> Grid:
        """A large cluster's sums go up to 8 significant bits, under 1% more, and then pack three times smaller."""
        grid = sums.astype(np.float32)
        if len(self.readings.rows) <= _PRECISE_CONTAINERS:
            return grid
        return ((grid.view(np.uint32) + np.uint32(0xFFFF)) & np.uint32(0xFFFF0000)).view(np.float32)

    def minutes(self) -> SeriesMinutes:
        held = self._held()
        counted = held.cpu_covered & ~held.starting
        series = self.attribution.series[self.readings.rows]
        grids: list[NDArray[Any]] = [held.cpu_millicores * counted, held.memory_bytes, counted, held.cpu_read]
        if self.sealed:
            old = self.sealed.minutes
            series = np.append(series, old.series)
            olds: list[NDArray[Any]] = [old.cpu_millicores, old.memory_bytes, old.pods, old.readings]
            grids = [np.vstack([grid, np.nan_to_num(before)]) for grid, before in zip(grids, olds, strict=True)]
        order = np.argsort(series, kind="stable")[np.count_nonzero(series < 0) :]
        starts = np.flatnonzero(np.diff(series[order], prepend=-1))
        # The values are whole, so these sums are exact whatever the order of the rows.
        cpu, memory, pods, read = (
            np.add.reduceat(grid[order], starts, dtype=np.float64) if len(starts) < len(order) else grid[order]
            for grid in grids
        )
        return SeriesMinutes(
            series[order[starts]],
            self._rounded(np.where(pods > 0, cpu, np.nan)),
            self._rounded(np.where(memory > 0, memory, np.nan)),
            pods.astype(np.uint16),
            read.astype(np.uint16),
        )

    def containers(self) -> Table:
        rows = self.readings.rows
        held, table = self._held(), self._sealed_containers()
        for name in ("cpu_read", "cpu_covered", "memory_covered"):
            table[name] |= getattr(held, name) @ _BITS
        table["cpu_sum"] += held.cpu_millicores.sum(axis=1, dtype=np.float64)
        table["memory_sum"] += held.memory_bytes.sum(axis=1, dtype=np.float64)
        table["startup_peak"] = np.maximum(table["startup_peak"], (held.cpu_millicores * held.starting).max(axis=1))
        memory = self.readings.memory[: len(rows), LEAD_MINUTES:]
        higher = memory.max(axis=1) > table["memory_peak"]
        table["memory_peak"][higher] = memory[higher].max(axis=1)
        table["peak_minute"][higher] = memory[higher].argmax(axis=1)
        for name in ("cpu_sum", "memory_sum", "memory_peak"):
            table[name] = self._rounded(table[name])
        if self.sealed:
            return np.append(self.sealed.containers[~np.isin(self.sealed.containers["row"], rows)], table)
        return table

    def cpu_readings(self) -> tuple[Indices, Floats, Floats]:
        """Series, time and cores of each open reading that has an owner."""
        rows = self.readings.rows
        slots = self.readings.all_cpu()[:, LEAD_MINUTES:]
        series = self.attribution.series[rows]
        lines, minute = np.nonzero((slots > 0) & (series >= 0)[:, None] & self._unsealed("cpu_read"))
        found = slots[lines, minute]
        time = self.number * float(HOUR) + minute * MINUTE + readings.seconds(found)
        return series[lines], time, readings.millicores(found).astype(np.float64) / 1000

    def _held(self) -> _Held:
        count = len(self.readings.rows)
        cpu, memory = self.readings.all_cpu(), self.readings.memory[:count]
        (cpu_cell, cpu_covered), (memory_cell, memory_covered) = _standing(cpu > 0), _standing(memory > 0)
        cpu_read = cpu[:, LEAD_MINUTES:] > 0
        if self.sealed:
            cpu_read &= self._unsealed("cpu_read")
            cpu_covered &= self._unsealed("cpu_covered")
            memory_covered &= self._unsealed("memory_covered")
        slots = cpu.take(cpu_cell)
        return _Held(
            cpu_read,
            cpu_covered,
            self._starting(cpu_cell, slots),
            readings.millicores(slots) * cpu_covered,
            memory_covered,
            memory.take(memory_cell) * memory_covered,
        )

    def _starting(self, cells: Indices, slots: NDArray[np.uint32]) -> Mask:
        starting, startups = np.zeros(cells.shape, bool), self.attribution.startups
        origin = self.number * HOUR - LEAD_MINUTES * MINUTE
        for line, row in enumerate(self.readings.rows.tolist() if startups else ()):
            for start, end in startups.get(row, ()):
                if end > origin and start < origin + SLOTS * MINUTE:
                    time = origin + cells[line] % SLOTS * MINUTE + readings.seconds(slots[line])
                    starting[line] |= (start <= time) & (time < end)
        return starting

    def _sealed_containers(self) -> Table:
        """The sealed sums of the open containers, line for line."""
        table = np.zeros(len(self.readings.rows), CONTAINER_HOUR)
        table["row"] = self.readings.rows
        if self.sealed:
            old = self.sealed.containers
            _, lines, old_lines = np.intersect1d(table["row"], old["row"], assume_unique=True, return_indices=True)
            table[lines] = old[old_lines]
        return table

    def _unsealed(self, bits: str) -> Mask:
        return np.asarray(self._sealed_containers()[bits][:, None] & _BITS == 0)


def _standing(read: Mask) -> tuple[Indices, Mask]:
    """For each minute of the hour, the cell of the latest reading, and whether that reading still stands.

    Pods are scraped at different moments, perhaps minutes apart, so a plain sum by minute would miss most of them.
    A reading stands for its container's usual gap, which allows for one late scrape.
    """
    latest = np.maximum.accumulate(read * _POSITIONS, axis=1)
    gaps = np.maximum(read.sum(axis=1) - 1, 1)
    usual = np.clip((latest[:, -1] - 1 - read.argmax(axis=1)) / gaps + 0.5, 1, LEAD_MINUTES).astype(np.uint8)
    latest = latest[:, LEAD_MINUTES:]
    stands = (latest > 0) & (_POSITIONS[LEAD_MINUTES:] - latest <= usual[:, None])
    return np.maximum(latest, 1) + np.arange(-1, read.size - 1, SLOTS)[:, None], stands
