"""The workloads that get advice, kept in step with the objects and the series."""

import numpy as np

from streams.cluster.snapshot import Snapshot, WorkloadKey
from streams.sizing.cases import Case, case
from streams.sizing.facts import Survey
from streams.sizing.settings import SizingSettings
from streams.sizing.subjects import Subjects
from streams.sizing.usage import CPU, MEMORY, SLOT_SECONDS, SLOTS_PER_HOUR, Groups, Usage
from streams.units import DAY, HOUR
from streams.view import View
from streams.windows.samples import Floats, Indices

# A workload that only samples name is withdrawn after this long without one. A daily job must not come and go.
_SILENT_SECONDS = 2 * DAY
_SILENT_SLOTS = 3


class Roster:
    def __init__(self, settings: SizingSettings) -> None:
        self.cases: dict[WorkloadKey, Case] = {}
        self.last_seen: dict[WorkloadKey, float] = {}
        """When an object that bears on the workload was last sighted."""
        self._subjects = Subjects(settings)
        self._snapshot: Snapshot | None = None
        self._revision = -1
        self._presence = b""
        self._arrange()

    def outdated(self, view: View) -> bool:
        return view.snapshot is not self._snapshot or view.history.containers.revision != self._revision

    def update(self, view: View, survey: Survey) -> bool:
        """Says whether anything may have changed."""
        presence = np.array([survey.with_cpu, survey.with_samples, survey.last > view.history.newest - _SILENT_SECONDS])
        if not self.outdated(view) and presence.tobytes() == self._presence:
            return False
        containers = view.history.containers
        self._snapshot, self._revision, self._presence = view.snapshot, containers.revision, presence.tobytes()
        with_cpu, with_samples, recent = presence.tolist()
        series: dict[WorkloadKey, dict[str, int]] = {}
        for (key, name), number in containers.series.numbers.items():
            if with_samples[number]:
                series.setdefault(key, {})[name] = number
        sampled = {key: sorted(own) for key, own in series.items() if any(recent[number] for number in own.values())}
        cases, self.last_seen = {}, {}
        for subject, last_seen in self._subjects.of(view.cluster, view.snapshot, sampled):
            key, known = subject.key, series.get(subject.key, {})
            own = {member.name: known[member.name] for member in subject.members if member.name in known}
            new, old = case(subject, own, {name for name in own if with_cpu[own[name]]}), self.cases.get(key)
            cases[key], self.last_seen[key] = old if old and old == new else new, last_seen
        self.cases = cases
        self._arrange()
        return True

    def _arrange(self) -> None:
        self.keys = list(self.cases)
        """By line."""
        self.owners = {series: key for key, each in self.cases.items() for series in each.series.values()}
        """By series."""
        self._series: Indices = np.array(list(self.owners), np.intp)
        self._lines = np.repeat(np.arange(len(self.keys)), [len(each.series) for each in self.cases.values()])
        self._seen: Floats = np.array(list(self.last_seen.values()), np.float64)
        self.followed = np.flatnonzero([each.demand is not None for each in self.cases.values()])
        """The lines that have a `Demand`."""
        followed = [each for each in self.cases.values() if each.demand]
        self._replicas: Floats = np.array([each.subject.replicas or 0 for each in followed], np.float64)
        with_memory = [(line, each) for line, each in enumerate(followed) if each.group("memory")]
        self._memory_lines: Indices = np.array([line for line, _ in with_memory], np.intp)
        self._memory_groups = Groups([each.group("memory") for _, each in with_memory])
        self._memory_requests: Floats = np.array([each.requested("memory") for _, each in with_memory], np.float64)

    def times(self, last: Floats) -> Floats:
        """For each line, the workload's newest event. `last` is each series' newest sample."""
        times = self._seen.copy()
        np.maximum.at(times, self._lines, last[self._series])
        return times

    def live_floors(self, usage: Usage, rows: Indices, now: float) -> Floats:
        """For each followed workload, the pods that its memory fills; all of today's while it sends no samples."""
        end, filled = usage.slot + 1, np.zeros(len(rows))
        memory = self._memory_groups.total(usage.slots(MEMORY, end - SLOTS_PER_HOUR, end))
        filled[self._memory_lines] = np.ceil(np.fmax.reduce(memory, axis=1, initial=0) / self._memory_requests)
        silent = np.isnan(usage.slots(CPU, end - _SILENT_SLOTS, end)[rows]).all(axis=1)
        return np.where(silent | (now > end * SLOT_SECONDS + HOUR), self._replicas, np.minimum(filled, self._replicas))
