"""Chooses the nodes to drain: the most money for the fewest moves, with a proven home for every pod."""

from dataclasses import dataclass, field

import numpy as np

from streams.cluster.nodes import HOSTNAME
from streams.placement import proof
from streams.placement.allowance import NODES, Allowance, Bill, Block
from streams.placement.census import Census
from streams.placement.cluster import Cluster
from streams.placement.cohorts import Tenant
from streams.placement.holds import AUTOSCALER, KARPENTER
from streams.placement.nodes import Mask
from streams.placement.proof import Homes
from streams.placement.rehoming import Rehoming
from streams.placement.shortlist import Shortlist

MAX_MOVES_PER_MESSAGE = 1000
_RUNNERS_UP = 200
_SHUFFLES_PER_POD = 8
_SHUFFLES = 10_000
_SHUFFLES_PER_NODE = 1000
_FAILURES_IN_A_ROW = 50
_SOLVES = 40
"""How often the shortlist may be worked out again after a failure."""
_FULL_EFFORT_NODES = 400
"""In a larger cluster each step costs more, and one node more or less matters less."""


@dataclass
class Drains:
    nodes: list[int] = field(default_factory=list)
    moves: Homes = field(default_factory=dict)


class Candidates:
    """What is known of each node before any search."""

    def __init__(self, cluster: Cluster, wanted: dict[int, Tenant]) -> None:
        """`wanted` are the nodes that some pending pod needs."""
        self._cluster, self._wanted, self._stores = cluster, wanted, _stores(cluster.census)
        self.movers: dict[int, list[Tenant]] = {}
        """Of each node that could ever be drained, the pods that need another."""
        self.blocks: dict[int, Block] = {}
        for slot, host in enumerate(cluster.hosts):
            node = host.node
            ordinary = not (host.control_plane or host.serverless)
            staying = not (node.metadata.ignored or host.leaving)
            if ordinary and staying and not host.added and (host.ready or not host.young):
                self.movers[slot] = [tenant for tenant in cluster.tenants[slot] if tenant.cohort.needs_home]
                if block := self.node_block(slot) or self._pod_block(slot):
                    self.blocks[slot] = block
        self.homes: Mask = cluster.hosts_where([self._is_home(slot) for slot in range(len(cluster.hosts))])
        """The nodes that may take pods."""

    def keep_for(self, pods: list[Tenant]) -> None:
        """Blocks every node that these pods may use: they have to move, and room is already short."""
        for cohort, pod in {pod.cohort: pod for pod in pods}.items():
            for slot in np.flatnonzero(self._cluster.scheduler.eligible(cohort) & self.homes).tolist():
                self.blocks.setdefault(slot, Block("displaced-pods", pod))

    def _unreported(self, slot: int) -> bool:
        return bool(self._cluster.awaits_daemons[slot]) and not self._cluster.tenants[slot]

    def _is_home(self, slot: int) -> bool:
        cluster, host = self._cluster, self._cluster.hosts[slot]
        modelled = cluster.scheduler.table.nodes[slot]
        started = host.ready and modelled.spec == host.node.spec and cluster.usable[slot]
        return bool(started) and not (
            host.node.spec.unschedulable or host.node.metadata.ignored or host.serverless or self._unreported(slot)
        )

    def node_block(self, slot: int) -> Block | None:
        host = self._cluster.hosts[slot]
        notes = host.node.metadata.annotations
        rules = {
            "scale-down-disabled": notes.get(f"{AUTOSCALER}scale-down-disabled") == "true",
            "do-not-disrupt": "true" in (notes.get(KARPENTER), notes.get("karpenter.sh/do-not-consolidate")),
            "not-ready": not host.ready,
            "pods-unseen": self._cluster.census.unseen or self._unreported(slot),
            "local-volume": not self._stores.isdisjoint([host.node.metadata.name, host.node.label((HOSTNAME,))]),
            "too-many-pods": len(self.movers[slot]) > MAX_MOVES_PER_MESSAGE,
        }
        if rule := next((rule for rule, applies in rules.items() if applies), None):
            return Block(rule)
        return Block("pending-pods", self._wanted[slot]) if slot in self._wanted else None

    def _pod_block(self, slot: int) -> Block | None:
        census = self._cluster.census
        for pod in self.movers[slot]:
            if pod.cohort.waits:  # nominated to the node, which is being cleared for it
                return Block("pending-pods", pod)
            if pod.cohort in census.holds and (hold := census.hold(pod)):
                return Block(hold.rule, pod)
        return None


