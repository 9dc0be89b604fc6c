"""Random clusters with bursts, churn, duplicates and late data."""

import math
import random
from collections import defaultdict

import orjson
import pytest
from pytest import approx

from streams.costs.advisor import Costs
from streams.engine.engine import Engine
from streams.prices.book import PriceBook
from streams.settings import Settings
from tests.builders import DAY, GIB, HOUR, START, at, container, deleted, manifest, node, pod, usage
from tests.costs.bills import NODE, PRICES, claim, clock, mounting, volume
from tests.harness import advise, advise_all, latest, replay

SPAN = 3 * HOUR
SETTINGS = {
    "costs": {"labels": ["team"], "share_idle": True, "shared_namespaces": ["system"], "cluster_fee_per_hour": 0.1}
}


def cluster(seed):
    dice = random.Random(seed)

    def life(make):
        """Created, perhaps changed, perhaps deleted."""
        created, seen, changed, gone = sorted(START + dice.randint(-HOUR, SPAN) for _ in range(4))
        events = at(max(seen, START), first := make(created))
        events += at(max(changed, START) + 1, dice.choice([first, make(created)]))
        return events + deleted(max(gone, START) + 2, first) * (dice.random() < 0.5)

    def some_node(name, created):
        size = {"cpu": dice.choice(["0", "2", "8"]), "instance_type": dice.choice(["m5.large", "e2-medium", "odd"])}
        return node(name, created=created, **size)

    def some_pod(number, created):
        size = container(cpu=dice.choice([None, "100m", "3"]), memory=dice.choice([None, "9Gi"]))
        labels, spec = {"team": dice.choice("ab")}, mounting("data") if number < 3 else None
        where = {"node": f"n{number % 5}", "namespace": "system" if number % 4 == 3 else "shop", "created": created}
        return pod(f"p{number % 12}", f"Job/j{number % 6}", containers=[size], labels=labels, spec=spec, **where)

    events = at(START, node("n0")) + at(START + dice.randint(0, SPAN), volume())
    events += life(lambda created: claim("data", created=created))
    cron = {"ownerReferences": [{"kind": "CronJob", "name": "nightly"}]}
    events += at(START + dice.randint(0, SPAN), manifest("Job", "j1", version="batch/v1", metadata=cron))
    for name in ("n1", "n2", "n3", "n3"):
        events += life(lambda created, name=name: some_node(name, created))
    for number in range(16):
        events += life(lambda created, number=number: some_pod(number, created))
        start, cpu, memory = START + dice.randint(0, SPAN), dice.expovariate(0.2), dice.expovariate(0.1) * GIB
        events.append(usage(f"p{number % 12}", dice.randint(1, 90), cpu, memory, start, dice.choice([60, 300])))
    return events


def by_id(messages):
    return {each["id"]: each for each in messages}


@pytest.mark.parametrize("seed", range(15))
def test_every_hour_adds_up_and_nothing_is_negative(seed):
    hours = defaultdict(lambda: defaultdict(list))
    for each in advise(cluster(seed), "cost", **SETTINGS):
        hours[each["start"]][each["scope"]].append(each | each["parts"])
        assert all(value >= 0 for value in (each | each["parts"]).values() if isinstance(value, float))
    assert len(hours) >= 3
    for hour in hours.values():

        def total(field, *scopes, hour=hour):
            return approx(math.fsum(each[field] for scope in scopes for each in hour[scope]), abs=1e-9)

        whole = hour["cluster"][0]
        for part in ("cpu", "memory", "gpu"):
            assert whole[part] == total(part, "workload", "idle") and whole[part] == total(part, "node")
        for scope in ("workload", "namespace", "label"):
            assert whole["amount"] - whole["fee"] == total("amount", scope, "idle")
            assert whole["per_hour"] - 0.1 == total("per_hour", scope, "idle")
            assert whole["amount"] - whole["fee"] * bool(hour["idle"][0]["charged"]) == total("charged", scope, "idle")


@pytest.mark.parametrize("seed", range(6))
def test_late_and_repeated_events_end_in_the_same_bills(seed):
    events, settings, said = cluster(seed), Settings(**SETTINGS), {}
    engine, dice = Engine("default", settings), random.Random(seed)
    for event in dice.sample(events + events[::3], len(events + events[::3])):
        engine.add(replay([event]).recording.batches[0])
        said |= {item.id: item.value for item in engine.sweep(dice.random() < 0.2) if item.type == "cost"}
    said |= {item.id: item.value for item in engine.sweep(settled=True) if item.type == "cost"}
    assert by_id(map(orjson.loads, filter(None, said.values()))) == by_id(advise(events, "cost", **SETTINGS))


@pytest.mark.parametrize("seed", range(3))
def test_sweeping_every_minute_ends_in_the_same_bills(seed):
    events = cluster(seed)
    assert latest(advise_all(events, "cost", **SETTINGS)) == by_id(advise(events, "cost", **SETTINGS))


def test_a_namespace_label_that_comes_late_moves_past_hours():
    team = manifest("Namespace", "shop", None, metadata={"labels": {"team": "red"}})
    events = at(START, NODE, pod("a")) + clock(2) + at(START + 3 * HOUR, team)
    said = latest(advise_all(events, "cost", **SETTINGS))
    assert [each["name"] for each in said.values() if each["scope"] == "label"] == ["team=red"] * 4


def test_past_hours_are_billed_newest_first_and_a_few_at_a_time_while_input_flows(monkeypatch):
    monkeypatch.setattr("streams.costs.advisor._POD_HOURS_PER_SWEEP", 4)
    engine = Engine("default", Settings())
    engine.add(replay(at(START, NODE, pod("a")) + clock(9)).recording.batches[0])
    sweeps = [engine.advise(settled) for settled in (False, False, True)]
    hours = [[each.period.hour % 24 for each in sweep.values() if hasattr(each, "period")] for sweep in sweeps]
    assert hours == [[7, 8, 9], [4, 5, 6], [0, 1, 2, 3]]
    assert ["alerts/cost-jump" in sweep for sweep in sweeps] == [False, False, True]


def test_only_the_hours_that_changed_are_worked_out_again():
    settings = Settings(prices=PRICES, history={"days": 1})
    engine, costs = Engine("default", settings), Costs(settings.costs, PriceBook(settings.prices))

    def hours_after(events):
        engine.add(replay(events).recording.batches[0])
        return [int(name.removeprefix("costs/")) - START // HOUR for name in costs.advise(engine.view())]

    assert hours_after(at(START, NODE, pod("a"), pod("old")) + deleted(START + 9, pod("old")) + clock(23.5)) == [
        *range(24)
    ]
    assert hours_after(at(START + 23.6 * HOUR, NODE, pod("a"))) == [23]
    assert hours_after([usage("a", 5, cpu=2, start=START + 5 * HOUR)]) == [5]
    late = pod("b", created=START + 7 * HOUR + 1)
    assert hours_after(deleted(START + 8.5 * HOUR, late)) == [7, 8]
    assert hours_after(clock(DAY / HOUR + 1.5)) == [23, 24, 25]  # forgetting the old pod revises nothing
