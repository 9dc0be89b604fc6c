"""Finds costs that stand far above the same hours of earlier days.

Grids are [hours, subjects], ending with the last whole hour, with NaN where a subject cost nothing.
"""

from typing import NamedTuple

import numpy as np

from streams.windows.samples import Floats, Indices

_DAYS = 7
_LEAST_DAYS = 2
# A cost that one of those days came this near to, give or take an hour, is no news.
_ABOVE_HIGHEST = 1.1
# After this long, the earlier days have the new cost too.
_HOLD_HOURS = 24
HOURS = (_DAYS + 2) * 24
"""The length of a grid."""


class Jumps(NamedTuple):
    subjects: Indices
    hours: Indices
    """For how many hours each has been raised."""
    usual: Floats
    """The median of the earlier days, for the last hour."""
    highest_rise: Floats
    """In those hours."""


def find(costs: Floats, ratio: float, least_rise: float, after_hours: int) -> Jumps:
    """A jump starts with `after_hours` high hours in a row, and holds while half of the rise remains."""
    span = _HOLD_HOURS + after_hours - 1
    ends = len(costs) - 24 * np.arange(1, _DAYS + 1)
    subjects = np.flatnonzero(costs[-1] >= np.fmin.reduce(costs[ends - 1]) * (1 + ratio) / 2)
    costs = costs[:, subjects]
    earlier = np.sort([costs[end - span : end] for end in ends], axis=0)
    days = np.isfinite(earlier).sum(axis=0, keepdims=True)
    usual = (np.take_along_axis(earlier, (days - 1) // 2, 0) + np.take_along_axis(earlier, days // 2, 0))[0] / 2
    usual[days[0] < _LEAST_DAYS] = np.nan
    highest = np.fmax.reduce([costs[end - span + shift : end + shift] for end in ends for shift in (-1, 0, 1)])
    recent = costs[-span:]
    rise = recent - usual
    high = (recent >= ratio * usual) & (rise >= least_rise) & (recent >= _ABOVE_HIGHEST * highest)
    raised = np.logical_and.accumulate((recent >= (1 + ratio) / 2 * usual)[::-1])[::-1]
    started = np.lib.stride_tricks.sliding_window_view(high & raised, after_hours, axis=0).all(axis=2).any(axis=0)
    highest_rise = np.where(raised, rise, 0).max(axis=0)
    return Jumps(subjects[started], raised.sum(axis=0)[started], usual[-1, started], highest_rise[started])
