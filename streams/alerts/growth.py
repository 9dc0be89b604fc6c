"""Finds containers whose memory grows steadily, at time scales from 45 minutes to a day.

Grids are [time, containers] in bytes, oldest first, with NaN where there is no reading.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streams.units import HOUR, MINUTE
from streams.windows.history import History
from streams.windows.hour import Grid
from streams.windows.readings import LEAD_MINUTES
from streams.windows.samples import Indices

TICK_SECONDS = 5 * MINUTE

# Growth is steady when each level in a row passes the one before by this share of their mean rise.
# A step, a burst and a warm-up that levels off all fail that.
_EVENNESS = 0.3
# Memory that has fallen to this share has been released, as by a restart.
_RELEASED = 0.8
_STALE_TICKS = 4


class _Scale(NamedTuple):
    width: int
    """How many steps make one level. It is the lowest of them, since bursts go up and a leak lifts the floor."""
    levels: int
    """The shortest scales meet the most noise, and need the most levels."""
    hold: int
    """For how many further steps growth that was seen still counts: the alert's hysteresis."""

    @property
    def steps(self) -> int:
        return self.width * self.levels + self.hold


_BY_TICK = (_Scale(1, 9, 6), _Scale(2, 7, 6), _Scale(3, 6, 6), _Scale(4, 6, 3))
_BY_HOUR = (_Scale(1, 6, 2), _Scale(2, 6, 3), _Scale(4, 6, 6))
# Single readings are sure to be kept only for the running hour and this many before, with their lead.
_OPEN_HOURS = 2


class Growth(NamedTuple):
    """One entry for each container and time at which steady growth was seen."""

    rows: Indices
    bytes_now: Grid
    bytes_then: Grid
    bytes_per_second: Grid
    began: float
    seconds: float
    """How long it had lasted."""


def steady_growth(history: History, tick: int) -> Iterator[Growth]:
    """From the readings before a tick, which is counted since 1970."""
    fine = _by_tick(history, tick)
    now = np.zeros(fine.shape[1], np.float32)
    for recent in fine[-_STALE_TICKS:]:
        np.copyto(now, recent, where=recent > 0)
    if not now.any():
        return
    hour = tick * TICK_SECONDS // HOUR
    for scale in _BY_TICK:
        yield from _at_scale(scale, fine, now, tick, TICK_SECONDS)
    coarse = _by_hour(history, hour)
    for scale in _BY_HOUR:
        yield from _at_scale(scale, coarse, now, hour, HOUR)


def _at_scale(scale: _Scale, grid: Grid, now: Grid, end: int, step_seconds: int) -> Iterator[Growth]:
    grid, count = grid[-scale.steps :], scale.steps - scale.width + 1
    floors = functools.reduce(np.fmin, (grid[first : first + count] for first in range(scale.width)))
    levels = [floors[number * scale.width :][: scale.hold + 1] for number in range(scale.levels)]
    rise = (levels[-1] - levels[0]) / (scale.levels - 1)
    steady = (rise > 0) & (now >= _RELEASED * levels[-1])
    for before, after in itertools.pairwise(levels):
        steady &= after - before >= _EVENNESS * rise
    for shift in np.flatnonzero(steady.any(axis=1)).tolist():
        rows, seconds = np.flatnonzero(steady[shift]), scale.width * step_seconds
        level, gain = levels[-1][shift, rows], rise[shift, rows]
        began = (end - scale.steps + shift) * step_seconds
        yield Growth(rows, now[rows], level + gain, gain / seconds, began, scale.levels * seconds)


def _by_tick(history: History, end: int) -> Grid:
    """The peak of each tick."""
    per_hour, minutes = HOUR // TICK_SECONDS, TICK_SECONDS // MINUTE
    start, lead = end - max(scale.steps for scale in _BY_TICK), LEAD_MINUTES // minutes
    grid = np.zeros((end - start, len(history.containers.rows.keys)), np.float32)
    for number in range(end // per_hour - _OPEN_HOURS, end // per_hour + 1):
        if hour := history.hours.get(number):
            origin, rows = number * per_hour - lead, hour.readings.rows
            low, high = max(start, origin), min(end, (number + 1) * per_hour)
            slots = hour.readings.memory[: len(rows), (low - origin) * minutes : (high - origin) * minutes]
            peaks = functools.reduce(np.maximum, (slots[:, minute::minutes] for minute in range(minutes)))
            grid[low - start : high - start, rows] = peaks.T
    return _with_gaps(grid)


def _with_gaps(grid: Grid) -> Grid:
    grid[grid == 0] = np.nan
    return grid


def _by_hour(history: History, end: int) -> Grid:
    """The mean of each hour."""
    grid = np.zeros((max(scale.steps for scale in _BY_HOUR), len(history.containers.rows.keys)), np.float32)
    for line, number in zip(grid, range(end - len(grid), end), strict=True):
        rows, means = hourly_means(history, number)
        line[rows] = means
    return _with_gaps(grid)


def hourly_means(history: History, number: int) -> tuple[Indices, Grid]:
    if number not in history.hours:
        return np.zeros(0, np.intp), np.zeros(0, np.float32)
    table = history.hours[number].containers
    return table["row"], table["memory_sum"] / np.maximum(np.bitwise_count(table["memory_covered"]), 1)
