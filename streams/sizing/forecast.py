"""The next slot's demand: simple forecasts, each with a margin from its own errors, weighted by its record.

Grids are [workload, slot]. A `level` grid has its gaps filled with the reading before, and `UNBORN` before the first.
"""

from typing import NamedTuple

import numpy as np

from streams.sizing.usage import SLOTS_PER_DAY, SLOTS_PER_HOUR
from streams.windows.samples import Floats, Indices
from streams.windows.sums import Grid

SLOTS_PER_WEEK = 7 * SLOTS_PER_DAY
RATED_SLOTS = 6 * SLOTS_PER_DAY
FORECASTS = 23
UNBORN = -1

_RECENT_SLOTS = 6 * SLOTS_PER_HOUR
_LEAST_RATED_SLOTS = 3 * SLOTS_PER_HOUR
_HOUR_PEAK = 2
UNRATED = np.arange(FORECASTS) == _HOUR_PEAK
"""The weights until there is a record."""
# A forecast whose loss is 7% above the best one's gets half its weight.
_SHARPNESS = 10
# What happened once may repeat only up to this many times the runner-up.
_ONE_OFF = np.float32(1.25)
# The repeats that are looked at: seven days, then four of the workload's own cycles.
_DAYS = 7
_DAY_LAGS = SLOTS_PER_DAY * np.array([1, 2, 3, 4, 5, 6, 7, 0, 0, 0, 0])[:, None]
_CYCLE_LAGS = np.array([0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4])[:, None]
_NEIGHBOURS = np.array([-1, 0, 1])[:, None, None]


class Model(NamedTuple):
    """Arrays by workload."""

    weights: Grid
    """[workload, FORECASTS]."""
    margin: Grid
    miss: Grid
    """The mean error once its bias is taken out."""


def filled(usage: Grid, before: Grid) -> Grid:
    """`before` is [workload, 1], and stands until the first reading."""
    whole = np.concatenate([before, usage], axis=1)
    latest = np.maximum.accumulate(np.where(np.isnan(whole), 0, np.arange(whole.shape[1])), axis=1)
    return whole[np.arange(len(whole))[:, None], latest[:, 1:]]


def windows(grid: Grid, length: int) -> Grid:
    """A view [workload, start, length] of a contiguous grid. numpy's helpers for this cost more than the work on it."""
    shape = (len(grid), grid.shape[1] - length + 1, length)
    return np.ndarray(shape, grid.dtype, grid, strides=(*grid.strides, grid.itemsize))


def forecasts(level: Grid, rows: Indices, cycle: Indices, lead: Indices, start: int, end: int) -> Grid:
    """[FORECASTS, rows, end - start]: what each would say at each slot of the one `lead` slots after the next."""
    recent = windows(level[rows, start - _RECENT_SLOTS + 1 : end], end - start).transpose(1, 0, 2)
    last, hour = recent[-1], recent[-SLOTS_PER_HOUR:]
    # Whole millicores add up exactly, so a slot's forecast is the same alone or among others.
    mean = (hour.sum(axis=0, dtype=np.float64) / SLOTS_PER_HOUR).astype(np.float32)
    swing = (abs(recent[-12:] - recent[-13:-1]).sum(axis=0, dtype=np.float64) / 6).astype(np.float32)
    climb = np.maximum(last - recent[-4], 0) * ((lead[:, None] + 1) / 2).astype(np.float32)
    found = [last, recent[-3:].max(axis=0), hour.max(axis=0), recent.max(axis=0), last + swing, last + climb]

    cycle = cycle * -(-(lead + 2) // cycle)  # a repeat that is due sooner has not been seen yet
    lags = _DAY_LAGS + cycle * _CYCLE_LAGS
    past = windows(level, end - start)[rows, start + 1 + lead - lags + _NEIGHBOURS]  # [neighbour, repeat, row, slot]
    week = past[:, _DAYS - 1].max(axis=0)
    np.copyto(past, last, where=past == UNBORN)
    found += _repeats(past[:, :_DAYS], last, mean) + _repeats(past[:, _DAYS:], last, mean)
    return np.array([*found, np.where(week == UNBORN, found[_HOUR_PEAK], week), np.zeros_like(last), mean])


def _repeats(past: Grid, last: Grid, mean: Grid) -> list[Grid]:
    """Forecasts from the same moment in earlier periods, the latest first."""
    around = past.max(axis=0)
    highest = around.max(axis=0)
    lower = around < highest
    ceiling = np.where(lower.sum(axis=0) == len(around) - 1, (around * lower).max(axis=0), highest) * _ONE_OFF
    same = np.minimum(past[1], ceiling)
    step = same - np.minimum(past[0], ceiling)
    rise = np.maximum(step.max(axis=0), 0)
    usual_step = (step.sum(axis=0, dtype=np.float64) / len(step)).astype(np.float32)
    wide = [np.minimum(around[0], ceiling), np.minimum(highest, ceiling)]
    return [same[0], same.max(axis=0), *wide, last + usual_step, last + rise, mean + rise]


def fit(said: Grid, actual: Grid, quantile: Floats) -> Model:
    """`said` is what `forecasts` gave for `actual` [workload, slot], which is NaN where unknown."""
    errors, count = actual - said, np.count_nonzero(~np.isnan(actual), axis=1)
    rank = np.minimum(count * quantile, np.maximum(count - 1, 0)).astype(np.intp)
    margins = np.sort(errors)[:, np.arange(len(actual)), rank]
    excess = errors - margins[:, :, None]
    short, spare = np.fmax(excess, 0).sum(axis=2), -np.fmin(excess, 0).sum(axis=2)
    loss = (quantile * short + (1 - quantile) * spare) / np.maximum(count, 1) + 1e-3
    weights = np.ascontiguousarray(((loss.min(axis=0) / loss) ** _SHARPNESS).T)
    unrated = count < _LEAST_RATED_SLOTS
    weights[unrated], margins[:, unrated] = UNRATED, 0
    weights /= weights.sum(axis=1, keepdims=True)
    shares, margin = weights.astype(np.float32), (weights * np.ascontiguousarray(margins.T)).sum(axis=1)
    blended = actual - blend(said, shares)
    bias = np.nansum(blended, axis=1, keepdims=True) / np.maximum(count, 1)[:, None]
    miss = np.nansum(abs(blended - bias), axis=1) / np.maximum(count, 1)
    return Model(shares, margin.astype(np.float32), miss.astype(np.float32))


def blend(said: Grid, weights: Grid) -> Grid:
    """Summed in double precision, so that the order of the sum, which numpy picks by shape, does not show."""
    total: Floats = (said * weights.T[:, :, None]).sum(axis=0, dtype=np.float64)
    return total.astype(np.float32)
