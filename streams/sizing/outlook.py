"""What is fitted to each workload's CPU demand every few hours, and the count that follows from it slot by slot."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streams.sizing import cycles, forecast, weeks
from streams.sizing.forecast import FORECASTS, RATED_SLOTS, SLOTS_PER_WEEK, UNBORN
from streams.sizing.levels import Distribution
from streams.sizing.planes import Groups
from streams.sizing.rules import Headroom
from streams.sizing.usage import FIT_HOURS, FIT_SLOTS, SLOTS_PER_DAY, SLOTS_PER_HOUR, Usage
from streams.windows.numbering import grown
from streams.windows.samples import Floats, Indices
from streams.windows.sums import Grid, Table

MAX_LEAD_SLOTS = 6
# A model may serve two hours past its period, so that a large cluster's fits can be spread out.
_SERVED_SLOTS = (FIT_HOURS + 2) * SLOTS_PER_HOUR
# After a fit, counts are worked out from this far back, so that they do not fall just because the model is new.
_RUN_UP_SLOTS = 2 * SLOTS_PER_HOUR
# Of the slots before a fit, forecasts look back to these.
_KEPT_SLOTS = SLOTS_PER_WEEK + _RUN_UP_SLOTS + 2
_STATES_BEFORE = MAX_LEAD_SLOTS + _RUN_UP_SLOTS
# A count falls once its idle share, summed over slots, reaches this: 20 minutes at 20% too many, or 10 at 40%.
_PATIENCE = 0.8
_CELLS_AT_ONCE = 16_000
_UNFITTED = -1

_LINE = np.dtype(
    [
        *((name, np.float64) for name in ("quantile", "week_price", "pods_per_millicore", "hpa_millicores", "margin")),
        *((name, np.intp) for name in ("lead", "pods", "pods_since_slot", "cycle", "fit_end", "next_slot")),
        ("weights", np.float32, FORECASTS),
        ("outdated", np.bool_),  # whether the readings behind its fit have changed
    ],
    align=True,
)


class Demand(NamedTuple):
    """All that a workload's outlook depends on, besides usage. The fit depends only on the first three."""

    series: tuple[int, ...]
    """The containers that count, the largest request first."""
    headroom: Headroom
    lead_slots: int
    request_millicores: int
    """0 if there is none."""
    hpa_millicores: float
    """The use per pod that an HPA aims at; infinite without one."""
    pods: int
    pods_since_slot: int
    """From then on, a slot with readings of fewer pods shows only part of the demand."""


