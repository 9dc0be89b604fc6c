"""A census with its groups, prices and scheduler: the board on which plans are made."""

from collections import Counter
from functools import cached_property
from itertools import compress

import numpy as np
from msgspec.structs import replace

from streams.cluster import quantities
from streams.cluster.nodes import Node
from streams.cluster.snapshot import WorkloadKey
from streams.placement import groups
from streams.placement.census import Census
from streams.placement.cohorts import Cohort, Tenant
from streams.placement.groups import Group, Offer
from streams.placement.hosts import Host
from streams.placement.nodes import Floats, Mask
from streams.placement.scheduler import Scheduler
from streams.placement.settings import NodeGroupSettings
from streams.prices.book import PriceBook

MAX_NEW_NODES = 10_000
"""Twice the size of the largest cluster that Kubernetes supports."""
REPLACEMENT_SLOTS = 200


class Cluster:
    """A host's place in the census is its slot in the scheduler."""

    def __init__(self, census: Census, configured: tuple[NodeGroupSettings, ...], book: PriceBook) -> None:
        self.census, self.hosts = census, census.hosts
        self.groups = groups.groups(self.hosts, configured)
        self.group_of: dict[int, Group] = {slot: group for group in self.groups for slot in group.members}
        self.offers = [offer for group in self.groups for offer in groups.offers(group, self.hosts, book)]
        self.templates = {offer: slot for slot, offer in enumerate(self.offers, start=len(self.hosts))}
        self.prices: Floats = np.array([price.per_hour for price in groups.prices(self.hosts, self.groups, book)])
        nodes = [self._once_started(slot, host) for slot, host in enumerate(self.hosts)]
        nodes += [offer.node for offer in self.offers]
        spare = min(len(census.waiting), MAX_NEW_NODES) + len(self.offers) + REPLACEMENT_SLOTS if self.offers else 0
        self.scheduler = Scheduler(census, nodes, len(self.hosts), spare)
        self.usable = self.hosts_where([(h.ready or h.young) and not h.leaving for h in self.hosts], new=True)
        """Nodes that are Ready, starting or new, and that nobody is removing."""
        self.awaits_daemons = self._reserve_for_daemons()
        self._residents: dict[Offer, list[Cohort]] = {}

    def hosts_where(self, flags: list[bool], new: bool = False) -> Mask:
        mask = np.full(self.scheduler.table.slots, new)
        mask[: len(flags)] = flags
        return mask

    def name(self, slot: int) -> str:
        return self.hosts[slot].node.metadata.name

    @cached_property
    def tenants(self) -> list[list[Tenant]]:
        """On each host."""
        tenants: list[list[Tenant]] = [[] for _ in self.hosts]
        index = self.scheduler.index
        for tenant in self.census.tenants:
            tenants[index[tenant.node]].append(tenant)
        return tenants

    @cached_property
    def waiting(self) -> set[Cohort]:
        return {tenant.cohort for tenant in self.census.waiting}

    @cached_property
    def serving(self) -> Counter[WorkloadKey]:
        """Each workload's Ready pods."""
        serving: Counter[WorkloadKey] = Counter()
        for cohort, count in Counter([tenant.cohort for tenant in self.census.tenants]).items():
            if cohort.state == "ready" and cohort in self.census.workloads:
                serving[self.census.workloads[cohort]] += count
        return serving

    def like(self, offer: Offer) -> list[int]:
        """Existing nodes of its group and zone."""
        return [slot for slot in offer.group.members if offer.zone in (None, self.hosts[slot].zone)]

    def starting(self, offer: Offer) -> list[int]:
        """Those of them that are young and have no work yet."""
        young = (slot for slot in self.like(offer) if self.hosts[slot].young and self.usable[slot])
        return [slot for slot in young if not any(pod.cohort.needs_home for pod in self.tenants[slot])]

    @cached_property
    def scale(self) -> Floats:
        """Turns amounts into shares of a typical node that has the resource."""
        sizes = self.scheduler.size[:, : len(self.hosts) + len(self.offers)]
        return np.array([1 / np.median(np.unique(row[row > 0])) if row.any() else 0.0 for row in sizes])

    def bulk(self, cohort: Cohort) -> float:
        return self._bulks[cohort]

    @cached_property
    def _bulks(self) -> dict[Cohort, float]:
        requests = self.scheduler.requests
        return dict(zip(requests, (np.array(list(requests.values())) * self.scale).sum(axis=1).tolist(), strict=True))

    def shortages(self, cohort: Cohort) -> list[str]:
        """The resources of which no new node that it may use has enough."""
        scheduler = self.scheduler
        most = self.offered[:, scheduler.likely(cohort)[list(self.templates.values())]].max(axis=1, initial=0)
        return list(compress(scheduler.resources, scheduler.requests[cohort] > most))

    def snuggest(self, slots: Mask) -> int | None:
        """Of these, the node with least room."""
        if not len(choices := np.flatnonzero(slots)):
            return None
        return int(choices[np.argmin(self.scale @ self.scheduler.free.take(choices, axis=1))])

    def open(self, offer: Offer) -> int:
        """Starts a node with the pods that every such node runs."""
        slot = self.scheduler.open(self.templates[offer])
        for cohort in self._residents_of(offer):
            self.scheduler.add(cohort, slot)
        return slot

    @cached_property
    def offered(self) -> Floats:
        """What a new node of each offer has free, by resource and offer."""
        free = self.scheduler.size[:, list(self.templates.values())]
        for column, offer in zip(free.T, self.offers, strict=True):
            column -= sum(self.scheduler.requests[cohort] for cohort in self._residents_of(offer))
        return free

    def _residents_of(self, offer: Offer) -> list[Cohort]:
        if offer not in self._residents:
            sample = self.tenants[self.scheduler.index[offer.sample]] if offer.sample else []
            daemons = [daemon for daemon in self.census.daemons if self._runs(daemon)[self.templates[offer]]]
            self._residents[offer] = daemons + [tenant.cohort for tenant in sample if tenant.cohort.static]
        return self._residents[offer]

    def _runs(self, daemon: Cohort) -> Mask:
        table = self.scheduler.table
        return table.selected(daemon.spec) & table.tolerated(daemon.spec.tolerations)

    def _reserve_for_daemons(self) -> Mask:
        """A DaemonSet's pod is on its way to every node that should have one. Returns the nodes that lack any."""
        scheduler, lacking = self.scheduler, self.hosts_where([])
        missing = {(d.namespace, d.controller): self._runs(d) & scheduler.present for d in self.census.daemons}
        for cohort, slots in scheduler.where.items():
            if (mask := missing.get((cohort.namespace, cohort.controller))) is not None:
                mask[slots] = False
        for daemon, mask in zip(self.census.daemons, missing.values(), strict=True):
            lacking |= mask
            for slot in np.flatnonzero(mask).tolist():
                scheduler.add(daemon, slot)
        return lacking

    def _once_started(self, slot: int, host: Host) -> Node:
        """A young node will lose its start-up taints, and gain what its drivers have yet to report."""
        node = host.node
        if not host.young or node.spec.unschedulable:
            return node
        offer = next((offer for offer in self.offers if offer.group is self.group_of.get(slot)), None)
        reported = {name: amount for name, amount in node.status.allocatable.items() if quantities.parse(amount)}
        status = replace(node.status, allocatable=(offer.node.status.allocatable if offer else {}) | reported)
        return replace(node, spec=replace(node.spec, taints=groups.taints_once_started(node)), status=status)
