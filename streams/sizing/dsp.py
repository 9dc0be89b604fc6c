"""Crane's forecaster: find a daily or weekly period, then repeat a smoothed copy of the last one."""

import functools
from typing import NamedTuple

import numpy as np

from streams.windows.samples import Floats, Indices

DAY_MINUTES, WEEK_MINUTES = 1440, 10_080
_SHUFFLES = 100
_HIGH_FREQUENCY_PER_MINUTE = 1 / 60
_MAX_ITEMS = 100


class Estimator(NamedTuple):
    min_items: int
    low_amplitude: float
    """A share of the mean, so that units do not matter. Crane's absolute 1.0 and 0.05 are these at a mean of 20."""
    margin: float


GRID = [
    Estimator(items, amplitude, margin)
    for items, amplitude in ((3, 0.05), (50, 0.0025))
    for margin in (0.01, 0.10, 0.15, 0.20)
]


def forecast(usage: Floats) -> Floats | None:
    """The next period of a series of minutes, which is NaN where unknown. None if it is not periodic."""
    series = _without_outliers(_unbroken(usage))
    if not (length := period(series)):
        return None
    series = series[len(series) % length :]
    best = min(GRID, key=lambda estimator: error(estimate(series[:-length], length, estimator), series[-length:]))
    return estimate(series, length, best)


def _unbroken(usage: Floats) -> Floats:
    """What follows the last gap of over an hour, with smaller gaps filled, in whole hours."""
    known = np.flatnonzero(~np.isnan(usage))
    if not len(known):
        return usage[:0]
    known = known[np.flatnonzero(np.diff(known, prepend=-61) > 60)[-1] :]
    filled: Floats = np.interp(np.arange(known[0], known[-1] + 1), known, usage[known])
    return filled[len(filled) % 60 :]


def _without_outliers(series: Floats) -> Floats:
    if len(series) < 1000:
        return series
    low, high = np.quantile(series, [0.001, 0.999])
    kept = (low <= series) & (series <= high)
    return series[np.maximum.accumulate(np.where(kept, np.arange(len(series)), 0))]


def period(series: Floats) -> int | None:
    """A day or a week, in minutes, if that is the strongest cycle."""
    unit = WEEK_MINUTES if len(series) >= 2 * WEEK_MINUTES else DAY_MINUTES
    series = series[len(series) % unit :]
    if len(series) < 2 * unit or series.min() == series.max():
        return None
    count, standard = len(series), (series - series.mean()) / series.std()
    magnitude = abs(np.fft.rfft(standard))
    shuffled = abs(np.fft.rfft(standard.astype(np.float32)[_shuffles(count)])[:, 1 : count // 2]).max(axis=1)
    bins = 2 + np.flatnonzero(magnitude[2 : count // 2] > np.sort(shuffled)[-2])
    correlation = np.fft.irfft(magnitude**2, count) / count
    lags = sorted(set((count // bins).tolist()), key=lambda lag: (-correlation[lag], lag))
    best = next((lag for lag in lags if correlation[lag] > 0 and _is_hill(correlation, lag)), None)
    return best if best in (DAY_MINUTES, WEEK_MINUTES) else None


@functools.lru_cache(maxsize=4)
def _shuffles(count: int) -> Indices:
    return np.random.default_rng(0).permuted(np.tile(np.arange(count), (_SHUFFLES, 1)), axis=1)


def _is_hill(correlation: Floats, lag: int) -> bool:
    reach = min(240, lag // 2)
    centred = np.arange(reach + 1) - reach / 2  # a product with it has the sign of the least-squares slope
    return bool(correlation[lag - reach : lag + 1] @ centred > 0 > correlation[lag : lag + reach + 1] @ centred)


def estimate(series: Floats, length: int, estimator: Estimator) -> Floats:
    """The last period, without its weak fast components."""
    count, spectrum = len(series), np.fft.rfft(series)
    amplitude = abs(spectrum) / count
    ranked = np.sort(amplitude[1 : count // 2])[::-1]
    weakest = max(ranked[min(_MAX_ITEMS, len(ranked)) - 1], estimator.low_amplitude * amplitude[0])
    fast = np.arange(len(spectrum)) / count > _HIGH_FREQUENCY_PER_MINUTE
    spectrum[fast & (amplitude < min(ranked[estimator.min_items - 1], weakest))] = 0
    last = np.fft.irfft(spectrum, count)[-length:]
    return np.where(last > 0, last, 0.01) * (1 + estimator.margin)


def error(predicted: Floats, actual: Floats) -> float:
    """Falling short weighs far more than overshooting."""
    if actual.min() < 0.001:
        return float(abs(predicted - actual).mean())
    over, under = (predicted - actual) / actual, np.log(actual / predicted) / np.log(1.25)
    return float(np.where(predicted >= actual, over, under).mean())
