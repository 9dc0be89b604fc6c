from streams.alerts.settings import AlertSettings
from streams.prices.book import PriceBook
from streams.view import Sections, View


class Alerts:
    def __init__(self, settings: AlertSettings, prices: PriceBook) -> None:
        pass

    def advise(self, view: View, sections: Sections) -> Sections:
        return {}
