"""One workload's two messages, from its evidence."""

import functools
from datetime import datetime
from typing import Any, NamedTuple

from streams.cluster.quantities import Amounts
from streams.events.base import Amount, WorkloadRef, message_id, moment
from streams.events.sizing import Basis, ContainerAdvice, Replicas, Resources
from streams.sizing import counts, requests, updater
from streams.sizing.charts import Charts
from streams.sizing.counts import Count
from streams.sizing.evidence import Evidence
from streams.sizing.facts import Facts
from streams.sizing.patches import Patches, patches
from streams.sizing.requests import Sizes
from streams.sizing.settings import CraneSettings
from streams.sizing.subjects import Member, Subject
from streams.units import HOUR, counted


class Validity(NamedTuple):
    """Messages expire on the clock's period boundaries, so that one renewal just before each suffices for all."""

    period_seconds: int
    periods: int

    def stamp(self, time: float) -> dict[str, Any]:
        until = (time // self.period_seconds + 1 + self.periods) * self.period_seconds
        return {"time": moment(time), "valid_until": moment(until)}


REPLICAS_VALIDITY, RESOURCES_VALIDITY = Validity(HOUR, 1), Validity(6 * HOUR, 3)


class Answer(NamedTuple):
    replicas: Replicas
    resources: Resources
    counts: Count


def answer(
    cluster: str, evidence: Evidence, live: int, charts: Charts, crane: CraneSettings, upstream_requests: bool
) -> Answer:
    case, subject = evidence.case, evidence.case.subject
    sizes = requests.sizes(evidence, upstream_requests)
    cpu_needs = {name: estimate.target.get("cpu", 0) for name, estimate in evidence.estimates.items()}
    count = counts.count(evidence, {} if upstream_requests else cpu_needs, crane)
    both = patches(evidence, count, sizes, upstream_requests)
    week = None if evidence.main.cpu_thin else evidence.week
    common: dict[str, Any] = {
        "cluster": cluster,
        "workload": WorkloadRef(**subject.key._asdict()),
        "profile": subject.rules.profile,
        "predictability": week.predictability if week else None,
    }
    name = message_id(cluster, *subject.key)
    replicas = Replicas(
        id=f"replicas/{name}",
        reason=_count_reason(subject, count, both),
        current=subject.replicas,
        target=count.target,
        uncapped_target=count.uncapped,
        live_target=count.live(live),
        schedule=count.schedule,
        capped_by=count.capped_by,
        patch=both.for_replicas,
        autoscaler=subject.autoscaler.name if subject.autoscaler else None,
        suggested_hpa=count.hpa,
        history=_basis(evidence.main),
        **common,
        **REPLICAS_VALIDITY.stamp(evidence.time),
    )
    resources = Resources(
        id=f"resources/{name}",
        reason=requests.reason(evidence, sizes, both.replicas, both.requests),
        containers=[
            _container(evidence, member, sizes, both, charts, upstream_requests) for member in evidence.members
        ],
        patch=both.for_resources,
        replicas=subject.replicas,
        patched_replicas=both.replicas,
        updates=updater.updates(subject, sizes.advice, evidence.time),
        demand=charts.demand(case.demand, week) if case.demand else None,
        **common,
        **RESOURCES_VALIDITY.stamp(evidence.time),
    )
    return Answer(replicas, resources, count)


def _count_reason(subject: Subject, count: Count, both: Patches) -> str:
    if subject.autoscaler or count.target in (None, both.replicas):
        return count.reason
    if both.enlarged:
        note = f"the patches run {counted(both.replicas or 0, 'larger pod')} instead"
    elif both.for_replicas:
        note = f"the patch sets {both.replicas}"
    else:
        note = "so slight or so recent a change gets no patch"
    return f"{count.reason.removesuffix('.')}; {note}."


def _container(
    evidence: Evidence, member: Member, sizes: Sizes, both: Patches, charts: Charts, upstream: bool
) -> ContainerAdvice:
    name, facts, advice = member.name, evidence.facts[member.name], sizes.advice.get(member.name)
    return ContainerAdvice(
        name=name,
        position=member.position,
        current=_amount(member.requests),
        target=_amount(advice.target) if advice else None,
        uncapped_target=_amount(sizes.uncapped[name]) if advice else None,
        lower_bound=_amount(advice.lower) if advice else None,
        upper_bound=_amount(advice.upper) if advice else None,
        capped_by=" and ".join(dict.fromkeys(sizes.causes.get(name, {}).values())) or None,
        history=_basis(facts),
        limits=_amount(member.limits),
        target_limits=_amount(requests.limits(evidence, member, advice.target, upstream)) if advice else None,
        patched=_amount(both.requests[name]) if name in both.requests else None,
        memory_peak_bytes=int(facts.memory_peak_bytes) or None,
        memory_peak_time=_moment(facts.memory_peak_bytes and facts.memory_peak_time),
        startup_cpu_millicores=int(facts.startup_millicores) or None,
        oom_kills=len(member.kills),
        last_oom_kill=_moment(member.kills[-1].time if member.kills else 0),
        usage=charts.usage(facts.series) if facts.last else None,
    )


def _amount(amounts: Amounts) -> Amount:
    return _shared_amount(amounts.get("cpu"), amounts.get("memory"))


@functools.lru_cache(maxsize=16_384)
def _shared_amount(cpu: int | None, memory: int | None) -> Amount:
    return Amount(cpu_millicores=cpu, memory_bytes=memory)


def _basis(facts: Facts) -> Basis:
    return Basis(
        since=_moment(facts.since), samples=facts.samples, thin=facts.cpu_thin if facts.samples else facts.memory_thin
    )


def _moment(time: float) -> datetime | None:
    return moment(time) if time else None
