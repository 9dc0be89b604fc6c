"""The shop as the Kubernetes API would serve it."""

from collections.abc import Iterator
from typing import Any

from streams.demo.shop import POOLS, Pool, Workload
from streams.events.base import moment

Json = dict[str, Any]

_POOL_LABEL = "cloud.google.com/gke-nodepool"
_REGION = "us-central1"
_TEMPLATE_HASH = "7c9f8d6b5"


def _stamp(time: float) -> str:
    return f"{moment(time):%Y-%m-%dT%H:%M:%SZ}"


def _manifest(version: str, kind: str, metadata: Json, created: float, **body: Json) -> Json:
    uid = f"{kind}-{metadata['name']}".lower()
    metadata = metadata | {"uid": uid, "creationTimestamp": _stamp(created)}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}


def nodes(created: float) -> Iterator[Json]:
    return (_node(pool, number, created) for pool in POOLS for number in range(pool.nodes))


def _node(pool: Pool, number: int, created: float) -> Json:
    name = f"{pool.name}-{number}"
    labels = {
        _POOL_LABEL: pool.name,
        "kubernetes.io/hostname": name,
        "node.kubernetes.io/instance-type": pool.machine,
        "topology.kubernetes.io/region": _REGION,
        "topology.kubernetes.io/zone": f"{_REGION}-{'ab'[number % 2]}",
    }
    taints = [{"key": "dedicated", "value": pool.name, "effect": "NoSchedule"}] if pool.tainted else []
    status = {
        "capacity": {"cpu": str(pool.cores), "memory": f"{pool.memory_gib}Gi", "pods": "110"},
        "allocatable": {"cpu": f"{pool.cores * 1000 - 80}m", "memory": f"{pool.memory_gib * 850}Mi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": _stamp(created)}],
    }
    spec = {"providerID": f"gce://shop/{labels['topology.kubernetes.io/zone']}/{name}", "taints": taints}
    return _manifest("v1", "Node", {"name": name, "labels": labels}, created, spec=spec, status=status)


def _pod_spec(workload: Workload) -> Json:
    memory = {"memory": f"{workload.memory_mib}Mi"}
    gpus = {"nvidia.com/gpu": str(workload.gpus)} if workload.gpus else {}
    resources = {"requests": {"cpu": f"{workload.cpu_millicores}m"} | memory | gpus, "limits": memory | gpus}
    return {
        "containers": [{"name": "app", "image": f"{workload.name}:1.0", "resources": resources}],
        "nodeSelector": {} if workload.roams else {_POOL_LABEL: workload.pool},
        "tolerations": [{"key": "dedicated", "value": workload.pool, "effect": "NoSchedule"}],
    }


def controllers(workload: Workload, created: float) -> Iterator[Json]:
    """The Deployment or StatefulSet, then its HPA and budget if it has them."""
    metadata, labels = {"namespace": workload.namespace, "name": workload.name}, {"app": workload.name}
    template = {"metadata": {"labels": labels}, "spec": _pod_spec(workload)}
    spec = {"replicas": len(workload.nodes), "selector": {"matchLabels": labels}, "template": template}
    yield _manifest("apps/v1", workload.kind, metadata, created, spec=spec)
    if workload.max_replicas:
        cpu = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}}
        spec = {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": workload.kind, "name": workload.name},
            "minReplicas": workload.max_replicas,
            "maxReplicas": workload.max_replicas,
            "metrics": [{"type": "Resource", "resource": cpu}],
        }
        yield _manifest("autoscaling/v2", "HorizontalPodAutoscaler", metadata, created, spec=spec)
    if workload.pinned:
        count = len(workload.nodes)
        spec = {"selector": {"matchLabels": labels}, "minAvailable": count}
        status = {"disruptionsAllowed": 0, "currentHealthy": count, "desiredHealthy": count, "expectedPods": count}
        yield _manifest("policy/v1", "PodDisruptionBudget", metadata, created, spec=spec, status=status)


def pod_name(workload: Workload, number: int) -> str:
    return f"{_owner_name(workload)}-{number}"


def _owner_name(workload: Workload) -> str:
    return f"{workload.name}-{_TEMPLATE_HASH}" if workload.kind == "Deployment" else workload.name


def pod(workload: Workload, number: int, created: float, kills: range) -> Json:
    """`kills` are the times at which it has run out of memory."""
    kind = "ReplicaSet" if workload.kind == "Deployment" else workload.kind
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": _owner_name(workload), "controller": True}
    metadata = {
        "namespace": workload.namespace,
        "name": pod_name(workload, number),
        "labels": {"app": workload.name} | ({"pod-template-hash": _TEMPLATE_HASH} if kind == "ReplicaSet" else {}),
        "ownerReferences": [owner],
    }
    spec = _pod_spec(workload)
    if (node := workload.nodes[number]) is None:
        refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        status = {"phase": "Pending", "conditions": [refusal | {"lastTransitionTime": _stamp(created)}]}
        return _manifest("v1", "Pod", metadata, created, spec=spec, status=status)
    started = _stamp(kills[-1] if kills else created)
    container = {"name": "app", "restartCount": len(kills), "state": {"running": {"startedAt": started}}}
    if kills:
        container["lastState"] = {"terminated": {"reason": "OOMKilled", "finishedAt": started}}
    running = {
        "phase": "Running",
        "startTime": _stamp(created),
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": started}],
        "containerStatuses": [container],
    }
    spec["nodeName"] = f"{workload.pool}-{node}"
    return _manifest("v1", "Pod", metadata, created, spec=spec, status=running)
