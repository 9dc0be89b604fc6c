import csv
import io

import pytest
import yaml
from pytest import approx
from typer.testing import CliRunner

from streams.cli.main import app
from tests.builders import START, at, node, pod
from tests.costs.bills import NODE, PRICES, clock, volume
from tests.harness import kubetide, write_events

SETTINGS = {"prices": PRICES, "costs": {"cluster_fee_per_hour": 0.4}}
OBJECTS = at(START, NODE, volume(), pod("a", labels={"team": "red"}), pod("b", namespace="ops"))
EVENTS = OBJECTS + clock(30)


@pytest.fixture
def costs(tmp_path):
    def run(*options, events=EVENTS, **settings):
        (tmp_path / "settings.yaml").write_text(yaml.safe_dump(SETTINGS | settings))
        source = [write_events(tmp_path / "events.jsonl", events)] if events else []
        return CliRunner().invoke(
            app, ["costs", *map(str, source), "--config", str(tmp_path / "settings.yaml"), *options]
        )

    return run


def column(done, field="amount", key="name"):
    return {row[key]: float(row[field]) for row in csv.DictReader(io.StringIO(done.stdout))}


@pytest.mark.parametrize(
    ("by", "per_hour"),
    [
        ("cluster", {"default": 7}),
        ("node", {"n1": 5.6, "(overhead)": 1.4}),
        ("namespace", {"shop": 1.1, "ops": 1.1, "(idle)": 4.4, "(overhead)": 0.4}),
        ("workload", {"shop/Pod/a": 1.1, "ops/Pod/b": 1.1, "(idle)": 4.4, "(overhead)": 0.4}),
        ("label:team", {"team=red": 1.1, "team=": 1.1, "(idle)": 4.4, "(overhead)": 0.4}),
    ],
)
def test_every_grouping_adds_up_to_the_cluster(costs, by, per_hour):
    done = costs("--by", by, "--csv")
    assert column(done) == approx({name: 30 * rate for name, rate in per_hour.items()})
    assert column(done, "per_hour") == approx(per_hour)


def test_a_period_is_chosen_and_split(costs):
    done = costs("--by", "cluster", "--csv", "--every", "day", "--from", "2026-01-05T20:00", "--to", "2026-01-06T02:00")
    assert column(done, key="period") == approx({"2026-01-05": 28, "2026-01-06": 14})


def test_files_are_billed_beyond_the_history(costs):
    done = costs("--by", "cluster", "--csv", history={"days": 1}, events=OBJECTS + clock(72))
    assert column(done) == approx({"default": 7 * 72})


def test_a_node_groups_price_is_billed(costs):
    group = {"name": "general", "labels": {"kubernetes.io/hostname": "n1"}, "price_per_hour": 2}
    assert column(costs("--by", "node", "--csv", node_groups=[group]))["n1"] == 60


def test_shared_costs_are_charged_once(costs):
    done = costs("--csv", costs={"cluster_fee_per_hour": 0.4, "share_idle": True})
    assert column(done, "charged") == approx({"shop": 105, "ops": 105, "(idle)": 0, "(overhead)": 0})


def test_the_table_has_a_total_and_says_what_is_guessed(costs):
    assert "$210" in next(line for line in costs().stdout.splitlines() if "Total" in line)
    guessed = costs(prices={}, events=at(START, node("n1", instance_type="odd"), pod("a"))).stdout
    assert "shop ~" in guessed and "estimated from generic rates" in guessed and "Left out: network" in guessed


@pytest.mark.parametrize("value", ["=1+1", "x;=1+1", "x\r@SUM(A1)", "[red]\x1b[2J"])
def test_names_stay_text_in_a_spreadsheet_and_a_terminal(costs, value):
    events = at(START, NODE, pod("a", labels={"-k": value}))
    rows = list(csv.reader(io.StringIO(costs("--by", "label:-k", "--csv", events=events).stdout)))
    assert len(rows) == 4 and rows[1][3].startswith("'-k=")
    assert not any(piece.startswith(tuple("=+-@\t\r")) for row in rows for cell in row for piece in cell.split(";"))
    shown = costs("--by", "label:-k", events=events).stdout
    assert "\x1b" not in shown and value[:1] in shown


@pytest.mark.parametrize(
    ("options", "events", "problem"),
    [
        (["--by", "team"], OBJECTS, "label:KEY"),
        (["--from", "2026-02-01", "--to", "2026-01-01"], OBJECTS, "--from must come before --to"),
        ([], None, "give files to read, or --broker"),
    ],
)
def test_wrong_usage_is_named(costs, options, events, problem):
    done = costs(*options, events=events)
    assert done.exit_code == 2 and problem in done.stderr


def test_a_broker_gives_what_the_files_give(costs, service):
    service.settings |= SETTINGS
    service.worker().ready()
    service.produce(EVENTS)
    service.agrees_with_analyze(EVENTS)
    assert kubetide("costs", *service.options, "--csv").stdout == costs("--csv").stdout
    unknown = kubetide("costs", *service.options, "--by", "label:team")
    assert unknown.returncode == 1 and "costs.labels" in unknown.stderr


def test_a_cluster_with_no_pods_is_all_idle_under_any_label(costs):
    done = costs("--by", "label:team", "--csv", events=at(START, NODE) + clock(1))
    assert column(done) == approx({"(idle)": 5.6, "(overhead)": 0.4})
