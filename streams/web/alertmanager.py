"""Forwards alerts to Alertmanager, which resolves any that it stops hearing of."""

import asyncio
import re
import time
from collections.abc import Iterable
from typing import Any

import aiohttp
from yarl import URL

from streams.events.alerts import Alert
from streams.events.base import moment
from streams.logs import log
from streams.report.clusters import Cluster
from streams.units import HOUR, MINUTE
from streams.web.feed import Feed

RESEND_SECONDS = MINUTE
LASTS_SECONDS = 5 * MINUTE
"""How long a firing alert outlives its last resend, and how long a resolution is repeated."""
_FRESH_SECONDS = 2 * HOUR
_RETRY_SECONDS = 5
_ALERTS_A_REQUEST = 500

Json = dict[str, Any]
Labels = tuple[tuple[str, str], ...]


class Outbox:
    """What one Alertmanager is owed. Times are the wall clock's."""

    def __init__(self) -> None:
        self._firing: dict[Labels, Alert] = {}
        self._ended: dict[Labels, tuple[Alert, float]] = {}
        self._starts: dict[Labels, float] = {}
        self._sent_at = 0.0
        self._news = False

    def due(self, clusters: Iterable[Cluster], now: float) -> list[Json]:
        """Everything, if anything changed or a resend is due."""
        # Once sent, an alert stays until it resolves: a stalled worker is no sign that the trouble is over.
        sent = {alert.id for alert in self._firing.values()}
        current = {
            _labels(alert): alert
            for cluster in clusters
            for alert in cluster.firing
            if alert.id in sent or _is_live(alert, cluster, now)
        }
        self._ended |= {labels: (alert, now) for labels, alert in self._firing.items() if labels not in current}
        self._ended = {
            labels: (alert, end)
            for labels, (alert, end) in self._ended.items()
            if labels not in current and now < end + LASTS_SECONDS
        }
        self._news |= current.keys() != self._firing.keys()
        self._firing = current
        if not self._news and now < self._sent_at + RESEND_SECONDS:
            return []
        ends = {labels: (alert, now + LASTS_SECONDS) for labels, alert in current.items()} | self._ended
        # Without `startsAt`, Alertmanager takes `endsAt` for the start, which then lies in the future.
        self._starts = {labels: self._starts.get(labels, now) for labels in ends}
        return [
            {"labels": dict(labels), "annotations": {"summary": alert.reason}}
            | {"startsAt": moment(min(self._starts[labels], end)).isoformat(), "endsAt": moment(end).isoformat()}
            for labels, (alert, end) in ends.items()
        ]

    def delivered(self, now: float) -> None:
        self._sent_at, self._news = now, False


def _is_live(alert: Alert, cluster: Cluster, now: float) -> bool:
    """An alert can be as old as its cause, so the age of its cluster's data tells it from replayed history."""
    newest = max(alert.time, cluster.time or alert.time)
    return alert.name == "cluster_silent" or now - newest.timestamp() < _FRESH_SECONDS


def _labels(alert: Alert) -> Labels:
    labels = {
        re.sub(r"^(?=\d|$)|\W", "_", name, flags=re.ASCII): value for name, value in alert.labels.items() if value
    }
    name = "Kubetide" + "".join(word.capitalize() for word in alert.name.split("_"))
    return tuple(sorted((labels | {"alertname": name, "cluster": alert.cluster, "severity": alert.severity}).items()))


async def forward(feed: Feed, address: URL) -> None:
    """To one member. It starts once the alerts are read to their end, so no resolved alert fires again."""
    outbox = Outbox()
    await feed.advice_read.wait()
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10), raise_for_status=True) as session:
        while True:
            now = time.time()
            alerts = outbox.due(feed.board.clusters.values(), now)
            try:
                for first in range(0, len(alerts), _ALERTS_A_REQUEST):
                    async with session.post(address / "api/v2/alerts", json=alerts[first : first + _ALERTS_A_REQUEST]):
                        pass
            except (aiohttp.ClientError, TimeoutError) as error:
                problem = f"status {error.status}" if isinstance(error, aiohttp.ClientResponseError) else "no answer"
                log.warning("Alertmanager took no alerts", address=str(address.origin()), problem=problem)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if alerts:
                outbox.delivered(now)
            await asyncio.sleep(1)
