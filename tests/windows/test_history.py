"""The window: sums by series, in any order, sealed or not, saved or not."""

import random

import numpy as np
import pytest

from streams.engine.engine import Engine
from streams.settings import Settings
from streams.windows import histograms, history
from streams.windows.hour import Hour
from tests.builders import DAY, GIB, HOUR, MIB, MINUTE, START, at, deleted, deployment, stamp, usage
from tests.harness import fed

FIRST = START // MINUTE


def series(engine, field="cpu_millicores", minutes=180, start=FIRST):
    """The one series that has pods."""
    (number,) = set(engine.history.containers.attribution.series.tolist()) - {-1}
    return engine.history.minutes(field, np.array([number]), start, start + minutes)[0]


def summary(engine):
    hours = {
        number: sorted((engine.history.containers.rows.keys[line[0]], *line[1:]) for line in hour.containers.tolist())
        for number, hour in engine.history.hours.items()
    }
    grids = [np.nan_to_num(series(engine, field), nan=-1).tolist() for field in ("cpu_millicores", "memory_bytes")]
    return hours, grids, engine.history.cpu_histograms().count.sum()


def test_pods_are_summed_by_minute():
    engine = fed([*at(START, *deployment("cart", 2)), usage("cart-0", 90, 0.25, GIB), usage("cart-1", 90, 0.5, GIB)])
    assert series(engine, minutes=90).tolist() == [750] * 90
    assert series(engine, "memory_bytes", 90).tolist() == [2 * GIB] * 90
    assert np.isnan(series(engine)[90:]).all()


def test_pods_scraped_minutes_apart_still_add_up():
    scrapes = [usage(f"cart-{i}", 180, 1, start=START + i * MINUTE, step=5 * MINUTE) for i in range(4)]
    engine = fed([*at(START, *deployment("cart", 4)), *scrapes])
    assert series(engine)[3:178].tolist() == [4000] * 175
    assert np.nansum(series(engine, "readings")) == 4 * 36


def test_the_latest_cpu_reading_and_the_highest_memory_fill_a_minute():
    engine = fed([*at(START, *deployment("cart")), usage("cart-0", 1, [4, 3, 2, 1], [MIB, 9 * MIB, MIB, MIB], step=15)])
    assert (series(engine)[0], series(engine, "memory_bytes")[0]) == (1000, 9 * MIB)


