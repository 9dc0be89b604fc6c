"""One cluster on a worker: its engine, and all that depends on the wall clock. An error here stays here."""

import time
from collections.abc import Iterator, Mapping

import msgspec

from streams import packing
from streams.agents import metrics
from streams.agents.formats import Parcel
from streams.agents.rhythm import Rhythm
from streams.alerts import operation
from streams.engine.engine import Engine
from streams.engine.ledger import Publication
from streams.events.alerts import Alert
from streams.events.base import Message, message_id, moment
from streams.logs import log
from streams.packing import Packed
from streams.settings import Settings
from streams.units import DAY, HOUR, MINUTE
from streams.view import Sections

# A first listing takes a while to arrive, and half of a cluster looks like an idle one.
_FIRST_SWEEP_SECONDS = 20
_RETRY_SECONDS = 30
# Sweeps take no more than this share of the time.
_SWEEP_SHARE = 0.25
_LONGEST_REST_SECONDS = 15
_OWN_ALERTS = "alerts/worker"
_REFUSALS = {
    "too_late": "older than the history (`history.days`)",
    "never_owned": "forgotten, since no Pod or `workload` named their owner in time",
    "over_limit": "past `history.max_containers` or `history.max_objects`",
}


class Contact(msgspec.Struct):
    """By the wall clock."""

    last_heard: float = 0
    rejected: int = 0
    last_reason: str = ""
    last_rejected: float = 0


