"""Why a pod must not be evicted, whatever room there is for it."""

import math
from typing import NamedTuple

from streams.cluster.controllers import PodDisruptionBudget
from streams.cluster.snapshot import Snapshot, WorkloadKey
from streams.placement.cohorts import Cohort
from streams.placement.policy import duration_seconds
from streams.units import HOUR

AUTOSCALER = "cluster-autoscaler.kubernetes.io/"
DESCHEDULER = "descheduler.alpha.kubernetes.io/"
KARPENTER = "karpenter.sh/do-not-disrupt"
_RECREATE_PODS = ("Deployment", "Job", "ReplicaSet", "ReplicationController", "Rollout", "StatefulSet")


class Hold(NamedTuple):
    rule: str
    seconds: float = math.inf
    """From the pod's start."""


def hold(cohort: Cohort, ignored: bool, snapshot: Snapshot, budgets: list[PodDisruptionBudget]) -> Hold | None:
    if not cohort.needs_home:
        return None
    notes = cohort.annotations
    safe, disruption = notes.get(f"{AUTOSCALER}safe-to-evict"), notes.get(KARPENTER, "")
    life = cohort.controller and snapshot.controllers.get(WorkloadKey(cohort.namespace, *cohort.controller))
    template = life.object.template if life else None
    rules = {
        "ignored": ignored,
        "no-controller": not cohort.controller or (life and not life.alive),
        "safe-to-evict": safe in ("false", "on-completion"),
        "do-not-disrupt": "true" in (disruption, notes.get("karpenter.sh/do-not-evict")),
        "prefer-no-eviction": f"{DESCHEDULER}prefer-no-eviction" in notes,
        "node-name": template and template.spec.node_name,
        "unknown-controller": safe != "true" and not life and (cohort.controller or "_")[0] not in _RECREATE_PODS,
        "local-storage": safe != "true" and cohort.spec.volumes and _keeps_local_data(cohort),
    }
    if rule := next((rule for rule, applies in rules.items() if applies), None):
        return Hold(rule)
    if seconds := disruption and duration_seconds(disruption):
        return Hold("do-not-disrupt", seconds)
    if cohort.namespace == "kube-system" and safe != "true" and not any(covers(each, cohort) for each in budgets):
        return Hold("young-system-pod", HOUR)
    return None


def covers(budget: PodDisruptionBudget, cohort: Cohort) -> bool:
    selector = budget.spec.selector
    return budget.metadata.namespace == cohort.namespace and selector is not None and selector.matches(cohort.labels)


def _keeps_local_data(cohort: Cohort) -> bool:
    safe = cohort.annotations.get(f"{AUTOSCALER}safe-to-evict-local-volumes", "").split(",")
    return any(
        volume.name not in safe and (volume.host_path or (volume.empty_dir and volume.empty_dir.medium != "Memory"))
        for volume in cohort.spec.volumes
    )
