"""All that the cluster's objects say about the size of each workload."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, cast

from streams.cluster import quantities
from streams.cluster.controllers import (
    ContainerPolicy,
    HorizontalPodAutoscaler,
    Limit,
    LimitRange,
    Namespace,
    VerticalPodAutoscaler,
)
from streams.cluster.kills import Kill, oom_kills
from streams.cluster.metadata import Quantities, Reference
from streams.cluster.pods import Container, Pod, PodSpec
from streams.cluster.quantities import Amounts
from streams.cluster.snapshot import Snapshot, Workload, WorkloadKey
from streams.sizing import rules
from streams.sizing.autoscalers import Autoscaler, autoscaler
from streams.sizing.rooms import Room, Rooms
from streams.sizing.settings import Rules, SizingSettings

RESOURCES = ("cpu", "memory")
NOT_SCALABLE = ("DaemonSet", "Job", "CronJob", "Pod", "Pods")
_MAX_CONTAINERS = 100


@dataclass(frozen=True, slots=True)
class Member:
    """A container that runs for as long as its pod."""

    name: str
    requests: Amounts
    limits: Amounts
    listed_in: str | None = None
    """The list of the pod template that has it; None if it is injected, or only samples name it."""
    position: int | None = None
    """Its index in that list."""
    policy: ContainerPolicy | None = None
    kills: tuple[Kill, ...] = ()
    released: float = -math.inf
    """When its image last changed."""


@dataclass(frozen=True, slots=True)
class Subject:
    key: WorkloadKey
    members: tuple[Member, ...]
    described: bool
    """Whether any object gives its containers. If not, only samples name it."""
    replicas: int | None
    rules: Rules
    mistake: str | None
    """What is wrong with its annotations."""
    autoscaler: Autoscaler | None
    limit_ranges: tuple[Limit, ...]
    rooms: tuple[Room, ...]
    spec: PodSpec
    pods: tuple[Pod, ...]
    ready_since: tuple[float, ...]
    """For each pod that is Ready, ascending."""
    startup_seconds: float
    created: float
    deleting: bool

    @property
    def scalable(self) -> bool:
        return self.key.kind not in NOT_SCALABLE


class _Inputs(NamedTuple):
    """A subject is made again only when these differ."""

    own: list[object]
    containers: list[str]
    namespace: Namespace | None
    hpa: HorizontalPodAutoscaler | None
    vpa: VerticalPodAutoscaler | None
    limit_ranges: tuple[Limit, ...]
    rooms: tuple[Room, ...]


class Subjects:
    def __init__(self, settings: SizingSettings) -> None:
        self._settings = settings
        self._known: dict[WorkloadKey, tuple[_Inputs, Subject]] = {}

    def of(
        self, cluster: str, snapshot: Snapshot, sampled: dict[WorkloadKey, list[str]]
    ) -> list[tuple[Subject, float]]:
        """Each with its newest sighting. `sampled` has the containers of the workloads that samples named of late."""
        with_objects = snapshot.controllers.keys() | snapshot.pod_owners
        hinted = {key: Workload(key) for key in sampled if key not in with_objects}
        hpas = {_aim(hpa, hpa.spec.scale_target_ref): hpa for hpa in snapshot.live(HorizontalPodAutoscaler).values()}
        vpas = {_aim(vpa, vpa.spec.target_ref): vpa for vpa in snapshot.live(VerticalPodAutoscaler).values()}
        ranges: defaultdict[str, tuple[Limit, ...]] = defaultdict(tuple)
        for (namespace, _), limit_range in snapshot.live(LimitRange).items():
            ranges[namespace] += limit_range.spec.limits
        rules_seen = {
            id(life.object): life.last_seen
            for shape in (HorizontalPodAutoscaler, VerticalPodAutoscaler)
            for life in snapshot.lives(shape)
        }
        rooms, known, found = Rooms(snapshot), {}, []
        for key, workload in sorted((hinted | snapshot.workloads).items()):
            if snapshot.ignored(key):
                continue
            spec = _spec(workload)
            pasts = [(life.end, [(v.object, v.first) for v in life.versions]) for life in workload.lives]
            inputs = _Inputs(
                [workload.controller, pasts],
                [] if spec.containers else sampled.get(key, []),
                snapshot.live(Namespace).get(("", key.namespace)),
                hpas.get(key),
                vpas.get(key),
                ranges[key.namespace],
                rooms.for_daemon(workload.pods) if key.kind == "DaemonSet" else rooms.for_pod(spec),
            )
            old = self._known.get(key)
            known[key] = (
                old if old and old[0] == inputs else (inputs, self._subject(cluster, snapshot, workload, inputs))
            )
            if not (subject := known[key][1]).rules.ignore:
                seen = [rules_seen[id(rule)] for rule in (inputs.hpa, inputs.vpa) if rule]
                found.append((subject, max([workload.last_seen, *seen])))
        self._known = known
        return found

    def _subject(self, cluster: str, snapshot: Snapshot, workload: Workload, inputs: _Inputs) -> Subject:
        key, controller, spec = workload.key, workload.controller, _spec(workload)
        owner = controller or _newest_pod(workload)
        described = [item.metadata for item in (inputs.namespace, controller and controller.template, owner) if item]
        created = controller and controller.metadata.creation_timestamp
        spans = [span for life in workload.lives for span in snapshot.startups.get(life.object.key, ())]
        startups = [end - start for start, end in spans if end < math.inf]
        given = controller.spec.replicas if controller else None
        counted = len([pod for pod in workload.pods if not pod.metadata.deletion_timestamp])
        return Subject(
            key,
            _members(workload, spec, inputs),
            bool(spec.containers),
            max(given, 0) if given is not None else counted if workload.pods else None,
            *rules.resolve(self._settings, cluster, key.namespace, described),
            autoscaler(inputs.hpa) if inputs.hpa else None,
            inputs.limit_ranges,
            inputs.rooms,
            spec,
            tuple(workload.pods),
            tuple(sorted(_ready_since(pod) for pod in workload.pods if _serving(pod))),
            statistics.median_high(startups) if startups else 0,
            created.timestamp() if created else -math.inf,
            bool(controller and controller.metadata.deletion_timestamp),
        )


def sized(given: Quantities) -> Amounts:
    """CPU and memory, where they are above zero."""
    return {name: amount for name in RESOURCES if (amount := quantities.amount(name, given.get(name, 0)))}


def _aim(item: HorizontalPodAutoscaler | VerticalPodAutoscaler, target: Reference) -> WorkloadKey:
    return WorkloadKey(item.metadata.namespace, target.kind, target.name)


def _newest_pod(workload: Workload) -> Pod | None:
    lives = [life for life in workload.lives if life.alive]
    return max(lives, key=lambda life: life.start).object if lives else None


def _spec(workload: Workload) -> PodSpec:
    template = workload.controller and workload.controller.template
    source = template if template and template.spec.containers else _newest_pod(workload)
    return source.spec if source else PodSpec()


def _serving(pod: Pod) -> bool:
    """A running pod that reports no conditions at all is taken at its word."""
    unreported = pod.status.phase in ("Running", "") and not pod.status.conditions
    return (pod.status.ready or unreported) and not pod.metadata.deletion_timestamp


def _ready_since(pod: Pod) -> float:
    ready = pod.status.condition("Ready")
    return ready.last_transition_time.timestamp() if ready and ready.last_transition_time else 0.0


def _lasting(spec: PodSpec) -> dict[str, Container]:
    return {container.name: container for container in spec.containers + spec.sidecars}


def _members(workload: Workload, spec: PodSpec, inputs: _Inputs) -> tuple[Member, ...]:
    newest = _newest_pod(workload)
    listed, running = _lasting(spec), _lasting(newest.spec) if newest else {}
    policies = {p.container_name: p for p in inputs.vpa.spec.resource_policy.container_policies} if inputs.vpa else {}
    kills = sorted(kill for life in workload.lives for kill in oom_kills(life))
    lists = {"initContainers": spec.init_containers, "containers": spec.containers}
    places = {each.name: (field, at) for field, listing in lists.items() for at, each in enumerate(listing)}
    releases, members = _releases(workload), []
    for name in [*(listed | running), *inputs.containers][:_MAX_CONTAINERS]:
        requests: Amounts = {}
        limits: Amounts = {}
        # The template is what a patch changes. Admission fills in what it leaves out, and that shows in the pod.
        for container in filter(None, (running.get(name), listed.get(name))):
            requests |= sized(container.resources.limits | container.resources.requests)
            limits |= sized(container.resources.limits)
        own = tuple(kill for kill in kills if kill.container == name)
        policy = policies.get(name) or policies.get("*")
        field, at = places.get(name, (None, None))
        members.append(Member(name, requests, limits, field, at, policy, own, releases.get(name, -math.inf)))
    return tuple(members)


def _releases(workload: Workload) -> dict[str, float]:
    """For each container that has run several images, when the latest of them first appeared."""
    firsts: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for life in workload.lives:
        for number, version in enumerate(life.versions):
            for name, container in _lasting(cast("Pod", version.object).spec).items():
                time = version.first if number else life.start
                firsts[name][container.image] = min(firsts[name].get(container.image, math.inf), time)
    return {name: max(images.values()) for name, images in firsts.items() if len(images) > 1}
