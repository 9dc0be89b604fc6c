"""Shapes of usage over time, as a share of the request."""

from collections.abc import Callable

import numpy as np

from streams.units import DAY, HOUR
from streams.windows.samples import Floats

Load = Callable[[Floats], Floats]
"""From Unix seconds."""


def steady(level: float) -> Load:
    return lambda times: np.full(len(times), level)


def daily(night: float, evening: float) -> Load:
    return lambda times: night + (evening - night) * np.cos((times - 18 * HOUR) * np.pi / DAY) ** 4


def nightly(usual: float, rebuilding: float) -> Load:
    return lambda times: np.where(times % DAY // HOUR == 2, rebuilding, usual)


def leak(fresh: float, life_seconds: float) -> Load:
    """Climbs to the whole request, then starts again."""
    return lambda times: fresh + (1 - fresh) * (times % life_seconds) / life_seconds
