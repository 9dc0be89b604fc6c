import pytest

from tests.alerts.history import firing, turns
from tests.builders import DAY, HOUR, START, at, container, deleted, deployment, node, pod, usage
from tests.costs.bills import PRICES, claim, clock, mounting

JUMP = START + 3 * DAY
BEFORE = at(START, node("n1", cpu="32"), *deployment("cart", 2), *deployment("db"))
MORE = deployment("cart", 4, created=JUMP)[3:]


def ticking(hours):
    return [event for hour in range(hours) for event in clock(72 + hour)]


def test_a_doubling_fires_after_two_hours_pages_after_eight_and_holds_through_a_dip():
    events = BEFORE + at(JUMP, *MORE) + ticking(15) + deleted(JUMP + 10 * HOUR, MORE[0])
    events += deleted(JUMP + 12 * HOUR, MORE[1])
    found = [(minutes / 60 - 72, *rest) for minutes, *rest in turns(events, "cost_jump", prices=PRICES)]
    assert found == [(2, "warning", "cart"), (8, "critical", "cart"), (13, "resolved", "cart")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (at(JUMP, *MORE), "it runs 4 pods in place of 2"),
        (at(JUMP, *deployment("cart", 2, containers=[container(cpu="3")])), "request or use 6 CPU in place of 2 CPU"),
        ([usage("cart-0", 180, cpu=4, start=JUMP)], "request or use 5 CPU in place of 2 CPU"),
        (
            at(JUMP, claim("data", "300Gi", created=JUMP), *deployment("cart", 2, spec=mounting("data"))),
            "more or larger volumes",
        ),
    ],
)
def test_the_cause_is_named(change, cause):
    (alert,) = firing(BEFORE + change + clock(75), "cost_jump", prices=PRICES)
    assert alert["labels"]["workload"] == "cart" and cause in alert["reason"] and "usual $2.20" in alert["reason"]


def test_a_workload_that_takes_its_cluster_with_it_is_one_incident():
    large = pod("cart-9", "Deployment/cart", "n2", [container(cpu="30")], created=JUMP)
    events = BEFORE + at(JUMP, node("n2", cpu="32", created=JUMP), large) + clock(75)
    (alert,) = firing(events, "cost_jump", prices=PRICES)
    assert alert["id"] == "alert/default/cost_jump"
    assert "it runs 2 nodes in place of 1, mostly for shop/Deployment/cart (+$30.10)" in alert["reason"]


def test_a_nightly_job_a_short_burst_and_a_new_workload_are_no_jumps():
    nightly = [usage("cart-0", 240, cpu=8, start=START + day * DAY + day * 600, step=600) for day in range(4)]
    burst = usage("db-0", 55, cpu=8, start=JUMP + 2 * HOUR)
    events = BEFORE + at(JUMP, *deployment("new", 5, created=JUMP)) + nightly + [burst]
    assert not firing(events + clock(76), "cost_jump", prices=PRICES)
    assert firing(BEFORE + nightly[3:] + clock(76), "cost_jump", prices=PRICES)


def test_a_lasting_jump_becomes_the_usual_cost():
    events = BEFORE + at(JUMP, *MORE)
    assert [len(firing(events + clock(24 * days), "cost_jump", prices=PRICES)) for days in (4, 8)] == [1, 0]


def test_the_cause_stays_right_while_a_jump_becomes_usual():
    events = BEFORE + at(JUMP, *deployment("cart", 8, created=JUMP)[3:])
    (alert,) = firing(events + clock(24 * 6 + 3), "cost_jump", prices=PRICES)
    assert "for at least 47 hours: it runs 8 pods in place of 2" in alert["reason"]


def test_backfilled_hours_are_no_usual_cost():
    """The nodes and pods that the young ones replaced were never seen."""
    samples = [usage("cart-0", 82 * 60, cpu=0.1, step=HOUR)]
    survivors = [node("n1", cpu="32"), *deployment("cart", 2), node("n2", cpu="32", created=JUMP), *MORE]
    events = samples + at(JUMP + 10 * HOUR, *survivors)
    assert not firing(events, "cost_jump", prices=PRICES)
    assert firing(events + BEFORE, "cost_jump", prices=PRICES)
