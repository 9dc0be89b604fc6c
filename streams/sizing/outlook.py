"""What is fitted to each workload's CPU demand every few hours, and the count that follows from it slot by slot."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streams.events.sizing import Predictability
from streams.sizing import cycles, forecast
from streams.sizing.forecast import FORECASTS, RATED_SLOTS, SLOTS_PER_WEEK, UNBORN
from streams.sizing.levels import Distribution
from streams.sizing.rules import Headroom
from streams.sizing.usage import (
    CPU,
    FIT_HOURS,
    FIT_SLOTS,
    MARKS,
    PODS,
    SLOT_SECONDS,
    SLOTS_PER_DAY,
    SLOTS_PER_HOUR,
    Groups,
    Usage,
)
from streams.units import MINUTE
from streams.windows.hour import Grid
from streams.windows.numbering import grown
from streams.windows.samples import Floats, Indices

MAX_LEAD_SLOTS = 6
_PERIOD_SLOTS = FIT_HOURS * SLOTS_PER_HOUR
# After a fit, counts are worked out from this far back, so that they do not fall just because the model is new.
_RUN_UP_SLOTS = 2 * SLOTS_PER_HOUR
# Of the slots before a fit, forecasts look back to these.
_KEPT_SLOTS = SLOTS_PER_WEEK + _RUN_UP_SLOTS + 2
_FIRST_FOLLOWED = _KEPT_SLOTS - _RUN_UP_SLOTS
# A count falls once its idle share, summed over slots, reaches this: 20 minutes at 20% too many, or 10 at 40%.
_PATIENCE = 0.8
_CELLS_AT_ONCE = 16_000


class Demand(NamedTuple):
    """All that a workload's outlook depends on, besides usage."""

    series: tuple[int, ...]
    """The containers that count, the largest request first."""
    request_millicores: int
    """0 if there is none."""
    headroom: Headroom
    lead_slots: int
    hpa_millicores: float
    """The use per pod that an HPA aims at; infinite without one."""
    pods: int
    pods_since_slot: int
    """From then on, a slot with readings of fewer pods shows only part of the demand."""


class Week(NamedTuple):
    """In millicores for all pods together, with no margin."""

    peak_millicores: float
    profile_millicores: Grid
    """For each hour of the week."""
    surge: float
    """The factor by which demand can jump before new pods are Ready."""
    predictability: Predictability


_UNKNOWN_WEEK = Week(
    0, np.zeros(cycles.WEEK_HOURS, np.float32), 1, Predictability(level="unpredictable", cycle_minutes=None, error=0)
)


class _Team:
    """Some demands, as arrays."""

    def __init__(self, demands: Sequence[Demand]) -> None:
        self.groups = Groups([demand.series for demand in demands])
        self.rows = self.groups.firsts
        self.lead: Indices = np.array([demand.lead_slots for demand in demands], np.intp)
        self.awaited = np.arange(MAX_LEAD_SLOTS, -1, -1) <= self.lead[:, None]
        self.live_quantile: Floats = np.array([demand.headroom.live_quantile for demand in demands])
        self.week_price: Floats = np.array([demand.headroom.week_price for demand in demands])
        columns = [
            (d.headroom.cpu_margin / max(d.request_millicores, 1), d.hpa_millicores, d.pods, d.pods_since_slot)
            for d in demands
        ]
        by_field = np.array(columns).reshape(-1, 4).T[:, :, None]
        self.pods_per_millicore, self.hpa_millicores, self.pods, self.pods_since_slot = by_field


