"""Every stay in the history, as arrays. A change to one pod costs Python work for that pod alone."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np

from streams.cluster.inventory import Name
from streams.cluster.pods import Pod
from streams.cluster.snapshot import Life, Span
from streams.costs.accounts import Account, Accounts
from streams.costs.stays import Holdings, Stay, pod_stays
from streams.costs.timeline import differences, fingerprint
from streams.windows.containers import Containers
from streams.windows.numbering import Numbering
from streams.windows.samples import Indices
from streams.windows.sums import Table

_STAY = np.dtype(
    [
        ("start", "f8"),
        ("end", "f8"),
        ("content", "i8"),  # a hash of the pod's name and of the rest of the stay
        ("order", "i8"),  # the same in every process, so that sums are too
        ("pod", "i4"),
        ("asset", "i4"),
        ("account", "i4"),
        ("containers", "i4"),  # how many; they follow those of the stay before
        ("held", "f8", 4),
        ("spare", "f8", 2),
    ]
)
_CONTAINER = np.dtype([("requests", "f8", 2), ("pod", "i4"), ("row", "i4"), ("first_sample", "f8")])


class Register:
    def __init__(self) -> None:
        self.stays: Table = np.zeros(0, _STAY)
        self.containers: Table = np.zeros(0, _CONTAINER)
        self.assets: Numbering[str] = Numbering()
        self.accounts: Numbering[Account] = Numbering()
        self._container_names = np.zeros(0, object)
        self._pods: Numbering[Name] = Numbering()
        self._fingerprints: dict[Name, int] = {}
        self._tidy_at = 0

    def pods_under(self, names: set[str]) -> list[Name]:
        """Those of some namespaces and workloads. They count as changed from here on."""
        accounts = [n for each, n in self.accounts.numbers.items() if each.namespace in names or each.workload in names]
        numbers = np.unique(self.stays["pod"][np.isin(self.stays["account"], accounts)])
        pods = [name for number in numbers.tolist() if (name := self._pods.keys[number])]
        for name in pods:
            self._fingerprints.pop(name, None)
        return pods

    def update(self, pods: dict[Name, tuple[Life[Pod], ...]], accounts: Accounts) -> Iterable[Span]:
        """Returns the spans in which anything changed."""
        changed, stays, requests, names = [], [], list[float](), list[str]()
        holdings = Holdings()
        for name, lives in pods.items():
            known = self._fingerprints.pop(name, None)
            current = self._fingerprints.setdefault(name, fingerprint(lives)) if lives else 0
            if known != current:
                changed.append(number := self._pods.number(name))
                for life in lives:
                    for stay in pod_stays(life, accounts[life.owner], holdings) if life.owner else ():
                        stays.append(self._row(name, number, stay))
                        requests += stay.holding.requests
                        names += stay.holding.containers
        if not changed:
            return ()
        added, containers = np.array(stays, _STAY), np.zeros(len(names), _CONTAINER)
        containers["requests"], containers["row"] = np.reshape(requests, (-1, 2)), -1
        containers["pod"] = added["pod"].repeat(added["containers"])
        kept = ~np.isin(self.stays["pod"], changed)
        removed, their_kept = self.stays[~kept], kept.repeat(self.stays["containers"])
        self.stays = np.concatenate([self.stays.compress(kept), added])
        self.containers = np.concatenate([self.containers.compress(their_kept), containers])
        self._container_names = np.append(self._container_names[their_kept], np.fromiter(names, object))
        self._tidy()
        return _differences(removed, added)

    def _row(self, pod: Name, number: int, stay: Stay) -> tuple[Any, ...]:
        digest = hashlib.blake2b(f"{pod[1]} {pod[2]} {stay.asset}".encode(errors="replace"), digest_size=7).digest()
        numbers = number, self.assets.number(stay.asset), self.accounts.number(stay.account)
        hashes = hash((pod, stay[2:])), int.from_bytes(digest)
        held, spare, containers, _ = stay.holding
        return stay.start, stay.end, *hashes, *numbers, len(containers), held, spare

    def _tidy(self) -> None:
        """Forgets the names that no stay has, whenever their number has doubled."""
        numberings: dict[str, Numbering[Any]] = {"pod": self._pods, "asset": self.assets, "account": self.accounts}
        if sum(len(each.numbers) for each in numberings.values()) > self._tidy_at:
            for field, numbering in numberings.items():
                numbering.keep(np.unique(self.stays[field]).tolist())
            self._tidy_at = 2 * sum(len(each.numbers) for each in numberings.values())

    def rows(self, which: Indices, history: Containers) -> Indices:
        """The rows of some containers in the history; -1 where one has no samples."""
        known = self.containers
        # A row is given to another container once its own has left the history, and then has another first sample.
        first_samples = np.append(history.first, np.nan)
        unsure = which[first_samples[known["row"][which]] != known["first_sample"][which]]
        pods = map(self._pods.keys.__getitem__, known["pod"][unsure].tolist())
        names = zip(pods, self._container_names[unsure].tolist(), strict=True)
        rows = cast("dict[tuple[str, ...], int]", history.rows.numbers)  # plain tuples are quicker to make than rows
        known["row"][unsure] = [rows.get((pod[1], pod[2], name), -1) for pod, name in names if pod]
        known["first_sample"][unsure] = first_samples[known["row"][unsure]]
        return known["row"][which].astype(np.intp)


def _differences(old: Table, new: Table) -> Iterator[Span]:
    if not len(old):
        return zip(new["start"].tolist(), new["end"].tolist(), strict=True)
    return differences(*(table[["start", "end", "content"]].tolist() for table in (old, new)))
