"""How much capacity a series of usage calls for, with recent slots weighing more."""

import numpy as np

from streams.sizing.usage import SLOTS_PER_DAY
from streams.windows.samples import Floats
from streams.windows.sums import Grid


class Distribution:
    """Of each line of a grid. Age counts only the slots that have a reading, so a gap makes nothing older."""

    def __init__(self, usage: Grid | Floats, half_life_days: float) -> None:
        known = ~np.isnan(usage)
        fading = np.exp2(-np.arange(usage.shape[1] + 1) / (half_life_days * SLOTS_PER_DAY))
        weights = fading[np.cumsum(known[:, ::-1], axis=1)[:, ::-1]] * known
        values = np.fmax(usage, 0)
        order = np.argsort(-values, axis=1) + np.arange(len(usage))[:, None] * usage.shape[1]
        self._values = values.take(order)  # descending
        self._weights = weights.take(order) / (weights.sum(axis=1, keepdims=True) + 1e-12)
        self._above = np.cumsum(self._weights, axis=1)
        self._lines = np.arange(len(usage))

    def quantile(self, share: float | Floats) -> Floats:
        place = np.count_nonzero(self._above < 1 - np.reshape(share, (-1, 1)), axis=1)
        return np.asarray(self._values[self._lines, np.minimum(place, self._values.shape[1] - 1)], np.float64)

    def cheapest(self, shortfall_price: Floats, negligible: float) -> Floats:
        """The capacity at which the costs of buying it and of the demand above it add up to least.

        Both costs grow as a square root: headroom is bought where a little removes all shortfall, and not where
        rare bursts would need several times the usual demand. A `negligible` share of demand is not worth buying off.
        """
        served = np.cumsum(self._weights * self._values, axis=1)
        shortfall = np.maximum(served - self._above * self._values, 0) + negligible * served[:, -1:]
        cost = np.sqrt(self._values) + shortfall_price[:, None] * np.sqrt(shortfall)
        return np.asarray(self._values[self._lines, cost.argmin(axis=1)], np.float64)


def medians(usage: Grid) -> Floats:
    """The lower median of the last axis; 0 with under two readings."""
    count = np.count_nonzero(~np.isnan(usage), axis=-1, keepdims=True)
    middle = np.take_along_axis(np.sort(usage), np.maximum(count - 1, 0) // 2, axis=-1)
    return np.where(count >= 2, middle, 0)[..., 0].astype(np.float64)
