"""Which workloads are due for a whole new answer, by line of the roster."""

import itertools
import math

import numpy as np

from streams.sizing.counts import Count
from streams.sizing.evidence import Evidence
from streams.sizing.facts import Survey
from streams.sizing.roster import Roster
from streams.sizing.usage import Usage
from streams.units import HOUR
from streams.windows.history import History
from streams.windows.numbering import grown
from streams.windows.readings import LEAD_MINUTES
from streams.windows.samples import Floats
from streams.windows.sums import Mask

# A reading this far above the known peak does not wait for the next heartbeat.
_NEW_PEAK = 1.05


class Agenda:
    def __init__(self, usage: Usage, roster: Roster) -> None:
        self._usage, self._roster = usage, roster
        self._due: dict[int, bool] = {}
        """Longest waiting first, each with whether its objects changed, so that it needs no sample to go on."""
        self._restless: set[int] = set()
        """Lines whose advice may change at any heartbeat."""
        self._stamps: dict[int, tuple[float, ...]] = {}
        self._outline: Floats = np.zeros((0, 0))
        self._peaks: Floats = np.zeros(1)
        self._alarms: Floats = np.zeros(0)
        """By series, the sustained CPU per pod above which its advice would change."""

    def add(self, lines: list[int], urgent: bool = False) -> None:
        for line in lines:
            self._due[line] = urgent or self._due.get(line, False)

    def drop(self, line: int) -> None:
        self._due.pop(line, None)
        self._stamps.pop(line, None)
        self._restless.discard(line)

    def new_peak(self, history: History) -> bool:
        if not (hour := history.hours.get(self._usage.hour)):
            return False
        known = self._peaks.take(history.containers.attribution.series[hour.readings.rows], mode="wrap")
        return bool((hour.readings.memory[: len(known), LEAD_MINUTES:].max(axis=1) > known).any())

    def note_survey(self, survey: Survey, heartbeat: bool) -> None:
        """The survey is of every series."""
        outline, old = survey.outline(), self._outline
        moved = np.ones(len(outline), bool)
        moved[: len(old)] = (outline[: len(old)] != old).any(axis=1) if len(old) else True
        self._alarms = grown(self._alarms, len(outline), math.inf)
        if heartbeat:
            moved |= survey.sustained_pod_millicores > self._alarms[: len(outline)]
            self.add(sorted(self._restless))
        self._add_series(np.append(moved, False))
        self._outline = outline
        self._peaks = np.append(survey.memory_peak_bytes * _NEW_PEAK, math.inf)  # the last is for rows with no owner

    def note_every_change(self, clock: int) -> None:
        """Adds each line whose messages could differ in any field. `clock` is the time that answers depend on."""
        self._add_series(self._usage.touched)
        self._usage.touched.fill(False)
        stamps = self._stamps_now(list(self._roster.cases), clock)
        self.add(
            [line for line, stamp in zip(self._roster.cases, stamps, strict=True) if self._stamps.get(line) != stamp]
        )

    def _add_series(self, which: Mask) -> None:
        series = self._roster.series.series
        self.add(np.flatnonzero((which[series] & (series >= 0)).any(axis=1)).tolist())

    def take(self, fresh: Mask | None, most: int | None, clock: int) -> list[int]:
        """Of the lines that are due, those with a `fresh` event behind them; all, if that is None."""
        ready = (line for line, urgent in self._due.items() if urgent or fresh is None or fresh[line])
        lines = list(itertools.islice(ready, most))
        for line, stamp in zip(lines, self._stamps_now(lines, clock) if lines else (), strict=True):
            del self._due[line]
            self._stamps[line] = stamp
        return sorted(lines, key=lambda line: self._roster.cases[line].subject.key)

    def _stamps_now(self, lines: list[int], clock: int) -> list[tuple[float, ...]]:
        """What an answer depends on, besides its case and the readings. Times only rise, so their sum tells."""
        last = self._usage.last[self._roster.series.series[lines]].sum(axis=1)
        return [(clock, *times) for times in zip(self._roster.seen[lines].tolist(), last.tolist(), strict=True)]

    def watch(self, line: int, evidence: Evidence, count: Count) -> None:
        """Notes what would make an answer that was just given out of date."""
        young = evidence.time - max(evidence.case.subject.ready_since[-1:], default=0) < HOUR
        passing = count.passing or any(
            need.passing and not evidence.facts[name].cpu_thin for name, need in evidence.cpu.items()
        )
        (self._restless.add if young or passing else self._restless.discard)(line)
        for member in evidence.members:
            if (facts := evidence.facts[member.name]).samples:
                level = evidence.estimates[member.name].target.get("cpu", 0) / facts.skew
                self._alarms[facts.series] = max(level, member.short_above("cpu") if facts.cpu_thin else 0)
