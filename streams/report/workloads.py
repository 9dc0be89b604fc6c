"""A workload's two messages, read as one answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from streams.events.base import Amount, WorkloadRef
from streams.events.sizing import ContainerAdvice, Replicas, Resources

Verdict = Literal["grow", "shrink", "keep", "no advice"]


@dataclass(frozen=True)
class Workload:
    """`target`s each assume that the other stays as it is, so people are shown what the two patches do together."""

    ref: WorkloadRef
    replicas: Replicas | None = None
    resources: Resources | None = None

    @property
    def messages(self) -> list[Replicas | Resources]:
        return [message for message in (self.replicas, self.resources) if message]

    @property
    def containers(self) -> list[ContainerAdvice]:
        return self.resources.containers if self.resources else []

    @property
    def patched(self) -> bool:
        return any(message.patch for message in self.messages)

    @property
    def count(self) -> int | None:
        return self.replicas.current if self.replicas else self.resources.replicas if self.resources else None

    @property
    def patched_count(self) -> int | None:
        match self.replicas:
            case Replicas(patch={"spec": {"replicas": int(count)}}):
                return count
        return self.count

    @property
    def torn(self) -> bool:
        """The two messages come on two topics, so for a moment one can be newer, and the pair unsafe."""
        allowed_for = self.resources.patched_replicas if self.resources and self.resources.patch else None
        return allowed_for not in (None, self.patched_count)

    @property
    def count_note(self) -> str:
        """What the count alone does not show."""
        advice = self.replicas
        capped = advice and (advice.uncapped_target or 0) > (advice.target or 0)
        notes = [
            "HPA" if advice and advice.autoscaler else "",
            f"needs {advice.uncapped_target}" if advice and capped else "",
        ]
        return ", ".join(filter(None, notes))

    @cached_property
    def request(self) -> Amount:
        """One pod's."""
        return _total([container.current for container in self.containers])

    @cached_property
    def patched_request(self) -> Amount:
        return _total([_patched(container) for container in self.containers])

    @cached_property
    def growth(self) -> tuple[int, int]:
        """What the patches add to the requests of all pods together, in millicores and in bytes."""
        before, after = (1 if count is None else count for count in (self.count, self.patched_count))
        now, then = self.request, self.patched_request
        return (
            after * (then.cpu_millicores or 0) - before * (now.cpu_millicores or 0),
            after * (then.memory_bytes or 0) - before * (now.memory_bytes or 0),
        )

    @cached_property
    def verdict(self) -> Verdict:
        """Memory runs out pod by pod, so more of it for each is growth whatever the count."""
        if self.patched:
            hungrier = (self.patched_request.memory_bytes or 0) > (self.request.memory_bytes or 0)
            return "grow" if hungrier or max(self.growth) > 0 else "shrink"
        advised = (self.replicas and self.replicas.target is not None) or any(c.target for c in self.containers)
        return "keep" if advised else "no advice"

    @cached_property
    def row(self) -> tuple[Any, ...]:
        """For a table: namespace, kind, name, verdict, note, then count, millicores and bytes, each now and patched."""
        now, then = self.request, self.patched_request
        return (
            *(self.ref.namespace, self.ref.kind, self.ref.name, self.verdict, self.count_note),
            *(self.count, self.patched_count),
            *(now.cpu_millicores, then.cpu_millicores, now.memory_bytes, then.memory_bytes),
        )


def _patched(container: ContainerAdvice) -> Amount:
    now, patched = container.current, container.patched
    if patched is None:
        return now
    return Amount(
        cpu_millicores=patched.cpu_millicores or now.cpu_millicores,
        memory_bytes=patched.memory_bytes or now.memory_bytes,
    )


def _total(amounts: list[Amount]) -> Amount:
    if len(amounts) == 1:
        return amounts[0]
    return Amount(
        cpu_millicores=sum(amount.cpu_millicores or 0 for amount in amounts) or None,
        memory_bytes=sum(amount.memory_bytes or 0 for amount in amounts) or None,
    )
