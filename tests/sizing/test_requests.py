"""Requests that are safe first: what users of other tools ran into, and its kin."""

import numpy as np
import pytest

from streams.sizing.estimates import rounded
from streams.sizing.settings import SizingSettings
from tests.builders import DAY, GIB, HOUR, MIB, MINUTE, START, at, container, deleted, manifest, node, pod, usage
from tests.harness import advise, advise_all
from tests.sizing.scenes import CRANE, VPA, between, cart, cpu, hpa, load, memory, patched, restarted, sized, vpa

STRATEGIES = pytest.mark.parametrize("strategy", [{}, CRANE | VPA], ids=["default", "upstream"])


@STRATEGIES
@pytest.mark.parametrize(
    "samples",
    [
        [usage("cart-0", 10, 0.001, 10 * MIB)],
        [usage("cart-0", 23 * 60 + 50, 0.001, 10 * MIB)],
        [usage("cart-0", 10, 0.001, 10 * MIB, start=START + day * DAY) for day in range(5)],
    ],
    ids=["ten minutes", "nearly a day", "scraps of five days"],
)
def test_thin_history_cuts_nothing(strategy, samples):
    replicas, resources, app = sized([*cart(4, [container(memory="2Gi")]), *samples], **strategy)
    assert [replicas["target"], replicas["live_target"], replicas["patch"], app["target"], resources["patch"]] == [
        None
    ] * 5
    assert "thin" in resources["reason"] and "thin" in replicas["reason"]


def test_one_resource_can_be_thin_alone():
    _, _, app = sized([*cart(), *load(cpu=0.1, memory=None), usage("cart-0", 30, memory=10 * MIB)])
    assert (cpu(app), memory(app)) == (110, GIB)


@STRATEGIES
def test_a_shortage_raises_on_thin_history(strategy):
    replicas, _, app = sized([*cart(), usage("cart-0", 30, 2, 10 * MIB)], **strategy)
    assert replicas["target"] >= 3 and replicas["live_target"] >= 3
    assert cpu(app) > 2000 and memory(app) == GIB


def test_with_no_samples_there_is_a_reason_and_a_kill_still_raises():
    objects = cart(1, [container(limits={"memory": "1Gi"})])
    replicas, resources, app = sized(objects)
    assert (replicas["current"], replicas["target"], app["target"]) == (1, None, None)
    assert "no usage" in resources["reason"] and "no CPU usage" in replicas["reason"]
    _, resources, app = sized([*objects, restarted(objects[1], START + HOUR, killed_after=HOUR)])
    assert patched(resources) == {"requests": {"cpu": "1", "memory": "1280Mi"}, "limits": {"memory": "1280Mi"}}


@pytest.mark.parametrize("profile", ["savings", "balanced", "safe"])
def test_a_start_up_peak_of_memory_is_kept(profile):
    first = usage("cart-0", 0.5, memory=1.1 * GIB, step=15)
    _, _, app = sized([*cart(), first, *load(1, 7, memory=450 * MIB, start=START + 30)], sizing={"profile": profile})
    assert 1.1 * GIB <= app["memory_peak_bytes"] < memory(app) < 1.6 * GIB
    assert app["memory_peak_time"] == "2026-01-05T00:00:00Z"


def test_a_peak_is_kept_for_as_long_as_the_history():
    events = [*cart(), *load(1, 30, memory=between(2 * DAY, 2 * DAY + 300, 2 * GIB, 25 * MIB))]
    assert memory(sized(events, history={"days": 30})[2]) >= 2 * GIB
    assert memory(sized(events)[2]) == 32 * MIB


def test_a_new_peak_is_published_at_once():
    samples = load(1, 1.1, memory=between(25 * HOUR + 600, 25 * HOUR + 900, 1.5 * GIB, 200 * MIB))
    raised = [
        m
        for m in advise_all([*cart(), *samples], "resources")
        if (t := m["containers"][0]["target"]) and t["memory_bytes"] > GIB
    ]
    assert raised[0]["time"] == "2026-01-06T01:10:00Z"


