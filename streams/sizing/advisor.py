"""Decides which workloads' advice to work out again at a sweep.

Every sweep follows the live counts. A review, at each heartbeat and whenever objects, models or memory peaks change,
works out whole answers for the workloads whose evidence has moved.
"""

import math
from typing import TypeVar

import numpy as np

from streams.cluster.snapshot import WorkloadKey
from streams.events.base import Advice, Message
from streams.sizing import messages
from streams.sizing.cases import Case
from streams.sizing.charts import Charts
from streams.sizing.dossiers import Dossiers
from streams.sizing.evidence import Evidence
from streams.sizing.facts import Survey
from streams.sizing.messages import REPLICAS_VALIDITY, RESOURCES_VALIDITY, Answer, Validity
from streams.sizing.outlook import Outlook
from streams.sizing.roster import Roster
from streams.sizing.settings import ReplicaSettings, ResourceSettings, SizingSettings
from streams.sizing.usage import UNREVISED, Usage, last_samples
from streams.units import HOUR, MINUTE
from streams.view import Sections, View
from streams.windows.history import History
from streams.windows.readings import LEAD_MINUTES
from streams.windows.samples import Floats

A = TypeVar("A", bound=Advice)

_RENEWAL_SECONDS = 30 * MINUTE
# A reading this far above the known peak does not wait for the next heartbeat.
_NEW_PEAK = 1.05


