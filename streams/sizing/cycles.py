"""The rhythm of demand. Grids are [workload, slot], NaN where unknown."""

from typing import Literal

import numpy as np

from streams.sizing.forecast import SLOTS_PER_WEEK
from streams.sizing.usage import SLOTS_PER_DAY, SLOTS_PER_HOUR
from streams.windows.samples import Floats, Indices
from streams.windows.sums import Grid

Level = Literal["steady", "cyclic", "drifting", "unpredictable"]
WEEK_HOURS = 168
_SHORTEST_CYCLE = 3
_USUAL_SPREAD = 1.25
_LONGEST_SPIKE = 6 * SLOTS_PER_HOUR
_MONDAY = 96  # hours from the start of 1970


def hour_of_week(hours: int) -> int:
    return (hours - _MONDAY) % WEEK_HOURS


def _autocorrelation(centred: Grid, longest: int) -> Grid:
    """[workload, lag]. It fades with the lag, which favours a cycle over its multiples."""
    size = 512 * -(-(centred.shape[1] + longest) // 512)
    spectrum = np.fft.rfft(centred, size)
    products = np.fft.irfft(spectrum.real**2 + spectrum.imag**2, size)[:, : longest + 1]
    return np.asarray(products / (products[:, :1] + 1e-9), np.float32)


def own_cycle(level: Grid) -> Indices:
    """The lag, from 15 minutes to a day, at which bursts repeat best. `level` has no gaps."""
    level = level[:, -SLOTS_PER_WEEK:]
    running = np.cumsum(level, axis=1, dtype=np.float64)
    hourly = (running[:, SLOTS_PER_HOUR:] - running[:, :-SLOTS_PER_HOUR]) / SLOTS_PER_HOUR
    bursts = (level[:, SLOTS_PER_HOUR:] - hourly).astype(np.float32)
    bursts = np.sign(bursts) * np.sqrt(abs(bursts))  # so that one large burst does not decide
    found = _autocorrelation(bursts - bursts.mean(axis=1, keepdims=True), SLOTS_PER_DAY + 1)[:, _SHORTEST_CYCLE - 1 :]
    peaks = (found[:, 1:-1] >= found[:, :-2]) & (found[:, 1:-1] >= found[:, 2:])
    lag = _SHORTEST_CYCLE + np.where(peaks, found[:, 1:-1].round(4), -1).argmax(axis=1)
    return np.where(lag > 0.95 * SLOTS_PER_DAY, SLOTS_PER_DAY, lag)  # the fading pulls a day's broad peak early


def without_lone_spike(usage: Grid) -> Grid:
    """Levels a single spike that is over, where all other days peak alike. `usage` is whole days.

    The same time a week apart must have been seen, or the spike could be a weekly one.
    """
    known, slots = np.fmax(usage, 0), np.arange(usage.shape[1])
    top = known.argmax(axis=1)[:, None]
    distance = abs(slots - top)
    usual = (known * (distance > _LONGEST_SPIKE)).max(axis=1)
    above = known > _USUAL_SPREAD * usual[:, None]
    days = known.reshape(len(usage), -1, SLOTS_PER_DAY).max(axis=2)
    alike = (days * _USUAL_SPREAD >= usual[:, None]).sum(axis=1) >= np.count_nonzero(days, axis=1) * 2 / 3
    week_apart = ((abs(distance - SLOTS_PER_WEEK) <= 1) & ~np.isnan(usage)).any(axis=1)
    over = ((known > 0) & ~above & (slots > (above * slots).max(axis=1, keepdims=True))).any(axis=1)
    lone = above.any(axis=1) & alike & week_apart & over
    return np.where(lone[:, None], np.minimum(usage, usual[:, None]), usage)


def character(usage: Grid, ceiling: Floats, cycle: Indices) -> list[tuple[Level, int | None]]:
    """How predictable each workload is, and its cycle in slots. Values above the ceiling count as the ceiling."""
    known, clipped = ~np.isnan(usage), np.minimum(usage, ceiling[:, None].astype(np.float32))
    count = np.maximum(known.sum(axis=1), 1)
    mean = np.nansum(clipped, axis=1) / count
    centred = np.where(known, clipped - mean[:, None].astype(np.float32), np.float32(0))
    steady = np.sqrt((centred**2).sum(axis=1) / count) <= 0.05 * mean
    found: list[tuple[Level, int | None]] = []
    for line, faded in enumerate(_autocorrelation(centred, SLOTS_PER_WEEK)):
        best, length = 0.4, None
        for lag in (int(cycle[line]), SLOTS_PER_DAY, SLOTS_PER_WEEK):
            if count[line] >= 1.7 * lag:
                here, halfway = (faded[at] * count[line] / (count[line] - at) for at in (lag, lag // 2))
                if here >= best + 0.1 and here >= halfway + 0.2:
                    best, length = here, lag
        level: Level = "cyclic" if length else "drifting" if faded[2] >= 0.7 else "unpredictable"
        found.append(("steady", None) if steady[line] else (level, length))
    return found


def week_profile(usage: Grid, end_hour: int) -> Grid:
    """[workload, 168] from Monday 00:00 UTC: the peak that each hour repeats. `usage` is whole days to `end_hour`."""
    hourly = np.fmax.reduce(np.ascontiguousarray(usage.reshape(len(usage), -1, SLOTS_PER_HOUR).transpose(2, 0, 1)))
    # An hour's count also serves the start of the next, while that one's pods come up.
    hourly[:, :-1] = np.maximum(hourly[:, :-1], np.fmax(usage[:, SLOTS_PER_HOUR::SLOTS_PER_HOUR], 0))
    hourly = np.pad(hourly, ((0, 0), (2 * WEEK_HOURS - hourly.shape[1], 0)), constant_values=np.nan)
    days = -np.sort(-hourly.reshape(len(usage), 14, 24), axis=1)
    daily = np.tile(np.where(np.isnan(days[:, 2]), days[:, 0], days[:, 1]), 7)  # a one-off is left out
    daily = np.where(np.isnan(daily), np.fmax.reduce(daily, axis=1, keepdims=True, initial=0), daily)
    before, last = hourly[:, :WEEK_HOURS], hourly[:, WEEK_HOURS:]
    weekly_miss = abs(last - before)
    compared = ~np.isnan(weekly_miss)
    daily_miss = np.where(compared, abs(last - hourly[:, WEEK_HOURS - 24 : -24]), 0)
    by_week = (compared.sum(axis=1) >= 5 * 24) & (np.nansum(weekly_miss, axis=1) < 0.6 * np.nansum(daily_miss, axis=1))
    weekly = np.where(compared, np.minimum(np.maximum(before, last), daily), daily)
    return np.roll(np.where(by_week[:, None], weekly, daily), hour_of_week(end_hour), axis=1)


def week_growth(usage: Grid) -> Floats:
    """The factor by which a steady climb will raise demand within a week; at most 2."""
    days = usage.reshape(len(usage), -1, SLOTS_PER_DAY)
    counts = np.count_nonzero(~np.isnan(days), axis=2)
    whole, means = counts >= 0.9 * SLOTS_PER_DAY, np.nansum(days, axis=2) / np.maximum(counts, 1)
    count = np.maximum(whole.sum(axis=1, keepdims=True), 1)
    day, mean = (
        (values - (values * whole).sum(axis=1, keepdims=True) / count) * whole
        for values in (np.arange(days.shape[1]), means)
    )
    slope = (day * mean).sum(axis=1) / ((day**2).sum(axis=1) + 1e-9)
    # A line explains at most three quarters of a single step, which is no trend.
    steady = (count[:, 0] >= 5) & (slope * (day * mean).sum(axis=1) > 0.85 * (mean**2).sum(axis=1))
    return np.where(steady, 1 + np.clip(7.5 * slope / ((means * whole).max(axis=1) + 1), 0, 1), 1)
