"""The workloads that get advice, each on a line of its own, kept in step with the objects and the series."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from streams.cluster.nodes import Node
from streams.cluster.snapshot import Snapshot, Workload, WorkloadKey
from streams.sizing import subjects
from streams.sizing.cases import Case, case
from streams.sizing.facts import Survey
from streams.sizing.planes import Groups
from streams.sizing.settings import SizingSettings
from streams.sizing.surroundings import Surroundings
from streams.sizing.usage import SLOT_SECONDS, SLOTS_PER_HOUR, Usage
from streams.units import DAY, HOUR
from streams.view import View
from streams.windows.containers import Series
from streams.windows.numbering import Numbering, grown
from streams.windows.samples import Floats, Indices

# A workload that only samples name is withdrawn after this long without one. A daily job must not come and go.
_SILENT_SECONDS = 2 * DAY
_SILENT_SLOTS = 3
_WITH_SAMPLES, _WITH_CPU, _RECENT = 1, 2, 4


class Roster:
    """No answer may depend on a line's number."""

    def __init__(self, settings: SizingSettings, planned: Sequence[Node]) -> None:
        self.cases: dict[int, Case] = {}
        self.seen: Floats = np.zeros(0)
        """By line, when an object that bears on the workload was last sighted."""
        self.series = Groups()
        self.pending: dict[WorkloadKey, None] = {}
        """The workloads to look at again, longest waiting first."""
        self._settings, self._surroundings = settings, Surroundings(planned)
        self._lines: Numbering[WorkloadKey] = Numbering()
        self._names: list[Series | None] = []
        self._presence: Indices = np.zeros(0, np.intp)
        self._sampled: defaultdict[WorkloadKey, dict[str, int]] = defaultdict(dict)
        self._memory = Groups()
        self._replicas, self._memory_requests = np.zeros(0), np.zeros(0)

    def note_objects(self, snapshot: Snapshot) -> None:
        if snapshot is not self._surroundings.snapshot:
            touched = self._surroundings.follow(snapshot)
            keys = {key for key in touched if not isinstance(key, str)}
            if len(keys) < len(touched):
                keys.update(key for key in (*snapshot.workloads, *self._sampled) if key.namespace in touched)
            self.pending |= dict.fromkeys(sorted(keys))

    def note_rooms(self) -> None:
        if self._surroundings.measure_rooms():
            rooms = self._surroundings.rooms
            for each in self.cases.values():
                if rooms.for_workload(each.subject.key, each.subject.spec, each.subject.pods) != each.subject.rooms:
                    self.pending[each.subject.key] = None

    def note_series(self, view: View, survey: Survey) -> None:
        """The survey is of every series."""
        names, with_cpu = view.history.containers.series.keys, survey.since > 0
        recent = survey.last > view.history.newest - _SILENT_SECONDS
        presence = (with_cpu | (survey.memory_since > 0)) * (_WITH_SAMPLES + with_cpu * _WITH_CPU + recent * _RECENT)
        changed = set(
            np.flatnonzero(presence != np.pad(self._presence, (0, len(presence) - len(self._presence)))).tolist()
        )
        if names != self._names:
            changed.update(n for n, (old, new) in enumerate(itertools.zip_longest(self._names, names)) if old != new)
        for old in filter(None, (self._names[number] for number in changed if number < len(self._names))):
            self._sampled[old.workload].pop(old.container, None)
            self.pending[old.workload] = None
        for number in changed:
            if presence[number] and (new := names[number]):
                self._sampled[new.workload][new.container] = number
                self.pending[new.workload] = None
        self._names, self._presence = list(names), presence

    def update(self, cluster: str, most: int | None) -> list[int]:
        """Looks at up to `most` pending workloads. Returns their lines, less those that never had one."""
        lines, gone = [], set()
        for key in sorted(itertools.islice(self.pending, most)):
            del self.pending[key]
            if found := self._case(cluster, key):
                lines.append(line := self._lines.number(key))
                self._put(line, *found)
            elif key in self._lines.numbers:
                lines.append(line := self._lines.numbers[key])
                gone.add(line)
        for line in gone:
            del self.cases[line]
            self.series.set(line, ())
        if gone:
            self._lines.keep(self.cases)
        return lines

    def _case(self, cluster: str, key: WorkloadKey) -> tuple[Case, float] | None:
        snapshot, sampled = self._surroundings.snapshot, self._sampled.get(key) or self._sampled.pop(key, {})
        workload = snapshot.workloads.get(key)
        if not workload and any(self._presence[number] & _RECENT for number in sampled.values()):
            workload = None if self._surroundings.ended(key) else Workload(key)
        if not workload or snapshot.ignored(key):
            return None
        around = self._surroundings.around(key)
        subject = subjects.subject(
            cluster, snapshot, workload, around, self._surroundings.rooms, sorted(sampled), self._settings
        )
        own = {member.name: sampled[member.name] for member in subject.members if member.name in sampled}
        found = case(subject, own, {name for name, number in own.items() if self._presence[number] & _WITH_CPU})
        return None if subject.rules.ignore else (found, max(workload.last_seen, around.last_seen))

    def _put(self, line: int, found: Case, seen: float) -> None:
        self.seen, self._replicas = grown(self.seen, line + 1), grown(self._replicas, line + 1)
        self.seen[line] = seen
        if self.cases.get(line) != found:
            self.cases[line], self._memory_requests = found, grown(self._memory_requests, line + 1)
            self.series.set(line, tuple(found.series.values()))
            self._memory.set(line, found.group("memory"))
            self._replicas[line], self._memory_requests[line] = found.subject.replicas or 0, found.requested("memory")

    def times(self, usage: Usage) -> Floats:
        """By line, the workload's newest event."""
        return np.asarray(np.maximum(self.seen, usage.last[self.series.series].max(axis=1)))

    def live_floors(self, usage: Usage, lines: Indices, main_series: Indices, now: float) -> Floats:
        """The pods that each workload's memory fills; all of today's while it sends no samples."""
        end, filled, replicas = usage.slot + 1, np.zeros(len(lines)), self._replicas[lines]
        some = lines[known := self._memory_requests[lines] > 0]
        memory = self._memory.total(usage.recent_memory, some, end - SLOTS_PER_HOUR, end)
        filled[known] = np.ceil(memory.max(axis=1) / self._memory_requests[some])
        silent = ~usage.pods.read(main_series, end - _SILENT_SLOTS, end).any(axis=1)
        return np.where(silent | (now > end * SLOT_SECONDS + HOUR), replicas, np.minimum(filled, replicas))
