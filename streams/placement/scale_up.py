"""Finds pending pods a place: in free room first, then on the cheapest new nodes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from streams.placement import proof
from streams.placement.cluster import MAX_NEW_NODES, Cluster
from streams.placement.cohorts import Cohort, Tenant
from streams.placement.demand import Demand, Layout, Option, kinds_of_room
from streams.placement.groups import Group, Offer
from streams.placement.nodes import Mask
from streams.placement.proof import Homes
from streams.placement.rules import Apart, Together

_REPAIRS = 3
_FEW_PODS = 100


@dataclass
class Growth:
    """Slots of new nodes follow from their order, so a plan can be made again on the same scheduler."""

    new: dict[int, Offer] = field(default_factory=dict)
    sizes: Counter[Group] = field(default_factory=Counter)
    """New nodes in each group."""
    homes: Homes = field(default_factory=dict)
    options: dict[Group, Option] = field(default_factory=dict)
    repaired: bool = False
    """Whether the layout that it came from needed other nodes."""

    @property
    def cost(self) -> float:
        return sum(offer.price for offer in self.new.values())

    def add(self, slot: int, offer: Offer) -> int:
        self.new[slot] = offer
        self.sizes[offer.group] += 1
        return slot

    def layout(self) -> Layout:
        """It leaves out any new node that has no pod."""
        pods: defaultdict[int, list[Tenant]] = defaultdict(list)
        for tenant, slot in self.homes.items():
            pods[slot].append(tenant)
        return [(self.new.get(slot, slot), pods[slot]) for slot in sorted(pods)]


def grow(cluster: Cluster, pods: list[Tenant], limited: bool = True) -> Growth:
    """Leaves the scheduler as it was. Without `limited`, groups can be of any size."""
    headroom = {group: group.headroom if limited else MAX_NEW_NODES for group in cluster.groups}
    planner = _Planner(cluster, pods, headroom, cluster.usable)
    plan, starting = planner.plan(), {offer: cluster.starting(offer) for offer in cluster.offers}
    if not plan.new or not any(starting.values()):
        return plan
    # A search may miss the tight packing for which those nodes were asked. Planning without them finds it again.
    usable, before = cluster.usable.copy(), headroom.copy()
    for offer, slots in starting.items():
        usable[slots] = False
        before[offer.group] += len(slots)
    layout = _Planner(cluster, pods, before, usable).plan().layout()
    layout = [(starting[n].pop() if isinstance(n, Offer) and starting[n] else n, own) for n, own in layout]
    again = planner.proved(layout)
    again.options = plan.options if again.new else {}
    return min(plan, again, key=planner.rank)


def into_free_room(cluster: Cluster, pods: list[Tenant]) -> Homes:
    """Adds to the scheduler those that fit."""
    _Planner(cluster, pods, {}, cluster.usable).first_fit(plan := Growth(), may_open=False)
    return plan.homes


class _Planner:
    def __init__(self, cluster: Cluster, pods: list[Tenant], headroom: dict[Group, int], usable: Mask) -> None:
        self._cluster, self._scheduler, self._headroom, self._usable = cluster, cluster.scheduler, headroom, usable
        order = {cohort: place for place, cohort in enumerate(dict.fromkeys(pod.cohort for pod in pods))}
        ranks = {cohort: (-cohort.priority, -cluster.bulk(cohort), place) for cohort, place in order.items()}
        self._pods = sorted(pods, key=lambda pod: ranks[pod.cohort])
        self._cohorts = list(order)
        self._start = cluster.scheduler.mark()

    def plan(self) -> Growth:
        in_room = Growth()
        self.first_fit(in_room, may_open=False)
        self._scheduler.undo(self._start)
        if len(in_room.homes) == len(self._pods) or not any(self._headroom[o.group] for o in self._cluster.offers):
            return in_room
        kinds = kinds_of_room(self._cluster, set(in_room.homes.values()), self._cohorts)
        searched = {slot for kind in kinds for slot in kind}
        kept = Growth(homes={pod: slot for pod, slot in in_room.homes.items() if slot not in searched})
        for pod, slot in kept.homes.items():
            self._scheduler.add(pod.cohort, slot)
        rest = [pod for pod in self._pods if pod not in kept.homes]
        layout, options = Demand(self._cluster, rest, kinds, self._headroom).pack()
        self._scheduler.undo(self._start)
        layout += kept.layout()
        plans = [self.proved(layout)]
        # A packing is stricter than the scheduler about spread, which tells when nodes are few or pods are left out.
        if len(self._pods) <= _FEW_PODS or sum(len(pods) for _, pods in layout) < len(self._pods) or plans[0].repaired:
            plans.append(self.proved([]))
        best = min(plans, key=self.rank)
        best.options = options
        if len(best.sizes) == 1:
            pods = sum(slot in best.new for slot in best.homes.values())
            options[next(iter(best.sizes))] = Option(len(best.new), pods, best.cost)
        return best

    def rank(self, plan: Growth) -> tuple[list[int], float]:
        placed = Counter(pod.cohort.priority for pod in plan.homes)
        priorities = sorted({cohort.priority for cohort in self._cohorts}, reverse=True)
        return [-placed[priority] for priority in priorities], round(plan.cost, 9)

    def proved(self, layout: Layout) -> Growth:
        """Starts every node before any pod is bound, since an empty node counts in a spread. Repairs what fails."""
        repairs = _REPAIRS
        while True:
            plan, homes = Growth(repaired=repairs < _REPAIRS), {}
            for node, pods in layout:
                if not isinstance(node, Offer):
                    homes.update(dict.fromkeys(pods, node))
                elif self._may_add(plan, node):
                    homes.update(dict.fromkeys(pods, plan.add(self._cluster.open(node), node)))
            plan.homes = proof.bind(self._scheduler, {pod: homes[pod] for pod in self._pods if pod in homes})
            opened, repairs = len(plan.new), repairs - 1
            if repairs >= 0:
                self.first_fit(plan, may_open=True)
            self._scheduler.undo(self._start)
            if len(plan.new) == opened and plan.new.keys() <= set(plan.homes.values()):
                return plan
            layout = plan.layout()

    def _may_add(self, plan: Growth, offer: Offer) -> bool:
        return plan.sizes[offer.group] < self._headroom[offer.group] and len(plan.new) < MAX_NEW_NODES

    def first_fit(self, plan: Growth, may_open: bool) -> None:
        """Places the pods that have no home yet, one by one. A pod may be waiting for a later one, so it goes round."""
        cluster, before = self._cluster, -1
        while before < len(plan.homes) < len(self._pods):
            before = len(plan.homes)
            left = [pod for pod in self._pods if pod not in plan.homes]
            siblings = Counter(map(cluster.census.workload, left))
            stuck: set[Cohort] = set()
            for pod in left:
                if pod.cohort in stuck:
                    continue
                slot = cluster.snuggest(self._scheduler.fitting(pod.cohort) & self._usable)
                if slot is None and may_open:
                    slot = self._open_for(pod.cohort, siblings[cluster.census.workload(pod)], plan)
                if slot is None:
                    stuck.add(pod.cohort)
                else:
                    self._scheduler.add(pod.cohort, slot)
                    plan.homes[pod] = slot
                    siblings[cluster.census.workload(pod)] -= 1

    def _open_for(self, cohort: Cohort, count: int, plan: Growth) -> int | None:
        """The node that takes this pod and its like most cheaply. Pods that must stay together need room for all."""
        cluster, scheduler = self._cluster, self._scheduler
        request = scheduler.requests[cohort]
        narrow = [rule for rule in scheduler.rules(cohort) if rule.tally.narrow and cohort in rule.tally.crowd]
        count = 1 if any(isinstance(rule, Apart) for rule in narrow) else count
        takes = np.minimum((cluster.offered[request > 0].T // request[request > 0]).min(axis=1), count)
        takes *= scheduler.eligible(cohort)[list(cluster.templates.values())]
        together = any(isinstance(rule, Together) for rule in narrow)
        offers = [(-n * together, o.price / n, o) for o, n in zip(cluster.offers, takes.tolist(), strict=True) if n > 0]
        for *_, offer in sorted(offers, key=lambda choice: choice[:2]):
            if self._may_add(plan, offer):
                mark, slot = scheduler.mark(), cluster.open(offer)
                if scheduler.accepts(cohort, slot):
                    return plan.add(slot, offer)
                scheduler.undo(mark)
        return None
