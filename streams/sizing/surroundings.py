"""The objects around each workload that bear on its size, and which workloads a new snapshot touches."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from streams.cluster.controllers import (
    BudgetSpec,
    HorizontalPodAutoscaler,
    Limit,
    LimitRange,
    Namespace,
    PodDisruptionBudget,
    VerticalPodAutoscaler,
)
from streams.cluster.nodes import Node
from streams.cluster.snapshot import Life, Snapshot, WorkloadKey
from streams.sizing.rooms import Rooms

K = TypeVar("K")


class Around(NamedTuple):
    namespace: Namespace | None
    hpa: HorizontalPodAutoscaler | None
    vpa: VerticalPodAutoscaler | None
    limit_ranges: tuple[Limit, ...]
    budgets: tuple[BudgetSpec, ...]
    last_seen: float
    """Of the two autoscalers."""


class Surroundings:
    def __init__(self, planned: Sequence[Node]) -> None:
        self.snapshot, self._planned = Snapshot(), planned
        self.rooms = Rooms(self.snapshot, planned)
        self._rooms_of = self.snapshot
        self._hpas: dict[WorkloadKey, Life[HorizontalPodAutoscaler]] = {}
        self._vpas: dict[WorkloadKey, Life[VerticalPodAutoscaler]] = {}
        self._namespaces: dict[str, Namespace] = {}
        self._budgets: dict[str, tuple[BudgetSpec, ...]] = {}
        self._owners: set[WorkloadKey] | None = None
        self._ranges: dict[str, tuple[Limit, ...]] = {}

    def follow(self, snapshot: Snapshot) -> set[WorkloadKey | str]:
        """Returns the workloads and the namespaces in which something changed."""
        old, self.snapshot = self.snapshot, snapshot
        touched: set[WorkloadKey | str] = set(_replaced(old.workloads, snapshot.workloads))
        touched |= _replaced(old.controllers, snapshot.controllers)
        changes, self._owners = snapshot.changes_since(old), None
        if changes is None:
            touched |= {*old.owners.values(), *snapshot.owners.values()} - snapshot.workloads.keys()
        touched.update(life.owner for change in changes or () for life in change.old + change.new if life.owner)

        def sighted(*shapes: Any) -> bool:
            return any(old.namesakes.get(shape) is not snapshot.namesakes.get(shape) for shape in shapes)

        if sighted(HorizontalPodAutoscaler, VerticalPodAutoscaler):
            hpas = _by_target(snapshot.lives(HorizontalPodAutoscaler), "scale_target_ref")
            vpas = _by_target(snapshot.lives(VerticalPodAutoscaler), "target_ref")
            touched |= _replaced(self._hpas, hpas) | _replaced(self._vpas, vpas)
            self._hpas, self._vpas = hpas, vpas
        if sighted(Namespace, LimitRange, PodDisruptionBudget):
            namespaces = {name: each for (_, name), each in snapshot.live(Namespace).items()}
            ranges = _by_namespace((name, each.spec.limits) for name, each in snapshot.live(LimitRange).items())
            budgets = _by_namespace((name, (each.spec,)) for name, each in snapshot.live(PodDisruptionBudget).items())
            touched |= _differing(self._namespaces, namespaces) | _differing(self._ranges, ranges)
            touched |= _differing(self._budgets, budgets)
            self._namespaces, self._ranges, self._budgets = namespaces, ranges, budgets
        return touched

    def measure_rooms(self) -> bool:
        """Says whether they may have changed. It reads every node and daemon, so it is not for every sweep."""
        if self._rooms_of is self.snapshot:
            return False
        self._rooms_of, self.rooms = self.snapshot, Rooms(self.snapshot, self._planned)
        return True

    def ended(self, key: WorkloadKey) -> bool:
        """Of a key that is no workload: whether objects once made it one."""
        if key in self.snapshot.controllers:
            return True
        self._owners = self._owners or set(self.snapshot.owners.values())
        return key in self._owners

    def around(self, key: WorkloadKey) -> Around:
        hpa, vpa = self._hpas.get(key), self._vpas.get(key)
        return Around(
            self._namespaces.get(key.namespace),
            hpa.object if hpa else None,
            vpa.object if vpa else None,
            self._ranges.get(key.namespace, ()),
            self._budgets.get(key.namespace, ()),
            max(hpa.last_seen if hpa else 0, vpa.last_seen if vpa else 0),
        )


def _replaced(old: Mapping[K, object], new: Mapping[K, object]) -> set[K]:
    if old is new:
        return set()
    changed = {key for key, value in new.items() if old.get(key) is not value}
    return changed | (old.keys() - new.keys())


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> set[str]:
    return {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}


def _by_namespace(found: Iterable[tuple[tuple[str, str], tuple[K, ...]]]) -> dict[str, tuple[K, ...]]:
    joined: defaultdict[str, list[K]] = defaultdict(list)
    for (namespace, _), items in found:
        joined[namespace] += items
    return {namespace: tuple(items) for namespace, items in joined.items()}


def _by_target(lives: list[Life[Any]], field: str) -> dict[WorkloadKey, Life[Any]]:
    aimed = ((getattr(life.object.spec, field), life) for life in lives if life.alive)
    return {WorkloadKey(life.object.metadata.namespace, target.kind, target.name): life for target, life in aimed}
