"""Plans for random clusters that use every filter, carried out on a fresh model."""

import os
from collections import Counter

import pytest

from streams.placement.bound import lower_bound
from streams.placement.scale_up import grow
from tests.harness import advise
from tests.placement.dice import NAMESPACES, VOLUMES, Dice
from tests.placement.scenes import group, model, node

SEEDS = range(int(os.environ.get("KUBETIDE_TEST_CLUSTERS", "25")))
GROUPS = [
    group("small", "2", "8Gi", 0.05, zones=["a", "b"], max_nodes=3),
    group("large", "8", "32Gi", 0.15, zones=["b", "c"], labels={"pool": "large", "disk": "ssd", "rack": "1"}),
]


def cluster(seed, running, waiting):
    """Each workload has one to three equal pods."""
    dice = Dice(seed)
    names = dice.names = [f"n{number}" for number in range(8)]
    objects = [*NAMESPACES, *VOLUMES, *map(dice.node, names)]
    for number in range(running + waiting):
        state = dice.getstate()
        for replica in range(1 + number % 3):
            dice.setstate(state)
            on = names[(3 * number + replica) % len(names)] if number < running else None
            objects.append(dice.pod(f"app{number}-{replica}", on, f"ReplicaSet/app{number}"))
    return objects


def started(name, offer):
    (own,) = (each for each in GROUPS if each["name"] == offer.group.name)
    return node(name, **own["allocatable"], zone=offer.zone, labels=own["labels"])


@pytest.mark.parametrize("seed", SEEDS)
def test_every_pod_of_a_scale_up_can_be_bound_once_all_nodes_are_up(seed):
    objects = cluster(seed, 8, 20)
    before = model(objects, GROUPS)
    plan = grow(before, before.census.waiting)
    after = model(objects + [started(f"new{slot}", offer) for slot, offer in plan.new.items()])
    scheduler, cohorts = after.scheduler, {str(pod): pod.cohort for pod in after.census.waiting}
    assert plan.homes
    assert plan.new.keys() <= set(plan.homes.values())
    assert sum(offer.group.name == "small" for offer in plan.new.values()) <= 3
    assert lower_bound(before, Counter(pod.cohort for pod in plan.homes)) <= plan.cost + 1e-6
    for pod, home in plan.homes.items():
        slot = scheduler.index[f"new{home}" if home in plan.new else before.name(home)]
        assert scheduler.accepts(cohorts[str(pod)], slot)
        scheduler.add(cohorts[str(pod)], slot)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_step_of_a_drain_is_accepted(seed):
    objects = cluster(seed, 5, 0)
    messages = [message for message in advise(objects, "eviction") if not message["blocked_by"]]
    board = model(objects)
    scheduler, pods = board.scheduler, {str(pod): pod for pod in board.census.tenants}
    moves = sorted((move for message in messages for move in message["pods"]), key=lambda move: move["step"])
    gone = {message["node"] for message in messages}
    assert len(moves) == sum(pod.node in gone for pod in pods.values())
    for move in moves:
        pod, slot = pods[f"{move['namespace']}/{move['name']}"], scheduler.index[move["destination"]]
        scheduler.remove(pod.cohort, scheduler.index[pod.node])
        assert move["destination"] not in gone
        assert scheduler.accepts(pod.cohort, slot)
        scheduler.add(pod.cohort, slot)
