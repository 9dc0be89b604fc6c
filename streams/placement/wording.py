"""Each rule that stops a pod or a node, in words."""

from streams.placement.allowance import Block
from streams.placement.cohorts import Cohort
from streams.placement.groups import Group
from streams.placement.holds import AUTOSCALER
from streams.units import counted, cpu_text, memory_text

_OF_NODE = {
    "scale-down-disabled": "it is annotated scale-down-disabled",
    "do-not-disrupt": "it is annotated against disruption",
    "not-ready": "it is not Ready, so evictions from it may never finish",
    "pods-unseen": "some of the cluster's pods have not been reported; send the Pods of every namespace",
    "local-volume": "it holds the data of a claimed local volume",
    "too-many-pods": "it has more pods than one message can list",
    "group-minimum": "its group is at its minimum size",
    "headroom": "the room was needed lately, and is kept for `evictions.peak_hours`",
    "last-node": "it is the cluster's last worker",
}
_UNMODELLED = {
    "other-scheduler": "belongs to another scheduler, whose rules are not known",
    "resource-claim": "has device resource claims, which are not modelled",
    "inline-volume": "has an ephemeral or inline disk, whose placement is not modelled",
    "unknown-volume": "has a claim that is missing or whose volume has not been seen (send PVCs and PVs)",
    "unbound-claim": "has an unbound claim, whose provisioning is not modelled",
    "shared-volume": "shares a ReadWriteOnce volume with another pod, which is not modelled",
}
_FILTERS = {
    "cordon": "a cordon",
    "taint": "a taint",
    "node-affinity": "its node selector or affinity",
    "volume-zone": "the location of its volume",
    "volume-in-use": "a ReadWriteOncePod volume in use",
    "host-port": "a host port in use",
    "anti-affinity": "anti-affinity",
    "pod-affinity": "its pod affinity",
    "topology-spread": "its topology spread",
    "attach-limit": "the number of disks that a node is known to take",
    "platform": "an operating system or architecture on which its workload has not been seen to run",
    "spot": "their being spot nodes, on which its workload does not run",
    "cpu-in-use": "the CPU that pods use beyond their requests",
    "memory-in-use": "the memory that pods use beyond their requests",
}
_OF_POD = {
    **_UNMODELLED,
    **{rule: f"is kept off every node with room by {cause}" for rule, cause in _FILTERS.items()},
    "no-room": "finds no room on the other nodes that it may use",
    "no-destination": "fits only on nodes that are ignored, starting or not fully reported",
    "move-order": "cannot move in any order that keeps its spread or affinity",
    "pending-pods": "is pending and needs its room",
    "displaced-pods": "is about to lose its own node, and needs the room",
    "template-larger": "would come back from a template that requests more than it does",
    "job-would-fail": "belongs to a Job with no retries, which an eviction would fail",
    "disruption-budget": "is under a disruption budget that allows too few evictions",
    "two-budgets": "is under two disruption budgets, so the API refuses to evict it",
    "ignored": "is annotated kubetide.io/ignore, or its workload or namespace is",
    "no-controller": "has no controller to bring it back",
    "unknown-controller": "has a controller that may not bring it back",
    "node-name": "is tied to the node by its template's nodeName",
    "safe-to-evict": "is annotated as not safe to evict",
    "do-not-disrupt": "is annotated do-not-disrupt",
    "prefer-no-eviction": "is annotated prefer-no-eviction",
    "local-storage": "keeps data on the node",
    "young-system-pod": "is a kube-system pod with no disruption budget, and under an hour old",
}
_SAFE_IF = {"local-storage": "that data can be lost", "unknown-controller": "you know that it would"}
_CURE = "change the pod, or add a node group that suits it"
_NAMED_GROUPS = 3


def blocker(block: Block) -> str:
    cause = _OF_POD.get(block.rule, f"is kept by the descheduler policy's {block.rule}")
    words = f"{block.pod} {cause}" if block.pod else _OF_NODE[block.rule]
    if block.crowded:
        return f"the other nodes lack room for its pods, and {words}"
    if block.rule in _SAFE_IF:
        return f'{words}; only if {_SAFE_IF[block.rule]}, annotate it `{AUTOSCALER}safe-to-evict: "true"`'
    return words


def refusal(cohort: Cohort, groups: dict[str, list[Group]], shortages: list[str]) -> tuple[str, str]:
    """The rule nearest to letting a pending pod in, and a sentence."""
    rule = min(
        groups, key=lambda rule: (rule != "group-limit", rule in ("node-affinity", "volume-zone"), rule == "no-room")
    )
    names = ", ".join(group.name[:60] for group in groups[rule][:_NAMED_GROUPS])
    if (more := len(groups[rule]) - _NAMED_GROUPS) > 0:
        names += f" and {counted(more, 'other group')}"
    if rule in _UNMODELLED:
        return rule, f"The pod {_UNMODELLED[rule]}; `kubectl describe` shows what the scheduler found."
    if rule in _FILTERS:
        return rule, f"The pod is kept off new nodes of {names} by {_FILTERS[rule]}; {_CURE}."
    if rule == "group-limit":
        return rule, f"The pod would fit a new node of {names}, but for the limit on nodes; raise `max_nodes`."
    if rule == "no-room":
        asked = _requests(cohort, shortages)
        return rule, f"The pod never fits, since it asks for {asked}, more than a new node has free; {_CURE}."
    return rule, "No node has room that the pod can use, and no node group is known; add one under `node_groups`."


def _requests(cohort: Cohort, shortages: list[str]) -> str:
    """All of them, if each would fit some group."""
    words = {"cpu": cpu_text, "memory": memory_text}
    short = [each for each in cohort.requests.items() if each[0] in shortages] or list(cohort.requests.items())
    asked = sorted(short, key=lambda each: (each[0] not in words, each[0]))[:4]
    return ", ".join(words[name](size) if name in words else f"{size} {name[:40]}" for name, size in asked) or "a slot"
