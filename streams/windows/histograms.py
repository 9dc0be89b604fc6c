"""Histograms with VPA's buckets, whose weights halve every day."""

from dataclasses import dataclass, field

import numpy as np

from streams.units import DAY
from streams.windows.numbering import grown
from streams.windows.samples import Floats, Indices

BUCKETS = 176
_STARTS = (1.05 ** np.arange(BUCKETS) - 1) / 0.05
CPU_EDGES_CORES = 0.01 * _STARTS
MEMORY_EDGES_BYTES = 1e7 * _STARTS
# Sums differ in their last bits with the order of the samples, which must not decide an exact tie.
_TIE = 1 - 1e-9


def bucket(edges: Floats, values: Floats) -> Indices:
    return np.searchsorted(edges, values, side="right") - 1


def percentile(edges: Floats, weights: Floats, share: float) -> Floats:
    """For each row of `weights` [n, BUCKETS], the upper edge of the bucket that reaches the share; 0 if it is empty."""
    running = np.cumsum(weights, axis=1)
    reached = (running < running[:, -1:] * share * _TIE).sum(axis=1)
    return np.where(running[:, -1] > 0, edges[np.minimum(reached + 1, BUCKETS - 1)], 0.0)


@dataclass(slots=True)
class CpuHistograms:
    """Every CPU reading of each series, however old. Arrays are indexed by series, and may be longer than needed."""

    day: int = 0
    """A reading at the start of this day since 1970 weighs 1."""
    weights: Floats = field(default_factory=lambda: np.zeros((0, BUCKETS)))
    count: Floats = field(default_factory=lambda: np.zeros(0))
    first: Floats = field(default_factory=lambda: np.zeros(0))
    last: Floats = field(default_factory=lambda: np.zeros(0))

    def add(self, series: Indices, time: Floats, cpu_cores: Floats) -> None:
        if not len(series):
            return
        self.reserve(int(series.max()) + 1)
        if (day := int(time.max() // DAY)) > self.day:
            self.weights, self.day = np.ldexp(self.weights, self.day - day), day
        cells = series * BUCKETS + bucket(CPU_EDGES_CORES, cpu_cores)
        np.add.at(self.weights.reshape(-1), cells, np.exp2(time / DAY - self.day))
        np.add.at(self.count, series, 1.0)
        np.minimum.at(self.first, series, time)
        np.maximum.at(self.last, series, time)

    def reserve(self, series_count: int) -> None:
        self.weights, self.count = grown(self.weights, series_count), grown(self.count, series_count)
        self.first, self.last = grown(self.first, series_count, np.inf), grown(self.last, series_count)

    def clear(self, series: list[int]) -> None:
        self.reserve(max(series, default=0) + 1)
        self.weights[series], self.count[series], self.first[series], self.last[series] = 0, 0, np.inf, 0

    def copy(self) -> "CpuHistograms":
        return CpuHistograms(self.day, self.weights.copy(), self.count.copy(), self.first.copy(), self.last.copy())