class Outlook:
    """A workload's row is the number of its first series. Columns are the slots before the fit, then those after."""

    def __init__(self, usage: Usage) -> None:
        self.weeks: dict[int, Week] = {}
        self.rows: Indices = np.zeros(0, np.intp)
        """Of the demands last given, in their order."""
        self._usage = usage
        self._demands: dict[int, Demand] = {}
        self._all = _Team([])
        self._members = self._owners = self.rows
        self._fit_end = self._slot = -1
        self._unfitted: set[int] = set()
        self._level: Grid = np.zeros((0, _KEPT_SLOTS + _PERIOD_SLOTS), np.float32)
        self._weights: Grid = np.zeros((0, FORECASTS), np.float32)
        self._margin: Floats = np.zeros(0)
        self._cycle: Indices = np.zeros(0, np.intp)
        self._states: Floats = np.zeros((0, 3, MAX_LEAD_SLOTS + _RUN_UP_SLOTS + _PERIOD_SLOTS))
        """[row, wanted count | count | idle share so far, slot], after some slots of zeros."""

    def expect(self, demands: Sequence[Demand]) -> None:
        given = {demand.series[0]: demand for demand in demands}
        self._unfitted = {row for row in given if row in self._unfitted or self._demands.get(row) != given[row]}
        self._demands, self.rows, self._all = given, np.array(list(given), np.intp), _Team(demands)
        self._members = np.array([series for demand in demands for series in demand.series], np.intp)
        self._owners = np.repeat(np.arange(len(demands)), [len(demand.series) for demand in demands])
        count = self._usage.series_count
        self._level, self._weights = grown(self._level, count), grown(self._weights, count)
        self._margin, self._cycle = grown(self._margin, count), grown(self._cycle, count)
        self._states = grown(self._states, count)

    def advance(self) -> list[int]:
        """Catches up with the usage. Returns the rows that were fitted anew."""
        usage, fit_end = self._usage, self._usage.fit_span[1]
        starts = np.full(len(self.rows), self._slot + 1 if fit_end == self._fit_end else -1)
        np.minimum.at(starts, self._owners, usage.revised[self._members])
        self._fit_end, self._slot = fit_end, usage.slot
        if self._unfitted:
            starts[np.isin(self.rows, list(self._unfitted))] = -1
            self._unfitted = set()
        refitted: list[int] = self.rows[starts < fit_end].tolist()
        if refitted:
            self._refit(np.array(refitted))
        starts[starts < fit_end] = fit_end - _RUN_UP_SLOTS
        for start in sorted(set(starts[starts <= usage.slot].tolist())):
            rows = self.rows[starts == start].tolist()
            whole = len(rows) == len(self.rows) and len(rows) * (usage.slot + 1 - start) <= _CELLS_AT_ONCE
            for team in [self._all] if whole else self._teams(rows, usage.slot + 1 - start):
                self._follow(team, start)
        return refitted

    def counts(self) -> Floats:
        """The count to run now, for each of `rows`. It falls only once a slot's last reading is in."""
        slot = self._usage.slot
        column = slot - self._fit_end + _RUN_UP_SLOTS + MAX_LEAD_SLOTS
        before, now = self._states[self.rows, 1, column - 1 : column + 1].T
        _, last_minutes = np.frexp(np.fmax(self._usage.slots(MARKS, slot - 1, slot + 1)[self.rows], 0))
        return np.asarray(np.where(last_minutes[:, 1] >= last_minutes[:, 0], now, np.maximum(before, now)))

    def _teams(self, rows: list[int], slots: int) -> Iterator[_Team]:
        """In parts that fit the processor's cache."""
        size = max(_CELLS_AT_ONCE // slots, 1)
        return (_Team([self._demands[row] for row in rows[at : at + size]]) for at in range(0, len(rows), size))

    def _refit(self, rows: Indices) -> None:
        past = self._usage.slots(CPU, *self._usage.fit_span)
        new = np.array([np.isnan(past[row]).all() for row in rows.tolist()])
        self._level[rows[new]], self._cycle[rows[new]], self._margin[rows[new]] = UNBORN, SLOTS_PER_DAY, 0
        self._weights[rows[new]] = forecast.UNRATED
        self.weeks |= dict.fromkeys(rows[new].tolist(), _UNKNOWN_WEEK)
        for team in self._teams(rows[~new].tolist(), RATED_SLOTS):
            self._fit(team)

    def _fit(self, team: _Team) -> None:
        start, end = self._usage.fit_span
        rows, demand = team.rows, np.full((len(team.rows), FIT_SLOTS), np.nan, np.float32)
        demand[:, FIT_SLOTS - (end - start) :] = team.groups.total(self._usage.slots(CPU, start, end))
        level = forecast.filled(demand, np.full((len(rows), 1), UNBORN, np.float32))
        self._level[rows, :_KEPT_SLOTS] = level[:, -_KEPT_SLOTS:]
        cycle = self._cycle[rows] = cycles.own_cycle(level)

        last = FIT_SLOTS - 1 - MAX_LEAD_SLOTS
        first = last - RATED_SLOTS
        said = forecast.forecasts(level, np.arange(len(rows)), cycle, team.lead, first, last)
        actual = forecast.windows(demand, RATED_SLOTS)[np.arange(len(rows)), first + 1 + team.lead]
        actual[np.isnan(demand[:, first:last])] = np.nan
        model = forecast.fit(said, actual, team.live_quantile)
        self._weights[rows], self._margin[rows] = model.weights, model.margin

        mean = np.nansum(actual, axis=1) / np.maximum(np.count_nonzero(~np.isnan(actual), axis=1), 1) + 1
        surge = Distribution(actual / np.maximum(said[0], mean[:, None] / 2).astype(np.float32), 7).quantile(0.99)
        high, growth = Distribution(demand, 8).cheapest(team.week_price, negligible=0.001), cycles.week_growth(demand)
        profile = cycles.week_profile(demand, end // SLOTS_PER_HOUR) * growth[:, None].astype(np.float32)
        peak, error = np.maximum(high * growth, profile.max(axis=1)), model.miss / mean
        for line, (kind, length) in enumerate(cycles.character(demand, high, cycle)):
            minutes = length and length * SLOT_SECONDS // MINUTE
            known = Predictability(level=kind, cycle_minutes=minutes, error=round(float(error[line]), 2))
            self.weeks[int(rows[line])] = Week(float(peak[line]), profile[line], float(surge[line]), known)

    def _follow(self, team: _Team, start: int) -> None:
        usage, rows, end = self._usage, team.rows, self._usage.slot + 1
        first, last = (slot - self._fit_end + _KEPT_SLOTS for slot in (start, end))
        demand = team.groups.total(usage.slots(CPU, start, end))
        level = self._level[rows, first:last] = forecast.filled(demand, self._level[rows, first - 1 : first])
        said = forecast.forecasts(self._level, rows, self._cycle[rows], team.lead, first, last)
        expected = np.rint(forecast.blend(said, self._weights[rows]) + self._margin[rows, None])
        wanted = np.ceil(np.maximum(expected, level) * team.pods_per_millicore - 1e-9)
        wanted = np.maximum(wanted, np.rint(level / team.hpa_millicores))
        enough = usage.slots(PODS, start, end)[rows] >= team.pods * (np.arange(start, end) >= team.pods_since_slot)
        seen = enough & ~np.isnan(demand)

        column = first - _FIRST_FOLLOWED + MAX_LEAD_SLOTS
        states = self._states[rows, :, column - MAX_LEAD_SLOTS : column + end - start]
        states[:, 0, MAX_LEAD_SLOTS:] = wanted
        count, idle = states[:, 1, MAX_LEAD_SLOTS - 1], states[:, 2, MAX_LEAD_SLOTS - 1]
        for step in range(end - start):
            # Pods that were asked for ahead of a peak stay until it has come.
            want = (states[:, 0, step : step + MAX_LEAD_SLOTS + 1] * team.awaited).max(axis=1)
            idle = (idle + (count - want) / np.maximum(count, 1)) * ((want < count) & seen[:, step])
            falls = idle >= _PATIENCE
            count, idle = np.where(falls, want, np.maximum(count, want)), idle * ~falls
            states[:, 1, MAX_LEAD_SLOTS + step], states[:, 2, MAX_LEAD_SLOTS + step] = count, idle
        self._states[rows, :, column : column + end - start] = states[:, :, MAX_LEAD_SLOTS:]