def _stores(census: Census) -> set[str]:
    """What the node affinities of claimed volumes name, in which a node's name means that the data is on it.

    A claim that belongs to a pod ends with it.
    """
    lasting = (c for c in census.claims.values() if not (c.metadata.controller and c.metadata.controller.kind == "Pod"))
    volumes = (census.volumes.get(claim.spec.volume_name) for claim in lasting)
    selectors = (volume.spec.node_affinity.required for volume in volumes if volume and volume.spec.node_affinity)
    terms = (term for selector in selectors if selector for term in selector.node_selector_terms)
    rules = (rule for term in terms for rule in term.match_expressions + term.match_fields)
    return {value for rule in rules if rule.operator == "In" for value in rule.values if value}


def _promising(cluster: Cluster, candidates: Candidates, allowance: Allowance) -> dict[int, Bill]:
    """The nodes that the allowance could pay for. Of many, only the emptiest for their price."""
    loads = cluster.scale @ (cluster.scheduler.size - cluster.scheduler.free)
    staying = np.array([not host.node.spec.unschedulable for host in cluster.hosts])
    bills: dict[int, Bill] = {}
    for slot in np.lexsort((loads[: len(staying)] / (cluster.prices + 1e-9), staying)).tolist():
        if slot in candidates.movers and slot not in candidates.blocks:
            if not allowance.refusal(bill := allowance.bill(slot, candidates.movers[slot]), candidates.movers[slot]):
                bills[slot] = bill
            if len(bills) == 2 * allowance.left[NODES] + _RUNNERS_UP:
                break
    return dict(sorted(bills.items()))


def plan(cluster: Cluster, candidates: Candidates, allowance: Allowance, effort: float = 1) -> Drains:
    """Makes the moves on the scheduler, and spends the allowance. `effort` scales the search."""
    scheduler, mark = cluster.scheduler, cluster.scheduler.mark()
    bills = _promising(cluster, candidates, allowance)
    if not (movers := {slot: candidates.movers[slot] for slot in bills}):
        return Drains()
    shortlist = Shortlist(cluster, movers, bills, allowance.left, candidates.homes)
    rehoming = Rehoming(cluster, movers, candidates.homes)
    effort *= min(_FULL_EFFORT_NODES / len(cluster.hosts), 1)
    shuffles = int(effort * min(_SHUFFLES, _SHUFFLES_PER_POD * sum(map(len, movers.values()))))
    solves, failures = int(effort**2 * _SOLVES), 0
    drained: list[int] = []
    queue = shortlist.ranked()[::-1]
    avoid = shortlist.shares * 100
    while queue and allowance.left[NODES] and failures < _FAILURES_IN_A_ROW:
        slot = queue.pop()
        counted_on, emptied = shortlist.shares[slot] > 0.01, False
        free_to_go = slot not in candidates.blocks and not allowance.refusal(bills[slot], movers[slot])
        if free_to_go and shortlist.possible(slot):
            emptied = rehoming.empty(slot, min(max(shuffles - rehoming.shuffles, 0) // 4, _SHUFFLES_PER_NODE), avoid)
            failures = 0 if emptied else failures + 1
        if not emptied and cluster.hosts[slot].node.spec.unschedulable:
            candidates.keep_for(movers[slot])
        shortlist.decide(slot, emptied)
        avoid[slot] = 0
        if emptied:
            drained.append(slot)
            allowance.left.subtract(bills[slot])
        elif counted_on and solves > 0:
            queue, solves = shortlist.ranked()[::-1], solves - 1
            avoid = shortlist.shares * 100
    homes = rehoming.homes()
    scheduler.undo(mark)
    while failed := (proved := proof.move(scheduler, homes))[1]:
        for slot in {scheduler.index[pod.node] for pod in failed}:
            drained.remove(slot)
            allowance.left.update(bills[slot])
            candidates.blocks[slot] = Block("move-order", next(p for p in failed if scheduler.index[p.node] == slot))
            for pod in movers[slot]:
                del homes[pod]
    return Drains(drained, proved[0])