class Outlook:
    """Arrays are by line of the roster. Their columns are the slots before that line's fit, then those after."""

    def __init__(self, usage: Usage) -> None:
        self.weeks: dict[int, weeks.Week] = {}
        self.groups = Groups()
        self._usage = usage
        self._demands: dict[int, Demand] = {}
        self._table: Table = np.zeros(0, _LINE)
        self._level: Grid = np.zeros((0, _KEPT_SLOTS + _SERVED_SLOTS), np.float32)
        self._states: Grid = np.zeros((0, 3, _STATES_BEFORE + _SERVED_SLOTS), np.float32)
        """[line, wanted count | count | idle share so far, slot], after some slots of zeros."""

    @property
    def lines(self) -> Indices:
        """Those that have a demand."""
        return np.flatnonzero(self.groups.series[:, 0] >= 0)

    def expect(self, line: int, demand: Demand | None) -> None:
        if (old := self._demands.pop(line, None)) or demand:
            self.groups.set(line, demand.series if demand else ())
        if demand:
            self._demands[line], self._table = demand, grown(self._table, line + 1)
        if demand and demand != old:
            row, headroom = self._table[line], demand.headroom
            row["quantile"], row["week_price"], row["lead"] = (
                headroom.live_quantile,
                headroom.week_price,
                demand.lead_slots,
            )
            row["pods_per_millicore"] = headroom.cpu_margin / max(demand.request_millicores, 1)
            row["hpa_millicores"], row["pods"], row["pods_since_slot"] = demand[4:]
            if not old or old[:3] != demand[:3]:
                row["fit_end"] = _UNFITTED
            row["next_slot"] = row["fit_end"] - _RUN_UP_SLOTS

    def advance(self, most_fits: int | None) -> list[int]:
        """Catches up with the usage, and returns the lines fitted anew. Fits that can wait stop at `most_fits`."""
        usage, table, lines = self._usage, self._table, self.lines
        fit_ends, revised = table["fit_end"][lines], usage.revised[self.groups.series[lines]].min(axis=1)
        outdated = table["outdated"][lines] = table["outdated"][lines] | (revised < fit_ends)
        table["next_slot"][lines] = np.minimum(table["next_slot"][lines], np.maximum(revised, fit_ends - _RUN_UP_SLOTS))
        fitted = lines[:0]
        if (due := outdated | (fit_ends != usage.fit_span[1])).any():
            urgent = usage.slot >= fit_ends + _SERVED_SLOTS
            self._refit(fitted := np.append(lines[urgent], lines[due & ~urgent][:most_fits]))
        starts, fit_ends = table["next_slot"][lines], table["fit_end"][lines]
        behind = starts <= usage.slot
        for start, fit_end in set(zip(starts[behind].tolist(), fit_ends[behind].tolist(), strict=True)):
            for some in _parts(lines[(starts == start) & (fit_ends == fit_end)], usage.slot + 1 - start):
                self._follow(some, start, fit_end)
        table["next_slot"][lines] = usage.slot + 1
        return list(fitted.tolist())

    def counts(self, lines: Indices) -> Floats:
        """The count to run now. It falls only once a slot's last reading is in."""
        slot = self._usage.slot
        column = slot - self._table["fit_end"][lines] + _STATES_BEFORE
        before, now = self._states[lines, 1, column - 1], self._states[lines, 1, column]
        minutes = self._usage.recent_minute.read(self.groups.series[lines, 0], slot - 1, slot + 1)
        return np.asarray(np.where(minutes[:, 1] >= minutes[:, 0], now, np.maximum(before, now)), np.float64)

    def _refit(self, lines: Indices) -> None:
        table, (start, end) = self._table, self._usage.fit_span
        self._level, self._states = grown(self._level, len(table)), grown(self._states, len(table))
        table["fit_end"][lines], table["next_slot"][lines], table["outdated"][lines] = end, end - _RUN_UP_SLOTS, False
        for some in _parts(lines, min(max(end - start, SLOTS_PER_DAY), RATED_SLOTS)):
            past = self.groups.total(self._usage.cpu, some, start, end)
            if len(new := some[unknown := np.isnan(past).all(axis=1)]):
                self._level[new], table["weights"][new] = UNBORN, forecast.UNRATED
                table["cycle"][new], table["margin"][new] = SLOTS_PER_DAY, 0
                self.weeks |= dict.fromkeys(new.tolist(), weeks.UNKNOWN)
            if len(new) < len(some):
                self._fit(some[~unknown], past[~unknown], end)

    def _fit(self, lines: Indices, past: Grid, end: int) -> None:
        table, rows, span = self._table, np.arange(len(lines)), past.shape[1]
        demand, level = np.empty((2, len(lines), FIT_SLOTS), np.float32)
        demand[:, :-span], level[:, :-span] = np.nan, UNBORN
        demand[:, -span:], level[:, -span:] = past, forecast.filled(past, np.full((len(lines), 1), UNBORN, np.float32))
        days = slice(-span // SLOTS_PER_DAY * SLOTS_PER_DAY, None)
        self._level[lines, :_KEPT_SLOTS] = level[:, -_KEPT_SLOTS:]
        cycle = table["cycle"][lines] = cycles.own_cycle(level[:, days])

        last, lead = FIT_SLOTS - 1 - MAX_LEAD_SLOTS, table["lead"][lines]
        first = last - min(RATED_SLOTS, span)
        said = forecast.forecasts(level, rows, cycle, lead, first, last)
        actual = forecast.windows(demand, last - first)[rows, first + 1 + lead]
        actual[np.isnan(demand[:, first:last])] = np.nan
        model = forecast.fit(said, actual, table["quantile"][lines])
        table["weights"][lines], table["margin"][lines] = model.weights, model.margin

        mean = np.nansum(actual, axis=1) / np.maximum(np.count_nonzero(~np.isnan(actual), axis=1), 1) + 1
        jumps = actual / np.maximum(said[0], mean[:, None] / 2).astype(np.float32)
        surge, price = Distribution(jumps, half_life_days=7).quantile(0.99), table["week_price"][lines]
        found = weeks.weeks(demand[:, days], end // SLOTS_PER_HOUR, price, cycle, surge, model.miss / mean)
        self.weeks |= zip(lines.tolist(), found, strict=True)

    def _follow(self, lines: Indices, start: int, fit_end: int) -> None:
        usage, team, end = self._usage, self._table[lines], self._usage.slot + 1
        first, last = start - fit_end + _KEPT_SLOTS, end - fit_end + _KEPT_SLOTS
        demand = self.groups.total(usage.cpu, lines, start, end)
        level = self._level[lines, first:last] = forecast.filled(demand, self._level[lines, first - 1 : first])
        said = forecast.forecasts(self._level, lines, team["cycle"], team["lead"], first, last)
        expected = np.rint(forecast.blend(said, team["weights"]) + team["margin"][:, None])
        wanted = np.ceil(np.maximum(expected, level) * team["pods_per_millicore"][:, None] - 1e-9)
        due = team["pods"][:, None] * (np.arange(start, end) >= team["pods_since_slot"][:, None])
        seen = (usage.pods.read(self.groups.series[lines, 0], start, end) >= due) & ~np.isnan(demand)

        column, now = start - fit_end + _STATES_BEFORE, MAX_LEAD_SLOTS
        states = self._states[lines, :, column - now : column + end - start]
        states[:, 0, now:] = np.maximum(wanted, np.rint(level / team["hpa_millicores"][:, None]))
        count, idle = states[:, 1, now - 1], states[:, 2, now - 1]
        # Pods that were asked for ahead of a peak stay until it has come.
        awaited = np.arange(now, -1, -1) <= team["lead"][:, None]
        for step in range(end - start):
            want = (states[:, 0, step : step + now + 1] * awaited).max(axis=1)
            idle = (idle + (count - want) / np.maximum(count, 1)) * ((want < count) & seen[:, step])
            falls = idle >= _PATIENCE
            count, idle = np.where(falls, want, np.maximum(count, want)), idle * ~falls
            states[:, 1, now + step], states[:, 2, now + step] = count, idle
        self._states[lines, :, column : column + end - start] = states[:, :, now:]


def _parts(lines: Indices, slots: int) -> Iterator[Indices]:
    """Each fits the processor's cache."""
    size = max(_CELLS_AT_ONCE // slots, 1)
    return (lines[at : at + size] for at in range(0, len(lines), size))
