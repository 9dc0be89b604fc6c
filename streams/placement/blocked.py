"""Explains why nodes that look as if they could go are staying."""

from streams.placement.allowance import HEADROOM, NODES, Allowance, Block
from streams.placement.cluster import Cluster
from streams.placement.cohorts import Tenant
from streams.placement.drain import Candidates, Drains
from streams.placement.nodes import Mask

_UNDERUSED = 0.5


def explain(
    cluster: Cluster, candidates: Candidates, allowance: Allowance, drains: Drains, most: int
) -> dict[int, Block]:
    """The emptiest of the nodes that are at most half full, or whose pods a rule keeps out of free room."""
    scheduler, receiving = cluster.scheduler, set(drains.moves.values())
    homes, others = candidates.homes.copy(), cluster.hosts_where([host.ready for host in cluster.hosts])
    # An idle node still counts, though it goes: why it took no pod is what a reader will ask.
    emptied = [slot for slot in drains.nodes if candidates.movers[slot]]
    homes[emptied] = others[emptied] = False
    used, room = scheduler.size - scheduler.free, scheduler.free.clip(0) * others
    for pod, slot in drains.moves.items():
        used[:, slot] -= scheduler.requests[pod.cohort]
    fullness, spare = (used / scheduler.size.clip(1)).max(axis=0), room.sum(axis=1)
    staying = sorted(candidates.movers.keys() - set(drains.nodes), key=lambda slot: (fullness[slot], slot))
    found: dict[int, Block] = {}
    for slot in staying[: 2 * most] if len(cluster.hosts) > 1 else ():
        pods, underused = candidates.movers[slot], fullness[slot] <= _UNDERUSED
        load = sum((scheduler.requests[pod.cohort] for pod in pods), 0 * spare)
        roomy = slot not in receiving and bool((load <= spare - room[:, slot]).all())
        if not (underused or roomy):
            continue
        bill = allowance.bill(slot, pods)
        del bill[NODES]
        block = candidates.blocks.get(slot) or allowance.refusal(bill, pods)
        if block and block.rule == NODES.rule:
            continue
        if not block or block.rule == "last-node":
            untried = slot in receiving or not allowance.left[NODES]
            block = (
                None if untried else _obstacle(cluster, slot, pods, homes, others) or (None if drains.nodes else block)
            )
        elif not roomy:
            block = block._replace(crowded=True)
        if block and len(found) < most and (underused or block.rule not in ("no-room", HEADROOM)):
            found[slot] = block
    return found


def _obstacle(cluster: Cluster, slot: int, pods: list[Tenant], homes: Mask, others: Mask) -> Block | None:
    """The first pod to find no home, and the filter that stops it."""
    scheduler, mark = cluster.scheduler, cluster.scheduler.mark()
    homes, others = homes.copy(), others.copy()
    homes[slot] = others[slot] = False
    block = None
    for pod in pods:
        scheduler.remove(pod.cohort, slot)
    for pod in sorted(pods, key=lambda pod: -cluster.bulk(pod.cohort)):
        if (home := cluster.snuggest(scheduler.fitting(pod.cohort) & homes)) is None:
            block = Block(scheduler.obstacle(pod.cohort, others) or "no-destination", pod)
            break
        scheduler.add(pod.cohort, home)
    scheduler.undo(mark)
    return block
