"""Pods as placement sees them. Those that differ only in name, node and age form one cohort."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from streams.cluster.metadata import Metadata
from streams.cluster.pods import Affinity, NodeAffinity, NodeSelector, NodeTerm, Pod, PodSpec, Volume
from streams.cluster.quantities import Amounts

MIRROR = "kubernetes.io/config.mirror"
State = Literal["ready", "unready", "starting", "terminating", "refused", "queued"]
"""`starting` is bound but in phase Pending. The scheduler has `refused` a pod, or has yet to try a `queued` one."""

encode = msgspec.msgpack.Encoder(order="deterministic").encode
"""Makes a dictionary key of any shapes."""


@dataclass(eq=False)
class Cohort:
    namespace: str
    labels: dict[str, str]
    annotations: dict[str, str]
    controller: tuple[str, str] | None
    """Kind and name."""
    spec: PodSpec
    state: State
    requests: Amounts

    @cached_property
    def daemon(self) -> bool:
        return self.controller is not None and self.controller[0] == "DaemonSet"

    @cached_property
    def static(self) -> bool:
        source = self.annotations.get("kubernetes.io/config.source", "api")
        return MIRROR in self.annotations or source != "api" or (self.controller or "_")[0] == "Node"

    @cached_property
    def needs_home(self) -> bool:
        """Whether a drain must find it another node. The rest end with the one they have."""
        return not (self.daemon or self.static or self.state == "terminating")

    @cached_property
    def claims(self) -> list[tuple[str, str]]:
        sources = (volume.persistent_volume_claim for volume in self.spec.volumes)
        return sorted({(self.namespace, source.claim_name) for source in sources if source})

    @cached_property
    def ports(self) -> list[tuple[int, str, str]]:
        """Host ports, with protocol and address."""
        return [
            (number, port.protocol or "TCP", port.host_ip or "0.0.0.0")
            for container in self.spec.containers + self.spec.sidecars
            for port in container.ports
            if (number := port.host_port or (port.container_port if self.spec.host_network else 0)) > 0
        ]

    @property
    def priority(self) -> int:
        return self.spec.priority or 0


class Tenant(NamedTuple):
    """One pod."""

    name: str
    node: str
    """Where it holds room, or nothing."""
    cohort: Cohort
    started: float

    def __str__(self) -> str:
        return f"{self.cohort.namespace}/{self.name}"


class Cohorts:
    """Turns pods into tenants. It keeps its answers between snapshots, so that an unchanged pod costs one look-up."""

    def __init__(self) -> None:
        self._tenants: dict[int, tuple[Pod, Tenant]] = {}
        self._cohorts: dict[bytes, Cohort] = {}

    def tenants(self, pods: list[Pod]) -> list[Tenant]:
        known = self._tenants.get
        self._tenants = {id(pod): known(id(pod)) or (pod, self._tenant(pod)) for pod in pods}
        tenants = [tenant for _, tenant in self._tenants.values()]
        if len(self._cohorts) > 2 * len(tenants) + 1000:
            live = {tenant.cohort for tenant in tenants}
            self._cohorts = {key: cohort for key, cohort in self._cohorts.items() if cohort in live}
        return tenants

    def _tenant(self, pod: Pod) -> Tenant:
        spec, status, owner = pod.spec, pod.status, pod.metadata.controller
        node, affinity = spec.node_name or status.nominated_node_name, spec.affinity
        if owner and owner.kind == "DaemonSet" and affinity:
            pinned, affinity = _unpinned(affinity)
            node = node or pinned
        spec = replace(spec, node_name="", affinity=affinity, volumes=tuple(filter(_matters, spec.volumes)))
        cohort = self._cohort(pod.metadata, (owner.kind, owner.name) if owner else None, spec, pod)
        started = status.start_time or pod.metadata.creation_timestamp
        return Tenant(pod.metadata.name, node, cohort, started.timestamp() if started else 0.0)

    def of_template(self, namespace: str, controller: tuple[str, str], labels: dict[str, str], spec: PodSpec) -> Cohort:
        return self._cohort(Metadata(namespace=namespace, labels=labels), controller, spec, Pod(spec=spec))

    def _cohort(self, metadata: Metadata, controller: tuple[str, str] | None, spec: PodSpec, pod: Pod) -> Cohort:
        shared = metadata.namespace, metadata.labels, metadata.annotations, controller, spec, state(pod)
        statuses = pod.status.container_statuses + pod.status.init_container_statuses
        held = [(each.name, each.resources, each.allocated_resources) for each in statuses if each.resources]
        resizing = pod.status.condition("PodResizePending") if held else None
        key = encode((shared, held, resizing and resizing.reason))
        if key not in self._cohorts:
            self._cohorts[key] = Cohort(*shared, pod.effective_requests())
        return self._cohorts[key]


def _matters(volume: Volume) -> bool:
    """Projected tokens have a name of their own in each pod, which would give each a cohort."""
    return volume != Volume(volume.name)


def state(pod: Pod) -> State:
    if pod.metadata.deletion_timestamp:
        return "terminating"
    if not pod.spec.node_name:
        verdict = pod.status.condition("PodScheduled")
        return "refused" if verdict and (verdict.status, verdict.reason) == ("False", "Unschedulable") else "queued"
    if pod.status.phase == "Pending":
        return "starting"
    ready = pod.status.condition("Ready")
    return "unready" if ready and ready.status != "True" else "ready"


def _unpinned(affinity: Affinity) -> tuple[str, Affinity]:
    """The node to which its controller tied a DaemonSet's pod, and the affinity without that tie."""
    required = affinity.node_affinity.required if affinity.node_affinity else None
    terms = required.node_selector_terms if required else ()
    names = [name for term in terms for field in term.match_fields for name in field.values]
    if not names:
        return "", affinity
    rest = tuple(NodeTerm(term.match_expressions) for term in terms if term.match_expressions)
    return names[0], replace(affinity, node_affinity=NodeAffinity(NodeSelector(rest)) if rest else None)
