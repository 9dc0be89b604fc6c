"""Finds costs that stand far above the same hours of earlier days.

Grids are [hours, subjects], ending with the last whole hour, with NaN where a subject cost nothing.
"""

from typing import NamedTuple

import numpy as np

from streams.alerts.settings import CostJumpRule
from streams.windows.samples import Floats, Indices
from streams.windows.sums import Mask

DAYS = 7
_LEAST_DAYS = 2
# A cost that the earlier days came this near to, give or take an hour, is no news.
_ABOVE_HIGHEST = 1.1
# A jump is followed back this far. By then the earlier days have the new cost too.
SPAN_HOURS = 47
HOURS = DAYS * 24 + SPAN_HOURS + 1
"""The length of a grid."""


class Jump(NamedTuple):
    subject: int
    hours: int
    """For how long it has been raised."""
    usual: float
    """The median of the earlier days, for the last hour."""
    urgent: bool


def find(costs: Floats, ratio: float, rule: CostJumpRule) -> list[Jump]:
    """A jump starts with some high hours in a row, and holds while half of the rise remains."""
    ends, held_ratio = len(costs) - 24 * np.arange(1, DAYS + 1), (1 + ratio) / 2
    subjects = np.flatnonzero(costs[-1] >= held_ratio * np.fmin.reduce(costs[ends - 1]))
    costs = costs[:, subjects]
    before, earlier, after = (
        np.array([costs[end - SPAN_HOURS + shift : end + shift] for end in ends]) for shift in (-1, 0, 1)
    )
    days = np.isfinite(earlier).sum(axis=0)
    peaks = np.sort(np.where(np.isfinite(earlier), np.fmax.reduce([before, earlier, after]), np.nan), axis=0)
    earlier.sort(axis=0)
    usual = np.where(days >= _LEAST_DAYS, (_nth(earlier, (days - 1) // 2) + _nth(earlier, days // 2)) / 2, np.nan)
    recent = costs[-SPAN_HOURS:]
    raised = np.logical_and.accumulate((recent >= held_ratio * usual)[::-1])[::-1]
    high = raised & (recent >= ratio * usual)
    # One wild day must not blind the alert for a week, but only what no day has seen is urgent.
    unusual = high & (recent >= _ABOVE_HIGHEST * _nth(peaks, days - 1 - (days > _LEAST_DAYS)))
    unseen = high & (recent >= _ABOVE_HIGHEST * _nth(peaks, days - 1))
    started = _lasts(unusual & (recent - usual >= rule.min_per_hour), rule.after_hours)
    urgent = _lasts(unseen & (recent - usual >= rule.urgent_per_hour), rule.urgent_hours)
    columns = (subjects, raised.sum(axis=0), usual[-1], urgent)
    return list(map(Jump, *(column[started].tolist() for column in columns)))


def _nth(ordered: Floats, places: Indices) -> Floats:
    return np.asarray(np.take_along_axis(ordered, places[None], axis=0)[0])


def _lasts(true: Mask, hours: int) -> Mask:
    return np.asarray(np.lib.stride_tricks.sliding_window_view(true, hours, axis=0).all(axis=2).any(axis=0))
