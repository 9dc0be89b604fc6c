"""The descheduler's HighNodeUtilization, except that every pod it evicts has a proven destination."""

from collections import Counter
from functools import cached_property

import numpy as np

from streams.cluster import quantities
from streams.cluster.nodes import tolerates
from streams.cluster.pods import Resources
from streams.placement import proof
from streams.placement.allowance import NODES, Allowance, Block
from streams.placement.cluster import Cluster
from streams.placement.cohorts import Cohort, Tenant
from streams.placement.drain import Candidates, Drains
from streams.placement.holds import DESCHEDULER
from streams.placement.nodes import Mask
from streams.placement.policy import Evictor, Policy, Utilization

_BASIC = ("cpu", "memory", "pods")


def _quality(cohort: Cohort) -> int:
    """0 for BestEffort, 1 for Burstable and 2 for Guaranteed."""
    spec = cohort.spec
    parts: list[Resources] = [spec.resources] if spec.resources else []
    parts = parts or [container.resources for container in spec.containers + spec.init_containers]
    pairs = [(p.requested.get(r, 0), quantities.amounts(p.limits).get(r, 0)) for p in parts for r in ("cpu", "memory")]
    return any(map(any, pairs)) * (1 + all(request == limit > 0 for request, limit in pairs))


class Cycle:
    """One run of a policy. `drains` has every pod to evict, and `blocks` the sources that do not end up empty."""

    def __init__(self, cluster: Cluster, candidates: Candidates, allowance: Allowance, policy: Policy) -> None:
        self._cluster, self._candidates, self._allowance, self._policy = cluster, candidates, allowance, policy
        self.drains, self.blocks = Drains(), dict[int, Block]()
        self.in_place: list[Tenant] = []
        """Evicted pods that need no destination, such as a DaemonSet's."""
        self._evicted: Counter[tuple[str, str]] = Counter()
        self._closed: set[int] = set()
        selector, mark = policy.nodes, cluster.scheduler.mark()
        nodes = [
            s for s, host in enumerate(cluster.hosts) if host.ready and selector.matches(host.node.metadata.labels)
        ]
        for profile in policy.profiles:
            if profile.enabled and profile.utilization:
                self._balance(nodes, profile.utilization, profile.evictor)
        cluster.scheduler.undo(mark)
        self._prove()

    def _prove(self) -> None:
        scheduler, homes = self._cluster.scheduler, self.drains.moves
        while failed := (proved := proof.move(scheduler, homes))[1]:
            for pod in failed:
                self.blocks.setdefault(scheduler.index[pod.node], Block("move-order", pod))
                del homes[pod]
        self.drains = Drains([slot for slot in self.drains.nodes if slot not in self.blocks], proved[0])

    @cached_property
    def _pods(self) -> list[list[Tenant]]:
        return [[pod for pod in pods if not pod.cohort.waits] for pods in self._cluster.tenants]

    @cached_property
    def _requests(self) -> dict[Cohort, Counter[str]]:
        """From the spec alone, as upstream has it."""
        cohorts = {pod.cohort for pods in self._pods for pod in pods}
        return {cohort: Counter(cohort.spec.effective_requests() | {"pods": 1}) for cohort in cohorts}

    def _balance(self, nodes: list[int], settings: Utilization, evictor: Evictor) -> None:
        hosts, names = self._cluster.hosts, list(dict.fromkeys([*_BASIC, *settings.thresholds]))
        used = {s: {name: sum(self._requests[p.cohort][name] for p in self._pods[s]) for name in names} for s in nodes}
        sizes = {
            s: Counter(quantities.amounts(hosts[s].node.status.allocatable or hosts[s].node.status.capacity))
            for s in nodes
        }
        low = {
            slot
            for slot in nodes
            if all(
                not sizes[slot][r] or 100 * used[slot][r] <= most * sizes[slot][r]
                for r, most in settings.thresholds.items()
            )
        }
        targets = [s for s in nodes if s not in low and s not in self._closed and not hosts[s].node.spec.unschedulable]
        if len(low) <= settings.number_of_nodes or not targets:
            return
        pool = Counter({name: sum(sizes[slot][name] - used[slot][name] for slot in targets) for name in names})
        fitting = evictor.nodes if evictor.node_fit else None
        homes = self._cluster.hosts_where([not fitting or fitting.matches(h.node.metadata.labels) for h in hosts])
        homes &= self._candidates.homes & np.isin(np.arange(len(homes)), targets)
        sources = (low & self._candidates.movers.keys()) - self._closed - set(self.drains.moves.values())
        for slot in sorted(sources, key=lambda slot: (sum(used[slot].values()), slot))[: self._allowance.left[NODES]]:
            self._closed.add(slot)
            bill = self._allowance.bill(slot, [])
            block = self._candidates.node_block(slot) or self._allowance.refusal(bill, [])
            if block := block or self._empty(slot, settings, evictor, pool, homes):
                self.blocks[slot] = block
            else:
                self.drains.nodes.append(slot)
                self._allowance.left.subtract(bill)

    def _empty(
        self, slot: int, settings: Utilization, evictor: Evictor, pool: Counter[str], homes: Mask
    ) -> Block | None:
        """Evicts what the policy allows, and returns why the first pod that stays does."""
        block, reluctant = None, f"{DESCHEDULER}prefer-no-eviction"

        def order(pod: Tenant) -> tuple[bool, int, int, bool]:
            cohort = pod.cohort
            return cohort.spec.priority is not None, cohort.priority, _quality(cohort), reluctant in cohort.annotations

        for pod in sorted(self._pods[slot], key=order):
            rule = self._protection(pod, evictor) or self._exclusion(pod, settings, evictor) or self._limit(pod)
            rule = rule or ("no-room" if min(pool.values()) <= 0 else self._evict(pod, slot, homes))
            if not rule:
                pool.subtract({name: self._requests[pod.cohort][name] for name in pool})
            elif pod.cohort.needs_home:
                block = block or Block(rule, pod)
        return block

    def _protection(self, pod: Tenant, evictor: Evictor) -> str | None:
        census, cohort, protections = self._cluster.census, pod.cohort, evictor.protections
        if cohort in census.ignored:
            return "ignored"
        if f"{DESCHEDULER}evict" in cohort.annotations:
            return None
        classes = {each.name for each in evictor.pod_protections.config.claims.protected_storage_classes}
        claims = [census.claims.get(key) for key in cohort.claims]
        critical = cohort.spec.priority is not None and cohort.priority >= evictor.critical_priority(self._priorities)
        optional = {
            "DaemonSetPods": cohort.daemon,
            "PodsWithLocalStorage": any(volume.host_path or volume.empty_dir for volume in cohort.spec.volumes),
            "SystemCriticalPods": critical,
            "PodsWithPVC": any(not (claim and classes) or claim.spec.storage_class_name in classes for claim in claims),
            "PodsWithoutPDB": cohort not in self._allowance.covered,
            "PodsWithResourceClaims": cohort.spec.resource_claims,
        }
        reluctant = f"{DESCHEDULER}prefer-no-eviction" in cohort.annotations
        rules = {
            "no-controller": not cohort.controller or cohort.static or cohort.state == "terminating",
            **{name: applies for name, applies in optional.items() if name in protections},
            "prefer-no-eviction": reluctant and evictor.no_eviction_policy == "Mandatory",
            "labelSelector": not evictor.label_selector.matches(cohort.labels),
            "minReplicas": self._replicas[cohort.namespace, cohort.controller] < evictor.min_replicas,
            "minPodAge": evictor.min_pod_age and pod in census.immature,
        }
        return next((rule for rule, applies in rules.items() if applies), None)

    @cached_property
    def _priorities(self) -> dict[str, int]:
        return {cohort.spec.priority_class_name: cohort.priority for cohort in self._cluster.scheduler.requests}

    @cached_property
    def _replicas(self) -> Counter[tuple[str, tuple[str, str] | None]]:
        census = self._cluster.census
        return Counter((pod.cohort.namespace, pod.cohort.controller) for pod in census.tenants + census.waiting)

    def _exclusion(self, pod: Tenant, settings: Utilization, evictor: Evictor) -> str | None:
        namespace = pod.cohort.namespace
        labels = {"kubernetes.io/metadata.name": namespace} | self._cluster.census.namespaces.get(namespace, {})
        if namespace in settings.evictable_namespaces.exclude:
            return "evictableNamespaces"
        if not evictor.namespace_label_selector.matches(labels):
            return "namespaceLabelSelector"
        thresholded = any(self._requests[pod.cohort][name] for name in settings.thresholds)
        return "evictionModes" if settings.eviction_modes and not thresholded else None

    def _limits(self, pod: Tenant) -> dict[tuple[str, str], int | None]:
        return {
            ("maxNoOfPodsToEvictTotal", ""): self._policy.max_total,
            ("maxNoOfPodsToEvictPerNode", pod.node): self._policy.max_per_node,
            ("maxNoOfPodsToEvictPerNamespace", pod.cohort.namespace): self._policy.max_per_namespace,
        }

    def _limit(self, pod: Tenant) -> str | None:
        limits = self._limits(pod).items()
        return next((key[0] for key, most in limits if most is not None and self._evicted[key] >= most), None)

    def _evict(self, pod: Tenant, slot: int, homes: Mask) -> str | None:
        cluster, scheduler, cohort = self._cluster, self._cluster.scheduler, pod.cohort
        if refusal := self._allowance.refusal(bill := self._allowance.evictions([pod]), [pod]):
            return refusal.rule
        if cohort.needs_home:
            mark = scheduler.mark()
            scheduler.remove(cohort, slot)
            if (home := cluster.snuggest(scheduler.fitting(cohort) & homes & self._welcoming(cohort))) is None:
                rule = scheduler.obstacle(cohort, homes) or "taint"
                scheduler.undo(mark)
                return rule
            scheduler.add(cohort, home)
            self.drains.moves[pod] = home
        else:
            self.in_place.append(pod)
        self._allowance.left.subtract(bill)
        self._evicted.update(self._limits(pod).keys())
        return None

    def _welcoming(self, cohort: Cohort) -> Mask:
        """Upstream heeds even PreferNoSchedule taints."""
        table, tolerations = self._cluster.scheduler.table, cohort.spec.tolerations
        return table.mask(
            ("every taint", tolerations),
            lambda: np.array([all(tolerates(tolerations, taint) for taint in n.spec.taints) for n in table.nodes]),
        )
