"""Leases and stays as arrays. Their order, and so every sum over them, follows from the snapshot alone."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from streams.costs.assets import Lease
from streams.costs.stays import Stay
from streams.windows.containers import Containers
from streams.windows.samples import Floats, Indices

K = TypeVar("K", bound=str | tuple[Any, ...])


def numbered(keys: Iterable[K]) -> dict[K, int]:
    return {key: number for number, key in enumerate(sorted(set(keys)))}


def numbers_of(keys: Iterable[Any], numbers: dict[Any, int]) -> Indices:
    """-1 for a key that has none."""
    return np.fromiter(map(numbers.get, keys, repeat(-1)), np.intp)


def _column(records: Sequence[object], field: str) -> Floats:
    return np.fromiter(map(attrgetter(field), records), np.float64, len(records))


def _matrix(records: Sequence[object], field: str, width: int) -> Floats:
    return np.fromiter(chain.from_iterable(map(attrgetter(field), records)), np.float64).reshape(-1, width)


class Tables:
    def __init__(self, leases: list[Lease], stays: list[Stay]) -> None:
        stay_accounts = list(map(attrgetter("account"), stays))
        assets = numbered(lease.asset for lease in leases)
        accounts = numbered(chain(stay_accounts, (lease.holder for lease in leases if lease.holder)))
        self.assets, self.accounts = list(assets), list(accounts)
        self.sources = sorted({(lease.price.estimated, lease.price.source) for lease in leases})
        sources = numbered(self.sources)

        self.lease_start, self.lease_end = _column(leases, "start"), _column(leases, "end")
        self.lease_asset = numbers_of((lease.asset for lease in leases), assets)
        self.lease_holder = numbers_of((lease.holder for lease in leases), accounts)
        self.lease_capacity, self.lease_per_hour = _matrix(leases, "capacity", 4), _matrix(leases, "per_hour", 4)
        self.lease_source = np.array([1 << sources[lease.price.estimated, lease.price.source] for lease in leases], "O")
        """A bit for its place in `sources`, so that sets of sources merge with `|`."""

        self.stay_start, self.stay_end = _column(stays, "start"), _column(stays, "end")
        self.stay_asset = numbers_of(map(attrgetter("asset"), stays), assets)
        self.stay_account = numbers_of(stay_accounts, accounts)
        self.stay_held, self.stay_spare = _matrix(stays, "held", 4), _matrix(stays, "spare", 2)
        self._stays = stays
        self._rows: tuple[int, Indices] | None = None

    @cached_property
    def container_stay(self) -> Indices:
        counts = np.fromiter(map(len, map(attrgetter("rows"), self._stays)), np.intp)
        return np.repeat(np.arange(len(counts)), counts)

    @cached_property
    def container_requests(self) -> Floats:
        """[containers, 2], in cores and GiB."""
        return _matrix(self._stays, "requests", 2)

    def container_rows(self, containers: Containers) -> Indices:
        """Each container's row in the history; -1 where it has no samples."""
        if self._rows is None or self._rows[0] != containers.revision:
            keys = chain.from_iterable(map(attrgetter("rows"), self._stays))
            self._rows = containers.revision, numbers_of(keys, containers.rows.numbers)
        return self._rows[1]
