"""Alerts on the feed itself."""

from streams.alerts.operation import rejected_input, silent
from streams.alerts.settings import AlertSettings
from tests.alerts.history import firing, turns
from tests.builders import MINUTE, START, at, pod, usage

SETTINGS = AlertSettings()


def test_usage_with_no_pod_objects_at_all_fires_at_once_and_names_the_fix():
    (alert,) = firing(
        [usage("a", 1, 0.1), usage("a", 1, 0.1, container="proxy"), usage("b", 1, 0.1)], "usage_without_owner"
    )
    assert alert["values"] == {"pods": 2, "containers": 3}
    assert all(
        words in alert["reason"] for words in ("2 pods", "shop/a", "Pod objects", "`objects` topic", "`workload`")
    )


def test_one_missing_pod_gets_time_to_be_listed():
    events = [*at(START, pod("known")), usage("late", 30, 0.1), *at(START + 20 * MINUTE, pod("late"))]
    assert turns(events, "usage_without_owner") == [(15, "warning", None), (20, "resolved", None)]


def test_ownerless_usage_that_stops_resolves_and_a_workload_field_is_an_owner():
    events = [usage("a", 1, 0.1), usage("b", 40, 0.1, workload="Deployment/b")]
    assert turns(events, "usage_without_owner") == [(0, "warning", None), (30, "resolved", None)]


def test_silence_fires_after_its_duration_and_then_says_the_same():
    before, first, later = (silent("prod", START, START + minutes * MINUTE, SETTINGS) for minutes in (14, 15, 600))
    assert before is None and first == later
    assert (first.id, first.severity) == ("alert/prod/cluster_silent", "critical")


def test_rejections_fire_at_once_and_resolve_after_a_quiet_time():
    now, later = (rejected_input("prod", 1200, "`cpu` is no quantity.", START, START + s, SETTINGS) for s in (0, 900))
    assert "1,200" in now.reason and "`cpu` is no quantity" in now.reason and later is None
