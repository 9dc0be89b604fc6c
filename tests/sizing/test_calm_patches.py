"""Patches that would only be undone, or would restart pods for next to nothing, are not made."""

import pytest

from tests.builders import DAY, HOUR, MIB, START, container, usage
from tests.sizing.scenes import STEP, between, cart, cpu, hpa, load, memory, patched, restarted, sized


def follower():
    autoscaler = hpa()
    autoscaler["spec"]["metrics"] = [{"type": "External"}]
    return autoscaler


def test_a_follower_is_not_cut_below_the_peak_that_its_count_answers():
    _, resources, app = sized([*cart(4), follower(), *load(4, cpu=between(DAY, DAY + HOUR, 0.9, 0.02))])
    assert (cpu(app) < 100, patched(resources)["requests"]["cpu"]) == (True, "1")


def test_an_idle_follower_keeps_the_cpu_that_its_memory_is_worth():
    _, resources, app = sized([*cart(2, [container(memory="2Gi")]), follower(), *load(2, cpu=0.005)])
    assert (cpu(app), patched(resources)["requests"]["cpu"]) == (10, "250m")


def test_cpu_is_not_cut_below_a_past_peak_which_would_bring_more_pods():
    events = [*cart(4, [container(memory="216Mi")]), *load(4, 4, between(DAY, DAY + HOUR, 0.5, 0.05))]
    replicas, resources, app = sized(events)
    assert (replicas["patch"], cpu(app) < 100, patched(resources)["requests"]["cpu"]) == (None, True, "550m")


@pytest.mark.parametrize(("used_mib", "target_mib", "patch"), [(790, 864, False), (840, 928, True)])
def test_one_step_more_memory_restarts_no_pod_while_the_peak_fits(used_mib, target_mib, patch):
    _, resources, app = sized([*cart(2, [container(cpu="550m", memory="832Mi")]), *load(2, memory=used_mib * MIB)])
    assert (memory(app), bool(resources["patch"])) == (target_mib * MIB, patch)


@pytest.mark.parametrize(("used", "target", "patch"), [(0.8, 9, None), (0.7, 8, {"spec": {"replicas": 8}})])
def test_a_count_is_not_cut_by_a_tenth(used, target, patch):
    replicas, _, _ = sized([*cart(10), *load(10, cpu=used)])
    assert (replicas["target"], replicas["patch"]) == (target, patch)


def test_memory_is_not_cut_while_an_oom_kill_is_in_the_history():
    killed = restarted(cart(1, [container(memory="256Mi", limits={"memory": "256Mi"})])[1], START + HOUR, 1, 0, HOUR)
    raised = cart(1, [container(memory="512Mi", limits={"memory": "512Mi"})])[0]
    _, resources, app = sized([raised, killed, *load(1, 9, step=HOUR // 2)])
    assert (app["oom_kills"], memory(app), patched(resources)["requests"]["memory"]) == (1, 256 * MIB, "512Mi")


@pytest.mark.parametrize(("used", "patch"), [(0.93, None), (0.97, {"spec": {"replicas": 11}})])
def test_a_count_is_not_raised_while_half_of_the_margin_is_left(used, patch):
    replicas, _, _ = sized([*cart(10), *load(10, cpu=used)])
    assert (replicas["target"], replicas["patch"]) == (11, patch)


def test_a_bound_moves_the_count_however_slightly():
    replicas, _, _ = sized([*cart(10), *load(10, cpu=0.8)], sizing={"min_replicas": 11})
    assert replicas["patch"] == {"spec": {"replicas": 11}}


@pytest.mark.parametrize(("hours_ago", "patch"), [(3, None), (30, {"spec": {"replicas": 2}})])
def test_a_count_is_not_cut_below_the_last_days_load(hours_ago, patch):
    spike = between(9 * DAY - hours_ago * HOUR, 9 * DAY - (hours_ago - 1) * HOUR, 0.9, 0.1)
    replicas, _, _ = sized([*cart(6), *load(6, 9, spike)])
    assert (replicas["target"], replicas["patch"], "gets no patch" in replicas["reason"]) == (2, patch, not patch)


def test_a_request_is_not_cut_below_the_last_days_load():
    events = [*cart(1, [container(cpu="8")]), *load(1, 3, between(2.5 * DAY, 2.5 * DAY + HOUR, 4, 0.1))]
    events[0]["kind"] = "StatefulSet"
    events[1]["metadata"]["ownerReferences"][0] |= {"kind": "StatefulSet", "name": "cart"}
    _, resources, app = sized(events)
    assert (cpu(app), patched(resources)["requests"]["cpu"]) == (110, "4400m")


def test_cpu_is_not_cut_below_a_peak_that_has_faded():
    events = [*cart(2), *load(2, 12, between(DAY, DAY + HOUR / 2, 0.5, 0.05))]
    assert patched(sized(events)[1])["requests"]["cpu"] == "550m"


@pytest.mark.parametrize(("peak", "target"), [(1.8, 3), (0.1, 6)], ids=["added for CPU", "added for something else"])
def test_pods_that_were_added_for_a_peak_can_go_again_though_each_holds_memory(peak, target):
    first = load(3, 9, between(2 * DAY, 2 * DAY + HOUR, peak, 0.1))
    added = load(3, 7 - 1 / 24, 0.01, first=3, start=START + 2 * DAY + HOUR)
    assert sized([*cart(6, [container(memory="216Mi")]), *first, *added])[0]["target"] == target


@pytest.mark.parametrize(("hours_ago", "target"), [(1, 4), (30, 2)])
def test_one_cut_leads_to_no_other_until_fewer_pods_have_shown_what_they_hold(hours_ago, target):
    gone = [
        usage(f"cart-{i}", (72 - hours_ago) * 60, 0.01, 450 * MIB, step=STEP, workload="Deployment/cart")
        for i in range(4, 8)
    ]
    assert sized([*cart(4), *load(4, 3, 0.01, 450 * MIB), *gone])[0]["target"] == target


def test_an_old_oom_kill_is_no_reason_for_a_slight_raise_of_cpu():
    killed = restarted(cart(1, [container(memory="256Mi", limits={"memory": "256Mi"})])[1], START + HOUR, 1, 0, HOUR)
    raised = cart(1, [container(memory="512Mi", limits={"memory": "512Mi"})])[0]
    _, resources, app = sized([raised, killed, *load(1, cpu=0.93)])
    assert (app["oom_kills"], cpu(app), resources["patch"]) == (1, 1100, None)