def test_the_hungriest_replica_sets_the_request():
    _, _, app = sized([*cart(10), *load(9, cpu=0.1), *load(1, cpu=0.8, memory=900 * MIB, first=9)])
    assert memory(app) > 900 * MIB and cpu(app) > 800


def test_start_up_cpu_is_reported_apart_and_kept_in_the_limit():
    objects, every = cart(1, [container(limits={"cpu": "4"})]), 72 * MINUTE
    restarts = [restarted(objects[1], START + number * every, number, ready_after=90) for number in range(40)]
    samples = load(cpu=lambda times: np.where((times - START) % every < 90, 2, 0.1), step=30)
    _, resources, app = sized([*objects, *restarts, *samples])
    assert (cpu(app), app["startup_cpu_millicores"], cpu(app, "target_limits")) == (110, 2000, 2000)
    assert "start-up takes 2 CPU" in resources["reason"]


def test_kills_count_once_and_their_bump_ages_out():
    objects = [*cart(1, [container(limits={"memory": "1Gi"})]), vpa({"maxAllowed": {"memory": "1Gi"}})]
    for number in range(1, 11):
        killed = restarted(objects[1], START + DAY + number * HOUR, number, killed_after=HOUR)
        for repeat in range(5):
            metadata = killed["metadata"] | {"labels": killed["metadata"]["labels"] | {"seen": str(repeat)}}
            objects.append(killed | {"time": killed["time"] + repeat, "metadata": metadata})
    _, _, app = sized([*objects, *load(memory=700 * MIB)])
    assert (app["oom_kills"], app["last_oom_kill"]) == (10, "2026-01-06T10:00:00Z")
    assert (memory(app), app["capped_by"], memory(app, "uncapped_target")) == (GIB, "VPA maxAllowed", 1280 * MIB)
    later = [sized([*objects, *load(1, days, memory=700 * MIB)])[2] for days in (9, 18)]
    assert [memory(app, "uncapped_target") // MIB for app in later] == [1024, 864]


def test_a_kill_outlives_its_pod():
    objects = cart(2, [container(limits={"memory": "1Gi"})])
    killed = restarted(objects[2], START + HOUR, killed_after=MINUTE)
    _, _, app = sized([*objects, killed, *deleted(START + 2 * HOUR, killed), *load()])
    assert (app["oom_kills"], memory(app)) == (1, 1280 * MIB)


def test_a_native_sidecar_gets_advice_and_an_init_container_none():
    inits = [container("setup", "200m"), container("proxy", "100m") | {"restartPolicy": "Always"}]
    events = [*cart(1, [container(cpu="500m")], spec={"initContainers": inits}), *load(cpu=0.2)]
    _, resources, _ = sized([*events, *load(cpu=0.02, container="proxy"), *load(1, 0.01, 3, container="setup")])
    assert [(each["name"], each["position"], cpu(each)) for each in resources["containers"]] == [
        ("app", 0, 220),
        ("proxy", 1, 25),
    ]
    assert patched(resources, "initContainers")["requests"]["cpu"] == "25m"
    assert resources["demand"]["pod_request_millicores"] == 600


def test_an_injected_container_gets_advice_but_is_not_patched():
    objects = cart()
    objects[1]["spec"]["containers"] = [container(), container("mesh")]
    _, resources, _ = sized([*objects, *load(), *load(container="mesh")])
    assert [(each["name"], bool(each["target"]), bool(each["patched"])) for each in resources["containers"]] == [
        ("app", True, True),
        ("mesh", True, False),
    ]


def test_targets_fit_the_largest_node_that_the_pod_may_use():
    agent = pod("agent", "DaemonSet/agent", containers=[container(cpu="100m", memory="1Gi")])
    tainted = node("gpu", memory="64Gi", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    nodes = at(START, node("n1", memory="8Gi"), node("n2", memory="4Gi"), tainted, agent)
    samples = [*load(memory=6 * GIB), *load(memory=6 * GIB, container="db")]
    (resources,) = [
        m
        for m in advise([*nodes, *cart(1, [container(), container("db")]), *samples], "resources")
        if m["workload"]["name"] == "cart"
    ]
    for field in ("target", "patched"):
        assert 6.9 * GIB < sum(memory(each, field) for each in resources["containers"]) <= 7 * GIB
    assert all(
        memory(each, "uncapped_target") >= 6 * GIB and each["capped_by"] == "largest node"
        for each in resources["containers"]
    )


def rollout(before, after, hours, replicas=1):
    old, time = cart(replicas), START + 8 * DAY
    new = at(
        time,
        pod(
            "cart-new",
            "ReplicaSet/cart-def",
            containers=[container(image="app:2")],
            labels={"pod-template-hash": "def"},
            created=time,
        ),
    )
    since = usage("cart-new", hours * 60, after, after * GIB, start=time + MINUTE)
    return sized([*old, *load(replicas, 8, before, before * GIB), *new, *deleted(time, old[1]), since])


def test_a_hungrier_release_is_followed_at_once_and_a_leaner_one_slowly():
    replicas, _, app = rollout(0.5, 1, 0.5)
    assert cpu(app) >= 1000 and memory(app) >= GIB and replicas["target"] == replicas["live_target"] == 2
    _, _, app = rollout(1, 0.5, 24)
    assert cpu(app) >= 1000 and memory(app) >= GIB
    assert cpu(rollout(1, 0.5, 13 * 24)[2]) < 700


def test_a_lasting_rise_needs_no_new_image():
    events = [*cart(), *load(1, 8 + 1 / 24, between(8 * DAY, 9 * DAY, 1, 0.5))]
    assert cpu(sized(events)[2]) >= 1000


def test_a_gap_lowers_no_target():
    before = [*cart(2), *load(2, 3, between(2 * DAY, 3 * DAY, 1.5, 0.3), 800 * MIB)]
    other = usage("other", 4 * 1440, 0.1, start=START + 3 * DAY, step=HOUR)
    resumed = load(2, 0.05, 1.5, 100 * MIB, start=START + 7 * DAY)
    was, _, app_was = sized(before)
    for events in ([*before, other], [*before, other, *resumed]):
        now, _, app = sized(events)
        assert now["target"] >= was["target"] and now["live_target"] >= was["live_target"]
        assert cpu(app) >= cpu(app_was) and memory(app) >= 800 * MIB


def test_custom_owners_and_grouped_pods_get_advice():
    objects = cart()
    argo = objects[0] | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
    owned = {"ownerReferences": [{"kind": "Rollout", "name": "cart", "controller": True}]}
    between_them = manifest("ReplicaSet", "cart-abc", metadata=owned, spec=objects[0]["spec"])
    replicas, _, app = sized([argo, between_them, objects[1], *load()])
    assert (replicas["workload"]["kind"], replicas["target"], cpu(app)) == ("Rollout", 1, 550)
    bare = at(START, *(pod(f"cart-{number}", labels={"team": "etl"}) for number in range(50)))
    replicas, resources, app = sized([*bare, *load(50)], history={"group_label": "team"})
    assert (resources["workload"]["name"], cpu(app), resources["patch"], replicas["target"]) == ("etl", 550, None, None)


def test_a_workload_that_only_samples_name_is_advised_until_long_silent():
    samples = load(workload="Deployment/cart")
    replicas, resources, app = sized(samples)
    assert (cpu(app), replicas["target"], resources["patch"]) == (550, None, None)
    assert not advise([*samples, usage("other", 10, 0.1, start=START + 5 * DAY)], "resources")
    assert not advise([*samples, *cart(), *deleted(START + DAY, *cart())], "resources")


def test_a_cron_job_is_patched_in_its_job_template():
    template = cart()[0]["spec"]["template"]
    cron = manifest("CronJob", "cart", version="batch/v1", spec={"jobTemplate": {"spec": {"template": template}}})
    _, resources, _ = sized([cron, *load(workload="CronJob/cart")])
    assert resources["patch"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["name"] == "app"


def test_memory_under_an_hpa_is_held_unless_it_is_killed():
    objects = [*cart(), hpa(resource="memory"), *load()]
    _, _, app = sized(objects)
    assert (cpu(app), memory(app), app["capped_by"]) == (550, GIB, "HPA")
    assert memory(sized([*objects, restarted(objects[1], START + DAY, killed_after=HOUR)])[2], "patched") > GIB


@pytest.mark.parametrize(
    ("resource", "amount", "expected"),
    [
        ("cpu", 11, 15),
        ("cpu", 111, 120),
        ("cpu", 730, 750),
        ("cpu", 1101, 1200),
        ("memory", 1500 * MIB, 1536 * MIB),
        ("memory", 33 * MIB, 36 * MIB),
    ],
)
def test_numbers_are_rounded_up_as_people_write_them(resource, amount, expected):
    assert rounded(resource, amount) == expected == rounded(resource, expected)


def test_containers_stay_within_the_pods_own_resources():
    _, _, app = sized([*cart(1, spec={"resources": {"requests": {"memory": "1536Mi"}}}), *load(memory=2 * GIB)])
    assert (memory(app), app["capped_by"]) == (1536 * MIB, "pod-level resources")


@pytest.mark.parametrize(
    ("size", "limit", "target", "expected"),
    [
        ("1Gi", "1Gi", 240, ("400Mi", "400Mi")),
        ("512Mi", "2Gi", 216, ("216Mi", "864Mi")),
        ("200Mi", "200Mi", 240, ("240Mi", "240Mi")),
    ],
)
def test_a_memory_limit_keeps_its_proportion_and_is_not_cut_below_twice_the_peak(size, limit, target, expected):
    _, resources, app = sized([*cart(1, [container(memory=size, limits={"memory": limit})]), *load()])
    patch = patched(resources)
    assert (memory(app), patch["requests"]["memory"], patch["limits"]["memory"]) == (target * MIB, *expected)
    assert ("the patch keeps more" in resources["reason"]) == (expected[0] != f"{target}Mi")


def test_samples_that_look_like_mebibytes_cut_no_memory():
    _, resources, app = sized([*cart(1, [container(memory="10Gi")]), *load(memory=8192)])
    assert (memory(app), app["capped_by"], patched(resources)["requests"]["memory"]) == (
        10 * GIB,
        "doubtful units",
        "10Gi",
    )
    assert "may not be in bytes" in resources["reason"]


@pytest.mark.parametrize(
    ("key", "value", "hint"), [("max_memory", 512, "512Mi"), ("min_memory", "512m", "512Mi"), ("min_cpu", 100, "100m")]
)
def test_a_bound_in_the_wrong_unit_is_refused(key, value, hint):
    with pytest.raises(ValueError, match=hint):
        SizingSettings(**{key: value})
    _, resources, app = sized([*cart(annotations={key.replace("_", "-"): str(value)}), *load()])
    assert app["target"] is None and hint in resources["reason"]


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ({"min_cpu": "64000m", "min_memory": "2Gi"}, (64_000, 2 * GIB)),
        ({"max_cpu": "300m", "max_memory": "100Mi"}, (300, 100 * MIB)),
    ],
)
def test_configured_bounds_hold_the_targets(bounds, expected):
    _, _, app = sized([*cart(), *load()], sizing=bounds)
    assert (cpu(app), memory(app)) == expected


@pytest.mark.parametrize(("days", "nodes"), [(0.01, [node("n1", "8")]), (2, [node("n1", "8")]), (0.01, [])])
def test_samples_that_look_like_millicores_get_no_advice(days, nodes):
    replicas, resources, app = sized([*cart(2), *at(START, *nodes), *load(2, days, cpu=250)])
    assert (replicas["target"], replicas["live_target"], replicas["patch"], app["target"]) == (None,) * 4
    assert "may be in millicores" in replicas["reason"] and "may be in millicores" in resources["reason"]
