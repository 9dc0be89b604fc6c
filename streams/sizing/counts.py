"""Replica counts, at today's requests."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streams.events.sizing import HpaAdvice
from streams.sizing import crane
from streams.sizing.cases import Case
from streams.sizing.cycles import WEEK_HOURS, hour_of_week
from streams.sizing.evidence import Evidence
from streams.sizing.outlook import Demand
from streams.sizing.requests import INCOMPLETE, THIN
from streams.sizing.settings import MAX_REPLICAS, CraneSettings
from streams.sizing.subjects import Subject
from streams.sizing.weeks import Week
from streams.units import HOUR, counted, cpu_text
from streams.windows.samples import Floats

STATEFUL, CLAIM = "StatefulSet", "volume claim"
"""Reasons why a count can neither rise nor fall, as `capped_by` names them."""
_HPA_PERCENT = (30, 80)
# An HPA's maximum is for the day that history has not shown.
_HPA_RESERVE = 1.5
# Where one pod works this many times as hard as the average, total demand does not say how few pods would do.
_UNEVEN = 1.5


@dataclass(frozen=True, slots=True)
class Count:
    reason: str
    target: int | None = None
    uncapped: int | None = None
    capped_by: str | None = None
    needs: dict[str, float] = field(default_factory=dict)
    """By resource, what the requests of all pods must add up to for the count to hold."""
    schedule: list[int] | None = None
    hpa: HpaAdvice | None = None
    live_bounds: tuple[int, int] | None = None
    """None where there is no count to follow."""
    passing: bool = False
    """Whether it rests on the last hours, and so may change before the next fit."""

    def live(self, wanted: int) -> int | None:
        """With no target, only a shortage is worth a word."""
        if not self.live_bounds or (self.target is None and wanted <= self.live_bounds[0]):
            return None
        return min(max(wanted, self.live_bounds[0]), self.live_bounds[1])


class Bounds:
    """The least and the most replicas, each with its name. The most wins a conflict."""

    def __init__(self, subject: Subject, hold: str | None, cautious: bool) -> None:
        rules, hpa, current = subject.rules, subject.autoscaler, subject.replicas or 0
        floors, ceilings = [(rules.min_replicas or 1, "configured minimum")], [(MAX_REPLICAS, "largest count")]
        if rules.max_replicas:
            ceilings.append((rules.max_replicas, "configured maximum"))
        if hpa:
            floors.append((hpa.min_replicas, "HPA minReplicas"))
            ceilings.append((max(hpa.max_replicas or MAX_REPLICAS, 1), "HPA maxReplicas"))
        elif cautious and not (rules.min_replicas or rules.max_replicas) and (why := _fixed_by(subject)):
            floors.append((current, why))
            ceilings.append((current, why))
        if cautious and not (hpa or rules.min_replicas):
            floors += [(min(current, 2), "redundancy"), (min(current, subject.budget_replicas), "PodDisruptionBudget")]
        if hold:
            floors.append((current, hold))
        self.least, self._least_name = max(floors, key=lambda floor: floor[0])
        self.most, self._most_name = min(ceilings, key=lambda ceiling: ceiling[0])

    def apply(self, count: int) -> tuple[int, str | None]:
        bounded = min(max(count, self.least), self.most)
        if bounded == count:
            return count, None
        return bounded, self._most_name if max(count, self.least) > self.most else self._least_name


def _fixed_by(subject: Subject) -> str | None:
    """Usage does not show a StatefulSet's shards or votes, and a second pod would share a lone one's disk."""
    if subject.key.kind == "StatefulSet":
        return STATEFUL
    disk = any(volume.persistent_volume_claim or volume.inline_disk for volume in subject.spec.volumes)
    return CLAIM if disk and subject.replicas == 1 else None


def whole(pods: float) -> int:
    return max(math.ceil(pods - 1e-6), 1)


class _Need(NamedTuple):
    """What a strategy asks for, before any bound."""

    replicas: int
    totals: dict[str, float]
    least: int
    """What every hour and moment needs, however quiet."""
    least_hourly: int
    short: bool
    why: str


def count(evidence: Evidence, cpu_targets: dict[str, int], settings: CraneSettings) -> Count:
    """`cpu_targets` are the requests that the containers need at today's count."""
    case, subject, main, pool = evidence.case, evidence.case.subject, evidence.main, evidence.pool
    if why := _refusal(evidence) or (pool and crane.refusal(subject, settings, evidence.time)):
        return Count(f"No count is advised: {why}.", passing=bool(pool))
    assert case.demand and evidence.week and subject.replicas
    current, demand, week = subject.replicas, case.demand, evidence.week
    sustained = sum(evidence.facts[member.name].sustained_millicores for member in case.counted)
    passing = sustained > week.peak_millicores * demand.headroom.cpu_margin
    peak = sustained if passing else week.peak_millicores
    need = _by_crane(case, pool, settings) if pool else _by_forecast(evidence, demand, week, peak, cpu_targets)
    doubt = evidence.trouble or _blind_spot(evidence)
    bounds = Bounds(subject, THIN if main.cpu_thin else doubt and INCOMPLETE, cautious=not pool)
    if main.cpu_thin and not (need.short and bounds.most >= current):
        reason = f"History is thin ({evidence.span}, where 24 hours are needed), so nothing is cut."
        return Count(reason, live_bounds=(current, max(bounds.most, current)))

    target, capped_by = bounds.apply(need.replicas)
    schedule = hpa = None
    if not main.cpu_thin:
        hourly = _hourly(demand, week, sustained, main.last)
        schedule = np.minimum(np.maximum(hourly, max(bounds.least, need.least_hourly)), bounds.most if pool else target)
        if pool:
            hpa = crane.hpa(pool, need.replicas, demand.request_millicores, subject, settings)
        elif bounds.least < bounds.most and not doubt:
            hpa = _hpa(subject, demand, week, peak)
    return Count(
        _reason(evidence, target, need.why, capped_by, doubt),
        target,
        need.replicas,
        capped_by,
        need.totals,
        None if schedule is None else schedule.astype(int).tolist(),
        hpa,
        (bounds.apply(need.least)[0], bounds.most),
        passing or bool(doubt),
    )


