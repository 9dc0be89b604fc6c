"""What each way of sizing would have bought, and what it would have left unserved."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass
from typing import Any, Literal

import numpy as np

from streams.backtest.days import DAY_MINUTES, WorkloadDay, days, span_minutes
from streams.backtest.hpa import Hpa
from streams.cluster.snapshot import WorkloadKey
from streams.decoding.batch import Batch
from streams.events.base import Amount
from streams.settings import Settings
from streams.sizing.subjects import NOT_SCALABLE
from streams.windows.samples import Floats

Measure = Literal["live", "weekly", "cpu", "memory"]
Policy = Literal["current", "kubetide", "hpa", "crane", "vpa"]
MEASURES: dict[Measure, str] = {
    "live": "Live replicas",
    "weekly": "Weekly replicas",
    "cpu": "CPU requests",
    "memory": "Memory requests",
}
TRACE_MINUTES = 15
_WEEK_DAYS = 7


@dataclass(slots=True)
class Tally:
    """Sums over time, in millicores or bytes."""

    demand: float = 0
    bought: float = 0
    unserved: float = 0
    changes: int = 0
    days: float = 0
    """Workload-days for counts, and container-days for requests."""
    overruns: int = 0
    """Those of the days on which demand passed the supply."""

    def add(self, demand: Floats, supply: Floats) -> None:
        known = ~np.isnan(demand)
        self.demand += float(demand[known].sum())
        self.bought += float(supply[known].sum())
        self.unserved += float(np.maximum(demand - supply, 0)[known].sum())

    def figures(self, measure: Measure) -> dict[str, Any]:
        return {
            "capacity": round(self.bought / self.demand, 4) if self.demand else None,
            "unserved": round(self.unserved / self.demand, 6) if self.demand else None,
            "memory_overruns": self.overruns if measure == "memory" else None,
            "changes_per_day": round(self.changes / self.days, 2),
            "days": round(self.days, 2),
        }


Tallies = dict[tuple[Measure, Policy], Tally]


class Score:
    """One workload's."""

    def __init__(self, cluster: str, key: WorkloadKey, hpa_utilization: float) -> None:
        self.cluster, self.key = cluster, key
        self.tallies: Tallies = defaultdict(Tally)
        self.traces: defaultdict[str, dict[int, Floats]] = defaultdict(dict)
        """For a plot: by name and first minute of the day, the peak millicores of each quarter of an hour."""
        self._utilization = hpa_utilization
        self._hpa: Hpa | None = None
        self._weekly: defaultdict[Policy, deque[tuple[int, float]]] = defaultdict(lambda: deque(maxlen=_WEEK_DAYS))
        self._last: dict[tuple[Measure, Policy, str], float] = {}

    def add(self, start_minute: int, day: WorkloadDay) -> None:
        self._add_counts(start_minute, day)
        for own, upstream in zip(day.own.resources.containers, day.upstream.resources.containers, strict=True):
            if not (used := day.used.get(own.name)):
                continue
            policies: dict[Policy, Amount | None] = {
                "current": own.current,
                "kubetide": own.target,
                "vpa": upstream.target,
            }
            cpu, memory = (_requests(policies, own.current, field) for field in ("cpu_millicores", "memory_bytes"))
            for policy, request in cpu.items() if used.read.any() else ():
                self.tallies["cpu", policy].add(used.cpu_millicores, request * used.pods)
                self._count_changes("cpu", policy, own.name, np.array([request]), 1)
            for policy, request in memory.items() if used.memory_peak_bytes else ():
                pods = max(used.pods.max(), 1)
                self.tallies["memory", policy].add(
                    np.array([used.memory_peak_bytes * pods]), np.array([request * pods])
                )
                self.tallies["memory", policy].overruns += int(used.memory_peak_bytes > request)
                self._count_changes("memory", policy, own.name, np.array([request]), 1)

    def _add_counts(self, start_minute: int, day: WorkloadDay) -> None:
        advice, containers = day.own.replicas, day.own.resources.containers
        counted = [each for each in containers if each.current.cpu_millicores and each.name in day.used]
        if not (advice.current and counted and day.own.resources.demand) or advice.workload.kind in NOT_SCALABLE:
            return
        request, used = sum(each.current.cpu_millicores or 0 for each in counted), [day.used[c.name] for c in counted]
        # Advice cannot answer a reading before it comes, so only minutes with a reading are scored.
        read = np.any([each.read for each in used], axis=0)
        if not read.any():
            return
        demand = np.where(read, np.nansum([each.cpu_millicores for each in used], axis=0), np.nan)
        minutes, current, live = np.array(day.counts, np.float64).T
        standing = np.searchsorted(minutes, np.arange(DAY_MINUTES), side="right") - 1
        self._hpa = self._hpa or Hpa(advice.current, self._utilization)
        counts: dict[Policy, Floats] = {"current": current[standing], "kubetide": live[standing]}
        counts["hpa"] = self._hpa.counts(start_minute, demand, request)
        share = float(read.reshape(24, 60).any(axis=1).mean())
        self.traces["demand"][start_minute] = np.fmax.reduce(demand.reshape(-1, TRACE_MINUTES), axis=1)
        for policy, count in counts.items():
            self.tallies["live", policy].add(demand, count * request)
            self._count_changes("live", policy, "", count, share)
            self.traces[policy][start_minute] = count.reshape(-1, TRACE_MINUTES).max(axis=1) * request
        targets: dict[Policy, int | None] = {
            "current": None,
            "kubetide": advice.target,
            "crane": day.upstream.replicas.target,
        }
        for policy, target in targets.items():
            self._weekly[policy].append((start_minute, (target or advice.current) * request))
            for set_at, supply in self._weekly[policy]:
                if start_minute - set_at < _WEEK_DAYS * DAY_MINUTES:
                    self.tallies["weekly", policy].add(demand, np.full(DAY_MINUTES, supply))
            self._count_changes("weekly", policy, "", np.array([target or advice.current], np.float64), 1)

    def _count_changes(self, measure: Measure, policy: Policy, part: str, values: Floats, days: float) -> None:
        tally, before = self.tallies[measure, policy], self._last.get((measure, policy, part), values[0])
        tally.changes += int(np.count_nonzero(np.diff(values, prepend=before)))
        tally.days += days
        self._last[measure, policy, part] = values[-1]


