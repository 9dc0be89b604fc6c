"""One hour's leases and stays as arrays. Their order, and so every sum over them, does not depend on their arrival."""

from collections.abc import Iterable
from itertools import chain, repeat
from typing import Any, TypeVar

import numpy as np

from streams.costs.assets import Lease
from streams.costs.register import Register
from streams.windows.containers import Containers
from streams.windows.samples import Indices

K = TypeVar("K", bound=str | tuple[Any, ...])


def numbered(keys: Iterable[K]) -> dict[K, int]:
    return {key: number for number, key in enumerate(sorted(set(keys)))}


def numbers_of(keys: Iterable[Any], numbers: dict[Any, int]) -> Indices:
    """-1 for a key that has none."""
    return np.fromiter(map(numbers.get, keys, repeat(-1)), np.intp)


class Tables:
    def __init__(self, leases: list[Lease], register: Register, history: Containers, start: float, end: float) -> None:
        every = register.stays
        chosen = np.flatnonzero((every["start"] <= end) & (every["end"] > start))
        chosen = chosen[np.argsort(every["order"][chosen], kind="stable")]
        stays = every.take(chosen)

        payers = (register.accounts.keys[number] for number in np.flatnonzero(np.bincount(stays["account"])).tolist())
        assets = numbered(lease.asset for lease in leases)
        accounts = numbered(filter(None, chain(payers, (lease.holder for lease in leases))))
        sources = numbered((lease.price.estimated, lease.price.source) for lease in leases)
        self.assets, self.accounts, self.sources = list(assets), list(accounts), list(sources)

        numbers = np.array([(*lease[:2], *lease.capacity, *lease.per_hour) for lease in leases], float).reshape(-1, 10)
        self.lease_start, self.lease_end = numbers[:, 0], numbers[:, 1]
        self.lease_capacity, self.lease_per_hour = numbers[:, 2:6], numbers[:, 6:]
        self.lease_asset = numbers_of((lease.asset for lease in leases), assets)
        self.lease_holder = numbers_of((lease.holder for lease in leases), accounts)
        self.lease_source = np.array([1 << sources[lease.price.estimated, lease.price.source] for lease in leases], "O")
        """A bit for its place in `sources`, so that sets of sources merge with `|`."""

        self.stay_start, self.stay_end = stays["start"], stays["end"]
        self.stay_held, self.stay_spare = stays["held"], stays["spare"]
        self.stay_asset = numbers_of(register.assets.keys, assets)[stays["asset"]]
        self.stay_account = numbers_of(register.accounts.keys, accounts)[stays["account"]]

        counts = stays["containers"]
        self.container_stay = np.arange(len(stays)).repeat(counts)
        # Each stay's containers lie together, and end where the counts so far say.
        shifts = every["containers"].cumsum()[chosen] - counts.cumsum()
        containers = np.arange(len(self.container_stay)) + shifts.repeat(counts)
        self.container_requests = register.containers["requests"][containers]
        """[containers, 2], in cores and GiB."""
        self.container_rows = register.rows(containers, history)
