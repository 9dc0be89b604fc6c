"""`cost_jump`: a workload or a cluster that costs far more than it used to at this time of day, and why."""

import functools
import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streams import packing
from streams.alerts import jumps
from streams.alerts.finding import Finding, about
from streams.alerts.settings import CostJumpRule
from streams.cluster.nodes import Node
from streams.cluster.snapshot import Snapshot, WorkloadKey
from streams.costs import statement
from streams.costs.statement import Statement, Totals
from streams.packing import Packed
from streams.prices.price import money_text
from streams.units import GIB, HOUR, counted, cpu_text, memory_text
from streams.view import Sections, View
from streams.windows.numbering import Numbering
from streams.windows.samples import Floats
from streams.windows.sums import Grid

# Neither can be a workload's name, which has slashes.
_CLUSTER, _IDLE = "cluster", "idle capacity"
_COLUMNS = [statement.COUNT, statement.CORES, statement.GIB, statement.GPU, statement.VOLUMES]
# A change explains a jump if it is at least this large.
_TELLING = 1.15


class _Hour(NamedTuple):
    subjects: NDArray[np.int32]
    amounts: Grid
    bills: Packed
    """A grid with a `_Bill` for each subject. Only a jump needs it."""


class _Bill(NamedTuple):
    amount: float
    units: float
    """Nodes or pods."""
    cores: float
    gib: float
    gpu_cost: float
    volume_cost: float


