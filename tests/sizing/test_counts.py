"""Counts for now, for each hour and for the week."""

from datetime import datetime

import numpy as np
import pytest

from tests.builders import DAY, GIB, HOUR, MIB, MINUTE, START, at, container, manifest, pod, usage
from tests.harness import advise, advise_all, fed
from tests.sizing.scenes import CRANE, STEP, between, cart, cpu, daily, hpa, load, memory, restarted, sized


def noise(seed, size=0.02):
    return lambda times: np.random.default_rng(seed).normal(0, size, len(times))


def followed(history, times, demand):
    """The live count after each of the further samples."""
    engine, counts, message = fed(history), [], None
    for time in times:
        fed([usage("cart-0", 1, demand(np.array([time])), start=time)], engine)
        message = next(iter(engine.advise(settled=False).get("replicas", {"": message}).values()))
        counts.append(message.live_target)
    return np.array(counts)


def test_unready_surge_pods_do_not_count():
    end = START + 2 * DAY - 10 * MINUTE
    surge = at(
        end,
        *(pod(f"cart-{n}", "ReplicaSet/cart-def", labels={"pod-template-hash": "def"}, created=end) for n in (4, 5)),
    )
    for each in surge:
        each["status"]["conditions"][0]["status"] = "False"
    events = [*cart(4), hpa(), *load(4), *surge, *load(2, 10 / 1440, 4, first=4, start=end, step=MINUTE)]
    for strategy in ({}, CRANE):
        replicas, _, _ = sized(events, **strategy)
        assert (replicas["target"], replicas["live_target"]) == (4, 4)


@pytest.mark.parametrize(("strategy", "expected"), [({}, 4), (CRANE, 7)])
def test_a_sidecar_with_no_requests_is_left_out_and_named(strategy, expected):
    events = [*cart(4, [container(), container("log", None, None)]), *load(4, cpu=0.8), *load(4, container="log")]
    replicas, _, _ = sized(events, **strategy)
    assert replicas["target"] == expected and replicas["reason"].endswith("samples: log.")


def test_no_cut_rests_on_part_of_the_demand():
    silent_pods = [*cart(10), *load(2, cpu=0.4)]
    unready = [*cart(10), *load(10, cpu=0.01)]
    for each in unready[1:8]:
        each["status"]["conditions"][0]["status"] = "False"
    only_the_sidecar = [
        *cart(10, [container(cpu=None), container("mesh")]),
        *load(10),
        *load(10, 2, 0.01, container="mesh"),
    ]
    for events in (silent_pods, unready, only_the_sidecar):
        replicas, _, _ = sized(events)
        assert (replicas["target"], replicas["live_target"], replicas["capped_by"]) == (10, 10, "incomplete usage")
    assert cpu(sized(silent_pods)[2]) == cpu(sized(unready)[2]) == 1000


def test_the_live_count_does_not_fall_when_a_pod_goes_quiet():
    whole = [*cart(4), *load(3, 2, 2)]
    assert (
        sized([*whole, *load(1, 1.98, 2, first=3)])[0]["live_target"]
        >= sized([*whole, *load(1, 2, 2, first=3)])[0]["live_target"]
        == 9
    )


def test_fewer_pods_must_hold_the_memory():
    replicas, _, _ = sized([*cart(10), *load(10, cpu=0.01, memory=500 * MIB)])
    assert (replicas["target"], replicas["live_target"]) == (6, 5)
    assert sized([*cart(2), *load(2, cpu=0.01, memory=3 * GIB)])[0]["target"] == 2


def test_redundancy_and_stateful_sets_are_kept_unless_a_minimum_is_set():
    idle = load(3, cpu=0.01, memory=MIB, workload="StatefulSet/cart")
    stateful = cart(3)[0] | {"kind": "StatefulSet"}
    found = [sized(events)[0] for events in ([*cart(3), *idle], [stateful, *idle])]
    assert [(m["target"], m["uncapped_target"], m["capped_by"]) for m in found] == [
        (2, 1, "redundancy"),
        (3, 1, "StatefulSet"),
    ]
    assert sized([stateful, *idle], sizing={"min_replicas": 1})[0]["target"] == 1


@pytest.mark.parametrize("change", [{"kind": "DaemonSet"}, {"spec": cart(0)[0]["spec"]}])
def test_what_has_no_count_gets_none(change):
    workload = cart()[0] | change
    for strategy in ({}, CRANE):
        replicas, _, app = sized([workload, *load(workload=f"{workload['kind']}/cart")], **strategy)
        assert (replicas["target"], replicas["live_target"]) == (None, None) and app["target"]


