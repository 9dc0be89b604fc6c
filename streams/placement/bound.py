"""A price under which no set of new nodes can hold some pods."""

from collections import Counter

import numpy as np

from streams.placement.cluster import Cluster
from streams.placement.cohorts import Cohort
from streams.placement.linear import Program
from streams.placement.nodes import Floats

_EXACT_SHAPES = 400
_CUTS = (1, 2, 3, 4)


def lower_bound(cluster: Cluster, pods: Counter[Cohort]) -> float:
    """A linear program that may split pods, pools the free room of existing nodes, and ignores rules between pods."""
    scheduler, templates = cluster.scheduler, list(cluster.templates.values())
    existing = cluster.usable & scheduler.present
    prices = np.array([offer.price for offer in cluster.offers])
    shapes: dict[bytes, list[float]] = {}
    helpful, dearest = cluster.hosts_where([]), 0.0
    for cohort, count in pods.items():
        eligible, request = scheduler.eligible(cohort), scheduler.requests[cohort]
        offered = eligible[templates] & scheduler.roomy(cohort, cluster.offered)
        homes = eligible & existing & scheduler.roomy(cohort)
        helpful |= homes
        if not homes.any():
            dearest = max(dearest, prices[offered].min())
        if len(pods) > _EXACT_SHAPES:  # smaller pods keep it a bound, and rounded ones are more alike
            fraction, exponent = np.frexp(request)
            request = np.ldexp(np.floor(fraction * 32) / 32, exponent)
        line = np.concatenate([request, offered, [homes.any()]])
        shapes.setdefault(line.tobytes(), [0, *line])[0] += count
    table, resources = np.array(list(shapes.values())), len(scheduler.resources)
    demand, sizes, allowed = table[:, 0], table[:, 1 : 1 + resources], table[:, 1 + resources :].T
    rooms = np.vstack([cluster.offered.T.clip(0), scheduler.free[:, helpful].clip(0).sum(axis=1)])
    # Zones of one group are usually the same bin.
    _, distinct = np.unique(np.column_stack([prices, rooms[:-1], allowed[:-1]]), axis=0, return_index=True)
    bins = [*sorted(distinct), -1]
    return max(dearest, _relaxed_cost(demand, sizes, allowed[bins], rooms[bins], prices[bins[:-1]]))


def _relaxed_cost(demand: Floats, sizes: Floats, allowed: Floats, rooms: Floats, prices: Floats) -> float:
    """The last bin is the existing room. Each other has a column for its nodes, and a row for each measure of size."""
    bins, items = np.nonzero(allowed)
    shares = sizes[items] / np.maximum(rooms[bins], 1)
    # No node holds more than k pods that each take over 1/(k+1) of it (Fekete and Schepers' dual feasible functions).
    rounded = [(np.ceil(shares * (k + 1) - 1e-9) - 1).clip(0) / k * (bins < len(prices))[:, None] for k in _CUTS]
    measures = np.hstack([shares, *rounded])
    width, first = measures.shape[1], len(demand)
    program = Program(np.concatenate([-demand, np.zeros(width * len(prices)), np.ones(width)]))
    rows = np.arange(width * len(prices))
    program.add_sparse(prices, rows // width, first + rows, -np.ones(len(rows)))
    columns, measure = np.nonzero(measures)
    program.add_sparse(
        np.zeros(len(items)),
        np.append(np.arange(len(items)), columns),
        np.append(items, first + bins[columns] * width + measure),
        np.append(-np.ones(len(items)), measures[columns, measure]),
    )
    solution = program.solve()
    return float(solution[0][: len(prices)] @ prices) if solution else 0.0
