"""Every kind of published message, and the topic that carries it."""

from streams.events import alerts, costs, placement, rejected, savings, sizing
from streams.events.base import Message

TOPICS: dict[type[Message], str] = {
    sizing.Replicas: "replicas",
    sizing.Resources: "resources",
    placement.Eviction: "evictions",
    placement.Replacement: "evictions",
    placement.ScaleUp: "scale-ups",
    costs.Cost: "costs",
    savings.Savings: "costs",
    alerts.Alert: "alerts",
    rejected.Rejected: "rejected",
}
MODELS: dict[str, type[Message]] = {model.model_fields["type"].default: model for model in TOPICS}
"""By `type`."""
