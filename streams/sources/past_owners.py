"""The workloads of pods that may be long gone, from kube-state-metrics' history."""

import re

from streams.sources.prometheus import Prometheus

Key = tuple[str, str]
"""Namespace and name."""

# Kubernetes makes up names from these characters alone. Digits alone are more likely a CronJob's minute.
_HASH = r"(?!\d+(?:-|$))[bcdfghjklmnpqrstvwxz2456789]{8,10}"
_REPLICA_SET = re.compile(rf"(.+)-{_HASH}")
_DEPLOYMENT_POD = re.compile(rf"(.+)-{_HASH}-[bcdfghjklmnpqrstvwxz2456789]{{5}}")
_GO_BETWEENS = {
    "ReplicaSet": ("kube_replicaset_owner", "replicaset"),
    "ReplicationController": ("kube_replicationcontroller_owner", "replicationcontroller"),
    "Job": ("kube_job_owner", "job_name"),
}


async def workloads(prometheus: Prometheus, window: str, time: float) -> dict[Key, str]:
    """`Kind/name` by pod, or nothing for a pod with no owner. `window` is a selector with a range."""

    async def owners(metric: str, label: str) -> dict[Key, str]:
        kept = f"namespace,{label},owner_kind,owner_name,owner_is_controller"
        found = [
            series.metric
            for series in await prometheus.query(f"max by ({kept}) (max_over_time({metric}{window}))", time)
        ]
        found.sort(key=lambda labels: (labels.get("owner_is_controller") == "true", _owner(labels)))
        return {(labels.get("namespace", ""), labels.get(label, "")): _owner(labels) for labels in found}

    direct = await owners("kube_pod_owner", "pod")
    kinds = {owner.partition("/")[0] for owner in direct.values()}
    above = {kind: await owners(*series) for kind, series in _GO_BETWEENS.items() if kind in kinds}
    for (namespace, pod), owner in direct.items():
        kind, _, name = owner.partition("/")
        if (namespace, name) in above.get(kind, {}):
            direct[namespace, pod] = above[kind][namespace, name] or owner
        elif kind == "ReplicaSet" and (match := _REPLICA_SET.fullmatch(name)):
            direct[namespace, pod] = f"Deployment/{match[1]}"
    return direct


def by_name(pod: str) -> str:
    """Without kube-state-metrics, only a Deployment's pods can be told by their names."""
    return f"Deployment/{match[1]}" if (match := _DEPLOYMENT_POD.fullmatch(pod)) else ""


def _owner(labels: dict[str, str]) -> str:
    kind, name = labels.get("owner_kind"), labels.get("owner_name")
    return f"{kind}/{name}" if name and kind not in (None, "<none>", "Node") else ""
