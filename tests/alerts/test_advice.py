"""Alerts that rest on the sizing and placement advice."""

import numpy as np

from streams.engine.engine import Engine
from streams.settings import Settings
from tests.alerts.history import firing, turns
from tests.builders import DAY, GIB, HOUR, MINUTE, START, at, container, deleted, deployment, manifest, node, pod, usage
from tests.costs.bills import clock
from tests.harness import advise, replay

GROUP = {"name": "general", "allocatable": {"cpu": "4", "memory": "16Gi"}, "max_nodes": 1}


def autoscaler(most):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "cart"}, "maxReplicas": most}
    return manifest(
        "HorizontalPodAutoscaler", "cart", version="autoscaling/v1", spec=spec | {"targetCPUUtilizationPercentage": 50}
    )


def pending(count, cpu):
    return [pod(f"job-{i}", "Job/job", None, [container(cpu=cpu)], created=START) for i in range(count)]


def minutes(*numbers):
    return [event for number in numbers for event in clock(number / 60)]


def test_a_cap_under_the_need_fires_until_it_is_raised():
    def cap(size):
        spec = {"limits": [{"type": "Container", "max": {"memory": size}}]}
        return manifest("LimitRange", "caps", spec=spec)

    events = [*at(START, *deployment("cart"), cap("2Gi")), usage("cart-0", 90, 0.5, 3 * GIB, step=300)]
    (alert,) = firing(events, "requests_capped")
    assert "LimitRange" in alert["reason"] and "holds it to 2Gi" in alert["reason"]
    raised = events + at(START + HOUR, cap("8Gi"))
    assert turns(raised, "requests_capped") == [(30, "warning", "cart"), (60, "resolved", "cart")]


def test_an_autoscaler_at_its_maximum_is_one_alert():
    events = [*at(START, *deployment("cart", 2), autoscaler(2))]
    events += [usage(f"cart-{number}", 2 * 24 * 60, 1.5, GIB / 2, step=300) for number in range(2)]
    (alert,) = firing(events, "replicas_capped")
    assert alert["values"]["target"] == 2 and "HPA maxReplicas" in alert["reason"]
    assert not firing(events, "requests_capped") + firing(events, "replicas_short")


def test_a_stateful_set_that_keeps_its_count_has_no_bound_to_raise():
    controller = deployment("db", 1)[0] | {"kind": "StatefulSet"}
    events = [*at(START, controller, pod("db-0", "StatefulSet/db")), usage("db-0", 2 * 24 * 60, 3, GIB / 2, step=300)]
    assert advise(events, "replicas")[0]["capped_by"] == "StatefulSet"
    assert not firing(events, "replicas_capped")


def test_replicas_are_short_only_when_the_daily_peak_is_near():
    def until(hour):
        def cpu(time):
            return 0.2 + 3 * np.exp(-(((time % DAY / HOUR - 14) / 1.5) ** 2))

        samples = [usage(f"cart-{number}", (8 * 24 + hour) * 60, cpu, GIB / 2, step=300) for number in range(2)]
        return firing(at(START, *deployment("cart", 2)) + samples, "replicas_short")

    assert not until(4) + until(22)
    (alert,) = until(12)
    assert alert["values"]["current"] == 2 and alert["values"]["peak"] >= 7


def test_pods_that_fit_nowhere_are_one_alert_after_five_minutes():
    pods = pending(3, cpu="64")
    events = at(START, node("n1"), *pods) + minutes(4, 5, 6)
    (alert,) = firing(events, "pods_unschedulable", node_groups=[GROUP])
    assert alert["values"] == {"pods": 3} and not firing(events, "group_at_limit", node_groups=[GROUP])
    found = turns(events + deleted(START + 9 * MINUTE, *pods), "pods_unschedulable", node_groups=[GROUP])
    assert found == [(5, "warning", "job"), (9, "resolved", "job")]


def test_a_group_at_its_limit_is_one_alert_for_the_group():
    events = at(START, *pending(3, cpu="3")) + minutes(4, 5)
    assert turns(events, "group_at_limit", node_groups=[GROUP]) == [(5, "critical", None)]
    (alert,) = firing(events, "group_at_limit", node_groups=[GROUP])
    assert (alert["labels"]["group"], alert["values"]["nodes_short"]) == ("general", 2)
    assert not firing(events, "pods_unschedulable", node_groups=[GROUP])
    assert not firing(events, "group_at_limit", node_groups=[GROUP | {"max_nodes": 3}])


def test_a_plan_made_between_sweeps_is_not_missed():
    engine = Engine("default", Settings(node_groups=[GROUP]))
    engine.add(replay(at(START + HOUR, node("n1"))).recording.batches[0])
    engine.advise(settled=False)
    engine.add(replay(at(START + HOUR + 1, *pending(1, cpu="64"))).recording.batches[0])
    engine.plan()
    assert [alert.name for alert in engine.advise(settled=False)["alerts"].values()] == ["pods_unschedulable"]


def test_a_limit_is_timed_by_the_pods_that_it_holds_back():
    gates = {"schedulingGates": [{"name": "queue"}]}
    others = [pod("gated", node=None, spec=gates), pod("unjudged", node=None) | {"status": {"phase": "Pending"}}]
    events = at(START, *others, *pending(3, cpu="3")) + minutes(4, 5)
    assert turns(events, "group_at_limit", node_groups=[GROUP]) == [(5, "critical", None)]


def test_time_behind_a_scheduling_gate_is_no_wait():
    pods = pending(3, cpu="3")
    gated = [each | {"spec": each["spec"] | {"schedulingGates": [{"name": "queue"}]}} for each in pods]
    events = at(START, *gated) + at(START + HOUR, *pods) + minutes(64, 65)
    assert turns(events, "group_at_limit", node_groups=[GROUP]) == [(65, "critical", None)]
