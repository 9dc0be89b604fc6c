"""Advice over time: it depends only on the events, stays put, and settles when followed."""

import copy
import gzip
from random import Random

import orjson
import pytest

from streams.placement import advisor
from streams.placement.advisor import Placement
from streams.prices.book import PriceBook
from streams.settings import Settings
from tests.builders import MINUTE, START, at, deleted, manifest
from tests.harness import SHARED, advise, advise_all, fed, latest, needs_shared
from tests.placement.scenes import GROUPS, app, drained, evictions, followed, node, pending, random_cluster

KINDS = ("scale_up", "eviction", "replacement", "savings")


def plans(messages):
    return {key: message for key, message in latest(messages).items() if message["type"] in KINDS}


@pytest.mark.parametrize("seed", range(3))
def test_following_the_advice_settles_and_no_scale_up_follows_a_drain(seed):
    objects, bills = random_cluster(Random(seed), 18, GROUPS, fill=0.35, waiting=seed * 60), []
    for turn in range(20):
        messages = plans(advise(objects, placements=True, node_groups=GROUPS))
        assert turn == 0 or not messages["scale_up/default"]["nodes"]
        bills.append(messages["savings/default"]["cost_per_hour"])
        if objects == (objects := followed(objects, messages.values(), GROUPS, turn)):
            break
    assert 0 < turn < 10
    assert bills[1:] == sorted(set(bills[1:]), reverse=True)


def test_one_more_pod_changes_few_drains():
    objects = random_cluster(Random(0), 60, GROUPS, fill=0.5)
    before = set(drained(evictions(objects, node_groups=GROUPS)))
    for name in ("n1", "n20", "n40"):
        after = set(drained(evictions(objects + app("extra", [name], "100m", "64Mi"), node_groups=GROUPS)))
        assert len(before ^ after) <= 4 < len(before) / 4


def test_the_same_events_give_the_same_messages_in_any_order_and_at_any_pace():
    random = Random(1)
    objects = random_cluster(random, 12, GROUPS, fill=0.4, waiting=40)
    events = [item | {"time": START + random.randrange(6) * MINUTE} for item in objects]
    events += deleted(START + 7 * MINUTE, *random.sample(objects, 8))
    expected = plans(advise(events, node_groups=GROUPS))
    assert len(expected) > 2
    assert plans(advise_all(events, node_groups=GROUPS)) == expected
    random.shuffle(events)
    assert plans(advise(events + events[:20], node_groups=GROUPS)) == expected


def test_a_cold_start_advises_only_on_the_final_state():
    nodes = [node(f"n{i}") for i in range(50)]
    events = [
        *at(START, *nodes, *app("first", ["n0"])),
        *at(START + 60 * MINUTE, *app("web", [f"n{i}" for i in range(50)], "3")),
    ]
    assert advise(events, "eviction") == []


def test_a_heartbeat_plans_nothing_and_a_pending_pod_does():
    objects, settings = [node("n1"), node("n2"), *app("web", ["n1"])], Settings()
    placement = Placement(settings.evictions, settings.scale_ups, (), PriceBook(settings.prices), False)
    engine = fed(at(START, *objects))
    engine.sweep(settled=True)
    first = placement.advise(engine.view(settled=False))
    beat = copy.deepcopy(objects[0])
    beat["status"]["conditions"].append({"type": "MemoryPressure", "status": "False"})
    assert placement.advise(fed(at(START + 10, beat, *objects[1:]), engine).view(settled=False)) is first
    sections = placement.advise(fed(at(START + 20, *pending("new", 1)), engine).view(settled=False))
    assert sections["scale-ups"]["scale_up/default"].pods_placed == 1


def test_a_busy_cluster_is_planned_once_a_minute_but_pending_pods_get_their_room_at_once(monkeypatch):
    monkeypatch.setattr(advisor, "BUSY_PODS", 0)

    def sweep(seconds, *objects, settled=False):
        messages = [item.message or item for item in fed(at(START + seconds, *objects), engine).sweep(settled)]
        return {(m.type, getattr(m, "node", None)) for m in messages if m.type in ("eviction", "scale_up")}

    engine = fed([], node_groups=GROUPS)
    assert ("eviction", "n2") in sweep(0, node("n1"), node("n2"), *app("web", ["n1"], "3"))
    assert sweep(10, *app("late", ["n2"], "500m")) == set()
    assert sweep(60, node("n1")) == {("eviction", "n2")}
    assert sweep(70, *pending("big", 1, "4")) == {("scale_up", None), ("eviction", None)}
    assert ("eviction", "n2") in sweep(71, settled=True)


def test_a_hurried_scale_up_leaves_the_drains_that_are_due_for_the_next_sweep(monkeypatch):
    monkeypatch.setattr(advisor, "BUSY_PODS", 0)
    settings, engine = Settings(), fed(at(START, node("n1"), *app("web", ["n1"], "3")))
    placement = Placement(settings.evictions, settings.scale_ups, (), PriceBook(settings.prices), False)
    placement.advise(engine.view())
    view = fed(at(START + 20 * MINUTE, node("n2"), *pending("new", 1)), engine).view(settled=False)
    sections = placement.advise(view, hurried=True)
    assert (sections["scale-ups"]["scale_up/default"].pods_placed, sections["evictions"]) == (1, {})
    assert placement.advise(view)["evictions"]["eviction/default/n2"].blocked_by is None


def test_odd_objects_crash_nothing():
    bare = [manifest("Node", "bare", None), node("zero", "0", "0", pods=0), node("vast", "9e14", "7Ei")]
    odd = [manifest("Pod", "empty", spec={"nodeName": "zero"}), manifest("DaemonSet", "blank"), manifest("Pod", "none")]
    odd += [manifest("PodDisruptionBudget", "blank", version="policy/v1"), *pending("vast", 2, "9e14", "7Ei")]
    odd += pending("keyless", 2, topologySpreadConstraints=[{"maxSkew": -1}], affinity={"podAffinity": {}})
    odd += pending("nothing", 2, None, None) + app("over", ["zero", "bare", "vast"], "9e14")
    for groups in (
        [],
        GROUPS,
        [{"name": "unsized"}],
        [{"name": "free", "allocatable": {"cpu": 0, "memory": "1Mi"}, "price_per_hour": 0}],
    ):
        for objects in (bare, odd, bare + odd):
            assert "scale_up/default" in plans(advise(objects, node_groups=groups))


@needs_shared
@pytest.mark.parametrize(
    ("dump", "blocked", "stuck"),
    [
        ("aks_2021", set(), 0),
        ("eks_2021_no_nodes", set(), 2),
        ("eks_2023_nodes", set(), 0),
        ("gke_2021_apps", {"gke-kubevious-samples-pool-2-d17eaa99-mb9q"}, 0),
        ("kurl_2022", {"troubleshoot-demo-002", "troubleshoot-demo-003"}, 0),
    ],
)
def test_real_dumps(dump, blocked, stuck):
    objects = [orjson.loads(gzip.decompress((SHARED / "data/clusters" / f"{dump}.json.gz").read_bytes()))]
    messages = plans(advise(objects))
    nodes = {message["node"]: message for message in messages.values() if message["type"] == "eviction"}
    assert (set(nodes), drained(nodes), messages["scale_up/default"]["unschedulable_count"]) == (blocked, [], stuck)
