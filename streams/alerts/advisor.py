"""Asks each rule what it finds. Rules read the data and the other advice, never earlier alerts."""

from streams.alerts.cost_jumps import CostJumps
from streams.alerts.finding import Finding
from streams.alerts.kills import Kills
from streams.alerts.memory import MemoryGrowth
from streams.alerts.owners import usage_without_owner
from streams.alerts.pending import Pending
from streams.alerts.settings import AlertSettings
from streams.alerts.shortfalls import Shortfalls
from streams.events.alerts import Alert
from streams.prices.book import PriceBook
from streams.view import Sections, View


class Alerts:
    def __init__(self, settings: AlertSettings, prices: PriceBook) -> None:
        self._settings = settings
        self._kills = Kills(settings.oom_kills)
        self._memory = MemoryGrowth(settings.memory_growth)
        self._shortfalls = Shortfalls(settings)
        self._pending = Pending(settings)
        self._cost_jumps = CostJumps(settings.cost_jump, prices.currency)
        self._general, self._of_costs = _Section("alerts"), _Section("alerts/cost-jump")

    def advise(self, view: View, sections: Sections) -> Sections:
        findings = [
            *self._kills.find(view),
            *self._memory.find(view),
            *self._shortfalls.find(view, sections),
            *self._pending.find(view, sections),
            *usage_without_owner(view, self._settings.usage_without_owner),
        ]
        return self._general.news(view, findings) | self._of_costs.news(view, self._cost_jumps.find(view, sections))


class _Section:
    def __init__(self, name: str) -> None:
        self._name = name
        self._findings: list[Finding] | None = None
        self._alerts: dict[int, Alert] = {}
        """By the identity of each of `_findings`."""

    def news(self, view: View, findings: list[Finding] | None) -> Sections:
        """Nothing while the findings are unknown, or as they were."""
        if findings is None or (findings == self._findings and not view.settled):
            return {}
        old = {} if view.settled else self._alerts
        self._alerts = {id(found): old.get(id(found)) or found.alert(view.cluster, view.now) for found in findings}
        self._findings = list(findings)
        return {self._name: {alert.id: alert for alert in self._alerts.values()}}
