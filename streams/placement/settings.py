"""Settings for drains, scale-ups and the node groups that they draw on."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from streams.cluster import quantities
from streams.cluster.metadata import Quantities, check
from streams.cluster.quantities import Quantity
from streams.options import Options
from streams.placement.policy import Policy
from streams.units import MIB


def _sized(allocatable: Quantities) -> Quantities:
    check(allocatable)
    if not allocatable.keys() >= {"cpu", "memory"}:
        raise ValueError("needs both `cpu` and `memory`")
    if quantities.parse(allocatable["memory"]) < MIB:
        raise ValueError("has under 1Mi of `memory`; a bare number is bytes, so write it like 30Gi")
    return allocatable


class EvictionSettings(Options):
    descheduler_policy: Policy | None = None
    """A descheduler policy file. Its HighNodeUtilization then takes the place of the drain planner."""
    max_nodes: int = Field(100, ge=0)
    """Nodes proposed for draining or replacement at once. As many blocked ones may be published besides."""
    min_replacement_saving: float = Field(0.1, gt=0, le=1)
    """The share of the old nodes' price that a replacement must save; at least 0.3 while room is kept for peaks."""
    peak_hours: int = Field(24, ge=0, le=168)
    """Drains leave room for the autoscalers' peak of this many hours, and 5% more if a node was added in them."""


class ScaleUpSettings(Options):
    expendable_below_priority: int = Field(-10, ge=-(2**31), lt=2**31)
    """No node is added for a pod of lower priority."""


class TaintSettings(Options):
    key: str = Field(min_length=1)
    """As on a Node."""
    value: str = ""
    """As on a Node."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"
    """As on a Node."""


class NodeGroupSettings(Options):
    """What is left out is copied from the group's existing nodes."""

    name: str = Field(min_length=1, max_length=200)
    """The name of a discovered group changes that group."""
    allocatable: Annotated[dict[str, Quantity], AfterValidator(_sized)] | None = None
    """Of one node, before DaemonSets. `pods` is 110 unless given."""
    labels: dict[str, str] = {}
    """Existing nodes of this size with all of these labels belong to the group, unless they name another pool."""
    taints: tuple[TaintSettings, ...] | None = None
    """Of a new node."""
    zones: tuple[str, ...] = ()
    """Where new nodes can start."""
    min_nodes: int = Field(0, ge=0)
    """Drains and replacements leave this many."""
    max_nodes: int = Field(1000, ge=0)
    """Over all zones, existing nodes included."""
    price_per_hour: float | None = Field(None, ge=0, le=1e6)
    """Of each node, new or existing, in place of the price model's."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_nodes > self.max_nodes:
            raise ValueError("`min_nodes` is above `max_nodes`")
        return self


def _distinct(groups: tuple[NodeGroupSettings, ...]) -> tuple[NodeGroupSettings, ...]:
    if len({group.name for group in groups}) < len(groups):
        raise ValueError("two groups have the same `name`")
    return groups


NodeGroups = Annotated[tuple[NodeGroupSettings, ...], AfterValidator(_distinct)]
