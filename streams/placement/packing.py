"""The cheapest nodes for some pods, by column generation.

A linear program chooses among known ways to fill a node. Its prices for the pods suggest better ways, until none
is found. Whole nodes are then bought a few at a time, and the program is solved again for the pods that remain.
"""

import numpy as np

from streams.placement.knapsack import Packing, Problem, cover, fill
from streams.placement.linear import Program
from streams.placement.nodes import Floats, Ints

_FRESH_TRIES, _VARIED_TRIES, _KEPT = 48, 150, 60
"""Nodes filled in one round of the search, and how many of them may enter the program."""
_MOST_TAKEN_OUT = 5
"""Pods, on average, from a packing that is varied."""
_ROUNDS_PER_PURCHASE = 3
_PATIENCE = 4
_ALMOST = 1e-6


def cheapest(problem: Problem, start: list[Packing], rounds: int) -> list[Packing]:
    """A plan no worse than `start`. `rounds` bounds the search before the first purchase, and again after it."""
    plans = [_downsized(problem, plan) for plan in (start, _Search(problem, start).plan(rounds))]
    return min(plans, key=lambda plan: _cost(problem, plan))


def _penalties(problem: Problem) -> Floats:
    """What leaving a pod out costs: more than any node, and more again for each step in priority."""
    penalties: Floats = problem.prices.max() * 20 * 30 ** problem.ranks.clip(max=3) + problem.fair_prices
    return penalties


def _cost(problem: Problem, plan: list[Packing]) -> float:
    missing = problem.demand - sum(packing.pods * packing.nodes for packing in plan)
    return float(sum(problem.prices[packing.bin] * packing.nodes for packing in plan) + missing @ _penalties(problem))


def _downsized(problem: Problem, plan: list[Packing]) -> list[Packing]:
    """Puts each node's pods on the cheapest bin that holds them."""
    spare = problem.limits.copy()
    for packing in plan:
        spare[problem.pools[packing.bin]] -= packing.nodes
    result = []
    for old, pods, nodes in plan:
        spare[problem.pools[old]] += nodes
        holds = (pods @ problem.sizes <= problem.rooms).all(axis=1) & (pods <= problem.most).all(axis=1)
        new = int(np.where(holds & (spare[problem.pools] >= nodes), problem.prices, np.inf).argmin())
        spare[problem.pools[new]] -= nodes
        result.append(Packing(new, pods, nodes))
    return result


