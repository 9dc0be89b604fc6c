"""Everything that one workload's advice rests on."""

import math
from dataclasses import dataclass
from functools import cached_property

from streams.sizing.cases import Case
from streams.sizing.crane import Pool
from streams.sizing.estimates import BUMP_SECONDS, CpuNeed, Estimate
from streams.sizing.facts import Facts
from streams.sizing.subjects import Member
from streams.sizing.weeks import Week
from streams.units import DAY, MINUTE, counted, duration_text

# Readings of this many times the largest node cannot be put down to a node that has not been seen.
_IMPOSSIBLE = 10
# With no node to compare with, only a first day that is this far above the request is doubted. Later, real demand that
# has grown can look the same.
_UNLIKELY, _LARGE_NODE_MILLICORES = 100, 50_000


@dataclass(frozen=True)
class Evidence:
    case: Case
    time: float
    """Of the workload's newest event."""
    members: tuple[Member, ...]
    """With only the kills that are within the history."""
    facts: dict[str, Facts]
    cpu: dict[str, CpuNeed]
    estimates: dict[str, Estimate]
    week: Week | None
    pool: Pool | None
    """Under Crane's strategy."""

    @cached_property
    def main(self) -> Facts:
        """Of the container that says most about the workload."""
        demand, facts = self.case.demand, self.facts.values()
        mains = [each for each in facts if each.series == demand.series[0]] if demand else facts
        return max(mains, key=lambda each: each.last, default=Facts())

    @property
    def mistake(self) -> str | None:
        """What is wrong with its annotations or samples, so that no advice is given."""
        subject = self.case.subject
        if not subject.mistake and any(map(self._implausible, self.members)):
            return "its CPU samples are implausibly high, so they may be in millicores; send cores, or 250m"
        return subject.mistake

    def _implausible(self, member: Member) -> bool:
        facts, request = self.facts[member.name], member.requests.get("cpu", math.inf)
        if rooms := self.case.subject.rooms:
            used = max(facts.sustained_pod_millicores, facts.lasting_pod_millicores)
            return used > _IMPOSSIBLE * max(millicores for millicores, _ in rooms)
        return facts.cpu_thin and facts.sustained_pod_millicores > max(_UNLIKELY * request, _LARGE_NODE_MILLICORES)

    @cached_property
    def trouble(self) -> str | None:
        """Why usage may understate what the workload needs, so that nothing is cut."""
        subject, due = self.case.subject, self.case.pods_due(self.main.last)
        waiting = subject.scalable and subject.pods and subject.replicas
        if waiting and 2 * len(subject.ready_since) < min(subject.replicas or 0, len(subject.pods)):
            return f"only {len(subject.ready_since)} of {counted(len(subject.pods), 'pod')} are Ready"
        if subject.scalable and self.case.demand and self.main.pods < due:
            return f"only {self.main.pods} of {counted(due, 'Ready pod')} send samples"
        return None

    @property
    def pods_lately(self) -> float:
        """Today's count, or a higher one that a cut ended within a day: what fewer pods hold has yet to show."""
        subject = self.case.subject
        return max(subject.replicas or 0, 0 if subject.autoscaler else self.main.lasting_pods)

    def starved(self, member: Member) -> bool:
        """Whether it was lately OOM-killed, and has been given no more memory since."""
        now = member.requests.get("memory", 0), member.limits.get("memory", 0)
        return any(
            self.time - kill.time < BUMP_SECONDS and now[0] <= kill.request_bytes and now[1] <= kill.limit_bytes
            for kill in member.kills
        )

    @property
    def span(self) -> str:
        main = self.main
        seconds = main.last - (main.since or main.memory_since) + MINUTE
        patchy = seconds > DAY and (main.cpu_thin if main.samples else main.memory_thin)
        return f"{'scraps of ' if patchy else ''}{duration_text(seconds)}"
