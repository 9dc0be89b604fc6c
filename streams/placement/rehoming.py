"""Finds other nodes for the pods of nodes being drained, shuffling those already dealt to make room."""

import itertools
from collections import defaultdict

import numpy as np

from streams.placement.cluster import Cluster
from streams.placement.cohorts import Tenant
from streams.placement.nodes import Floats, Mask
from streams.placement.proof import Homes

_MOST_FAILURES = 30
"""Of one pod, before its node is given up."""
_SEATS = 6
"""Of the pods dealt to a node, only the latest may be turned out again."""
_HOMES_COMPARED = 300
_NODES_COMPARED = 48
_SUBSETS = np.array([each for each in itertools.product((0.0, 1.0), repeat=_SEATS) if 0 < sum(each) <= 4])


class Rehoming:
    """A pod that fits nowhere takes the place of the lightest guests of some node, who then look in turn.

    Each such failure makes a pod heavier, so the hard ones settle and the easy ones keep moving. Only the plan is
    shuffled: in the cluster, every pod moves once.
    """

    def __init__(self, cluster: Cluster, movers: dict[int, list[Tenant]], homes: Mask) -> None:
        self._cluster, self._scheduler, self.open = cluster, cluster.scheduler, homes.copy()
        self._pods = [pod for pods in movers.values() for pod in pods]
        numbers = itertools.count()
        self._own = {slot: [next(numbers) for _ in pods] for slot, pods in movers.items()}
        # One more pod, of no size and endless weight, sits in every empty seat.
        nobody = np.zeros(len(self._scheduler.resources))
        self._sizes = np.array([*(self._scheduler.requests[pod.cohort] for pod in self._pods), nobody])
        self._per_pod = 1 / self._sizes[:, :2].mean(axis=0).clip(1)[:, None]
        self._bulks = np.append(self._sizes[:-1] @ cluster.scale, 1e12)
        self._weights = self._bulks.copy()
        self._seats = np.full((len(homes), _SEATS), -1)
        self._lent = np.zeros_like(self._scheduler.free)
        self._guests: defaultdict[int, list[int]] = defaultdict(list)
        self._log: list[tuple[int, int, bool]] = []
        self.shuffles = 0

    def homes(self) -> Homes:
        return {self._pods[pod]: slot for pod, slot in sorted((p, s) for s, ps in self._guests.items() for p in ps)}

    def empty(self, slot: int, shuffles: int, avoid: Floats) -> bool:
        """Changes nothing if it fails. `avoid` marks nodes that may be drained later."""
        scheduler, mark, was_open = self._scheduler, self._scheduler.mark(), self.open[slot]
        self.open[slot], self._log = False, []
        homeless = self._own[slot] + self._guests[slot]
        for pod in self._own[slot]:
            scheduler.remove(self._pods[pod].cohort, slot)
        for pod in self._guests[slot].copy():
            self._move(pod, slot, arrives=False)
        self._weights, allowed = self._bulks.copy(), self.shuffles + shuffles
        homeless.sort(key=self._bulks.__getitem__)
        while homeless:
            home, displaced = self._best_fit(homeless[-1], avoid), list[int]()
            if home is None and self.shuffles < allowed:
                home, displaced = self._make_room(homeless[-1])
            if home is None:
                for pod, node, arrived in reversed(self._log):
                    self._seat(pod, node, not arrived)
                scheduler.undo(mark)
                self.open[slot] = was_open
                return False
            for pod in displaced:
                self._move(pod, home, arrives=False)
            self._move(homeless.pop(), home, arrives=True)
            if displaced:
                homeless = sorted(homeless + displaced, key=self._bulks.__getitem__)
        return True

    def _best_fit(self, pod: int, avoid: Floats) -> int | None:
        """The node that loses least usable room: that which the usual mix of pods could fill. Then the fullest."""
        scheduler, cohort = self._scheduler, self._pods[pod].cohort
        roomy = (scheduler.roomy(cohort) & self.open).nonzero()[0]
        stride = 1 + len(roomy) // _HOMES_COMPARED
        for first in range(stride):
            slots = roomy[first::stride]
            if len(slots := slots[scheduler.allowed(cohort, slots)]):
                break
        else:
            return None
        free = scheduler.free[:2].take(slots, axis=1) * self._per_pod
        before, after = np.minimum(free[0], free[1]), (free - self._sizes[pod, :2, None] * self._per_pod).min(axis=0)
        return int(slots[(before - after + 0.1 * after + avoid[slots]).argmin()])

    def _move(self, pod: int, slot: int, arrives: bool) -> None:
        (self._scheduler.add if arrives else self._scheduler.remove)(self._pods[pod].cohort, slot)
        self._log.append((pod, slot, arrives))
        self._seat(pod, slot, arrives)

    def _seat(self, pod: int, slot: int, arrives: bool) -> None:
        guests = self._guests[slot]
        (guests.append if arrives else guests.remove)(pod)
        self._lent[:, slot] += self._sizes[pod] if arrives else -self._sizes[pod]
        self._seats[slot] = ([-1] * _SEATS + guests)[-_SEATS:]

    def _make_room(self, pod: int) -> tuple[int | None, list[int]]:
        scheduler, cohort = self._scheduler, self._pods[pod].cohort
        self.shuffles += 1
        self._weights[pod] += self._bulks[pod]
        if self._weights[pod] > _MOST_FAILURES * self._bulks[pod]:
            return None, []
        slots = np.flatnonzero(
            self.open & scheduler.allowed(cohort) & scheduler.roomy(cohort, scheduler.free + self._lent)
        )
        if len(slots) > _NODES_COMPARED:
            slots = slots.take(np.arange(_NODES_COMPARED) + self.shuffles * _NODES_COMPARED, mode="wrap")
        seats = self._seats[slots]
        costs = self._weights[seats] @ _SUBSETS.T
        for short, sizes in zip(scheduler.least[cohort] - scheduler.free[:, slots], self._sizes.T, strict=True):
            if (short > 0).any():
                costs[sizes[seats] @ _SUBSETS.T < short[:, None]] = np.inf
        if not costs.size or costs.min() >= self._bulks[-1]:
            return None, []
        node, subset = divmod(int(costs.argmin()), len(_SUBSETS))
        return int(slots[node]), seats[node, _SUBSETS[subset] > 0].tolist()
