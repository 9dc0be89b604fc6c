"""A week of usage in a few dozen points, for readers who have only the output topics."""

from typing import Any

import numpy as np

from streams.events.base import moment
from streams.events.sizing import DemandChart, UsageChart
from streams.sizing.cycles import WEEK_HOURS, hour_of_week
from streams.sizing.outlook import Demand, Week
from streams.sizing.usage import CPU, MEMORY_PEAK, PODS, SLOTS_PER_HOUR, Usage
from streams.units import HOUR
from streams.windows.hour import Grid

_STEP_HOURS = 2


class Charts:
    """They end with the last whole step."""

    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self._end = usage.hour // _STEP_HOURS * _STEP_HOURS
        self._hours = min(WEEK_HOURS, (self._end - usage.first_hour) // _STEP_HOURS * _STEP_HOURS)
        self._span = (self._end - self._hours) * SLOTS_PER_HOUR, self._end * SLOTS_PER_HOUR
        self._axis: dict[str, Any] = {
            "start": moment((self._end - self._hours) * HOUR),
            "step_seconds": _STEP_HOURS * HOUR,
        }

    def usage(self, series: int) -> UsageChart:
        usage, end = self._usage, self._end - self._usage.first_hour
        cpu = usage.slots(CPU, *self._span)[series] / np.fmax(usage.slots(PODS, *self._span)[series], 1)
        memory = usage.hours(MEMORY_PEAK)[series, end - self._hours : end]
        peaks = _peaks(np.where(memory > 0, memory, np.nan), _STEP_HOURS)
        return UsageChart(**self._axis, cpu_millicores=_peaks(cpu, _STEP_HOURS * SLOTS_PER_HOUR), memory_bytes=peaks)

    def demand(self, demand: Demand, week: Week | None) -> DemandChart:
        first, *others = self._usage.slots(CPU, *self._span)[list(demand.series)]
        past = _peaks(sum((np.fmax(other, 0) for other in others), first), _STEP_HOURS * SLOTS_PER_HOUR)
        coming = np.roll(week.profile_millicores, -hour_of_week(self._end)) if week else np.zeros(0)
        return DemandChart(
            **self._axis,
            usage_millicores=past,
            forecast_millicores=np.maximum(coming[::2], coming[1::2]).astype(int).tolist(),
            pod_request_millicores=demand.request_millicores,
        )


def _peaks(values: Grid, step: int) -> list[int | None]:
    peaks = np.fmax(np.fmax.reduce(values.reshape(-1, step), axis=1), -1).clip(max=2**62).astype(np.int64)
    return [peak if peak >= 0 else None for peak in peaks.tolist()]
