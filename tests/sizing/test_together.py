"""The two patches together, and the same answers by any route."""

import random

import numpy as np
import pytest

from streams.cluster import quantities
from streams.sizing import advisor
from tests.builders import DAY, GIB, HOUR, MIB, MINUTE, START, at, container, deleted, deployment, manifest, node, usage
from tests.harness import advise, advise_all, fed, latest
from tests.sizing.scenes import (
    CRANE,
    STEP,
    VPA,
    between,
    cart,
    cpu,
    daily,
    hpa,
    limit_range,
    load,
    patched,
    restarted,
    sized,
    vpa,
)

STRATEGIES = [{}, CRANE, VPA, CRANE | VPA]


def applied(count, requests, demand, more=(), **settings):
    """The count and requests after both patches, when the pods share the demand."""
    events = [*cart(count, [container(**requests)]), *load(count, 2, lambda times: demand(times) / count), *more]
    replicas, resources, _ = sized(events, **settings)
    count = replicas["patch"]["spec"]["replicas"] if replicas["patch"] else count
    assert resources["patched_replicas"] == count
    return count, patched(resources)["requests"] if resources["patch"] else requests


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("count", "size", "demand", "peak"),
    [(10, "1", daily(1, 1), 1), (2, "250m", daily(1, 3), 3), (12, "2", daily(2, 6), 6)],
    ids=["too many", "too few", "too large"],
)
def test_following_the_advice_leaves_enough_and_settles(strategy, count, size, demand, peak):
    states = [(count, {"cpu": size, "memory": "1Gi"})]
    while len(states) < 2 or states[-1] != states[-2]:
        states.append(applied(*states[-1], demand, **strategy))
        count, requests = states[-1]
        assert peak <= count * quantities.parse(requests["cpu"]) <= 4 * peak
        assert quantities.parse(requests["memory"]) >= 200 * MIB and len(states) <= 8


def test_a_cap_on_requests_keeps_more_pods():
    count, requests = applied(10, {"cpu": "1", "memory": "1Gi"}, daily(2, 2), [vpa({"maxAllowed": {"cpu": "300m"}})])
    assert (count, requests["cpu"]) == (8, "300m")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_under_an_hpa_no_patch_moves_the_count(strategy):
    replicas, resources, app = sized([*cart(4), hpa(50), *load(4)], **strategy)
    assert (replicas["target"], replicas["live_target"], replicas["patch"], replicas["autoscaler"]) == (
        4,
        4,
        None,
        "cart",
    )
    assert patched(resources)["requests"]["cpu"] == "1"
    if "resources" not in strategy:
        assert (cpu(app), app["capped_by"]) == (1000, "HPA") and "HPA scales on it" in resources["reason"]


@pytest.mark.parametrize("spec", [{"targetCPUUtilizationPercentage": 50}, {}])
def test_old_and_default_hpas_hold_cpu_too(spec):
    autoscaler = hpa()
    autoscaler["spec"] = {"scaleTargetRef": autoscaler["spec"]["scaleTargetRef"], "maxReplicas": 9} | spec
    assert cpu(sized([*cart(4), autoscaler, *load(4)])[2]) == 1000


