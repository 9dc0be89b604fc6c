"""Quantities, the merging of objects, their expiry, and their owners."""

import itertools
import random

import pytest

from streams.cluster import quantities
from streams.cluster.pods import Pod
from streams.engine.engine import Engine
from streams.settings import Settings
from tests.builders import DAY, HOUR, MINUTE, START, at, deleted, deployment, manifest, node, pod
from tests.harness import fed


@pytest.mark.parametrize(
    ("resource", "text", "value"),
    [("cpu", "250m", 250), ("cpu", ".5", 500), ("cpu", "1.", 1000), ("cpu", 0.1, 100), ("cpu", "6898860n", 7),
     ("memory", "100m", 1), ("memory", "1.5Gi", 3 * 2**29), ("memory", "1e3", 1000), ("memory", "1E", 10**18)],
)  # fmt: skip
def test_quantities(resource, text, value):
    assert quantities.amount(resource, text) == value
    assert quantities.amount(resource, quantities.text(resource, value)) == value


@pytest.mark.parametrize("text", ["1K", "1MB", "", "m", "1e", "-1", "1e99", "١", float("nan")])  # noqa: RUF001
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match=r"quantity|negative"):
        quantities.parse(text)


def nodes(events):
    return fed(events).view().snapshot.nodes


def revised(item, revision, **labels):
    return item | {"metadata": item["metadata"] | {"resourceVersion": str(revision), "labels": labels}}


def test_time_then_resource_version_decide_in_any_order():
    events = at(START, revised(node("a"), 999, v="old")) + at(
        START + 1, revised(node("a"), 9, v="mid"), revised(node("a"), 10, v="new")
    )
    assert {nodes(order)["a"].metadata.labels["v"] for order in itertools.permutations(events)} == {"new"}


def test_a_deletion_wins_and_a_namesake_is_another_object():
    events = [
        *deleted(START, node("a")),
        *at(START + 5, node("a")),
        *at(START, node("b")),
        *at(START + 9, node("b", cpu="8", created=START + 9)),
    ]
    for order in itertools.permutations(events):
        assert {name: item.status.capacity["cpu"] for name, item in nodes(order).items()} == {"b": "8"}


def as_list(time, *items):
    return [{"kind": "List", "time": time, "items": list(items)}]


@pytest.mark.parametrize("listing", [as_list, at])
@pytest.mark.parametrize(("hours", "left"), [(2, {"a", "b"}), (4, {"a"})])
def test_an_object_missing_from_listings_for_three_hours_is_gone(listing, hours, left):
    later = [event for hour in range(1, hours + 1) for event in listing(START + hour * HOUR, node("a"))]
    events = listing(START, node("a"), node("b")) + later + at(START, pod("p"))
    assert nodes(events).keys() == nodes(events[::-1]).keys() == left
    assert len(fed(events).view().snapshot.live_pods) == 1


@pytest.mark.parametrize(
    "later",
    [
        [{"type": "MODIFIED", "object": node("a"), "time": START + hour * HOUR} for hour in range(9)],
        [revised(node("a"), hour) | {"time": START + hour * HOUR} for hour in range(9)],
        [node("a") | {"time": START + hour * HOUR, "status": {"heartbeat": hour}} for hour in range(9)],
        [revised(node("a"), hour) | {"time": START + hour * HOUR + retry} for hour in (1, 4, 5) for retry in (0, 1)],
        [event for hour in range(9) for event in as_list(START + hour * HOUR, node("a", cpu=str(hour + 9)))],
        as_list(START + DAY, node("a")) + as_list(START + DAY + MINUTE, node("c")),
    ],
    ids=[
        "watch",
        "bare changes",
        "bare changes that we do not keep",
        "retries",
        "changes in bulk",
        "the first pages after a silence",
    ],
)
def test_changes_and_silence_expire_nothing(later):
    assert "b" in nodes(as_list(START, node("a"), node("b")) + later)


def owned(kind, name, owner):
    reference = dict(zip(("kind", "name"), owner.split("/"), strict=True)) | {"controller": True}
    return manifest(kind, name, metadata={"ownerReferences": [reference]})


