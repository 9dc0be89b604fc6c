"""What every Kubernetes object has. A shape keeps the API's layout, and only the fields that advice needs.

Shapes are also the stored form of an object, so a new field needs a default.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated

import msgspec

from streams.cluster import quantities

Name = Annotated[str, msgspec.Meta(max_length=253)]
Time = Annotated[datetime, msgspec.Meta(tz=True)]
Quantities = dict[Name, quantities.Quantity]

IGNORE = "kubetide.io/ignore"
# Any other annotation may hold a secret, as `last-applied-configuration` does.
_KEPT_ANNOTATIONS = (
    "kubetide.io/",
    "autoscaling.alpha.kubernetes.io/metrics",
    "cluster-autoscaler.kubernetes.io/",
    "cluster-autoscaler/gce/",
    "controller.kubernetes.io/pod-deletion-cost",
    "descheduler.alpha.kubernetes.io/",
    "karpenter.sh/do-not-",
    "kubernetes.io/config.mirror",
    "kubernetes.io/config.source",
)


class Shape(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """Never changed once decoded."""


def check(*fields: Mapping[str, quantities.Quantity]) -> None:
    """Refuses a bad quantity at the door, so that `quantities.amounts` cannot fail later."""
    for field in fields:
        for resource, quantity in field.items():
            try:
                quantities.amount(resource, quantity)
            except ValueError as error:
                raise ValueError(f"`{resource}` {error}") from None


class Requirement(Shape):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                try:
                    difference = int(value) - int(self.values[0])
                except ValueError:
                    return False
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


class Selector(Shape):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(r.matches(labels) for r in self.match_expressions)


class Reference(Shape):
    api_version: Name = ""
    kind: Name = ""
    name: Name = ""
    uid: Name = ""
    controller: bool = False


class Metadata(Shape):
    name: Name = ""
    namespace: Name = ""
    uid: Name = ""
    generation: int = 0
    labels: dict[str, Name] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Reference, ...] = ()
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None

    def __post_init__(self) -> None:
        if self.annotations:
            self.annotations = {k: v for k, v in self.annotations.items() if k.startswith(_KEPT_ANNOTATIONS)}

    @property
    def controller(self) -> Reference | None:
        owners = self.owner_references
        return next((owner for owner in owners if owner.controller), owners[0] if owners else None)

    @property
    def ignored(self) -> bool:
        return self.annotations.get(IGNORE, "").lower() == "true"


class Condition(Shape):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: Time | None = None


class Conditions(Shape):
    conditions: tuple[Condition, ...] = ()

    def condition(self, name: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == name), None)

    @property
    def ready(self) -> bool:
        return any(condition.type == "Ready" and condition.status == "True" for condition in self.conditions)


class Object(Shape, tag_field="shape", tag=True):
    api_version: Name = ""
    kind: Name = ""
    metadata: Metadata = msgspec.field(default_factory=Metadata)

    @property
    def key(self) -> tuple[str, str]:
        """Namespace and name."""
        return self.metadata.namespace, self.metadata.name
