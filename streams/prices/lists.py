"""The clouds' list prices, as unit rates for each family and region. Prices are US dollars an hour."""

import functools
import itertools
from importlib import resources
from pathlib import Path
from typing import Annotated

import msgspec

from streams.prices import machines
from streams.prices.machines import Machine, Rates, Size
from streams.prices.price import Price

_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class Offer(msgspec.Struct, array_like=True, omit_defaults=True):
    """One family in one region."""

    rates: tuple[_Amount, _Amount, _Amount]
    """For a vCPU, a GiB and a GPU."""
    as_of: str
    spot_factor: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    premiums: dict[str, _Amount] = {}
    """A factor for each type that the rates alone miss."""


class Family(msgspec.Struct):
    sizes: dict[str, tuple[_Amount, _Amount, _Amount]]
    """As billed, by type in lower case. A node reports less memory than this, and sometimes other CPUs."""
    regions: Annotated[dict[str, Offer], msgspec.Meta(min_length=1)]
    """The cloud's main region is first."""


Families = dict[str, Family]
"""By `machines.family`."""


@functools.cache
def built_in() -> Families:
    return msgspec.json.decode((resources.files(__package__) / "lists.json").read_bytes(), type=Families)


def read(path: Path) -> Families:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Families)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise ValueError(f"{path} is not a file from `kubetide fit-prices`: {error}") from None


def encode(families: Families) -> bytes:
    """A family a line, so that a refit makes a readable diff."""
    lines = (msgspec.json.encode({name: family})[1:-1] for name, family in sorted(families.items()))
    return b"{\n" + b",\n".join(lines) + b"\n}\n"


def merged(old: Families, new: Families) -> Families:
    """A list of a few regions or types leaves the others as they were."""
    return old | {
        name: Family(old[name].sizes | family.sizes, old[name].regions | family.regions) if name in old else family
        for name, family in new.items()
    }


def is_listed(families: Families, instance_type: str) -> bool:
    family = families.get(machines.family(instance_type))
    return family is not None and instance_type.lower() in family.sizes


def offer(families: Families, machine: Machine) -> tuple[str, Offer] | None:
    """In the machine's region, else in the one with the most similar name, which is usually on its continent."""
    family = families.get(machines.family(machine.type))
    if family is None:
        return None
    return max(
        family.regions.items(),
        key=lambda item: (item[0] == machine.region, _common_start(item[0], machine.region)),
    )


def _common_start(one: str, other: str) -> int:
    return sum(itertools.takewhile(bool, map(str.__eq__, one, other)))


def on_demand(families: Families, machine: Machine) -> Price | None:
    """A type that is newer than the list gets its family's rates, on the size that the node reports."""
    if not (found := offer(families, machine)):
        return None
    (region, terms), name = found, machines.family(machine.type)
    cloud, billed = name.partition("/")[0], families[name].sizes.get(machine.type.lower())
    size = Size(*billed) if billed else machine.size
    price = Rates(*terms.rates).price(size) * terms.premiums.get(machine.type.lower(), 1)
    source = f"{cloud} {'list price' if billed else 'family rates'} in {region} of {terms.as_of}"
    return Price(
        float(f"{price:.5g}"), source, not billed or region != machine.region or machine.cloud not in ("", cloud)
    )
