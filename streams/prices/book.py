from typing import NamedTuple

from streams.cluster import quantities
from streams.cluster.nodes import Node
from streams.prices.settings import PriceSettings
from streams.units import GIB


class Price(NamedTuple):
    per_hour: float
    source: str
    estimated: bool


class PriceBook:
    def __init__(self, settings: PriceSettings) -> None:
        self._settings = settings

    def node(self, node: Node) -> Price:
        """From its labels, annotations and capacity, so a template of a node has a price too."""
        size = quantities.amounts(node.status.capacity or node.status.allocatable)
        return Price(
            size.get("cpu", 0) / 1000 * 0.033174 + size.get("memory", 0) / GIB * 0.004446, "generic rates", True
        )
