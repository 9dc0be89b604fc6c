"""What the history shows of each container, read for many at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streams.sizing import usage as planes
from streams.sizing.levels import medians
from streams.sizing.usage import SLOT_SECONDS, SLOTS_PER_DAY, SLOTS_PER_HOUR, Usage
from streams.units import HOUR, MINUTE
from streams.windows.hour import Grid, Mask
from streams.windows.samples import Floats, Indices


class Facts(NamedTuple):
    series: int = -1
    last: float = 0
    """The time of the newest sample."""
    since: float = 0
    """The minute of the oldest CPU reading; 0 without one."""
    samples: int = 0
    cpu_thin: bool = True
    memory_thin: bool = True
    pods: int = 0
    """How many reported CPU in the last quarter of an hour of samples."""
    sustained_millicores: float = 0
    """The median of the last hour of samples, for all pods together."""
    sustained_pod_millicores: float = 0
    """The same for the average pod."""
    skew: float = 1
    """The busiest pod's CPU over the average pod's."""
    startup_millicores: float = 0
    memory_peak_bytes: float = 0
    """Of any one pod."""
    memory_peak_time: float = 0
    memory_usual_peak_bytes: float = 0
    """The highest that was reached on two days, or within the last one."""

    @property
    def thin(self) -> set[str]:
        return {name for name, thin in (("cpu", self.cpu_thin), ("memory", self.memory_thin)) if thin}


class Survey:
    """The columns of `Facts`, for every series."""

    def __init__(self, usage: Usage, last: Floats) -> None:
        lines, samples = np.arange(usage.series_count), np.fmax(usage.hours(planes.SAMPLES), 0)
        peaks = np.fmax(usage.hours(planes.MEMORY_PEAK), 0)
        with_cpu, with_memory = samples > 0, peaks > 0
        marks = usage.window(planes.MARKS)
        first_marks = _hour_of(marks, with_cpu.argmax(axis=1))
        slot = (first_marks > 0).argmax(axis=1)
        bits = np.fmax(first_marks[lines, slot], 0).astype(np.intp)
        minute = slot * 5 + np.frexp(bits & -bits)[1] - 1
        since = np.where(bits > 0, (usage.first_hour + with_cpu.argmax(axis=1)) * HOUR + minute * MINUTE, 0)

        newest = np.maximum(last // SLOT_SECONDS - usage.first_hour * SLOTS_PER_HOUR, SLOTS_PER_HOUR).astype(np.intp)
        recent = lines[:, None], newest[:, None] + np.arange(1 - SLOTS_PER_HOUR, 1)
        cpu, pods = usage.window(planes.CPU)[recent], np.fmax(usage.window(planes.PODS)[recent], 0)
        self.sustained_millicores, self.sustained_pod_millicores = medians(np.array([cpu, cpu / np.maximum(pods, 1)]))
        self.pods = pods[:, -3:].max(axis=1).astype(np.intp)
        self.cpu_thin = _thin(with_cpu, usage.window(planes.CPU))
        self.memory_thin = _thin(with_memory, usage.window(planes.MEMORY))
        self.memory_peak_bytes = peaks.max(axis=1)
        self.last, self.with_cpu = last, since > 0
        self.with_samples = self.with_cpu | (self.memory_peak_bytes > 0)
        self._usage, self._since, self._samples, self._peaks = usage, since, samples, peaks

    def outline(self) -> Floats:
        """[series, k]. Where it has not changed, neither has advice that rests on no CPU level."""
        peak = np.ceil(100 * np.log1p(self.memory_peak_bytes))
        return np.array([self.cpu_thin, self.memory_thin, self.pods, peak], np.float64).T

    def facts(self, wanted: Sequence[int]) -> dict[int, Facts]:
        usage, series = self._usage, np.array(wanted, np.intp)
        peaks = self._peaks[series]
        hour = peaks.argmax(axis=1)
        minute = np.fmax(usage.hours(planes.PEAK_MINUTE)[series, hour], 0).astype(np.float64)
        last_day = np.cumsum(peaks[:, ::-1] > 0, axis=1)[:, ::-1] <= 24
        other_days = abs(np.arange(peaks.shape[1]) - hour[:, None]) > 12
        busiest, average = (np.nansum(usage.hours(p)[series, -168:], axis=1) for p in (planes.BUSIEST, planes.AVERAGE))
        columns = (
            series,
            self.last[series],
            self._since[series],
            self._samples[series].sum(axis=1, dtype=np.float64).astype(np.int64),
            self.cpu_thin[series],
            self.memory_thin[series],
            self.pods[series],
            self.sustained_millicores[series],
            self.sustained_pod_millicores[series],
            np.maximum(busiest / np.maximum(average, 1), 1),
            np.fmax.reduce(usage.hours(planes.STARTUP_PEAK)[series], axis=1, initial=0),
            self.memory_peak_bytes[series],
            (usage.first_hour + hour) * HOUR + minute * MINUTE,
            (peaks * (last_day | other_days)).max(axis=1),
        )
        return {line[0]: Facts(*line) for line in zip(*(column.tolist() for column in columns), strict=True)}


def _hour_of(slots: Grid, hour: Indices) -> Grid:
    """For each series, the slots of one hour of the window."""
    return np.take_along_axis(slots, hour[:, None] * SLOTS_PER_HOUR + np.arange(SLOTS_PER_HOUR), axis=1)


def _thin(hours: Mask, slots: Grid) -> Mask:
    """Readings must fall in 24 different hours, and span a whole day."""
    first, last = hours.argmax(axis=1), hours.shape[1] - 1 - hours[:, ::-1].argmax(axis=1)
    lacking = np.isnan(_hour_of(slots, first)).argmin(axis=1) + np.isnan(_hour_of(slots, last))[:, ::-1].argmin(axis=1)
    return np.asarray((hours.sum(axis=1) < 24) | ((last - first + 1) * SLOTS_PER_HOUR - lacking < SLOTS_PER_DAY))
