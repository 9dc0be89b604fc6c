import numpy as np
import pytest
from pytest import approx

from tests.alerts.history import firing, turns
from tests.builders import GIB, HOUR, MIB, MINUTE, START, at, container, deleted, deployment, stamp, usage

LIMITED = [container(limits={"memory": "1Gi"})]
CART = deployment("cart", 3, containers=LIMITED)


def shaped(*points):
    """Memory through (hours, MiB) points."""
    return lambda time: np.interp((time - START) / HOUR, *zip(*points, strict=True)) * MIB


def killed(number, minute, restarts=1):
    item = deployment("cart", 3, containers=LIMITED)[1 + number]
    run = {"terminated": {"reason": "OOMKilled", "finishedAt": stamp(START + minute * MINUTE)}}
    item["status"]["containerStatuses"][0] |= {"restartCount": restarts, "lastState": run}
    return at(START + minute * MINUTE, item) + at(START + (minute + 1) * MINUTE, item)


def test_kills_of_many_pods_are_one_alert_that_escalates_and_resolves():
    kills = killed(0, 10) + killed(1, 20) + killed(2, 30)
    events = [*at(START, *CART), *kills, usage("cart-0", 120, cpu=0.1, step=300)]
    expected = [(10, "warning", "cart"), (30, "critical", "cart"), (90, "resolved", "cart")]
    assert turns(events, "oom_kills") == expected
    (alert,) = firing(at(START, *CART) + kills, "oom_kills")
    assert alert["id"] == "alert/default/oom_kills/shop/Deployment/cart" and alert["values"]["kills"] == 3
    assert "raise the limit of 1Gi" in alert["reason"]


def test_thresholds_and_severities_are_settings():
    events = at(START, *CART) + killed(0, 10) + killed(0, 20, restarts=2)
    assert turns(events, "oom_kills", alerts={"oom_kills": {"min_kills": 2, "severity": "info"}}) == [
        (20, "info", "cart")
    ]
    for rule, severity in (({"urgent_kills": 2}, "critical"), ({"urgent_kills": 2, "window_minutes": 5}, "warning")):
        assert firing(events, "oom_kills", alerts={"oom_kills": rule})[0]["severity"] == severity
    assert not firing(events, "oom_kills", alerts={"oom_kills": {"enabled": False}})


def test_a_deleted_workload_resolves_its_alert_and_an_ignored_one_has_none():
    events = at(START, *CART) + killed(0, 10)
    assert turns(events + deleted(START + 15 * MINUTE, *CART), "oom_kills")[1:] == [(15, "resolved", "cart")]
    ignored = CART[0] | {"metadata": CART[0]["metadata"] | {"annotations": {"kubetide.io/ignore": "true"}}}
    assert not firing(events + at(START + 1, ignored), "oom_kills")


@pytest.mark.parametrize(("hours", "step"), [(1, 60), (3, 300), (8, 900), (30, 300)])
def test_a_leak_is_one_alert_with_the_time_left(hours, step):
    leak = shaped((0, 424), (hours, 824))
    samples = [usage(f"cart-{number}", hours * 60 + 1, memory=leak, step=step) for number in range(3)]
    (alert,) = firing(at(START, *CART) + samples, "memory_growth")
    assert alert["values"]["seconds_left"] == approx(hours / 2 * HOUR, rel=0.1)
    assert alert["severity"] == ("critical" if hours <= 3 else "warning") and "limit of 1Gi in about" in alert["reason"]


def test_a_noisy_leak_fires_once_escalates_once_and_resolves_at_the_restart():
    leak, noise = shaped((0, 300), (2, 300), (10, 1000), (10.01, 300)), np.random.default_rng(0).normal(0, 8 * MIB, 132)
    events = [*at(START, *CART), usage("cart-0", 660, memory=lambda time: leak(time) + noise, step=300)]
    minutes, states, _ = zip(*turns(events, "memory_growth"), strict=True)
    assert states == ("warning", "critical", "resolved")
    assert minutes == approx((250, 490, 610), abs=35)


def test_a_burst_near_the_end_of_a_leak_pages_once():
    leak = shaped((0, 300), (7, 750), (7.05, 920), (7.15, 920), (7.2, 763), (11, 1007))
    events = [*at(START, *CART), usage("cart-0", 660, memory=leak, step=300)]
    assert [state for _, state, _ in turns(events, "memory_growth")] == ["warning", "critical"]


def test_a_leak_that_stalls_and_catches_up_keeps_its_alert():
    leak = shaped((0, 300), (7, 510), (10, 510), (10.1, 600), (16, 780))
    events = [*at(START, *CART), usage("cart-0", 960, memory=leak, step=300)]
    assert [state for _, state, _ in turns(events, "memory_growth")] == ["warning"]


@pytest.mark.parametrize(
    ("rule", "severities"),
    [({}, ["warning"]), ({"horizon_hours": 3}, []), ({"urgent_hours": 5, "urgent_severity": "info"}, ["info"])],
)
def test_the_horizon_and_the_urgency_are_settings(rule, severities):
    events = [*at(START, *CART), usage("cart-0", 481, memory=shaped((0, 424), (8, 824)), step=900)]
    assert [each["severity"] for each in firing(events, "memory_growth", alerts={"memory_growth": rule})] == severities


@pytest.mark.parametrize(
    "memory",
    [
        pytest.param(shaped((0, 980), (1, 980)), id="flat near the limit"),
        pytest.param(shaped((2, 400), (2.1, 900)), id="a step"),
        pytest.param(shaped((0, 200), (0.2, 700), (0.5, 850), (1, 900)), id="a warm-up"),
        pytest.param(shaped((0, 100), (6, 130)), id="far from the limit"),
        pytest.param(shaped((0, 900), (2, 900), (2.1, 400), (6, 880)), id="back to a known level"),
    ],
)
def test_what_is_no_leak_stays_quiet(memory):
    assert not turns([*at(START, *CART), usage("cart-0", 360, memory=memory, step=300)], "memory_growth")


def test_the_limit_is_the_pods_else_the_templates():
    leak = usage("cart-0", 120, memory=shaped((0, 400), (2, 800)), workload="Deployment/cart")
    assert firing([*at(START, CART[0]), leak], "memory_growth")[0]["values"]["limit_bytes"] == GIB
    assert not firing([*at(START, CART[0], *deployment("cart")[1:]), leak], "memory_growth")


@pytest.mark.parametrize("step_minutes", [30, 60])
def test_a_leak_holds_between_sparse_samples(step_minutes):
    leak = usage("cart-0", 12 * 60, memory=shaped((0, 300), (20, 900)), step=step_minutes * MINUTE)
    clock = usage("cart-1", 2 * 60, cpu=0.1, start=START + 10 * HOUR, step=5 * MINUTE)
    assert [turn[1] for turn in turns([*at(START, *CART), leak, clock], "memory_growth")] == ["warning"]
