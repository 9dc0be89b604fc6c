"""Nodes, and the volumes that tie pods to them."""

from collections.abc import Iterable

from msgspec import field

from streams.cluster.metadata import Conditions, Name, Object, Quantities, Requirement, Shape, check
from streams.cluster.pods import NodeSelector, Present, Resources, Toleration

HOSTNAME, ARCH, OS = "kubernetes.io/hostname", "kubernetes.io/arch", "kubernetes.io/os"
# Each current label comes before its legacy form.
INSTANCE_TYPE = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
REGION = ("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region")
ZONE = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")


class Taint(Shape):
    key: str = ""
    value: str = ""
    effect: str = ""


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        toleration.effect in ("", taint.effect) and toleration.key in ("", taint.key) and _accepts(toleration, taint)
        for toleration in tolerations
    )


def _accepts(toleration: Toleration, taint: Taint) -> bool:
    if toleration.operator in ("Gt", "Lt"):
        return Requirement("", toleration.operator, (toleration.value,)).matches({"": taint.value})
    return toleration.operator == "Exists" or (toleration.operator in ("", "Equal") and toleration.value == taint.value)


class NodeSpec(Shape):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    provider_id: str = field(default="", name="providerID")


class NodeStatus(Conditions):
    capacity: Quantities = {}
    allocatable: Quantities = {}

    def __post_init__(self) -> None:
        check(self.capacity, self.allocatable)


class Node(Object):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    def label(self, keys: tuple[str, ...]) -> str:
        """The value of the first of these labels that the node has, or nothing."""
        return next((value for key in keys if (value := self.metadata.labels.get(key))), "")


class VolumeAffinity(Shape):
    required: NodeSelector | None = None


class VolumeSpec(Shape):
    capacity: Quantities = {}
    access_modes: tuple[str, ...] = ()
    storage_class_name: Name = ""
    node_affinity: VolumeAffinity | None = None
    local: Present | None = None
    host_path: Present | None = None
    nfs: Present | None = None

    def __post_init__(self) -> None:
        check(self.capacity)

    @property
    def attaches(self) -> bool:
        """Whether it is a disk, of which a node can take only so many."""
        return not (self.local or self.host_path or self.nfs or "ReadWriteMany" in self.access_modes)


class PersistentVolume(Object):
    spec: VolumeSpec = field(default_factory=VolumeSpec)


class ClaimSpec(Shape):
    volume_name: Name = ""
    storage_class_name: Name = ""
    access_modes: tuple[str, ...] = ()
    resources: Resources = field(default_factory=Resources)


class PersistentVolumeClaim(Object):
    spec: ClaimSpec = field(default_factory=ClaimSpec)
