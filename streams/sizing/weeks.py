"""What the coming week should ask of each workload."""

from typing import NamedTuple

import numpy as np

from streams.events.sizing import Predictability
from streams.sizing import cycles
from streams.sizing.levels import Distribution
from streams.sizing.usage import SLOT_SECONDS
from streams.units import MINUTE
from streams.windows.samples import Floats, Indices
from streams.windows.sums import Grid


class Week(NamedTuple):
    """In millicores for all pods together, with no margin."""

    peak_millicores: float
    profile_millicores: Grid
    """For each hour of the week."""
    surge: float
    """The factor by which demand can jump before new pods are Ready."""
    predictability: Predictability


UNKNOWN = Week(
    0, np.zeros(cycles.WEEK_HOURS, np.float32), 1, Predictability(level="unpredictable", cycle_minutes=None, error=0)
)


def weeks(demand: Grid, end_hour: int, price: Floats, cycle: Indices, surge: Floats, error: Floats) -> list[Week]:
    """`demand` is [workload, slot] for whole days up to `end_hour`, and NaN where unknown."""
    demand = cycles.without_lone_spike(demand)
    high, growth = Distribution(demand, half_life_days=8).cheapest(price, negligible=0.001), cycles.week_growth(demand)
    profiles = cycles.week_profile(demand, end_hour) * growth[:, None].astype(np.float32)
    peaks, found = np.maximum(high * growth, profiles.max(axis=1)), []
    for line, (level, slots) in enumerate(cycles.character(demand, high, cycle)):
        minutes = slots and slots * SLOT_SECONDS // MINUTE
        known = Predictability(level=level, cycle_minutes=minutes, error=round(float(error[line]), 2))
        found.append(Week(float(peaks[line]), profiles[line], float(surge[line]), known))
    return found
