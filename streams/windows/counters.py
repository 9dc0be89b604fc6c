"""Raw CPU counters, and the rates between their points.

One counter's points come through any partition, in any order, and twice, so no rate is final when a point arrives.
The last point of each minute is kept instead, by taking a maximum, and rates are worked out when they are read.
"""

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
_TICK_BITS = np.uint64(48)
_TICKS_PER_SECOND = 10_000
MAX_CPU_SECONDS = (2**48 - 2) // _TICKS_PER_SECOND
_RUN_BITS = 32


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

    def rates(self) -> tuple[Indices, Floats, Floats]:
        """Row, time and cores of each minute's use since the point before. A decrease is a reset, and gives none.

        Where runs of one container overlap, their rates share a time, and the largest is the one that counts.
        """
        cells = np.flatnonzero(self.points)
        points = self.points.reshape(-1)[cells]
        line, minute = np.divmod(cells, self.points.shape[1])
        time = minute * MINUTE + (points >> _TICK_BITS) / 1000
        gap, ticks = np.diff(time), np.diff((points & ((np.uint64(1) << _TICK_BITS) - np.uint64(1))).astype(np.int64))
        sound = (np.diff(line) == 0) & (gap >= MIN_GAP_SECONDS) & (gap <= MAX_GAP_SECONDS)
        sound &= (ticks >= 0) & (ticks <= gap * (MAX_CORES * _TICKS_PER_SECOND))
        line, start, gap = line[1:][sound], minute[1:][sound] * float(MINUTE), gap[sound]
        cores, middle = ticks[sound] / _TICKS_PER_SECOND / gap, np.maximum(time[1:][sound] - gap / 2, start)
        rows, container, runs = np.unique(self.keys >> _RUN_BITS, return_inverse=True, return_counts=True)
        container = container[line]
        if (runs > 1).any():
            # cAdvisor goes on reporting a dead run, whose standstill says nothing of the live one.
            restarted, busy = runs[container] > 1, np.bincount(container, cores, len(rows))[container] > 0
            telling = (cores > 0) | ~(restarted & busy)
            container, middle, cores = container[telling], np.where(restarted, start, middle)[telling], cores[telling]
        return rows[container], middle, cores
