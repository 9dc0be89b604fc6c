"""All that the cluster's objects say about the size of each workload."""

import math
import re
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import cast

from streams.cluster import quantities
from streams.cluster.controllers import (
    BudgetSpec,
    ContainerPolicy,
    Limit,
    VerticalPodAutoscaler,
)
from streams.cluster.kills import Kill, oom_kills
from streams.cluster.metadata import Quantities
from streams.cluster.pods import Container, Pod, PodSpec
from streams.cluster.quantities import Amounts
from streams.cluster.snapshot import Snapshot, Workload, WorkloadKey
from streams.sizing import rules
from streams.sizing.autoscalers import Autoscaler, autoscaler
from streams.sizing.rooms import Room, Rooms
from streams.sizing.settings import Rules, SizingSettings
from streams.sizing.surroundings import Around

RESOURCES = ("cpu", "memory")
NOT_SCALABLE = ("DaemonSet", "Job", "CronJob", "Pod", "Pods")
_MAX_CONTAINERS = 100
_AT_LIMIT = 0.95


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

    def short_above(self, resource: str) -> float:
        """Use cannot pass a limit, so use that presses against one is a shortage too. Infinite without a request."""
        return min(self.requests.get(resource, math.inf), _AT_LIMIT * self.limits.get(resource, math.inf))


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
    budget_replicas: int
    """The fewest replicas with which its disruption budgets still let a pod go; 0 if any count does."""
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


def subject(
    cluster: str,
    snapshot: Snapshot,
    workload: Workload,
    around: Around,
    rooms: Rooms,
    sampled: list[str],
    settings: SizingSettings,
) -> Subject:
    """`sampled` are the containers that samples name, which count only where no object lists any."""
    key, controller, newest = workload.key, workload.controller, _newest_pod(workload)
    template = controller and controller.template
    source = template if template and template.spec.containers else newest
    spec = source.spec if source else PodSpec()
    described = [item.metadata for item in (around.namespace, template, controller or newest) if item]
    created = controller and controller.metadata.creation_timestamp
    spans = [span for life in workload.lives for span in snapshot.startups.get(life.object.key, ())]
    startups = [end - start for start, end in spans if end < math.inf]
    given = controller.spec.replicas if controller else None
    counted = len([pod for pod in workload.pods if not pod.metadata.deletion_timestamp])
    return Subject(
        key,
        _members(workload, spec, newest, around.vpa, [] if spec.containers else sampled),
        bool(spec.containers),
        max(given, 0) if given is not None else counted if workload.pods else None,
        *rules.resolve(settings, cluster, key.namespace, described),
        autoscaler(around.hpa) if around.hpa else None,
        _budget_replicas(around.budgets, source.metadata.labels) if source else 0,
        around.limit_ranges,
        rooms.for_workload(key, spec, workload.pods),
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


def _budget_replicas(budgets: tuple[BudgetSpec, ...], labels: dict[str, str]) -> int:
    """A percentage is rounded up, so at 80% it takes five replicas to spare one."""
    needed = [0]
    for least in (
        each.min_available for each in budgets if each.min_available and each.selector and each.selector.matches(labels)
    ):
        if isinstance(least, int):
            needed.append(least + 1)
        elif percent := re.fullmatch(r"(\d{1,2})%", least, re.A):
            needed.append(math.ceil(100 / (100 - int(percent[1]))))
    return max(needed)


def _newest_pod(workload: Workload) -> Pod | None:
    lives = [life for life in workload.lives if life.alive]
    return max(lives, key=lambda life: life.start).object if lives else None


def _serving(pod: Pod) -> bool:
    """A running pod that reports no conditions at all is taken at its word."""
    unreported = pod.status.phase in ("Running", "") and not pod.status.conditions
    return (pod.status.ready or unreported) and not pod.metadata.deletion_timestamp


def _ready_since(pod: Pod) -> float:
    ready = pod.status.condition("Ready")
    return ready.last_transition_time.timestamp() if ready and ready.last_transition_time else 0.0


def _lasting(spec: PodSpec) -> dict[str, Container]:
    return {container.name: container for container in spec.containers + spec.sidecars}


def _members(
    workload: Workload, spec: PodSpec, newest: Pod | None, vpa: VerticalPodAutoscaler | None, sampled: list[str]
) -> tuple[Member, ...]:
    listed, running = _lasting(spec), _lasting(newest.spec) if newest else {}
    policies = {p.container_name: p for p in vpa.spec.resource_policy.container_policies} if vpa else {}
    kills = sorted(kill for life in workload.lives for kill in oom_kills(life))
    lists = {"initContainers": spec.init_containers, "containers": spec.containers}
    places = {each.name: (field, at) for field, listing in lists.items() for at, each in enumerate(listing)}
    releases, members = _releases(workload), []
    for name in [*(listed | running), *sampled][:_MAX_CONTAINERS]:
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
            spec, time = cast("Pod", version.object).spec, version.first if number else life.start
            for container in spec.containers + spec.init_containers:
                if time < (images := firsts[container.name]).get(container.image, math.inf):
                    images[container.image] = time
    return {name: max(images.values()) for name, images in firsts.items() if len(images) > 1}
