"""The objects of the simulated cluster, each with the form in which the API would show it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from bench.month.services import HPA_UTILIZATION, Service, Template
from tests import builders
from tests.builders import GIB, stamp

MOST_REPLICAS = 60


class Group(NamedTuple):
    name: str
    millicores: int
    memory_bytes: int
    price_per_hour: float

    @property
    def labels(self):
        return {"cloud.google.com/gke-nodepool": self.name, "node.kubernetes.io/instance-type": self.name}

    def settings(self):
        size = {"cpu": f"{self.millicores}m", "memory": str(self.memory_bytes)}
        return {"name": self.name, "allocatable": size, "labels": self.labels, "price_per_hour": self.price_per_hour}


GROUPS = {
    group.name: group
    for group in (
        Group("n2-standard-8", 7600, 28 * GIB, 0.3885),
        Group("n2-standard-4", 3600, 13 * GIB, 0.1942),
        Group("n2-highcpu-8", 7600, 6 * GIB, 0.2868),
    )
}


def _ready(ready, since):
    return {"type": "Ready", "status": str(ready), "lastTransitionTime": stamp(since)}


@dataclass(eq=False)
class Node:
    name: str
    group: Group
    created: int
    ready_at: int
    ready: bool = False
    cordoned: bool = False
    pods: list["Pod"] = field(default_factory=list)
    millicores: int = 0
    """This and the next are what its pods request."""
    memory_bytes: int = 0

    def manifest(self):
        group = self.group
        made = builders.node(
            self.name, f"{group.millicores}m", str(group.memory_bytes), labels=group.labels, created=self.created
        )
        made["spec"]["unschedulable"] = self.cordoned
        made["status"]["conditions"] = [_ready(self.ready, self.ready_at if self.ready else self.created)]
        return made


@dataclass(eq=False)
class Deployment:
    service: Service
    replicas: int
    template: Template
    autoscaled: bool
    pods: list["Pod"] = field(default_factory=list)

    @property
    def selector(self):
        return {"matchLabels": {"app": self.service.name}}

    def pod_spec(self, template):
        limits, image = {"memory": str(template.limit_bytes)}, f"app:{template.release}"
        app = builders.container("app", f"{template.millicores}m", str(template.memory_bytes), limits, image)
        term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": self.selector}
        apart = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
        return {"containers": [app]} | (apart if self.service.apart else {})

    def manifest(self):
        template = {"metadata": {"labels": self.selector["matchLabels"]}, "spec": self.pod_spec(self.template)}
        spec = {"replicas": self.replicas, "selector": self.selector, "template": template}
        return builders.manifest("Deployment", self.service.name, version="apps/v1", spec=spec)

    def autoscaler(self):
        """An ordinary one on CPU, or the one that KEDA makes to follow `live_target`."""
        target = {"type": "Utilization", "averageUtilization": round(100 * HPA_UTILIZATION)}
        on_cpu = {"type": "Resource", "resource": {"name": "cpu", "target": target}}
        spec = {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": self.service.name},
            "minReplicas": 2,
            "maxReplicas": MOST_REPLICAS,
            "metrics": [on_cpu if self.service.scaling == "hpa" else {"type": "External"}],
        }
        return builders.manifest("HorizontalPodAutoscaler", self.service.name, version="autoscaling/v2", spec=spec)


@dataclass(eq=False)
class Pod:
    name: str
    owner: Deployment
    template: Template
    created: int
    node: Node | None = None
    started: int = 0
    ready_at: int = 0
    ready: bool = False
    kills: int = 0
    killed_run: tuple[int, int] | None = None

    def manifest(self):
        name, revision = self.owner.service.name, "x".join(map(str, self.template))
        labels, spec = {"app": name, "pod-template-hash": revision}, self.owner.pod_spec(self.template)
        home = self.node and self.node.name
        made = builders.pod(self.name, f"ReplicaSet/{name}-{revision}", home, None, labels, spec, self.created)
        if self.node:
            status = {
                "name": "app",
                "restartCount": self.kills,
                "state": {"running": {"startedAt": stamp(self.started)}},
            }
            if self.killed_run:
                run = dict(zip(("startedAt", "finishedAt"), map(stamp, self.killed_run), strict=True))
                status["lastState"] = {"terminated": {"reason": "OOMKilled"} | run}
            condition = _ready(self.ready, self.ready_at if self.ready else self.started)
            made["status"] |= {"conditions": [condition], "containerStatuses": [status]}
        return made
