"""Decides which workloads' advice to work out again at a sweep.

Every sweep follows the live counts. A review, at each heartbeat and whenever objects, models or memory peaks change,
works out whole answers for the workloads whose evidence has moved. A message carries the time of its workload's newest
event, so until the input settles it changes only with such an event: otherwise it would be backdated.
"""

import math

import numpy as np

from streams.cluster.snapshot import WorkloadKey
from streams.sizing import messages
from streams.sizing.board import Board
from streams.sizing.cases import Case
from streams.sizing.charts import Charts
from streams.sizing.dossiers import Dossiers
from streams.sizing.evidence import Evidence
from streams.sizing.facts import Survey
from streams.sizing.outlook import Outlook
from streams.sizing.roster import Roster
from streams.sizing.settings import ReplicaSettings, ResourceSettings, SizingSettings
from streams.sizing.usage import UNREVISED, Usage, last_samples
from streams.units import HOUR
from streams.view import Sections, View
from streams.windows.history import History
from streams.windows.readings import LEAD_MINUTES
from streams.windows.samples import Floats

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
        self._charts = Charts(self._usage)
        self._board = Board()
        self._times: Floats = np.zeros(0)
        """This and the next are by line of the roster: the newest event, and the live count last put on the board."""
        self._live: Floats = np.zeros(0)
        self._answered: dict[WorkloadKey, tuple[Case, tuple[float, ...]]] = {}
        self._outline: Floats = np.zeros((0, 0))
        self._peaks: Floats = np.zeros(1)
        self._alarms: dict[int, float] = {}
        """By series, the sustained CPU per pod above which its advice would change."""
        self._touched: set[int] = set()
        """Series with readings that no exact answer has seen."""
        self._restless: set[WorkloadKey] = set()
        """Workloads whose advice may change at any heartbeat."""
        self._waiting: list[int] = []
        """Lines that are due for an answer at their next event."""
        self._renewed_at = 0.0

    def advise(self, view: View) -> Sections:
        usage, history, roster = self._usage, view.history, self._roster
        if not (view.exact or history.changed_from < math.inf or roster.outdated(view)):
            return {}
        fit_end = usage.fit_span[1]
        usage.follow(history)
        self._dossiers.follow(history)
        self._charts.follow(history)
        self._touched.update(np.flatnonzero(usage.revised < UNREVISED).tolist())
        last = last_samples(history, usage.series_count)
        refit = fit_end != usage.fit_span[1] or usage.revised.min(initial=UNREVISED) < fit_end
        review = view.exact or refit or roster.outdated(view) or self._new_peak(history)
        if review or ((times := roster.times(last)) > self._times)[self._waiting].any():
            self._review(view, last)
        else:
            self._outlook.advance()
            self._follow(self._live_counts(view), times, settled=False)
        return self._board.news()

    def _new_peak(self, history: History) -> bool:
        readings = history.hours[self._usage.hour].readings
        known = self._peaks[history.containers.attribution.series[readings.rows]]
        return bool((readings.memory[: len(known), LEAD_MINUTES:].max(axis=1) > known).any())

    def _live_counts(self, view: View) -> Floats:
        roster, live = self._roster, np.zeros(len(self._roster.keys))
        if len(roster.followed):
            floors = roster.live_floors(self._usage, self._outlook.rows, view.now)
            live[roster.followed] = np.maximum(self._outlook.counts(), floors)
        return live

    def _follow(self, live: Floats, times: Floats, settled: bool) -> None:
        moved = np.flatnonzero((live != self._live) & (settled or times > self._times))
        for line, wanted, time in zip(moved.tolist(), live[moved].tolist(), times[moved].tolist(), strict=True):
            self._board.set_live(self._roster.keys[line], int(wanted), time)
        self._live[moved], self._times = live[moved], times

    def _review(self, view: View, last: Floats) -> None:
        usage, history, roster = self._usage, view.history, self._roster
        self._touched.update(np.flatnonzero(usage.sum_hours(history)).tolist())
        survey, keys = Survey(usage, last), roster.keys
        due = {keys[line] for line in self._waiting}
        if roster.update(view, survey):
            self._outlook.expect([demand for each in roster.cases.values() if (demand := each.demand)])
            before = dict(zip(keys, self._times.tolist(), strict=True))
            self._times, self._live = (
                np.array([before.get(key, 0.0) for key in roster.keys]),
                np.zeros(len(roster.keys)),
            )
            for key in self._board.answers.keys() - roster.cases.keys():
                self._board.withdraw(key)
                del self._answered[key]
        due |= self._moved(view, survey, self._outlook.advance())
        times, live = roster.times(last), self._live_counts(view)
        lines = self._lines_to_answer(view, due, (times > self._times).tolist(), last)
        cases = [(roster.cases[roster.keys[line]], float(times[line])) for line in lines]
        for line, evidence in zip(lines, self._dossiers.of(history, survey, cases), strict=True):
            key, count = roster.keys[line], int(live[line])
            self._board.put(
                key, messages.answer(view.cluster, evidence, count, self._charts, self._crane, self._upstream_requests)
            )
            self._answered[key], self._live[line] = (evidence.case, self._moment(key, last)), count
            self._watch(evidence)
        self._follow(live, times, view.settled)
        self._peaks = np.append(survey.memory_peak_bytes * _NEW_PEAK, math.inf)  # the last is for rows with no owner
        if view.exact:
            self._board.renew(dict(zip(roster.keys, times.tolist(), strict=True)), self._renewed_at, view.now)
            self._renewed_at = view.now

    def _moved(self, view: View, survey: Survey, refitted: list[int]) -> set[WorkloadKey]:
        """The workloads whose usage may call for other advice; once the input has settled, for any other field."""
        outline, old, owners = survey.outline(), self._outline, self._roster.owners
        differs = (outline != old).any(axis=1) if outline.shape == old.shape else np.ones(len(outline), bool)
        sustained, self._outline = survey.sustained_pod_millicores.tolist(), outline
        series = {*refitted, *np.flatnonzero(differs).tolist()}
        if not view.settled:
            series.update(number for number, alarm in self._alarms.items() if sustained[number] > alarm)
        if view.settled or (self._upstream and view.exact):
            series, self._touched = series | self._touched, set()
        due = {owners[number] for number in series if number in owners}
        return due | self._restless if view.exact and not view.settled else due

    def _lines_to_answer(self, view: View, due: set[WorkloadKey], fresh: list[bool], last: Floats) -> list[int]:
        lines, self._waiting = [], []
        for line, (key, case) in enumerate(self._roster.cases.items()):
            known = self._answered.get(key)
            if not known or known[0] is not case or (view.settled and known[1] != self._moment(key, last)):
                lines.append(line)
            elif key in due:
                (lines if view.settled or fresh[line] else self._waiting).append(line)
        return lines

    def _moment(self, key: WorkloadKey, last: Floats) -> tuple[float, ...]:
        """What an answer depends on, besides its case and the readings."""
        clock = self._usage.minute if self._upstream else self._usage.hour
        return self._roster.last_seen[key], clock, *(last[n] for n in self._roster.cases[key].series.values())

    def _watch(self, evidence: Evidence) -> None:
        subject = evidence.case.subject
        young = evidence.time - max(subject.ready_since[-1:], default=0) < HOUR
        passing = self._board.answers[subject.key].counts.passing or any(need.passing for need in evidence.cpu.values())
        (self._restless.add if young or passing else self._restless.discard)(subject.key)
        for member in evidence.members:
            if (facts := evidence.facts[member.name]).samples:
                level = evidence.estimates[member.name].target.get("cpu", 0) / facts.skew
                self._alarms[facts.series] = max(level, member.requests.get("cpu", math.inf) if facts.cpu_thin else 0)
