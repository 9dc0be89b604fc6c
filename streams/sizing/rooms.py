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
    """What each node has left after its DaemonSets and static pods. `planned` are nodes that could be added."""

    def __init__(self, snapshot: Snapshot, planned: Sequence[Node]) -> None:
        self._nodes = snapshot.nodes
        nodes = self._nodes | {f"planned/{number}": node for number, node in enumerate(planned)}
        taken = _resident_requests(snapshot, nodes)
        self._left: dict[str, Room] = {}
        self._by_room: defaultdict[Room, list[Node]] = defaultdict(list)
        for name, node in nodes.items():
            size = quantities.amounts(node.status.allocatable or node.status.capacity)
            room = size.get("cpu", 0) - taken[name]["cpu"], size.get("memory", 0) - taken[name]["memory"]
            if min(room) > 0:
                self._left[name] = room
                self._by_room[room].append(node)
        self._largest_first = sorted(self._by_room, reverse=True)
        self._known: dict[bytes, tuple[Room, ...]] = {}

    def for_workload(self, key: WorkloadKey, spec: PodSpec, pods: Sequence[Pod]) -> tuple[Room, ...]:
        if key.kind == "DaemonSet":
            return self._for_daemon(pods)
        if not (rooms := self._for_pod(spec)):
            return ()
        # A node that no object describes holds at least the pod that runs on it.
        held = (
            pod.effective_requests() for pod in pods if pod.spec.node_name and pod.spec.node_name not in self._nodes
        )
        return rooms + tuple(sorted({(each.get("cpu", 0), each.get("memory", 0)) for each in held}))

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


def _resident_requests(snapshot: Snapshot, nodes: dict[str, Node]) -> defaultdict[str, Counter[str]]:
    """By node. A DaemonSet also counts where its pod is due, but has not been seen."""
    taken: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for key, workload in snapshot.workloads.items():
        for pod in workload.pods if key.kind in ("DaemonSet", "Pod", "Pods") else ():
            if (owner := pod.metadata.controller) and owner.kind in ("DaemonSet", "Node"):
                taken[pod.spec.node_name].update(pod.effective_requests())
        if key.kind == "DaemonSet":
            template = workload.controller and workload.controller.template
            if model := template or min(workload.pods, key=lambda pod: pod.metadata.name, default=None):
                requests = model.spec.effective_requests()
                for name in nodes.keys() - {pod.spec.node_name for pod in workload.pods}:
                    if _admits(nodes[name], model.spec):
                        taken[name].update(requests)
    return taken


def _admits(node: Node, spec: PodSpec) -> bool:
    labels = node.metadata.labels
    if not spec.node_selector.items() <= labels.items():
        return False
    required = spec.affinity and spec.affinity.node_affinity and spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    # Kubernetes' own taints mark passing states, which say nothing of how large a node is.
    taints = [
        t for t in node.spec.taints if t.effect != "PreferNoSchedule" and not t.key.startswith("node.kubernetes.io/")
    ]
    return (not terms or any(all(need.matches(labels) for need in term.match_expressions) for term in terms)) and all(
        tolerates(spec.tolerations, taint) for taint in taints
    )
