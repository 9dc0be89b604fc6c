"""Raw CPU counters, and the rates between their points.

One counter's points come through any partition, in any order, and twice, so no rate is final when a point arrives.
The last point of each minute is kept instead, by taking a maximum, and rates are worked out when they are read.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streams.units import MINUTE
from streams.windows.numbering import grown
from streams.windows.samples import MAX_CORES, Counts, Floats, Indices

# Some producers cut times to whole seconds, which would distort the rate over a shorter gap.
MIN_GAP_SECONDS = 10
MAX_GAP_SECONDS = 15 * MINUTE
# Twice what a crash loop reaches in an hour. The spare ones serve a cluster of few containers.
_RUNS_PER_CONTAINER, _SPARE_RUNS = 32, 1000

# A point holds its millisecond of the minute above its ticks plus one, so the latest point is the largest.
_TICK_BITS = 48
_TICKS_PER_SECOND = 10_000
MAX_CPU_SECONDS = (2**_TICK_BITS - 2) // _TICKS_PER_SECOND
_RUN_BITS = 32
_LINES_AT_ONCE = 200

Rates = tuple[Indices, Floats, Floats]


@dataclass
class Counters:
    """A line for each run of each container, and a slot for each minute. Times count from the first minute."""

    keys: NDArray[np.int64]
    """A container's row above its run, in order of arrival."""
    points: NDArray[np.uint64]
    """[lines, minutes], 0 where there is none. It may have spare lines."""

    @classmethod
    def over(cls, minutes: int) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros((0, minutes), np.uint64))

    def add(self, rows: Indices, time: Floats, counts: Counts) -> Floats:
        """Returns the times of the points that were refused, since their containers have too many runs."""
        given = ~np.isnan(counts["cpu_seconds"])
        keys, time, counts = (
            (rows[given].astype(np.int64) << _RUN_BITS) + counts["run"][given],
            time[given],
            counts[given],
        )
        lines = self._lines(keys)
        minute, millisecond = np.divmod((time * 1000).astype(np.intp), MINUTE * 1000)
        ticks = np.rint(counts["cpu_seconds"] * _TICKS_PER_SECOND).astype(np.uint64)
        points = (millisecond.astype(np.uint64) << _TICK_BITS) + ticks + np.uint64(1)
        kept = lines >= 0
        np.maximum.at(self.points.reshape(-1), (lines * self.points.shape[1] + minute)[kept], points[kept])
        return np.asarray(time[~kept])

    def _lines(self, keys: NDArray[np.int64]) -> Indices:
        lines = self._found(keys)
        if len(new := np.unique(keys[lines < 0])):
            containers = len(np.unique(np.append(self.keys, new) >> _RUN_BITS))
            self.keys = np.append(
                self.keys, new[: max(containers * _RUNS_PER_CONTAINER + _SPARE_RUNS - len(self.keys), 0)]
            )
            self.points = grown(self.points, len(self.keys))
            self.__post_init__()
            lines = self._found(keys)
        return lines

    def __post_init__(self) -> None:
        self._order = np.append(np.argsort(self.keys, kind="stable"), -1)
        self._sorted = np.append(self.keys[self._order[:-1]], np.iinfo(np.int64).max)

    def _found(self, keys: NDArray[np.int64]) -> Indices:
        places = np.searchsorted(self._sorted, keys)
        return np.where(self._sorted[places] == keys, self._order[places], -1)

    def rates(self) -> Rates:
        """Row, time and cores of each minute's use since the point before. A decrease is a reset, and gives none.

        Where runs of one container overlap, their rates share a time, and the largest is the one that counts.
        """
        nothing = np.zeros(0, np.intp), np.zeros(0), np.zeros(0)
        rows, time, cores = map(np.concatenate, zip(nothing, *self.rates_in_parts(), strict=True))
        return rows, time, cores

    def rates_in_parts(self) -> Iterator[Rates]:
        """Of a few containers each, so that a large cluster's work stays in the processor's cache."""
        rows = self._sorted[:-1] >> _RUN_BITS
        starts = np.unique(np.searchsorted(rows, rows[::_LINES_AT_ONCE])).tolist()
        for start, end in itertools.pairwise([*starts, len(rows)]):
            yield _rates(rows[start:end], self.points[self._order[start:end]])


def _rates(rows: Indices, grid: NDArray[np.uint64]) -> Rates:
    """`rows` has the container of each line, in ascending order."""
    line, minute = np.nonzero(filled := grid > 0)
    points = grid[filled].view(np.int64)
    start = minute * float(MINUTE)
    time = start + (points >> _TICK_BITS & 0xFFFF) / 1000
    gap, ticks = np.diff(time), np.diff(points & 2**_TICK_BITS - 1)
    sound = (line[1:] == line[:-1]) & (gap >= MIN_GAP_SECONDS) & (gap <= MAX_GAP_SECONDS)
    sound &= (ticks >= 0) & (ticks <= gap * (MAX_CORES * _TICKS_PER_SECOND))
    line, start, gap = line[1:][sound], start[1:][sound], gap[sound]
    cores, middle = ticks[sound] / _TICKS_PER_SECOND / gap, np.maximum(time[1:][sound] - gap / 2, start)
    _, container, runs = np.unique(rows, return_inverse=True, return_counts=True)
    if (runs > 1).any():
        # cAdvisor goes on reporting a dead run, whose standstill says nothing of the live one.
        container = container[line]
        restarted, busy = runs[container] > 1, np.bincount(container, cores, len(runs))[container] > 0
        telling = (cores > 0) | ~(restarted & busy)
        line, middle, cores = line[telling], np.where(restarted, start, middle)[telling], cores[telling]
    return rows[line], middle, cores
