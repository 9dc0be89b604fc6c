"""What a cluster costs."""

from typing import Any, Literal

from pydantic import AwareDatetime

from streams.events.base import Message


class Cost(Message):
    """What one scope cost in one hour."""

    type: Literal["cost"] = "cost"
    scope: Literal["cluster", "node", "namespace", "workload", "idle"]
    name: str
    """The cluster, the node, the namespace or `namespace/Kind/name`."""
    start: AwareDatetime
    end: AwareDatetime
    amount: float
    per_hour: float
    """The rate at `time`."""
    final: bool
    """The hour has ended. Late data may still revise it under the same key."""
    currency: str
    price_source: str
    estimated: bool
    """Whether any price behind the amount is a guess."""

    def gist(self) -> bytes:
        """A running hour's amount grows all the time; that is news only when the hour has ended."""
        drifting: dict[str, Any] = self.drifting if self.final else self.drifting | {"amount": True}
        return self.__pydantic_serializer__.to_json(self, exclude=drifting)
