"""The default planner: drains, what blocks them, and replacements."""

import pytest

from tests.builders import HOUR, MINUTE, START, at, deployment, manifest, usage
from tests.harness import advise, advise_all
from tests.placement.scenes import (
    HOST,
    ZONE,
    annotated,
    app,
    avoids,
    bought,
    budget,
    daemon_set,
    drained,
    evictions,
    group,
    joins,
    mounts,
    node,
    pending,
    rules,
    scale_up,
    spread,
    taint,
    volume,
)

AUTOSCALER = "cluster-autoscaler.kubernetes.io/"
SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def home(name="home", cpu="16", **options):
    """A node that stays, and has room."""
    return [node(name, cpu, "64Gi", **options), *app(f"anchor-{name}", [name], "9", kind=None)]


def test_two_nodes_that_are_80_percent_full_stay():
    assert evictions([node("n1"), node("n2"), *app("web", ["n1", "n2"], "3200m")]) == {}


def test_the_node_that_is_left_is_no_candidate():
    assert list(evictions([node("n1"), node("n2"), *app("web", ["n1"])])) == ["n2"]


def test_a_drain_names_destinations_and_the_saving():
    objects = [*home(), node("n1", labels={"pool": "general"}), *app("web", ["n1", "home"])]
    objects += daemon_set("logs", "100m", ["n1", "home"])
    message = evictions(objects, node_groups=[group(price=0.25)])["n1"]
    assert (message["saving_per_hour"], message["group"], message["blocked_by"]) == (0.25, "general", None)
    assert message["pods"] == [
        {"namespace": "shop", "name": "web-0", "destination": "home", "step": 1, "only_replica": False}
    ]


@pytest.mark.parametrize(
    ("destination", "spec", "rule"),
    [
        (home(taints=[taint()]), {}, "taint"),
        (home(cpu="9"), {}, "no-room"),
        (home(pods=1), {}, "no-room"),
        (home(), {"nodeSelector": {"disk": "ssd"}}, "node-affinity"),
        (home(), {"affinity": avoids("anchor-home")}, "anti-affinity"),
        (home() + app("shy", ["home"], kind=None, affinity=avoids("web")), {}, "anti-affinity"),
        (home(), {"affinity": joins("absent")}, "pod-affinity"),
        (home(zone="b") + volume("disk", "a"), {"volumes": mounts("disk")}, "volume-zone"),
        (home(), {"volumes": mounts("disk")}, "unknown-volume"),
        (home() + volume("d") + app("twin", ["home"], volumes=mounts("d")), {"volumes": mounts("d")}, "shared-volume"),
        (
            home(zone="b") + app("web", ["home"] * 2)[1:],
            {"topologySpreadConstraints": spread("web")},
            "topology-spread",
        ),
        (home(), {"resourceClaims": [{"name": "gpu"}]}, "resource-claim"),
    ],
)
def test_a_pod_without_a_destination_blocks_its_node_by_name(destination, spec, rule):
    messages = evictions([*destination, node("n1", zone="a"), *app("web", ["n1"], **spec)])
    assert (drained(messages), messages["n1"]["blocked_by"]) == ([], {"rule": rule, "pod": "shop/web-0"})
    assert messages["n1"]["saving_per_hour"] > 0
    assert messages["n1"]["pods"] == []


def test_an_idle_tainted_node_goes_and_is_still_named():
    messages = evictions([node("idle", taints=[taint()]), node("n1"), *app("web", ["n1"], "3")])
    assert (drained(messages), rules(messages)) == (["idle"], {"n1": "taint"})


def test_nodes_that_are_merely_reported_late_are_not_new():
    nodes = [node("n1"), node("n2")]
    for each in nodes:
        del each["metadata"]["creationTimestamp"]
    events = [*at(START, nodes[0], *app("web", ["n1"])), *at(START + HOUR, nodes[1])]
    assert drained(evictions(events)) == ["n2"]


