"""The history in the form that sizing reads: five-minute slots and hours, by series, kept in step with the window."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.units import DAY, HOUR, MINUTE
from streams.windows.history import History
from streams.windows.hour import Grid, Hour, SeriesMinutes
from streams.windows.samples import Floats, Indices

SLOT_SECONDS = 5 * MINUTE
SLOTS_PER_HOUR = HOUR // SLOT_SECONDS
SLOTS_PER_DAY = DAY // SLOT_SECONDS
UNREVISED = np.iinfo(np.intp).max

FIT_HOURS = 6
"""Models are fitted this often, on the slots before the start of the period."""
FIT_SLOTS = 14 * SLOTS_PER_DAY

# The planes of `Usage.slots`: the peak CPU and memory of all pods together, the most pods behind that CPU, and a
# bit for each minute with a CPU reading.
CPU, MEMORY, PODS, MARKS = range(4)
# The planes of `Usage.hours`. The last two are the mean CPU of the busiest pod, and of all.
MEMORY_PEAK, PEAK_MINUTE, STARTUP_PEAK, SAMPLES, BUSIEST, AVERAGE = range(6)

_SPARE_HOURS = 12
_MINUTE_BITS = (2.0 ** np.arange(5, dtype=np.float32))[:, None, None]


class Usage:
    """Grids are [plane, series, time], and NaN where nothing is known."""

    def __init__(self) -> None:
        self.first_hour = self.hour = self.slot = self.minute = 0
        """Where the grids start, and the hour, slot and minute of the newest sample, all counted from 1970."""
        self.window_hours = 0
        """How far back the history may reach."""
        self.revised: Indices = np.zeros(0, np.intp)
        """By series, the first slot that the last `follow` changed."""
        self._origin = 0
        self._slots: Grid = np.zeros((4, 0, 0), np.float32)
        self._hours: Grid = np.zeros((6, 0, 0), np.float32)
        self._copied: dict[int, SeriesMinutes] = {}
        self._unsummed: set[int] = set()

    @property
    def series_count(self) -> int:
        return len(self.revised)

    @property
    def fit_span(self) -> tuple[int, int]:
        """The slots that models rest on. None of them leaves the window before the next fit."""
        end = self.hour // FIT_HOURS * FIT_HOURS
        start = max(end - (self.window_hours - FIT_HOURS), self.first_hour)
        return max(start * SLOTS_PER_HOUR, end * SLOTS_PER_HOUR - FIT_SLOTS), end * SLOTS_PER_HOUR

    def follow(self, history: History) -> None:
        start = int(max(min(history.changed_from, self.hour + 1), history.first_hour))
        self.minute, self.slot, hour = (int(history.newest // unit) for unit in (MINUTE, SLOT_SECONDS, HOUR))
        count = len(history.containers.series.keys)
        if start < hour or hour != self.hour or count > self.series_count or not self.window_hours:
            self._move(history, hour, count)
        self.revised.fill(UNREVISED)
        for number in range(start, hour + 1):
            if (found := history.hours.get(number)) and self._copied.get(number) is not found.minutes:
                self._copy(found)

    def _move(self, history: History, hour: int, series_count: int) -> None:
        # A young cluster's grids leave out the days before its first sample.
        first_hour = max(history.first_hour, min(history.hours, default=hour) - FIT_HOURS)
        self.first_hour, self.hour, self.window_hours = first_hour, hour, hour - history.first_hour
        self._copied = {number: minutes for number, minutes in self._copied.items() if number >= first_hour}
        held = self._origin <= first_hour and hour < self._origin + self._hours.shape[2]
        if series_count > self.series_count or not held:
            count = self.series_count if series_count <= self.series_count else series_count * 17 // 16
            width, shift = hour - first_hour + _SPARE_HOURS, first_hour - self._origin
            self._hours = _moved(self._hours, count, width, shift)
            self._slots = _moved(self._slots, count, width * SLOTS_PER_HOUR, shift * SLOTS_PER_HOUR)
            self._origin, self.revised = first_hour, np.full(count, UNREVISED)

    def _copy(self, hour: Hour) -> None:
        minutes, column = hour.minutes, (hour.number - self._origin) * SLOTS_PER_HOUR
        old = self._slots[:, :, column : column + SLOTS_PER_HOUR]
        new = np.full(old.shape, np.nan, np.float32)
        new[:, minutes.series] = _slots(minutes)
        differs = (new.view(np.int32) != old.view(np.int32)).any(axis=0)
        first = np.where(differs.any(axis=1), differs.argmax(axis=1) + hour.number * SLOTS_PER_HOUR, UNREVISED)
        np.minimum(self.revised, first, out=self.revised)
        old[:] = new
        self._copied[hour.number] = minutes
        self._unsummed.add(hour.number)

    def sum_hours(self, history: History) -> NDArray[np.bool_]:
        """Brings `hours` up to date, which is too slow for every sweep. Says which series changed."""
        changed = np.zeros(self.series_count, bool)
        for number in self._unsummed & self._copied.keys():
            new = _hour(history.hours[number], history.containers.attribution.series, self.series_count)
            old = self._hours[:, :, number - self._origin]
            changed |= (new.view(np.int32) != old.view(np.int32)).any(axis=0)
            old[:] = new
        self._unsummed.clear()
        return changed

    def slots(self, plane: int, start: int, end: int) -> Grid:
        """[series, end - start], within the window."""
        origin = self._origin * SLOTS_PER_HOUR
        return self._slots[plane, :, start - origin : end - origin]

    def window(self, plane: int) -> Grid:
        """The slots of the whole window, to the end of the newest hour."""
        return self.slots(plane, self.first_hour * SLOTS_PER_HOUR, (self.hour + 1) * SLOTS_PER_HOUR)

    def hours(self, plane: int) -> Grid:
        """[series, hours of the window]."""
        return self._hours[plane, :, self.first_hour - self._origin : self.hour + 1 - self._origin]


class Groups:
    """Sets of series to add up. The first of each must have a reading for the sum to count."""

    def __init__(self, groups: Sequence[Sequence[int]]) -> None:
        self.firsts: Indices = np.array([group[0] for group in groups], np.intp)
        self._others = [
            np.array([(line, group[place]) for line, group in enumerate(groups) if len(group) > place]).T
            for place in range(1, max(map(len, groups), default=0))
        ]

    def total(self, grid: Grid) -> Grid:
        total: Grid = grid[self.firsts]
        for lines, series in self._others:
            total[lines] += np.fmax(grid[series], 0)
        return total


def last_samples(history: History, series_count: int) -> Floats:
    """By series, the time of its newest sample; 0 without one."""
    last, series = np.zeros(series_count + 1), history.containers.attribution.series
    count = min(len(series), len(history.containers.last))
    np.maximum.at(last, series[:count], history.containers.last[:count])
    return last[:-1]


def _moved(grid: Grid, series_count: int, width: int, shift: int) -> Grid:
    moved = np.full((len(grid), series_count, width), math.nan, np.float32)
    kept = grid[:, :, max(shift, 0) : max(shift + width, 0)]
    moved[:, : kept.shape[1], max(-shift, 0) : max(-shift, 0) + kept.shape[2]] = kept
    return moved


def _by_minute(grid: NDArray[Any]) -> Grid:
    """[series, 60] as [5, series, 12], since numpy reduces a leading axis much faster than a short last one."""
    return np.ascontiguousarray(grid.reshape(-1, SLOTS_PER_HOUR, 5).transpose(2, 0, 1), np.float32)


def _slots(minutes: SeriesMinutes) -> Grid:
    """A reading that only stands over from the slot before counts where the slot has none of its own."""
    cpu, read = _by_minute(minutes.cpu_millicores), _by_minute(minutes.readings) > 0
    marks = (read * _MINUTE_BITS).sum(axis=0)
    cpu[~read & (marks > 0)] = np.nan
    memory, pods = np.fmax.reduce(_by_minute(minutes.memory_bytes)), _by_minute(minutes.pods).max(axis=0)
    return np.array([np.fmax.reduce(cpu), memory, pods, marks])


def _hour(hour: Hour, series_of_row: Indices, series_count: int) -> Grid:
    sums, table = np.zeros((6, series_count + 1)), hour.containers  # the spare column takes rows with no owner
    series, peak = series_of_row[table["row"]], table["memory_peak"].astype(np.float64)
    np.maximum.at(sums[MEMORY_PEAK], series, peak)
    highest, sums[PEAK_MINUTE] = peak == sums[MEMORY_PEAK, series], 59
    np.minimum.at(sums[PEAK_MINUTE], series[highest], table["peak_minute"][highest].astype(np.float64))
    np.maximum.at(sums[STARTUP_PEAK], series, table["startup_peak"].astype(np.float64))
    sums[SAMPLES, hour.minutes.series] = hour.minutes.readings.sum(axis=1)
    # Only pods that ran side by side all hour can be compared.
    steady = (np.bitwise_count(table["cpu_covered"]) == 60) & (table["startup_peak"] == 0)
    means = np.rint(table["cpu_sum"][steady].astype(np.float64))
    np.maximum.at(sums[BUSIEST], series[steady], means)
    np.add.at(sums[AVERAGE], series[steady], means)
    sums[AVERAGE] /= np.maximum(np.bincount(series[steady] % (series_count + 1), minlength=series_count + 1), 1)
    return sums[:, :-1].astype(np.float32)
