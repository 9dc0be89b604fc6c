"""An operator who feeds the engine and does whatever it says, at once."""

from collections import defaultdict

from bench.month.objects import GROUPS, MOST_REPLICAS
from streams.cluster import quantities
from streams.decoding.batch import Origin
from streams.decoding.decoder import Decoder
from streams.engine.engine import Engine
from streams.settings import Settings
from tests.builders import DAY, HOUR, START, stamp


class Operator:
    def __init__(self, cluster, settings=None, log=None):
        self._cluster, self._log = cluster, log
        groups = [group.settings() for group in GROUPS.values()]
        self._engine = Engine("default", Settings(node_groups=groups, **settings or {}))
        self._events = [each.autoscaler() | {"time": START} for each in cluster.deployments.values() if each.autoscaled]
        self._standing, self._refused = {}, set()
        self._leaving, self._steps, self._moving = [], [], []
        self._last_removal = 0
        self._last_change = {}

    def observe(self, served, sample):
        memory = [pod.owner.service.memory_bytes[sample] for pod in served]
        head = {"time": self._cluster.now, "namespace": "shop", "container": "app"}
        cpu = [millicores / 1000 for millicores in served.values()]
        self._events.append(head | {"pod": [pod.name for pod in served], "cpu": cpu, "memory": list(map(int, memory))})

    def watch(self):
        for item, exists in self._cluster.changed.items():
            kind = "MODIFIED" if exists else "DELETED"
            self._events.append({"type": kind, "time": self._cluster.now, "object": item.manifest()})

    def act(self, sweep):
        """Between sweeps, as in the worker, only a pod that the scheduler refuses gets an answer."""
        cluster, engine = self._cluster, self._engine
        known, self._refused = self._refused, set(cluster.pending)
        if sweep or self._refused - known:
            self._feed()
            news = engine.sweep(settled=False) if sweep else engine.ledger.news(engine.plan(), engine.now, False)
            for publication in news:
                self._read(publication)
            if not self._leaving:
                self._begin_removals()
        self._continue_removals()

    def _feed(self):
        decoder = Decoder()
        decoder.add(self._events, Origin("month"))
        decoded, self._events = decoder.finish(), []
        assert not decoded.faults, decoded.faults
        for batch in decoded.batches:
            self._engine.add(batch)

    def _note(self, text):
        if self._log:
            self._log(f"{stamp(self._cluster.now)} {text}")

    def _read(self, publication):
        message, old = publication.message, self._standing.pop(publication.id, None)
        if publication.type not in ("replicas", "resources", "scale_up", "eviction", "replacement") or not message:
            return
        self._standing[publication.id] = message
        self._cluster.count(f"{message.type} messages", not old or old.gist() != message.gist())
        if message.type == "scale_up":
            self._scale_up(message)
        elif message.type == "replicas":
            self._set_count(message, self._cluster.deployments[message.workload.name])
        elif message.type == "resources" and message.patch:
            self._set_requests(message, self._cluster.deployments[message.workload.name])

    def _set_count(self, message, deployment):
        if deployment.service.scaling == "live" and message.live_target:
            count = min(max(message.live_target, 2), MOST_REPLICAS)
            self._cluster.count("live count changes", count != deployment.replicas)
            self._cluster.update(deployment, replicas=count)
        elif message.patch and (count := message.patch["spec"]["replicas"]) != deployment.replicas:
            self._patched("replica patches", deployment, message, {"replicas": (deployment.replicas, count)})
            self._cluster.update(deployment, replicas=count)

    def _set_requests(self, message, deployment):
        (container,), old = message.patch["spec"]["template"]["spec"]["containers"], deployment.template
        sizes = {kind: quantities.amounts(amounts) for kind, amounts in container["resources"].items()}
        new = old._replace(
            millicores=sizes["requests"]["cpu"],
            memory_bytes=sizes["requests"]["memory"],
            limit_bytes=sizes.get("limits", {}).get("memory", old.limit_bytes),
        )
        if new != old:
            changes = {name: pair for name, *pair in zip(old._fields, old, new, strict=True) if pair[0] != pair[1]}
            self._patched("request patches", deployment, message, changes)
            self._cluster.update(deployment, template=new)

    def _patched(self, what, deployment, message, changes):
        now, reverses = self._cluster.now, False
        for field, (old, new) in changes.items():
            then, rose = self._last_change.get((deployment, field), (0, None))
            reverses |= now - then < DAY and rose and new < old
            self._last_change[deployment, field] = now, new > old
        self._cluster.count(what)
        self._cluster.count("raises cut again within a day", bool(reverses))
        self._note(f"{deployment.service.name} ({deployment.service.scaling}) {changes}: {message.reason}")

    def _add(self, wanted):
        return [self._cluster.add_node(GROUPS[each.group]) for each in wanted for _ in range(each.count)]

    def _scale_up(self, message):
        if added := len(self._add(message.nodes)):
            self._cluster.count("nodes added", added)
            self._cluster.count("nodes added within an hour of a drain", added * self._just_drained)
            self._note(f"scale-up: {message.reason} {[pod.name for pod in self._cluster.pending][:5]}")

    @property
    def _just_drained(self):
        return bool(self._leaving) or self._cluster.now - self._last_removal < HOUR

    def _begin_removals(self):
        """All the drains and replacements that stand, as one operation. The next waits until it is over."""
        cluster, steps = self._cluster, defaultdict(list)
        for message in self._standing.values():
            if message.type == "replacement":
                names, self._moving = message.remove, self._moving + self._add(message.add)
            elif message.type == "eviction" and not message.blocked_by:
                names = [message.node]
            else:
                continue
            for node in map(cluster.nodes.get, names):
                cluster.cordon(node)
                self._leaving.append(node)
                cluster.count("nodes replaced" if message.type == "replacement" else "nodes drained")
                cluster.count("nodes removed in their first hour", cluster.now - node.created < HOUR)
            for move in message.pods:
                steps[move.step].append(move.name)
            self._note(f"{message.type}: {message.reason}")
        self._steps = [steps[step] for step in sorted(steps)]

    def _continue_removals(self):
        """A step waits for the new nodes, and for the workloads of the step before to be Ready again."""
        cluster = self._cluster
        if not self._leaving or any(
            not each.ready for each in self._moving if each in cluster.starting + cluster.pending
        ):
            return
        self._leaving = [node for node in self._leaving if node.name in cluster.nodes]
        names = self._steps.pop(0) if self._steps else [pod.name for node in self._leaving for pod in node.pods]
        evicted = [pod for node in self._leaving for pod in node.pods if pod.name in names]
        for pod in evicted:
            cluster.delete(pod)
        cluster.count("evictions by drains", len(evicted))
        cluster.settle()
        self._moving = [pod for each in evicted for pod in each.owner.pods if pod.created == cluster.now]
        cluster.count(
            "evicted pods that found no room", len({pod for pod in self._moving if not pod.node} - self._refused)
        )
        for node in [node for node in self._leaving if not node.pods]:
            cluster.remove_node(node)
            self._leaving.remove(node)
            self._last_removal = cluster.now