@pytest.mark.parametrize(
    ("objects", "owner"),
    [
        (deployment("cart")[1:], "Deployment/cart"),
        ([pod("p", "ReplicaSet/r"), owned("ReplicaSet", "r", "Rollout/web")], "Rollout/web"),
        ([pod("p", "ReplicaSet/r-1")], "ReplicaSet/r-1"),
        ([pod("p", "Job/j-1"), owned("Job", "j-1", "CronJob/j")], "CronJob/j"),
        ([pod("p", "StatefulSet/db"), owned("StatefulSet", "db", "Postgres/db")], "StatefulSet/db"),
        ([pod("p")], "Pod/p"),
        ([pod("p", labels={"job": "train"})], "Pods/train"),
    ],
)
def test_owners(objects, owner):
    snapshot = fed(at(START, *objects), history={"group_label": "job"}).view().snapshot
    assert [str(key) for key in snapshot.workloads] == [f"shop/{owner}"]
    assert len(snapshot.live(Pod)) == 1


def described(snapshot):
    workloads = [
        (key, each.controller, each.pods, each.lives, each.last_seen) for key, each in snapshot.workloads.items()
    ]
    indexes = snapshot.controllers, snapshot.live(Pod), snapshot.owners, snapshot.startups, snapshot.last_seen
    return workloads, indexes, snapshot.lives(Pod), list(snapshot.nodes.items())


@pytest.mark.parametrize("seed", range(40))
def test_snapshots_made_step_by_step_equal_one_made_at_once(seed):
    rng = random.Random(seed)
    pool = [
        *deployment("cart", 3),
        *deployment("cart", 2, created=START + HOUR),
        pod("p", "Job/j-1"),
        node("a"),
        node("b"),
        owned("Job", "j-1", "CronJob/j"),
        manifest("Job", "j-1"),
        owned("ReplicaSet", "cart-abc", "Rollout/web"),
        owned("ReplicaSet", "cart-abc", "Deployment/cart"),
    ]
    times = rng.sample(range(START, START + 20 * HOUR, 600), 25)
    events = [
        event for time in times for event in rng.choice([at, at, as_list, as_list, deleted])(time, *rng.sample(pool, 2))
    ]
    stepwise, at_once = fed(events), Engine("default", Settings())
    for name, part in stepwise.save().items():
        at_once.load(name, part)
    assert described(stepwise.view().snapshot) == described(at_once.view().snapshot)


def test_a_deletion_that_only_names_its_pod_keeps_the_owner():
    whole = pod("db-0", "StatefulSet/db")
    named = {"kind": "Pod", "metadata": {key: whole["metadata"][key] for key in ("name", "namespace", "uid")}}
    for order in itertools.permutations(at(START, whole) + deleted(START + HOUR, named)):
        (life,) = fed(order).view().snapshot.lives(Pod)
        assert (str(life.owner), life.end) == ("shop/StatefulSet/db", START + HOUR)


def test_without_a_uid_the_time_of_creation_tells_namesakes_apart():
    first, second = (pod("db-0", created=START + hours * HOUR) for hours in (0, 2))
    del first["metadata"]["uid"], second["metadata"]["uid"]
    for order in itertools.permutations(at(START, first) + deleted(START + HOUR, first) + at(START + 2 * HOUR, second)):
        spans = [(life.start - START, life.end - START) for life in fed(order).view().snapshot.lives(Pod)]
        assert spans == [(0, HOUR), (2 * HOUR, float("inf"))]


@pytest.mark.parametrize("restored", [False, True])
def test_the_versions_of_a_pod_hold_their_equal_parts_once(restored):
    running, failed = pod("p"), pod("p")
    failed["status"]["phase"] = "Failed"
    engine = fed([*at(START, running), *at(START + 1, failed)])
    if restored:
        parts, engine = engine.save(), Engine("default", Settings())
        for name, part in parts.items():
            engine.load(name, part)
    first, last = (version.object for version in engine.view().snapshot.lives(Pod)[0].versions)
    assert (first.status.phase, last.status.phase) == ("Running", "Failed")
    assert first.metadata is last.metadata and first.spec is last.spec