def test_yesterdays_spike_is_not_forecast():
    spike = between(13 * DAY + 3 * HOUR, 13 * DAY + 3.5 * HOUR, 30, 0)
    history = [*cart(), *load(1, 14, lambda times: daily(2, 8)(times) + noise(1)(times) + spike(times))]
    replicas, _, _ = sized(history)
    assert replicas["predictability"]["level"] == "cyclic" and replicas["predictability"]["cycle_minutes"] == 1440
    assert max(replicas["schedule"][3::24]) <= 5 and min(replicas["schedule"][12::24]) == replicas["target"] == 9
    assert followed(history, START + 14 * DAY + np.arange(0, 4 * HOUR, STEP), daily(2, 8)).max() <= 5


@pytest.mark.parametrize(
    ("demand", "level", "cycle"),
    [
        (lambda times: 3 + noise(2, 0.6)(times), "unpredictable", None),
        (lambda times: 3 + noise(2)(times), "steady", None),
        (lambda times: 20 + np.cumsum(noise(3, 0.15)(times)), "drifting", None),
        (lambda times: np.where(times % (65 * MINUTE) < STEP, 9, 1), "cyclic", 65),
    ],
)
def test_predictability(demand, level, cycle):
    replicas, _, _ = sized([*cart(), *load(1, 14, demand)])
    assert (replicas["predictability"]["level"], replicas["predictability"]["cycle_minutes"]) == (level, cycle)
    assert level in replicas["reason"]