def _requests(policies: dict[Policy, Amount | None], current: Amount, field: str) -> dict[Policy, float]:
    """Where a policy has no advice, today's request stays. With none of either, it has no figure."""
    found = {policy: getattr(amount, field, None) or getattr(current, field) for policy, amount in policies.items()}
    return {policy: float(request) for policy, request in found.items() if request}


def warm_up_days(batch: Batch, wanted: int | None) -> int:
    """Unless told, a week, or half of a shorter history."""
    first, last = span_minutes(batch)
    return wanted or min(max((last + 60 - first) // DAY_MINUTES // 2, 1), _WEEK_DAYS)


def score(
    batch: Batch, settings: Settings, warm_up: int, hpa_utilization: float, progress: Callable[[int], None]
) -> list[Score]:
    scores: dict[WorkloadKey, Score] = {}
    for day in days(batch, settings, warm_up, progress):
        for key, found in day.workloads.items():
            scores.setdefault(key, Score(batch.cluster, key, hpa_utilization)).add(day.start_minute, found)
    return [scores[key] for key in sorted(scores) if scores[key].tallies]


def total(scores: Iterable[Score]) -> Tallies:
    """Plain sums, so that each workload weighs as much as it uses. In the order of `MEASURES`."""
    lines: defaultdict[tuple[Measure, Policy], list[tuple[Any, ...]]] = defaultdict(list)
    for each in scores:
        for name, tally in each.tallies.items():
            lines[name].append(astuple(tally))
    order = sorted(lines, key=lambda name: (list(MEASURES).index(name[0]), name[1] != "current", name[1] != "kubetide"))
    return {name: Tally(*map(sum, zip(*lines[name], strict=True))) for name in order}
