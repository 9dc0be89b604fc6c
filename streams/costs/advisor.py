"""Keeps each hour's statement up to date, and works out only those that can have changed."""

import math
from collections.abc import Iterable

from streams.cluster.nodes import Node, PersistentVolume, PersistentVolumeClaim
from streams.cluster.pods import Pod
from streams.cluster.sightings import sighted
from streams.cluster.snapshot import Snapshot, Span
from streams.costs import assets
from streams.costs.accounts import Accounts, relabelled
from streams.costs.allocation import Period
from streams.costs.register import Register
from streams.costs.settings import CostSettings
from streams.costs.statement import Statement
from streams.costs.tables import Tables
from streams.prices.book import PriceBook
from streams.units import HOUR, MINUTE
from streams.view import Sections, View

# While input flows, usage alone moves the running hour's statement this often.
_REFRESH_SECONDS = 10 * MINUTE
# A change to objects moves it sooner, but a cluster waits a second of event time for so many pods.
_PODS_PER_SECOND = 500
# Past hours are many after a restart. While input flows, a sweep bills about this many pod-hours of them.
_POD_HOURS_PER_SWEEP = 200_000


class Costs:
    def __init__(self, settings: CostSettings, prices: PriceBook) -> None:
        self._settings, self._currency = settings, prices.currency
        self._leases, self._register = assets.Leases(prices), Register()
        self._snapshot: Snapshot | None = None
        self._billed: dict[int, tuple[Period, int | None]] = {}
        """For each hour whose objects are as they were, the period and the revision of usage last billed."""
        self._unsure: set[int] = set()
        """Hours that may be out of date."""
        self._since, self._running, self._looked_at = math.inf, 0, 0.0

    def advise(self, view: View) -> Sections:
        if not (assets.any_in(view.snapshot) or self._settings.cluster_fee_per_hour):
            return {}
        first, current = max(int(view.since // HOUR), view.first_hour), int(view.now // HOUR)
        changed_from = first if view.since != self._since else min(self._running, view.history.changed_from)
        self._unsure.update(range(max(first, int(changed_from)), current + 1))
        self._since, self._running = view.since, current
        pods = len(view.snapshot.live_pods) + 1
        if not self._worth_a_look(view, pods):
            return {}
        stale = _hours(self._follow(view.snapshot), first, current)
        self._billed = {hour: basis for hour, basis in self._billed.items() if hour >= first and hour not in stale}
        self._unsure = {hour for hour in self._unsure | stale if hour >= first}
        sections = Sections()
        for hour in sorted(self._unsure, reverse=True):
            if not view.settled and len(sections) > max(_POD_HOURS_PER_SWEEP // pods, 1):
                break
            self._unsure.remove(hour)
            if (statement := self._statement(view, hour)) is not None:
                sections[f"costs/{hour}"] = statement
        return dict(reversed(sections.items()))

    def _worth_a_look(self, view: View, pods: int) -> bool:
        on_schedule = view.now // _REFRESH_SECONDS != self._looked_at // _REFRESH_SECONDS
        sighting = view.snapshot is not self._snapshot and view.now - self._looked_at >= pods // _PODS_PER_SECOND
        if due := view.exact or on_schedule or sighting or len(self._unsure) > 1:
            self._looked_at = view.now
        return due

    def _statement(self, view: View, hour: int) -> Statement | None:
        """None if it would be the same as the last."""
        period = Period(hour, max(hour * HOUR, view.since), min((hour + 1) * HOUR, view.now))
        usage = view.history.hours.get(hour)
        basis, billed = (period, usage.revision if usage else None), self._billed.get(hour)
        fresh = billed and billed[0].end // _REFRESH_SECONDS == period.end // _REFRESH_SECONDS
        if basis == billed or (fresh and not (period.final or view.exact)):
            return None
        self._billed[hour], span = basis, (period.start, period.end)
        tables = Tables(self._leases.touching(*span), self._register, view.history.containers, *span)
        containers = usage.containers if usage else None
        return Statement(view.cluster, self._currency, period, tables, containers, self._settings)

    def _follow(self, snapshot: Snapshot) -> list[Span]:
        """Brings leases and stays up to date, and returns the spans in which they changed."""
        if (earlier := self._snapshot) is snapshot:
            return []
        self._snapshot, accounts = snapshot, Accounts(snapshot, self._settings.labels)
        pods = sighted(snapshot, earlier, Pod)
        if owners := earlier and relabelled(snapshot, earlier, self._settings.labels):
            pods |= {name: snapshot.namesakes[Pod].get(name, ()) for name in self._register.pods_under(owners)}
        changed = [*self._leases.update_nodes(sighted(snapshot, earlier, Node)), *self._register.update(pods, accounts)]
        volumes, claims = (
            sighted(snapshot, earlier, PersistentVolume),
            sighted(snapshot, earlier, PersistentVolumeClaim),
        )
        if owners or volumes or claims:
            changed += self._leases.update_volumes(snapshot, accounts)
        return changed


def _hours(spans: Iterable[Span], first: int, last: int) -> set[int]:
    ranges = {(max(int(start // HOUR), first), int(min(end / HOUR, last))) for start, end in spans}
    return {hour for low, high in ranges for hour in range(low, high + 1)}
