"""The order in which advice is worked out. Later advisors read what earlier ones said, so that the outputs agree."""

import functools

from streams.alerts.advisor import Alerts
from streams.costs.advisor import Costs
from streams.placement.advisor import Placement
from streams.placement.groups import Group, configured_price, offers
from streams.prices.book import PriceBook
from streams.savings.advisor import Savings
from streams.settings import Settings
from streams.sizing.advisor import Sizing
from streams.view import Sections, View


class Advisors:
    def __init__(self, settings: Settings, placements: bool) -> None:
        prices = PriceBook(settings.prices, functools.partial(configured_price, settings.node_groups))
        groups = [Group(group) for group in settings.node_groups if group.max_nodes]
        planned = [offer.node for group in groups for offer in offers(group, [], prices)]
        self._sizing = Sizing(settings.replicas, settings.resources, settings.sizing, planned)
        self._placement = Placement(settings.evictions, settings.scale_ups, settings.node_groups, prices, placements)
        self._costs = Costs(settings.costs, prices)
        self._savings = Savings(settings.evictions, settings.node_groups, prices)
        self._alerts = Alerts(settings.alerts, prices)
        self._standing = Sections()
        """An advisor leaves out a section that has not changed."""

    def size(self, view: View) -> Sections:
        return self._remembered(self._sizing.advise(view))

    def plan(self, view: View) -> Sections:
        return self._remembered(self._placement.advise(view, hurried=True))

    def _remembered(self, sections: Sections) -> Sections:
        self._standing |= sections
        return sections

    def advise(self, view: View) -> Sections:
        sections = self.size(view) | self._remembered(self._placement.advise(view)) | self._costs.advise(view)
        sections |= self._savings.advise(view, self._standing)
        return sections | self._alerts.advise(view, self._standing | sections)
