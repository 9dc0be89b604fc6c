"""Chooses each price: the user's own, then the cloud's list, then the GCE model, then a guess that says so."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property

from streams.cluster.nodes import Node
from streams.prices import gce, lists, machines
from streams.prices.machines import BASE_RATES, Machine, Rates
from streams.prices.price import Price
from streams.prices.settings import Hardware, PriceSettings
from streams.units import HOURS_PER_MONTH

__all__ = ["Price", "PriceBook"]

# About the middle of the three clouds' spot prices, as a share of on-demand.
_USUAL_SPOT_FACTOR = 0.35
_GKE_STORAGE_CLASSES = {"standard": "pd-standard", "standard-rwo": "pd-balanced", "premium-rwo": "pd-ssd"}


class PriceBook:
    def __init__(self, settings: PriceSettings, group_price: Callable[[Node], float | None] = lambda _: None) -> None:
        """`group_price` gives the price that the user has set for a node's group."""
        self._settings, self._group_price = settings, group_price
        self._per_usd = settings.per_usd or 1
        self._refitted = lists.read(settings.lists) if settings.lists else {}
        self.currency = settings.currency

    @cached_property
    def _families(self) -> lists.Families:
        return lists.merged(lists.built_in(), self._refitted)

    def node(self, node: Node) -> Price:
        """From its labels, annotations and capacity, so a template of a node has a price too."""
        machine = Machine.of(node)
        return _labelled(self._own(node, machine) or self._built_in(node, machine).times(self._per_usd))

    def shares(self, node: Node, per_hour: float) -> tuple[float, float, float]:
        """A node's price split into CPU, memory and GPUs. Base rates are scaled by one factor until they add up.

        No one base rate suits both a T4 and an H100, so GPUs take at least what the other two leave.
        """
        size, hardware = Machine.of(node).size, self._hardware(node)
        cpu, memory, gpu = (self._rates(hardware) if hardware else BASE_RATES).split(size)
        if gpu and not hardware:
            gpu = max(gpu, per_hour / self._per_usd - cpu - memory)
        if not (total := cpu + memory + gpu):
            return per_hour, 0, 0
        return per_hour * cpu / total, per_hour * memory / total, per_hour * gpu / total

    def volume(self, storage_class: str, size_gib: float) -> Price:
        if (own := _longest_match(self._settings.storage_classes, storage_class)) is not None:
            return Price(own * size_gib / HOURS_PER_MONTH, "your storage class price", False)
        monthly = gce.table().disk_gib_month[_GKE_STORAGE_CLASSES.get(storage_class, gce.DEFAULT_DISK)]
        return _labelled(Price(monthly * self._per_usd * size_gib / HOURS_PER_MONTH, "generic disk rates", True))

    def _own(self, node: Node, machine: Machine) -> Price | None:
        settings = self._settings
        if (price := self._group_price(node)) is not None:
            return Price(price, "your group price", False)
        if (price := _longest_match(settings.nodes, node.metadata.name)) is not None:
            return Price(price, "your node price", False)
        if machine.spot and machine.type in settings.spot_instance_types:
            return Price(settings.spot_instance_types[machine.type], "your spot price", False)
        if machine.type in settings.instance_types:
            own = Price(settings.instance_types[machine.type], "your instance type price", False)
            return self._as_spot(own, machine) if machine.spot else own
        if not machine.virtual and (hardware := self._hardware(node)):
            guess = bool(machine.size.gpus) and hardware.gpu_per_hour is None
            return Price(self._rates(hardware).price(machine.size), "your unit prices", guess)
        return None

    def _hardware(self, node: Node) -> Hardware | None:
        labels = node.metadata.labels.items()
        return next((hardware for hardware in self._settings.hardware if hardware.labels.items() <= labels), None)

    def _rates(self, hardware: Hardware) -> Rates:
        gpu = BASE_RATES.gpu * self._per_usd if hardware.gpu_per_hour is None else hardware.gpu_per_hour
        return Rates(hardware.core_per_hour, hardware.gib_per_hour, gpu)

    def _built_in(self, node: Node, machine: Machine) -> Price:
        if machine.virtual:
            return Price(0, "no price, since a virtual node's pods are billed elsewhere", True)
        listed = lists.on_demand(self._families, machine)
        modelled = gce.knows(machine.type) or gce.is_custom(machine.type)
        on_gce = modelled or (machines.family(machine.type).startswith("GCP/") and (listed or gce.runs(node, machine)))
        if listed and (not modelled or lists.is_listed(self._families, machine.type)):
            price = self._as_spot(listed, machine) if machine.spot else listed
        elif on_gce:
            price = gce.bare(machine)
        else:
            generic = Price(BASE_RATES.price(machine.size), "generic rates", True)
            price = self._as_spot(generic, machine) if machine.spot else generic
        if not machine.spot and (discount := _longest_match(self._settings.discounts, machine.type)):
            price = price.times(1 - discount, f"less your {discount * 100:g}% discount")
        return price.plus(gce.attachments(node, machine)) if on_gce else price

    def _as_spot(self, on_demand: Price, machine: Machine) -> Price:
        """Spot prices move all the time, so a built-in one is always a guess."""
        found = lists.offer(self._families, machine)
        if found and found[1].spot_factor:
            return on_demand.times(found[1].spot_factor, "at its family's spot discount", guess=True)
        return on_demand.times(_USUAL_SPOT_FACTOR, "at a typical spot discount", guess=True)


def _labelled(price: Price) -> Price:
    source = f"estimated from {price.source}" if price.estimated else price.source
    return Price(round(price.per_hour, 9), source, price.estimated)


def _longest_match(values: Mapping[str, float], name: str) -> float | None:
    if name in values:
        return values[name]
    patterns = [pattern for pattern in values if "*" in pattern and fnmatchcase(name, pattern)]
    return values[max(patterns, key=len)] if patterns else None
