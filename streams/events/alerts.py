"""Conditions that somebody should act on."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from streams.events.base import Message

Severity = Literal["info", "warning", "critical"]


class Alert(Message):
    """One condition on one subject."""

    drifting: ClassVar[dict[str, Any]] = Message.drifting | {"values": True}

    type: Literal["alert"] = "alert"
    name: str
    """The condition, such as `oom_kills`."""
    status: Literal["firing", "resolved"]
    severity: Severity
    """`critical` is meant to page."""
    labels: dict[str, str]
    """The subject, for routing. They stay the same while the alert fires."""
    values: dict[str, float] = {}
    """The figures in `reason`, such as `seconds_left`. A change in these alone is not published at once."""

    def resolved(self, time: datetime) -> "Alert":
        """What is published, in place of a tombstone, when the condition ends."""
        return self.model_copy(update={"status": "resolved", "time": time, "reason": f"No longer so: {self.reason}"})
