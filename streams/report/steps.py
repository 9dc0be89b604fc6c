"""What to do first, and what it saves."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from streams.events.placement import Eviction, Replacement
from streams.report import words
from streams.report.clusters import Cluster
from streams.report.workloads import Verdict
from streams.units import counted

_NAMED = 3


class Step(NamedTuple):
    section: Literal["alerts", "scale-up", "workloads", "drains"]
    """Where the details are."""
    text: str
    effect: str = ""
    """On the bill."""


def headline(cluster: Cluster) -> str | None:
    if not (savings := cluster.savings) or not savings.cost_per_hour:
        return None
    today, saving = words.monthly(savings.cost_per_hour, savings.currency), savings.saving_per_hour
    amount = ("about " if savings.estimated else "") + words.monthly(abs(saving), savings.currency)
    if saving > 0:
        return f"Save {amount} a month: {saving / savings.cost_per_hour:.0%} of the {today} that the nodes cost."
    if saving < 0:
        return f"The workloads need {amount} a month on top of the {today} that the nodes cost."
    return savings.reason


def steps(cluster: Cluster) -> list[Step]:
    """What is failing comes before what saves money."""
    return [*_urgent(cluster), *_resize(cluster, "grow"), *_drain(cluster), *_resize(cluster, "shrink")]


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")


def _effect(saving_per_hour: float, currency: str) -> str:
    verb = "saves" if saving_per_hour > 0 else "costs"
    return f"{verb} {words.monthly(abs(saving_per_hour), currency)} a month" if abs(saving_per_hour) > 1e-9 else ""


def _urgent(cluster: Cluster) -> Iterator[Step]:
    if critical := [alert.name for alert in cluster.firing if alert.severity == "critical"]:
        yield Step("alerts", f"See to {counted(len(critical), 'critical alert')}: {_some(sorted(set(critical)))}")
    if (plan := cluster.scale_up) and (count := sum(each.count for each in plan.nodes)):
        groups = _some(list(dict.fromkeys(each.group for each in plan.nodes)))
        text = f"Add {counted(count, 'node')} to {groups} for {counted(plan.pods_placed, 'pending pod')}"
        yield Step("scale-up", text, _effect(-plan.cost_per_hour, plan.currency))
    if plan and plan.unschedulable:
        names = list(dict.fromkeys(pod.workload or f"{pod.namespace}/{pod.name}" for pod in plan.unschedulable))
        yield Step("scale-up", f"Fix {counted(plan.unschedulable_count, 'pod')} that no node can take: {_some(names)}")


def _downtime(plans: Iterable[Eviction | Replacement]) -> str:
    count = sum(move.only_replica for plan in plans for move in plan.pods)
    return f" (downtime for {counted(count, 'workload')})" if count else ""


def _drain(cluster: Cluster) -> Iterator[Step]:
    if free := [eviction for eviction in cluster.evictions if not eviction.blocked_by]:
        text = f"Drain {counted(len(free), 'node')}: {_some([eviction.node for eviction in free])}{_downtime(free)}"
        yield Step("drains", text, _effect(sum(eviction.saving_per_hour for eviction in free), free[0].currency))
    elif dearest := next((it for it in cluster.evictions if it.blocked_by and it.blocked_by.rule != "no-room"), None):
        # Blocked nodes may need the same room, so their savings do not add up.
        saving = words.monthly(dearest.saving_per_hour, dearest.currency)
        yield Step("drains", f"See what blocks the drain of {dearest.node}, which costs {saving} a month")
    if swaps := cluster.all(Replacement):
        names = [node for swap in swaps for node in swap.remove]
        text = f"Replace {counted(len(names), 'node')} with cheaper capacity: {_some(names)}{_downtime(swaps)}"
        yield Step("drains", text, _effect(sum(swap.saving_per_hour for swap in swaps), swaps[0].currency))


def _resize(cluster: Cluster, verdict: Verdict) -> Iterator[Step]:
    if not (chosen := cluster.ranked(verdict)):
        return
    savings = cluster.savings
    names = _some([f"{workload.ref.namespace}/{workload.ref.name}" for workload in chosen])
    if verdict == "grow":
        yield Step("workloads", f"Grow {counted(len(chosen), 'workload')}: {names}")
        return
    saving = savings.after_repacking_per_hour - savings.after_sizing_per_hour if savings else 0
    effect = _effect(saving, savings.currency) if savings and saving > 0 else ""
    then = ", then drain again" if effect else ""
    yield Step("workloads", f"Shrink {counted(len(chosen), 'workload')}{then}: {names}", effect)
