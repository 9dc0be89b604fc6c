from streams.placement.settings import EvictionSettings, NodeGroupSettings, ScaleUpSettings
from streams.prices.book import PriceBook
from streams.view import Sections, View


class Placement:
    def __init__(
        self,
        evictions: EvictionSettings,
        scale_ups: ScaleUpSettings,
        groups: tuple[NodeGroupSettings, ...],
        prices: PriceBook,
        placements: bool,
    ) -> None:
        pass

    def advise(self, view: View) -> Sections:
        return {}
