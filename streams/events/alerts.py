"""Conditions that somebody should act on."""

from datetime import datetime
from typing import Literal

from streams.events.base import Message


class Alert(Message):
    """One condition on one subject."""

    type: Literal["alert"] = "alert"
    name: str
    status: Literal["firing", "resolved"]
    severity: Literal["info", "warning", "critical"]
    labels: dict[str, str]

    def resolved(self, time: datetime) -> "Alert":
        """What is published, in place of a tombstone, when the condition ends."""
        return self.model_copy(update={"status": "resolved", "time": time, "reason": f"No longer so: {self.reason}"})