def test_start_up_is_kept_apart():
    controller, pod = deployment("cart", created=START)
    pod["status"]["conditions"][0]["lastTransitionTime"] = stamp(START + 90)
    engine = fed([*at(START + 90, controller, pod), usage("cart-0", 10, [2, 2] + [0.1] * 8)])
    assert np.isnan(series(engine)[:2]).all()
    assert series(engine)[2:10].tolist() == [100] * 8
    assert engine.history.hours[START // HOUR].containers["startup_peak"].tolist() == [2000]


@pytest.mark.parametrize("seed", range(5))
def test_order_repeats_and_restarts_change_nothing(seed):
    rng, values = random.Random(seed), np.random.default_rng(seed)
    messages = at(START, *deployment("cart", 3)) + [
        usage(f"cart-{i}", 20, values.random(60), values.integers(MIB, GIB, 60), START + part * 20 * MINUTE + i, 20)
        for i in range(3)
        for part in range(9)
    ]
    shuffled = messages + rng.sample(messages, 10)
    rng.shuffle(shuffled)
    restored = Engine("default", Settings())
    for name, part in fed(shuffled[:20]).save().items():
        restored.load(name, part)
    assert summary(fed(shuffled[20:], restored)) == summary(fed(messages))


def test_sealed_hours_keep_their_sums_and_take_late_pods_once():
    objects = at(START, *deployment("cart", 2))
    first, late = usage("cart-0", 600, 0.25, GIB), usage("cart-1", 600, 0.5, GIB)
    sealed = fed([*objects, first, first, late, late], history={"exact_mib": 0})
    assert sealed.history.hours[START // HOUR].sealed
    assert summary(sealed) == summary(fed([*objects, first, late]))


def test_old_hours_leave_the_window_but_not_the_histograms():
    days = [usage("cart-0", 1440, 1, start=START + day * DAY, step=5 * MINUTE) for day in range(4)]
    window = fed([*at(START, *deployment("cart")), *days], history={"days": 1}).history
    assert len(window.hours) == 26
    cpu = window.cpu_histograms()
    assert cpu.count.sum() == 4 * 288
    assert histograms.percentile(histograms.CPU_EDGES_CORES, cpu.weights, 0.9)[0] == pytest.approx(1.0163, abs=1e-4)


@pytest.mark.parametrize("exact_mib", [0, 1])
def test_samples_wait_for_their_pods_however_many_hours_are_put_away(exact_mib, monkeypatch):
    monkeypatch.setattr(history, "_OPEN_ROWS_PER_MIB", 1)
    objects = at(START, *deployment("cart", 2))
    hours = [usage(f"cart-{i}", 60, 0.25 + hour, GIB, START + hour * HOUR) for hour in range(12) for i in range(2)]
    late = fed(hours + objects, history={"exact_mib": exact_mib})
    assert not late.history.hours[START // HOUR].open
    assert summary(late) == summary(fed(objects + hours))


def test_shelved_hours_merge_exactly(monkeypatch):
    monkeypatch.setattr(history, "_OPEN_ROWS_PER_MIB", 1)
    values = np.random.default_rng(0).random((4, 150))
    partitions = [usage("cart-0", 600, values[part], GIB, START + part * MINUTE, 4 * MINUTE) for part in range(4)]
    events = at(START, *deployment("cart")) + partitions
    assert summary(fed(events, history={"exact_mib": 1})) == summary(fed(events))


@pytest.mark.parametrize("seed", range(10))
def test_sums_kept_up_step_by_step_equal_those_made_at_once(seed):
    rng, objects = random.Random(seed), deployment("cart", 4, created=START + 10 * MINUTE)
    objects[1]["status"]["conditions"][0]["lastTransitionTime"] = stamp(START + 25 * MINUTE)
    steps = [rng.choice([20, 60, 70, 300]) for _ in range(4)]
    samples = [
        usage(f"cart-{i}", 1, rng.random(), rng.randrange(MIB, GIB), time)
        for i, step in enumerate(steps)
        for time in range(START + rng.randrange(900), START + 80 * MINUTE, step)
    ]
    events = sorted(samples, key=lambda sample: sample["time"][0] + rng.expovariate(1 / 120))
    for item in at(START, *objects):
        events.insert(rng.randrange(len(events)), item)
    stepwise = fed([])
    for event in events:
        assert all(hour.minutes for hour in fed([event], stepwise).history.hours.values())
    assert summary(stepwise) == summary(fed([events]))


def test_a_pod_that_expires_revises_no_hour():
    controller, gone, stays = deployment("cart", 2, created=START)
    gone["status"]["conditions"][0]["lastTransitionTime"] = stamp(START + 90)
    events = [*at(START + 90, controller, gone, stays), usage("cart-0", 60, 1), *deleted(START + HOUR - 1, gone)]
    engine = fed([*events, usage("cart-1", 24 * 60 + 30, 1)], history={"days": 1})
    before = engine.history.hours[START // HOUR + 12].revision
    fed([usage("cart-1", 1, 1, start=START + 25 * HOUR)], engine)
    assert ("shop", "cart-0") not in engine.view().snapshot.owners
    assert engine.history.hours[START // HOUR + 12].revision == before


def test_the_last_hours_are_never_sealed():
    engine = fed([*at(START, *deployment("cart")), usage("cart-0", 5 * 60 + 30, 1)], history={"exact_mib": 0})
    fed([usage("cart-0", 1, 1, start=START + 5 * HOUR + 55 * MINUTE)], engine)
    sealed = {number - START // HOUR for number, hour in engine.history.hours.items() if hour.sealed}
    assert sealed == {0, 1, 2}


def test_a_lagging_producer_does_not_make_hours_open_and_close(monkeypatch):
    shelved, shelve = [], Hour.shelve
    monkeypatch.setattr(Hour, "shelve", lambda hour: (shelved.append(hour.number), shelve(hour)))
    times = range(START, START + 3 * HOUR, 2 * MINUTE)
    rounds = [[usage("cart-0", 1, 1, start=time + 90 * MINUTE), usage("cart-1", 1, 1, start=time)] for time in times]
    fed([at(START, *deployment("cart", 2)), *rounds], history={"exact_mib": 0})
    assert len(shelved) < 2 * len(set(shelved))
