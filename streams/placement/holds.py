"""Why a pod must not be evicted, whatever room there is for it."""

import math
from typing import NamedTuple

from streams.cluster.controllers import PodDisruptionBudget, VerticalPodAutoscaler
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


def hold(
    cohort: Cohort, workload: WorkloadKey | None, ignored: bool, snapshot: Snapshot, budgets: list[PodDisruptionBudget]
) -> Hold | None:
    if not cohort.needs_home:
        return None
    if ignored or not (cohort.controller and workload):
        return Hold("ignored" if ignored else "no-controller")
    notes, kind = cohort.annotations, cohort.controller[0]
    safe, disruption = notes.get(f"{AUTOSCALER}safe-to-evict"), notes.get(KARPENTER, "")
    life = snapshot.controllers.get(WorkloadKey(cohort.namespace, *cohort.controller))
    spec = life.object.spec if life else None
    rules = {
        "no-controller": life and not life.alive,
        "safe-to-evict": safe in ("false", "on-completion"),
        "do-not-disrupt": "true" in (disruption, notes.get("karpenter.sh/do-not-evict")),
        "prefer-no-eviction": f"{DESCHEDULER}prefer-no-eviction" in notes,
        "node-name": spec and spec.template and spec.template.spec.node_name,
        "template-larger": (cohort.edited or kind == "StatefulSet") and _comes_back_larger(cohort, workload, snapshot),
        "job-would-fail": safe != "true" and spec and spec.backoff_limit == 0 and not spec.pod_failure_policy,
        "unknown-controller": safe != "true" and not life and kind not in _RECREATE_PODS,
        "local-storage": safe != "true" and cohort.spec.volumes and _keeps_local_data(cohort),
    }
    for rule, applies in rules.items():
        if applies:
            return Hold(rule)
    if seconds := disruption and duration_seconds(disruption):
        return Hold("do-not-disrupt", seconds)
    if cohort.namespace == "kube-system" and safe != "true" and not any(covers(each, cohort) for each in budgets):
        return Hold("young-system-pod", HOUR)
    return None


def covers(budget: PodDisruptionBudget, cohort: Cohort) -> bool:
    selector = budget.spec.selector
    return budget.metadata.namespace == cohort.namespace and selector is not None and selector.matches(cohort.labels)


def _comes_back_larger(cohort: Cohort, workload: WorkloadKey, snapshot: Snapshot) -> bool:
    """Its successor is made from the template. A VPA would set the requests of that one too."""
    direct = cohort.controller and snapshot.controllers.get(WorkloadKey(cohort.namespace, *cohort.controller))
    life = direct or snapshot.controllers.get(workload)
    if not (template := life.object.template if life else None) or template.spec.containers == cohort.spec.containers:
        return False
    if all(amount <= cohort.requests.get(name, 0) for name, amount in template.spec.effective_requests().items()):
        return False
    autoscalers = snapshot.live(VerticalPodAutoscaler).items()
    return all(workload != (key[0], vpa.spec.target_ref.kind, vpa.spec.target_ref.name) for key, vpa in autoscalers)


def _keeps_local_data(cohort: Cohort) -> bool:
    safe = cohort.annotations.get(f"{AUTOSCALER}safe-to-evict-local-volumes", "").split(",")
    return any(
        volume.name not in safe and (volume.host_path or (volume.empty_dir and volume.empty_dir.medium != "Memory"))
        for volume in cohort.spec.volumes
    )
