from streams.placement.settings import EvictionSettings, NodeGroupSettings
from streams.prices.book import PriceBook
from streams.view import Sections, View


class Savings:
    def __init__(self, evictions: EvictionSettings, groups: tuple[NodeGroupSettings, ...], prices: PriceBook) -> None:
        pass

    def advise(self, view: View, sections: Sections) -> Sections:
        return {}
