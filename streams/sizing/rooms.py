"""How large a pod can be and still fit a node."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec

from streams.cluster import quantities
from streams.cluster.nodes import Node, tolerates
from streams.cluster.pods import Pod, PodSpec
from streams.cluster.snapshot import Snapshot, WorkloadKey

Room = tuple[int, int]
"""Millicores and bytes."""


class Rooms:
    """What each node has left after its DaemonSets and static pods."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._nodes = snapshot.nodes
        taken: defaultdict[str, Counter[str]] = defaultdict(Counter)
        resident = (each for key, each in snapshot.workloads.items() if key.kind in ("DaemonSet", "Pod", "Pods"))
        for pod in (pod for workload in resident for pod in workload.pods):
            if (owner := pod.metadata.controller) and owner.kind in ("DaemonSet", "Node"):
                taken[pod.spec.node_name].update(pod.effective_requests())
        self._left: dict[str, Room] = {}
        self._by_room: defaultdict[Room, list[Node]] = defaultdict(list)
        for name, node in self._nodes.items():
            size = quantities.amounts(node.status.allocatable)
            room = size.get("cpu", 0) - taken[name]["cpu"], size.get("memory", 0) - taken[name]["memory"]
            if min(room) > 0:
                self._left[name] = room
                self._by_room[room].append(node)
        self._largest_first = sorted(self._by_room, reverse=True)
        self._known: dict[bytes, tuple[Room, ...]] = {}

    def for_workload(self, key: WorkloadKey, spec: PodSpec, pods: Sequence[Pod]) -> tuple[Room, ...]:
        return self._for_daemon(pods) if key.kind == "DaemonSet" else self._for_pod(spec)

    def _for_pod(self, spec: PodSpec) -> tuple[Room, ...]:
        """The rooms that the pod may use, less those that another exceeds in both resources."""
        needs = msgspec.msgpack.encode(
            (spec.node_selector, spec.tolerations, spec.affinity and spec.affinity.node_affinity)
        )
        if needs not in self._known:
            found: list[Room] = []
            for room in self._largest_first:
                if (not found or room[1] > found[-1][1]) and any(_admits(node, spec) for node in self._by_room[room]):
                    found.append(room)
            self._known[needs] = tuple(found)
        return self._known[needs]

    def _for_daemon(self, pods: Sequence[Pod]) -> tuple[Room, ...]:
        """A DaemonSet's pod must fit every node that it runs on."""
        rooms = []
        for pod in pods:
            if room := self._left.get(pod.spec.node_name):
                own = pod.effective_requests()
                rooms.append((room[0] + own.get("cpu", 0), room[1] + own.get("memory", 0)))
        return ((min(cpu for cpu, _ in rooms), min(memory for _, memory in rooms)),) if rooms else ()


def _admits(node: Node, spec: PodSpec) -> bool:
    labels = node.metadata.labels
    required = spec.affinity and spec.affinity.node_affinity and spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    # Kubernetes' own taints mark passing states, which say nothing of how large a node is.
    taints = [
        t for t in node.spec.taints if t.effect != "PreferNoSchedule" and not t.key.startswith("node.kubernetes.io/")
    ]
    return (
        spec.node_selector.items() <= labels.items()
        and (not terms or any(all(need.matches(labels) for need in term.match_expressions) for term in terms))
        and all(tolerates(spec.tolerations, taint) for taint in taints)
    )
