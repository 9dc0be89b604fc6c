"""Finds containers whose memory grows steadily, at time scales from half an hour to a day.

Grids are [time, containers] in bytes, oldest first, with 0 where there is no reading.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streams.units import HOUR, MINUTE
from streams.windows.history import History
from streams.windows.hour import Grid
from streams.windows.readings import LEAD_MINUTES
from streams.windows.samples import Indices

TICK_SECONDS = 5 * MINUTE

# Growth is steady when each of six means in a row passes the one before, by some share of their mean rise.
# A step, a burst and a warm-up that levels off all fail that.
_RISES = 5
_EVENNESS = 0.3
# Memory that has fallen this far has been released, as by a restart.
_RELEASED = 0.8
_STALE_TICKS = 4


class _Scale(NamedTuple):
    step_seconds: int
    widths: tuple[int, ...]
    """How many steps make one mean."""
    hold: int
    """For how many further steps growth that was seen still counts: the alert's hysteresis."""

    @property
    def steps(self) -> int:
        return (_RISES + 1) * max(self.widths) + self.hold


# Single readings are sure to be kept for the last two hours only.
_FINE = _Scale(TICK_SECONDS, (1, 2, 3), hold=6)
_COARSE = _Scale(HOUR, (1, 2, 4), hold=2)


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
    for scale, grid, end in ((_FINE, fine, tick * TICK_SECONDS), (_COARSE, _by_hour(history, hour), hour * HOUR)):
        for width in scale.widths:
            means, seconds = _means(grid[-(_RISES + 1) * width - scale.hold :], width), width * scale.step_seconds
            levels = [means[number * width :][: scale.hold + 1] for number in range(_RISES + 1)]
            rise, least = (levels[-1] - levels[0]) / _RISES, np.minimum.reduce(np.diff(levels, axis=0))
            steady = (rise > 0) & (least >= _EVENNESS * rise) & (now >= _RELEASED * levels[-1])
            for shift in np.flatnonzero(steady.any(axis=1)).tolist():
                rows, lasted = np.flatnonzero(steady[shift]), (_RISES + 1) * seconds
                began = end - (scale.hold - shift) * scale.step_seconds - lasted
                then = levels[-1][shift, rows] + rise[shift, rows] / 2
                yield Growth(rows, now[rows], then, rise[shift, rows] / seconds, began, lasted)


def _means(grid: Grid, width: int) -> Grid:
    """Of each run of `width` steps; NaN where none has a reading."""
    count = len(grid) - width + 1
    total, readings = np.zeros_like(grid[:count]), np.zeros_like(grid[:count])
    for first in range(width):
        total += grid[first : first + count]
        readings += grid[first : first + count] > 0
    with np.errstate(invalid="ignore"):
        return total / readings


def _by_tick(history: History, end: int) -> Grid:
    grid = np.zeros((_FINE.steps, len(history.containers.rows.keys)), np.float32)
    per_hour, minutes, start = HOUR // TICK_SECONDS, TICK_SECONDS // MINUTE, end - _FINE.steps
    for number in range(start // per_hour, (end - 1) // per_hour + 1):
        if hour := history.hours.get(number):
            rows, low, high = hour.readings.rows, max(start, number * per_hour), min(end, (number + 1) * per_hour)
            first = LEAD_MINUTES + low % per_hour * minutes
            slots = hour.readings.memory[: len(rows), first : first + (high - low) * minutes]
            peaks = np.maximum.reduce([slots[:, minute::minutes] for minute in range(minutes)])
            grid[low - start : high - start, rows] = peaks.T
    return grid


def _by_hour(history: History, end: int) -> Grid:
    grid = np.zeros((_COARSE.steps, len(history.containers.rows.keys)), np.float32)
    for line, number in zip(grid, range(end - _COARSE.steps, end), strict=True):
        rows, means = hourly_means(history, number)
        line[rows] = means
    return grid


def hourly_means(history: History, number: int) -> tuple[Indices, Grid]:
    if number not in history.hours:
        return np.zeros(0, np.intp), np.zeros(0, np.float32)
    table = history.hours[number].containers
    return table["row"], table["memory_sum"] / np.maximum(np.bitwise_count(table["memory_covered"]), 1)