def _by_crane(case: Case, pool: crane.Pool, settings: CraneSettings) -> _Need:
    totals, least = crane.needs(pool, settings), settings.default_min_replicas
    wanted = {name: whole(need / case.requested(name)) for name, need in totals.items() if case.requested(name)}
    replicas, resource = max(least, *wanted.values()), "memory" if wanted.get("memory", 0) > wanted["cpu"] else "CPU"
    why = f"Crane's formula calls for {counted(replicas, 'replica')} by {resource}"
    return _Need(replicas, totals, least, least, replicas > (case.subject.replicas or 0), why)


def _by_forecast(evidence: Evidence, demand: Demand, week: Week, peak: float, cpu_targets: dict[str, int]) -> _Need:
    """Fewer pods must still hold the memory, and the load on the busiest. Neither is a reason for more pods."""
    case, current, request = evidence.case, evidence.case.subject.replicas or 0, demand.request_millicores
    facts = [evidence.facts[member.name] for member in case.counted_for("memory")]
    holders = _memory_holders(evidence, demand)
    memory = sum(min(each.memory_total_bytes, holders * each.memory_peak_bytes) for each in facts)
    totals = {"cpu": peak * demand.headroom.cpu_margin, "memory": memory * demand.headroom.memory_margin}
    by_cpu = max(whole(totals["cpu"] / request), round(peak / demand.hpa_millicores))
    by_memory = min(current, whole(totals["memory"] / (case.requested("memory") or math.inf)))
    if starved := any(map(evidence.starved, evidence.members)):  # samples miss the peak that killed it
        by_memory = current
    busiest = 0 if case.subject.autoscaler else sum(cpu_targets.get(member.name, 0) for member in case.counted)
    by_busiest = min(current, whole(current * busiest / request))
    why = f"CPU demand is {week.predictability.level} and should peak at {cpu_text(peak)} in the coming week"
    if max(by_memory, by_busiest) > by_cpu:
        why += f", and {'its memory' if by_memory >= by_busiest else 'its busiest pod'} allows no fewer"
    usable = sum(member.short_above("cpu") for member in case.counted)
    short = peak > current * min(usable, demand.hpa_millicores * demand.headroom.cpu_margin)
    least = current if starved else by_busiest if evidence.main.skew > _UNEVEN else 1
    return _Need(max(by_cpu, by_memory, by_busiest), totals, least, max(least, by_memory), short, why)


