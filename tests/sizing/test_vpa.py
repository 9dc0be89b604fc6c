"""The Vertical Pod Autoscaler's numbers, caps, updater and log line."""

import shlex
import subprocess
import sys

import numpy as np
import pytest

from streams.sizing import estimates
from streams.sizing.vpa import confidence
from streams.windows import histograms
from tests.builders import DAY, GIB, HOUR, MIB, MINUTE, START, at, container, node, usage
from tests.harness import KUBETIDE, SHARED, kubetide, needs_shared, write_events
from tests.sizing.scenes import VPA, cart, cpu, limit_range, load, memory, patched, restarted, sized, vpa

STEADY = usage("cart-0", 1441, 1.0, 1e9)
BOTH = pytest.mark.parametrize("strategy", [VPA, {}], ids=["vpa", "default"])


def test_weights_decay():
    weights = np.zeros((1, histograms.BUCKETS))
    weights[0, 1:5] = [value * 2.0**value for value in (1, 2, 3, 4)]
    edges = np.arange(histograms.BUCKETS, dtype=float)
    assert [histograms.percentile(edges, weights, share)[0] for share in (0.1, 0.11, 0.35)] == [3, 4, 5]


def test_steady_usage():
    _, _, app = sized([*cart(), STEADY], **VPA)
    assert [cpu(app, field) for field in ("lower_bound", "target", "upper_bound")] == [1165, 1168, 2336]
    assert memory(app) == 1_168_723_596
    assert app["history"] == {"since": "2026-01-05T00:00:00Z", "samples": 1441, "thin": False}


def test_percentiles_and_minimums_can_be_set():
    def advice(**keys):
        samples = usage("cart-0", 1441, np.resize([0.1, 1.0], 1441), 1e6)
        return sized([*cart(), samples], resources={"strategy": "vpa", "vpa": keys})[2]

    low = advice(target_percentile=0.3, lower_bound_percentile=0.2, upper_bound_percentile=0.4)
    assert [cpu(low, field) for field in ("lower_bound", "target", "upper_bound")] == [125, 126, 252]
    floored = advice(pod_min_cpu_millicores=2000, pod_min_memory_mib=64)
    assert (cpu(floored), memory(floored)) == (2000, 64 * MIB)


def test_confidence():
    assert confidence(0, 16 * MINUTE, 9) == 0.00625


def test_containers_share_the_pod_minimum():
    tiny = [usage("cart-0", 1441, 0.001, 1e6, container=name) for name in ("app", "log")]
    _, resources, _ = sized([*cart(1, [container(), container("log")]), *tiny], **VPA)
    assert [each["target"] for each in resources["containers"]] == [
        {"cpu_millicores": 12, "memory_bytes": 131_072_000}
    ] * 2


@pytest.mark.parametrize(("used", "bumped"), [(1000, 1200), (1, 101), (3000, 3600)])
def test_the_oom_bump(used, bumped):
    assert estimates.oom_bump(used * MIB) == bumped * MIB


@pytest.mark.parametrize(("peak", "bumped"), [(500, 1200), (3000, 3600)])
def test_a_kill_is_offered_as_the_days_peak_and_bumps_do_not_pile_up(peak, bumped):
    objects = cart(1, [container(memory="1000Mi")])
    kills = [restarted(objects[1], START + DAY + hour * HOUR, hour, killed_after=HOUR) for hour in range(1, 6)]
    _, _, app = sized([*objects, *kills, *load(memory=peak * MIB)], **VPA)
    assert 1.15 * bumped * MIB <= memory(app) <= 1.15 * 1.06 * bumped * MIB


def test_the_limit_keeps_its_proportion():
    events = [*cart(1, [container(cpu="1500m", limits={"cpu": "2"})]), STEADY, vpa({"maxAllowed": {"cpu": "1"}})]
    _, _, app = sized(events, **VPA)
    assert (cpu(app), cpu(app, "target_limits"), memory(app, "target_limits")) == (1000, 1333, None)