def test_a_tainted_node_that_the_pod_never_selects_is_not_blamed():
    objects = [*home(taints=[taint()]), *home("full", "9", labels={"pool": "a"}), node("n1", labels={"pool": "a"})]
    assert rules(evictions(objects + app("web", ["n1"], nodeSelector={"pool": "a"})))["n1"] == "no-room"


def test_attached_volumes_are_limited():
    objects = [*home(), node("n1"), *volume("a"), *volume("b")]
    objects[0]["status"]["allocatable"]["attachable-volumes-azure-disk"] = "1"
    objects += app("one", ["n1"], volumes=mounts("a"))
    assert drained(evictions(objects)) == ["n1"]
    assert drained(evictions(objects + app("two", ["n1"], volumes=mounts("b")))) == []


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"kind": None}, "no-controller"),
        ({"kind": "Workflow"}, "unknown-controller"),
        ({"kind": "Workflow", "annotations": {f"{AUTOSCALER}safe-to-evict": "true"}}, None),
        ({"annotations": {f"{AUTOSCALER}safe-to-evict": "false"}}, "safe-to-evict"),
        ({"annotations": {f"{AUTOSCALER}safe-to-evict": "on-completion"}}, "safe-to-evict"),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, "do-not-disrupt"),
        ({"annotations": {"karpenter.sh/do-not-evict": "true"}}, "do-not-disrupt"),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "30h"}}, "do-not-disrupt"),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "23h30m"}}, None),
        ({"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}}, "prefer-no-eviction"),
        ({"annotations": {"kubetide.io/ignore": "true"}}, "ignored"),
        ({"volumes": SCRATCH}, "local-storage"),
        ({"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]}, "local-storage"),
        ({"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]}, None),
        ({"volumes": SCRATCH, "annotations": {f"{AUTOSCALER}safe-to-evict-local-volumes": "a,scratch"}}, None),
        ({"volumes": SCRATCH, "annotations": {f"{AUTOSCALER}safe-to-evict": "true"}}, None),
        ({"kind": "Node", "volumes": SCRATCH}, None),
        ({"namespace": "kube-system"}, None),
    ],
)
def test_pods_that_may_not_move(options, rule):
    blocker = evictions([*home(), node("n1"), *app("web", ["n1"], **options)])["n1"]["blocked_by"]
    assert blocker == (rule and {"rule": rule, "pod": "shop/web-0"})


def test_a_hold_that_ends_with_age_ends_without_a_new_object():
    pods = app("job", ["n1"], annotations={"karpenter.sh/do-not-disrupt": "25h"})
    events = [*at(START, *home(), node("n1"), *pods), usage("job-0", 70, cpu=0.1, step=10 * MINUTE)]
    first, *_, last = advise_all(events, "eviction")
    assert (first["blocked_by"]["rule"], last["blocked_by"]) == ("do-not-disrupt", None)


def test_nodes_that_may_not_go():
    nodes = [node(name) for name in ("plain", "disabled", "karpenter", "ignored", "down")]
    annotated(nodes[1], {f"{AUTOSCALER}scale-down-disabled": "true"})
    annotated(nodes[2], {"karpenter.sh/do-not-disrupt": "true"})
    annotated(nodes[3], {"kubetide.io/ignore": "true"})
    nodes[4]["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    nodes += [node("master", labels={"node-role.kubernetes.io/control-plane": ""})]
    nodes += [node("fargate", labels={"eks.amazonaws.com/compute-type": "fargate"})]
    messages = evictions([node("home"), *app("full", ["home"], "4", nodeSelector={HOST: "home"}), *nodes])
    assert drained(messages) == ["plain"]
    del messages["home"]
    assert rules(messages) == {"disabled": "scale-down-disabled", "karpenter": "do-not-disrupt", "down": "not-ready"}


def test_a_node_that_has_just_been_added_gets_time_to_fill():
    events = [*at(START, *home()), *at(START + HOUR, node("n1", created=START + HOUR))]
    assert evictions(events) == {}
    assert drained(evictions([*events, *at(START + 2 * HOUR, *home())])) == ["n1"]


def test_a_singleton_under_a_full_budget_stays_and_replicas_move_one_at_a_time():
    objects = [*home(), node("n1"), node("n2"), *app("db", ["n1"]), budget("db", 0), *app("web", ["n2"] * 3)]
    messages = evictions(objects)
    assert messages["n1"]["blocked_by"] == {"rule": "disruption-budget", "pod": "shop/db-0"}
    assert [(move["step"], move["only_replica"]) for move in messages["n2"]["pods"]] == [(n, False) for n in (1, 2, 3)]


def test_steps_count_across_nodes_and_a_lone_replica_is_flagged():
    messages = evictions([*home(), node("n1"), node("n2"), *app("web", ["n1", "n2"]), *app("cron", ["n1"])])
    moves = {move["name"]: (move["step"], move["only_replica"]) for m in messages.values() for move in m["pods"]}
    assert moves == {"web-0": (1, False), "web-1": (2, False), "cron-0": (1, True)}


@pytest.mark.parametrize(
    ("budgets", "count"),
    [
        ([budget("web", 2)], 2),
        ([budget("web", minAvailable=3)], 1),
        ([budget("web", minAvailable="60%")], 1),
        ([budget("web", maxUnavailable="30%")], 2),
        ([budget("web", maxUnavailable="some")], 0),
        ([budget("all", 1, selector={})], 1),
        ([budget("none", 0, selector=None)], 4),
        ([budget("web", 4), budget("again", 4, "web")], 0),
        ([budget("web", 4) | {"metadata": budget("web")["metadata"] | {"generation": 2}}], 0),
    ],
)
def test_budgets_hold_across_the_whole_plan(budgets, count):
    names = ["n1", "n2", "n3", "n4"]
    assert len(drained(evictions([*home(), *map(node, names), *app("web", names), *budgets]))) == count


def test_group_minimums_and_the_last_worker_stay():
    nodes = [node(f"n{i}", labels={"pool": "general"}) for i in range(5)]
    objects = [*nodes, node("master", labels={"node-role.kubernetes.io/master": ""}), *app("api", ["master"])]
    assert len(drained(evictions(objects))) == 4
    messages = evictions(objects, node_groups=[group(min_nodes=3)])
    assert (len(drained(messages)), set(rules(messages).values())) == (2, {"group-minimum"})


def test_the_dearer_and_the_cordoned_go_first():
    groups = [group("cheap", price=0.1), group("dear", price=0.9)]
    objects = [node("n1", labels={"pool": "cheap"}), node("n2", labels={"pool": "dear"}), *app("web", ["n1", "n2"])]
    assert drained(evictions(objects, node_groups=groups)) == ["n2"]
    objects[0]["spec"]["unschedulable"] = True
    assert drained(evictions(objects, node_groups=groups)) == ["n1"]


def test_pods_already_dealt_are_shuffled_to_free_one_more_node():
    """Gaps of 5 and 7 take pods of 4 and 3, 3 and 2 in only one way, and best fit does not find it."""
    objects = [*home("five", "14"), *home("seven", "16"), node("n1", "4"), node("n2", "8")]
    objects += app("four", ["n1"], "4") + app("three", ["n2", "n2"], "3") + app("two", ["n2"], "2")
    assert drained(evictions(objects)) == ["n1", "n2"]


def test_spread_pods_stay_in_their_zone():
    objects = [*home("ha", zone="a"), *home("hb", zone="b"), node("na", zone="a"), node("nb", zone="b")]
    messages = evictions(objects + app("web", ["na", "nb"] * 2, topologySpreadConstraints=spread("web", ZONE)))
    assert [{move["destination"] for move in messages[name]["pods"]} for name in ("na", "nb")] == [{"ha"}, {"hb"}]


@pytest.mark.parametrize(
    "waiting", [pending("new", 1, "7"), app("new", ["unknown"], "7"), pending("new", 1, "7", volumes=mounts("x"))]
)
def test_no_drain_takes_room_that_another_pod_will_need(waiting):
    objects = [*home(), node("n1"), *app("web", ["n1"])]
    assert (drained(evictions(objects)), drained(evictions(objects + waiting))) == (["n1"], [])


def test_no_node_goes_while_one_like_it_is_being_added():
    objects = [node("n1"), node("n2"), *app("web", ["n1", "n2"], "1500m"), *pending("big", 1, "3")]
    assert bought(scale_up(objects, group())) == {"general": 1}
    assert rules(evictions(objects, node_groups=[group()])) == {"n1": "pending-pods", "n2": "pending-pods"}
    assert len(drained(evictions(objects[:-1] + pending("giant", 1, "99")))) == 1


def test_nodes_alone_are_not_an_idle_cluster():
    assert evictions([node("n1"), node("n2"), manifest("Namespace", "shop", None)]) == {}


def test_nothing_goes_while_pods_are_missing_from_the_feed():
    nodes, (controller, *pods) = [node("n1"), node("n2"), node("n3")], deployment("web", 4, ["n1", "n2"])
    assert set(rules(evictions([*nodes, controller, pods[0]])).values()) == {"pods-unseen"}
    assert len(drained(evictions([*nodes, controller, *pods]))) == 2
    messages = evictions([*nodes, *app("web", ["n1", "n2"], "3"), *daemon_set("logs", "100m", ["n1", "n2"])])
    assert (drained(messages), rules(messages)["n3"]) == ([], "pods-unseen")


def test_1000_idle_nodes_stay_within_the_limit():
    names = [f"n{i:03}" for i in range(1000)]
    messages = evictions([*map(node, names), *daemon_set("logs", "100m", names)])
    assert len(messages) == len(drained(messages)) == 100


def replacements(objects, *groups, **settings):
    return advise(objects, "replacement", node_groups=groups, **settings)


def test_two_nodes_are_replaced_by_one_with_more_memory():
    objects = [node(name, "4", "8Gi", labels={"pool": "small"}) for name in ("n1", "n2")]
    objects += app("web", ["n1", "n2"], "1500m", "7Gi")
    groups = [group("small", "4", "8Gi", 0.15), group("roomy", "4", "16Gi", 0.17)]
    (message,) = replacements(objects, *groups)
    assert (message["remove"], message["saving_per_hour"]) == (["n1", "n2"], 0.13)
    assert message["add"] == [{"group": "roomy", "zone": None, "count": 1, "uncapped_count": 1}]
    assert [move["step"] for move in message["pods"]] == [1, 2]
    assert replacements([*objects, budget("web", 1)], *groups) == []
    assert replacements(objects, groups[0], groups[1] | {"max_nodes": 0}) == []
    assert replacements(objects, groups[0] | {"min_nodes": 1}, groups[1]) == []
    assert replacements(objects, *groups, evictions={"max_nodes": 1}) == []
    assert replacements(objects[:2] + app("web", ["n1", "n2"], "1500m", "7Gi", affinity=avoids("web")), *groups) == []


@pytest.mark.parametrize(
    ("other", "saving"),
    [
        (group("other", price=0.99), None),
        (group("other", price=0.8), 0.2),
        (group("other", "2", price=0.3), 0.4),
        (group("other", price=0.3, labels={"karpenter.sh/capacity-type": "spot"}), None),
        (group("other", price=0.3, labels={"kubernetes.io/arch": "arm64"}), None),
    ],
)
def test_a_replacement_must_be_worth_it_and_like_for_like(other, saving):
    objects = [node("n1", labels={"pool": "general", "kubernetes.io/arch": "amd64"}), *app("web", ["n1"] * 2, "1800m")]
    messages = replacements(objects, group(price=1), other)
    assert [message["saving_per_hour"] for message in messages] == ([saving] if saving else [])
    assert all("$" in message["reason"] and "2 pods to move" in message["reason"] for message in messages)