def _memory_holders(evidence: Evidence, demand: Demand) -> float:
    """How many pods' worth of memory the workload needs.

    Pods that were added for a peak of CPU each brought their own. If that counted, they could never go again.
    """
    case, ran = evidence.case, evidence.pods_lately
    needs = [evidence.cpu[member.name] for member in case.counted]
    highest = sum(need.highest for need in needs) * (case.subject.replicas or 0) * demand.headroom.cpu_margin
    for_cpu = not case.subject.autoscaler and whole(highest / demand.request_millicores) >= ran
    return min(ran, needs[0].fewest_pods) if for_cpu else ran


def _refusal(evidence: Evidence) -> str | None:
    case, subject = evidence.case, evidence.case.subject
    causes = (
        (not subject.scalable, f"a {subject.key.kind} has no replica count to set"),
        (evidence.mistake, evidence.mistake),
        (subject.deleting, "it is being deleted"),
        (not subject.described, "only samples name it, so its requests are unknown; send its Pods or its controller"),
        (not subject.replicas, "it runs no replicas"),
        (not case.demand, "no CPU usage has been reported yet"),
        (not any("cpu" in member.requests for member in subject.members), "no container has a CPU request"),
        (not case.counted, "the container with the largest CPU request has no samples"),
    )
    return next((why for holds, why in causes if holds), None)


def _blind_spot(evidence: Evidence) -> str | None:
    first = evidence.case.subject.members[0]
    return None if "cpu" in first.requests else f"its first container, {first.name}, has no CPU request"


def _hourly(demand: Demand, week: Week, sustained: float, now: float) -> Floats:
    """The counts for the week's profile, which is lifted if the last hour ran well above it."""
    profile, hour = week.profile_millicores.astype(np.float64), hour_of_week(int(now // HOUR))
    usual, margin = max(profile[(hour - back) % WEEK_HOURS] for back in range(3)), demand.headroom.cpu_margin
    profile += sustained - usual if sustained > usual * margin else 0
    return np.maximum(
        np.ceil(profile * margin / demand.request_millicores - 1e-6), np.rint(profile / demand.hpa_millicores)
    )


def _hpa(subject: Subject, demand: Demand, week: Week, peak: float) -> HpaAdvice:
    """The utilisation leaves room for the jump that demand can make before new pods are Ready."""
    percent = int(100 / (max(week.surge, 1) * demand.headroom.cpu_margin) // 5 * 5)
    percent = min(max(percent, _HPA_PERCENT[0]), _HPA_PERCENT[1])
    per_pod, rules = demand.request_millicores * percent / 100, subject.rules
    least = max(whole(float(week.profile_millicores.min()) / demand.request_millicores), rules.min_replicas or 1)
    if not rules.min_replicas:
        least = max(least, Bounds(subject, None, True).least)
    most = min(max(whole(peak * _HPA_RESERVE / per_pod), least + 1), rules.max_replicas or MAX_REPLICAS)
    others = subject.autoscaler.other_metrics if subject.autoscaler else []
    return HpaAdvice(min_replicas=min(least, most), max_replicas=most, cpu_utilization=percent, other_metrics=others)


def _reason(evidence: Evidence, target: int, why: str, capped_by: str | None, doubt: str | None) -> str:
    subject, case = evidence.case.subject, evidence.case
    action = "Keep" if target == subject.replicas else f"Go from {subject.replicas} to"
    basis = f"{'only ' if evidence.main.cpu_thin else ''}{evidence.span}"
    size = cpu_text(case.requested("cpu"))
    parts = [f"{action} {counted(target, 'replica')} of {size}: on {basis} of history, {why}"]
    if capped_by:
        parts.append(f"nothing is cut while {doubt}" if capped_by == INCOMPLETE else f"bounded by {capped_by}")
    if left_out := [member.name for member in subject.members if member not in case.counted]:
        parts.append(f"left out for want of a CPU request or samples: {', '.join(left_out[:5])}")
    if subject.autoscaler:
        parts.append(f"the HPA {subject.autoscaler.name} owns the count, so there is no patch")
    return "; ".join(parts) + "."
