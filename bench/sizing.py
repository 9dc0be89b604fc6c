"""The cost of sizing, in CPU time: a refit on 15 days of history, and sweeps of a large cluster.

python -m bench.sizing [--workloads N] [--pods N]
"""

import argparse
import gc
import math
import resource
import time

import numpy as np

from streams.engine.engine import Engine
from streams.settings import Settings
from streams.sizing.advisor import Sizing
from tests import builders, harness
from tests.builders import DAY, HOUR, MIB, MINUTE, START

REFITTED = 200


class Cluster:
    """Deployments with a daily cycle and noise, and only the sizing advisor on them."""

    def __init__(self, workloads, pods):
        settings, self._rng = Settings(), np.random.default_rng(0)
        self._engine = Engine("default", settings)
        self._sizing = Sizing(settings.replicas, settings.resources, settings.sizing)
        self._pods = [f"w{number}-{pod}" for number in range(workloads) for pod in range(pods)]
        objects = (item for number in range(workloads) for item in builders.deployment(f"w{number}", pods))
        self.add(builders.at(START, *objects))

    def add(self, events):
        self._engine.add(harness.replay(events).recording.batches[0])

    def sample(self, times):
        def at(time):
            cpu = (1.5 + math.sin(2 * math.pi * time / DAY)) * self._rng.uniform(0.2, 0.3, len(self._pods))
            head = {"time": time, "namespace": "shop", "container": "app", "memory": 300 * MIB}
            return head | {"pod": self._pods, "cpu": cpu.tolist()}

        self.add(map(at, times))

    def sweep(self, settled):
        """CPU seconds, the window's own sums included."""
        view, start = self._engine.view(settled), time.process_time()
        self._sizing.advise(view)
        self._engine.history.changed_from, self._engine._swept_at = math.inf, self._engine.now
        return time.process_time() - start


def refit():
    cluster, end = Cluster(REFITTED, 1), START + 15 * DAY
    cluster.sample(range(START, end, 5 * MINUTE))
    cluster.sweep(settled=True)
    cluster.sample([end])
    print(f"refit, with both messages: {cluster.sweep(settled=True) / REFITTED * 1000:.2f} ms a workload")


def sweeps(workloads, pods):
    cluster, end = Cluster(workloads, pods), START + HOUR + 5 * MINUTE
    cluster.sample(range(START, end, 5 * MINUTE))
    print(f"{workloads:,} workloads, {workloads * pods:,} pods, an hour of history")
    print(f"  first sweep: {cluster.sweep(settled=True):.2f} s")
    cluster.sample([end])
    print(f"  a sample of every pod, live counts only: {cluster.sweep(settled=False):.2f} s")
    cluster.sample([end + MINUTE])
    print(f"  the same, with every field brought up to date: {cluster.sweep(settled=True):.2f} s")
    cluster.add(builders.at(end + MINUTE, builders.pod("late", "ReplicaSet/w0-abc")))
    print(f"  one new pod: {cluster.sweep(settled=True):.2f} s")
    print(f"  nothing new: {cluster.sweep(settled=True):.3f} s")
    print(f"  peak memory of the process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=int, default=15_000)
    parser.add_argument("--pods", type=int, default=10, help="in each workload")
    options = parser.parse_args()
    gc.set_threshold(500_000)  # as the commands do
    refit()
    sweeps(options.workloads, options.pods)
