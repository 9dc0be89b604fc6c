from streams.costs.settings import CostSettings
from streams.prices.book import PriceBook
from streams.view import Sections, View


class Costs:
    def __init__(self, settings: CostSettings, prices: PriceBook) -> None:
        pass

    def advise(self, view: View) -> Sections:
        return {}
