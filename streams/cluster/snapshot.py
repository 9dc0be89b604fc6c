"""What an inventory says of the cluster now: live objects, and the workloads that own its pods."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar, cast

from streams.cluster.controllers import Controller, Namespace
from streams.cluster.inventory import Inventory, Version
from streams.cluster.metadata import Object
from streams.cluster.nodes import Node
from streams.cluster.pods import Pod
from streams.units import MINUTE

T = TypeVar("T", bound=Object)
Span = tuple[float, float]

# Owners that usually act for another.
_GO_BETWEENS = ("ReplicaSet", "ReplicationController", "Job")
_HASH_LABELS = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}
# A pod that turns Ready later than this after starting has probably been Ready before.
_LONGEST_STARTUP_SECONDS = 30 * MINUTE
# A CPU rate looks back about this far, and a Ready condition can lag a restart by as much.
_SETTLING_SECONDS = 30


class WorkloadKey(NamedTuple):
    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


@dataclass(slots=True)
class Life(Generic[T]):
    """One object through time, in Unix seconds."""

    object: T
    """Its newest version."""
    versions: list[Version]
    """The newest is last. Only Pods, Nodes and volumes keep older ones."""
    start: float
    """Its creation, or its first sighting if that is earlier or the creation is unknown."""
    end: float
    """Infinite while it exists."""

    @property
    def alive(self) -> bool:
        return self.end == math.inf

    @property
    def last_seen(self) -> float:
        return self.versions[-1].last


@dataclass(slots=True)
class Workload:
    key: WorkloadKey
    controller: Controller | None = None
    """None where only pods name it."""
    pods: list[Pod] = field(default_factory=list)
    """Those that exist and have not finished, by name."""
    lives: list[Life[Pod]] = field(default_factory=list)
    """Every pod in the history, deleted ones too."""
    last_seen: float = 0
    """The newest sighting of the controller or of a pod."""


class Snapshot:
    """Replaced whenever an object is sighted, so its identity is a cache key. Everything in it is sorted by name."""

    def __init__(self, inventory: Inventory, group_label: str | None = None) -> None:
        self._group_label = group_label
        self._lives: defaultdict[type[Object], list[Life[Object]]] = defaultdict(list)
        self._live: dict[type[Object], dict[tuple[str, str], Object]] = {}
        self.last_seen = 0.0
        """The newest sighting of any object."""
        for record in inventory:
            item, created = record.latest, record.latest.metadata.creation_timestamp
            start = min(created.timestamp(), record.first) if created else record.first
            self._lives[type(item)].append(Life(item, record.versions, start, inventory.end(record)))
            self.last_seen = max(self.last_seen, record.versions[-1].last)
        for lives in self._lives.values():
            lives.sort(
                key=lambda life: (life.object.kind, life.object.key, life.start, life.end, life.object.metadata.uid)
            )
            _end_namesakes(lives)

    def lives(self, shape: type[T]) -> list[Life[T]]:
        """Every object of a shape in the history, deleted ones too."""
        return cast("list[Life[T]]", self._lives[shape])

    def live(self, shape: type[T]) -> dict[tuple[str, str], T]:
        """Existing objects by namespace and name. Controllers of two kinds can share those: see `controllers`."""
        if shape not in self._live:
            self._live[shape] = {life.object.key: life.object for life in self.lives(shape) if life.alive}
        return cast("dict[tuple[str, str], T]", self._live[shape])

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {name: node for (_, name), node in self.live(Node).items()}

    @cached_property
    def pods(self) -> list[Pod]:
        """Those that exist and have not finished."""
        return [pod for pod in self.live(Pod).values() if not pod.finished]

    @cached_property
    def controllers(self) -> dict[WorkloadKey, Life[Controller]]:
        """The newest controller of each name, even if deleted."""
        return {_key(life.object): life for life in self.lives(Controller)}

    def owner(self, pod: Pod) -> WorkloadKey:
        """The workload that a pod's history belongs to."""
        metadata, direct = pod.metadata, pod.metadata.controller
        if direct is None or direct.kind == "Node":
            group = metadata.labels.get(self._group_label or "")
            return WorkloadKey(metadata.namespace, "Pods" if group else "Pod", group or metadata.name)
        key = WorkloadKey(metadata.namespace, direct.kind, direct.name)
        if direct.kind not in _GO_BETWEENS:
            return key
        if between := self.controllers.get(key):
            above = between.object.metadata.controller
            return WorkloadKey(metadata.namespace, above.kind, above.name) if above else key
        name, _, suffix = direct.name.rpartition("-")
        kind = next((kind for label, kind in _HASH_LABELS.items() if metadata.labels.get(label) == suffix), None)
        return WorkloadKey(metadata.namespace, kind, name) if kind and name else key

    @cached_property
    def pod_owners(self) -> list[WorkloadKey]:
        """The owner of each of `lives(Pod)`."""
        return [self.owner(life.object) for life in self.lives(Pod)]

    @cached_property
    def owners(self) -> dict[tuple[str, str], WorkloadKey]:
        """The owner of every pod name in the history."""
        return {life.object.key: owner for life, owner in zip(self.lives(Pod), self.pod_owners, strict=True)}

    @cached_property
    def workloads(self) -> dict[WorkloadKey, Workload]:
        """Those whose controller exists, and those with live pods whose controller was never seen."""
        found = {
            key: Workload(key, life.object, last_seen=life.last_seen)
            for key, life in self.controllers.items()
            if life.alive and not (key.kind in _GO_BETWEENS and life.object.metadata.controller)
        }
        for life, key in zip(self.lives(Pod), self.pod_owners, strict=True):
            if key not in found and key not in self.controllers:
                found[key] = Workload(key)
            if workload := found.get(key):
                workload.lives.append(life)
                workload.last_seen = max(workload.last_seen, life.last_seen)
                if life.alive and not life.object.finished:
                    workload.pods.append(life.object)
        return {key: found[key] for key in sorted(found) if found[key].controller or found[key].pods}

    def ignored(self, key: WorkloadKey) -> bool:
        """Whether the workload or its namespace has opted out of advice."""
        namespace, controller = self.live(Namespace).get(("", key.namespace)), self.controllers.get(key)
        item = controller.object if controller else key.kind == "Pod" and self.live(Pod).get((key.namespace, key.name))
        return bool((namespace and namespace.metadata.ignored) or (item and item.metadata.ignored))

    @cached_property
    def startups(self) -> dict[tuple[str, str], list[Span]]:
        """For each pod name, the spans in which it had started but was not yet Ready."""
        spans: defaultdict[tuple[str, str], list[Span]] = defaultdict(list)
        for life in self.lives(Pod):
            if found := _startups(life):
                spans[life.object.key] += found
        return dict(spans)


