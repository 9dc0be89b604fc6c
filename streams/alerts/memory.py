"""`memory_growth`: a container on course to reach its memory limit."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streams.alerts import growth
from streams.alerts.finding import Finding, about
from streams.alerts.settings import MemoryRule
from streams.cluster import quantities
from streams.cluster.controllers import Controller
from streams.cluster.pods import Pod, PodSpec
from streams.cluster.sightings import sighted
from streams.cluster.snapshot import Snapshot, WorkloadKey
from streams.units import HOUR, duration_text, memory_text
from streams.view import View
from streams.windows.history import History
from streams.windows.samples import Floats, Indices

# Growth is followed ahead for at most this many times as long as it has lasted.
_REACH = 4
# Growth towards a level that the workload held this recently is its daily round, or a warm-up.
_KNOWN_LEVEL_HOURS = 48
_NEW_LEVEL = 1.05
# A workload that has been this near its limit was probably killed there, so that level proves nothing.
_NEAR_LIMIT = 0.95


class _Course(NamedTuple):
    seconds_left: float
    pod: str
    container: str
    used_bytes: float
    limit_bytes: float
    bytes_per_second: float
    lasted_seconds: float
    seconds_at_worst: float
    """Left from the highest reading of the last two hours, so that urgency does not come and go with each one."""


class MemoryGrowth:
    def __init__(self, rule: MemoryRule) -> None:
        self._rule = rule
        self._snapshot: Snapshot | None = None
        self._any_limit = False
        """Until one has been seen, there is nothing to look for."""
        self._peaks, self._means = growth.TickPeaks(), growth.HourlyMeans()
        self._tick = 0
        self._stale = False
        self._findings: list[Finding] = []

    def find(self, view: View) -> list[Finding]:
        tick = int(view.now // growth.TICK_SECONDS)
        self._stale |= view.snapshot is not self._snapshot or view.history.changed_from < np.inf
        if view.snapshot is not self._snapshot:
            self._any_limit = self._any_limit or (self._rule.enabled and _any_new_limit(view.snapshot, self._snapshot))
            self._snapshot = view.snapshot
        if tick != self._tick or (self._stale and view.settled):
            self._tick, self._stale = tick, False
            courses: defaultdict[WorkloadKey, list[_Course]] = defaultdict(list)
            for workload, course in self._courses(view, tick) if self._any_limit else ():
                courses[workload].append(course)
            self._findings = [
                self._finding(key, _surest(courses[key])) for key in sorted(courses) if not view.snapshot.ignored(key)
            ]
        return self._findings

    def _courses(self, view: View, tick: int) -> Iterator[tuple[WorkloadKey, _Course]]:
        containers, limit_of = view.history.containers, functools.cache(functools.partial(_limit, view))
        first = tick * growth.TICK_SECONDS // HOUR - _KNOWN_LEVEL_HOURS
        levels = _KnownLevels(view.history, self._means, first)
        self._means.forget(first)
        for seen in growth.steady_growth(view.history, self._peaks, self._means, tick):
            limits = np.array(list(map(limit_of, seen.rows.tolist())))
            horizon = min(self._rule.horizon_hours * HOUR, _REACH * seen.seconds)
            near = np.flatnonzero((limits > 0) & (limits - seen.bytes_then <= seen.bytes_per_second * horizon))
            if len(near):
                known = levels.before(seen.began, containers.attribution.series[seen.rows[near]])
                near = near[(seen.bytes_then[near] > _NEW_LEVEL * known) | (known >= _NEAR_LIMIT * limits[near])]
            for line in near.tolist():
                row, limit = int(seen.rows[line]), float(limits[line])
                key, series = containers.rows.keys[row], containers.series.keys[containers.attribution.series[row]]
                assert key and series
                used, rate = float(seen.bytes_now[line]), float(seen.bytes_per_second[line])
                left, least = (max(limit - level, 0) / rate for level in (used, float(seen.bytes_at_most[line])))
                yield series.workload, _Course(left, key.pod, key.container, used, limit, rate, seen.seconds, least)

    def _finding(self, workload: WorkloadKey, course: _Course) -> Finding:
        left = round(course.seconds_left)
        reason = (
            f"Container {course.container} of {workload} (pod {course.pod}) uses {memory_text(course.used_bytes)} and "
            f"grows by {memory_text(course.bytes_per_second * HOUR)} an hour, so it will reach its memory limit of "
            f"{memory_text(course.limit_bytes)} in about {duration_text(left)}; restart it or raise the limit, and "
            "look for a leak."
        )
        values = {"seconds_left": left, "memory_bytes": course.used_bytes, "limit_bytes": course.limit_bytes}
        severity = self._rule.level(course.seconds_at_worst <= self._rule.urgent_hours * HOUR)
        return Finding("memory_growth", about(workload), severity, reason, values)


def _surest(courses: list[_Course]) -> _Course:
    """The longest look back has the least noise. A shorter one counts only where it leaves under half the time."""
    soonest = min(courses).seconds_left
    near = (course for course in courses if course.seconds_left <= 2 * soonest)
    return min(near, key=lambda course: (-course.lasted_seconds, course))


class _KnownLevels:
    """The highest hourly mean that any pod of a series had in the last days."""

    def __init__(self, history: History, means: growth.HourlyMeans, first_hour: int) -> None:
        self._history, self._means, self._first = history, means, first_hour
        self._highest = [np.zeros(len(history.containers.series.keys) + 1, np.float32)]

    def before(self, time: float, series: Indices) -> Floats:
        hours = int(time // HOUR) - self._first
        while len(self._highest) <= hours:
            means = self._means.of(self._history, self._first + len(self._highest) - 1)
            self._highest.append(self._highest[-1].copy())
            np.maximum.at(self._highest[-1], self._history.containers.attribution.series[: len(means)], means)
        return self._highest[hours][series].astype(np.float64)


def _any_new_limit(snapshot: Snapshot, earlier: Snapshot | None) -> bool:
    pods = (lives[-1].object.spec for lives in sighted(snapshot, earlier, Pod).values() if lives)
    templates = (lives[-1].object.template for lives in sighted(snapshot, earlier, Controller).values() if lives)
    specs = itertools.chain(pods, (each.spec for each in templates if each))
    return any(_limit_in(spec, each.name) for spec in specs for each in spec.containers + spec.init_containers)


def _limit(view: View, row: int) -> int:
    """0 for none, and for a pod that is gone. Where only samples name the pod, its workload's template counts."""
    containers, snapshot = view.history.containers, view.snapshot
    key, number = containers.rows.keys[row], containers.attribution.series[row]
    if not key or number < 0 or not (series := containers.series.keys[number]):
        return 0
    if key[:2] in snapshot.owners:
        pod = snapshot.live(Pod).get(key[:2])
        return _limit_in(pod.spec, key.container) if pod and not pod.finished else 0
    owner = snapshot.controllers.get(series.workload)
    template = owner.object.template if owner and owner.alive else None
    return _limit_in(template.spec, key.container) if template else 0


def _limit_in(spec: PodSpec, container: str) -> int:
    """A container with no limit of its own still dies at its pod's."""
    own = (each.resources for each in spec.containers + spec.init_containers if each.name == container)
    limits = (each.limits["memory"] for each in (*own, spec.resources) if each and "memory" in each.limits)
    return quantities.amount("memory", next(limits, 0))
