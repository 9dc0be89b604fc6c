"""Kubernetes quantities, parsed without floats."""

import functools
import math
import re
from collections.abc import Mapping
from fractions import Fraction

Quantity = str | int | float
Amounts = dict[str, int]
"""Resource name to millicores for `cpu`, and to whole units (bytes, devices, pods) for the rest."""

_FORM = re.compile(r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30}))(?:[eE]([+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE]))?", re.A)
_SCALES = {suffix: Fraction(1000) ** power for power, suffix in enumerate("num kMGTPE", start=-3)} | {
    f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", start=1)
}
_LARGEST = 2**63


@functools.lru_cache(maxsize=65_536)
def parse(quantity: Quantity) -> Fraction:
    """The exact value. The error never repeats the text, which may be anything."""
    match = _FORM.fullmatch(str(quantity).strip())
    if not match:
        raise ValueError("is not a Kubernetes quantity; write it like 0.25, 250m or 256Mi")
    number, exponent, suffix = match.groups()
    value = Fraction(number) * Fraction(10) ** int(exponent or 0) * _SCALES[suffix or " "]
    if not 0 <= value < _LARGEST:
        raise ValueError("is negative or absurdly large; give an amount from 0 up")
    return value


@functools.lru_cache(maxsize=65_536)
def amount(resource: str, quantity: Quantity) -> int:
    """Rounded up, as the scheduler does."""
    return math.ceil(parse(quantity) * (1000 if resource == "cpu" else 1))


def amounts(quantities: Mapping[str, Quantity]) -> Amounts:
    return {resource: amount(resource, quantity) for resource, quantity in quantities.items()}


def text(resource: str, value: int) -> str:
    """The shortest exact quantity for an amount."""
    if resource == "cpu":
        return f"{value}m" if value % 1000 else str(value // 1000)
    for suffix in ("Ti", "Gi", "Mi", "Ki"):
        if value and value % _SCALES[suffix] == 0:
            return f"{value // _SCALES[suffix]}{suffix}"
    return str(value)
