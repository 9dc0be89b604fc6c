"""A week of usage in a few dozen points, for readers who have only the output topics."""

from typing import Any

import numpy as np

from streams.events.base import moment
from streams.events.sizing import DemandChart, UsageChart
from streams.sizing.cycles import WEEK_HOURS, hour_of_week
from streams.sizing.outlook import Demand
from streams.sizing.usage import SLOTS_PER_HOUR, Usage
from streams.sizing.weeks import Week
from streams.units import HOUR
from streams.windows.sums import Grid

_STEP_HOURS = 2
# Points have three significant digits, so that a large cluster's millions of them can share these few objects.
_POINTS = [*range(1000), *(digits * 10**power for power in range(1, 17) for digits in range(100, 1000))]
_EDGES, _OBJECTS = np.array([*_POINTS[:-1], np.inf], np.float32), np.array([*_POINTS, None], object)


class Charts:
    """They end with the last whole step, so they are drawn again only for a new step or for late data."""

    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self._start = self._end = 0
        self._by_series: dict[int, UsageChart] = {}
        self._by_demand: dict[Demand, tuple[Week | None, DemandChart]] = {}

    def follow(self) -> None:
        """To be called at every sweep."""
        end = self._usage.hour // _STEP_HOURS * _STEP_HOURS
        start = end - min(WEEK_HOURS, (end - self._usage.first_hour) // _STEP_HOURS * _STEP_HOURS)
        if (start, end) != (self._start, self._end) or self._usage.changed_from < end:
            self._start, self._end, self._by_series, self._by_demand = start, end, {}, {}

    def usage(self, series: int) -> UsageChart:
        if series not in self._by_series:
            cpu = self._usage.pod_cpu(series, self._start * SLOTS_PER_HOUR, self._end * SLOTS_PER_HOUR)
            memory = self._usage.memory_peak.read(series, self._start, self._end)
            self._by_series[series] = UsageChart(
                start=moment(self._start * HOUR),
                step_seconds=_STEP_HOURS * HOUR,
                cpu_millicores=_peaks(cpu, _STEP_HOURS * SLOTS_PER_HOUR),
                memory_bytes=_peaks(np.where(memory > 0, memory, np.nan), _STEP_HOURS),
            )
        return self._by_series[series]

    def demand(self, demand: Demand, week: Week | None) -> DemandChart:
        if demand not in self._by_demand or self._by_demand[demand][0] is not week:
            cpu = self._usage.cpu.read(
                np.array(demand.series), self._start * SLOTS_PER_HOUR, self._end * SLOTS_PER_HOUR
            )
            past = cpu[0] + np.fmax(cpu[1:], 0).sum(axis=0)
            coming = np.roll(week.profile_millicores, -hour_of_week(self._end)) if week else np.zeros(0, np.float32)
            chart = DemandChart(
                start=moment(self._start * HOUR),
                step_seconds=_STEP_HOURS * HOUR,
                usage_millicores=_peaks(past, _STEP_HOURS * SLOTS_PER_HOUR),
                forecast_millicores=_rounded(np.maximum(coming[::2], coming[1::2])),
                pod_request_millicores=demand.request_millicores,
            )
            self._by_demand[demand] = week, chart
        return self._by_demand[demand][1]


def _peaks(values: Grid, step: int) -> list[int | None]:
    return _rounded(np.fmax.reduce(values.reshape(-1, step), axis=1))


def _rounded(values: Grid) -> list[Any]:
    """Upwards. NaN sorts last, and so becomes None."""
    return list(_OBJECTS[_EDGES.searchsorted(values)].tolist())
