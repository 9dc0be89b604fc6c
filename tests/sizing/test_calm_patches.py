"""Patches that would only be undone, or would restart pods for next to nothing, are not made."""

import pytest

from tests.builders import DAY, HOUR, MIB, START, container
from tests.sizing.scenes import between, cart, cpu, hpa, load, memory, patched, restarted, sized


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
