"""Which nodes to try draining first: those that a linear program, free to split pods and nodes, would empty."""

from itertools import islice

import numpy as np

from streams.placement.allowance import Bill
from streams.placement.cluster import Cluster
from streams.placement.cohorts import Cohort, Tenant
from streams.placement.linear import Program
from streams.placement.nodes import NARROW, Floats, Ints, Mask

_MOVE_COST = 0.004
"""What moving a pod is taken to cost, as a share of a typical node's price."""
_PLACES = 12
_RATIO_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
_SHAPES = 24


class Shortlist:
    """Draining a node uses room twice: its pods need some elsewhere, and its own is lost."""

    def __init__(
        self, cluster: Cluster, movers: dict[int, list[Tenant]], bills: dict[int, Bill], left: Bill, homes: Mask
    ):
        self._slots = np.array(list(movers), np.intp)
        self._place = {slot: place for place, slot in enumerate(movers)}
        self._uses, self._room = _room_used(cluster, movers, homes)
        pods, prices = np.array([len(each) for each in movers.values()]), cluster.prices[self._slots]
        self._loads = np.array([sum(cluster.bulk(pod.cohort) for pod in each) for each in movers.values()])
        gains = prices / (prices.mean() or 1) - _MOVE_COST * (pods + self._loads)
        self._cordoned = np.array([cluster.hosts[slot].node.spec.unschedulable for slot in movers])
        self._gains = np.maximum(gains, 0.01 / (1 + pods + self._loads)) + 10 * self._cordoned
        rows = {account: row for row, account in enumerate(dict.fromkeys(a for b in bills.values() for a in b))}
        spent = [(self._place[slot], rows[a], amount) for slot, bill in bills.items() for a, amount in bill.items()]
        self._columns, self._rows, self._amounts = np.array(spent).T
        columns, more = np.nonzero(self._uses)
        self._columns, self._rows = np.append(self._columns, columns), np.append(self._rows, more + len(rows))
        self._amounts = np.append(self._amounts, self._uses[columns, more])
        self._program = Program(np.append([left[account] for account in rows], self._room))
        self._program.add_sparse(-self._gains, self._columns, self._rows, self._amounts, upper=1)
        self._undecided = np.ones(len(movers), bool)
        self.shares = np.zeros(cluster.scheduler.table.slots)
        """How much of each node the program would drain."""

    def ranked(self) -> list[int]:
        """The undecided nodes, best first: cordoned, then chosen, then by gain for the scarce things that they use."""
        count = len(self._slots)
        shares, scarcity = self._program.solve() or (np.zeros(count), np.zeros(self._rows.max() + 1))
        self.shares[self._slots] = shares
        merit = self._gains / (np.bincount(self._columns, self._amounts * scarcity[self._rows], count) + 1e-3)
        order = np.lexsort((self._loads, -merit.round(6), -shares.round(2), ~self._cordoned))
        return [int(slot) for slot in self._slots[order[self._undecided[order]]]]

    def possible(self, slot: int) -> bool:
        """False where counting shows that there is no room, given the nodes drained so far."""
        return bool((self._uses[self._place[slot]] <= self._room + 1e-9).all())

    def decide(self, slot: int, drained: bool) -> None:
        place = self._place[slot]
        self._undecided[place] = False
        self._program.fix([place], drained)
        self._room = self._room - self._uses[place] * drained
        self.shares[slot] = drained


def _room_used(cluster: Cluster, movers: dict[int, list[Tenant]], homes: Mask) -> tuple[Floats, Floats]:
    """Measures of room, as what draining each node would use and what there is.

    Pods confined to some nodes need the resources of those. Large pods also need gaps that are large enough.
    """
    scheduler, slots = cluster.scheduler, list(movers)
    places: dict[object, tuple[int, Mask]] = {}
    shapes: dict[tuple[int, bytes], int] = {}
    ties = {cohort: _ties(cluster, cohort) for cohort in {pod.cohort for each in movers.values() for pod in each}}
    shape_of = []
    for slot, each in movers.items():
        for pod in each:
            eligible, request, domains = ties[pod.cohort]
            if (key := (id(eligible), *[(id(ids), ids[slot]) for ids in domains])) not in places:
                places[key] = (
                    len(places),
                    scheduler.table.all([eligible, homes, *(ids == ids[slot] for ids in domains)]),
                )
            shape_of.append(shapes.setdefault((places[key][0], request), len(shapes)))
    if not shapes:
        return np.zeros((len(slots), 0)), np.zeros(0)
    pods, nodes = np.array(shape_of), np.repeat(np.arange(len(slots)), [len(each) for each in movers.values()])
    sizes, place_of = np.array([np.frombuffer(size) for _, size in shapes]), np.array([place for place, _ in shapes])
    masks, counts = np.array([mask for _, mask in places.values()]), np.bincount(pods)
    crowded = masks[np.argsort(-np.bincount(place_of, counts), kind="stable")[:_PLACES]]
    free, measures = scheduler.free.clip(0), []
    ratios = np.unique(np.quantile((sizes[:, 0] / sizes[:, 1].clip(1))[pods], _RATIO_QUANTILES, method="nearest"))
    for mask in {mask.tobytes(): mask for mask in [homes, *crowded]}.values():
        confined = ~np.logical_or.reduce(masks & ~mask, axis=1)[place_of]
        measures += [(sizes[:, r] * confined * unit, free[r] * mask * unit) for r, unit in enumerate(cluster.scale)]
        for ratio in ratios:  # cores are of no use without memory to go with them, nor memory without cores
            paired = np.minimum(sizes[:, 0], ratio * sizes[:, 1]), np.minimum(free[0], ratio * free[1])
            measures.append((paired[0] * confined * cluster.scale[0], paired[1] * mask * cluster.scale[0]))
        volumes = counts * confined * (sizes @ cluster.scale) ** 2
        largest = {
            sizes[shape].tobytes(): sizes[shape] for shape in np.argsort(-volumes, kind="stable") if volumes[shape]
        }
        for size in islice(largest.values(), _SHAPES):
            gaps = (free[size > 0].T // size[size > 0]).min(axis=1) * mask
            measures.append(((sizes[:, size > 0] // size[size > 0]).min(axis=1) * confined, gaps))
    uses = np.array([np.bincount(nodes, needs[pods], len(slots)) + room[slots] for needs, room in measures])
    rooms = np.array([room.sum() for _, room in measures])
    binding = uses.sum(axis=1) > rooms
    return uses[binding].T.copy(), rooms[binding]


def _ties(cluster: Cluster, cohort: Cohort) -> tuple[Mask, bytes, list[Ints]]:
    """Where a pod may go, its size, and the topologies in which a strict spread usually keeps it in its domain."""
    scheduler, spreads = cluster.scheduler, cohort.spec.topology_spread_constraints
    keys = [each.topology_key for each in spreads if each.max_skew == 1 and each.when_unsatisfiable != "ScheduleAnyway"]
    domains = [scheduler.table.domains(key) for key in keys if key not in NARROW]
    return scheduler.eligible(cohort), scheduler.requests[cohort].tobytes(), domains
