"""A large cluster sums its hours in parts, and stores their amounts by slot."""

import numpy as np
import pytest

from streams.windows import history, sums
from tests.builders import DAY, GIB, HOUR, MINUTE, START, at, deployment, usage
from tests.harness import fed
from tests.windows.test_history import series, summary


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(history, "_OPEN_ROWS_PER_MIB", 0)
    monkeypatch.setattr(sums, "_PRECISE_CONTAINERS", 0)


def noisy(hours):
    rng, minutes = np.random.default_rng(0), hours * 60
    loads = [usage(f"cart-{i}", minutes, rng.random(minutes), rng.uniform(0.5, 1, minutes) * GIB) for i in range(5)]
    return [*at(START, *deployment("cart", 5)), *loads, usage("cart-0", 1, 1, start=START + hours * HOUR)]


def test_sums_in_parts_equal_those_made_at_once(monkeypatch):
    whole = summary(fed(noisy(3)))
    monkeypatch.setattr(sums, "_CELLS_AT_ONCE", 2 * 60)
    assert summary(fed(noisy(3))) == whole


@pytest.mark.parametrize("strategy", [{}, {"strategy": "crane"}])
def test_sealing_changes_no_advice(large, monkeypatch, strategy):
    events = [noisy(2 * DAY // HOUR)]
    sealed = fed(events, history={"exact_mib": 0}, replicas=strategy)
    monkeypatch.setattr(history, "_OPEN_ROWS_PER_MIB", 1000)
    exact = fed(events, replicas=strategy)
    assert sum(bool(each.sealed) for each in sealed.history.hours.values()) > 40
    assert [item.value for item in sealed.sweep(True)] == [item.value for item in exact.sweep(True)]


def test_a_late_pod_fills_its_gap_in_a_sealed_hour_without_doubling_the_peak(large):
    steady, gap = usage("cart-0", 6 * 60, 1, GIB), START + 11 * MINUTE
    patchy = [usage("cart-1", 11, 1, GIB), usage("cart-1", 6 * 60 - 14, 1, GIB, gap + 3 * MINUTE)]
    engine = fed([*at(START, *deployment("cart", 2)), steady, *patchy], history={"exact_mib": 0})
    fed([usage("cart-0", 1, 1, GIB, START + number * HOUR) for number in (4, 5)], engine)
    assert engine.history.hours[START // HOUR].sealed
    assert series(engine, minutes=15).tolist() == [2000] * 12 + [1000] * 2 + [2000]
    fed([usage("cart-1", 3, 1, GIB, gap)], engine)
    assert series(engine, minutes=15).tolist() == [2000] * 15
    assert series(engine, "memory_bytes", minutes=15).tolist() == [2 * GIB] * 15


def test_pods_that_come_one_by_one_into_sealed_hours_add_up_closely(large):
    sealed, exact = (series(fed(events, history={"exact_mib": 0})) for events in (noisy(9), [noisy(9)]))
    assert abs(sealed - exact).max() < 4 / 32 * exact.max()  # half a step at each of four merges
    assert sealed.mean() == pytest.approx(exact.mean(), rel=0.01)
