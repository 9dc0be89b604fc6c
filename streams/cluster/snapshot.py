"""What is known of a cluster's objects at one sweep: those that exist, those that did, and who owns each pod."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar, cast

from streams.cluster.controllers import Controller, Namespace
from streams.cluster.inventory import Version
from streams.cluster.metadata import Object
from streams.cluster.nodes import Node
from streams.cluster.pods import Pod

T = TypeVar("T", bound=Object)
Span = tuple[float, float]
PodName = tuple[str, str]
Namesakes = Mapping[tuple[str, str, str], tuple["Life[Any]", ...]]
"""By kind, namespace and name, the objects that have had that name, oldest first."""

GO_BETWEENS = ("ReplicaSet", "ReplicationController", "Job")
"""Owners that usually act for another."""
_HASH_LABELS = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}


class WorkloadKey(NamedTuple):
    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


@dataclass(slots=True)
class Life(Generic[T]):
    """One object through time, in Unix seconds. It is the very same from snapshot to snapshot until it changes."""

    object: T
    """Its newest version."""
    versions: list[Version]
    """The newest is last. Only Pods, Nodes and volumes keep older ones. Later sightings change this very list."""
    start: float
    """Its creation, or its first sighting if that is earlier or the creation is unknown."""
    end: float
    """Infinite while it exists."""
    owner: WorkloadKey | None = None
    """Of a pod."""

    @property
    def alive(self) -> bool:
        return self.end == math.inf

    @property
    def last_seen(self) -> float:
        return self.versions[-1].last


@dataclass(slots=True)
class Workload:
    """The very same from snapshot to snapshot, until its controller or one of its pods is sighted."""

    key: WorkloadKey
    controller: Controller | None = None
    """None where only pods name it."""
    pods: list[Pod] = field(default_factory=list)
    """Those that exist and have not finished, by name."""
    lives: list[Life[Pod]] = field(default_factory=list)
    """Every pod in the history, deleted ones too."""
    last_seen: float = 0
    """The newest sighting of the controller or of a pod."""


class Change(NamedTuple):
    """One name's objects before and after."""

    shape: type[Object]
    old: tuple[Life[Any], ...]
    new: tuple[Life[Any], ...]


@dataclass(eq=False)
class Snapshot:
    """Replaced whenever an object is sighted, so its identity is a cache key; `changes_since` says what is new."""

    group_label: str | None = None
    namesakes: dict[type[Object], Namesakes] = field(default_factory=dict)
    """A shape's mapping is the very same until an object of that shape is sighted."""
    controllers: dict[WorkloadKey, Life[Controller]] = field(default_factory=dict)
    """The newest controller of each name, even if deleted. This and the next three are in no set order."""
    live_pods: dict[PodName, Pod] = field(default_factory=dict)
    """Finished ones too."""
    owners: dict[PodName, WorkloadKey] = field(default_factory=dict)
    """Of every pod name in the history."""
    startups: dict[PodName, list[Span]] = field(default_factory=dict)
    """The spans in which a pod had started but was not yet Ready."""
    workloads: dict[WorkloadKey, Workload] = field(default_factory=dict)
    """By name: those whose controller exists, and those with live pods whose controller was never seen."""
    last_seen: float = 0
    """The newest sighting of any object."""
    serial: int = 0
    recent: tuple[list[Change], ...] = ()
    """What led to the last few snapshots, this one last."""
    sorted_lives: dict[type[Object], list[Life[Any]]] = field(default_factory=dict)
    sorted_live: dict[type[Object], dict[tuple[str, str], Any]] = field(default_factory=dict)

    def changes_since(self, earlier: "Snapshot | None") -> list[Change] | None:
        """In order, perhaps several for one name. None means that anything may have changed."""
        if earlier is None or self.serial - earlier.serial > len(self.recent):
            return None
        return list(itertools.chain.from_iterable(self.recent[len(self.recent) - (self.serial - earlier.serial) :]))

    def lives(self, shape: type[T]) -> list[Life[T]]:
        """Every object of a shape in the history, deleted ones too, by kind and name."""
        if shape not in self.sorted_lives:
            names = self.namesakes.get(shape, {})
            self.sorted_lives[shape] = list(itertools.chain.from_iterable(map(names.__getitem__, sorted(names))))
        return self.sorted_lives[shape]

    def live(self, shape: type[T]) -> dict[tuple[str, str], T]:
        """Existing objects by namespace and name: in that order except for pods. For controllers, see `controllers`."""
        if shape is Pod:
            return cast("dict[tuple[str, str], T]", self.live_pods)
        if shape not in self.sorted_live:
            self.sorted_live[shape] = {life.object.key: life.object for life in self.lives(shape) if life.alive}
        return self.sorted_live[shape]

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {name: node for (_, name), node in self.live(Node).items()}

    def owner(self, pod: Pod) -> WorkloadKey:
        """The workload that a pod's history belongs to."""
        metadata, direct = pod.metadata, pod.metadata.controller
        if direct is None or direct.kind == "Node":
            group = metadata.labels.get(self.group_label or "")
            return WorkloadKey(metadata.namespace, "Pods" if group else "Pod", group or metadata.name)
        key = WorkloadKey(metadata.namespace, direct.kind, direct.name)
        if direct.kind not in GO_BETWEENS:
            return key
        if between := self.controllers.get(key):
            above = between.object.metadata.controller
            return WorkloadKey(metadata.namespace, above.kind, above.name) if above else key
        name, _, suffix = direct.name.rpartition("-")
        kind = next((kind for label, kind in _HASH_LABELS.items() if metadata.labels.get(label) == suffix), None)
        return WorkloadKey(metadata.namespace, kind, name) if kind and name else key

    def ignored(self, key: WorkloadKey) -> bool:
        """Whether the workload or its namespace has opted out of advice."""
        namespace, controller = self.live(Namespace).get(("", key.namespace)), self.controllers.get(key)
        item = controller.object if controller else key.kind == "Pod" and self.live(Pod).get((key.namespace, key.name))
        return bool((namespace and namespace.metadata.ignored) or (item and item.metadata.ignored))


def inferred_owners(go_between: WorkloadKey) -> list[WorkloadKey]:
    """Every workload that `Snapshot.owner` can give the pods of a go-between that has not been seen."""
    name = go_between.name.rpartition("-")[0]
    return [go_between, *(WorkloadKey(go_between.namespace, kind, name) for kind in _HASH_LABELS.values())]
