"""Small Kubernetes objects and samples, as a producer would send them."""

from datetime import UTC, datetime

import numpy as np

MINUTE, HOUR, DAY = 60, 3600, 86_400
MIB, GIB = 2**20, 2**30
START = 1_767_571_200  # Monday 2026-01-05, 00:00 UTC


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def manifest(kind, name, namespace="shop", version="v1", created=START - DAY, metadata=None, **body):
    scope = {"namespace": namespace} if namespace else {}
    identity = {"name": name, "uid": f"{kind}-{namespace}-{name}-{created}", "creationTimestamp": stamp(created)}
    return {"apiVersion": version, "kind": kind, "metadata": identity | scope | (metadata or {})} | body


def node(name, cpu="4", memory="16Gi", pods=110, labels=None, taints=(), instance_type="n1-standard-4", **rest):
    size = {"cpu": cpu, "memory": memory, "pods": str(pods)}
    own = {"kubernetes.io/hostname": name, "node.kubernetes.io/instance-type": instance_type}
    status = {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]}
    metadata = {"labels": own | (labels or {})}
    return manifest("Node", name, None, metadata=metadata, spec={"taints": list(taints)}, status=status, **rest)


def container(name="app", cpu="1", memory="1Gi", limits=None, image="app:1"):
    requests = {resource: amount for resource, amount in (("cpu", cpu), ("memory", memory)) if amount}
    return {"name": name, "image": image, "resources": {"requests": requests, "limits": limits or {}}}


def pod(name, owner=None, node="n1", containers=None, labels=None, spec=None, created=START - DAY, **rest):
    """`owner` is `Kind/name`. Without a node, the scheduler has refused it."""
    containers = containers or [container()]
    metadata = {"labels": labels or {}}
    if owner:
        kind, owner_name = owner.split("/")
        metadata["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": kind, "name": owner_name, "controller": True}]
    if node:
        running = {"running": {"startedAt": stamp(created)}}
        status = {
            "phase": "Running",
            "startTime": stamp(created),
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": stamp(created)}],
            "containerStatuses": [{"name": each["name"], "ready": True, "state": running} for each in containers],
        }
    else:
        status = {
            "phase": "Pending",
            "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}],
        }
    spec = {"containers": containers} | ({"nodeName": node} if node else {}) | (spec or {})
    return manifest("Pod", name, created=created, metadata=metadata, spec=spec, status=status, **rest)


def deployment(name, replicas=1, nodes=("n1",), containers=None, spec=None, **rest):
    """The Deployment, then its pods `<name>-0` and up, dealt to the nodes."""
    labels, containers = {"app": name}, containers or [container()]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers} | (spec or {})}
    wanted = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    own = labels | {"pod-template-hash": "abc"}
    return [
        manifest("Deployment", name, version="apps/v1", spec=wanted, **rest),
        *(
            pod(f"{name}-{i}", f"ReplicaSet/{name}-abc", nodes[i % len(nodes)], containers, own, spec, **rest)
            for i in range(replicas)
        ),
    ]


def usage(pod, minutes, cpu=None, memory=None, start=START, step=MINUTE, container="app", **rest):
    """A columnar message over `minutes`. `cpu` and `memory` are constants, arrays, or functions of the times."""
    times = start + np.arange(0, minutes * MINUTE, step)
    amounts = {
        field: np.broadcast_to(amount(times) if callable(amount) else amount, times.shape).tolist()
        for field, amount in (("cpu", cpu), ("memory", memory))
        if amount is not None
    }
    return {"time": times.tolist(), "namespace": "shop", "pod": pod, "container": container} | amounts | rest


def at(time, *objects):
    return [item | {"time": time} for item in objects]


def deleted(time, *objects):
    return [{"type": "DELETED", "object": item, "time": time} for item in objects]