class CostJumps:
    def __init__(self, rule: CostJumpRule, currency: str) -> None:
        self._rule, self._currency = rule, currency
        self._names: Numbering[str] = Numbering()
        self._hours: dict[int, _Hour] = {}
        self._hour = 0
        self._watched_from = math.inf
        self._complete = False
        self._snapshot: Snapshot | None = None
        self._jumps: list[tuple[WorkloadKey | None, Finding]] = []
        self._findings: list[Finding] = []

    def find(self, view: View, sections: Sections) -> list[Finding] | None:
        """None while past hours are still being billed, as after a restart."""
        hour = int(view.now // HOUR)
        first, changed = max(hour - jumps.HOURS, view.first_hour), hour != self._hour
        for name, section in sections.items() if self._rule.enabled else ():
            if name.startswith("costs/") and isinstance(section, Statement):
                period = section.period
                if period.hour >= first and period.end - period.start == HOUR:
                    self._hours[period.hour], changed = self._noted(section), True
        if changed or view.objects_changed_from < self._watched_from:
            earlier, self._watched_from = self._watched_from, _first_node_sighting(view.snapshot)
            changed |= earlier != self._watched_from
        if changed:
            self._hour, self._snapshot = hour, None
            self._hours = {number: bills for number, bills in self._hours.items() if number >= first}
            self._complete = len(self._hours) >= hour - max(first, math.ceil(view.since / HOUR))
            self._jumps = list(self._search(view.cluster)) if self._complete and self._hours else []
        if not (self._complete or view.settled):
            return None
        if (snapshot := view.snapshot) is not self._snapshot:
            self._snapshot = snapshot
            self._findings = [
                finding
                for key, finding in self._jumps
                if not key or (key in snapshot.workloads and not snapshot.ignored(key))
            ]
        return self._findings

    def _noted(self, hour: Statement) -> _Hour:
        scopes: list[Totals] = [hour.totals["cluster"], hour.totals["idle"], hour.totals["workload"]]
        names = [_CLUSTER] * len(scopes[0].names) + [_IDLE] * len(scopes[1].names) + scopes[2].names
        table = np.vstack([np.column_stack([each.amounts, each.table[:, _COLUMNS]]) for each in scopes])
        subjects, bills = np.fromiter(map(self._names.number, names), np.int32), table.astype(np.float32)
        return _Hour(subjects, bills[:, 0].copy(), packing.pack(bills))

    def _costs(self) -> Floats:
        costs = np.zeros((jumps.HOURS, len(self._names.keys)))
        used = np.zeros(costs.shape[1], bool)
        for number, bills in self._hours.items():
            used[bills.subjects] = True
            if number * HOUR >= self._watched_from:
                costs[number - self._hour, bills.subjects] = bills.amounts
        self._names.keep(np.flatnonzero(used).tolist())
        return np.where(costs > 0, costs, np.nan)

    def _search(self, cluster: str) -> Iterator[tuple[WorkloadKey | None, Finding]]:
        """Workloads that jump together with their cluster are one incident, and its alert names them."""
        rule, costs, together = self._rule, self._costs(), range(0)
        if (whole := self._names.numbers.get(_CLUSTER)) is None:
            return
        for jump in jumps.find(costs[:, [whole]], rule.cluster_ratio, rule):
            together = range(jump.hours - rule.after_hours, jump.hours + 1)
            now, before, day = self._bills(whole, costs, jump.usual)
            cause = _cause(now, before, "node") + self._payers(costs[-1], costs[-1 - 24 * day])
            yield None, self._finding({}, f"Cluster {cluster}", now.amount, jump, cause)
        found = {str(self._names.keys[jump.subject]): jump for jump in jumps.find(costs, rule.workload_ratio, rule)}
        for name, jump in sorted(found.items()):
            if name not in (_CLUSTER, _IDLE) and jump.hours not in together:
                key, (now, before, _) = WorkloadKey(*name.split("/", 2)), self._bills(jump.subject, costs, jump.usual)
                yield key, self._finding(about(key), name, now.amount, jump, _cause(now, before, "pod"))

    def _bills(self, subject: int, costs: Floats, usual: float) -> tuple[_Bill, _Bill, int]:
        """That of the last hour, that of the most usual earlier day, and how many days ago this was.

        A median can lie midway to a day that already has the jump, so that day is the dearest one not above it.
        """
        earlier = costs[-25::-24, subject][: jumps.DAYS]
        day = int(np.argmax(np.where(earlier <= usual, earlier, 0))) + 1
        hours = (self._hours[self._hour - 1], self._hours[self._hour - 1 - 24 * day])
        now, before = (_Bill(*_unpacked(hour.bills)[hour.subjects == subject][0].tolist()) for hour in hours)
        return now, before, day

    def _payers(self, now: Floats, before: Floats) -> str:
        rises = dict(zip(self._names.keys, (np.nan_to_num(now) - np.nan_to_num(before)).tolist(), strict=True))
        least = rises.pop(_CLUSTER) / 10
        top = heapq.nlargest(3, ((rise, name) for name, rise in rises.items() if name and rise > max(least, 0)))
        named = " and ".join(f"{name} (+{money_text(rise, self._currency)})" for rise, name in top)
        return f", mostly for {named}" if top else ""

    def _finding(self, subject: dict[str, str], name: str, cost: float, jump: jumps.Jump, cause: str) -> Finding:
        lasted = "at least " * (jump.hours == jumps.SPAN_HOURS) + counted(jump.hours, "hour")
        reason = (
            f"{name} costs {money_text(cost, self._currency)} an hour against a usual "
            f"{money_text(jump.usual, self._currency)}, and has been high for {lasted}: {cause}; "
            "undo that change unless it was meant."
        )
        values = {"per_hour": round(cost, 6), "usual_per_hour": round(jump.usual, 6)}
        return Finding("cost_jump", subject, self._rule.level(jump.urgent), reason, values)


@functools.lru_cache(maxsize=jumps.DAYS + 1)
def _unpacked(bills: Packed) -> Grid:
    return packing.unpack(bills, Grid)


def _first_node_sighting(snapshot: Snapshot) -> float:
    """Backfilled hours before it are billed for the nodes and pods that survived, so they look too cheap."""
    return min((version.first for life in snapshot.lives(Node) for version in life.versions), default=math.inf)


def _cause(now: _Bill, before: _Bill, unit: str) -> str:
    rise = now.amount - before.amount
    if now.volume_cost - before.volume_cost > rise / 2:
        return "it has more or larger volumes"
    if now.gpu_cost - before.gpu_cost > rise / 2:
        return "it holds more or dearer GPUs"
    if now.units > _TELLING * before.units:
        return f"it runs {round(now.units, 1):g} {unit}s in place of {round(before.units, 1):g}"
    grown = [
        f"{text(new * scale)} in place of {text(old * scale)}"
        for new, old, scale, text in (
            (now.cores, before.cores, 1000, cpu_text),
            (now.gib, before.gib, GIB, memory_text),
        )
        if new > _TELLING * old
    ]
    if not grown:
        return "its nodes are dearer"
    return f"its {unit}s {'request or use' if unit == 'pod' else 'have'} {' and '.join(grown)}"
