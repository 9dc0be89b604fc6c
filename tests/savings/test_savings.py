"""The savings message, against the bill of a cluster that follows the advice."""

import copy
from random import Random

import pytest

from streams.savings import advisor
from tests.builders import GIB, MINUTE, START, at, container, deployment, usage
from tests.harness import advise, advise_all
from tests.placement.scenes import GROUPS, app, budget, followed, group, node, pending, random_cluster

POOL = [group(price=0.2)]
DAYS = 3


def nodes(count):
    return [node(f"n{i}", labels={"pool": "general"}) for i in range(count)]


def savings(events, groups=POOL, **settings):
    (message,) = advise(events, "savings", node_groups=groups, **settings)
    return message


def shop(workloads, count):
    """Each workload is replicas, cores requested and cores used; its pods are dealt round the nodes."""
    objects, samples, turn = nodes(count), [], 0
    for name, (replicas, requested, used) in workloads.items():
        homes = [f"n{(turn + i) % count}" for i in range(replicas)]
        objects += deployment(name, replicas, homes, [container(cpu=requested, memory="2Gi")])
        samples += [usage(f"{name}-{i}", DAYS * 1440, used, GIB, step=10 * MINUTE) for i in range(replicas)]
        turn += replicas
    return objects, samples


def patched(objects, messages):
    """What Kubernetes does with the patches: it replaces the pods, and the new ones wait for a node."""
    controllers = {o["metadata"]["name"]: copy.deepcopy(o["spec"]) for o in objects if o["kind"] == "Deployment"}
    for message in messages:
        if message["type"] in ("replicas", "resources") and message["patch"]:
            spec, change = controllers[message["workload"]["name"]], message["patch"]["spec"]
            spec["replicas"] = change.get("replicas", spec["replicas"])
            for new in change.get("template", {}).get("spec", {}).get("containers", ()):
                spec["template"]["spec"]["containers"][0]["resources"]["requests"] |= new["resources"]["requests"]
    made = [
        deployment(name, s["replicas"], [None], s["template"]["spec"]["containers"]) for name, s in controllers.items()
    ]
    return [o for o in objects if o["kind"] == "Node"] + [item for each in made for item in each]


def bill_at_rest(objects, groups=POOL):
    """From the cost messages, once no placement advice is left to follow."""
    for turn in range(20):
        messages = advise(objects, placements=True, node_groups=groups)
        if objects == (objects := followed(objects, messages, groups, turn)):
            prices = {each["name"]: each["price_per_hour"] for each in groups}
            return sum(prices[o["metadata"]["labels"]["pool"]] for o in objects if o["kind"] == "Node")
    raise AssertionError("the advice never settled")


@pytest.mark.parametrize(
    ("workloads", "count", "sign"),
    [
        ({"idle": (12, "2", 0.3), "loose": (6, "1", 0.4), "right": (6, "1", 0.8)}, 12, 1),
        ({"starved": (8, "1", 1.9), "right": (4, "1", 0.8)}, 3, -1),
    ],
)
def test_the_saving_is_what_following_the_advice_takes_off_the_bill(workloads, count, sign):
    objects, samples = shop(workloads, count)
    messages = advise([*at(START, *objects), *samples], node_groups=POOL)
    (message,) = (each for each in messages if each["type"] == "savings")
    drained = followed(objects, [each for each in messages if each["type"] == "eviction"], POOL, 0)
    assert message["cost_per_hour"] == pytest.approx(0.2 * count)
    assert message["after_drains_per_hour"] == pytest.approx(0.2 * sum(o["kind"] == "Node" for o in drained))
    assert message["after_repacking_per_hour"] == pytest.approx(bill_at_rest(objects))
    assert message["after_sizing_per_hour"] == pytest.approx(bill_at_rest(patched(objects, messages)))
    by_sizing = message["after_repacking_per_hour"] - message["after_sizing_per_hour"]
    parts = {part["workload"]["name"]: part["saving_per_hour"] for part in message["workloads"]}
    assert by_sizing * sign > 0.3
    assert sum(parts.values()) == pytest.approx(by_sizing, abs=1e-5)
    assert list(parts.values()) == sorted(parts.values(), reverse=True)
    assert max(parts, key=lambda name: abs(parts[name])) == next(iter(workloads))


@pytest.mark.parametrize("seed", range(3))
def test_repacking_is_close_to_what_many_rounds_reach(seed):
    objects = random_cluster(Random(seed), 24, GROUPS, fill=0.35)
    assert savings(objects, GROUPS)["after_repacking_per_hour"] == pytest.approx(bill_at_rest(objects, GROUPS), rel=0.1)


def test_unused_requests_save_nothing_until_a_node_goes():
    objects, samples = shop({"idle": (2, "2", 0.1)}, 1)
    message = savings([*at(START, *objects), *samples])
    assert (message["saving_per_hour"], message["workloads"][0]["saving_per_hour"]) == (0, 0)
    assert message["reason"] == "The nodes cost $0.2000 an hour, and no advice frees one."


def test_budgets_slow_a_saving_and_only_a_full_one_stops_it():
    objects = nodes(4) + app("web", ["n0", "n1", "n2", "n3"])
    slow, stuck = (savings([*objects, budget("web", allowed)]) for allowed in (1, 0))
    assert (slow["after_drains_per_hour"], slow["after_repacking_per_hour"]) == (0.6, 0.2)
    assert stuck["saving_per_hour"] == savings(objects, evictions={"max_nodes": 0})["saving_per_hour"] == 0


def test_no_saving_is_claimed_on_unseen_pods_or_on_room_that_pending_ones_need():
    message = savings(nodes(3))
    assert (message["saving_per_hour"], "until the cluster's pods are reported" in message["reason"]) == (0, True)
    assert savings(nodes(3) + app("web", ["n0"]) + pending("new", 2, "4"))["saving_per_hour"] == 0
    assert advise(pending("new", 1), "savings") == []


def test_a_large_cluster_is_judged_on_a_sample(monkeypatch):
    objects = random_cluster(Random(0), 150, GROUPS[:1], fill=0.4)
    whole = savings(objects, GROUPS[:1], evictions={"max_nodes": 5})
    monkeypatch.setattr(advisor, "SAMPLE_NODES", 60)
    sampled = savings(objects, GROUPS[:1], evictions={"max_nodes": 5})
    assert (whole["estimated"], sampled["estimated"], sampled["cost_per_hour"]) == (False, True, 30)
    assert sampled["saving_per_hour"] == pytest.approx(whole["saving_per_hour"], rel=0.15)


def test_it_is_not_worked_out_again_at_every_sweep(monkeypatch):
    runs, real = [], advisor.Repacking
    monkeypatch.setattr(advisor, "Repacking", lambda *arguments: runs.append(1) or real(*arguments))
    churn = [item for minute in range(30) for item in at(START + minute * MINUTE, *app("job0", ["n0"], f"{minute}m"))]
    advise_all([*at(START, *nodes(2)), *churn, usage("job0-0", 120, 0.01, start=START + 30 * MINUTE)], node_groups=POOL)
    assert len(runs) == 4
