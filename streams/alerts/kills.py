"""`oom_kills`: one alert for a workload, however many of its pods die."""

from collections import defaultdict
from itertools import chain

from streams.alerts.finding import Finding, about, some_of
from streams.alerts.settings import OomRule
from streams.cluster.inventory import Name
from streams.cluster.kills import Kill, oom_kills
from streams.cluster.pods import Pod
from streams.cluster.sightings import sighted
from streams.cluster.snapshot import Life, Snapshot, WorkloadKey
from streams.events.base import moment
from streams.units import MINUTE, counted, duration_text, memory_text
from streams.view import View


class Kills:
    def __init__(self, rule: OomRule) -> None:
        self._rule, self._window = rule, rule.window_minutes * MINUTE
        self._snapshot: Snapshot | None = None
        self._by_pod: dict[Name, list[tuple[Life[Pod], list[Kill]]]] = {}
        self._kills: dict[WorkloadKey, list[Kill]] = {}

    def find(self, view: View) -> list[Finding]:
        if self._rule.enabled and view.snapshot is not self._snapshot:
            # Whatever passed a threshold within the last window still holds, so two windows are needed.
            self._follow(view.snapshot, view.now - 2 * self._window)
        found = (self._finding(workload, kills, view.now) for workload, kills in self._kills.items())
        return [finding for finding in found if finding]

    def _follow(self, snapshot: Snapshot, since: float) -> None:
        for name, lives in sighted(snapshot, self._snapshot, Pod).items():
            self._by_pod.pop(name, None)
            if stopped := [life for life in lives if life.last_seen > since and _has_stopped(life.object)]:
                self._by_pod[name] = [(life, oom_kills(life)) for life in stopped]
        self._by_pod = {
            name: killed
            for name, killed in self._by_pod.items()
            if any(kills and kills[-1].time > since for _, kills in killed)
        }
        by_owner: defaultdict[WorkloadKey, list[Kill]] = defaultdict(list)
        for life, kills in chain.from_iterable(self._by_pod.values()):
            if life.owner and (
                life.owner in snapshot.workloads or (life.alive and life.owner not in snapshot.controllers)
            ):
                by_owner[life.owner] += kills
        self._snapshot = snapshot
        self._kills = {owner: sorted(by_owner[owner]) for owner in sorted(by_owner) if not snapshot.ignored(owner)}

    def _finding(self, workload: WorkloadKey, kills: list[Kill], now: float) -> Finding | None:
        recent = [kill for kill in kills if kill.time > now - self._window]
        if not recent or not self._reached(kills, self._rule.min_kills, now):
            return None
        last = recent[-1]
        cure = (
            f"raise the limit of {memory_text(last.limit_bytes)}, as the `resources` advice says, or look for a leak"
            if last.limit_bytes
            else "with no limit set, its node ran short, so raise the request as the `resources` advice says"
        )
        reason = (
            f"{workload} had {counted(len(recent), 'OOM kill')} in {duration_text(self._window)}, in container "
            f"{some_of(sorted({kill.container for kill in recent}))}, last at {moment(last.time):%H:%M} UTC; {cure}."
        )
        severity = self._rule.level(self._reached(kills, self._rule.urgent_kills, now))
        values = {"kills": len(recent), "pods": len({kill.pod for kill in recent}), "last_kill": last.time}
        return Finding("oom_kills", about(workload), severity, reason, values)

    def _reached(self, kills: list[Kill], count: int, now: float) -> bool:
        """Whether a kill within the last window was the last of that many within a window."""
        runs = zip(kills, kills[count - 1 :], strict=False)
        return any(now - self._window < last.time < first.time + self._window for first, last in runs)


def _has_stopped(pod: Pod) -> bool:
    """Most pods never have, and their versions need no reading."""
    for status in pod.status.container_statuses + pod.status.init_container_statuses:
        stopped = (status.state and status.state.terminated) or (status.last_state and status.last_state.terminated)
        if stopped or status.restart_count:
            return True
    return pod.finished
