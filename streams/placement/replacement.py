"""Looks for nodes whose pods would fit on cheaper new ones."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from streams.placement import proof
from streams.placement.allowance import HEADROOM, NODES, WORKERS, Allowance, Bill
from streams.placement.cluster import REPLACEMENT_SLOTS, Cluster
from streams.placement.cohorts import Tenant
from streams.placement.drain import MAX_MOVES_PER_MESSAGE, Candidates, Drains
from streams.placement.groups import Offer
from streams.placement.nodes import Floats, Mask
from streams.placement.proof import Homes
from streams.prices.machines import is_spot

_MOST_NODES = 8
"""On either side of one replacement."""
_CANDIDATES = 200
_OFFERS_TRIED = 4
_LEAST_UNSETTLED = 0.3
"""Where pods come and go, a smaller saving is only a tighter packing, which is gone again within hours."""


@dataclass
class Swap:
    old: list[int]
    new: dict[int, Offer]
    moves: Homes
    saving: float


def plan(cluster: Cluster, candidates: Candidates, allowance: Allowance, drains: Drains, least: float) -> list[Swap]:
    """Makes the swaps on the scheduler. Each saves the share `least` of its old price, and no pod moves twice.

    A node that was added lately is not replaced: it was the best choice then, and its load has yet to settle.
    """
    busy = {*drains.nodes, *drains.moves.values(), *candidates.blocks}
    busy |= {slot for slot in candidates.movers if cluster.name(slot) in cluster.census.newcomers}
    movers = {slot: pods for slot, pods in candidates.movers.items() if pods and slot not in busy}
    least = max(least, _LEAST_UNSETTLED) if allowance.room_accounts else least
    return _Search(cluster, movers, allowance, least).swaps() if movers and cluster.offers else []


class _Search:
    def __init__(self, cluster: Cluster, movers: dict[int, list[Tenant]], allowance: Allowance, least: float) -> None:
        self._cluster, self._movers, self._allowance, self._least = cluster, movers, allowance, least
        self._slots = np.array(list(movers), np.intp)
        self._loads = np.array(
            [sum(cluster.scheduler.requests[pod.cohort] for pod in each) for each in movers.values()]
        )
        self._prices = np.array([offer.price for offer in cluster.offers])
        self._spot = np.array([is_spot(offer.node) for offer in cluster.offers])
        # A node in a new zone would change what every spread allows.
        zones = {None, *(host.zone for host in cluster.hosts)}
        self._in_known_zone = np.array([offer.zone in zones or zones == {None, ""} for offer in cluster.offers])
        self._rooms = np.maximum(cluster.offered.T, 1e-9)
        # Headroom counts as further resources, which the old nodes take away and the new ones must bring.
        self._loads = np.hstack([self._loads, allowance.headroom.worth[self._slots]])
        self._rooms = np.hstack([self._rooms, allowance.headroom.worth[list(cluster.templates.values())].clip(1e-9)])
        self._spare = self._spare_room()
        shares = np.array([((self._loads - self._spare) / room).max(axis=1) for room in self._rooms]).T
        waste = cluster.prices[self._slots] * (1 - least) - (shares * self._prices).min(axis=1)
        order = np.argsort(-waste, kind="stable")[: min(_CANDIDATES, np.count_nonzero(waste > 0))]
        self._slots, self._loads = self._slots[order], self._loads[order]
        self._suits = np.array([self._suitable(slot) for slot in self._slots.tolist()])

    def _spare_room(self) -> Floats:
        left = [self._allowance.left[account] for account in self._allowance.room_accounts]
        return np.append(np.zeros(len(self._cluster.scheduler.resources)), left)

    def _suitable(self, slot: int) -> Mask:
        """An on-demand node stays one, even if its workloads have other pods on spot nodes."""
        cluster, scheduler = self._cluster, self._cluster.scheduler
        templates, cohorts = list(cluster.templates.values()), {pod.cohort for pod in self._movers[slot]}
        fits = np.all([scheduler.eligible(c)[templates] & scheduler.roomy(c, cluster.offered) for c in cohorts], axis=0)
        result: Mask = fits & self._in_known_zone & (is_spot(cluster.hosts[slot].node) | ~self._spot)
        return result

    def swaps(self) -> list[Swap]:
        swaps: list[Swap] = []
        unused = np.array([not self._allowance.refusal(*self._bill([slot])) for slot in self._slots.tolist()], bool)
        for seed in range(len(self._slots)):
            if sum(len(swap.new) for swap in swaps) + _MOST_NODES > REPLACEMENT_SLOTS:
                break
            for team in self._teams(seed, unused) if unused[seed] else ():
                if swap := self._proved(team):
                    swaps.append(swap)
                    unused[team] = False
                    break
        return swaps

    def _bill(self, slots: list[int]) -> tuple[Bill, list[Tenant]]:
        """New nodes come first, so the cluster is never left without any. What room it loses depends on them."""
        bill: Bill = sum((self._allowance.bill(slot, self._movers[slot]) for slot in slots), Counter())
        bill = Counter({key: amount for key, amount in bill.items() if key != WORKERS and key.rule != HEADROOM})
        return bill, [pod for slot in slots for pod in self._movers[slot]]

    def _estimates(self, loads: Floats, suits: Mask) -> Floats:
        """By line and offer: the price of as many nodes as the sums need."""
        nodes = np.ceil(((loads - self._spare)[:, None] / self._rooms).max(axis=2))
        result: Floats = np.where(suits & (nodes <= _MOST_NODES), nodes * self._prices, np.inf)
        return result

    def _teams(self, seed: int, unused: Mask) -> list[list[int]]:
        """The seed with ever more of the partners that save most. The best saving for each old node comes first."""
        prices, team, found = self._cluster.prices[self._slots], [seed], []
        while True:
            load, suits, price = (
                self._loads[team].sum(axis=0),
                np.logical_and.reduce(self._suits[team]),
                prices[team].sum(),
            )
            saving = price - self._estimates(load[None], suits[None]).min()
            if saving >= self._least * price:
                found.append((-round(saving / len(team), 9), len(team), team))
            gains = prices - self._estimates(load + self._loads, suits & self._suits).min(axis=1)
            gains[~unused], gains[team] = -np.inf, -np.inf
            if len(team) == min(_MOST_NODES, self._allowance.left[NODES]) or gains.max() == -np.inf:
                return [team for *_, team in sorted(found)]
            team = [*team, int(gains.argmax())]

    def _proved(self, team: list[int]) -> Swap | None:
        cluster, old = self._cluster, sorted(self._slots[team].tolist())
        bill, pods = self._bill(old)
        if len(pods) > MAX_MOVES_PER_MESSAGE or self._allowance.refusal(bill, pods):
            return None
        price, zone = float(cluster.prices[old].sum()), cluster.hosts[old[0]].zone
        costs = self._estimates(self._loads[team].sum(axis=0)[None], np.logical_and.reduce(self._suits[team])[None])[0]
        ranked = sorted(zip(costs, cluster.offers, strict=True), key=lambda each: (each[0], each[1].zone != zone))
        for cost, offer in ranked[:_OFFERS_TRIED]:
            affordable = price * (1 - self._least) // offer.price if offer.price else _MOST_NODES
            most = int(min(affordable, _MOST_NODES, self._allowance.additions[offer.group]))
            mark = cluster.scheduler.mark()
            if cost < price and (moves := self._moved(pods, offer, most)):
                new, headroom = dict.fromkeys(sorted(set(moves.values())), offer), self._allowance.headroom
                gained = headroom.worth_now(np.array(list(new)), np.array([cluster.templates[offer]]))
                lost = self._allowance.room_bill(headroom.worth[old].sum(axis=0) - gained.sum(axis=0))
                if self._allowance.refusal(whole := bill + Counter(lost), []):
                    cluster.scheduler.undo(mark)
                    continue
                self._allowance.left.subtract(whole)
                self._spare = self._spare_room()
                self._allowance.additions[offer.group] -= len(new)
                return Swap(old, new, moves, price - offer.price * len(new))
        return None

    def _moved(self, pods: list[Tenant], offer: Offer, most: int) -> Homes:
        """Onto at most so many new nodes. Nothing changes if they do not hold the pods."""
        cluster, scheduler = self._cluster, self._cluster.scheduler
        start, homes = scheduler.mark(), {}
        slots: list[int] = []
        for pod in pods:
            scheduler.remove(pod.cohort, scheduler.index[pod.node])
        for pod in sorted(pods, key=lambda pod: -cluster.bulk(pod.cohort)):
            slot = next((slot for slot in slots if scheduler.accepts(pod.cohort, slot)), None)
            if slot is None and len(slots) < most:
                slots.append(slot := cluster.open(offer))
            if slot is None or not scheduler.accepts(pod.cohort, slot):
                break
            scheduler.add(pod.cohort, slot)
            homes[pod] = slot
        scheduler.undo(start)
        if len(homes) < len(pods):
            return {}
        for _ in slots:
            cluster.open(offer)
        if not (moves := proof.move(scheduler, homes)[0]):
            scheduler.undo(start)
        return moves
