"""Divides the price of each asset, for one hour, among the pods that held it.

Arrays of money and of amounts are [n, 2, 4]: first for the hour so far and then as a rate at its last moment, each
for the resources of a `Vector`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streams.costs.tables import Tables
from streams.units import GIB, HOUR, MINUTE
from streams.windows.samples import Floats, Indices
from streams.windows.sums import Mask, Table

Sources = NDArray[np.object_]
"""Sets of `Tables.sources`, as bits. Empty for whatever was not there in the hour."""

_USAGE = (("cpu_covered", "cpu_sum", 1000), ("memory_covered", "memory_sum", GIB))


class Period(NamedTuple):
    """The part of an hour that is billed, in Unix seconds."""

    hour: int
    start: float
    end: float

    @property
    def final(self) -> bool:
        return self.end == (self.hour + 1) * HOUR

    def weights(self, start: Floats, end: Floats) -> Floats:
        """[n, 2]: each span's hours in the period, and 1 if it covers the last moment."""
        hours = np.maximum(np.minimum(end, self.end) - np.maximum(start, self.start), 0) / HOUR
        lasts = (start < self.end) & (self.end <= end) if self.final else (start <= self.end) & (self.end < end)
        return np.column_stack([hours, lasts])


@dataclass(frozen=True, slots=True)
class Shares:
    """By asset, or by account."""

    money: Floats
    hours: Floats
    """[n, 3]: the hours of nodes or pods, of cores and of GiB."""
    sources: Sources


class Allocation(NamedTuple):
    assets: Shares
    idle: Shares
    """By asset."""
    accounts: Shares


def allocate(tables: Tables, usage: Table | None, period: Period) -> Allocation:
    count = len(tables.assets)
    lease_weights = period.weights(tables.lease_start, tables.lease_end)
    leased = lease_weights.any(axis=1)
    price = sums(tables.lease_asset, lease_weights[:, :, None] * tables.lease_per_hour[:, None], count)
    capacity = sums(tables.lease_asset, lease_weights[:, :, None] * tables.lease_capacity[:, None], count)
    asset_sources = unions(tables.lease_asset[leased], tables.lease_source[leased], count)

    # A pod pays only while its asset is paid for. The extra place stands for an asset that is not known.
    opens, closes = np.full(count + 1, np.inf), np.full(count + 1, -np.inf)
    np.minimum.at(opens, tables.lease_asset[leased], tables.lease_start[leased])
    np.maximum.at(closes, tables.lease_asset[leased], tables.lease_end[leased])
    start = np.maximum(tables.stay_start, opens[tables.stay_asset])
    end = np.minimum(tables.stay_end, closes[tables.stay_asset])
    weights = period.weights(start, end)
    present = weights.sum(axis=1) > 0
    held = weights[present, :, None] * tables.stay_held[present, None]
    if usage is not None and present.any():
        bursts = _bursts(tables, usage, period, start, end, present)[present]
        held[:, :, :2] += np.maximum(bursts - weights[present, :, None] * tables.stay_spare[present, None], 0)

    # Where pods together burst past an asset's capacity, they divide its price and no more.
    asset, account = tables.stay_asset[present], tables.stay_account[present]
    taken = sums(asset, held, count)
    whole = np.maximum(capacity, taken)
    unit_price = np.divide(price, whole, out=np.zeros_like(price), where=whole > 0)
    idle = np.where(whole > 0, (whole - taken) * unit_price, price)
    accounts = sums(account, held * unit_price[asset], len(tables.accounts))
    account_sources = unions(account, asset_sources[asset], len(tables.accounts))

    holders = np.full(count, -1)
    holders[tables.lease_asset[leased]] = tables.lease_holder[leased]
    if (unused := (holders >= 0) & idle.any(axis=(1, 2))).any():
        accounts += sums(holders[unused], idle[unused], len(accounts))
        account_sources |= unions(holders[unused], asset_sources[unused], len(accounts))
        idle[unused] = 0

    # Only what is on a node has no volume in its vector.
    node_hours = sums(tables.lease_asset, lease_weights[:, 0] * (tables.lease_capacity[:, 3] == 0), count)
    pod_hours = weights[present, 0] * (tables.stay_held[present, 3] == 0)
    account_hours = sums(account, np.column_stack([pod_hours, held[:, 0, :2]]), len(accounts))
    return Allocation(
        Shares(price, np.column_stack([node_hours, capacity[:, 0, :2]]), asset_sources),
        Shares(idle, np.column_stack([np.zeros(count), (whole - taken)[:, 0, :2]]), asset_sources),
        Shares(accounts, account_hours, account_sources),
    )


def _bursts(tables: Tables, usage: Table, period: Period, start: Floats, end: Floats, present: Mask) -> Floats:
    """[stays, 2, 2]: the CPU and memory by which containers' mean usage in the hour passed their requests."""
    rows = tables.container_rows
    line_of_row = np.full(max(rows.max(initial=0), usage["row"].max(initial=0)) + 2, -1)
    line_of_row[usage["row"]] = np.arange(len(usage))
    lines = line_of_row[rows]
    sampled = np.flatnonzero((lines >= 0) & present[tables.container_stay])
    bursts, origin = np.zeros((len(start), 2, 2)), period.hour * HOUR
    last_minute = np.uint64(1 << min(int(period.end - origin) // MINUTE, 59))
    for resource, (bits, total, unit) in enumerate(_USAGE):
        covered = usage[bits][lines[sampled]]
        mean = usage[total][lines[sampled]].astype(np.float64) / np.maximum(np.bitwise_count(covered), 1) / unit
        excess = mean - tables.container_requests[sampled, resource]
        if (over := excess > 0).any():
            stay, covered = tables.container_stay[sampled[over]], covered[over]
            first = (np.maximum(start[stay], period.start) - origin) // MINUTE
            last = np.ceil((np.minimum(end[stay], period.end) - origin) / MINUTE)
            during = (np.uint64(1) << last.astype(np.uint64)) - (np.uint64(1) << first.astype(np.uint64))
            measured = np.column_stack([np.bitwise_count(covered & during) / 60, covered & last_minute > 0])
            weights = np.minimum(period.weights(start[stay], end[stay]), measured)
            bursts[:, :, resource] = sums(stay, weights * excess[over, None], len(start))
    return bursts


def sums(groups: Indices, values: Floats, count: int) -> Floats:
    """Adds up the rows of each group, in their order."""
    width = int(np.prod(values.shape[1:]))
    cells = (groups[:, None] * width + np.arange(width)).ravel()
    return np.bincount(cells, values.ravel(), count * width).astype(np.float64).reshape(count, *values.shape[1:])


def unions(groups: Indices, sources: Sources, count: int) -> Sources:
    merged: NDArray[Any] = np.zeros(count, object)
    np.bitwise_or.at(merged, groups, sources)
    return merged
