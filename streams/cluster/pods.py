"""Pods and pod templates, and the room that they hold."""

from msgspec import field

from streams.cluster import quantities
from streams.cluster.metadata import (
    Conditions,
    Metadata,
    Name,
    Object,
    Quantities,
    Requirement,
    Selector,
    Shape,
    Time,
    check,
)
from streams.cluster.quantities import Amounts

WHOLE_POD = " pod"
"""In place of a container's name, for pod-level resources."""

_IMPLIED_BY_READY = ("Initialized", "ContainersReady", "PodReadyToStartContainers")


class Resources(Shape):
    requests: Quantities = {}
    limits: Quantities = {}

    def __post_init__(self) -> None:
        check(self.requests, self.limits)

    @property
    def requested(self) -> Amounts:
        """A limit without a request is the request, as the API server defaults it on Pods."""
        return quantities.amounts(self.limits | self.requests)


class Port(Shape):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(Shape):
    name: Name = ""
    image: str = ""
    resources: Resources = field(default_factory=Resources)
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""


class Toleration(Shape):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class NodeTerm(Shape):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Shape):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class NodeAffinity(Shape):
    required: NodeSelector | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")


class PodTerm(Shape):
    topology_key: str = ""
    label_selector: Selector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PodAffinity(Shape):
    required: tuple[PodTerm, ...] = field(default=(), name="requiredDuringSchedulingIgnoredDuringExecution")


class Affinity(Shape):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Spread(Shape):
    topology_key: str = ""
    max_skew: int = 1
    min_domains: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: Selector | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class Present(Shape):
    """A field that matters only by being there."""


class Named(Shape):
    name: Name = ""


class EmptyDir(Shape):
    medium: str = ""


class ClaimSource(Shape):
    claim_name: Name = ""


class Volume(Shape):
    name: Name = ""
    empty_dir: EmptyDir | None = None
    host_path: Present | None = None
    ephemeral: Present | None = None
    persistent_volume_claim: ClaimSource | None = None
    aws_elastic_block_store: Present | None = None
    azure_disk: Present | None = None
    gce_persistent_disk: Present | None = None
    iscsi: Present | None = None
    rbd: Present | None = None

    @property
    def inline_disk(self) -> bool:
        """A disk named in the pod itself, with no claim to say where it is."""
        return any((self.aws_elastic_block_store, self.azure_disk, self.gce_persistent_disk, self.iscsi, self.rbd))


class PodSpec(Shape):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: Quantities = {}
    node_name: Name = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    host_network: bool = False
    priority: int | None = None
    priority_class_name: Name = ""
    scheduler_name: Name = "default-scheduler"
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[Named, ...] = ()
    volumes: tuple[Volume, ...] = ()

    def __post_init__(self) -> None:
        check(self.overhead)

    @property
    def node_affinity(self) -> NodeSelector | None:
        """The required one."""
        return self.affinity.node_affinity.required if self.affinity and self.affinity.node_affinity else None

    @property
    def sidecars(self) -> tuple[Container, ...]:
        return tuple(container for container in self.init_containers if container.restart_policy == "Always")

    def effective_requests(self, resized: dict[str, Amounts] | None = None) -> Amounts:
        """What the scheduler reserves. `resized` replaces the requests of the containers, or `WHOLE_POD`, it names."""
        resized, steady, startup = resized or {}, Amounts(), Amounts()
        for container in self.init_containers:
            alongside = _total(steady, resized.get(container.name) or container.resources.requested)
            if container.restart_policy == "Always":
                steady = alongside
            else:
                startup = _larger(startup, alongside)
        for container in self.containers:
            steady = _total(steady, resized.get(container.name) or container.resources.requested)
        total = _larger(steady, startup)
        if self.resources:
            own = quantities.amounts(self.resources.requests)
            total |= {name: resized.get(WHOLE_POD, own).get(name, 0) for name in own}
        total = _total(total, quantities.amounts(self.overhead)) if self.overhead else total
        return {name: amount for name, amount in total.items() if amount}


def _total(one: Amounts, other: Amounts) -> Amounts:
    return one | {name: amount + one.get(name, 0) for name, amount in other.items()} if one else other


def _larger(one: Amounts, other: Amounts) -> Amounts:
    return one | {name: amount for name, amount in other.items() if amount > one.get(name, 0)}


class Run(Shape):
    reason: Name = ""
    started_at: Time | None = None
    finished_at: Time | None = None


class ContainerState(Shape):
    waiting: Run | None = None
    running: Run | None = None
    terminated: Run | None = None


class ContainerStatus(Shape):
    name: Name = ""
    restart_count: int = 0
    state: ContainerState | None = None
    last_state: ContainerState | None = None
    resources: Resources | None = None
    allocated_resources: Quantities = {}

    def __post_init__(self) -> None:
        check(self.allocated_resources)


class PodStatus(Conditions):
    phase: str = ""
    reason: Name = ""
    start_time: Time | None = None
    nominated_node_name: Name = ""
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: Quantities = {}

    def __post_init__(self) -> None:
        check(self.allocated_resources)
        self.conditions = tuple(each for each in self.conditions if each.type not in _IMPLIED_BY_READY)


class PodTemplate(Shape):
    metadata: Metadata = field(default_factory=Metadata)
    spec: PodSpec = field(default_factory=PodSpec)


class Pod(Object):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)

    @property
    def finished(self) -> bool:
        """A finished pod holds nothing; a bound one that is pending or terminating holds everything."""
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def granted(self) -> tuple[list[tuple[str, Quantities, Quantities]], bool]:
        """All of the status that `effective_requests` reads: what the node has given, and whether it refuses more."""
        status = self.status
        statuses = status.container_statuses + status.init_container_statuses
        given = [(each.name, each.resources.requests, each.allocated_resources) for each in statuses if each.resources]
        if status.resources and self.spec.resources:
            given.append((WHOLE_POD, status.resources.requests, status.allocated_resources))
        pending = status.condition("PodResizePending") if given else None
        return given, pending is not None and pending.reason == "Infeasible"

    def effective_requests(self) -> Amounts:
        """During an in-place resize, a pod or container holds the larger of its old and new size."""
        spec, (given, refused) = self.spec, self.granted
        held = {name: _larger(quantities.amounts(used), quantities.amounts(kept)) for name, used, kept in given}
        if held and not refused:
            wanted = {each.name: each.resources.requested for each in spec.containers + spec.init_containers}
            wanted[WHOLE_POD] = quantities.amounts(spec.resources.requests) if spec.resources else {}
            held = {name: _larger(amounts, wanted.get(name, {})) for name, amounts in held.items()}
        return spec.effective_requests(held)
