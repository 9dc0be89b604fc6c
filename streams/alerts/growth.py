"""Finds containers whose memory grows steadily, at time scales from 45 minutes to a day.

Grids are [time, containers] in bytes, oldest first, with NaN where there is no reading.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streams.units import HOUR, MINUTE
from streams.windows.history import UNSEALED_HOURS, History
from streams.windows.hour import Hour
from streams.windows.readings import LEAD_MINUTES
from streams.windows.samples import Indices
from streams.windows.sums import Grid

_TICK_MINUTES = 5
TICK_SECONDS = _TICK_MINUTES * MINUTE

# Growth is steady when each level in a row passes the one before by this share of their mean rise.
# A step and a burst fail that. A warm-up levels off, so the last rise must be a larger share.
_EVENNESS = 0.3
_STILL_GOING = 0.6
# Memory that has fallen to this share has been released, as by a restart.
_RELEASED = 0.8
_PEAK_TICKS = 4
# The last reading stands this long, so that sparse samples and a short outage resolve no alert.
_STALE_TICKS = 13


class _Scale(NamedTuple):
    width: int
    """How many steps make one level. It is the lowest of them, since bursts go up and a leak lifts the floor."""
    levels: int
    """The shortest scales meet the most noise, and need the most levels."""
    hold: int
    """For how many further steps growth that was seen still counts. After that, only while memory keeps pace."""


_BY_TICK = (_Scale(1, 9, 6), _Scale(2, 7, 6), _Scale(3, 6, 6), _Scale(4, 6, 3))
_BY_HOUR = (_Scale(1, 6, 2), _Scale(2, 6, 3), _Scale(4, 6, 6))
_TICKS, _HOURS = 27, 30
"""How far back each kind of step is read."""
_KEEPING_PACE = 0.25
"""The share of its rate at which memory must have gone on."""
_ROWS_AT_ONCE = 20_000


class Growth(NamedTuple):
    """One entry for each container and time at which steady growth was seen."""

    rows: Indices
    bytes_now: Grid
    """The peak of the last minutes."""
    bytes_at_most: Grid
    """That of the last two hours."""
    bytes_then: Grid
    bytes_per_second: Grid
    began: float
    seconds: float
    """How long it had lasted."""


class _Latest(NamedTuple):
    rows: Indices
    reading: Grid
    peak: Grid
    """Of the last minutes."""
    most: Grid
    """Of the last two hours."""


class HourlyMeans:
    """Each row's mean memory in past hours; 0 without a reading. A sealed hour is slow to unpack, so these are kept."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[int, Grid]] = {}

    def of(self, history: History, number: int) -> Grid:
        if not (hour := history.hours.get(number)):
            return np.zeros(0, np.float32)
        if number not in self._known or self._known[number][0] != hour.revision:
            table = hour.containers
            means = np.zeros(table["row"].max(initial=-1) + 1, np.float32)
            means[table["row"]] = table["memory_sum"] / np.maximum(np.bitwise_count(table["memory_covered"]), 1)
            self._known[number] = hour.revision, means
        return self._known[number][1]

    def forget(self, before: int) -> None:
        self._known = {number: known for number, known in self._known.items() if number >= before}


class TickPeaks:
    """Each row's peak memory in the ticks of the last hours, kept since a shelved hour is slow to unpack."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[int, Indices, Grid]] = {}

    def before(self, history: History, end: int) -> Grid:
        per_hour, start = HOUR // TICK_SECONDS, end - _TICKS
        grid = np.zeros((end - start, len(history.containers.rows.keys)), np.float32)
        numbers = range(end // per_hour - UNSEALED_HOURS, end // per_hour + 1)
        self._known = {hour.number: self._of(hour) for hour in map(history.hours.get, numbers) if hour}
        for number, (_, rows, peaks) in self._known.items():
            origin = number * per_hour - LEAD_MINUTES // _TICK_MINUTES
            low, high = max(start, origin), min(end, (number + 1) * per_hour)
            grid[low - start : high - start, rows] = peaks[low - origin : high - origin]
        return _with_gaps(grid)

    def _of(self, hour: Hour) -> tuple[int, Indices, Grid]:
        if (known := self._known.get(hour.number)) and known[0] == hour.revision:
            return known
        readings = hour.readings
        minutes = (readings.memory[: len(readings.rows), first::_TICK_MINUTES] for first in range(_TICK_MINUTES))
        return hour.revision, readings.rows, functools.reduce(np.maximum, minutes).T


def steady_growth(history: History, peaks: TickPeaks, means: HourlyMeans, tick: int) -> Iterator[Growth]:
    """From the readings before a tick, which is counted since 1970."""
    fine = peaks.before(history, tick)
    now = np.zeros(fine.shape[1], np.float32)
    for recent in fine[-_STALE_TICKS:]:
        np.copyto(now, recent, where=recent > 0)
    if not now.any():
        return
    hour = tick * TICK_SECONDS // HOUR
    present, coarse = np.flatnonzero(now), _by_hour(history, means, hour)
    for rows in np.array_split(present, -(-len(present) // _ROWS_AT_ONCE)):
        ticks, hours = fine.take(rows, axis=1), coarse.take(rows, axis=1)
        peak = np.fmax(np.fmax.reduce(ticks[-_PEAK_TICKS:]), now[rows])
        latest = _Latest(rows, now[rows], peak, np.fmax.reduce(ticks))
        for scale in _BY_TICK:
            yield from _at_scale(scale, ticks, latest, tick, TICK_SECONDS)
        for scale in _BY_HOUR:
            yield from _at_scale(scale, hours, latest, hour, HOUR)


def _at_scale(scale: _Scale, grid: Grid, latest: _Latest, end: int, step_seconds: int) -> Iterator[Growth]:
    containers, now, peak, most = latest
    count, shifts = len(grid) - scale.width + 1, len(grid) - scale.width * scale.levels + 1
    floors = functools.reduce(np.fmin, (grid[first : first + count] for first in range(scale.width)))
    levels = [floors[number * scale.width :][:shifts] for number in range(scale.levels)]
    rise = (levels[-1] - levels[0]) / (scale.levels - 1)
    steady = (rise > 0) & (levels[-1] - levels[-2] >= _STILL_GOING * rise) & (now >= _RELEASED * levels[-1])
    age = np.arange(shifts, dtype=np.float32)[::-1, None]
    since_then = np.fmin(now, levels[-1][-1]) - levels[-1]
    steady &= (age <= scale.hold) | (since_then >= _KEEPING_PACE / scale.width * age * rise)
    for before, after in itertools.pairwise(levels):
        steady &= after - before >= _EVENNESS * rise
    for shift in np.flatnonzero(steady.any(axis=1)).tolist():
        rows, seconds = np.flatnonzero(steady[shift]), scale.width * step_seconds
        level, gain = levels[-1][shift, rows], rise[shift, rows]
        began = (end - len(grid) + shift) * step_seconds
        yield Growth(
            containers[rows], peak[rows], most[rows], level + gain, gain / seconds, began, scale.levels * seconds
        )


def _with_gaps(grid: Grid) -> Grid:
    grid[grid == 0] = np.nan
    return grid


def _by_hour(history: History, means: HourlyMeans, end: int) -> Grid:
    grid = np.zeros((_HOURS, len(history.containers.rows.keys)), np.float32)
    for line, number in zip(grid, range(end - len(grid), end), strict=True):
        known = means.of(history, number)
        line[: len(known)] = known
    return _with_gaps(grid)
