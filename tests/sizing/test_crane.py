"""Crane's recommenders and forecaster, on the worked examples."""

import numpy as np
import pytest

from streams.sizing import crane, dsp
from streams.sizing.settings import CraneSettings
from tests.builders import DAY, GIB, MIB, MINUTE, START, container
from tests.harness import SHARED, needs_shared
from tests.sizing.scenes import CRANE, cart, daily, hpa, load, sized

ONE_TO_TWENTY = np.random.default_rng(0).permutation(np.repeat(np.arange(1.0, 21), 72))
BIG = [container(cpu="4", memory="2Gi")]


def with_crane(**keys):
    return {"replicas": {"strategy": "crane", "crane": keys}}


@pytest.mark.parametrize(
    ("count", "share", "expected"), [(10, 0.5, 5), (10, 0.999, 9.5), (20, 0.95, 19), (1, 0.5, 1), (5, 0.1, 1)]
)
def test_percentile(count, share, expected):
    assert crane.percentile(np.arange(1.0, count + 1), share) == expected


@pytest.mark.parametrize(
    ("memory", "keys", "expected"),
    [
        (100 * MIB, {}, 10),
        (12 * GIB, {}, 12),  # Crane itself says 10, since its memory never counts
        (12 * GIB, {"mem_target_utilization": 0.4}, 15),
        (100 * MIB, {"cpu_percentile": 0.5, "cpu_target_utilization": 0.25}, 10),
        (ONE_TO_TWENTY * GIB, {"mem_percentile": 0.6}, 12),
        (100 * MIB, {"cpu_target_utilization": 1}, 5),
        (100 * MIB, {"default_min_replicas": 14}, 14),
    ],
)
def test_the_count_is_the_larger_need(memory, keys, expected):
    replicas, _, _ = sized([*cart(1, BIG), *load(1, 1, ONE_TO_TWENTY, memory, MINUTE)], **with_crane(**keys))
    assert replicas["target"] == replicas["uncapped_target"] == expected
    assert replicas["patch"] == {"spec": {"replicas": expected}}


def test_bounds_part_the_target_from_the_uncapped_one():
    events = [*cart(1, BIG), *load(1, 1, ONE_TO_TWENTY, step=MINUTE)]
    for more, settings, expected in (
        ([hpa(most=6)], {}, (6, "HPA maxReplicas")),
        ([hpa(least=13)], {}, (13, "HPA minReplicas")),
        ([], {"sizing": {"max_replicas": 7}}, (7, "configured maximum")),
    ):
        replicas, _, _ = sized(events + more, **CRANE, **settings)
        assert (replicas["target"], replicas["capped_by"], replicas["uncapped_target"]) == (*expected, 10)


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"accepted_kinds": ["StatefulSet"]}, "accepted_kinds"),
        ({"workload_min_replicas": 3}, "under 3 replicas"),
        ({"creation_cooldown_seconds": 30 * DAY}, "just created"),
        ({"pod_min_ready_seconds": 30 * DAY}, "only 0 of 2"),
        ({"pod_available_ratio": 0.6}, "only 1 of 2"),
    ],
)
def test_the_filter(keys, why):
    events = [*cart(2), *load(2)]
    events[2]["status"]["conditions"][0]["status"] = "False"
    assert sized(events, **CRANE)[0]["target"]
    replicas, _, _ = sized(events, **with_crane(**keys))
    assert replicas["target"] is None and why in replicas["reason"]


def test_the_forecast_joins_the_pool():
    """It has a margin of 1%, which takes a need of exactly 20 over the edge."""
    square = lambda times: np.where((times - START) % DAY < DAY / 2, 2.0, 10.0)  # noqa: E731
    assert sized([*cart(), *load(1, 1, square)], **CRANE)[0]["target"] == 20
    assert sized([*cart(), *load(1, 4, square)], **CRANE)[0]["target"] > 20


def test_the_hpa_example():
    subject = type("Subject", (), {"autoscaler": None})
    pool = crane.Pool(19_000, 0, 20_000, 2, False, 1380)
    advice = crane.hpa(pool, 10, 4000, subject, CraneSettings())
    assert (advice.min_replicas, advice.cpu_utilization, advice.max_replicas) == (10, 35, 41)
    for keys in ({"min_cpu_usage_threshold": 21}, {"fluctuation_threshold": 2.1}, {"predictable": True}):
        assert crane.hpa(pool, 10, 4000, subject, CraneSettings(**keys)) is None


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"min_cpu_target_utilization": 50}, (50, 29)),
        ({"min_cpu_target_utilization": 10, "max_cpu_target_utilization": 25}, (25, 57)),
        ({"max_replicas_factor": 1}, (35, 14)),
    ],
)
def test_the_suggested_hpa_follows_its_settings(keys, expected):
    subject, pool = type("Subject", (), {"autoscaler": None}), crane.Pool(19_000, 0, 20_000, 2, False, 1380)
    advice = crane.hpa(pool, 10, 4000, subject, CraneSettings(**keys))
    assert (advice.cpu_utilization, advice.max_replicas) == expected


def test_an_hpa_is_suggested_with_no_threshold_set():
    events = [*cart(4), *load(4, 3, daily(0.1, 0.45)), hpa(resource="memory")]
    suggested = sized(events, **CRANE)[0]["suggested_hpa"]
    assert suggested == {"min_replicas": 4, "max_replicas": 10, "cpu_utilization": 58, "other_metrics": ["memory"]}
    assert sized(events, **with_crane(reference_hpa=False))[0]["suggested_hpa"]["other_metrics"] == []


def test_falling_short_weighs_more():
    actual = np.full(10, 10.0)
    assert dsp.error(actual * 1.1, actual) == pytest.approx(0.1)
    assert dsp.error(actual * 0.9, actual) == pytest.approx(0.47216, abs=1e-5)


def test_weak_slow_components_are_kept_whole():
    """Crane halves the weakest cosine, and gives 38.5."""
    angle = 2 * np.pi * np.arange(2880) / 1440
    series = 20 + sum(size * np.cos((cycles + 1) * angle) for cycles, size in enumerate((8, 6, 4, 1)))
    assert dsp.estimate(series, 1440, dsp.Estimator(3, 0.05, 0))[0] == pytest.approx(39)


def test_the_forecast_does_not_depend_on_units_or_chance():
    noise = np.random.default_rng(1).normal(0, 0.3, 3 * 1440)
    series = daily(2, 6)(START + np.arange(3 * 1440) * 60.0) + noise
    assert dsp.forecast(series * 1000) == pytest.approx(dsp.forecast(series) * 1000)
    assert dsp.forecast(5 + noise) is None
    series[2000:2100] = np.nan
    assert dsp.forecast(series) is None  # under two days follow the gap


@needs_shared
def test_the_period_of_cranes_own_trace():
    traces = np.load(SHARED / "data/usage/crane_2021.npz")
    line = list(traces["id"]).index("input2")
    series = traces["cpu"][line, : traces["length"][line]].astype(float)
    assert [dsp.period(series[-days * 1440 :]) for days in (14, 7)] == [10_080, 1440]
