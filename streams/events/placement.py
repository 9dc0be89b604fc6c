"""Advice on a cluster's nodes."""

from typing import Literal

from streams.events.base import Advice, Part


class Move(Part):
    namespace: str
    name: str
    destination: str | None
    """A node on which the scheduler would accept the pod, with every other move made too."""
    step: int = 1
    """Counted over all the nodes to drain. Evict a step's pods together, and wait until they are Ready again."""
    only_replica: bool = False
    """Its workload is down while it moves."""


class Blocker(Part):
    rule: str
    pod: str | None
    """As `namespace/name`, where one pod is the cause."""


class Eviction(Advice):
    """A node that could be drained. All those with no blocker can go together, and need no new node."""

    type: Literal["eviction"] = "eviction"
    node: str
    group: str | None = None
    pods: list[Move]
    """In order of eviction. DaemonSet and static pods go with the node, and are left out."""
    saving_per_hour: float
    """The node's price: what draining it saves, or what unblocking it would."""
    currency: str = "USD"
    blocked_by: Blocker | None
    """Null when the node can go."""


class NewNodes(Part):
    group: str
    zone: str | None
    count: int
    uncapped_count: int
    """The count if the group had no limit."""


class Replacement(Advice):
    """Nodes that remain after the drains, and cheaper ones that could take their pods. Add those first."""

    type: Literal["replacement"] = "replacement"
    remove: list[str]
    add: list[NewNodes]
    pods: list[Move]
    """A destination is one of the new nodes, under a made-up name."""
    saving_per_hour: float
    currency: str = "USD"


class Unschedulable(Part):
    namespace: str
    name: str
    reason: str
    rule: str = "no-group"
    """`group-limit` where a larger group would take the pod; else the filter or the unmodelled constraint."""
    workload: str | None = None
    """As `namespace/Kind/name`."""


class Option(Part):
    """What one group alone would do for the pods that existing nodes cannot take."""

    group: str
    node_count: int
    pod_count: int
    cost_per_hour: float


class GroupLimit(Part):
    group: str
    max_nodes: int
    nodes_short: int
    """How many more nodes the plan would take from the group."""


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
    """On new nodes, and in the free room of existing and starting ones."""
    unschedulable: list[Unschedulable]
    """The first 500, taking one from each workload in turn."""
    unschedulable_count: int = 0
    groups_at_limit: list[GroupLimit] = []
    """Groups whose `max_nodes` holds this plan back."""
    cost_per_hour: float
    lower_bound_per_hour: float
    """No plan that places these pods costs less."""
    currency: str = "USD"
    options: list[Option]
    placements: list[Placement] | None = None
    """Only from `analyze --placements`."""
