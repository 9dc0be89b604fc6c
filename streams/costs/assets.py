"""What a cluster pays for: its nodes and its persistent volumes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from streams.cluster import quantities
from streams.cluster.inventory import Name
from streams.cluster.nodes import Node, PersistentVolume, PersistentVolumeClaim
from streams.cluster.snapshot import Life, Snapshot, Span, WorkloadKey
from streams.costs.accounts import Account, Accounts
from streams.costs.timeline import differences, fingerprint, joined, phases
from streams.prices import machines
from streams.prices.book import Price, PriceBook
from streams.prices.machines import Size
from streams.units import GIB

NODE = "node/"
CLAIM = "claim/"
Vector = tuple[float, float, float, float]
"""Of CPU, memory, GPUs and volumes. Amounts are cores, GiB, devices and whole volumes."""
WHOLE_VOLUME: Vector = (0, 0, 0, 1)


class Lease(NamedTuple):
    """A span in which one asset has one price."""

    start: float
    end: float
    asset: str
    """Its kind, then its name."""
    capacity: Vector
    per_hour: Vector
    price: Price
    holder: Account | None = None
    """Who pays for what no pod holds. Without one, that is idle."""


def any_in(snapshot: Snapshot) -> bool:
    return any(snapshot.namesakes.get(shape) for shape in (Node, PersistentVolume, PersistentVolumeClaim))


class Leases:
    """Every lease in the history."""

    def __init__(self, prices: PriceBook) -> None:
        self._prices = prices
        self._nodes: dict[Name, tuple[int, list[Lease]]] = {}
        self._volumes: list[Lease] = []

    def update_nodes(self, nodes: dict[Name, tuple[Life[Node], ...]]) -> Iterator[Span]:
        """Yields the spans in which anything changed."""
        for name, lives in nodes.items():
            known, old = self._nodes.pop(name, (0, []))
            same = known == (current := fingerprint(lives))
            new = old if same else [lease for life in lives for lease in _node_leases(life, self._prices)]
            if lives:
                self._nodes[name] = current, new
            yield from () if same else differences(old, new)

    def update_volumes(self, snapshot: Snapshot, accounts: Accounts) -> Iterator[Span]:
        old, self._volumes = self._volumes, _volume_leases(snapshot, accounts, self._prices)
        return differences(old, self._volumes)

    def touching(self, start: float, end: float) -> list[Lease]:
        """In an order that does not depend on how they came."""
        nodes = (lease for name in sorted(self._nodes) for lease in self._nodes[name][1])
        return [lease for lease in chain(nodes, self._volumes) if lease.start <= end and lease.end > start]


def _node_leases(life: Life[Node], prices: PriceBook) -> list[Lease]:
    leases = []
    for start, end, node in phases(life):
        price, capacity = prices.node(node), Size.of(machines.capacity(node))
        per_hour = (*prices.shares(node, price.per_hour), 0)
        leases.append(Lease(start, end, NODE + node.metadata.name, (*capacity, 0), per_hour, price))
    return joined(leases)


def _volume_leases(snapshot: Snapshot, accounts: Accounts, prices: PriceBook) -> list[Lease]:
    """A volume is leased under its claim's name while that exists, so that pods can find it."""
    volumes = {life.object.metadata.name: life for life in snapshot.lives(PersistentVolume)}
    claimed: defaultdict[str, list[Span]] = defaultdict(list)
    leases: list[Lease] = []
    for life in snapshot.lives(PersistentVolumeClaim):
        claim = life.object
        if not claim.spec.volume_name:
            continue
        volume = volumes.get(claim.spec.volume_name)
        span = (max(life.start, volume.start), min(life.end, volume.end)) if volume else (life.start, life.end)
        holder = accounts[WorkloadKey(claim.metadata.namespace, claim.kind, claim.metadata.name)].of(claim)
        leases += _leases(volume or life, span, CLAIM + "/".join(claim.key), holder, prices)
        claimed[claim.spec.volume_name].append(span)
    for volume in snapshot.lives(PersistentVolume):
        name, free_from = volume.object.metadata.name, volume.start
        for start, end in [*sorted(claimed[name]), (volume.end, volume.end)]:
            leases += _leases(volume, (free_from, start), f"volume/{name}", None, prices)
            free_from = max(free_from, end)
    return joined(leases)


def _leases(
    life: Life[PersistentVolume] | Life[PersistentVolumeClaim],
    span: Span,
    asset: str,
    holder: Account | None,
    prices: PriceBook,
) -> Iterator[Lease]:
    for start, end, item in phases(life):  # type: ignore[misc]
        sizes = item.spec.capacity if isinstance(item, PersistentVolume) else item.spec.resources.requests
        price = prices.volume(item.spec.storage_class_name, quantities.amounts(sizes).get("storage", 0) / GIB)
        yield Lease(
            max(start, span[0]), min(end, span[1]), asset, WHOLE_VOLUME, (0, 0, 0, price.per_hour), price, holder
        )
