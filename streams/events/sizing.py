"""Advice on one workload's size."""

from typing import Any, ClassVar, Literal

from pydantic import AwareDatetime

from streams.events.base import Advice, Amount, Part, WorkloadRef


class Replicas(Advice):
    """How many pods a workload should run, at today's requests."""

    type: Literal["replicas"] = "replicas"
    workload: WorkloadRef
    current: int | None
    target: int | None
    """One count that covers the coming week; null where there is no advice."""
    uncapped_target: int | None
    """The target before any bound."""
    live_target: int | None
    """The count to run now, for an autoscaler to follow."""
    schedule: list[int] | None
    """A count for each of the 168 hours of the week, from Monday 00:00 UTC."""
    capped_by: str | None
    patch: dict[str, Any] | None
    """A strategic-merge patch, safe to apply together with that of the `resources` message."""


class Basis(Part):
    since: AwareDatetime | None
    samples: int
    """The pod-minutes with a CPU reading."""


class ContainerAdvice(Part):
    name: str
    current: Amount
    target: Amount | None
    """The request to set; null where there is no advice."""
    uncapped_target: Amount | None
    """The target before any cap."""
    lower_bound: Amount | None
    upper_bound: Amount | None
    capped_by: str | None
    history: Basis


class Resources(Advice):
    """What a workload's containers should request, at today's replica count."""

    drifting: ClassVar[dict[str, Any]] = Advice.drifting | {
        "containers": {"__all__": {"history", "lower_bound", "upper_bound"}}
    }

    type: Literal["resources"] = "resources"
    workload: WorkloadRef
    containers: list[ContainerAdvice]
    patch: dict[str, Any] | None
    """A strategic-merge patch, safe to apply together with that of the `replicas` message."""
