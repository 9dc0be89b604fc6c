"""The history in the form that sizing reads: five-minute slots and hours, by series, kept in step with the window."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.sizing.planes import CountPlane, Plane
from streams.units import DAY, HOUR, MINUTE
from streams.windows.history import History
from streams.windows.hour import Hour
from streams.windows.samples import Floats, Indices
from streams.windows.series import SLOT_MINUTES, SeriesSlots
from streams.windows.sums import Grid, Mask

SLOT_SECONDS = SLOT_MINUTES * MINUTE
SLOTS_PER_HOUR = HOUR // SLOT_SECONDS
SLOTS_PER_DAY = DAY // SLOT_SECONDS
UNREVISED = np.iinfo(np.intp).max

FIT_HOURS = 6
"""Models are fitted this often, on the slots before the start of the period."""
FIT_SLOTS = 14 * SLOTS_PER_DAY

# In these units half precision is exact to 2 cores, within 0.05% beyond, and reaches 67,000 cores.
_CPU_UNIT = 1024
_MOST_MILLICORES = np.float32(65_000 * _CPU_UNIT)


class Usage:
    def __init__(self) -> None:
        self.first_hour = self.hour = self.slot = self.minute = 0
        """Where the planes start, and the hour, slot and minute of the newest sample, all counted from 1970."""
        self.window_hours = 0
        """How far back the history may reach."""
        self.changed_from = 0.0
        """The earliest hour that the last `follow` may have changed."""
        self.revised: Indices = np.zeros(1, np.intp)
        """By series, the first slot in which it changed `cpu` or `pods`. This and the next two end with a spare."""
        self.last: Floats = np.zeros(1)
        """The time of the newest sample; 0 without one."""
        self.touched: Mask = np.zeros(1, bool)
        """Whether anything has changed since a reader cleared this."""

        self.cpu = Plane(np.float16, SLOTS_PER_HOUR, math.nan, _CPU_UNIT)
        """By slot, the peak millicores of all pods together; NaN where unknown."""
        self.pods = CountPlane(SLOTS_PER_HOUR)
        """The most pods behind that."""
        self.recent_memory = Plane(np.float32, SLOTS_PER_HOUR)
        """The peak bytes of all pods together. This and the next are kept for the last two hours."""
        self.recent_minute = Plane(np.uint8, SLOTS_PER_HOUR)
        """The slot's last minute with a CPU reading, from 1; 0 without one."""

        # By hour. The newest is up to date only after `sum_hours`.
        self.samples, self.memory_total, self.memory_peak = Plane(np.float32), Plane(np.float32), Plane(np.float32)
        self.first_cpu_minute, self.first_memory_minute, self.peak_minute = (Plane(np.uint8) for _ in range(3))
        self.startup_peak, self.busiest_pod, self.average_pod = (Plane(np.float16, unit=_CPU_UNIT) for _ in range(3))
        self._copied: dict[int, int] = {}
        self._unsummed: int | None = None

    @property
    def series_count(self) -> int:
        return len(self.revised) - 1

    @property
    def fit_span(self) -> tuple[int, int]:
        """The slots that models rest on. None of them leaves the window before the next fit."""
        end = self.hour // FIT_HOURS * FIT_HOURS
        start = max(end - (self.window_hours - FIT_HOURS), self.first_hour)
        return max(start * SLOTS_PER_HOUR, end * SLOTS_PER_HOUR - FIT_SLOTS), end * SLOTS_PER_HOUR

    def hourly(self, plane: Plane, series: Indices) -> Grid:
        """[series, hours of the window]."""
        return plane.read(series, self.first_hour, self.hour + 1)

    def pod_cpu(self, series: Indices | int, start: int, end: int) -> Grid:
        """The average pod's millicores, by slot."""
        return np.asarray(self.cpu.read(series, start, end) / np.maximum(self.pods.read(series, start, end), 1))

    def follow(self, history: History, changed_from: float) -> None:
        self.changed_from, start = changed_from, int(max(min(changed_from, self.hour + 1), history.first_hour))
        self.minute, self.slot, hour = (int(history.newest // unit) for unit in (MINUTE, SLOT_SECONDS, HOUR))
        count = len(history.containers.series.keys)
        if start < hour or hour != self.hour or count > self.series_count or not self.window_hours:
            self._move(history, hour, count)
        self.revised.fill(UNREVISED)
        for number in range(start, hour + 1):
            if (found := history.hours.get(number)) and self._copied.get(number) != found.revision:
                self._copy(found, history)
        if self._unsummed != hour:
            self.sum_hours(history)
        self.touched |= self.revised < UNREVISED
        series, last = history.containers.attribution.series, history.containers.last
        self.last.fill(0)
        np.maximum.at(self.last, series[: len(last)], last[: len(series)])
        self.last[-1] = 0

    def _move(self, history: History, hour: int, series_count: int) -> None:
        # A young cluster's planes start just early enough for the run-up to its first fit.
        first_hour = max(history.first_hour, min(history.hours, default=hour) - FIT_HOURS - 2)
        self.first_hour, self.hour, self.window_hours = first_hour, hour, hour - history.first_hour
        self._copied = {number: revision for number, revision in self._copied.items() if number >= first_hour}
        if series_count > self.series_count:
            size = series_count * 33 // 32 + 1
            self.revised, self.last = np.zeros(size, np.intp), np.zeros(size)
            self.touched = np.pad(self.touched, (0, size - len(self.touched)))
        for plane in vars(self).values():
            if isinstance(plane, Plane):
                recent = plane in (self.recent_memory, self.recent_minute)
                plane.hold(self.series_count, hour - 1 if recent else first_hour, hour)

    def _copy(self, hour: Hour, history: History) -> None:
        slots, number = hour.slots, hour.number
        changed = self.cpu.write(number, slots.series, np.minimum(slots.cpu_millicores, _MOST_MILLICORES))
        changed |= self.pods.write(number, slots.series, slots.pods)
        first = np.where(changed.any(axis=1), changed.argmax(axis=1) + number * SLOTS_PER_HOUR, UNREVISED)
        np.minimum(self.revised[:-1], first, out=self.revised[:-1])
        if number >= self.hour - 1:
            self.recent_memory.write(number, slots.series, slots.memory_bytes)
            self.recent_minute.write(number, slots.series, slots.last_minute)
        self._copied[number] = hour.revision
        if number < self.hour:
            self._sum(hour, slots, history)
        else:
            if self._unsummed != number:  # the hour before has just closed
                self.sum_hours(history)
            self._unsummed = number

    def sum_hours(self, history: History) -> None:
        """Brings the newest hour's figures up to date, which is too slow for every sweep."""
        if self._unsummed in self._copied:
            hour = history.hours[self._unsummed]
            self._sum(hour, hour.slots, history)
        self._unsummed = None

    def _sum(self, hour: Hour, slots: SeriesSlots, history: History) -> None:
        table, size = hour.containers, self.series_count + 1  # the spare takes the rows with no owner
        series = history.containers.attribution.series[table["row"]]
        series[series < 0] = size - 1
        peak, startup, busiest, peak_minute = np.zeros((4, size), np.float32)
        peaks, startups = table["memory_peak"].copy(), table["startup_peak"].copy()
        np.maximum.at(peak, series, peaks)
        highest, starting, peak_minute[:] = np.flatnonzero(peaks == peak[series]), np.flatnonzero(startups), 59
        np.minimum.at(peak_minute, series[highest], table["peak_minute"][highest].astype(np.float32))
        np.maximum.at(startup, series[starting], startups[starting])
        # Only pods that ran side by side all hour can be compared.
        steady = (table["cpu_covered"] == 2**60 - 1) & (startups == 0)
        means, series = np.rint(table["cpu_sum"][steady] / 60), series[steady]
        np.maximum.at(busiest, series, means)
        average = np.bincount(series, means, size) / np.maximum(np.bincount(series, None, size), 1)
        written: tuple[tuple[Plane, Indices | slice, NDArray[Any]], ...] = (
            (self.samples, slots.series, slots.readings),
            (self.memory_total, slots.series, slots.memory_bytes.max(axis=1)),
            (self.first_cpu_minute, slots.series, slots.first_cpu_minute),
            (self.first_memory_minute, slots.series, slots.first_memory_minute),
            (self.memory_peak, slice(None), peak[:-1]),
            (self.peak_minute, slice(None), (peak_minute * (peak > 0))[:-1]),
            (self.startup_peak, slice(None), startup[:-1]),
            (self.busiest_pod, slice(None), busiest[:-1]),
            (self.average_pod, slice(None), average[:-1]),
        )
        for plane, lines, values in written:
            self.touched[:-1] |= plane.write(hour.number, lines, values)[:, 0]
        self._unsummed = None if self._unsummed == hour.number else self._unsummed
