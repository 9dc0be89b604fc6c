"""Drains and scale-ups that the scheduler would accept, and that would still do harm."""

import msgspec
import pytest

from streams.cluster.pods import Pod
from streams.settings import Settings
from tests.builders import GIB, HOUR, MINUTE, START, at, container, deleted, deployment, manifest, stamp, usage
from tests.harness import advise
from tests.placement import scenes
from tests.placement.scenes import HOST, app, bought, drained, evictions, group, mounts, node, pending, rules, volume

ARCH, OS = "kubernetes.io/arch", "kubernetes.io/os"
SPOT = {"karpenter.sh/capacity-type": "spot"}


def home(name="home", **options):
    """A node that stays, with 7 cores free."""
    return [node(name, "16", "64Gi", **options), *app(f"anchor-{name}", [name], "9", kind=None)]


def with_disks(name, nodes, **options):
    objects = []
    for number, where in enumerate(nodes):
        claim = f"{name}{number}"
        objects += volume(claim, **options) + app(claim, [where], "100m", "64Mi", volumes=mounts(claim))
    return objects


@pytest.mark.parametrize(
    ("machine", "here", "there", "goes"),
    [
        ({}, 3, 4, True),
        ({}, 4, 4, False),
        ({"instance_type": "Standard_D2s_v3"}, 2, 2, True),
        ({"instance_type": "Standard_D2s_v3"}, 3, 2, False),
    ],
)
def test_a_node_that_states_no_attach_limit_gets_few_disks(machine, here, there, goes):
    objects = [node("n1", "2", **machine), node("n2", "2", **machine), *app("anchor", ["n2"], "100m", kind=None)]
    messages = evictions(objects + with_disks("a", ["n1"] * here) + with_disks("b", ["n2"] * there))
    assert drained(messages) == ["n1"] * goes


def test_a_machine_type_is_trusted_with_as_many_disks_as_one_has_and_shares_are_no_disks():
    objects = [*home(), node("n1", instance_type="other"), *with_disks("a", ["n1"] * 9)]
    assert drained(evictions(objects)) == []
    full = [*home("full", taints=[scenes.taint()]), *with_disks("b", ["full"] * 9)]
    assert drained(evictions(objects + full)) == ["n1"]
    shares = with_disks("a", ["n1"] * 9, modes=["ReadWriteMany"])
    assert drained(evictions([*home(), node("n1", instance_type="other"), *shares])) == ["n1"]


def test_the_attach_limit_is_named_and_buys_nodes():
    objects = [*home(), *with_disks("b", ["home"] * 7)]
    assert rules(evictions([*objects, node("n1"), *with_disks("a", ["n1"])]))["n1"] == "attach-limit"
    assert bought(scenes.scale_up(objects + with_disks("a", [None]), group())) == {"general": 1}


@pytest.mark.parametrize(
    ("used", "count"),
    [({"memory": 10 * GIB}, 0), ({"cpu": 2.5}, 0), ({"cpu": 1, "memory": 5 * GIB}, 1)],
)
@pytest.mark.parametrize("minutes", [10, 90])
def test_pods_that_use_more_than_they_request_are_not_piled_up(used, count, minutes):
    objects = [node("n1"), node("n2"), *app("web", ["n1", "n2"], "100m", None)]
    events = [*at(START, *objects), *(usage(f"web-{number}", minutes, **used) for number in range(2))]
    assert len(drained(evictions(events))) == count


