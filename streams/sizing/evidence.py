"""Everything that one workload's advice rests on."""

from dataclasses import dataclass
from functools import cached_property

from streams.sizing.cases import Case
from streams.sizing.crane import Pool
from streams.sizing.estimates import CpuNeed, Estimate
from streams.sizing.facts import Facts
from streams.sizing.subjects import Member
from streams.sizing.weeks import Week
from streams.units import MINUTE, counted, duration_text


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
    def span(self) -> str:
        return duration_text(self.main.last - (self.main.since or self.main.memory_since) + MINUTE)
