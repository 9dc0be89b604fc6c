"""A workload's two messages, read as one answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from streams.events.base import Amount, WorkloadRef
from streams.events.sizing import UNPATCHABLE_KINDS, ContainerAdvice, Replicas, Resources

Verdict = Literal["grow", "shrink", "no patch", "keep", "no advice"]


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
        # The need assumes today's requests, so it no longer holds beside a larger one.
        larger = (self.new_request.cpu_millicores or 0) > (self.request.cpu_millicores or 0)
        capped = advice and not larger and (advice.uncapped_target or 0) > (advice.target or 0)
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
    def by_hand(self) -> bool:
        """There are targets, but no template that a patch could change: a Job's, a bare pod's, or one never seen."""
        advised = [container for container in self.containers if container.target]
        fixed = self.ref.kind in UNPATCHABLE_KINDS or all(container.position is None for container in advised)
        return bool(advised) and fixed and not self.patched

    @cached_property
    def new_request(self) -> Amount:
        """One pod's once patched, or its targets where it has to be changed by hand."""
        return _total([_changed(it.current, it.target if self.by_hand else it.patched) for it in self.containers])

    @cached_property
    def growth(self) -> tuple[int, int]:
        """What the patches add to the requests of all pods together, in millicores and in bytes."""
        before, after = (1 if count is None else count for count in (self.count, self.patched_count))
        now, then = self.request, self.new_request
        return (
            after * (then.cpu_millicores or 0) - before * (now.cpu_millicores or 0),
            after * (then.memory_bytes or 0) - before * (now.memory_bytes or 0),
        )

    @cached_property
    def verdict(self) -> Verdict:
        """Memory runs out pod by pod, so more of it for each is growth whatever the count."""
        if self.patched:
            hungrier = (self.new_request.memory_bytes or 0) > (self.request.memory_bytes or 0)
            return "grow" if hungrier or max(self.growth) > 0 else "shrink"
        if self.by_hand:
            return "no patch"
        advised = (self.replicas and self.replicas.target is not None) or any(c.target for c in self.containers)
        return "keep" if advised else "no advice"

    @cached_property
    def row(self) -> tuple[Any, ...]:
        """For a table: namespace, kind, name, verdict, note, then count, millicores and bytes, each now and patched."""
        now, then = self.request, self.new_request
        return (
            *(self.ref.namespace, self.ref.kind, self.ref.name, self.verdict, self.count_note),
            *(self.count, self.patched_count),
            *(now.cpu_millicores, then.cpu_millicores, now.memory_bytes, then.memory_bytes),
        )


def _changed(now: Amount, then: Amount | None) -> Amount:
    if then is None:
        return now
    return Amount(
        cpu_millicores=then.cpu_millicores or now.cpu_millicores, memory_bytes=then.memory_bytes or now.memory_bytes
    )


def _total(amounts: list[Amount]) -> Amount:
    if len(amounts) == 1:
        return amounts[0]
    return Amount(
        cpu_millicores=sum(amount.cpu_millicores or 0 for amount in amounts) or None,
        memory_bytes=sum(amount.memory_bytes or 0 for amount in amounts) or None,
    )
