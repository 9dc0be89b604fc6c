"""The messages that the shop's producers would send."""

from collections.abc import Iterator

import numpy as np

from streams.demo import manifests
from streams.demo.manifests import Json
from streams.demo.shop import LEAK_SECONDS, PENDING_SECONDS, WORKLOADS, Workload
from streams.units import DAY, MIB, MINUTE
from streams.windows.samples import Floats

CLUSTER = "demo"
HISTORY_DAYS = 9
_HISTORY_STEP_SECONDS = 5 * MINUTE
_SECONDS_SINCE_KILL = 10 * MINUTE


class Simulation:
    def __init__(self, start: int) -> None:
        """History ends at `start`, in Unix seconds."""
        self.start = start
        self._founded = start - HISTORY_DAYS * DAY
        self._last_kill = start - _SECONDS_SINCE_KILL

    def history(self) -> Iterator[Json]:
        """Everything up to the start, with one sample that a careless producer sent."""
        for time in (self._founded, self.start - PENDING_SECONDS, self.start):
            yield from self._objects(time)
        yield from self._usage(np.arange(self._founded, self.start + 1, _HISTORY_STEP_SECONDS, dtype=np.float64))
        yield {"cluster": CLUSTER, "time": self.start, "namespace": "shop", "pod": "cart-0", "cpu": 0.2}

    def at(self, time: int) -> Iterator[Json]:
        """One later scrape."""
        yield from self._objects(time)
        yield from self._usage(np.array([time], np.float64))

    def _objects(self, time: int) -> Iterator[Json]:
        items = list(manifests.nodes(self._founded))
        for workload in WORKLOADS:
            items += manifests.controllers(workload, self._founded)
            first_kill = self._founded + (self._last_kill - self._founded) % LEAK_SECONDS
            kills = range(first_kill, time + 1 if workload.leaks else 0, LEAK_SECONDS)
            for number, node in enumerate(workload.nodes):
                created = self.start - PENDING_SECONDS if node is None else self._founded
                if created <= time:
                    items.append(manifests.pod(workload, number, created, kills))
        yield {"cluster": CLUSTER, "time": time, "apiVersion": "v1", "kind": "List", "items": items}

    def _usage(self, times: Floats) -> Iterator[Json]:
        noise = np.random.default_rng(int(times[0] - self._founded))
        for workload in WORKLOADS:
            for number in (number for number, node in enumerate(workload.nodes) if node is not None):
                cpu = workload.cpu(times) * noise.lognormal(0, 0.05, len(times))
                memory = self._memory(workload, times) * noise.uniform(0.98, 1, len(times))
                yield {
                    "cluster": CLUSTER,
                    "namespace": workload.namespace,
                    "pod": manifests.pod_name(workload, number),
                    "container": "app",
                    "time": times.astype(int).tolist(),
                    "cpu": (np.rint(cpu * workload.cpu_millicores) / 1000).tolist(),
                    "memory": (np.rint(memory * workload.memory_mib).astype(int) * MIB).tolist(),
                }

    def _memory(self, workload: Workload, times: Floats) -> Floats:
        return workload.memory(times - self._last_kill if workload.leaks else times)
