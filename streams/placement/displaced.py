"""Keeps room for pods that are about to need another node, though no drain of this plan moves them."""

from collections.abc import Iterator

from streams.placement import pending
from streams.placement.allowance import Allowance, Block
from streams.placement.cluster import Cluster
from streams.placement.cohorts import Tenant
from streams.placement.drain import Candidates


def keep_room(cluster: Cluster, candidates: Candidates, allowance: Allowance) -> None:
    """Takes it out of the scheduler's free room, and blocks the nodes that have it.

    The pods still count where they are, since other moves may well come first.
    """
    pods = dict.fromkeys([*_losing_their_node(cluster), *_stalled(cluster, candidates, allowance)])
    if not (returning := [pod for pod in pods if pod.cohort.controller]):
        return
    scheduler, mark = cluster.scheduler, cluster.scheduler.mark()
    for pod in returning:
        scheduler.remove(pod.cohort, scheduler.index[pod.node])
    before = scheduler.free.copy()
    wanted = pending.reserve(cluster, {}, [], returning)
    taken = before - scheduler.free
    scheduler.undo(mark)
    scheduler.free -= taken
    for slot, pod in wanted.items():
        candidates.blocks.setdefault(slot, Block("displaced-pods", pod))


def _losing_their_node(cluster: Cluster) -> Iterator[Tenant]:
    """A StatefulSet makes a pod again only once it has gone. Other controllers have done so already."""
    for slot, usable in enumerate(cluster.usable[: len(cluster.hosts)].tolist()):
        yield from () if usable else (pod for pod in cluster.tenants[slot] if pod.cohort.needs_home)
    for cohort, slots in cluster.scheduler.where.items():
        if cohort.state == "terminating" and (cohort.controller or "_")[0] == "StatefulSet":
            yield from (pod for slot in slots for pod in cluster.tenants[slot] if pod.cohort is cohort)


def _stalled(cluster: Cluster, candidates: Candidates, allowance: Allowance) -> Iterator[Tenant]:
    """Those of cordoned nodes that cannot go yet, as halfway through a drain that has used up a budget."""
    scheduler, left = cluster.scheduler, allowance.left.copy()
    for slot, pods in candidates.movers.items():
        if not cluster.hosts[slot].node.spec.unschedulable:
            continue
        bill = allowance.bill(slot, pods)
        block = candidates.blocks.get(slot) or allowance.refusal(bill, pods)
        tied = next((pod for pod in pods if not (scheduler.eligible(pod.cohort) & candidates.homes).any()), None)
        if tied and not block:
            block = Block(scheduler.obstacle(tied.cohort, candidates.homes) or "no-destination", tied)
        if block:
            candidates.blocks[slot] = block
            yield from pods
        else:
            allowance.left.subtract(bill)
    allowance.left = left
