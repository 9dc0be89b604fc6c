"""What the history shows of each container, read for many at once."""

import functools
from typing import NamedTuple

import numpy as np

from streams.sizing.levels import medians
from streams.sizing.planes import Plane
from streams.sizing.usage import SLOT_SECONDS, SLOTS_PER_HOUR, Usage
from streams.units import DAY, HOUR, MINUTE
from streams.windows.samples import Floats, Indices
from streams.windows.sums import Grid, Mask

_WEEK_HOURS = 168
_LASTING_SLOTS = 3


class Facts(NamedTuple):
    series: int = -1
    last: float = 0
    """The time of the newest sample."""
    since: float = 0
    """The minute of the oldest CPU reading; 0 without one."""
    memory_since: float = 0
    samples: int = 0
    cpu_thin: bool = True
    memory_thin: bool = True
    pods: int = 0
    """How many reported CPU in the last quarter of an hour of samples."""
    sustained_millicores: float = 0
    """For all pods together, the median of the last hour; on thin history, at least the busiest quarter of an hour."""
    sustained_pod_millicores: float = 0
    """The same for the average pod."""
    lasting_millicores: float = 0
    """For all pods together, the most that lasted a quarter of an hour in the last day."""
    lasting_pod_millicores: float = 0
    """The same for the average pod."""
    lasting_pods: float = 0
    """The same for the number of pods."""
    skew: float = 1
    """The busiest pod's CPU over the average pod's."""
    startup_millicores: float = 0
    memory_peak_bytes: float = 0
    """Of any one pod."""
    memory_peak_time: float = 0
    memory_usual_peak_bytes: float = 0
    """The highest that was reached on two days, or within the last one."""
    memory_total_bytes: float = 0
    """The peak of all pods together."""

    @property
    def thin(self) -> set[str]:
        return {name for name, thin in (("cpu", self.cpu_thin), ("memory", self.memory_thin)) if thin}


class Survey:
    """The cheaper columns of `Facts`, for some series."""

    def __init__(self, usage: Usage, series: Indices) -> None:
        self._usage, self._series, self.last = usage, series, usage.last[series]
        self._samples, self._peaks = usage.hourly(usage.samples, series), usage.hourly(usage.memory_peak, series)
        self.since, self._cpu_thin = self._reach(self._samples > 0, usage.first_cpu_minute)
        self.memory_since, self._memory_thin = self._reach(self._peaks > 0, usage.first_memory_minute)
        self.memory_peak_bytes = self._peaks.max(axis=1)
        newest = np.maximum(self.last // SLOT_SECONDS, (usage.first_hour + 1) * SLOTS_PER_HOUR - 1).astype(np.intp)
        recent = series[:, None], newest[:, None] + np.arange(1 - SLOTS_PER_HOUR, 1)
        cpu, pods = usage.cpu.pick(*recent), usage.pods.pick(*recent)
        self._sustained, self.sustained_pod_millicores = medians(np.array([cpu, cpu / np.maximum(pods, 1)]))
        self._pods = pods[:, -3:].max(axis=1).astype(np.intp)

    def _reach(self, read: Mask, first_minute: Plane) -> tuple[Floats, Mask]:
        """The first reading, and whether readings fail to fall in 24 different hours or to span a day."""
        hour = self._usage.first_hour + read.argmax(axis=1)
        hours, minute = np.count_nonzero(read, axis=1), first_minute.pick(self._series, hour).astype(np.float64)
        since = np.where(hours > 0, hour * HOUR + minute * MINUTE, 0)
        return since, (hours < 24) | (self.last - since < DAY - SLOT_SECONDS)

    def outline(self) -> Floats:
        """[series, k]. Where it has not changed, neither has advice that rests on no CPU level."""
        peak = np.ceil(100 * np.log1p(self.memory_peak_bytes))
        return np.array([self._cpu_thin, self._memory_thin, self._pods, peak], np.float64).T

    def _lasting(self) -> Grid:
        """[CPU of all pods | of the average pod | pods, series]: the most that lasted a quarter of an hour in a day."""
        usage = self._usage
        span = max(usage.first_hour, usage.hour - 24) * SLOTS_PER_HOUR, (usage.hour + 1) * SLOTS_PER_HOUR
        cpu, pods = np.fmax(usage.cpu.read(self._series, *span), 0), usage.pods.read(self._series, *span)
        grids = np.array([cpu, cpu / np.maximum(pods, 1), pods])
        runs = (grids[..., at : grids.shape[2] - _LASTING_SLOTS + 1 + at] for at in range(_LASTING_SLOTS))
        return np.asarray(functools.reduce(np.minimum, runs).max(axis=2))

    def facts(self) -> dict[int, Facts]:
        usage, series, peaks = self._usage, self._series, self._peaks
        hour, lasting = peaks.argmax(axis=1), self._lasting()
        minute = usage.peak_minute.pick(series, usage.first_hour + hour).astype(np.float64)
        last_day = np.cumsum(peaks[:, ::-1] > 0, axis=1)[:, ::-1] <= 24
        other_days = abs(np.arange(peaks.shape[1]) - hour[:, None]) > 12
        busiest, average = (
            usage.hourly(plane, series)[:, -_WEEK_HOURS:].sum(axis=1, dtype=np.float64)
            for plane in (usage.busiest_pod, usage.average_pod)
        )
        columns = (
            series,
            self.last,
            self.since,
            self.memory_since,
            self._samples.sum(axis=1, dtype=np.float64).astype(np.int64),
            self._cpu_thin,
            self._memory_thin,
            self._pods,
            *np.maximum([self._sustained, self.sustained_pod_millicores], lasting[:2] * self._cpu_thin),
            *lasting,
            np.maximum(busiest / np.maximum(average, 1), 1),
            usage.hourly(usage.startup_peak, series).max(axis=1),
            self.memory_peak_bytes,
            (usage.first_hour + hour) * HOUR + minute * MINUTE,
            (peaks * (last_day | other_days)).max(axis=1),
            usage.hourly(usage.memory_total, series).max(axis=1),
        )
        return {line[0]: Facts(*line) for line in zip(*(column.tolist() for column in columns), strict=True)}