@BOTH
@pytest.mark.parametrize(
    ("rules", "expected", "cause"),
    [
        ([vpa({"maxAllowed": {"cpu": "700m"}})], 700, "VPA maxAllowed"),
        ([vpa({"minAllowed": {"cpu": "3"}})], 3000, "VPA minAllowed"),
        ([vpa({"minAllowed": {"cpu": "3"}, "maxAllowed": {"cpu": "2"}})], 2000, "VPA maxAllowed"),
        (
            [vpa({"maxAllowed": {"cpu": "100m"}}, {"containerName": "app", "minAllowed": {"cpu": "2"}})],
            2000,
            "VPA minAllowed",
        ),
        ([vpa({"controlledValues": "RequestsOnly"})], 1000, "limit"),
        ([limit_range(max={"cpu": "1500m"})], 750, "LimitRange"),
        ([limit_range(min={"cpu": "2"})], 2000, "LimitRange"),
        ([limit_range("Pod", max={"cpu": "1600m"})], 800, "LimitRange (pod)"),
        ([limit_range("Pod", min={"cpu": "2500m"})], 2500, "LimitRange (pod)"),
        (at(START, node("n1", cpu="900m")), 900, "largest node"),
    ],
)
def test_caps_hold_in_the_target_and_the_patch(strategy, rules, expected, cause):
    objects = cart(1, [container(cpu="500m", memory="2Gi", limits={"cpu": "1"})], {"max-replicas": "1"})
    _, resources, app = sized([*objects, *load(cpu=1), *rules], **strategy)
    assert (cpu(app), cpu(app, "patched"), app["capped_by"]) == (expected, expected, cause)
    assert 1100 <= cpu(app, "uncapped_target") <= 1168
    assert cpu(app, "lower_bound") <= expected <= cpu(app, "upper_bound")
    assert ("limits" in patched(resources)) == (cause != "limit")


@BOTH
def test_a_policy_can_leave_out_a_container_or_a_resource(strategy):
    assert sized([*cart(), *load(), vpa({"mode": "Off"})], **strategy)[2]["target"] is None
    _, resources, app = sized([*cart(), *load(), vpa({"controlledResources": ["memory"]})], **strategy)
    assert cpu(app) is None and memory(app) < GIB
    assert patched(resources)["requests"]["cpu"] == "1"


def test_a_missing_limit_takes_the_default_and_a_lone_limit_is_the_request():
    _, _, app = sized([*cart(), STEADY, limit_range(default={"cpu": "2"})], **VPA)
    assert cpu(app, "target_limits") == 2336
    _, _, app = sized([*cart(1, [container(cpu=None, limits={"cpu": "2"})]), STEADY], **VPA)
    assert cpu(app, "target_limits") == 1168


def test_the_updaters_priority():
    policy = {"cpu": "2", "memory": "20M"}
    events = [*cart(4, [container(cpu="4", memory="10M")]), *load(4), vpa({"minAllowed": policy, "maxAllowed": policy})]
    updates = sized(events, **VPA)[1]["updates"]
    assert [(each["priority"], each["growing"], each["cause"]) for each in updates] == [
        (1.5, True, "outside bounds")
    ] * 4
    assert [each["evict_now"] for each in updates] == [True, True, False, False]


def test_within_bounds_only_old_or_quickly_killed_pods_are_updated():
    end = START + DAY + HOUR
    objects = cart(3, [container(cpu="1500m", memory="2Gi")])
    for pod in objects[2:]:
        pod["status"]["startTime"] = "2026-01-05T23:00:00Z"
    killed = restarted(objects[3], end - HOUR, killed_after=MINUTE)
    events = [*objects, killed, *load(3, 25 / 24, 1, 1.5 * GIB), vpa({"controlledResources": ["cpu"]})]
    updates = sized(events, **VPA)[1]["updates"]
    assert [(each["pod"], each["cause"]) for each in updates] == [("cart-0", "long-lived"), ("cart-2", "quick OOM")]


def test_the_log_line_shows_both_halves(tmp_path):
    events = [*cart(), *load(cpu=0.001, memory=MIB), vpa({"minAllowed": {"cpu": "100m", "memory": "500Mi"}})]
    (tmp_path / "vpa.yaml").write_text("resources: {strategy: vpa}")
    done = kubetide("analyze", write_events(tmp_path / "in.jsonl", events), "--json", "--config", tmp_path / "vpa.yaml")
    (line,) = [line for line in done.stderr.splitlines() if "uncappedTarget" in line]
    assert "app: target: 524288k 100m; uncappedTarget: 262144k 25m;" in line
    assert "level=info" in line and "workload=shop/Deployment/cart" in line and "cluster=default" in line


@needs_shared
def test_parity_with_vpas_own_code():

    scorer = [sys.executable, "-B", SHARED / "tools/score_sizing.py", "--parity", "--sources", "google_2011_jobs"]
    done = subprocess.run([*scorer, "--kubetide", shlex.join(KUBETIDE)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
