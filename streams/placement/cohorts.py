"""Pods as placement sees them. Those that differ only in name, node and age form one cohort."""

import bisect
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from streams.cluster.inventory import Name
from streams.cluster.metadata import Metadata
from streams.cluster.pods import Affinity, NodeAffinity, NodeSelector, NodeTerm, Pod, PodSpec, Volume
from streams.cluster.quantities import Amounts
from streams.cluster.sightings import sighted
from streams.cluster.snapshot import Life, Snapshot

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
    sample: Pod
    """One that it has had."""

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

    @property
    def waits(self) -> bool:
        return self.state in ("refused", "queued")

    @property
    def edited(self) -> bool:
        """Whether its spec has changed since it was made, as by a resize."""
        return _edited(self.sample)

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


class Roll:
    """A cluster's unfinished pods as tenants, by name. A pod that has not been sighted costs nothing."""

    def __init__(self, among: set[str] | None = None) -> None:
        """`among` leaves out the pods of other nodes."""
        self.among = among
        self._snapshot: Snapshot | None = None
        self._news: dict[Name, tuple[Life[Pod], ...]] = {}
        self._names: list[Name] = []
        self._tenants: list[Tenant] = []
        self._cohorts: dict[bytes, Cohort] = {}
        self._tidy_at = 0

    def follow(self, snapshot: Snapshot) -> None:
        """It is cheap if no more than a few snapshots were missed."""
        self._news |= sighted(snapshot, self._snapshot, Pod)
        self._snapshot = snapshot

    def tenants(self) -> list[Tenant]:
        names, tenants, done = list[Name](), list[Tenant](), 0
        for name in sorted(self._news):
            place = bisect.bisect_left(self._names, name, done)
            if place > done:
                names += self._names[done:place]
                tenants += self._tenants[done:place]
            done = place + (place < len(self._names) and self._names[place] == name)
            if (lives := self._news[name]) and lives[-1].alive and self._counts(pod := lives[-1].object):
                names.append(name)
                tenants.append(self._tenant(pod))
        self._names, self._tenants, self._news = names + self._names[done:], tenants + self._tenants[done:], {}
        if len(self._cohorts) > self._tidy_at:
            live = {tenant.cohort for tenant in self._tenants}
            self._cohorts = {key: cohort for key, cohort in self._cohorts.items() if cohort in live}
            self._tidy_at = 2 * len(live) + 1000
        return self._tenants

    def _counts(self, pod: Pod) -> bool:
        node = pod.spec.node_name
        return (self.among is None or not node or node in self.among) and not pod.finished

    def _tenant(self, pod: Pod) -> Tenant:
        spec, status, owner = pod.spec, pod.status, pod.metadata.controller
        node, affinity = spec.node_name or status.nominated_node_name, spec.affinity
        if owner and owner.kind == "DaemonSet" and affinity:
            pinned, affinity = _unpinned(affinity)
            node = node or pinned
        volumes = spec.volumes and tuple(filter(_matters, spec.volumes))
        spec = replace(spec, node_name="", affinity=affinity, volumes=volumes)
        cohort = self._cohort(pod.metadata, (owner.kind, owner.name) if owner else None, spec, pod)
        started = status.start_time or pod.metadata.creation_timestamp
        return Tenant(pod.metadata.name, node, cohort, started.timestamp() if started else 0.0)

    def of_template(self, namespace: str, controller: tuple[str, str], labels: dict[str, str], spec: PodSpec) -> Cohort:
        return self._cohort(Metadata(namespace=namespace, labels=labels), controller, spec, Pod(spec=spec))

    def _cohort(self, metadata: Metadata, controller: tuple[str, str] | None, spec: PodSpec, pod: Pod) -> Cohort:
        shared = metadata.namespace, metadata.labels, metadata.annotations, controller, spec, state(pod)
        if (key := encode((shared, pod.granted, _edited(pod)))) not in self._cohorts:
            self._cohorts[key] = Cohort(*shared, pod.effective_requests(), pod)
        return self._cohorts[key]


def _edited(pod: Pod) -> bool:
    return pod.metadata.generation > 1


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
