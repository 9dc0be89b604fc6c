"""The default strategy for requests: what each container needs, before any cap."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streams.cluster.quantities import Amounts
from streams.sizing.facts import Facts
from streams.sizing.levels import Distribution
from streams.sizing.rules import HEADROOM, Headroom
from streams.sizing.subjects import Member, Subject
from streams.sizing.usage import SLOT_SECONDS, SLOTS_PER_DAY, Usage
from streams.units import DAY, MIB
from streams.windows.samples import Floats
from streams.windows.sums import Grid

RELEASE_SECONDS = 2 * DAY
"""For this long a new image is also judged on its own, until its readings outweigh the old one's."""
BUMP_SECONDS = 7 * DAY
_LEAST = {"cpu": 10, "memory": 32 * MIB}
_CELLS_AT_ONCE = 32_000
# Passing a memory limit kills, so a limit keeps more headroom than a request.
LIMIT_MARGIN = 1.2


class Estimate(NamedTuple):
    """Each has the same resources: those with something to go by."""

    target: Amounts
    lower: Amounts
    upper: Amounts


class Basis(NamedTuple):
    series: int
    per_pod: bool
    """Whether the count follows the load. If not, today's pods must carry the demand of the past."""
    headroom: Headroom


class CpuLevel(NamedTuple):
    """Millicores with no margin, for one pod or for all, as the `Basis` says."""

    need: float = 0
    median: float = 0
    peak: float = 0
    highest: float = 0
    """Unlike `peak`, it does not fade."""
    pods: float = 1
    """How many pods were usual."""
    fewest_pods: float = math.inf
    """The fewest that did for a whole day."""


def basis(subject: Subject, series: int) -> Basis:
    per_pod = bool(subject.autoscaler) or not subject.scalable or not subject.described
    return Basis(series, per_pod, HEADROOM[subject.rules.profile])


def cpu_levels(usage: Usage, bases: Sequence[Basis]) -> dict[Basis, CpuLevel]:
    levels: dict[Basis, CpuLevel] = {}
    span = usage.fit_span
    size = _CELLS_AT_ONCE // (span[1] - span[0])
    for at in range(0, len(bases), size):
        some = bases[at : at + size]
        series = np.array([each.series for each in some])
        cpu, pods = usage.cpu.read(series, *span), usage.pods.read(series, *span)
        shared = np.where(np.array([each.per_pod for each in some])[:, None], np.maximum(pods, 1), np.float32(1))
        found = Distribution(cpu / shared, half_life_days=3)
        cheapest = found.cheapest(np.array([each.headroom.request_price for each in some]), negligible=0.003)
        cheapest *= [each.headroom.burst_margin / each.headroom.cpu_margin for each in some]
        usual_pods = np.maximum(pods.sum(axis=1, dtype=np.float64) / np.maximum(np.count_nonzero(pods, axis=1), 1), 1)
        median = found.quantile(0.5)
        columns = [
            np.maximum(cheapest, median),
            median,
            found.quantile(0.999),
            found.quantile(1),
            usual_pods,
            _fewest(pods),
        ]
        levels |= {each: CpuLevel(*line) for each, line in zip(some, np.array(columns).T.tolist(), strict=True)}
    return levels


def _fewest(pods: Grid) -> Floats:
    count = pods.shape[1] // SLOTS_PER_DAY
    days = pods[:, pods.shape[1] - count * SLOTS_PER_DAY :].reshape(len(pods), count, SLOTS_PER_DAY)
    whole = np.count_nonzero(days, axis=2) >= 0.9 * SLOTS_PER_DAY
    return np.asarray(np.min(days.max(axis=2), axis=1, where=whole, initial=math.inf), np.float64)


class CpuNeed(NamedTuple):
    """Millicores for the busiest pod, with no margin."""

    need: float
    median: float
    peak: float
    lasting: float
    """The most that lasted a quarter of an hour in the last day."""
    highest: float
    """Of the whole history."""
    passing: bool
    """Whether it rests on the last hours, and so may change before the next fit."""
    fewest_pods: float
    """The fewest that did for a whole day; infinite if unknown."""


