import gzip
import math

import orjson
import pytest
from pytest import approx

from tests.builders import GIB, HOUR, MINUTE, START, at, container, deleted, manifest, node, pod, stamp, usage
from tests.costs.bills import NODE, PRICES, amounts, bills, claim, clock, mounting, volume
from tests.harness import SHARED, advise, advise_all, needs_shared

A, B = "workload shop/Pod/a", "workload shop/Pod/b"


def test_a_day_of_one_node_delivered_twice_costs_exactly_its_price():
    events = [event for hour in range(25) for event in at(START + hour * HOUR, node("n1", instance_type="c.big"))]
    found = advise(events * 2, "cost", prices={"instance_types": {"c.big": 0.136}})
    for scope in ("node", "cluster"):
        hours = [each for each in found if each["scope"] == scope]
        assert [(each["amount"], each["final"]) for each in hours] == [(0.136, True)] * 24 + [(0, False)]
        assert math.fsum(each["amount"] for each in hours) == approx(3.264, abs=1e-12)
        assert hours[0]["price_source"] == "your instance type price" and "network" in hours[0]["excludes"]


def test_a_pod_that_cannot_pull_its_image_holds_its_room():
    stuck = pod("a", containers=[container(cpu="2", memory=None)])
    waiting = {"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    stuck["status"] = {"phase": "Pending", "containerStatuses": [waiting]}
    bill = bills(at(START, NODE, stuck, pod("b", node=None)) + clock(1))
    assert (bill[A]["core_hours"], bill[A]["amount"]) == (2, 2)
    assert B not in bill


def test_a_single_snapshot_has_rates_and_no_amounts():
    events = at(START + 90, NODE, pod("a"))
    assert set(amounts(events).values()) == {0}
    rates = {"cluster": 5.6, "node n1": 5.6, "idle": 4.5, "namespace shop": 1.1, A: 1.1}
    assert amounts(events, field="per_hour") == rates


def test_nodes_are_billed_by_the_second_from_the_first_event():
    brief = node("n2", created=START + 1000)
    events = at(START + 900, NODE) + at(START + 1005, brief) + deleted(START + 1015, brief) + clock(1)
    bill = bills(events)
    assert (bill["node n1"]["amount"], bill["node n2"]["amount"]) == approx((5.6 * 0.75, 5.6 * 15 / HOUR))
    assert (bill["node n2"]["per_hour"], bill["cluster"]["per_hour"]) == (0, 5.6)
    assert "node n2" not in bills(events, hour=1)


def test_each_container_pays_for_the_larger_of_request_and_usage():
    events = at(START, NODE, pod("a", containers=[container(), container("proxy")])) + clock(1)
    events += [usage("a", 60, 1.5, 0.5 * GIB), usage("a", 60, 0.1, 3 * GIB, container="proxy")]
    bill = bills(events)[A]
    assert bill["parts"] == approx({"cpu": 2.5, "memory": 0.4, "gpu": 0, "volumes": 0, "fee": 0})
    assert bill["per_hour"] == approx(2.9)


def test_usage_counts_only_while_it_was_measured():
    events = at(START, NODE, pod("a")) + clock(1) + [usage("a", 29, cpu=3)]
    assert amounts(events)[A] == approx(1.1 + 2 / 2)  # the last reading stands for one more minute
    assert amounts(events, field="per_hour")[A] == 1.1


def test_bursts_past_capacity_divide_the_price_and_no_more():
    events = at(START, NODE, pod("a"), pod("b")) + clock(1) + [usage("a", 60, cpu=6), usage("b", 60, cpu=2)]
    bill = amounts(events)
    assert (bill[A], bill[B], bill["idle"]) == approx((3.1, 1.1, 1.4))


def test_a_native_sidecar_counts_and_a_small_init_container_does_not():
    inits = [container("setup", "200m", None), container("mesh", "100m", None) | {"restartPolicy": "Always"}]
    item = pod("a", containers=[container(cpu="500m", memory=None)], spec={"initContainers": inits})
    assert amounts(at(START, NODE, item) + clock(1))[A] == approx(0.6)


def test_a_burst_first_fills_the_room_held_for_an_init_container():
    item = pod("a", spec={"initContainers": [container("setup", "3")]})
    assert amounts(at(START, NODE, item) + clock(1) + [usage("a", 60, cpu=2)])[A] == approx(3.1)


def test_a_pod_pays_from_its_binding_to_its_finish_however_late_it_is_seen():
    done = pod("a", created=START)
    done["status"] = {
        "phase": "Succeeded",
        "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(START + 15 * MINUTE)}],
        "containerStatuses": [{"name": "app", "state": {"terminated": {"finishedAt": stamp(START + 45 * MINUTE)}}}],
    }
    for before in ([], [pod("a", node=None, created=START)]):
        assert amounts(at(START, NODE, *before) + at(START + 3 * HOUR, done))[A] == approx(0.55)


def test_a_resize_and_a_new_label_count_from_when_they_were_seen():
    larger = pod("a", containers=[container(cpu="3")], labels={"team": "new"})
    events = at(START, NODE, pod("a", labels={"team": "old"})) + at(START + HOUR / 2, larger) + clock(1)
    bill = amounts(events, costs={"labels": ["team"]})
    assert (bill[A], bill["label team=old"], bill["label team=new"]) == approx((2.1, 0.55, 1.55))


def test_labels_come_from_the_pod_then_its_workload_then_its_namespace():
    def team(name):
        return {"metadata": {"labels": {"team": name}}}

    objects = [
        manifest("Namespace", "shop", None, **team("namespace")),
        manifest("StatefulSet", "db", version="apps/v1", **team("workload")),
        pod("db-0", "StatefulSet/db", labels={"team": "pod"}),
        pod("db-1", "StatefulSet/db"),
        pod("a"),
        pod("b", namespace="other"),
    ]
    bill = amounts(at(START, NODE, *objects) + clock(1), costs={"labels": ["team"]})
    labels = {name: amount for name, amount in bill.items() if name.startswith("label")}
    assert labels == {f"label team={name}": 1.1 for name in ("pod", "workload", "namespace", "")}


def test_a_pod_pays_nothing_for_a_node_that_is_gone_or_unknown():
    bill = amounts(at(START, NODE, pod("a"), pod("b", node="nowhere")) + deleted(START + HOUR / 2, NODE) + clock(1))
    assert bill[A] == approx(0.55) and B not in bill


def test_gpus_are_paid_by_those_that_hold_them():
    machine, trainer = node("n1"), container()
    machine["status"]["capacity"]["nvidia.com/gpu"] = "4"
    trainer["resources"]["limits"] = {"nvidia.com/gpu": "1"}
    bill = bills(at(START, machine, pod("a", containers=[trainer]), pod("b")) + clock(1))
    assert [bill[name]["parts"]["gpu"] for name in (A, B, "idle")] == approx([10, 0, 30])


def test_volumes_go_to_their_pods_else_their_claim_else_idle():
    objects = [volume(), claim("data", "1Gi"), claim("spare", volume="unseen"), claim("unbound", volume="")]
    objects += [volume("released", "50Gi"), pod("a", spec=mounting("data")), pod("b", spec=mounting("data"))]
    bill = bills(at(START, NODE, *objects) + clock(1))
    paid = {name: each["parts"]["volumes"] for name, each in bill.items() if each["parts"]["volumes"]}
    spare = "workload shop/PersistentVolumeClaim/spare"
    assert paid == approx({A: 0.5, B: 0.5, spare: 1, "namespace shop": 2, "idle": 0.5, "cluster": 2.5})


def test_a_volume_is_billed_at_the_size_it_had():
    events = at(START, volume(), claim("data")) + at(START + HOUR / 2, volume(size="300Gi")) + clock(1)
    assert amounts(events)["cluster"] == approx(2)


def test_idle_the_fee_and_shared_namespaces_are_spread_in_proportion():
    objects = [pod("a"), pod("b", containers=[container(cpu="2", memory="2Gi")]), pod("dns", namespace="kube-system")]
    costs = {"share_idle": True, "shared_namespaces": ["kube-system"], "cluster_fee_per_hour": 0.4}
    bill = bills(at(START, NODE, *objects) + clock(1), costs=costs)
    assert (bill["cluster"]["amount"], bill[A]["amount"]) == approx((6, 1.1))
    assert [bill[name]["charged"] for name in (A, B, "idle", "namespace kube-system")] == approx([2, 4, 0, 0])


def test_a_guessed_price_marks_only_those_who_pay_it():
    objects = [node("n1", instance_type="own"), node("n2", instance_type="unheard-of"), pod("a"), pod("b", node="n2")]
    bill = bills(at(START, *objects), prices={"instance_types": {"own": 1}})
    assert [bill[name]["estimated"] for name in (A, B, "cluster")] == [False, True, True]
    assert bill["cluster"]["price_source"] == "estimated from generic rates; your instance type price"


def test_a_node_without_a_size_is_all_idle():
    bare = manifest("Node", "n1", None)
    bill = amounts(
        at(START, bare, manifest("Pod", "a", spec={"nodeName": "n1"})) + clock(1), prices={"nodes": {"*": 2}}
    )
    assert (bill["idle"], bill[A]) == (2, 0)


def test_a_steady_hour_is_published_a_few_times_not_every_minute():
    events = [*at(START, NODE, pod("a")), usage("a", 61, cpu=lambda time: 2 + time % 7 / 1000)]
    said = [each for each in advise_all(events, "cost", prices=PRICES) if each["scope"] == "workload"]
    assert [each["final"] for each in said].count(True) == 1 and len(said) <= 6


@needs_shared
@pytest.mark.parametrize("dump", ["aks_2021", "eks_2021_no_nodes", "eks_2023_nodes", "gke_2021_apps", "kurl_2022"])
def test_every_node_of_a_real_dump_has_a_cost(dump):
    listing = orjson.loads(gzip.decompress((SHARED / "data" / "clusters" / f"{dump}.json.gz").read_bytes()))
    nodes = {item["metadata"]["name"] for item in listing["items"] if item["kind"] == "Node"}
    found = {each["name"]: each for each in advise([listing], "cost") if each["scope"] == "node"}
    assert found.keys() == nodes
    assert all(0.02 < each["per_hour"] < 0.3 for each in found.values())
    if dump in ("kurl_2022", "gke_2021_apps"):
        assert {each["estimated"] for each in found.values()} == {dump == "kurl_2022"}


@pytest.mark.parametrize("state", [{"terminated": {"reason": "ContainerStatusUnknown"}}, {"running": {}}, None])
def test_an_evicted_pod_pays_until_then_though_its_init_container_finished_long_before(state):
    running = pod("a", created=START, spec={"initContainers": [container("init")]})
    done = [{"name": "init", "state": {"terminated": {"finishedAt": stamp(START + MINUTE)}}}]
    status = {"phase": "Failed", "reason": "Evicted", "initContainerStatuses": done}
    evicted = running | {"status": status | {"containerStatuses": [{"name": "app", "state": state}] if state else []}}
    assert amounts(at(START, NODE, running) + at(START + HOUR / 2, evicted) + clock(1))[A] == approx(0.55)
