"""A week of usage in a few dozen points, for readers who have only the output topics."""

import numpy as np

from streams.events.base import moment
from streams.events.sizing import DemandChart, UsageChart
from streams.sizing.cycles import WEEK_HOURS, hour_of_week
from streams.sizing.outlook import Demand, Week
from streams.sizing.usage import CPU, MEMORY_PEAK, PODS, SLOTS_PER_HOUR, Groups, Usage
from streams.units import HOUR
from streams.windows.history import History
from streams.windows.hour import Grid

_STEP_HOURS = 2


class Charts:
    """They end with the last whole step, so they are drawn again only for a new step or for late data."""

    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self._start = self._end = 0
        self._by_series: dict[int, UsageChart] = {}
        self._by_demand: dict[Demand, tuple[Week | None, DemandChart]] = {}

    def follow(self, history: History) -> None:
        """To be called at every sweep."""
        end = self._usage.hour // _STEP_HOURS * _STEP_HOURS
        start = end - min(WEEK_HOURS, (end - self._usage.first_hour) // _STEP_HOURS * _STEP_HOURS)
        if (start, end) != (self._start, self._end) or history.changed_from < end:
            self._start, self._end, self._by_series, self._by_demand = start, end, {}, {}

    def usage(self, series: int) -> UsageChart:
        if series not in self._by_series:
            cpu = self._slots(CPU)[series] / np.fmax(self._slots(PODS)[series], 1)
            first = self._usage.first_hour
            memory = self._usage.hours(MEMORY_PEAK)[series, self._start - first : self._end - first]
            self._by_series[series] = UsageChart(
                start=moment(self._start * HOUR),
                step_seconds=_STEP_HOURS * HOUR,
                cpu_millicores=_peaks(cpu, _STEP_HOURS * SLOTS_PER_HOUR),
                memory_bytes=_peaks(np.where(memory > 0, memory, np.nan), _STEP_HOURS),
            )
        return self._by_series[series]

    def demand(self, demand: Demand, week: Week | None) -> DemandChart:
        if demand not in self._by_demand or self._by_demand[demand][0] is not week:
            past = Groups([demand.series]).total(self._slots(CPU))
            coming = np.roll(week.profile_millicores, -hour_of_week(self._end)) if week else np.zeros(0)
            chart = DemandChart(
                start=moment(self._start * HOUR),
                step_seconds=_STEP_HOURS * HOUR,
                usage_millicores=_peaks(past, _STEP_HOURS * SLOTS_PER_HOUR),
                forecast_millicores=np.maximum(coming[::2], coming[1::2]).astype(int).tolist(),
                pod_request_millicores=demand.request_millicores,
            )
            self._by_demand[demand] = week, chart
        return self._by_demand[demand][1]

    def _slots(self, plane: int) -> Grid:
        return self._usage.slots(plane, self._start * SLOTS_PER_HOUR, self._end * SLOTS_PER_HOUR)


def _peaks(values: Grid, step: int) -> list[int | None]:
    peaks = np.fmax(np.fmax.reduce(values.reshape(-1, step), axis=1), -1).clip(max=2**62).astype(np.int64)
    return [peak if peak >= 0 else None for peak in peaks.tolist()]
