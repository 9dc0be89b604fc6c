"""Keeps each hour's statement up to date, and works out only those that can have changed."""

import itertools
import math

from streams.cluster.nodes import Node
from streams.cluster.pods import Pod
from streams.cluster.snapshot import Snapshot, Span
from streams.costs import assets, timeline
from streams.costs.accounts import Accounts
from streams.costs.allocation import Period, allocate
from streams.costs.assets import Lease
from streams.costs.settings import CostSettings
from streams.costs.statement import Grouping, Statement
from streams.costs.stays import Stay, pod_stays
from streams.costs.tables import Tables
from streams.costs.timeline import Timeline
from streams.prices.book import PriceBook
from streams.units import HOUR, MINUTE
from streams.view import Sections, View
from streams.windows.hour import Table

# While input flows, usage alone moves the running hour's statement no more often than this.
_REFRESH_SECONDS = 10 * MINUTE


class Costs:
    def __init__(self, settings: CostSettings, prices: PriceBook) -> None:
        self._settings, self._prices = settings, prices
        self._nodes: Timeline[Node, Lease] = Timeline(assets.node_leases)
        self._pods: Timeline[Pod, Stay] = Timeline(pod_stays)
        self._volumes: list[Lease] = []
        self._snapshot: Snapshot | None = None
        self._tables = Tables([], [])
        self._grouping = Grouping(self._tables, settings)
        self._billed: dict[int, tuple[Period, Table | None]] = {}
        """What each hour's last statement was made from."""
        self._since, self._running = math.inf, 0

    def advise(self, view: View) -> Sections:
        if not (assets.any_in(view.snapshot) or self._settings.cluster_fee_per_hour):
            return {}
        first, current = max(int(view.since // HOUR), view.first_hour), int(view.now // HOUR)
        stale = _hours(self._follow(view.snapshot), first, current)
        if stale or current != self._running:
            self._billed = {hour: basis for hour, basis in self._billed.items() if hour >= first and hour not in stale}
        unsure = first if view.since != self._since else min(self._running, view.history.changed_from, *stale)
        self._since, self._running = view.since, current
        sections = Sections()
        for hour in range(max(first, int(unsure)), current + 1):
            if self._due(view, period := Period(hour, max(hour * HOUR, view.since), min((hour + 1) * HOUR, view.now))):
                self._billed[hour] = period, _usage(view, hour)
                paid = allocate(self._tables, view.history, period)
                statement = Statement(view.cluster, self._prices.currency, period, paid, self._grouping, self._settings)
                sections[f"costs/{hour}"] = statement
        return sections

    def _due(self, view: View, period: Period) -> bool:
        if period.hour not in self._billed:
            return True
        billed, usage = self._billed[period.hour]
        if not (period.final or view.exact) and period.end // _REFRESH_SECONDS == billed.end // _REFRESH_SECONDS:
            return False
        return period != billed or _usage(view, period.hour) is not usage

    def _follow(self, snapshot: Snapshot) -> set[Span]:
        """Brings the tables up to date, and returns the spans in which they changed."""
        if snapshot is self._snapshot:
            return set()
        self._snapshot, accounts = snapshot, Accounts(snapshot, self._settings.labels)
        changed = self._nodes.update(snapshot.lives(Node), itertools.repeat(self._prices))
        changed |= self._pods.update(snapshot.lives(Pod), map(accounts.__getitem__, snapshot.pod_owners))
        volumes = assets.volume_leases(snapshot, accounts, self._prices)
        if volumes != self._volumes:
            changed.update(timeline.differences(self._volumes, volumes))
            self._volumes = volumes
        if changed:
            self._tables = Tables(self._nodes.records + volumes, self._pods.records)
            self._grouping = Grouping(self._tables, self._settings)
        return changed


def _hours(spans: set[Span], first: int, last: int) -> set[int]:
    ranges = {(max(int(start // HOUR), first), int(min(end / HOUR, last))) for start, end in spans}
    return {hour for low, high in ranges for hour in range(low, high + 1)}


def _usage(view: View, hour: int) -> Table | None:
    """The very same object for as long as the hour's usage stays as it is."""
    return view.history.hours[hour].containers if hour in view.history.hours else None