def eventful(seed):
    """Two workloads with gaps, restarts, a kill, a deletion and mixed sample rates."""
    rng = np.random.default_rng(seed)
    objects = [
        *cart(3, [container(cpu="200m"), container("log", "50m", "64Mi")]),
        *at(START + HOUR, *deployment("till")),
    ]
    events = [*objects, *at(START, node("n1")), *deleted(START + 20 * HOUR, objects[3])]
    events += [restarted(objects[1], START + int(rng.integers(2, 30)) * HOUR, ready_after=400, killed_after=HOUR)]
    for name, part, step in (
        ("cart-0", "app", STEP),
        ("cart-1", "app", STEP),
        ("cart-0", "log", 3 * STEP),
        ("till-0", "app", STEP),
    ):
        for start in range(START, START + 33 * HOUR, HOUR):
            level = daily(0.2, 2)(np.array(start)) * rng.uniform(0.5, 1.5, HOUR // step)
            if rng.random() > 0.1:
                events.append(usage(name, 60, level, level * GIB, start + 7, step, part))
    return [*events, usage("till-0", int(rng.integers(1, 30)), 3, GIB, START + 33 * HOUR, MINUTE)]


@pytest.mark.parametrize(("seed", "settings"), [(1, {}), (2, {"history": {"days": 1}}), (3, CRANE | VPA)])
def test_the_last_word_is_the_same_by_any_route(seed, settings):
    events = eventful(seed)
    kinds = ("replicas", "resources")
    expected = {m["id"]: m for m in advise(events, **settings) if m["type"] in kinds}
    assert len(expected) == 4 and expected["resources/default/shop/Deployment/cart"]["patch"]
    assert {key: m for key, m in latest(advise_all(events, **settings)).items() if m["type"] in kinds} == expected

    rng, engine, found = random.Random(seed), None, {}
    shuffled = events if "history" in settings else rng.sample(events + events[::5], len(events + events[::5]))
    for number, event in enumerate(
        sorted(shuffled, key=lambda e: np.min(e["time"])) if "history" in settings else shuffled, 1
    ):
        engine = fed([event], engine, **settings)
        found |= engine.advise(settled=number == len(shuffled) or rng.random() < 0.3)
    assert {key: m.model_dump(mode="json") for kind in kinds for key, m in found[kind].items()} == expected


@pytest.mark.parametrize("strategy", [{}, CRANE | VPA])
@pytest.mark.parametrize(
    ("containers", "spec", "amounts"),
    [
        ([], {}, (1, GIB)),
        ([container(cpu="0", memory="0", limits={"cpu": "0"})], {}, (0, 0)),
        ([container(cpu="1m", memory="1", limits={"memory": "8E"})], {"replicas": 2**31}, (60_000, 1e15)),
        ([container(), container()], {"replicas": -1}, (None, GIB)),
        ([container(limits={"cpu": "1m"})], {"replicas": None}, (0, None)),
    ],
)
def test_odd_objects_and_samples_crash_nothing(strategy, containers, spec, amounts):
    workload = cart()[0]
    workload["spec"] |= spec | {"template": {"spec": {"containers": containers}}}
    events = [workload, *at(START, node("n1", "0", "0")), *load(1, 1.5, *amounts, workload="Deployment/cart")]
    for more in ([], [hpa(0, 5, 0)]):
        replicas, resources, _ = sized(events + more, **strategy)
        assert replicas["reason"] and resources["reason"]


def test_a_deleted_workload_is_withdrawn_under_its_one_key():
    objects = cart(2)
    messages = advise_all([*objects, *load(2, 0.1), *deleted(START + DAY, *objects)], "replicas")
    assert len({m["id"] for m in messages}) == 1 and messages[-1]["withdrawn"]


def test_no_change_is_backdated_into_a_gap():
    """The models are fitted anew at midnight, while `cart` is silent and another workload keeps the clock going."""
    gap = (2 * DAY - HOUR, 2 * DAY + HOUR)
    samples = [
        *load(1, gap[0] / DAY, between(DAY + 19 * HOUR, DAY + 21 * HOUR, 3, 1)),
        *load(1, 0.1, 1, start=START + gap[1]),
    ]
    messages = advise_all([*cart(), *samples, usage("other", 50 * 60, 1, step=STEP)])
    for kind in ("replicas", "resources"):
        times = [m["time"] for m in messages if m["type"] == kind]
        assert len(set(times[:-1])) == len(times) - 1


def test_a_large_clusters_spread_out_work_ends_in_the_same_answers(monkeypatch):
    events = eventful(4)
    expected = {m["id"]: m for m in advise(events) if m["type"] in ("replicas", "resources")}
    for name, value in (("_LARGE", 0), ("_MOST_ANSWERS", 1), ("_MOST_FITS", 1), ("_LARGE_SWEEP_SECONDS", 8 * MINUTE)):
        monkeypatch.setattr(advisor, name, value)
    messages = advise_all(events)
    assert {key: latest(messages)[key] for key in expected} == expected
    assert len({m["live_target"] for m in messages[:-10] if m["id"] == "replicas/default/shop/Deployment/cart"}) > 5


def test_a_rule_that_comes_or_goes_takes_effect_at_once():
    cap, namespace = vpa({"maxAllowed": {"cpu": "300m"}}), manifest("Namespace", "shop", None)
    ignored = namespace | {"metadata": namespace["metadata"] | {"annotations": {"kubetide.io/ignore": "true"}}}
    engine, time, found = fed([*cart(), *load()]), START + 2 * DAY, []
    changes = [
        at(time, namespace),
        at(time + 1, cap),
        deleted(time + 2, cap),
        at(time + 3, limit_range(min={"cpu": "2"})),
    ]
    for events in [*changes, at(time + 4, ignored), at(time + 5, namespace)]:
        section = fed(events, engine).advise(settled=False)["resources"]
        found.append([message.containers[0].target.cpu_millicores for message in section.values()])
    assert found == [[550], [300], [550], [2000], [], [2000]]


@pytest.mark.parametrize(("used", "expected"), [(0.7, "1"), (0.2, "220m")])
def test_the_live_counts_margin_is_not_taken_for_slack(used, expected):
    follower = hpa()
    follower["spec"]["metrics"] = [{"type": "External"}]
    assert patched(sized([*cart(4), follower, *load(4, cpu=used)])[1])["requests"]["cpu"] == expected


@pytest.mark.parametrize(
    ("used", "caps", "expected"),
    [(0.045, [], (2, "50m")), (0.45, [], (4, "250m")), (0.045, [vpa({"maxAllowed": {"cpu": "20m"}})], (5, "20m"))],
)
def test_tiny_pods_grow_before_they_multiply(used, caps, expected):
    count, requests = applied(2, {"cpu": "5m", "memory": "216Mi"}, daily(2 * used, 2 * used), caps)
    assert (count, requests["cpu"]) == expected


@pytest.mark.parametrize(("count", "expected"), [(1, (1, "volume claim", 2200)), (2, (5, None, None))])
def test_a_lone_pod_with_a_claim_gets_no_second_one(count, expected):
    volumes = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    replicas, _, app = sized([*cart(count, [container(memory="216Mi")], spec=volumes), *load(count, cpu=2)])
    assert (replicas["target"], replicas["capped_by"], app["patched"] and cpu(app, "patched")) == expected