def test_the_schedule_knows_the_weekend():
    office = lambda times: np.where((times - START) // DAY % 7 < 5, daily(1, 9)(times), 1)  # noqa: E731
    replicas, _, _ = sized([*cart(), *load(1, 15, office)])
    assert replicas["schedule"][12::24] == [10] * 5 + [2] * 2
    assert replicas["predictability"]["cycle_minutes"] == 10_080
    hours = START + np.arange(168 * 12) * STEP
    assert (np.repeat(replicas["schedule"], 12) >= office(hours)).all()


def test_the_target_covers_a_weekly_job_and_a_trend():
    weekly = lambda times: np.where((times - START - DAY) % (7 * DAY) < 20 * MINUTE, 10, 1)  # noqa: E731
    assert sized([*cart(), *load(1, 14, weekly)])[0]["target"] == 11
    climb = lambda times: 10 + (times - START) / DAY  # noqa: E731
    assert 27 <= sized([*cart(), *load(1, 10, climb)])[0]["target"] <= 33


@pytest.mark.parametrize(("startup", "lead_slots"), [(0, 1), (9 * MINUTE, 3)])
def test_the_live_count_rises_ahead_of_a_peak_by_the_time_pods_take(startup, lead_slots):
    demand = lambda times: np.where(((times - START) % DAY >= HOUR) & ((times - START) % DAY < 2 * HOUR), 10, 1)  # noqa: E731
    objects = cart()
    history = [objects[0], restarted(objects[1], START, ready_after=startup), *load(1, 8, demand)]
    counts = followed(history, START + 8 * DAY + np.arange(0, 3 * HOUR, STEP), demand)
    assert np.flatnonzero(counts >= 10)[0] == 12 - lead_slots
    assert (counts[12 - lead_slots : 24] >= 10).all() and counts[-1] == 2


def test_a_surprise_is_answered_by_its_own_sample_and_let_go_calmly():
    demand = between(2 * DAY + 7 * MINUTE, 2 * DAY + 9 * MINUTE, 20, 2)
    counts = followed(
        [*cart(), *load(1, 2, 2, step=MINUTE)], START + 2 * DAY + np.arange(0, 8 * HOUR, MINUTE)[:420], demand
    )
    assert counts[6] == 3 and (counts[7:14] >= 22).all() and counts[-1] == 3


def test_noise_does_not_make_the_count_flap():
    demand = lambda times: 20 + np.sin(times * 7.7) * np.sin(times * 1.3)  # noqa: E731
    counts = followed([*cart(), *load(1, 3, demand)], START + 3 * DAY + np.arange(0, 12 * HOUR, STEP), demand)
    assert np.count_nonzero(np.diff(counts)) <= 8 and counts.min() >= 21


def test_the_suggested_hpa_leaves_room_for_jumps():
    smooth = sized([*cart(4), *load(4, 3, daily(0.5, 2))])[0]["suggested_hpa"]
    assert smooth == {"min_replicas": 3, "max_replicas": 15, "cpu_utilization": 80, "other_metrics": []}
    jumpy = sized([*cart(4), *load(4, 3, lambda times: np.where(times % HOUR < STEP, 2, 1))])[0]["suggested_hpa"]
    assert jumpy["cpu_utilization"] == 45


def test_profiles_are_in_order():
    events = [*cart(), *load(1, 3, lambda times: daily(20, 40)(times) + noise(4, 2)(times), GIB)]
    found = [sized(events, sizing={"profile": profile}) for profile in ("savings", "balanced", "safe")]
    for less, more in zip(found, found[1:], strict=False):  # noqa: RUF007
        assert less[0]["target"] < more[0]["target"] and less[0]["live_target"] < more[0]["live_target"]
        assert cpu(less[2]) <= cpu(more[2]) and memory(less[2]) < memory(more[2])
    assert cpu(found[0][2]) < cpu(found[2][2])


@pytest.mark.parametrize(
    ("match", "applies"),
    [
        ({"cluster": "def*", "namespace": "shop"}, True),
        ({"cluster": "prod"}, False),
        ({"labels": {"app": "cart", "tier": "gold"}}, True),
        ({"labels": {"app": "till"}}, False),
    ],
)
def test_overrides_match_by_cluster_namespace_and_label(match, applies):
    namespace = manifest("Namespace", "shop", None, metadata={"labels": {"tier": "gold"}})
    sizing = {"min_replicas": 2, "overrides": [{"match": match, "profile": "safe", "max_memory": "100Mi"}]}
    replicas, _, app = sized([namespace, *cart(), *load()], sizing=sizing)
    assert replicas["target"] == 2
    assert (replicas["profile"] == "safe") == (memory(app) == 100 * MIB) == applies


def test_annotations_win_and_a_wrong_one_withholds_advice():
    events = [*cart(annotations={"min-replicas": "5", "min-cpu": "2"}), *load()]
    replicas, _, app = sized(events, sizing={"min_replicas": 3})
    assert (replicas["target"], replicas["live_target"], min(replicas["schedule"]), cpu(app)) == (5, 5, 5, 2000)
    replicas, resources, app = sized([*cart(annotations={"max-memory": "lots"}), *load()])
    assert (replicas["target"], app["target"]) == (None, None) and "kubetide.io/max-memory" in resources["reason"]


def test_excluded_workloads_get_no_message():
    assert advise([*cart(annotations={"ignore": "false"}), *load()], "replicas")
    assert not advise([*cart(annotations={"ignore": "true"}), *load()], "replicas")
    assert not advise(
        [*cart(), *load()], "resources", sizing={"overrides": [{"match": {"namespace": "sh*"}, "ignore": True}]}
    )


def test_steady_advice_is_quiet_but_never_expires():
    messages = advise_all([*cart(), *load(1, 4)])
    for kind, most in (("replicas", 100), ("resources", 10)):
        own = [m for m in messages if m["type"] == kind]
        times = [[datetime.fromisoformat(m[field]).timestamp() for field in ("time", "valid_until")] for m in own]
        assert len(own) <= most and all(until >= time + HOUR for time, until in times)
        assert all(later[0] < earlier[1] for earlier, later in zip(times, times[1:], strict=False))  # noqa: RUF007


def test_a_busy_stateful_set_gets_larger_pods_and_no_more_of_them():
    replicas, _, app = sized([cart()[0] | {"kind": "StatefulSet"}, *load(cpu=2, workload="StatefulSet/cart")])
    assert (replicas["target"], replicas["uncapped_target"], replicas["patch"]) == (1, 3, None)
    assert cpu(app, "patched") == 2200 and replicas["suggested_hpa"] is None


@pytest.mark.parametrize(("least", "expected"), [(4, 5), ("80%", 5), (20, 10), ("100%", 2), ("many", 2)])
def test_no_cut_leaves_a_disruption_budget_with_nothing_to_spare(least, expected):
    spec = {"selector": {"matchLabels": {"app": "cart"}}, "minAvailable": least}
    budget = manifest("PodDisruptionBudget", "cart", version="policy/v1", spec=spec)
    assert sized([*cart(10), budget, *load(10, 1.1, 0.01, MIB)])[0]["target"] == expected


def test_no_count_overloads_a_pod_that_does_most_of_the_work():
    replicas, _, _ = sized([*cart(6), *load(5, cpu=0.05, memory=MIB), *load(1, cpu=0.9, memory=MIB, first=5)])
    assert (replicas["target"], replicas["live_target"], min(replicas["schedule"])) == (6, 6, 6)
    assert "busiest pod" in replicas["reason"]


def test_a_shortage_at_the_hpas_maximum_is_named_on_thin_history():
    replicas, _, _ = sized([*cart(2), hpa(50, most=2), *load(2, 0.1, 1)])
    assert (replicas["target"], replicas["uncapped_target"], replicas["capped_by"]) == (2, 4, "HPA maxReplicas")
    assert sized([*cart(2), hpa(50, most=2), *load(2, 0.1, 0.5)])[0]["target"] is None