class Sizing:
    def __init__(self, replicas: ReplicaSettings, resources: ResourceSettings, sizing: SizingSettings) -> None:
        self._crane, self._upstream_requests = replicas.crane, resources.strategy == "vpa"
        self._upstream = self._upstream_requests or replicas.strategy == "crane"
        self._usage = Usage()
        self._outlook = Outlook(self._usage)
        self._roster = Roster(sizing)
        self._dossiers = Dossiers(self._usage, self._outlook, replicas, resources)
        self._answers: dict[WorkloadKey, Answer] = {}
        self._answered: dict[WorkloadKey, tuple[Case, tuple[float, ...]]] = {}
        self._replicas: dict[str, Message] = {}
        self._resources: dict[str, Message] = {}
        self._changed: set[str] = set()
        self._live: Floats = np.zeros(0)
        self._outline: Floats = np.zeros((0, 0))
        self._peaks: Floats = np.zeros(1)
        self._alarms: dict[int, float] = {}
        """By series, the sustained CPU per pod above which its advice would change."""
        self._restless: set[WorkloadKey] = set()
        self._touched: set[int] = set()
        self._reviewed_at = 0.0

    def advise(self, view: View) -> Sections:
        usage, history, first = self._usage, view.history, not self._reviewed_at
        fit_end, news = usage.fit_span[1], history.changed_from < math.inf
        usage.follow(history)
        self._dossiers.follow(history)
        self._touched.update(np.flatnonzero(usage.revised < UNREVISED).tolist())
        refit = fit_end != usage.fit_span[1] or usage.revised.min(initial=UNREVISED) < fit_end
        if view.exact or refit or self._roster.outdated(view) or (news and self._new_peak(history)):
            self._review(view)
        elif news:
            self._outlook.advance()
            self._follow(view, self._live_counts(view), last_samples(history, usage.series_count))
        changed, self._changed = {"replicas", "resources"} if first else self._changed, set()
        sections: Sections = {"replicas": self._replicas, "resources": self._resources}
        return {name: section for name, section in sections.items() if name in changed}

    def _new_peak(self, history: History) -> bool:
        readings = history.hours[self._usage.hour].readings
        known = self._peaks[history.containers.attribution.series[readings.rows]]
        return bool((readings.memory[: len(known), LEAD_MINUTES:].max(axis=1) > known).any())

    def _live_counts(self, view: View) -> Floats:
        if not self._roster.followed:
            return np.zeros(0)
        return np.maximum(self._outlook.counts(), self._roster.live_floors(self._usage, self._outlook.rows, view.now))

    def _follow(self, view: View, live: Floats, last: Floats) -> None:
        moved = np.flatnonzero(live != self._live) if len(live) == len(self._live) else np.arange(len(live))
        for line, wanted in zip(moved.tolist(), live[moved].tolist(), strict=True):
            old = self._answers[key := self._roster.followed[line]]
            if (count := old.counts.live(int(wanted))) != old.replicas.live_target:
                fields = REPLICAS_VALIDITY.stamp(self._time(key, last)) | {"live_target": count}
                self._keep(key, Answer(old.replicas.model_copy(update=fields), old.resources, old.counts))
        self._live = live

    def _review(self, view: View) -> None:
        usage, history, roster = self._usage, view.history, self._roster
        self._touched.update(np.flatnonzero(usage.sum_hours(history)).tolist())
        survey = Survey(usage, last_samples(history, usage.series_count))
        if roster.update(view, survey):
            self._outlook.expect([demand for each in roster.cases.values() if (demand := each.demand)])
            self._live = np.zeros(0)
            for key in self._answers.keys() - roster.cases.keys():
                gone = self._answers.pop(key)
                del self._answered[key], self._replicas[gone.replicas.id], self._resources[gone.resources.id]
                self._changed |= {"replicas", "resources"}
        due = self._due(view, survey, self._outlook.advance())
        live = self._live_counts(view)
        wanted, charts = dict(zip(roster.followed, live.tolist(), strict=True)), Charts(usage)
        for evidence in self._dossiers.of(
            history, survey, [(roster.cases[k], self._time(k, survey.last)) for k in due]
        ):
            key = evidence.case.subject.key
            count = int(wanted.get(key, 0))
            self._keep(
                key, messages.answer(view.cluster, evidence, count, charts, self._crane, self._upstream_requests)
            )
            self._answered[key] = evidence.case, self._moment(key, survey.last)
            self._watch(evidence)
        self._follow(view, live, survey.last)
        for key, old in self._answers.items() if view.exact else ():
            replicas = self._renewed(key, old.replicas, REPLICAS_VALIDITY, view, survey)
            resources = self._renewed(key, old.resources, RESOURCES_VALIDITY, view, survey)
            if replicas is not old.replicas or resources is not old.resources:
                self._keep(key, Answer(replicas, resources, old.counts))
        self._peaks = np.append(survey.memory_peak_bytes * _NEW_PEAK, math.inf)  # the last is for rows with no owner
        self._reviewed_at = view.now if view.exact else self._reviewed_at or 1

    def _due(self, view: View, survey: Survey, refitted: list[int]) -> list[WorkloadKey]:
        """Once the input has settled, that is every workload whose messages could differ in any way."""
        roster, outline, old = self._roster, survey.outline(), self._outline
        moved = (outline != old).any(axis=1) if outline.shape == old.shape else np.ones(len(outline), bool)
        sustained, self._outline = survey.sustained_pod_millicores.tolist(), outline
        series = {
            *refitted,
            *np.flatnonzero(moved).tolist(),
            *(s for s, top in self._alarms.items() if sustained[s] > top),
        }
        if view.settled or (self._upstream and view.exact):
            series, self._touched = series | self._touched, set()
        due = {roster.owners[number] for number in series if number in roster.owners}
        due |= self._restless if view.exact else set()
        for key, each in roster.cases.items():
            known = self._answered.get(key)
            if not known or known[0] is not each or (view.settled and known[1] != self._moment(key, survey.last)):
                due.add(key)
        return sorted(due & roster.cases.keys())

    def _moment(self, key: WorkloadKey, last: Floats) -> tuple[float, ...]:
        """What an answer depends on, besides its case and the readings."""
        series = self._roster.cases[key].series.values()
        clock = self._usage.minute if self._upstream else self._usage.hour
        return self._roster.last_seen[key], clock, *(last[number] for number in series)

    def _watch(self, evidence: Evidence) -> None:
        subject = evidence.case.subject
        young = evidence.time - max(subject.ready_since[-1:], default=0) < HOUR
        passing = self._answers[subject.key].counts.passing or any(need.passing for need in evidence.cpu.values())
        (self._restless.add if young or passing else self._restless.discard)(subject.key)
        for member in evidence.members:
            if (facts := evidence.facts[member.name]).samples:
                level = evidence.estimates[member.name].target.get("cpu", 0) / facts.skew
                self._alarms[facts.series] = member.requests.get("cpu", math.inf) if facts.cpu_thin else level

    def _renewed(self, key: WorkloadKey, message: A, validity: Validity, view: View, survey: Survey) -> A:
        before, now = ((time + _RENEWAL_SECONDS) // validity.period_seconds for time in (self._reviewed_at, view.now))
        if before == now and message.valid_until.timestamp() > view.now + _RENEWAL_SECONDS:
            return message
        stamp = validity.stamp(self._time(key, survey.last))
        return message if stamp["time"] == message.time else message.model_copy(update=stamp)

    def _time(self, key: WorkloadKey, last: Floats) -> float:
        return float(max([self._roster.last_seen[key], *(last[n] for n in self._roster.cases[key].series.values())]))

    def _keep(self, key: WorkloadKey, answer: Answer) -> None:
        self._answers[key] = answer
        for name, section, message in (
            ("replicas", self._replicas, answer[0]),
            ("resources", self._resources, answer[1]),
        ):
            if section.get(message.id) is not message:
                section[message.id] = message
                self._changed.add(name)
