"""Room that was needed lately is not given up, so that no scale-up has to undo a drain."""

import pytest

from tests.builders import HOUR, MINUTE, START, at, deleted, deployment, manifest
from tests.harness import advise, advise_all, latest
from tests.placement.scenes import app, drained, evictions, group, node, rules


def autoscaler(most=20):
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": most}
    return manifest("HorizontalPodAutoscaler", "web", version="autoscaling/v2", spec=spec)


def after_a_peak(hours, *more, spec=None):
    """Three nodes of 4 CPU ran nine pods of 1 CPU, and have run six for some hours."""
    nodes = [node(f"n{i}", labels={"pool": "web"}) for i in range(3)]
    _, *pods = deployment("web", 9, ("n0", "n1", "n2"), spec=spec)
    fall = START + 10 * MINUTE
    events = [*at(START, deployment("web", 6, spec=spec)[0], *nodes, *pods, *more), *deleted(fall, *pods[6:])]
    return events + at(fall + hours * HOUR, nodes[0])


def test_room_is_kept_for_an_autoscalers_recent_peak():
    messages = evictions(after_a_peak(23, autoscaler()))
    assert (drained(messages), set(rules(messages).values())) == ([], {"headroom"})
    assert "peak_hours" in messages["n0"]["reason"]


@pytest.mark.parametrize(
    ("hours", "more", "settings"),
    [(25, [autoscaler()], {}), (1, [], {}), (1, [autoscaler(most=6)], {}), (1, [autoscaler()], {"peak_hours": 0})],
    ids=["the peak is old", "a person lowered the count", "the maximum was lowered", "it is turned off"],
)
def test_no_room_is_kept_for_pods_that_will_not_be_back(hours, more, settings):
    events = after_a_peak(hours, *more)
    assert len(drained(evictions(events, evictions=settings))) == 1
    assert list(latest(advise_all(events, "eviction", evictions=settings)).values()) == advise(
        events, "eviction", evictions=settings
    )


def test_room_that_the_pods_cannot_use_neither_counts_nor_is_kept():
    events = after_a_peak(1, autoscaler(), node("other", "16"), spec={"nodeSelector": {"pool": "web"}})
    assert drained(evictions(events)) == ["other"]


@pytest.mark.parametrize(("cpu", "replaced"), [("8", False), ("12", True)])
def test_a_replacement_keeps_the_room_too(cpu, replaced):
    groups = [group("web", price=0.2, max_nodes=3), group("large", cpu, "48Gi", price=0.35)]
    assert bool(advise(after_a_peak(1, autoscaler()), "replacement", node_groups=groups)) == replaced


@pytest.mark.parametrize(("hours", "replaced"), [(1, False), (25, True)])
def test_pods_that_come_and_go_are_not_moved_for_a_slight_saving(hours, replaced):
    groups = [group("web", price=0.2), group("cheaper", price=0.17)]
    assert bool(advise(after_a_peak(hours, autoscaler()), "replacement", node_groups=groups)) == replaced


def test_cores_with_no_memory_beside_them_are_no_headroom():
    """The one pod of this node fills its memory, so its free cores are not worth keeping."""
    stranded = [node("lean", "16", "1Gi"), *app("batch", ["lean"], "100m", "1Gi")]
    assert drained(evictions(after_a_peak(1, autoscaler(), *stranded))) == ["lean"]


@pytest.mark.parametrize(("hours", "gone"), [(1, 0), (26, 1)])
def test_a_cluster_that_has_just_needed_a_node_is_not_packed_full_again(hours, gone):
    old, added = [node("n0"), node("n1")], node("n2", created=START + MINUTE)
    events = [*at(START, *old), *at(START + MINUTE, added, *app("web", ["n0", "n1", "n2"] * 2 + ["n0", "n1"]))]
    assert len(drained(evictions(events + at(START + hours * HOUR, added)))) == gone


@pytest.mark.parametrize(("hours", "replaced"), [(1, False), (26, True)])
def test_a_new_node_is_not_replaced_at_once(hours, replaced):
    groups = [group("dear", price=0.4), group("cheap", price=0.2)]
    added = node("n1", labels={"pool": "dear"}, created=START + MINUTE)
    events = [*at(START, manifest("Namespace", "shop", None)), *at(START + MINUTE, added, *app("web", ["n1"]))]
    assert bool(advise(events + at(START + hours * HOUR, added), "replacement", node_groups=groups)) == replaced
