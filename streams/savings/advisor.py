"""The bill today, after the drains, and after sizing and repacking."""

import math
import zlib
from dataclasses import replace
from typing import NamedTuple

from streams.cluster.snapshot import WorkloadKey
from streams.events import savings as events
from streams.events.base import WorkloadRef, message_id, moment
from streams.events.placement import Eviction
from streams.placement import groups
from streams.placement.advisor import times
from streams.placement.census import Census, Registrar
from streams.placement.settings import EvictionSettings, NodeGroupSettings
from streams.prices.book import PriceBook
from streams.prices.price import money_text
from streams.savings import patches
from streams.savings.patches import Patch
from streams.savings.repacking import Repacking
from streams.units import MINUTE
from streams.view import Sections, View

SAMPLE_NODES = 300
"""A larger cluster is repacked on a sample, so that the work is bounded."""
_SECTION = "costs/savings"
_REFRESH_SECONDS = 10 * MINUTE
_RANKED = 100


class _Outcome(NamedTuple):
    kept: float
    """The share of the bill that remains."""
    guessed: bool = False


class Savings:
    def __init__(self, evictions: EvictionSettings, groups: tuple[NodeGroupSettings, ...], prices: PriceBook) -> None:
        self._evictions, self._groups, self._prices = evictions, groups, prices
        self._registrar = Registrar(evictions.peak_hours)
        self._shown_for: tuple[float, ...] | None = None
        self._sections: Sections = {}
        self._census: Census | None = None
        self._patches: dict[WorkloadKey, Patch] | None = None
        self._cost, self._estimated = 0.0, False
        self._repacked = self._sized = _Outcome(1)

    def advise(self, view: View, sections: Sections) -> Sections:
        """While input flows, it looks again only now and then, or when the cluster's size changes by a tenth."""
        nodes = view.snapshot.nodes
        if nodes:
            self._registrar.follow(view.snapshot)
        sizes = (len(nodes), len(view.snapshot.live_pods))
        occasion = view.now // _REFRESH_SECONDS, *(int(math.log(size + 10, 1.1)) for size in sizes)
        if view.exact or occasion != self._shown_for:
            self._shown_for = occasion
            message = self._message(view, sections) if nodes else None
            self._sections = {_SECTION: {message.id: message} if message else {}}
        return self._sections

    def _message(self, view: View, sections: Sections) -> events.Savings:
        names = view.snapshot.nodes
        sample = set(sorted(names, key=lambda name: zlib.crc32(name.encode()))[:SAMPLE_NODES])
        census = self._registrar.census(view, sample if len(names) > SAMPLE_NODES else None)
        changes = patches.read(sections, view.snapshot)
        self._simulate(census, sample, changes)
        evictions = [each for each in sections.get("evictions", {}).values() if isinstance(each, Eviction)]
        drained = max(self._cost - sum(each.saving_per_hour for each in evictions if not each.blocked_by), 0)
        sized = self._cost * self._sized.kept
        repacked = min(drained, self._cost * self._repacked.kept)
        if all(patch.freed >= 0 for patch in changes.values()) and not self._sized.guessed:
            sized = min(sized, repacked)
        cost, drained, repacked, sized = (round(amount, 6) for amount in (self._cost, drained, repacked, sized))
        return events.Savings(
            id=message_id("savings", view.cluster),
            cluster=view.cluster,
            **times(view) | ({"time": moment(view.now)} if changes else {}),
            reason=self._reason(census, cost, drained, sized),
            cost_per_hour=cost,
            after_drains_per_hour=drained,
            after_repacking_per_hour=repacked,
            after_sizing_per_hour=sized,
            saving_per_hour=round(cost - sized, 6),
            currency=self._prices.currency,
            estimated=self._estimated or self._sized.guessed or len(names) > SAMPLE_NODES,
            workloads=_parts(changes, repacked - sized),
        )

    def _simulate(self, census: Census, sample: set[str], changes: dict[WorkloadKey, Patch]) -> None:
        if census is not self._census:
            prices = groups.prices(census.hosts, groups.groups(census.hosts, self._groups), self._prices)
            self._cost, self._estimated = sum(p.per_hour for p in prices), any(p.estimated for p in prices)
            self._census, self._patches, self._repacked = census, None, self._repack(census, sample, {})
        if changes != self._patches:
            self._patches, self._sized = changes, self._repack(census, sample, changes) if changes else self._repacked

    def _repack(self, census: Census, sample: set[str], changes: dict[WorkloadKey, Patch]) -> _Outcome:
        share = len(sample) / len(census.hosts)
        limits = tuple(
            group.model_copy(update={key: math.ceil(getattr(group, key) * share) for key in ("min_nodes", "max_nodes")})
            for group in self._groups
        )
        census = replace(census, hosts=[host for host in census.hosts if host.node.metadata.name in sample])
        census, added = patches.applied(census, changes)
        repacking = Repacking(census, self._evictions, limits, self._prices)
        if changes:
            repacking.house(added)
        repacking.consolidate()
        return _Outcome(1 + repacking.change / repacking.cost if repacking.cost else 1, repacking.guessed)

    def _reason(self, census: Census, cost: float, drained: float, sized: float) -> str:
        today, after_drains, at_last = (money_text(each, self._prices.currency) for each in (cost, drained, sized))
        if census.unseen or not census.reported:
            return f"The nodes cost {today} an hour; no saving can be judged until the cluster's pods are reported."
        if sized == cost:
            return f"The nodes cost {today} an hour, and no advice frees one."
        drains = f"{after_drains} after the drains, " if drained < cost else ""
        return f"The nodes cost {today} an hour today, {drains}and {at_last} after sizing and repacking."


def _parts(changes: dict[WorkloadKey, Patch], saving: float) -> list[events.WorkloadSaving]:
    """A saving is shared among the workloads that shrink, and a rise among those that grow, by the requests' worth."""
    weights = {key: max(patch.freed if saving >= 0 else -patch.freed, 0) for key, patch in changes.items()}
    total = sum(weights.values()) or 1
    largest = sorted(changes, key=lambda key: (-weights[key], -abs(changes[key].freed)))[:_RANKED]
    return [
        events.WorkloadSaving(
            workload=WorkloadRef(**key._asdict()), saving_per_hour=round(saving * weights[key] / total, 6) + 0.0
        )
        for key in sorted(largest, key=lambda key: -changes[key].freed)
    ]
