"""Follows placement advice in simulation, and keeps the bill."""

from dataclasses import replace

import msgspec
import numpy as np

from streams.cluster.nodes import HOSTNAME
from streams.placement import displaced, drain, pending, replacement, scale_up
from streams.placement.allowance import Allowance
from streams.placement.census import Census
from streams.placement.cluster import Cluster
from streams.placement.cohorts import Tenant
from streams.placement.groups import Offer
from streams.placement.hosts import Host
from streams.placement.proof import Homes
from streams.placement.settings import EvictionSettings, NodeGroupSettings
from streams.prices.book import PriceBook
from streams.prices.machines import capacity
from streams.savings.patches import worth

_ROUNDS = 4
_EFFORT = 0.1


class Repacking:
    def __init__(
        self, census: Census, settings: EvictionSettings, groups: tuple[NodeGroupSettings, ...], book: PriceBook
    ) -> None:
        self._settings, self._groups, self._book = settings, groups, book
        self._cluster = Cluster(census, groups, book)
        generic = sum(worth(capacity(host.node)) for host in census.hosts)
        self.cost = float(self._cluster.prices.sum())
        """Of the census's nodes, by the hour."""
        self._price_level = self.cost / generic if generic else 1
        self._nodes_added = 0
        self.change = 0.0
        """In the hourly bill so far."""
        self.guessed = False
        """Whether some pods found no node, and were priced by their requests."""

    def house(self, added: list[Tenant]) -> None:
        """Finds nodes for new replicas, and for the largest pods of each overfilled node."""
        census, evicted = self._cluster.census, self._overflow()
        if not (homeless := [*added, *evicted]):
            return
        tenants = [pod for pod in census.tenants if pod not in evicted]
        self._use(replace(census, tenants=tenants, waiting=census.waiting + homeless))
        growth = scale_up.grow(self._cluster, homeless)
        self._advance([], growth.new, growth.homes)
        left = [pod for pod in homeless if pod not in growth.homes]
        self.change += sum(worth(pod.cohort.requests) for pod in left) * self._price_level
        self.guessed = bool(left)

    def _overflow(self) -> dict[Tenant, None]:
        cluster, scheduler = self._cluster, self._cluster.scheduler
        evicted: dict[Tenant, None] = {}
        for slot in np.flatnonzero((scheduler.free[:2] < 0).any(axis=0)).tolist():
            free = scheduler.free[:2, slot].copy()
            for pod in sorted(cluster.tenants[slot], key=lambda pod: -cluster.bulk(pod.cohort)):
                if pod.cohort.needs_home and (free < 0).any():
                    free += scheduler.requests[pod.cohort][:2]
                    evicted[pod] = None
        return evicted

    def consolidate(self) -> None:
        """Budgets refill between rounds of real drains, so here only those that allow nothing hold."""
        settings = self._settings
        for _ in range(_ROUNDS if settings.max_nodes and self._cluster.census.reported else 0):
            cluster = self._cluster
            candidates = drain.Candidates(cluster, pending.reserve(cluster, {}, [], cluster.census.waiting))
            allowance = Allowance(cluster, len(cluster.hosts), refilled=True)
            displaced.keep_room(cluster, candidates, allowance)
            drains = drain.plan(cluster, candidates, allowance, _EFFORT)
            swaps = replacement.plan(cluster, candidates, allowance, drains, settings.min_replacement_saving)
            if not drains.nodes and not swaps:
                return
            self._advance(
                [*drains.nodes, *(slot for swap in swaps for slot in swap.old)],
                {slot: offer for swap in swaps for slot, offer in swap.new.items()},
                drains.moves | {pod: slot for swap in swaps for pod, slot in swap.moves.items()},
            )

    def _advance(self, gone: list[int], new: dict[int, Offer], homes: Homes) -> None:
        cluster, census = self._cluster, self._cluster.census
        self.change += sum(offer.price for offer in new.values()) - float(cluster.prices[gone].sum())
        hosts = dict(enumerate(cluster.hosts)) | {slot: self._host(offer) for slot, offer in new.items()}
        removed = {hosts.pop(slot).node.metadata.name for slot in gone}
        tenants = [pod for pod in census.tenants if pod.node not in removed]
        tenants += [pod._replace(node=hosts[slot].node.metadata.name) for pod, slot in homes.items()]
        waiting = [pod for pod in census.waiting if pod not in homes]
        self._use(replace(census, hosts=list(hosts.values()), tenants=tenants, waiting=waiting))

    def _use(self, census: Census) -> None:
        self._cluster = Cluster(census, self._groups, self._book)

    def _host(self, offer: Offer) -> Host:
        """As one that has just been added, it is never drained again."""
        self._nodes_added += 1
        name, metadata = f"simulated/{self._nodes_added}", offer.node.metadata
        metadata = msgspec.structs.replace(metadata, name=name, labels=metadata.labels | {HOSTNAME: name})
        return Host(msgspec.structs.replace(offer.node, metadata=metadata), ready=True, young=False, added=True)
