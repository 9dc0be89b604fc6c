"""The latest messages, sorted by cluster and subject."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, TypeVar, cast

from streams.events.alerts import Alert
from streams.events.base import Message, WorkloadRef, moment
from streams.events.costs import Cost
from streams.events.placement import Eviction, ScaleUp
from streams.events.rejected import Rejected
from streams.events.savings import Savings
from streams.events.sizing import Replicas, Resources
from streams.report.workloads import Verdict, Workload

M = TypeVar("M", bound=Message)

_SEVERITIES = ("critical", "warning", "info")


class Cluster:
    def __init__(self, name: str) -> None:
        self.name = name
        self.time: datetime | None = None
        """That of the newest event behind the advice. An alert or a rejection may have the wall clock's instead."""
        self.workloads: dict[WorkloadRef, Workload] = {}
        self.rows: dict[WorkloadRef, tuple[Any, ...]] = {}
        """Each workload's, in the same order. They are made as messages come, so that no reader waits for them all."""
        self._messages: defaultdict[type[Message], dict[str, Message]] = defaultdict(dict)

    def put(self, message: Message) -> None:
        self._messages[type(message)][message.id] = message
        if not isinstance(message, Alert | Rejected):
            self.time = max(self.time or message.time, message.time)
        if isinstance(message, Replicas | Resources):
            self._pair(message, message)

    def remove(self, message: Message) -> None:
        del self._messages[type(message)][message.id]
        if isinstance(message, Replicas | Resources):
            self._pair(message, None)

    def _pair(self, subject: Replicas | Resources, message: Replicas | Resources | None) -> None:
        workload = self.workloads.pop(subject.workload, None) or Workload(subject.workload)
        workload = dataclasses.replace(workload, **{subject.type: message})  # type: ignore[arg-type]
        self.rows.pop(subject.workload, None)
        if workload.messages:
            self.workloads[subject.workload], self.rows[subject.workload] = workload, workload.row

    @property
    def empty(self) -> bool:
        return not any(self._messages.values())

    def all(self, model: type[M]) -> list[M]:
        """By id."""
        messages = cast("dict[str, M]", self._messages[model])
        return [messages[key] for key in sorted(messages)]

    @property
    def savings(self) -> Savings | None:
        return next(iter(self.all(Savings)), None)

    @property
    def scale_up(self) -> ScaleUp | None:
        return next(iter(self.all(ScaleUp)), None)

    @property
    def firing(self) -> list[Alert]:
        """The gravest first."""
        alerts = (alert for alert in self.all(Alert) if alert.status == "firing")
        return sorted(alerts, key=lambda alert: _SEVERITIES.index(alert.severity))

    @property
    def evictions(self) -> list[Eviction]:
        """Those that can go, in the order to drain them; then the blocked ones, dearest first."""

        def order(eviction: Eviction) -> tuple[bool, float]:
            first_step = min((move.step for move in eviction.pods), default=0)
            return (True, -eviction.saving_per_hour) if eviction.blocked_by else (False, first_step)

        return sorted(self.all(Eviction), key=order)

    @property
    def workload_savings(self) -> dict[WorkloadRef, float]:
        """By the hour, for those with the largest part in the cluster's."""
        return {part.workload: part.saving_per_hour for part in self.savings.workloads} if self.savings else {}

    def ranked(self, verdict: Verdict) -> list[Workload]:
        """Those with the largest part in the saving first, then those whose CPU changes most."""
        parts = self.workload_savings
        chosen = (workload for workload in self.workloads.values() if workload.verdict == verdict)
        return sorted(chosen, key=lambda it: (-abs(parts.get(it.ref, 0)), -abs(it.growth[0]), it.row[:3]))

    def latest_costs(self, scope: str) -> list[Cost]:
        """Those of the scope's newest hour, at the highest rate first."""
        costs = [cost for cost in cast("dict[str, Cost]", self._messages[Cost]).values() if cost.scope == scope]
        hour = max((cost.start for cost in costs), default=moment(0))
        return sorted((cost for cost in costs if cost.start == hour), key=lambda cost: (-cost.per_hour, cost.name))


def _without_past_costs(messages: Iterable[Message]) -> Iterator[Message]:
    """They are most of a long input's messages, and only each scope's newest hour is shown."""
    newest: dict[tuple[str, str], list[Cost]] = {}
    for message in messages:
        if not isinstance(message, Cost):
            yield message
        elif not (hour := newest.get((message.cluster, message.scope))) or message.start > hour[0].start:
            newest[message.cluster, message.scope] = [message]
        elif message.start == hour[0].start:
            hour.append(message)
    for hour in newest.values():
        yield from hour


def clusters(messages: Iterable[Message]) -> list[Cluster]:
    """By name."""
    found: dict[str, Cluster] = {}
    for message in _without_past_costs(messages):
        if message.cluster not in found:
            found[message.cluster] = Cluster(message.cluster)
        found[message.cluster].put(message)
    return [found[name] for name in sorted(found)]
