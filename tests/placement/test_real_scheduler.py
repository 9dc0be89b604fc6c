"""The model against kube-scheduler, on random small clusters that use every filter.

Each node has a resource of its own, so asking for that puts one pod to one node without changing any other rule.
Set KUBETIDE_TEST_DECISIONS for a longer run.
"""

import os
from collections import Counter

import numpy as np
import pytest

from tests.builders import container, pod
from tests.control_plane import control_plane, path_of
from tests.placement.dice import NAMESPACES, VOLUMES, Dice
from tests.placement.scenes import model

DECISIONS = int(os.environ.get("KUBETIDE_TEST_DECISIONS", "200"))
FILTERS = {"no-room", "cordon", "taint", "node-affinity", "host-port", "topology-spread", "pod-affinity"}
FILTERS |= {"anti-affinity", "volume-zone", "volume-in-use"}


def aimed(probe, name):
    probe["spec"]["containers"][0]["resources"]["limits"][f"example.com/{name}"] = "1"
    return probe


def play(plane, seed, count):
    """Puts pods to the real scheduler one after another. Returns all objects as stored, and each pod's fate."""
    dice = Dice(seed)
    names = dice.names = [f"n{seed}-{number}" for number in range(dice.randint(3, 6))]
    nodes = plane.create(*map(dice.node, names))
    # Once this is bound, the scheduler has seen the last node.
    canary = aimed(pod("canary", node=None, containers=[container(cpu=None, memory=None)]), names[-1])
    plane.create(canary | {"spec": canary["spec"] | {"tolerations": [{"operator": "Exists"}]}})
    plane.until(lambda: plane.verdict(canary)[0])
    plane.delete(canary)
    stored = plane.create(*(dice.pod(f"old-{number}", dice.choice(names)) for number in range(dice.randint(2, 6))))
    stored[0] = plane.call("DELETE", f"{path_of(stored[0])}?gracePeriodSeconds=3600")
    fates = []
    for number in range(count):
        (probe,) = plane.create(aimed(dice.pod(f"new-{number}"), name := dice.choice(names)))
        bound, words = plane.verdict(probe)
        fates.append((probe, name, bool(bound), words))
        if not bound:
            plane.delete(probe)
    plane.delete(*stored, *(probe for probe, _, bound, _ in fates if bound), *nodes)
    return [*nodes, *stored, *(probe for probe, *_ in fates)], fates


@pytest.fixture
def plane(tmp_path):
    with control_plane(tmp_path) as running:
        yield running


def test_the_model_accepts_and_refuses_what_kube_scheduler_does(plane):
    lasting = plane.create(*NAMESPACES, *VOLUMES)
    plane.start_scheduler()
    outcomes = Counter()
    for seed in range(DECISIONS // 20):
        objects, fates = play(plane, seed, 20)
        cluster = model(lasting + objects)
        scheduler, cohorts = cluster.scheduler, {tenant.name: tenant.cohort for tenant in cluster.census.waiting}
        for probe, name, bound, words in fates:
            cohort, slot = cohorts[probe["metadata"]["name"]], scheduler.index[name]
            obstacle = scheduler.obstacle(cohort, np.arange(scheduler.table.slots) == slot)
            answers = {obstacle is None, scheduler.accepts(cohort, slot), bool(scheduler.fitting(cohort)[slot])}
            assert answers == {bound}, f"seed {seed}, {name}: we say {obstacle}, it says {words!r}, of {probe['spec']}"
            outcomes[obstacle or "bound"] += 1
            if bound:
                scheduler.add(cohort, slot)
    print(dict(outcomes))
    assert outcomes.keys() == FILTERS | {"bound"}
