"""`pods_unschedulable` and `group_at_limit`: pods that a scale-up will not help."""

from collections import defaultdict
from typing import cast

from streams.alerts.finding import Finding, about
from streams.alerts.settings import AlertSettings, PendingRule
from streams.cluster.pods import Pod
from streams.cluster.sightings import sighted
from streams.cluster.snapshot import Life, PodName, Snapshot, WorkloadKey
from streams.events.placement import ScaleUp, Unschedulable
from streams.units import MINUTE, counted
from streams.view import Sections, View


class Pending:
    def __init__(self, settings: AlertSettings) -> None:
        self._settings = settings
        self._plan: ScaleUp | None = None
        self._snapshot: Snapshot | None = None
        self._waiting: dict[PodName, float] = {}
        """Since when each pod without a node has had none."""
        self._due: list[tuple[float, Finding]] = []

    def find(self, view: View, sections: Sections) -> list[Finding]:
        plan = self._plan
        if "scale-ups" in sections:
            plan = next((each for each in sections["scale-ups"].values() if isinstance(each, ScaleUp)), None)
        if plan is not self._plan or view.snapshot is not self._snapshot:
            for name, lives in sighted(view.snapshot, self._snapshot, Pod).items():
                self._waiting.pop(name[1:], None)
                if lives and lives[-1].alive and _waits(lives[-1].object):
                    self._waiting[name[1:]] = _waiting_since(lives[-1])
            self._plan, self._snapshot = plan, view.snapshot
            self._due = self._work_out(plan, view.snapshot) if plan else []
        return [finding for due, finding in self._due if due <= view.now]

    def _work_out(self, plan: ScaleUp, snapshot: Snapshot) -> list[tuple[float, Finding]]:
        if not (plan.unschedulable or plan.groups_at_limit):
            return []
        waiting = self._waiting
        stuck: defaultdict[WorkloadKey, list[Unschedulable]] = defaultdict(list)
        limited: set[WorkloadKey] = set()
        for pod in plan.unschedulable:
            if (key := (pod.namespace, pod.name)) not in waiting:
                continue
            if pod.rule == "group-limit":
                limited.add(snapshot.owners[key])
            else:
                stuck[snapshot.owners[key]].append(pod)
        found: list[tuple[PendingRule, float, Finding]] = []
        rule: PendingRule = self._settings.pods_unschedulable
        for workload, pods in stuck.items():
            why = pods[0].reason
            reason = f"No node takes {counted(len(pods), 'pod')} of {workload}: {why[0].lower()}{why[1:]}"
            finding = Finding("pods_unschedulable", about(workload), rule.severity, reason, {"pods": len(pods)})
            if not snapshot.ignored(workload):
                found.append((rule, min(waiting[pod.namespace, pod.name] for pod in pods), finding))

        # Other pods' waits say nothing of how long a limit has held these back. A long list may leave them all out.
        hopeless = {(pod.namespace, pod.name) for pods in stuck.values() for pod in pods}
        held_since = [
            since
            for key, since in waiting.items()
            if key not in hopeless and (not limited or snapshot.owners[key] in limited)
        ]
        rule = self._settings.group_at_limit
        for limit in plan.groups_at_limit if held_since else ():
            reason = (
                f"Node group {limit.group} may have at most {counted(limit.max_nodes, 'node')}, and pending pods need "
                f"{limit.nodes_short:,} more; raise its limit, or add another group."
            )
            values = {"max_nodes": float(limit.max_nodes), "nodes_short": limit.nodes_short}
            finding = Finding("group_at_limit", {"group": limit.group}, rule.severity, reason, values)
            found.append((rule, min(held_since), finding))
        return [(since + rule.after_minutes * MINUTE, finding) for rule, since, finding in found if rule.enabled]


def _waits(pod: Pod) -> bool:
    return not (pod.spec.node_name or pod.spec.scheduling_gates or pod.finished)


def _waiting_since(life: Life[Pod]) -> float:
    """The condition is already false while a queue such as Kueue gates the pod, so its time can be far too early."""
    refused = life.object.status.condition("PodScheduled")
    time = refused.last_transition_time if refused else None
    since = min(time.timestamp(), life.last_seen) if time else life.start
    ungated = [version.first for version in life.versions if not cast("Pod", version.object).spec.scheduling_gates]
    return since if len(ungated) == len(life.versions) else max(since, min(ungated))
