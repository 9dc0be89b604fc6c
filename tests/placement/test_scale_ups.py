"""Pending pods: the nodes to add, and why some find none."""

from random import Random

import msgspec
import pydantic
import pytest

from streams.cluster.pods import PodSpec
from streams.placement.settings import NodeGroups
from tests.builders import MINUTE, START, at, container, manifest
from tests.harness import advise
from tests.placement.scenes import (
    GROUPS,
    HOST,
    ZONE,
    annotated,
    app,
    avoids,
    bought,
    daemon_set,
    group,
    joins,
    mounts,
    node,
    pending,
    random_cluster,
    scale_up,
    spread,
    taint,
    volume,
)

PORT = [container(cpu="200m", memory="1000Mi") | {"ports": [{"containerPort": 80, "hostPort": 5555}]}]
POOL = "cloud.google.com/gke-nodepool"


def refusals(message):
    return {entry["name"]: entry["rule"] for entry in message["unschedulable"]}


def test_effective_requests_follow_the_order_of_init_containers():
    init = [container("a", "500m"), container("b", "200m") | {"restartPolicy": "Always"}, container("c", "400m")]
    spec = {"initContainers": init, "containers": [container(cpu="300m")], "overhead": {"cpu": "50m"}}
    assert msgspec.convert(spec, PodSpec).effective_requests()["cpu"] == 650
    pods = pending("web", 1, **spec)
    assert [scale_up(pods, group(cpu=size))["pods_placed"] for size in ("649m", "650m")] == [0, 1]


@pytest.mark.parametrize(
    ("cpu", "memory", "pods", "limit", "nodes", "placed"),
    [
        ("1", "2000Mi", pending("a", 10, "350m", "1000Mi"), 1000, 5, 10),
        ("10", "20000Mi", pending("a", 20, "10m", "100Mi"), 1000, 2, 20),
        ("1", "5000Mi", pending("a", 8, containers=PORT), 1000, 8, 8),
        ("1", "5000Mi", pending("a", 20, "500m", "1000Mi"), 5, 5, 10),
        # Upstream places only the 10 large pods.
        ("1", "5000Mi", pending("a", 10, "50m", "1000Mi") + pending("b", 10, "500m", "1000Mi"), 5, 5, 17),
        ("1", "5000Mi", pending("a", 8, "20m", "100Mi", topologySpreadConstraints=spread("a", HOST, 2)), 1000, 4, 8),
        ("1", "5000Mi", pending("a", 8, "20m", "100Mi", topologySpreadConstraints=spread("a", ZONE, 2)), 1000, 1, 2),
    ],
)
def test_the_autoscalers_vectors(cpu, memory, pods, limit, nodes, placed):
    """Upstream's estimator never uses the old node, so here it is full."""
    old = [node("old", "100m", "100Mi", "jupiter"), *app("filler", ["old"], "100m", "100Mi")]
    message = scale_up(old + pods, group("g", cpu, memory, 1, 10, zones=["mars"], max_nodes=limit))
    assert (bought(message), message["pods_placed"]) == ({"g": nodes}, placed)
    assert message["options"] == [{"group": "g", "node_count": nodes, "pod_count": placed, "cost_per_hour": nodes}]


