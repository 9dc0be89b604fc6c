"""Spikes, shortages and node sizes, in the forms that differ most from the plain case."""

import pytest

from tests.builders import DAY, GIB, HOUR, MIB, MINUTE, START, at, container, manifest, node, pod, usage
from tests.harness import advise
from tests.sizing.scenes import VPA, between, cart, cpu, daily, load, memory, restarted, sized

FULL = {"cpu": "1", "memory": "1Gi"}


def with_spikes(days, starts, hours, cores):
    spikes = [between(start, start + hours * HOUR, cores, 0) for start in starts]
    return sized([*cart(), *load(1, days, lambda times: daily(1, 3.5)(times) + sum(s(times) for s in spikes))])[0]


@pytest.mark.parametrize(("hours", "cores"), [(1, 4), (3, 30), (5, 6)])
def test_a_lone_spike_does_not_set_the_weeks_count(hours, cores):
    replicas = with_spikes(14, [12 * DAY + 10 * HOUR], hours, cores)
    assert (replicas["target"], replicas["predictability"]["level"]) == (4, "cyclic")


@pytest.mark.parametrize(("days", "on"), [(14, [5, 12]), (9, [5])], ids=["weekly", "perhaps weekly"])
def test_a_spike_that_may_come_again_is_covered(days, on):
    assert with_spikes(days, [day * DAY + 10 * HOUR for day in on], 3, 4)["target"] >= 8


@pytest.mark.parametrize(("start", "end"), [(HOUR, 3 * HOUR), (5 * HOUR - 20 * MINUTE, 5 * HOUR)])
def test_a_shortage_at_any_time_of_the_first_day_raises_both_targets(start, end):
    replicas, _, app = sized([*cart(), usage("cart-0", 300, between(start, end, 3, 0.1), 100 * MIB)])
    assert (replicas["target"], cpu(app), memory(app)) == (4, 3300, GIB)


def test_use_pressed_against_the_limits_is_a_shortage():
    replicas, _, app = sized([*cart(1, [container(limits=FULL)]), usage("cart-0", 60, 0.99, 1020 * MIB)])
    assert replicas["target"] == 2 and cpu(app) > 1000 and memory(app) > GIB


@pytest.mark.parametrize("strategy", [{}, VPA], ids=["default", "vpa"])
def test_an_oom_kill_in_one_of_many_pods_lets_neither_patch_take_memory_away(strategy):
    objects = cart(20, [container(limits=FULL)])
    killed = restarted(objects[1], START + 2 * DAY - HOUR, killed_after=HOUR)
    replicas, _, app = sized([*objects, *load(20, cpu=0.1), killed], **strategy)
    assert replicas["target"] == replicas["live_target"] == 20 and memory(app, "patched") >= GIB


def test_an_oom_kill_of_unknown_size_gives_no_number():
    objects = cart(1, [container(memory=None)])
    assert sized([*objects, restarted(objects[1], START + HOUR, killed_after=HOUR)])[2]["target"] is None


def memory_targets(needs, objects, request="1Gi", **settings):
    """Of a pod on the node `n1`."""
    samples = [each for name, need in needs.items() for each in load(memory=need, container=name)]
    messages = advise(
        [*cart(1, [container(name, memory=request) for name in needs]), *samples, *at(START, *objects)], **settings
    )
    (found,) = (m for m in messages if m["type"] == "resources" and m["workload"]["name"] == "cart")
    return [memory(each) for each in found["containers"]]


def daemon_set(**spec):
    template = {"spec": {"containers": [container(cpu="100m")]} | spec}
    return manifest("DaemonSet", "logs", version="apps/v1", spec={"template": template})


@pytest.mark.parametrize(
    ("objects", "left"),
    [
        ([daemon_set()], 7),
        ([daemon_set(), pod("logs-0", "DaemonSet/logs")], 7),
        ([node("n2", memory="4Gi"), pod("logs-0", "DaemonSet/logs", "n2")], 7),
        ([daemon_set(nodeSelector={"gpu": "true"})], 8),
    ],
)
def test_a_daemon_set_takes_its_room_once_wherever_it_is_due(objects, left):
    assert memory_targets({"app": 12 * GIB}, [node("n1", memory="8Gi"), *objects]) == [left * GIB]


def test_a_hungry_container_does_not_starve_its_sidecar_to_fit_the_node():
    app, proxy = memory_targets({"app": 12 * GIB, "proxy": 150 * MIB}, [node("n1", memory="8Gi")])
    assert proxy > 150 * MIB and app + proxy == 8 * GIB


def test_a_pod_on_an_unknown_node_is_not_cut_to_fit_the_known_ones():
    assert memory_targets({"app": 12 * GIB}, [node("n2", memory="8Gi")], request="12Gi") == [12 * GIB]


@pytest.mark.parametrize("step", [15, MINUTE, 5 * MINUTE])
@pytest.mark.parametrize("minutes", [360, 385])
def test_replacing_pods_is_no_peak_in_demand(step, minutes):
    samples = [
        usage(f"cart-{age}-{i}", minutes, 0.5, MIB, START + age * minutes * MINUTE, step, workload="Deployment/cart")
        for age in range(8)
        for i in range(4)
    ]
    replicas, _, _ = sized([cart(4)[0], *samples])
    assert (replicas["target"], replicas["live_target"]) == (3, 3)
