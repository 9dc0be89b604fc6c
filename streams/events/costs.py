"""What a cluster costs."""

from typing import Literal

from pydantic import AwareDatetime

from streams.events.base import Message, Part

Scope = Literal["cluster", "node", "namespace", "workload", "idle", "label"]

_GROWING = {"amount", "charged", "parts", "core_hours", "gib_hours", "idle", "per_hour", "time", "reason"}


class CostParts(Part):
    """What an amount pays for."""

    cpu: float = 0
    memory: float = 0
    gpu: float = 0
    volumes: float = 0
    fee: float = 0
    """The cluster's own fee."""


class Cost(Message):
    """What one scope cost in one hour. Workloads and idle add up to the nodes and volumes; the cluster adds its fee."""

    type: Literal["cost"] = "cost"
    scope: Scope
    name: str
    """The cluster, the node, the namespace, `namespace/Kind/name`, or a configured label as `key=value`."""
    start: AwareDatetime
    end: AwareDatetime
    amount: float
    """So far, while the hour runs."""
    per_hour: float
    """The rate at `time`, which for a final hour is its last moment."""
    final: bool
    """The hour has ended. Late data may still revise it under the same key."""
    currency: str
    price_source: str
    """Where the prices came from. A guess starts with `estimated`."""
    estimated: bool
    """Whether any price behind the amount is a guess."""
    parts: CostParts = CostParts()
    core_hours: float = 0
    """This and the next are what a workload held, by request or usage, or else the capacity paid for."""
    gib_hours: float = 0
    charged: float | None = None
    """The amount once shared costs are spread. Null for a node or a cluster."""
    idle: float | None = None
    """The part of a node's or a cluster's amount that no workload held."""
    excludes: str | None = None
    """What a node's or a cluster's amount leaves out."""

    def gist(self) -> bytes:
        """A running hour's amount grows all the time, and its rate moves with usage: two digits of that are news."""
        if self.final:
            return super().gist()
        return b"%.2g" % self.per_hour + self.__pydantic_serializer__.to_json(self, exclude=_GROWING)