def _key(item: Object) -> WorkloadKey:
    return WorkloadKey(item.metadata.namespace, item.kind, item.metadata.name)


def _end_namesakes(lives: list[Life[Object]]) -> None:
    """A name is reused only after its holder is gone, even if nobody reported the deletion."""
    for older, newer in itertools.pairwise(lives):
        if older.object.metadata.name == newer.object.metadata.name and _key(older.object) == _key(newer.object):
            older.end = min(older.end, newer.start)


def _startups(life: Life[Pod]) -> list[Span]:
    """A pod that was Ready and stops being so may be overloaded, so only the time after a start counts."""
    ends: dict[float, float] = {}
    for version in life.versions:
        status = cast("Pod", version.object).status
        ready = status.condition("Ready")
        if ready is None:
            continue
        runs = [c.state.running for c in status.container_statuses if c.state and c.state.running]
        started = max((run.started_at for run in runs if run.started_at), default=status.start_time)
        start = started.timestamp() if started else life.start
        changed = ready.last_transition_time.timestamp() if ready.last_transition_time else None
        if ready.status == "True":
            changed = changed or (version.first if start in ends else start)
            waited = start in ends or changed - start <= _LONGEST_STARTUP_SECONDS
            ends[start] = min(ends.get(start, math.inf), changed if waited else start)
        elif (changed or start) <= start + _SETTLING_SECONDS:
            ends.setdefault(start, life.end)
    starts = sorted(ends)
    spans = [(start, min(ends[start], later)) for start, later in zip(starts, [*starts[1:], math.inf], strict=False)]
    return [(start, end + _SETTLING_SECONDS) for start, end in spans if end > start]
