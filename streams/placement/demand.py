"""Turns pending pods into packing problems, and their solutions into nodes.

A packing knows only what shares a node. So pods with rules over zones are first dealt to zones, on the scheduler
model with one scout node of each offer, and then count as tied to the zone that they were dealt.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streams.placement.cluster import Cluster
from streams.placement.cohorts import Cohort, Tenant
from streams.placement.groups import Group, Offer
from streams.placement.knapsack import Packing, Problem, cover
from streams.placement.nodes import Floats, Ints, Mask
from streams.placement.packing import cheapest
from streams.placement.rules import Apart, Rule, Spread, Tally, Together

_ITEMS_AT_ONCE = 200
"""More are packed in parts, since the work grows much faster than their number."""
_KINDS_OF_ROOM = 24
_ROUNDS = 80

Layout = list[tuple[Offer | int, list[Tenant]]]
"""The pods for each new node, and for each existing one by its slot."""


class Option(NamedTuple):
    nodes: int = 0
    pods: int = 0
    cost: float = 0


@dataclass(eq=False)
class _Item:
    """Pods that a packing need not tell apart."""

    size: Floats
    priority: int
    bins: Mask
    allowance: dict[Tally, int]
    """How many pods of a tally a node may already have."""
    counted_in: frozenset[Tally]
    pods: list[Tenant] = field(default_factory=list)

    @property
    def per_node(self) -> int:
        return min([most + 1 for tally, most in self.allowance.items() if tally in self.counted_in] + [len(self.pods)])


class Demand:
    """Its bins are the offers, then kinds of existing nodes."""

    def __init__(self, cluster: Cluster, pods: list[Tenant], kinds: list[list[int]], headroom: dict[Group, int]):
        self._cluster, self._kinds, self._headroom = cluster, kinds, headroom
        self._offers = [offer for offer in cluster.offers if headroom[offer.group]]
        scheduler, mark = cluster.scheduler, cluster.scheduler.mark()
        self._slots = np.array([*map(cluster.open, self._offers), *(kind[0] for kind in kinds)], np.intp)
        self._rooms = scheduler.free[:, self._slots].T.clip(0)
        # Even a free node is worth doing without.
        least = max(*(offer.price for offer in self._offers), 0.01) * 1e-4
        self._prices = np.array([offer.price + least for offer in self._offers] + [least / 100] * len(kinds))
        self._items = self._itemised(pods)
        scheduler.undo(mark)

    def _itemised(self, pods: list[Tenant]) -> list[_Item]:
        scheduler = self._cluster.scheduler
        rules = {cohort: scheduler.rules(cohort) for cohort in dict.fromkeys(pod.cohort for pod in pods)}
        counted_in: defaultdict[Cohort, set[Tally]] = defaultdict(set)
        for tally in {rule.tally for each in rules.values() for rule in each if rule.tally.narrow}:
            for cohort in tally.crowd & rules.keys():
                counted_in[cohort].add(tally)
        shared = {tally for tallies in counted_in.values() for tally in tallies}
        bins = {cohort: self._bins(cohort, rules[cohort]) for cohort in rules}
        items: dict[object, _Item] = {}
        for pod in pods:
            cohort, size = pod.cohort, scheduler.requests[pod.cohort]
            if (dealt := self._deal(cohort, bins[cohort], rules[cohort])).any():
                allowance = {
                    r.tally: r.slack if isinstance(r, Spread) else 0 for r in rules[cohort] if r.tally in shared
                }
                counted = frozenset(counted_in[cohort])
                key = size.tobytes(), cohort.priority, dealt.tobytes(), frozenset(allowance.items()), counted
                items.setdefault(key, _Item(size, cohort.priority, dealt, allowance, counted)).pods.append(pod)
        return list(items.values())

    def _bins(self, cohort: Cohort, rules: list[Rule]) -> Mask:
        """None for pods that must share a node with others: those are placed one by one afterwards."""
        scheduler = self._cluster.scheduler
        bins = scheduler.eligible(cohort)[self._slots] & scheduler.roomy(cohort, self._rooms.T)
        for rule in rules:
            if rule.tally.narrow:
                bins &= rule.passes(self._slots) & (not isinstance(rule, Together))
        return bins

    def _deal(self, cohort: Cohort, bins: Mask, rules: list[Rule]) -> Mask:
        scheduler = self._cluster.scheduler
        if not (wide := [rule for rule in rules if not rule.tally.narrow]):
            return bins
        for rule in wide:
            bins = bins & rule.passes(self._slots)
        ties = [
            r.tally for r in wide if not isinstance(r, Apart) or not r.tally.crowd.isdisjoint(self._cluster.waiting)
        ]
        if not ties or not bins.any():
            return bins
        shares = (scheduler.requests[cohort] / np.maximum(self._rooms, 1)).max(axis=1)
        costs = np.where(np.arange(len(bins)) < len(self._offers), shares * self._prices, 2 * self._prices.max())
        slot = int(self._slots[np.where(bins, costs, np.inf).argmin()])
        scheduler.add(cohort, slot)
        for tally in ties:
            bins &= tally.domains[self._slots] == tally.domains[slot]
        return bins

    def pack(self) -> tuple[Layout, dict[Group, Option]]:
        """The cheapest layout that it finds, and what each group would do alone."""
        groups = list(dict.fromkeys(offer.group for offer in self._offers))
        pools = np.array(
            [groups.index(o.group) for o in self._offers] + [len(groups) + i for i in range(len(self._kinds))]
        )
        limits = np.array([self._headroom[group] for group in groups] + [len(kind) for kind in self._kinds], float)
        parts = -(-len(self._items) // _ITEMS_AT_ONCE)
        layout: Layout = []
        options = dict.fromkeys(groups, Option())
        for part in range(parts):
            items = self._items[part::parts]
            problem = self._problem(items, pools, limits.copy())
            alone = [np.flatnonzero((pools == pool) | (pools >= len(groups))) for pool in range(len(groups))]
            teams = [np.arange(len(pools)), *(alone if len(groups) > 1 else ())]
            start, *others = cover(problem, teams, problem.fair_prices, problem.demand, problem.limits)
            plan = cheapest(problem, start, _ROUNDS // parts) if start else []
            for group, own in zip(groups, others or [plan], strict=True):
                options[group] = self._with(options[group], own)
            for packing in plan:
                limits[pools[packing.bin]] -= packing.nodes
            layout += self._layout(problem, items, plan)
        return layout, options

    def _with(self, option: Option, plan: list[Packing]) -> Option:
        for kind, pods, nodes in plan:
            if kind < len(self._offers):
                cost = option.cost + nodes * self._offers[kind].price
                option = Option(option.nodes + nodes, option.pods + nodes * int(pods.sum()), cost)
        return option

    def _problem(self, items: list[_Item], pools: Ints, limits: Floats) -> Problem:
        members: defaultdict[Tally, list[int]] = defaultdict(list)
        for place, item in enumerate(items):
            for tally in item.counted_in:
                members[tally].append(place)
        conflicts = np.zeros((len(items), len(items)), bool)
        for place, item in enumerate(items):
            for tally in item.allowance:
                conflicts[place, members[tally]] = conflicts[members[tally], place] = True
        np.fill_diagonal(conflicts, False)
        return Problem(
            sizes=np.array([item.size for item in items]),
            demand=np.array([len(item.pods) for item in items], float),
            ranks=np.unique([item.priority for item in items], return_inverse=True)[1].astype(float),
            conflicts=conflicts,
            most=np.array([item.bins * item.per_node for item in items], float).T.copy(),
            rooms=self._rooms,
            prices=self._prices,
            pools=pools,
            limits=limits,
        )

    def _layout(self, problem: Problem, items: list[_Item], plan: list[Packing]) -> Layout:
        """Among zones that would do as well, a node goes where its group has fewest."""
        layout: Layout = []
        cluster, queues = self._cluster, [iter(item.pods) for item in items]
        crowding = Counter({offer: len(cluster.like(offer)) - len(cluster.starting(offer)) for offer in self._offers})
        for kind, pods, nodes in plan:
            holds = (pods <= problem.most).all(axis=1) & (pods @ problem.sizes <= problem.rooms).all(axis=1)
            twins = holds & (problem.pools == problem.pools[kind]) & (problem.prices <= problem.prices[kind])
            for _ in range(nodes):
                tenants = [next(queues[item]) for item in np.flatnonzero(pods) for _ in range(int(pods[item]))]
                if kind < len(self._offers):
                    offer = min((self._offers[twin] for twin in np.flatnonzero(twins)), key=crowding.__getitem__)
                    crowding[offer] += 1
                    layout.append((offer, tenants))
                else:
                    layout.append((self._kinds[kind - len(self._offers)].pop(), tenants))
        return layout


def kinds_of_room(cluster: Cluster, slots: set[int], cohorts: list[Cohort]) -> list[list[int]]:
    """Existing nodes that these cohorts cannot tell apart. Only the kinds with most room are worth a search."""
    scheduler, places = cluster.scheduler, sorted(slots)
    masks = {id(mask): mask for mask in map(scheduler.eligible, cohorts)}
    traits = [*scheduler.free[:, places], *(mask[places] for mask in masks.values())]
    for tally in {rule.tally for cohort in cohorts for rule in scheduler.rules(cohort)}:
        domains = tally.domains[places]
        traits.append(tally.counts[domains] if tally.narrow else domains)
    kinds: defaultdict[bytes, list[int]] = defaultdict(list)
    for slot, column in zip(places, np.array(traits, float).T, strict=True):
        kinds[column.tobytes()].append(slot)
    ranked = sorted(kinds.values(), key=lambda kind: -len(kind) * (cluster.scale[:2] @ scheduler.free[:2, kind[0]]))
    return ranked[:_KINDS_OF_ROOM]
