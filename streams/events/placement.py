"""Advice on a cluster's nodes."""

from typing import Literal

from streams.events.base import Advice, Part


class Move(Part):
    namespace: str
    name: str
    destination: str | None


class Blocker(Part):
    rule: str
    pod: str | None
    """As `namespace/name`, where one pod is the cause."""


class Eviction(Advice):
    """A node that could be drained. All those with no blocker can go together, and need no new node."""

    type: Literal["eviction"] = "eviction"
    node: str
    pods: list[Move]
    saving_per_hour: float
    blocked_by: Blocker | None
    """Null when the node can go."""


class NewNodes(Part):
    group: str
    zone: str | None
    count: int
    uncapped_count: int
    """The count if the group had no limit."""


class Unschedulable(Part):
    namespace: str
    name: str
    reason: str


class Option(Part):
    """What one group alone would do."""

    group: str
    node_count: int
    pod_count: int
    cost_per_hour: float


class Placement(Part):
    node: str
    group: str | None
    """Null for an existing node."""
    zone: str | None
    pods: list[str]
    """As `namespace/name`."""


class ScaleUp(Advice):
    """The nodes to add for a cluster's pending pods."""

    type: Literal["scale_up"] = "scale_up"
    nodes: list[NewNodes]
    pods_placed: int
    unschedulable: list[Unschedulable]
    cost_per_hour: float
    lower_bound_per_hour: float
    """No plan that places these pods costs less."""
    options: list[Option]
    placements: list[Placement] | None = None
    """Only from `analyze --placements`."""
