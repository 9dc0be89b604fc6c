"""Whole inputs for the tests that compare the worker with `analyze`."""

import time

import numpy as np

from tests.builders import DAY, GIB, HOUR, MINUTE, at, container, deleted, deployment, node, pod, usage

POOL = {"cloud.google.com/gke-nodepool": "general", "topology.kubernetes.io/zone": "us-central1-a"}


def small_cluster(name="default", days=2.0, seed=0, end=None):
    """Objects and samples in order of time, with a rollout and a deletion on the way. It ends before now."""
    rng = np.random.default_rng(seed)
    end = end or int(time.time()) // HOUR * HOUR
    start = end - int(days * 24) * HOUR
    born, middle = {"created": start - DAY}, (start + end) // 2 // HOUR * HOUR
    cart = deployment("cart", 3, ("n1", "n2", "n3"), [container(cpu="500m")], **born)
    gone = deployment("gone", 1, ("n2",), **born)
    late = deployment("late", 1, ("n1",), created=middle)
    waiting = pod("big-0", "StatefulSet/big", None, [container(cpu="3900m")], created=end - 10 * MINUTE)
    events = at(start, *(node(f"n{i}", labels=POOL, **born) for i in (1, 2, 3)), *cart, *gone)
    for hour in range(start, end, HOUR):
        if hour == middle:
            events += deleted(hour, *gone) + at(hour, *late)
        level = 0.2 + 0.1 * np.sin(hour / DAY * 2 * np.pi)
        for pod_name in ("cart-0", "cart-1", "cart-2", "gone-0" if hour < middle else "late-0"):
            for half in (hour, hour + 30 * MINUTE):
                cpu, memory = level * rng.uniform(0.8, 1.2, 60), rng.integers(GIB // 4, GIB // 3, 60)
                events.append(usage(pod_name, 30, cpu.round(3), memory, start=half, step=30))
    return [event | {"cluster": name} for event in events + at(end - 10 * MINUTE, waiting)]
