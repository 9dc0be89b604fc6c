"""The backtest, on histories whose figures can be worked out by hand."""

import numpy as np
import orjson
import pytest

from streams.backtest import output, scores
from streams.backtest.hpa import Hpa
from streams.settings import Settings
from tests.builders import DAY, GIB, HOUR, MIB, START, usage
from tests.harness import kubetide, replay, write_events
from tests.sizing.scenes import between, cart, load


def figures(events, warm_up=2):
    (batch,) = replay(events).recording.batches
    return list(output.lines(scores.score(batch, Settings(), warm_up, 0.5, lambda _: None)))[-1]["measures"]


def column(measure, field):
    return {policy: line[field] for policy, line in measure.items()}


def test_steady_use():
    """Ten pods of one core and 1Gi use 2 cores in all, and 100Mi each."""
    found = figures([*cart(10), *load(10, 4, 0.2, 100 * MIB)])
    assert column(found["live"], "capacity") == pytest.approx({"current": 5, "kubetide": 1.5, "hpa": 2}, abs=0.01)
    assert column(found["weekly"], "capacity") == {"current": 5, "kubetide": 1.5, "crane": 2}
    assert column(found["cpu"], "capacity") == {"current": 5, "kubetide": 1.1, "vpa": 1.235}
    assert column(found["memory"], "capacity") == {"current": 10.24, "kubetide": 1.08, "vpa": 2.5}
    assert {line["unserved"] for measure in found.values() for line in measure.values()} == {0}
    assert column(found["live"], "changes_per_day") == {"current": 0, "kubetide": 0, "hpa": 0.5}


def test_no_policy_sees_a_surprise_coming():
    """One sample of 100 cores and 4Gi opens the only day that is scored."""
    spike = (2 * DAY, 2 * DAY + 60)
    found = figures([*cart(), *load(1, 3, between(*spike, 100, 0.5), between(*spike, 4 * GIB, 100 * MIB))])
    unserved = pytest.approx(99 / (100 + 287 * 0.5), abs=1e-5)
    assert column(found["live"], "unserved") == dict.fromkeys(("current", "kubetide", "hpa"), unserved)
    assert column(found["memory"], "memory_overruns") == {"current": 1, "kubetide": 1, "vpa": 1}


def test_a_weekly_count_is_held_against_the_days_after():
    """Demand doubles on the second day that is scored: both mornings' counts of 3 meet it, the first's twice over."""
    found = figures([*cart(), *load(1, 4, between(3 * DAY, 4 * DAY, 4, 2))])
    assert found["weekly"]["kubetide"]["unserved"] == pytest.approx((0 + 1 + 1) / (2 + 4 + 4))


def test_samples_alone_score_requests_and_a_gap_scores_nothing():
    hinted = {"workload": "Deployment/cart"}
    found = figures([*load(1, 3, **hinted), usage("cart-0", 1440, 0.5, start=START + 6 * DAY, step=HOUR, **hinted)])
    assert column(found["cpu"], "days") == {"kubetide": 2, "vpa": 2} and "live" not in found


def test_the_hpa_has_a_tolerance_and_a_window():
    demand = np.array([2000, 2150, 4000, 1000, 1000, 1000, 1000, 1000, 1000], float)
    assert Hpa(4, 0.5).counts(0, demand, 1000).tolist() == [4, 4, 4, 8, 8, 8, 8, 8, 2]


def test_table_json_and_plot(tmp_path):
    history = write_events(tmp_path / "history.jsonl", [*cart(2), *load(2, 2)])
    done = kubetide("backtest", history, "--plot", tmp_path / "plot.svg")
    assert done.returncode == 0 and all(word in done.stdout for word in ("as it ran", "HPA", "Crane", "VPA", "1.10x"))
    assert "shop/Deployment/cart" in (tmp_path / "plot.svg").read_text()
    lines = [orjson.loads(line) for line in kubetide("backtest", history, "--json").stdout.splitlines()]
    assert [line["scope"] for line in lines] == ["workload", "total"] and lines[0]["measures"] == lines[1]["measures"]


@pytest.mark.parametrize(("options", "status", "words"), [([], 1, "over 1 day"), (["--plot", "plot.txt"], 2, ".png")])
def test_what_cannot_be_done_is_explained(tmp_path, options, status, words):
    done = kubetide("backtest", write_events(tmp_path / "short.jsonl", [*cart(), *load(1, 0.5)]), *options)
    assert (done.returncode, done.stdout) == (status, "") and words in done.stderr