def test_daemon_sets_take_room_and_starting_nodes_count():
    objects = [*daemon_set("logs", "600m"), *pending("web", 10), *pending("big", 1, "3500m")]
    message = scale_up(objects, group())
    assert (bought(message), refusals(message)) == ({"general": 4}, {"big-0": "no-room"})
    assert "never fits" in message["unschedulable"][0]["reason"]
    starting = [
        node(f"n{i}", labels={"pool": "general"}, taints=[taint("node.kubernetes.io/not-ready")], created=START)
        for i in range(4)
    ]
    for each in starting:
        each["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    starting[0]["status"] = {}
    assert bought(scale_up(at(START + 14 * MINUTE, *objects, *starting), group())) == {}
    assert bought(scale_up(at(START + 16 * MINUTE, *objects, *starting), group())) == {"general": 4}


@pytest.mark.parametrize("seed", range(4))
def test_a_tight_plan_is_not_bought_twice_while_its_nodes_start(seed):
    objects = random_cluster(Random(seed), 0, GROUPS, waiting=150)
    sizes = {each["name"]: each for each in GROUPS}
    first = scale_up(objects, *GROUPS)
    for entry in first["placements"]:
        own = sizes[entry["group"]]
        objects.append(
            node(entry["node"], **own["allocatable"], zone=entry["zone"], labels=own["labels"], created=START)
        )
    assert scale_up(objects, *GROUPS)["cost_per_hour"] == 0


def test_only_the_daemon_sets_that_would_run_there_count():
    objects = [*daemon_set("gpu", "2", nodeSelector={"gpu": "yes"}), *pending("web", 4)]
    objects += daemon_set("linux", "1", nodeSelector={"kubernetes.io/os": "linux"})
    assert scale_up(objects, group(max_nodes=1))["pods_placed"] == 3


def test_a_mix_of_groups_beats_any_one():
    pods = pending("cpu", 4, "2", "1Gi") + pending("cache", 2, "1", "30Gi")
    message = scale_up(pods, group("compute", "8", "8Gi", 0.3), group("memory", "2", "64Gi", 0.35))
    assert bought(message) == {"compute": 1, "memory": 1}
    assert 0.6 <= message["lower_bound_per_hour"] <= message["cost_per_hour"] == 0.65
    assert [tuple(option.values()) for option in message["options"]] == [("compute", 1, 4, 0.3), ("memory", 5, 6, 1.75)]


def test_free_room_is_used_first():
    message = scale_up([node("n1"), *app("old", ["n1"]), *pending("web", 7)], group())
    assert [(entry["group"], len(entry["pods"])) for entry in message["placements"]] == [(None, 3), ("general", 4)]


def test_a_limit_counts_existing_nodes_and_favours_priority():
    objects = [node("n1", labels={"pool": "general"}), *app("old", ["n1"], "4")]
    objects += pending("batch", 8) + pending("urgent", 1, "4", priority=1000)
    message = scale_up(objects, group(max_nodes=2))
    assert message["nodes"] == [{"group": "general", "zone": None, "count": 1, "uncapped_count": 3}]
    assert message["groups_at_limit"] == [{"group": "general", "max_nodes": 2, "nodes_short": 2}]
    assert refusals(message) == {f"batch-{i}": "group-limit" for i in range(8)}


def test_a_full_group_spills_into_a_dearer_one():
    message = scale_up(pending("web", 12), group("cheap", max_nodes=1), group("dear", price=0.3))
    assert [(entry["group"], entry["count"], entry["uncapped_count"]) for entry in message["nodes"]] == [
        ("cheap", 1, 3),
        ("dear", 2, 2),
    ]


def test_groups_are_discovered_from_pool_labels():
    own = {"labels": {POOL: "gpu", "topology.gke.io/zone": "a"}, "zone": "a"}
    nodes = [node("n1", **own, taints=[taint(), taint("node.kubernetes.io/disk-pressure")]), node("n2")]
    objects = [*nodes, *app("old", ["n1", "n2"], "4"), *pending("shy", 1)]
    objects += pending("web", 5, tolerations=[{"key": "dedicated", "operator": "Exists"}], nodeSelector=own["labels"])
    message = scale_up(objects)
    assert (message["nodes"][0]["zone"], bought(message), refusals(message)) == ("a", {"gpu": 2}, {"shy-0": "taint"})
    assert scale_up(objects, {"name": "gpu", "max_nodes": 2, "price_per_hour": 7})["cost_per_hour"] == 7


def test_a_configured_group_does_not_swallow_a_pool_of_the_same_type():
    objects = [node("n1", labels={POOL: "old"}), *app("old", ["n1"], "4"), *pending("web", 1)]
    message = scale_up(objects, group(labels={"node.kubernetes.io/instance-type": "n1-standard-4"}))
    assert [option["group"] for option in message["options"]] == ["general", "old"]


@pytest.mark.parametrize(
    "groups",
    [[group(), group()], [group(min_nodes=3, max_nodes=2)], [group(cpu="four")], [group(allocatable={"cpu": 1})]],
)
def test_bad_groups_are_refused(groups):
    with pytest.raises(pydantic.ValidationError):
        pydantic.TypeAdapter(NodeGroups).validate_python(groups)


def test_a_pool_of_mixed_types_is_a_group_for_each():
    nodes = [node(f"n{cpu}", cpu, labels={"karpenter.sh/nodepool": "any"}, instance_type=f"m{cpu}") for cpu in "28"]
    assert bought(scale_up([*nodes, *app("old", ["n8"], "8"), *pending("web", 1, "6")])) == {"any/m8": 1}


@pytest.mark.parametrize(
    ("objects", "zones"),
    [
        (pending("web", 6, "2", topologySpreadConstraints=spread("web")), {"a": 1, "b": 1, "c": 1}),
        (pending("web", 5, affinity=avoids("web", ZONE)), {"a": 1, "b": 1, "c": 1}),
        (volume("disk", "b") + pending("db", 1, volumes=mounts("disk")), {"b": 1}),
        (pending("db", 1, "4", nodeSelector={ZONE: "c"}) + pending("web", 4, affinity=joins("db", ZONE)), {"c": 2}),
        (pending("web", 24), {"a": 2, "b": 2, "c": 2}),
    ],
)
def test_zones(objects, zones):
    old = [node(f"n{zone}", zone=zone) for zone in "abc"] + app("old", ["na", "nb", "nc"], "4")
    message = scale_up(old + objects, group(zones=["a", "b", "c"]))
    assert {entry["zone"]: entry["count"] for entry in message["nodes"]} == zones


def test_pods_that_must_share_a_node_get_one_large_enough():
    message = scale_up(pending("ring", 6, affinity=joins("ring")), group("small", "2", price=0.05), group("large", "8"))
    assert (bought(message), message["pods_placed"]) == ({"large": 1}, 6)


@pytest.mark.parametrize(
    ("spec", "rule"),
    [
        ({"resourceClaims": [{"name": "gpu"}]}, "resource-claim"),
        ({"schedulerName": "volcano"}, "other-scheduler"),
        ({"volumes": mounts("missing")}, "unknown-volume"),
        ({"volumes": mounts("fresh")}, "unbound-claim"),
        ({"volumes": [{"name": "scratch", "ephemeral": {}}]}, "inline-volume"),
        ({"volumes": [{"name": "old", "gcePersistentDisk": {"pdName": "x"}}]}, "inline-volume"),
        ({"nodeSelector": {"disk": "ssd"}}, "node-affinity"),
        ({"affinity": joins("absent")}, "pod-affinity"),
    ],
)
def test_what_keeps_a_pod_out_is_named(spec, rule):
    message = scale_up([manifest("PersistentVolumeClaim", "fresh"), *pending("web", 1, **spec)], group())
    assert (bought(message), refusals(message)) == ({}, {"web-0": rule})


def test_only_pods_that_the_scheduler_refused_are_demand():
    untried, nominated, deleted = pending("other", 3)
    untried["status"] = {"phase": "Pending"}
    nominated["status"]["nominatedNodeName"] = "n1"
    deleted["metadata"]["deletionTimestamp"] = "2026-01-05T00:00:00Z"
    objects = [node("n1", "1"), untried, nominated, deleted, *pending("spare", 1, priority=-11)]
    objects += pending("gated", 1, schedulingGates=[{"name": "wait"}]) + pending("agent", 1, kind="DaemonSet")
    objects += [annotated(manifest("Namespace", "lab", None), {"kubetide.io/ignore": "true"})]
    message = scale_up(objects + pending("toy", 1, namespace="lab"), group())
    assert (message["nodes"], message["unschedulable"], message["pods_placed"]) == ([], [], 0)
    assert message["reason"] == "No pod is waiting for a node, so none is needed."


def test_a_cluster_without_nodes_or_pending_pods_gets_no_message():
    assert advise(app("web", ["n1"]), "scale_up") == []


def test_a_long_list_of_refusals_is_cut_without_hiding_a_workload():
    message = scale_up(pending("flood", 700) + pending("zebra", 1))
    assert (len(message["unschedulable"]), message["unschedulable_count"]) == (500, 701)
    assert "zebra-0" in refusals(message)


@pytest.mark.parametrize("seed", range(4))
def test_plans_are_near_their_bound_and_overfill_nothing(seed):
    objects = random_cluster(Random(seed), 0, GROUPS, waiting=300)
    message = scale_up(objects, *GROUPS)
    assert message["pods_placed"] == 300
    assert message["lower_bound_per_hour"] <= message["cost_per_hour"] <= 1.04 * message["lower_bound_per_hour"]
    specs = {f"shop/{o['metadata']['name']}": o["spec"] for o in objects if o["kind"] == "Pod"}
    sizes = {each["name"]: int(each["allocatable"]["cpu"]) * 1000 for each in GROUPS}
    for entry in message["placements"]:
        cpus = [int(specs[name]["containers"][0]["resources"]["requests"]["cpu"][:-1]) for name in entry["pods"]]
        apart = [name.split("-")[0] for name in entry["pods"] if "affinity" in specs[name]]
        assert sum(cpus) <= sizes[entry["group"]]
        assert len(apart) == len(set(apart))
