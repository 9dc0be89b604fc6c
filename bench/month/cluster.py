"""A small Kubernetes: rolling updates, a scheduler that spreads, and nodes that share out CPU and kill for memory."""

import itertools
import math
from collections import Counter, defaultdict

from bench.month.objects import Deployment, Node, Pod
from tests.builders import DAY, HOUR, MINUTE, START

NODE_START_SECONDS = 3 * MINUTE


class Cluster:
    def __init__(self, services, group, nodes, advised):
        self.now, self._serial = START - DAY, itertools.count()
        self.nodes, self.pending, self.starting = {}, [], []
        self.days = defaultdict(Counter)
        """What happened on each day."""
        self.changed = {}
        """Since it was last cleared: each object, and whether it still exists."""
        self.deployments = {}
        for each in services:
            autoscaled = each.scaling == "hpa" or (advised and each.scaling == "live")
            self.deployments[each.name] = Deployment(each, each.replicas, each.template, autoscaled)
        self._unsettled = dict.fromkeys(self.deployments.values())
        self.changed |= dict.fromkeys(self.deployments.values(), True)
        for _ in range(nodes):
            self.add_node(group)
        for _ in range(10):
            self.tick(self.now + MINUTE)
        self.days.clear()

    def count(self, what, amount=1):
        self.days[(self.now - START) // DAY][what] += amount

    def add_node(self, group):
        node = Node(f"node-{next(self._serial)}", group, self.now, self.now + NODE_START_SECONDS)
        self.nodes[node.name], self.changed[node] = node, True
        self.starting.append(node)
        return node

    def cordon(self, node):
        node.cordoned = self.changed[node] = True

    def remove_node(self, node):
        for pod in list(node.pods):
            self.delete(pod)
        if node in self.starting:
            self.starting.remove(node)
        del self.nodes[node.name]
        self.changed[node] = False

    def update(self, deployment, **fields):
        if any(getattr(deployment, name) != value for name, value in fields.items()):
            vars(deployment).update(fields)
            self._unsettled[deployment], self.changed[deployment] = None, True

    def delete(self, pod):
        pod.owner.pods.remove(pod)
        if node := pod.node:
            node.pods.remove(pod)
            node.millicores -= pod.template.millicores
            node.memory_bytes -= pod.template.memory_bytes
        for queue in (self.pending, self.starting):
            if pod in queue:
                queue.remove(pod)
        self._unsettled[pod.owner], self.changed[pod] = None, False

    def tick(self, now):
        self.now = now
        for started in [each for each in self.starting if each.ready_at <= now]:
            self.starting.remove(started)
            started.ready = self.changed[started] = True
        self.settle()
        self.count("pod-minutes pending", len(self.pending))
        self.count("pods pending for 15 minutes", sum(now - pod.created == 15 * MINUTE for pod in self.pending))
        self.count("pod-hours", sum(len(each.pods) for each in self.deployments.values()) * MINUTE / HOUR)
        self.count("requested core-hours", sum(node.millicores for node in self.nodes.values()) / 1000 * MINUTE / HOUR)
        self.count(
            "allocatable core-hours", sum(node.group.millicores for node in self.nodes.values()) / 1000 * MINUTE / HOUR
        )
        self.count("node-hours", len(self.nodes) * MINUTE / HOUR)
        self.count("bill", sum(node.group.price_per_hour for node in self.nodes.values()) * MINUTE / HOUR)

    def settle(self):
        """The controllers and the scheduler take their turn."""
        self._unsettled = {deployment: None for deployment in list(self._unsettled) if not self._roll(deployment)}
        self.pending = [pod for pod in self.pending if not self._schedule(pod)]

    def _roll(self, deployment):
        """A step of a rolling update with the default 25% of surge and of unavailable pods. Says if it is complete."""
        wanted, pods = deployment.replicas, deployment.pods
        ranked = sorted(pods, key=lambda pod: (pod.node is not None, pod.ready, -pod.created))
        new, old = ([pod for pod in ranked if (pod.template == deployment.template) is want] for want in (True, False))
        for pod in new[: max(len(new) - wanted, 0)]:
            self.delete(pod)
        for pod in old:
            if not pod.ready or sum(each.ready for each in pods) > wanted - wanted // 4:
                self.delete(pod)
        for _ in range(min(wanted - len(new), wanted + math.ceil(wanted / 4) - len(pods))):
            pod = Pod(f"{deployment.service.name}-{next(self._serial)}", deployment, deployment.template, self.now)
            pods.append(pod)
            self.pending.append(pod)
            self.changed[pod] = True
        return len(pods) == wanted and all(pod.template == deployment.template for pod in pods)

    def _schedule(self, pod):
        """On the least requested node, as kube-scheduler does by default. It knows nothing of advised destinations."""
        size, taken = pod.template, [each.node for each in pod.owner.pods] if pod.owner.service.apart else ()
        best, least = None, math.inf
        for node in self.nodes.values():
            cpu = (node.millicores + size.millicores) / node.group.millicores
            memory = (node.memory_bytes + size.memory_bytes) / node.group.memory_bytes
            if max(cpu, memory) <= 1 and cpu + memory < least and node.ready and not (node.cordoned or node in taken):
                best, least = node, cpu + memory
        if best:
            pod.node = best
            best.pods.append(pod)
            best.millicores += size.millicores
            best.memory_bytes += size.memory_bytes
            self._start(pod)
        return best

    def _start(self, pod):
        pod.started, pod.ready_at, pod.ready = self.now, self.now + pod.owner.service.start_minutes * MINUTE, False
        self.starting.append(pod)
        self.changed[pod] = True

    def hold_memory(self, sample):
        """Kills the pods that pass their limit, and evicts from a full node those that are furthest over request."""
        for node in self.nodes.values():
            used = {pod: pod.owner.service.memory_bytes[sample] for pod in node.pods if pod.ready}
            for pod in [pod for pod, amount in used.items() if amount > pod.template.limit_bytes]:
                pod.kills, pod.killed_run = pod.kills + 1, (pod.started, self.now)
                self._start(pod)
                self.count("OOM kills")
                self.count(
                    "OOM kills under a lowered limit", bool(used.pop(pod) <= pod.owner.service.template.limit_bytes)
                )
            while sum(used.values()) > node.group.memory_bytes:
                greediest = max(used, key=lambda pod: used[pod] - pod.template.memory_bytes)
                del used[greediest]
                self.delete(greediest)
                self.count("evictions for memory pressure")

    def serve(self, sample):
        """The millicores that each Ready pod gets, and the cluster's totals.

        A pod is sure of its request. What a node has left is shared by the pods that want more.
        """
        wants, demand, covered = {}, 0.0, 0.0
        for deployment in self.deployments.values():
            ready, total = [pod for pod in deployment.pods if pod.ready], deployment.service.demand_millicores[sample]
            wants |= dict.fromkeys(ready, float(total) / max(len(ready), 1))
            demand += total
        served = {}
        for node in self.nodes.values():
            sure = {pod: min(wants[pod], pod.template.millicores) for pod in node.pods if pod.ready}
            granted = sum(sure.values())
            share = min((node.group.millicores - granted) / max(sum(map(wants.get, sure)) - granted, 1e-9), 1)
            served |= {pod: amount + share * (wants[pod] - amount) for pod, amount in sure.items()}
            covered += granted
        return served, {"demand": demand, "unserved": demand - sum(served.values()), "over request": demand - covered}
