"""What pending pods ask of a cluster: new nodes, and free room that no drain may take."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, zip_longest

import numpy as np

from streams.placement import scale_up
from streams.placement.bound import lower_bound
from streams.placement.cluster import Cluster
from streams.placement.cohorts import Cohort, Tenant
from streams.placement.groups import Group, Offer
from streams.placement.proof import Homes
from streams.placement.rules import Together
from streams.placement.scale_up import Growth

_MOST_EXPLAINED = 500


@dataclass
class Answer:
    growth: Growth
    pods: int
    bound: float = 0
    uncapped: Counter[Offer] = field(default_factory=Counter)
    """What the plan would take from full groups, if groups had no limits."""
    refusals: dict[Tenant, dict[str, list[Group]]] = field(default_factory=dict)
    """For some of the pods left out, the groups that each rule turns down."""


def answer(cluster: Cluster, pods: list[Tenant]) -> Answer:
    """Leaves the scheduler as it was."""
    growth = scale_up.grow(cluster, pods)
    result = Answer(growth, len(pods))
    if growth.new:
        result.bound = min(lower_bound(cluster, Counter(pod.cohort for pod in growth.homes)), growth.cost)
    full = {offer.group for offer in cluster.offers if growth.sizes[offer.group] >= offer.group.headroom}
    if full and (growth.new or len(growth.homes) < len(pods)):
        unlimited = scale_up.grow(cluster, pods, limited=False)
        if len(unlimited.homes) > len(growth.homes) or unlimited.cost < growth.cost * 0.99:
            result.uncapped = Counter(offer for offer in unlimited.new.values() if offer.group in full)
    mark = cluster.scheduler.mark()
    for offer in growth.new.values():
        cluster.open(offer)
    for pod, slot in growth.homes.items():
        cluster.scheduler.add(pod.cohort, slot)
    examples = _examples(cluster, [pod for pod in pods if pod not in growth.homes])
    rules = {cohort: _refusals(cluster, cohort) for cohort in dict.fromkeys(pod.cohort for pod in examples)}
    result.refusals = {pod: rules[pod.cohort] for pod in examples}
    cluster.scheduler.undo(mark)
    return result


def _examples(cluster: Cluster, pods: list[Tenant]) -> list[Tenant]:
    """One from each workload in turn, so that a large one hides no other."""
    workloads: dict[object, list[Tenant]] = {}
    for pod in pods:
        workloads.setdefault(cluster.census.workload(pod), []).append(pod)
    turns = (pod for turn in zip_longest(*workloads.values()) for pod in turn if pod)
    return sorted(islice(turns, _MOST_EXPLAINED), key=str)


def _refusals(cluster: Cluster, cohort: Cohort) -> dict[str, list[Group]]:
    scheduler, rules = cluster.scheduler, dict[Group, str]()
    if unmodelled := scheduler.unmodelled(cohort):
        return {unmodelled: []}
    for offer in cluster.offers:
        mark, slot = scheduler.mark(), cluster.open(offer)
        rule = scheduler.obstacle(cohort, np.arange(scheduler.table.slots) == slot) or "group-limit"
        scheduler.undo(mark)
        if rule == "group-limit" or offer.group not in rules:
            rules[offer.group] = rule
    return {rule: [group for group in rules if rules[group] == rule] for rule in rules.values()} or {"no-group": []}


def reserve(cluster: Cluster, homes: Homes, planned: list[Tenant], others: list[Tenant]) -> dict[int, Tenant]:
    """Puts pods in the room that they will take, and returns the nodes that they need, each with one such pod.

    `homes` are those of the `planned` pods. A pod that finds no room needs every node that could hold it if emptied.
    """
    scheduler = cluster.scheduler
    homes = {pod: slot for pod, slot in homes.items() if slot < len(cluster.hosts)}
    for pod, slot in homes.items():
        scheduler.add(pod.cohort, slot)
    homes |= scale_up.into_free_room(cluster, others)
    wanted, homeless = {slot: pod for pod, slot in homes.items()}, dict[Cohort, Tenant]()
    for pod in planned + others:
        if pod in homes:
            continue
        cohort, guess = pod.cohort, None
        if scheduler.unmodelled(cohort):
            likely = scheduler.likely(cohort) & scheduler.roomy(cohort)
            guess = cluster.snuggest(likely & scheduler.present & cluster.usable)
        if guess is None:
            homeless.setdefault(cohort, pod)
        else:
            scheduler.add(cohort, guess)
            wanted[guess] = pod
    return _could_hold(cluster, homeless) | wanted if homeless else wanted


def _could_hold(cluster: Cluster, pods: dict[Cohort, Tenant]) -> dict[int, Tenant]:
    scheduler, emptied, wanted = cluster.scheduler, cluster.scheduler.size.copy(), dict[int, Tenant]()
    for cohort, slots in scheduler.where.items():
        if cohort.daemon or cohort.static:
            np.subtract.at(emptied.T, slots, scheduler.requests[cohort])
    unclaimed = scheduler.present & cluster.usable
    for cohort, pod in pods.items():
        nodes = unclaimed & scheduler.likely(cohort) & scheduler.roomy(cohort, emptied)
        for rule in scheduler.rules(cohort):
            if isinstance(rule, Together) or not rule.tally.narrow:
                nodes &= rule.passes()
        wanted |= dict.fromkeys(np.flatnonzero(nodes).tolist(), pod)
        unclaimed &= ~nodes
    return wanted