class Tenant:
    def __init__(self, cluster: str, settings: Settings) -> None:
        self.engine = Engine(cluster, settings)
        self.unsaved = False
        self._settings = settings
        self._contact = Contact()
        self._rhythm = Rhythm()
        self._alerts = Sections()
        self._failed = self._swept = self._planned = self._restored = False
        self._unswept = self._unsettled = True
        # These are monotonic times.
        self._arrived = time.monotonic()
        self._next_sweep = self._arrived + _FIRST_SWEEP_SECONDS
        self._next_plan = self._next_warning = 0.0

    def add(self, parcel: Parcel) -> None:
        cluster, before = self.engine.cluster, self.engine.now
        self.unsaved = True
        self._note_rejected(parcel.rejected, parcel.last_reason, parcel.time)
        if not (parcel.batch.samples or parcel.batch.sightings):
            return
        try:
            outcomes = self.engine.add(parcel.batch)
        except Exception:
            log.exception("a cluster's engine failed on its input", cluster=cluster)
            metrics.FAILURES.labels(cluster).inc()
            self._note_rejected(1, "kubetide failed on a batch; the worker's log has the error", parcel.time)
            return
        for (kind, outcome), count in outcomes.items():
            metrics.EVENTS.labels(kind, outcome).inc(count)
            if outcome in _REFUSALS:
                self._note_refused(count, f"{kind}s are {_REFUSALS[outcome]}", parcel.time)
        self._rhythm.note(parcel.time, before)
        self._contact.last_heard = max(self._contact.last_heard, parcel.time)
        self._arrived, self._unswept, self._unsettled = time.monotonic(), True, True

    def _note_refused(self, count: int, reason: str, when: float) -> None:
        self._note_rejected(count, reason, when)
        if time.monotonic() > self._next_warning:
            self._next_warning = time.monotonic() + MINUTE
            log.warning("input refused", cluster=self.engine.cluster, count=count, reason=reason)

    def _note_rejected(self, count: int, reason: str, when: float) -> None:
        if count:
            contact = self._contact
            earlier = contact.rejected if when - contact.last_rejected < HOUR else 0
            contact.rejected, contact.last_reason, contact.last_rejected = earlier + count, reason, when

    def observe(self, section: str, key: str, value: bytes | None) -> None:
        """Takes note of what an output topic really holds."""
        if self.engine.ledger.observe(section, key, value):
            self._start_over()

    def forget_published(self, topic: str) -> None:
        self.engine.ledger.drop(lambda section: section.partition("/")[0] == topic)
        self._start_over()

    def _start_over(self) -> None:
        self.engine.start_over()
        self.unsaved = self._unswept = self._unsettled = True

    def due(self, complete_until: float) -> bool:
        """Whether a sweep or a plan is, given that all input up to this monotonic time has been added."""
        return self._sweep_due(complete_until) or self._plan_due()

    def _plan_due(self) -> bool:
        return self.engine.pods_refused and self._swept and not self._failed and time.monotonic() >= self._next_plan

    def _sweep_due(self, complete_until: float) -> bool:
        waited = time.monotonic() >= self._next_sweep
        return waited if self._failed else (self._unswept and waited) or self._paused(complete_until)

    def _paused(self, complete_until: float) -> bool:
        return self._unsettled and complete_until - self._arrived >= self._rhythm.pause_seconds

    def sweep(self, complete_until: float) -> list[Publication]:
        """If the engine fails, the advice stands as it was, but for what had already been worked out."""
        news: list[Publication] = []
        try:
            for item in self._most_urgent(complete_until):
                # An hour's costs are many, and only their bytes are needed.
                news.append(item._replace(message=None) if item.topic == "costs" else item)
        except Exception:
            log.exception("a cluster's engine failed; its advice stands as it was", cluster=self.engine.cluster)
            metrics.FAILURES.labels(self.engine.cluster).inc()
            self.engine.start_over()
            self._failed, self._next_sweep = True, time.monotonic() + _RETRY_SECONDS
        self.unsaved |= bool(news)
        return news

    def _most_urgent(self, complete_until: float) -> Iterator[Publication]:
        if self._restored:  # autoscalers have waited long enough, and the first whole sweep is the slowest
            self._restored = False
            return self.engine.ledger.news(self.engine.size(), self.engine.now, settled=False)
        # A refused pod does not wait for a slow sweep, and a stream of them does not starve one.
        self._planned = self._plan_due() and not (self._planned and self._sweep_due(complete_until))
        return self._plan() if self._planned else self._sweep(self._paused(complete_until))

    def _plan(self) -> Iterator[Publication]:
        began = time.monotonic()
        yield from self.engine.ledger.news(self.engine.plan(), self.engine.now, settled=False)
        self._next_plan = began + (time.monotonic() - began) / _SWEEP_SHARE

    def _sweep(self, settled: bool) -> Iterator[Publication]:
        began, sections = time.monotonic(), self.engine.advise(settled)
        sections.pop(_OWN_ALERTS, None)  # no advisor gives it, so the engine takes it for gone
        self._alerts |= {name: found for name, found in sections.items() if name.partition("/")[0] == "alerts"}
        yield from self.engine.ledger.news(sections | self._timely_alerts(), self.engine.now, settled)
        self._swept, self._failed, self._unswept, self._unsettled = True, False, False, self._unsettled and not settled
        metrics.SWEEP.observe(seconds := time.monotonic() - began)
        self._next_sweep = began + max(
            self._settings.worker.sweep_seconds, min(seconds / _SWEEP_SHARE, seconds + _LONGEST_REST_SECONDS)
        )

    def _timely_alerts(self) -> Sections:
        """Replayed history pages nobody, and resolves nothing that still holds."""
        if time.time() - self.engine.now <= self._settings.alerts.max_age_minutes * MINUTE:
            return self._alerts
        return {
            name: {key: alert for key, alert in alerts.items() if self.engine.ledger.holds(name, key)}
            for name, alerts in self._alerts.items()
        }

    def watch(self) -> list[Publication]:
        """News of the conditions that no event announces."""
        cluster, contact, now, settings = self.engine.cluster, self._contact, time.time(), self._settings.alerts
        if self.engine.now:
            metrics.DATA_AGE.labels(cluster).set(now - self.engine.now)
        alerts = [
            contact.last_heard and operation.silent(cluster, contact.last_heard, now, settings),
            contact.rejected
            and operation.rejected_input(
                cluster, contact.rejected, contact.last_reason, contact.last_rejected, now, settings
            ),
            self._failed and _failure(cluster, now),
        ]
        firing: Mapping[str, Message] = {alert.id: alert for alert in alerts if isinstance(alert, Alert)}
        return self._news({_OWN_ALERTS: firing}, now)

    @property
    def abandoned(self) -> bool:
        last = max(self._contact.last_heard, self._contact.last_rejected)
        return time.time() - last > self._settings.worker.forget_cluster_days * DAY

    def farewell(self) -> list[Publication]:
        """Withdraws all but the hourly costs, which remain true."""
        self.engine.ledger.close(before_hour=2**62)
        return self._news({name: {} for name in self.engine.ledger.sections}, time.time())

    def _news(self, sections: Sections, now: float) -> list[Publication]:
        news = list(self.engine.ledger.news(sections, now, settled=False))
        self.unsaved |= bool(news)
        return news

    def save(self) -> dict[str, Packed | None]:
        self.unsaved = False
        return self.engine.save() | {"contact": packing.pack(self._contact)}

    def load(self, name: str, part: Packed) -> None:
        if name == "contact":
            self._contact, self._next_sweep, self._restored = packing.unpack(part, Contact), 0, True
        else:
            self.engine.load(name, part)


def _failure(cluster: str, now: float) -> Alert:
    return Alert(
        id=message_id("alert", cluster, "advice_failing"),
        cluster=cluster,
        time=moment(now),
        reason="kubetide fails to work out this cluster's advice; report the error in the worker's log.",
        name="advice_failing",
        status="firing",
        severity="warning",
        labels={"cluster": cluster},
    )