def test_usage_is_named_and_buys_no_node():
    objects = [node("n1"), node("n2"), *app("small", ["n1"], "100m", "3Gi"), *app("hog", ["n2"], "100m", kind="Job")]
    objects[-1]["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    events = [*at(START, *objects), usage("hog-0", 10, memory=14 * GIB)]
    assert rules(evictions(events))["n1"] == "memory-in-use"
    assert bought(scenes.scale_up(events + at(START, *pending("new", 1, "1", "14Gi")), group())) == {}


@pytest.mark.parametrize(
    ("labels", "spec", "rule"),
    [
        ({ARCH: "arm64"}, {}, "platform"),
        ({OS: "windows"}, {}, "platform"),
        (SPOT, {}, "spot"),
        ({ARCH: "arm64"}, {"tolerations": [{"key": ARCH, "operator": "Exists"}]}, None),
    ],
)
def test_a_pod_moves_only_to_a_kind_of_node_that_its_workload_runs_on(labels, spec, rule):
    usual = {ARCH: "amd64", OS: "linux"}
    nodes = [*home(labels=usual | labels), node("n1", labels=usual)]
    assert rules(evictions(nodes + app("web", ["n1"], **spec))).get("n1") == rule
    assert drained(evictions(nodes + app("web", ["n1", "home"], **spec))) == ["n1"]


def test_a_scale_up_keeps_to_the_platform_unless_the_pod_asks_for_another():
    kinds = {"x86": ({ARCH: "amd64"}, 0.3), "arm": ({ARCH: "arm64"}, 0.2), "windows": ({OS: "windows"}, 0.1)}
    groups = [group(name, price=price, labels=own | {"pool": name}) for name, (own, price) in kinds.items()]
    running = [node("n1", labels={ARCH: "amd64", OS: "linux"}), *app("web", ["n1", None], "3")]
    assert bought(scenes.scale_up(running, *groups)) == {"x86": 1}
    assert bought(scenes.scale_up(pending("new", 1), *groups)) == {"arm": 1}
    running[-1]["spec"]["nodeSelector"] = {"pool": "arm"}
    assert bought(scenes.scale_up(running, *groups)) == {"arm": 1}


def failed(item):
    item["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]


def leaving(item):
    item["spec"]["taints"] = [scenes.taint("karpenter.sh/disrupted")]


def being_deleted(item):
    item["metadata"]["deletionTimestamp"] = stamp(START)


@pytest.mark.parametrize("mishap", [failed, leaving, being_deleted])
def test_the_spare_node_stays_while_another_is_being_lost(mishap):
    objects = [node("n1"), node("n2"), node("spare"), *app("web", ["n1", "n2"], "3")]
    mishap(objects[0])
    messages = evictions(objects)
    assert (drained(messages), messages["spare"]["blocked_by"]) == ([], {"rule": "displaced-pods", "pod": "shop/web-0"})
    assert len(drained(evictions([*objects, node("another")]))) == 1


def test_a_node_that_is_leaving_takes_no_pod_and_counts_towards_no_minimum():
    nodes = [node(name, labels={"pool": "general"}) for name in ("n1", "n2", "n3")]
    leaving(nodes[0])
    assert drained(evictions(nodes + app("web", ["n2", "n3"], "3", tolerations=[{"operator": "Exists"}]))) == []
    assert drained(evictions(nodes + app("web", ["n2"]), node_groups=[group(min_nodes=2)])) == []


@pytest.mark.parametrize(
    "rest",
    [
        [*app("db", ["n1"], "3"), scenes.budget("db", 0)],
        app("db", ["n1"], "3", volumes=[{"name": "scratch", "emptyDir": {}}]),
        app("db", ["n1"], "3", resourceClaims=[{"name": "gpu"}]),
        app("db", ["n1", "n1"], "2", affinity=scenes.avoids("web")) + app("more", ["n1"], "1500m"),
    ],
)
def test_halfway_through_a_drain_its_destination_is_not_drained(rest):
    objects = [node("n1", "8"), node("n2"), node("spare"), *app("web", ["n2"], "3"), *rest]
    objects[0]["spec"]["unschedulable"] = True
    messages = evictions(objects)
    assert (drained(messages), rules(messages)["spare"]) == ([], "displaced-pods")


def test_a_cordoned_node_whose_pod_can_never_move_holds_up_nothing():
    objects = [
        node("n1"),
        node("n2"),
        node("spare"),
        *app("web", ["n2"]),
        *app("db", ["n1"], nodeSelector={HOST: "n1"}),
    ]
    objects[0]["spec"]["unschedulable"] = True
    messages = evictions(objects)
    assert (drained(messages), rules(messages)["n1"]) == (["spare"], "node-affinity")


@pytest.mark.parametrize(("kind", "count"), [("StatefulSet", 1), ("ReplicaSet", 2)])
def test_a_terminating_pod_of_a_stateful_set_will_be_back(kind, count):
    objects = [node("n1"), node("n2"), node("spare"), *app("web", ["n2"], "3"), *app("db", ["n1"], "3", kind=kind)]
    objects[0]["spec"]["unschedulable"] = True
    being_deleted(objects[-1])
    assert len(drained(evictions(objects))) == count


def test_a_pending_pod_that_cannot_be_modelled_and_finds_no_room_stops_drains():
    objects = [node("n1"), node("n2"), *app("web", ["n1", "n2"], "1500m")]
    waiting = pending("big", 1, "3", schedulerName="volcano")
    assert rules(evictions(objects + waiting)) == {"n1": "pending-pods", "n2": "pending-pods"}


def test_a_node_keeps_a_claimed_local_volume_that_no_pod_uses_just_now():
    here = {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": ["n1"]}]}]}
    disk, claim = volume("data", nodeAffinity={"required": here})
    assert rules(evictions([*home(), node("n1"), disk, claim])) == {"n1": "local-volume"}
    assert drained(evictions([*home(), node("n1"), disk])) == ["n1"]


def test_no_node_is_bought_for_a_pod_whose_volume_is_on_a_full_one():
    key = "topology.topolvm.io/node"
    here = {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": ["n1"]}]}]}
    objects = [node("n1", labels={key: "n1", "agentpool": "a"}), *app("web", ["n1"], "4")]
    objects += volume("data", nodeAffinity={"required": here}) + pending("db", 1, volumes=mounts("data"))
    message = scenes.scale_up(objects)
    assert (bought(message), message["unschedulable"][0]["rule"]) == ({}, "volume-zone")


@pytest.mark.parametrize(
    ("spec", "rule"),
    [
        ({"backoffLimit": 0}, "job-would-fail"),
        ({"backoffLimit": 6}, None),
        ({"backoffLimit": 0, "podFailurePolicy": {}}, None),
    ],
)
def test_a_job_with_no_retries_is_not_evicted(spec, rule):
    job = manifest("Job", "train", version="batch/v1", spec=spec)
    assert rules(evictions([*home(), node("n1"), job, *app("train", ["n1"], kind="Job")])).get("n1") == rule


def test_a_pod_that_was_shrunk_in_place_would_come_back_large():
    controller, pod = deployment("web", 1, containers=[container(cpu="8")])
    pod["spec"]["containers"] = [container(cpu="1")]
    objects = [*home(), node("n1"), controller, pod]
    assert drained(evictions(objects)) == ["n1"]  # an admission webhook would shrink the next one too
    pod["metadata"]["generation"] = 2
    assert rules(evictions(objects)) == {"n1": "template-larger"}
    target = {"targetRef": {"kind": "Deployment", "name": "web"}}
    vpa = manifest("VerticalPodAutoscaler", "web", version="autoscaling.k8s.io/v1", spec=target)
    assert drained(evictions([*objects, vpa])) == ["n1"]


@pytest.mark.parametrize(
    ("wanted", "reason", "held"), [("1", "", 2000), ("3", "Deferred", 3000), ("3", "Infeasible", 2000)]
)
def test_a_resize_of_the_whole_pod_holds_the_larger_size(wanted, reason, held):
    spec = {"containers": [container(cpu="100m")], "resources": {"requests": {"cpu": wanted}}}
    status = {"resources": {"requests": {"cpu": "2"}}, "conditions": [{"type": "PodResizePending", "reason": reason}]}
    assert msgspec.convert({"spec": spec, "status": status}, Pod).effective_requests() == {"cpu": held, "memory": GIB}


def test_nodes_whose_pods_have_all_ended_are_idle():
    nodes, pods = [node("n1"), node("n2")], app("batch", ["n1"], kind="Job")
    assert len(drained(evictions([*at(START, *nodes, *pods), *deleted(START + MINUTE, *pods)]))) == 1
    assert evictions(at(START + HOUR, *nodes, *pending("giant", 1, "99"))) == {}


def test_a_pod_that_never_fits_is_told_which_resource_is_short():
    wants = {"name": "app", "resources": {"requests": {"cpu": "1", "nvidia.com/gpu": "1"}}}
    (pod,) = scenes.scale_up(pending("train", 1, containers=[wants]), group())["unschedulable"]
    assert "it asks for 1 nvidia.com/gpu, more" in pod["reason"]


def test_a_group_whose_memory_has_no_unit_is_refused():
    with pytest.raises(ValueError, match="like 30Gi"):
        Settings(node_groups=[group(memory=30)])


def test_the_thresholds_for_replacements_and_for_expendable_pods_are_settings():
    objects = [node("n1", labels={"pool": "general"}), *app("web", ["n1"] * 2, "1800m")]
    groups = [group(price=1), group("other", price=0.8)]
    assert advise(objects, "replacement", node_groups=groups, evictions={"min_replacement_saving": 0.25}) == []
    low = pending("filler", 1, priority=-20)
    assert bought(scenes.scale_up(low, group(), scale_ups={"expendable_below_priority": -20})) == {"general": 1}
