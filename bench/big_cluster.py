"""The largest cluster that Kubernetes supports, or a share of it, with pods that come and go."""

import itertools

import numpy as np

from streams.windows.samples import Samples
from tests.builders import DAY, GIB, container, deleted, deployment, node, pod

CONTAINERS = ("app", "sidecar")
_ZONES = ("us-central1-a", "us-central1-b", "us-central1-c")


class BigCluster:
    """At a share of 1: 5,000 nodes, 15,000 workloads, 150,000 pods and 300,000 containers."""

    def __init__(self, share, start, seed=0):
        self._rng, self._start, self._serial = np.random.default_rng(seed), start, itertools.count()
        self.nodes = [f"node-{number}" for number in range(int(5000 * share))]
        sizes = self._rng.choice([2, 3, 5, 10, 30], int(15_000 * share))
        self._cpu = self._rng.choice([100, 250, 500, 1000], len(sizes))
        self.controllers, self.pods, self._workload = [], [], []
        homes = itertools.cycle(self.nodes)
        for number, size in enumerate(sizes.tolist()):
            self.controllers.append(self._objects(number, 0)[0])
            self.controllers[-1]["spec"]["replicas"] = size
            self.pods += [self._pod(number, next(homes), start - DAY) for _ in range(size)]
            self._workload += [number] * size
        self._cores = np.repeat(self._cpu[self._workload] / 1000 * 0.4, 2) * np.tile([1, 0.1], len(self.pods))

    def _objects(self, number, replicas, home="", created=None):
        app = container("app", f"{self._cpu[number]}m", "2Gi", limits={"memory": "2Gi"})
        containers = [app, container("sidecar", "50m", "128Mi")]
        place = {"namespace": f"team-{number % 200}", "created": created or self._start - DAY}
        return deployment(f"service-{number}", replicas, (home,), containers, **place)

    def _pod(self, number, home, created):
        made, suffix = self._objects(number, 1, home, created)[1], next(self._serial)
        made["metadata"] |= {"name": f"service-{number}-abc-{suffix:05x}", "uid": f"{suffix:036x}"}
        return made

    def listing(self, time):
        pool = {"cloud.google.com/gke-nodepool": "general"}
        shape = {"instance_type": "n2-standard-32", "created": self._start - DAY}
        nodes = [
            node(name, "32", "128Gi", labels=pool | {"topology.kubernetes.io/zone": zone}, **shape)
            for name, zone in zip(self.nodes, itertools.cycle(_ZONES))
        ]
        items = nodes + self.controllers + self.pods
        return [{"kind": "List", "time": time, "items": items[at : at + 500]} for at in range(0, len(items), 500)]

    def churn(self, time, changes):
        """Half of the changes are deletions, and half are the pods that take their place."""
        events = []
        for index in self._rng.integers(len(self.pods), size=changes // 2).tolist():
            old = self.pods[index]
            self.pods[index] = self._pod(self._workload[index], old["spec"]["nodeName"], int(time))
            events += [*deleted(time, old), {"type": "ADDED", "time": time, "object": self.pods[index]}]
        return events

    def pending(self, time):
        """A pod that needs a node of its own."""
        name, needs = f"waiting-{next(self._serial)}", [container(cpu="31")]
        return {"type": "ADDED", "time": time, "object": pod(name, "Job/big", None, needs, created=int(time))}

    def surge(self, number):
        """Makes a workload use twice its requests from now on, and returns the end of its ids."""
        number %= len(self.controllers)
        self._cores[np.repeat(np.array(self._workload) == number, 2)] *= 5
        return f"team-{number % 200}/Deployment/service-{number}"

    def _usage(self, first, count):
        cores = self._cores[2 * first : 2 * (first + count)] * self._rng.uniform(0.8, 1.2, 2 * count)
        return cores.round(4), np.tile([GIB, GIB / 16], count) * self._rng.uniform(0.98, 1.02, 2 * count)

    def decoded_scrapes(self, times):
        pods = [each["metadata"] for each in self.pods]
        names = [f"{each['namespace']} {each['name']} {name} " for each in pods for name in CONTAINERS]
        codes = np.arange(len(names), dtype=np.int32)
        return (Samples(names, codes, np.full(len(names), float(time)), *self._usage(0, len(pods))) for time in times)

    def scrape(self, time, part=0, parts=1):
        """Every container of one part of the cluster, 500 a message."""
        first, last = (len(self.pods) * edge // parts for edge in (part, part + 1))
        for at in range(first, last, 250):
            pods = [each["metadata"] for each in self.pods[at : min(at + 250, last)]]
            cores, memory = self._usage(at, len(pods))
            yield {
                "time": time,
                "namespace": [each["namespace"] for each in pods for _ in CONTAINERS],
                "pod": [each["name"] for each in pods for _ in CONTAINERS],
                "container": list(CONTAINERS) * len(pods),
                "cpu": cores.tolist(),
                "memory": memory.astype(int).tolist(),
            }
