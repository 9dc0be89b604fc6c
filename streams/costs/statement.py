"""One hour's totals by scope, and their messages."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from streams.costs import allocation
from streams.costs.allocation import Period, Shares, Sources
from streams.costs.assets import NODE
from streams.costs.settings import CostSettings
from streams.costs.tables import Tables, numbered, numbers_of
from streams.events.base import message_id, moment
from streams.events.costs import Cost, Scope
from streams.prices.price import money_text
from streams.units import HOUR
from streams.windows.samples import Floats, Indices
from streams.windows.sums import Mask, Table

EXCLUDES = "network, load balancers, licences, taxes, boot disks outside GCP, and discounts that are not configured"

_PARTS = ("cpu", "memory", "gpu", "volumes", "fee")
# The columns of a total, after those of the parts. `COUNT` is the hours of its nodes or pods.
GPU, VOLUMES, _FEE, _RATE, _IDLE, _CHARGED, COUNT, CORES, GIB = range(2, 11)
# Far below what anyone pays, and far above the noise of a sum.
_DECIMALS = 12
_SOURCES_SHOWN = 4
_SUBJECTS: dict[Scope, str] = {"idle": "What no workload held in cluster", "label": "Whatever is labelled"}


@dataclass(frozen=True, slots=True)
class Totals:
    names: list[str]
    table: Floats
    sources: Sources

    @property
    def amounts(self) -> Floats:
        return np.asarray(self.table[:, : len(_PARTS)].sum(axis=1).round(_DECIMALS))


class _Grouping:
    """Which totals each account and asset counts towards."""

    def __init__(self, tables: Tables, settings: CostSettings) -> None:
        accounts, everyone = tables.accounts, np.arange(len(tables.accounts))
        labels = ["=".join(label) for account in accounts for label in account.labels]
        self.shared = np.array([account.namespace in settings.shared_namespaces for account in accounts], bool)
        self.nodes = np.array([i for i, asset in enumerate(tables.assets) if asset.startswith(NODE)], np.intp)
        self.node_names = [tables.assets[number].removeprefix(NODE) for number in self.nodes.tolist()]
        self.scopes: dict[Scope, tuple[list[str], Indices, Indices]] = {
            "namespace": (*_groups([account.namespace for account in accounts]), everyone),
            "workload": (*_groups([account.workload for account in accounts]), everyone),
            "label": (*_groups(labels), everyone.repeat(len(set(settings.labels)))),
        }
        """The names, then pairs of a name's number and an account's."""


def _groups(names: list[str]) -> tuple[list[str], Indices]:
    numbers = numbered(names)
    return list(numbers), numbers_of(names, numbers)


class Statement(Mapping[str, Cost]):
    """Messages by id. They are made only when read, because one sweep can give every hour of the history."""

    def __init__(
        self, cluster: str, currency: str, period: Period, tables: Tables, usage: Table | None, settings: CostSettings
    ) -> None:
        paid, grouping = allocation.allocate(tables, usage, period), _Grouping(tables, settings)
        self.period = period
        self._cluster, self._currency, self._sources = cluster, currency, tables.sources
        self._fee = settings.cluster_fee_per_hour
        assets, accounts = _table(paid.assets), _table(paid.accounts)
        assets[:, _IDLE] = paid.idle.money[:, 0].sum(axis=1)
        whole, idle = assets.sum(axis=0, keepdims=True), _table(paid.idle).sum(axis=0, keepdims=True)
        whole[0, _FEE] = self._fee * (period.end - period.start) / HOUR
        whole[0, _RATE] += self._fee
        idle[0, _CHARGED] = _spread(accounts, grouping.shared, whole[0, _IDLE], whole[0, _FEE], settings.share_idle)
        sources = allocation.unions(np.zeros(len(assets), np.intp), paid.assets.sources, 1)
        fee_bit = bool(self._fee) << len(self._sources)
        self.totals: dict[Scope, Totals] = {
            "cluster": _present([cluster], whole, np.array([sources[0] | fee_bit], object)),
            "idle": _present([cluster], idle, sources),
            "node": _present(grouping.node_names, assets[grouping.nodes], paid.assets.sources[grouping.nodes]),
        }
        for scope, (names, groups, members) in grouping.scopes.items():
            table = allocation.sums(groups, accounts[members], len(names))
            sources = allocation.unions(groups, paid.accounts.sources[members], len(names))
            self.totals[scope] = _present(names, table, sources)

    def __len__(self) -> int:
        return sum(len(totals.names) for totals in self.totals.values())

    def __iter__(self) -> Iterator[str]:
        hour = self._hour_text
        return (_stem(self._cluster, scope, n) + hour for scope, totals in self.totals.items() for n in totals.names)

    def __getitem__(self, key: str) -> Cost:
        return self._by_id[key]

    def items(self) -> Any:
        return zip(self, self._messages(), strict=True)

    def values(self) -> Any:
        return self._messages()

    @cached_property
    def _by_id(self) -> dict[str, Cost]:
        return dict(self.items())

    @property
    def _hour_text(self) -> str:
        return f"/{moment(self.period.hour * HOUR):%Y-%m-%dT%H}Z"

    def _messages(self) -> Iterator[Cost]:
        period, currency, hour = self.period, self._currency, self._hour_text
        start, end, time = moment(period.hour * HOUR), moment((period.hour + 1) * HOUR), moment(period.end)
        when = f"in the hour from {start:%Y-%m-%d %H:%M} UTC"
        source_of = functools.cache(self._source)
        for scope, totals in self.totals.items():
            owned, subject = scope in ("cluster", "node"), _SUBJECTS.get(scope, scope.capitalize())
            rows = zip(totals.names, totals.amounts.tolist(), totals.table.round(_DECIMALS).tolist(), strict=True)
            for (name, amount, row), sources in zip(rows, totals.sources.tolist(), strict=True):
                source, estimated = source_of(sources)
                said = (
                    f"cost {money_text(amount, currency)} {when}"
                    if period.final
                    else f"costs {money_text(row[_RATE], currency)} an hour"
                )
                yield Cost(
                    id=_stem(self._cluster, scope, name) + hour,
                    cluster=self._cluster,
                    time=time,
                    reason=f"{subject} {name} {said}{', by estimated prices' if estimated else ''}.",
                    scope=scope,
                    name=name,
                    start=start,
                    end=end,
                    amount=amount,
                    per_hour=row[_RATE],
                    final=period.final,
                    currency=currency,
                    price_source=source,
                    estimated=estimated,
                    parts=dict(zip(_PARTS, row, strict=False)),
                    core_hours=row[CORES],
                    gib_hours=row[GIB],
                    charged=None if owned else row[_CHARGED],
                    idle=row[_IDLE] if owned else None,
                    excludes=EXCLUDES if owned else None,
                )

    def _source(self, bits: int) -> tuple[str, bool]:
        """Guesses come first, so that they are never among those left out."""
        known = [*self._sources, (False, "your cluster fee")]
        used = sorted((source for bit, source in enumerate(known) if bits >> bit & 1), key=lambda source: not source[0])
        texts = [text for _, text in used[:_SOURCES_SHOWN]] + ["others"] * (len(used) > _SOURCES_SHOWN)
        return "; ".join(texts), used[0][0]


@functools.lru_cache(maxsize=2**17)
def _stem(cluster: str, scope: Scope, name: str) -> str:
    return message_id("cost", cluster, scope, *(() if scope in ("cluster", "idle") else name.split("/")))


def _table(shares: Shares) -> Floats:
    table = np.zeros((len(shares.money), GIB + 1))
    table[:, :_FEE], table[:, _RATE] = shares.money[:, 0], shares.money[:, 1].sum(axis=1)
    table[:, COUNT:] = shares.hours
    return table


def _present(names: list[str], table: Floats, sources: Sources) -> Totals:
    there = np.flatnonzero(sources)
    return Totals([names[number] for number in there.tolist()], table[there], sources[there])


def _spread(accounts: Floats, shared: Mask, idle: float, fee: float, share_idle: bool) -> float:
    """Fills in what each account is charged, and returns what idle keeps. With nobody to bear it, nothing moves."""
    own = accounts[:, :_FEE].sum(axis=1)
    bearing = math.fsum(own[~shared])
    if not bearing:
        accounts[:, _CHARGED] = own
        return idle
    pool = math.fsum(own[shared]) + (idle + fee if share_idle else 0)
    accounts[:, _CHARGED] = np.where(shared, 0, own * (1 + pool / bearing))
    return 0 if share_idle else idle
