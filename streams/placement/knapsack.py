"""Fills single nodes with pods, many at once and by rule of thumb. Here a kind of pod is an item, of node a bin."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streams.placement.nodes import Floats, Ints, Mask


@dataclass(frozen=True)
class Problem:
    sizes: Floats
    """By item and resource."""
    demand: Floats
    """Pods of each item."""
    ranks: Floats
    """Of each item's priority, from 0 for the lowest."""
    conflicts: Mask
    """By item and item: two that never share a node."""
    most: Floats
    """By bin and item: how many one node's rules allow."""
    rooms: Floats
    """By bin and resource."""
    prices: Floats
    pools: Ints
    """The limit that each bin counts against."""
    limits: Floats

    @cached_property
    def fair_prices(self) -> Floats:
        """Each item's largest share of a node, priced on the bin where that is cheapest."""
        shares = (self.sizes / np.maximum(self.rooms, 1)[:, None]).max(axis=2)
        prices = np.where(self.prices > self.prices.max() * 1e-3, self.prices, self.prices.max())
        cheapest: Floats = np.where(self.most > 0, shares * prices[:, None], self.prices.max()).min(axis=0)
        return cheapest


class Packing(NamedTuple):
    """So many nodes of a bin, each with the same pods."""

    bin: int
    pods: Floats
    """Of each item."""
    nodes: int


def fill(problem: Problem, bins: Ints, values: Floats, appeal: Floats, left: Floats, start: Floats) -> Floats:
    """Tops up `start`, the pods on one node of each of `bins`, to as much value as it can. All is by node and item.

    Each step takes the item with most appeal for the share of the remaining room that it uses. Ending with the
    most valuable item that fits is often better, so the best such ending is remembered.
    """
    sizes, room, attempts = problem.sizes, problem.rooms[bins] - start @ problem.sizes, np.arange(len(bins))
    allowed = np.minimum(problem.most[bins], left)
    taken, best, worth, best_worth = start.copy(), start.copy(), start @ values, start @ values
    fits = (allowed > start) & (values > 0)
    if conflicts := problem.conflicts.any():
        fits &= start @ problem.conflicts == 0
    while True:
        for amounts, free in zip(sizes.T, room.T, strict=True):
            fits &= amounts <= free[:, None]
        endings = values * fits
        last = endings.argmax(axis=1)
        gain = endings[attempts, last]
        if not (going := gain > 0).any():
            return best
        better = np.flatnonzero(going & (worth + gain > best_worth))
        best[better], best_worth[better] = taken[better], (worth + gain)[better]
        best[better, last[better]] += 1
        item = (appeal * fits / ((1 / np.maximum(room, 1)) @ sizes.T)).argmax(axis=1)
        size = sizes[item]
        # Small pods go in several at a time, or a large node would take hundreds of steps.
        several = 0.25 // (size / np.maximum(room, 1)).max(axis=1)
        count = np.minimum(np.maximum(several, 1), allowed[attempts, item] - taken[attempts, item] - 1).clip(1) * going
        taken[attempts, item] += count
        worth += count * values[item]
        room = room - size * count[:, None]
        fits[attempts, item] &= taken[attempts, item] < allowed[attempts, item]
        if conflicts:
            fits &= ~problem.conflicts[item]


def cover(problem: Problem, teams: list[Ints], values: Floats, demand: Floats, limits: Floats) -> list[list[Packing]]:
    """For each team of bins apart: takes the node that is best value for money, as often as pods last, and again."""
    bins = np.concatenate(teams)
    team_of = np.repeat(np.arange(len(teams)), [len(team) for team in teams])
    left, nodes_left = np.tile(demand, (len(teams), 1)), np.tile(limits, (len(teams), 1))
    plans: list[list[Packing]] = [[] for _ in teams]
    while len(bins):
        filled = fill(problem, bins, values, values**1.3, left[team_of], np.zeros((len(bins), len(values))))
        merit = filled @ values / problem.prices[bins] * (nodes_left[team_of, problem.pools[bins]] >= 1)
        for team in np.unique(team_of[merit > 0]).tolist():
            best = int((merit * (team_of == team)).argmax())
            pods, pool = filled[best], problem.pools[bins[best]]
            nodes = int(min((left[team][pods > 0] // pods[pods > 0]).min(), nodes_left[team, pool]))
            plans[team].append(Packing(int(bins[best]), pods, nodes))
            left[team] -= pods * nodes
            nodes_left[team, pool] -= nodes
        bins, team_of = bins[merit > 0], team_of[merit > 0]
    return plans
