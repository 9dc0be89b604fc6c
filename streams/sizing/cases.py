"""Workloads joined to their series."""

import bisect
import math
from dataclasses import dataclass

from streams.sizing.outlook import MAX_LEAD_SLOTS, Demand
from streams.sizing.rules import HEADROOM
from streams.sizing.subjects import Member, Subject
from streams.sizing.usage import SLOT_SECONDS
from streams.units import MINUTE

FIRST_SAMPLE_SECONDS = 10 * MINUTE
"""A pod that has been Ready for this long should have sent a sample."""


@dataclass(frozen=True, slots=True)
class Case:
    subject: Subject
    series: dict[str, int]
    """Of the containers that have samples."""
    demand: Demand | None
    """None without CPU readings."""
    counted: tuple[Member, ...]
    """The containers that a count rests on: those with a CPU request and readings, the largest first."""

    def requested(self, resource: str) -> int:
        """By one pod's containers, as far as they count."""
        return sum(member.requests[resource] for member in self.counted_for(resource))

    def counted_for(self, resource: str) -> tuple[Member, ...]:
        if resource == "cpu":
            return self.counted
        return _largest_first([member for member in self.subject.members if member.name in self.series], resource)

    def group(self, resource: str) -> tuple[int, ...]:
        return tuple(self.series[member.name] for member in self.counted_for(resource))

    def pods_due(self, now: float) -> int:
        """How many pods should be sending samples."""
        ready = bisect.bisect_right(self.subject.ready_since, now - FIRST_SAMPLE_SECONDS)
        return min(ready, self.subject.replicas or 0)


def case(subject: Subject, series: dict[str, int], with_cpu: set[str]) -> Case:
    requesting = _largest_first(list(subject.members), "cpu")
    counted = tuple(member for member in requesting if member.name in with_cpu and requesting[0].name in with_cpu)
    group = tuple(series[m.name] for m in counted or subject.members if m.name in with_cpu)
    if not group:
        return Case(subject, series, None, ())
    request = sum(member.requests["cpu"] for member in counted)
    percent = subject.autoscaler and subject.autoscaler.utilization.get(("cpu", ""))
    # The count for a slot comes out a minute before the slot starts.
    lead = min(max(math.ceil((subject.startup_seconds - MINUTE) / SLOT_SECONDS), 0), MAX_LEAD_SLOTS)
    pods = min(len(subject.ready_since), subject.replicas or 0)
    since = int(subject.ready_since[pods - 1] // SLOT_SECONDS) + 1 if pods > 1 else 0
    aim = request * percent / 100 if request and percent else math.inf
    demand = Demand(group, HEADROOM[subject.rules.profile], lead, request, aim, max(pods, 1), since)
    return Case(subject, series, demand, counted)


def _largest_first(members: list[Member], resource: str) -> tuple[Member, ...]:
    return tuple(sorted((m for m in members if resource in m.requests), key=lambda m: -m.requests[resource]))
