"""The scheduler's filters that look only at a node. Each answers with a mask over every slot of a table.

The slots are the existing nodes, then one template for each offer, then spare ones for copies of the templates.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.cluster.metadata import Requirement
from streams.cluster.nodes import HOSTNAME, REGION, ZONE, Node, PersistentVolume, Taint, tolerates
from streams.cluster.pods import NodeSelector, NodeTerm, PodSpec, Toleration
from streams.placement.cohorts import encode

Mask = NDArray[np.bool_]
Ints = NDArray[np.intp]
Floats = NDArray[np.float64]

NODE, CLUSTER = " node", " cluster"
"""Topology keys that no label can be: each node apart, and all together."""
NARROW = (NODE, HOSTNAME)
_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeTable:
    def __init__(self, nodes: list[Node], spare: int) -> None:
        self.nodes = nodes
        self.slots = len(nodes) + spare
        self._domains: dict[str, tuple[Ints, dict[str, int]]] = {}
        self._masks: dict[bytes, Mask] = {}
        self._origins = np.arange(self.slots) % max(len(nodes), 1)
        kinds: dict[bytes, int] = {}
        self._taint_kinds = np.array([kinds.setdefault(encode(n.spec.taints), len(kinds)) for n in nodes], np.intp)
        self._taints = {kind: node.spec.taints for kind, node in zip(self._taint_kinds.tolist(), nodes, strict=True)}

    def copy(self, template: int, slot: int) -> None:
        if self._origins[slot] != template:
            self._origins[slot] = template
            wide: list[NDArray[Any]] = [ids for key, (ids, _) in self._domains.items() if key not in NARROW]
            for column in (*wide, *self._masks.values()):
                column[slot] = column[template]

    def domains(self, key: str) -> Ints:
        """A number for each value of a label, from 1; 0 where a node lacks it. None exceeds `slots`."""
        return self._column(key)[0]

    def _column(self, key: str) -> tuple[Ints, dict[str, int]]:
        if key not in self._domains:
            numbers: dict[str, int] = {}
            values = [
                node.metadata.name if key == NODE else "" if key == CLUSTER else node.metadata.labels.get(key)
                for node in self.nodes
            ]
            known = [0 if value is None else numbers.setdefault(value, len(numbers) + 1) for value in values]
            ids = np.array(known, np.intp)[self._origins]
            if key in NARROW:
                ids[len(known) :] = np.arange(len(known), self.slots) + 1
            self._domains[key] = ids, numbers
        return self._domains[key]

    def mask(self, key: object, make: Callable[[], Mask]) -> Mask:
        """Made once for each key, and kept true as templates are copied. Never change it."""
        if (name := encode(key)) not in self._masks:
            self._masks[name] = make()[self._origins]
        return self._masks[name]

    def joined(self, masks: list[Mask]) -> Mask:
        """Of masks that `mask` made."""
        return self.mask(list(map(id, masks)), lambda: self.all(masks))

    def all(self, masks: Iterable[Mask]) -> Mask:
        result = np.ones(self.slots, bool)
        for mask in masks:
            result &= mask
        return result

    def uncordoned(self, tolerations: tuple[Toleration, ...]) -> Mask:
        exempt = tolerates(tolerations, _CORDON)
        return self.mask(
            ("cordon", exempt), lambda: np.array([exempt or not node.spec.unschedulable for node in self.nodes], bool)
        )

    def tolerated(self, tolerations: tuple[Toleration, ...]) -> Mask:
        def passes(kind: int) -> bool:
            hard = (taint for taint in self._taints[kind] if taint.effect in ("NoSchedule", "NoExecute"))
            return all(tolerates(tolerations, taint) for taint in hard)

        kinds = range(len(self._taints))
        return self.mask(("taints", tolerations), lambda: np.array(list(map(passes, kinds)), bool)[self._taint_kinds])

    def selected(self, spec: PodSpec) -> Mask:
        """By the node selector and the required node affinity."""
        required = spec.node_affinity
        labels = (self._matching(Requirement(key, "In", (value,))) for key, value in spec.node_selector.items())
        return self.mask(("affinity", spec.node_selector, required), lambda: self.all(labels) & self._any(required))

    def reaching(self, volumes: list[PersistentVolume]) -> Mask:
        rules = [
            (
                volume.spec.node_affinity.required if volume.spec.node_affinity else None,
                {key: value for key, value in volume.metadata.labels.items() if key in ZONE + REGION},
            )
            for volume in volumes
        ]
        masks = (self._any(required) & self._in_zones(labels) for required, labels in rules)
        return self.mask(("volumes", rules), lambda: self.all(masks))

    def _in_zones(self, labels: dict[str, str]) -> Mask:
        inside = self.all(())
        for key, value in labels.items():
            places, current = tuple(value.split("__")), (ZONE if key in ZONE else REGION)[0]
            renamed = (self.domains(key) == 0) & self._matching(Requirement(current, "In", places))
            inside &= self._matching(Requirement(key, "In", places)) | renamed
        return inside | self.all(self.domains(key) == 0 for key in ZONE + REGION) if labels else inside

    def _any(self, selector: NodeSelector | None) -> Mask:
        if selector is None:
            return self.all(())
        return ~self.all(~self._term(term) for term in selector.node_selector_terms)

    def _term(self, term: NodeTerm) -> Mask:
        keys = {"metadata.name": NODE}
        fields = [Requirement(keys.get(f.key, ""), f.operator, f.values) for f in term.match_fields]
        requirements = [*term.match_expressions, *fields]
        well_formed = all(r.key and bool(r.values) != r.operator.endswith(("Exists", "Exist")) for r in requirements)
        return self.all(map(self._matching, requirements)) & bool(requirements and well_formed)

    def _matching(self, requirement: Requirement) -> Mask:
        ids, numbers = self._column(requirement.key)
        passes = np.zeros(self.slots + 1, bool)
        passes[0] = requirement.matches({})
        for value in numbers.keys() & requirement.values if requirement.operator == "In" else numbers:
            passes[numbers[value]] = requirement.matches({requirement.key: value})
        result: Mask = passes[ids[self._origins]]
        return result