def cpu_need(subject: Subject, member: Member, facts: Facts, level: CpuLevel, usage: Usage) -> CpuNeed:
    _, per_pod, headroom = basis(subject, facts.series)
    # Pods that send no samples take none of the demand that the others show.
    pods = 1 if per_pod else max(min(subject.replicas or facts.pods, facts.pods), 1)
    need = level.need / pods
    if pods > level.pods:  # what each pod burns whatever its load does not spread over more of them
        need = max(need, min(level.need / level.pods, facts.sustained_pod_millicores))
    sustained = facts.sustained_pod_millicores if per_pod else facts.sustained_millicores / pods
    released = facts.last - RELEASE_SECONDS < member.released <= facts.last
    passing = released or sustained > need * headroom.cpu_margin
    if passing:
        need = max(need, sustained)
    if released:
        need = max(need, _since_release(member, facts, usage))
    lasting = facts.lasting_pod_millicores if per_pod else facts.lasting_millicores / pods
    amounts = need, level.median / pods, max(level.peak / pods, need), lasting, max(level.highest / pods, lasting, need)
    need, median, peak, lasting, highest = (facts.skew * amount for amount in amounts)
    return CpuNeed(need, median, peak, lasting, highest, passing, level.fewest_pods)


def _since_release(member: Member, facts: Facts, usage: Usage) -> float:
    start = max(int(member.released // SLOT_SECONDS) + 1, usage.fit_span[0])
    cpu = usage.pod_cpu(facts.series, start, int(facts.last // SLOT_SECONDS) + 1)
    known = cpu[~np.isnan(cpu)]
    return float(np.quantile(known, 0.9)) if len(known) else 0


def estimate(member: Member, facts: Facts, cpu: CpuNeed, headroom: Headroom, now: float) -> Estimate:
    """`member` has only the kills that are within the history."""
    if not (facts.last or member.kills):
        return Estimate({}, {}, {})
    wanted: dict[str, tuple[float, float, float]] = {}
    if facts.samples:
        need = cpu.need * headroom.cpu_margin
        wanted["cpu"] = need, min(cpu.median, cpu.need), max(cpu.peak * headroom.cpu_margin, 1.5 * need)
    if facts.memory_peak_bytes or any(kill.request_bytes for kill in member.kills):
        need = _memory_need(member, facts, headroom, now)
        wanted["memory"] = need, max(need / headroom.memory_margin, facts.memory_peak_bytes), 1.5 * need
    target, lower, upper = (
        {name: rounded(name, max(values[place], _LEAST[name])) for name, values in wanted.items()} for place in range(3)
    )
    return Estimate(target, lower, upper)


def _memory_need(member: Member, facts: Facts, headroom: Headroom, now: float) -> float:
    need = max(
        facts.memory_peak_bytes * headroom.outlier_margin, facts.memory_usual_peak_bytes * headroom.memory_margin
    )
    if limit := member.limits.get("memory"):
        need = max(need, facts.memory_peak_bytes * LIMIT_MARGIN * min(member.requests.get("memory", limit) / limit, 1))
    for kill in member.kills:
        # With no limit, it was the node that ran out, and the container had used at least its request.
        died_at = kill.limit_bytes or max(kill.request_bytes, facts.memory_peak_bytes)
        need = max(need, oom_bump(died_at) if now - kill.time < BUMP_SECONDS else died_at)
    return need


def oom_bump(used_bytes: float) -> float:
    return max(1.2 * used_bytes, used_bytes + 100 * MIB)


def rounded(resource: str, amount: float) -> int:
    """Up to a number that a person would write: 120m, 750m, 1.2 cores; 288Mi, 1536Mi."""
    if resource == "memory":
        step = max(2 ** (int(amount).bit_length() - 5), 4 * MIB)
    else:
        decade = 10 ** max(len(str(int(amount))) - 1, 1)
        step = max(decade // (10 if amount < 5 * decade else 4), 5)
    return int(math.ceil(amount / step - 1e-9) * step)
