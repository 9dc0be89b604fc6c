"""Plays planned placements through the scheduler model. Searches may cut corners; nothing is published unproved."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from streams.placement.cluster import Cluster
from streams.placement.cohorts import Cohort, Tenant
from streams.placement.rules import Apart, Tally
from streams.placement.scheduler import Scheduler

Homes = dict[Tenant, int]
"""The slot for each pod, in an order that the scheduler accepts."""


class Step(NamedTuple):
    tenant: Tenant
    slot: int
    number: int
    only_replica: bool


def bind(scheduler: Scheduler, homes: Homes, evict: bool = False) -> Homes:
    """Adds each pod that the scheduler would accept, and tries the others again while any gets in.

    Pods of one cohort may trade slots. With `evict`, each leaves its node just before, as in a real drain.
    """
    vacancies: defaultdict[Cohort, list[int]] = defaultdict(list)
    for tenant, slot in homes.items():
        vacancies[tenant.cohort].append(slot)
    bound: Homes = {}
    before = -1
    while before < len(bound) < len(homes):
        before = len(bound)
        for tenant in [tenant for tenant in homes if tenant not in bound]:
            cohort, mark = tenant.cohort, scheduler.mark()
            if evict:
                scheduler.remove(cohort, scheduler.index[tenant.node])
            slots, place = vacancies[cohort], 0
            if not scheduler.accepts(cohort, slots[0]):
                if not len(places := np.flatnonzero(scheduler.fitting(cohort)[slots])):
                    scheduler.undo(mark)
                    continue
                place = int(places[0])
            bound[tenant] = slots.pop(place)
            scheduler.add(cohort, bound[tenant])
    return bound


def move(scheduler: Scheduler, homes: Homes) -> tuple[Homes, list[Tenant]]:
    """The moves, made, if they hold both one by one and with all pods evicted first. Else the pods that fail."""
    mark = scheduler.mark()
    for tenant in homes:
        scheduler.remove(tenant.cohort, scheduler.index[tenant.node])
    bound = bind(scheduler, homes)
    scheduler.undo(mark)
    if len(bound) == len(homes):
        bound = bind(scheduler, homes, evict=True)
    if len(bound) == len(homes):
        return bound, []
    scheduler.undo(mark)
    return {}, [tenant for tenant in homes if tenant not in bound]


def steps(cluster: Cluster, moves: Homes) -> list[Step]:
    """A workload moves one pod at a time. So do pods that count in, or depend on, one spread or affinity."""
    scheduler, reads = cluster.scheduler, {}
    feeds: defaultdict[Cohort, list[Tally]] = defaultdict(list)
    for cohort in dict.fromkeys(tenant.cohort for tenant in moves):
        rules = scheduler.rules(cohort)
        # Destinations only gain pods, so the order cannot matter to a rule that keeps pods off one node.
        reads[cohort] = [rule.tally for rule in rules if not (isinstance(rule, Apart) and rule.tally.narrow)]
    for tally in {tally for tallies in reads.values() for tally in tallies}:
        for cohort in tally.crowd:
            feeds[cohort].append(tally)
    last: defaultdict[object, int] = defaultdict(int)
    result = []
    for tenant, slot in moves.items():
        workload = cluster.census.workload(tenant)
        ties = [workload, *reads[tenant.cohort], *feeds[tenant.cohort]]
        number = 1 + max(last[tie] for tie in ties)
        last.update(dict.fromkeys(ties, number))
        result.append(Step(tenant, slot, number, cluster.serving[workload] <= (tenant.cohort.state == "ready")))
    return result
