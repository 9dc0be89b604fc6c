"""Hourly cost messages, summed over a period."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from streams.events.costs import Cost, Scope

IDLE, OVERHEAD = "(idle)", "(overhead)"
"""No Kubernetes name has brackets. Overhead is the cluster's fee and, beside nodes, its volumes."""
PERIODS = {"hour": "%Y-%m-%dT%H:00Z", "day": "%Y-%m-%d", "month": "%Y-%m"}
PARTS = ("cpu", "memory", "gpu", "volumes", "fee")

_NOISE = 1e-6
_LONG_AGO = datetime.fromtimestamp(0, UTC)


class Query(NamedTuple):
    scope: Scope
    label: str = ""
    """The key, for the scope `label`."""
    cluster: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    every: str | None = None
    """One of `PERIODS`."""

    @property
    def scopes(self) -> set[Scope]:
        """Those needed for the lines to add up to the cluster."""
        return {self.scope, "cluster"} if self.scope in ("node", "cluster") else {self.scope, "cluster", "idle"}

    def covers(self, cost: Cost) -> bool:
        """An hour counts if it starts within the period."""
        return (
            cost.scope in self.scopes
            and (cost.scope != "label" or cost.name.startswith(f"{self.label}="))
            and self.cluster in (None, cost.cluster)
            and (self.start or cost.start) <= cost.start
            and not (self.end and cost.start >= self.end)
        )


@dataclass(slots=True)
class Line:
    period: str
    cluster: str
    name: str
    currency: str
    amount: float = 0
    charged: float = 0
    per_hour: float = 0
    """At the end of the period."""
    parts: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PARTS, 0))
    estimated: bool = False
    sources: set[str] = field(default_factory=set)
    last_hour: datetime = _LONG_AGO

    def add(self, cost: Cost) -> None:
        self.amount += cost.amount
        self.charged += cost.amount if cost.charged is None else cost.charged
        for part in PARTS:
            self.parts[part] += getattr(cost.parts, part)
        self.estimated |= cost.estimated
        self.sources.update(cost.price_source.split("; "))
        if cost.start > self.last_hour:
            self.last_hour, self.per_hour = cost.start, cost.per_hour


def roll_up(costs: Iterable[Cost], query: Query) -> list[Line]:
    """By period and cluster, dearest first. Each cluster's lines add up to its whole cost."""
    groups: defaultdict[tuple[str, str, str], dict[str | None, Line]] = defaultdict(dict)
    for cost in filter(query.covers, costs):
        period = f"{cost.start:{PERIODS[query.every]}}" if query.every else ""
        lines = groups[period, cost.cluster, cost.currency]
        name = cost.name if cost.scope == query.scope else IDLE if cost.scope == "idle" else None
        if name not in lines:
            lines[name] = Line(period, cost.cluster, OVERHEAD if name is None else name, cost.currency)
        lines[name].add(cost)
    return [line for key in sorted(groups) for line in _balanced(groups[key], query)]


def _balanced(by_name: dict[str | None, Line], query: Query) -> list[Line]:
    """The line under None is the whole cluster's. What the others leave of it is the overhead."""
    rest = by_name.pop(None, None)
    lines = sorted(by_name.values(), key=lambda line: (line.name == IDLE, -line.amount, -line.per_hour, line.name))
    if rest is None:
        return lines
    for line in lines:
        line.per_hour *= line.last_hour == rest.last_hour
    kept = ("fee", "volumes") if query.scope == "node" else ("fee",)
    rest.parts = {part: amount * (part in kept) for part, amount in rest.parts.items()}
    rest.amount = sum(rest.parts.values())
    rest.charged = min(max(rest.charged - sum(line.charged for line in lines), 0), rest.amount)
    rest.per_hour = max(rest.per_hour - sum(line.per_hour for line in lines), 0)
    return [*lines, rest] if max(rest.amount, rest.per_hour) > _NOISE else lines
