"""A workload named `cart`, its usage, and the objects that bear on its size."""

import copy

import numpy as np

from tests.builders import DAY, MIB, MINUTE, START, at, container, deployment, manifest, stamp, usage
from tests.harness import advise

CRANE, VPA = {"replicas": {"strategy": "crane"}}, {"resources": {"strategy": "vpa"}}
STEP = 5 * MINUTE


def load(replicas=1, days=2, cpu=0.5, memory=200 * MIB, step=STEP, first=0, **rest):
    """The same usage in each pod."""
    return [usage(f"cart-{i}", days * 1440, cpu, memory, step=step, **rest) for i in range(first, first + replicas)]


def cart(replicas=1, containers=None, annotations=None, **rest):
    objects = deployment("cart", replicas, containers=containers or [container()], **rest)
    objects[0]["metadata"]["annotations"] = {f"kubetide.io/{key}": value for key, value in (annotations or {}).items()}
    return at(START, *objects)


def aimed(kind, version, field, spec):
    target = {field: {"apiVersion": "apps/v1", "kind": "Deployment", "name": "cart"}}
    return manifest(kind, "cart", version=version, spec=target | spec) | {"time": START}


def hpa(percent=50, least=1, most=20, resource="cpu"):
    target = {"type": "Utilization", "averageUtilization": percent}
    metrics = [{"type": "Resource", "resource": {"name": resource, "target": target}}]
    spec = {"minReplicas": least, "maxReplicas": most, "metrics": metrics}
    return aimed("HorizontalPodAutoscaler", "autoscaling/v2", "scaleTargetRef", spec)


def vpa(*policies):
    spec = {"resourcePolicy": {"containerPolicies": [{"containerName": "*"} | policy for policy in policies]}}
    return aimed("VerticalPodAutoscaler", "autoscaling.k8s.io/v1", "targetRef", spec)


def limit_range(kind="Container", **limit):
    return manifest("LimitRange", "limits", spec={"limits": [{"type": kind} | limit]}) | {"time": START}


def restarted(pod, time, count=1, ready_after=0, killed_after=None):
    """The pod once it is Ready again after a restart at `time`; the run before may have ended in an OOM kill."""
    pod = copy.deepcopy(pod)
    status = pod["status"]["containerStatuses"][0]
    status |= {"restartCount": count, "state": {"running": {"startedAt": stamp(time)}}}
    if killed_after:
        run = {"reason": "OOMKilled", "startedAt": stamp(time - killed_after), "finishedAt": stamp(time)}
        status["lastState"] = {"terminated": run}
    pod["status"]["conditions"][0]["lastTransitionTime"] = stamp(time + ready_after)
    return pod | {"time": time + ready_after}


def daily(low, high):
    """Lowest at midnight, highest at noon."""
    return lambda times: low + (high - low) * (1 - np.cos(2 * np.pi * (times - START) / DAY)) / 2


def between(start, end, inside, outside):
    return lambda times: np.where((times >= START + start) & (times < START + end), inside, outside)


def sized(events, **settings):
    """The only workload's `replicas` and `resources` messages, and the latter's first container."""
    messages = advise(events, **settings)
    (replicas,), (resources,) = ([m for m in messages if m["type"] == kind] for kind in ("replicas", "resources"))
    return replicas, resources, resources["containers"][0]


def patched(resources, field="containers"):
    return resources["patch"]["spec"]["template"]["spec"][field][0]["resources"]


def cpu(advice, field="target"):
    return advice[field]["cpu_millicores"]


def memory(advice, field="target"):
    return advice[field]["memory_bytes"]