class _Search:
    """The program has a row for each item and each limit; a column for leaving out each item, then the packings."""

    def __init__(self, problem: Problem, start: list[Packing]) -> None:
        self._problem, self._items = problem, len(problem.demand)
        self._left, self._limits = problem.demand.copy(), problem.limits.copy()
        self._random = np.random.default_rng(0)
        self._program = Program(np.append(-self._left, self._limits), growing=True)
        self._program.add(_penalties(problem), -np.eye(self._items, self._items + len(self._limits)))
        self._bins, self._pods = np.zeros(0, np.intp), np.zeros((0, self._items))
        self._known: set[bytes] = set()
        self._values = problem.fair_prices
        self._add(np.array([packing.bin for packing in start]), np.array([packing.pods for packing in start]))

    def plan(self, rounds: int) -> list[Packing]:
        plan: list[Packing] = []
        shares, _ = self._improve(rounds, _PATIENCE)
        values = self._values
        while rounds > 0 and (bought := self._buy(shares)):
            plan += bought
            if not self._left.any():
                return plan
            shares, used = self._improve(_ROUNDS_PER_PURCHASE, 1)
            rounds -= used
        values = values + self._problem.fair_prices * 0.01
        return plan + cover(self._problem, [np.arange(len(self._problem.prices))], values, self._left, self._limits)[0]

    def _add(self, bins: Ints, pods: Floats) -> bool:
        """Returns whether any was new."""
        fresh = []
        for place, key in enumerate(line.tobytes() for line in np.column_stack([bins, pods]).astype(np.int32)):
            if key not in self._known and pods[place].any():
                self._known.add(key)
                fresh.append(place)
        if fresh:
            bins, pods = bins[fresh], pods[fresh]
            limits = np.eye(len(self._limits))[self._problem.pools[bins]]
            self._program.add(self._problem.prices[bins], np.hstack([-pods, limits]))
            self._bins, self._pods = np.append(self._bins, bins), np.vstack([self._pods, pods])
        return bool(fresh)

    def _improve(self, rounds: int, patience: int) -> tuple[Floats, int]:
        """How many nodes of each packing the program wants, and the rounds that it took."""
        used = misses = 0
        solution = self._program.solve()
        while solution and used < rounds and misses < patience:
            used += 1
            self._values, rents = np.split(solution[1], [self._items])
            if self._add(*self._worthwhile(solution[0][self._items :], rents)):
                misses, solution = 0, self._program.solve()
            else:
                misses += 1
        return solution[0][self._items :] if solution else np.zeros(0), max(used, 1)

    def _worthwhile(self, shares: Floats, rents: Floats) -> tuple[Ints, Floats]:
        """Packings whose pods are worth more than their node. Most tries start from part of one that is in use."""
        problem, values, random = self._problem, self._values, self._random
        bins = np.flatnonzero((self._limits[problem.pools] >= 1) & (problem.most @ self._left > 0))
        bins = np.tile(bins, -(-_FRESH_TRIES // max(len(bins), 1)))
        used = np.flatnonzero(shares > _ALMOST)
        used = random.choice(used, _VARIED_TRIES) if len(used) else used
        kept = self._pods[used].astype(int)
        some = kept > 0
        keep = 1 - random.uniform(1, _MOST_TAKEN_OUT, (len(used), 1)) / np.maximum(
            kept.sum(axis=1, keepdims=True), _MOST_TAKEN_OUT
        )
        kept[some] = random.binomial(kept[some], np.broadcast_to(keep, kept.shape)[some])
        bins, start = np.append(bins, self._bins[used]), np.vstack([np.zeros((len(bins), self._items)), kept])
        boldness, noise = random.uniform(1, 1.5, (len(bins), 1)), random.uniform(0, 2, (len(bins), 1))
        appeal = np.exp(np.log(values + 1e-12) * boldness + noise * random.random(start.shape))
        pods = fill(problem, bins, values, appeal, self._left, start)
        gains = pods @ values / (problem.prices[bins] + rents[problem.pools[bins]])
        chosen = np.argsort(-gains, kind="stable")[: min(np.count_nonzero(gains > 1.0005), _KEPT)]
        return bins[chosen], pods[chosen]

    def _buy(self, shares: Floats) -> list[Packing]:
        """Every whole node that the program wants; without any, the few that come nearest."""
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > _ALMOST)]
        whole = order[shares[order] > 1 - _ALMOST]
        bought: list[Packing] = []
        for column in whole if len(whole) else order[: 1 + len(order) // 10]:
            pods, kind = np.minimum(self._pods[column], self._left), int(self._bins[column])
            if not pods.any() or (bought and (pods < self._pods[column]).any()):
                continue
            lasts = (self._left[pods > 0] // pods[pods > 0]).min()
            pool = self._problem.pools[kind]
            if nodes := int(min(max(shares[column] + _ALMOST, 1), lasts, self._limits[pool])):
                bought.append(Packing(kind, pods, nodes))
                self._left -= pods * nodes
                self._limits[pool] -= nodes
        self._program.limit(np.append(-self._left, self._limits))
        # A packing with more pods than remain would let a fraction of a node cover them.
        stale = np.logical_or.reduce(self._pods > self._left, axis=1)
        self._program.fix(np.flatnonzero(stale) + self._items, 0)
        trimmed = order[stale[order]]
        self._add(self._bins[trimmed], np.minimum(self._pods[trimmed], self._left))
        return bought
