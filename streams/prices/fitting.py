"""Fits unit rates to a list of prices."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Annotated

import msgspec
import numpy as np

from streams.prices import machines
from streams.prices.lists import Families, Family, Offer
from streams.prices.machines import BASE_RATES, Rates, Size

TOLERANCE = 0.01
"""A type that its family's rates miss by more than this gets a premium of its own."""

_Positive = Annotated[float, msgspec.Meta(ge=1e-6, le=1e6)]
_ROUNDS = 20


class Listing(msgspec.Struct):
    """A row of a price list."""

    region: str
    instance_type: str
    vcpu: _Positive
    memory_gib: _Positive
    on_demand_usd_hour: _Positive
    as_of: str
    gpu_count: Annotated[float, msgspec.Meta(ge=0, le=1e6)] = 0
    gpu_model: str = ""
    spot_usd_hour: Annotated[float, msgspec.Meta(ge=0)] = 0

    @property
    def size(self) -> Size:
        return Size(self.vcpu, self.memory_gib, self.gpu_count)

    def error(self, rates: Rates) -> float:
        return abs(rates.price(self.size) / self.on_demand_usd_hour - 1)


def fit(listings: Iterable[Listing]) -> Families:
    groups: defaultdict[tuple[str, str], list[Listing]] = defaultdict(list)
    types_in: Counter[str] = Counter()
    for row in sorted(listings, key=lambda row: (row.size, row.instance_type)):
        groups[machines.family(row.instance_type), row.region].append(row)
        types_in[row.region] += 1
    families: Families = {}
    for name, region in sorted(groups, key=lambda key: (-types_in[key[1]], key)):
        family, rows = families.setdefault(name, Family({}, {})), groups[name, region]
        family.sizes |= {row.instance_type.lower(): row.size for row in rows}
        family.regions[region] = _offer(rows)
    return families


def _offer(rows: list[Listing]) -> Offer:
    rates = unit_rates(rows)
    spot = [min(row.spot_usd_hour / row.on_demand_usd_hour, 1) for row in rows if row.spot_usd_hour]
    premiums = {
        row.instance_type.lower(): _rounded(row.on_demand_usd_hour / rates.price(row.size))
        for row in rows
        if row.error(rates) > TOLERANCE
    }
    return Offer(rates, max(row.as_of for row in rows), _rounded(statistics.median(spot)) if spot else None, premiums)


def unit_rates(rows: list[Listing]) -> Rates:
    """Least absolute relative error, so that one odd type does not bend its family. No rate is negative.

    In most families memory grows in step with CPUs, and many rates fit alike. The smallest solution in units of the
    base rates keeps close to their proportions.
    """
    shares = np.array([np.divide(BASE_RATES.split(row.size), row.on_demand_usd_hour) for row in rows])
    free = shares.sum(axis=0) > 0
    while True:
        used, weights = shares * free, np.ones(len(rows))
        factors = free / np.median(used.sum(axis=1))
        for _ in range(_ROUNDS):
            factors += np.linalg.lstsq(used * weights[:, None], (1 - used @ factors) * weights, rcond=1e-4)[0]
            weights = np.maximum(np.abs(1 - used @ factors), 1e-3) ** -0.5
        factors *= free
        if factors.min() >= 0 and factors[:2].any():
            return Rates(*(_rounded(rate) for rate in factors * BASE_RATES))
        # Every type has CPUs and memory, so one of those two must keep a rate.
        free[factors.argmin() if free[:2].all() else 2] = False


def _rounded(value: float) -> float:
    return float(f"{abs(round(value, 12)):.6g}")
