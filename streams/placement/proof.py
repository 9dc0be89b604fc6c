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
    mark, ties = scheduler.mark(), _ties(scheduler, homes)
    tied = {tenant: slot for tenant, slot in homes.items() if ties[tenant.cohort]}
    for tenant in tied:
        scheduler.remove(tenant.cohort, scheduler.index[tenant.node])
    bound = bind(scheduler, tied)
    scheduler.undo(mark)
    if len(bound) < len(tied):
        return {}, [tenant for tenant in tied if tenant not in bound]
    if len(bound := bind(scheduler, homes, evict=True)) == len(homes):
        return bound, []
    scheduler.undo(mark)
    return {}, [tenant for tenant in homes if tenant not in bound]


def _ties(scheduler: Scheduler, homes: Homes) -> dict[Cohort, list[Tally]]:
    """For each cohort, the tallies that make the order of moves matter: those that it reads, or counts in.

    Destinations only gain pods, so order cannot matter to room, or to a rule that keeps pods off one node.
    """
    ties = {
        cohort: [rule.tally for rule in scheduler.rules(cohort) if not (isinstance(rule, Apart) and rule.tally.narrow)]
        for cohort in dict.fromkeys(tenant.cohort for tenant in homes)
    }
    for tally in {tally for tallies in ties.values() for tally in tallies}:
        for cohort in tally.crowd:
            if cohort in ties:
                ties[cohort].append(tally)
    return ties


def steps(cluster: Cluster, moves: Homes) -> list[Step]:
    """A workload moves one pod at a time. So do pods that are tied to one spread or affinity."""
    ties, last, result = _ties(cluster.scheduler, moves), defaultdict[object, int](int), []
    for tenant, slot in moves.items():
        workload = cluster.census.workload(tenant)
        queues = [workload, *ties[tenant.cohort]]
        number = 1 + max(last[queue] for queue in queues)
        last.update(dict.fromkeys(queues, number))
        result.append(Step(tenant, slot, number, cluster.serving[workload] <= (tenant.cohort.state == "ready")))
    return result
