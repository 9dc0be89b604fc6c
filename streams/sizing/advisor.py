"""Keeps every workload's advice up to date, with as little work at a sweep as that takes.

Every sweep follows the live counts, and works out whole answers for the workloads that are due. A review, at each
heartbeat and whenever series or memory peaks change, finds those whose usage has moved. Once the input has settled,
every field is exact. Until then a sweep's work is bounded, and a message changes only with an event of its own
workload, whose time it carries: otherwise it would be backdated.
"""

import math
from collections.abc import Sequence

import numpy as np

from streams.cluster.nodes import Node
from streams.sizing import messages
from streams.sizing.agenda import Agenda
from streams.sizing.board import Board
from streams.sizing.cases import Case
from streams.sizing.charts import Charts
from streams.sizing.dossiers import Dossiers
from streams.sizing.facts import Survey
from streams.sizing.outlook import Outlook
from streams.sizing.roster import Roster
from streams.sizing.settings import ReplicaSettings, ResourceSettings, SizingSettings
from streams.sizing.usage import Usage
from streams.units import MINUTE
from streams.view import Sections, View
from streams.windows.numbering import grown
from streams.windows.samples import Floats

_MOST_ANSWERS, _MOST_FITS = 800, 250
# With more containers or pods than this, sweeps and reviews are spaced in event time while input flows.
_LARGE = 20_000
_LARGE_SWEEP_SECONDS, _LARGE_REVIEW_SECONDS = 5, 5 * MINUTE


class Sizing:
    def __init__(
        self,
        replicas: ReplicaSettings,
        resources: ResourceSettings,
        sizing: SizingSettings,
        planned: Sequence[Node] = (),
    ) -> None:
        """`planned` are the nodes that configured groups could add."""
        self._crane, self._upstream_requests = replicas.crane, resources.strategy == "vpa"
        self._upstream = self._upstream_requests or replicas.strategy == "crane"
        self._usage, self._roster, self._board = Usage(), Roster(sizing, planned), Board()
        self._outlook, self._charts = Outlook(self._usage), Charts(self._usage)
        self._dossiers = Dossiers(self._usage, replicas, resources)
        self._agenda = Agenda(self._usage, self._roster)
        self._known: dict[int, Case] = {}
        self._times: Floats = np.zeros(0)
        """This and the next are by line: the newest event at the last sweep, and the live count on the board."""
        self._live: Floats = np.zeros(0)
        self._changed_from, self._revision = math.inf, -1
        self._swept_at = self._reviewed_at = self._renewed_at = 0.0

    def advise(self, view: View) -> Sections:
        usage, history, agenda = self._usage, view.history, self._agenda
        self._changed_from = min(self._changed_from, history.changed_from)
        whole, large = (
            view.settled or not self._swept_at,
            max(len(history.containers.rows.numbers), len(view.snapshot.live_pods)) > _LARGE,
        )
        if large and not (whole or view.exact) and view.now < self._swept_at + _LARGE_SWEEP_SECONDS:
            return {}
        usage.follow(history, self._changed_from)
        self._changed_from, self._swept_at = math.inf, view.now
        self._dossiers.follow()
        self._charts.follow()
        self._roster.note_objects(view.snapshot)
        if large:
            review = view.now >= self._reviewed_at + _LARGE_REVIEW_SECONDS
        else:
            review = (
                bool(self._roster.pending) or history.containers.revision != self._revision or agenda.new_peak(history)
            )
        if whole or view.exact or review:
            self._review(view)
        self._enrol(view, None if whole else _MOST_ANSWERS)
        agenda.add(self._outlook.advance(None if whole else _MOST_FITS))
        clock = usage.minute if self._upstream else usage.hour
        if view.settled or (view.exact and self._upstream):
            agenda.note_every_change(clock)
        self._answer(view, whole, clock)
        if view.exact:
            self._board.renew(self._times.tolist(), self._renewed_at, view.now)
            self._renewed_at = view.now
        return self._board.news()

    def _review(self, view: View) -> None:
        self._reviewed_at, self._revision = view.now, view.history.containers.revision
        self._usage.sum_hours(view.history)
        survey = Survey(self._usage, np.arange(self._usage.series_count))
        self._roster.note_series(view, survey)
        self._roster.note_rooms()
        self._agenda.note_survey(survey, heartbeat=view.exact and not view.settled)

    def _enrol(self, view: View, most: int | None) -> None:
        for line in self._roster.update(view.cluster, most) if self._roster.pending else ():
            case = self._roster.cases.get(line)
            self._outlook.expect(line, case.demand if case else None)
            if not case:
                self._agenda.drop(line)
                self._board.withdraw(line)
                del self._known[line]
            elif self._known.get(line) is not case:
                self._agenda.add([line], urgent=True)
                self._known[line] = case

    def _answer(self, view: View, whole: bool, clock: int) -> None:
        roster, outlook, board = self._roster, self._outlook, self._board
        times, followed = roster.times(self._usage), outlook.lines
        live, self._live = np.zeros(len(times)), grown(self._live, len(times))
        if len(followed):
            floors = roster.live_floors(self._usage, followed, outlook.groups.series[followed, 0], view.now)
            live[followed] = np.maximum(outlook.counts(followed), floors)
        fresh, self._times = (times > grown(self._times, len(times))[: len(times)]) | whole, times
        lines = self._agenda.take(fresh, None if whole else _MOST_ANSWERS, clock)
        due = [(roster.cases[line], float(times[line]), outlook.weeks.get(line)) for line in lines]
        for line, evidence in zip(lines, self._dossiers.of(view.history, due), strict=True):
            self._live[line] = live[line]
            answer = messages.answer(
                view.cluster, evidence, int(live[line]), self._charts, self._crane, self._upstream_requests
            )
            board.put(line, answer)
            self._agenda.watch(line, evidence, answer.counts)
        moved = np.flatnonzero((live != self._live[: len(live)]) & fresh)
        for line, wanted, time in zip(moved.tolist(), live[moved].tolist(), times[moved].tolist(), strict=True):
            board.set_live(line, int(wanted), time)
        self._live[moved] = live[moved]
