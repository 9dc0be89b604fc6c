import os
import pty
import re
import subprocess

import orjson
import pytest

from streams import report
from streams.events.costs import Cost
from streams.events.outputs import MODELS
from streams.events.rejected import Rejected
from streams.report import board as boards
from streams.report import steps
from tests import shop
from tests.builders import DAY, HOUR, START, deployment, node, pod, stamp, usage
from tests.harness import KUBETIDE, SHARED, advise, kubetide, needs_shared, write_events


def models(messages):
    return [MODELS[message["type"]].model_validate(message) for message in messages]


def shown(capsys, messages):
    report.show(models(messages))
    return capsys.readouterr().out


def test_the_report_leads_with_the_saving_and_what_to_do(capsys):
    text = shown(capsys, shop.advice())
    assert f"${shop.one('savings')['saving_per_hour'] * 730:,.0f} a month" in text.splitlines()[1]
    marks = ["Do first", "Add 1 node", "Grow 1 workload", "Drain ", "Shrink ", "\nWorkloads", "\nDrains", "\nCosts"]
    assert sorted(marks, key=text.index) == marks
    assert max(map(len, text.splitlines())) <= 80
    assert text.isascii()


def test_the_steps_add_up_to_the_saving():
    saved = [step.effect for step in steps.steps(shop.board(shop.advice()).clusters["demo"]) if "saves" in step.effect]
    total = sum(float(re.sub(r"[^\d.]", "", effect)) for effect in saved)
    assert total == pytest.approx(shop.one("savings")["saving_per_hour"] * 730, abs=2)


def test_a_row_shows_what_both_patches_do_and_not_two_targets_that_spend_the_same_slack(capsys):
    replicas, resources = shop.renamed("web")
    container = resources["containers"][0] | {
        "target": {"cpu_millicores": 115, "memory_bytes": 2**29},
        "patched": {"cpu_millicores": 600, "memory_bytes": None},
    }
    replicas |= {"target": 2, "uncapped_target": 2, "patch": {"spec": {"replicas": 2}}}
    text = shown(capsys, [replicas, resources | {"containers": [container]}])
    assert re.search(r"shrink +shop/web +6 -> 2 +1 CPU -> 600m +2Gi\n", text)


def test_hostile_names_stay_text_in_the_report_and_in_lines(capsys):
    messages = shop.hostile()
    text = shown(capsys, messages)
    lines = [report.line(message) for message in models(messages)]
    assert shop.SPELLED + r"\x1b[2J\u202e" in text.replace("\n", "")
    assert all(line.isprintable() for line in lines + text.splitlines())
    assert all(shop.SPELLED in line for line in lines)
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("kind", MODELS)
def test_each_type_has_something_to_show_alone(capsys, kind):
    text = shown(capsys, [message for message in shop.advice() if message["type"] == kind])
    assert len(text.splitlines()) > 1


def test_a_long_table_says_how_much_it_leaves_out(capsys):
    text = shown(capsys, [message for number in range(40) for message in shop.renamed(f"web-{number}")])
    assert "Shrink 40 workloads" in text
    assert "and 25 more" in text


def test_a_long_name_is_not_broken_and_its_figures_stay_in_their_columns(capsys):
    name = "nginx-ingress-controller-default-backend-of-the-storefront"
    lines = shown(capsys, [*shop.renamed(name), *shop.renamed("web")]).splitlines()
    assert f"  shrink  shop/{name}" in lines
    header, long, short = (line for line in lines if "CPU" in line)
    assert header.index("CPU a pod") == long.index("1 CPU") == short.index("1 CPU")


@pytest.mark.parametrize(
    ("objects", "owner", "row"),
    [
        ([], {"workload": "Deployment/web"}, r"no patch +shop/web +none -> 280m +none -> 3\d\dMi\n"),
        ([node("n1"), pod("web-0")], {}, r"no patch +shop/web-0 +(1 +)?1 CPU -> 280m +1Gi -> 3\d\dMi\n"),
    ],
)
def test_targets_that_no_patch_can_set_are_shown_and_not_called_keep(capsys, objects, owner, row):
    assert re.search(row, shown(capsys, advise([*objects, usage("web-0", 2880, 0.25, 3e8, step=300, **owner)])))


def test_nodes_whose_pods_are_unknown_are_not_said_to_hold_no_saving(capsys):
    assert "no saving can be judged" in " ".join(shown(capsys, advise([node("n1"), node("n2")])).split())


def test_a_step_that_stops_a_workloads_only_replica_says_so():
    texts = [step.text for step in steps.steps(shop.board(shop.advice()).clusters["demo"])]
    assert [text for text in texts if "downtime" in text] == [
        "Replace 1 node with cheaper capacity: legacy-0 (downtime for 1 workload)"
    ]


def test_a_drain_that_only_lacks_room_is_nothing_to_do():
    def todo(rule):
        blocked = shop.one("eviction", blocked_by={"rule": rule, "pod": None})
        return steps.steps(shop.board([blocked]).clusters["demo"])

    assert (len(todo("no-room")), len(todo("local-storage"))) == (0, 1)


def test_the_report_shows_the_newest_hours_costs_in_whatever_order_they_come(capsys):
    costs = [
        shop.one("cost", id=f"cost/{hour}", scope="cluster", start=stamp(START + hour * HOUR), per_hour=hour)
        for hour in (1, 3, 2)
    ]
    assert re.search(r"cluster +\$2,190 ", shown(capsys, costs))


def test_many_alerts_of_one_kind_hide_no_other(capsys):
    names = [*["oom_kills"] * 20, "replicas_short"]
    alerts = [shop.one("alert", id=f"alert/{number:02}", name=name) for number, name in enumerate(names)]
    text = shown(capsys, alerts)
    assert (text.count("oom_kills:"), text.count("replicas_short:")) == (3, 1)
    assert "and 17 more of oom_kills" in text


@pytest.mark.parametrize(("millicores", "note"), [(1000, True), (3000, False)])
def test_a_need_for_more_replicas_is_not_shown_beside_the_larger_request_that_meets_it(capsys, millicores, note):
    replicas, resources = shop.renamed("web")
    container = resources["containers"][0] | {"patched": {"cpu_millicores": millicores, "memory_bytes": None}}
    capped = replicas | {"target": 6, "uncapped_target": 15, "patch": None}
    assert ("(needs 15)" in shown(capsys, [capped, resources | {"containers": [container]}])) == note


def test_a_board_keeps_only_the_newest_costs_and_rejections_and_forgets_an_emptied_cluster():
    def cost(scope, hour):
        return shop.one("cost", id=f"cost/{scope}/{hour}", scope=scope, start=stamp(START + hour * HOUR))

    hours = [*range(500, 900), *range(500)]
    messages = [cost(scope, hour) for scope in ("cluster", "workload") for hour in hours]
    messages += [shop.one("rejected", id=f"rejected/{number}") for number in range(boards.MAX_REJECTED + 5)]
    board = shop.board(messages)
    kept = {message.id for message in board.clusters["demo"].all(Cost)}
    assert kept == {"cost/workload/899"} | {f"cost/cluster/{hour}" for hour in range(60, 900)}
    assert len(board.clusters["demo"].all(Rejected)) == boards.MAX_REJECTED
    for message in messages:
        board.put(message["id"], None)
    assert not board.clusters


def test_analyze_is_useful_with_objects_alone_and_says_what_it_left_out(tmp_path):
    events = [node("n1"), node("n2"), *deployment("web", 2, ("n1", "n2")), {"kind": "Service"}, {"pod": "web-0"}]
    done = kubetide("analyze", write_events(tmp_path / "objects.jsonl", events))
    assert done.returncode == 0
    assert re.search(r"1\. +Drain 1 node: n\d +saves \$\d+ a month", done.stdout)
    assert "No advice for 1 workload, because no usage" in done.stdout
    assert "are advised" not in done.stdout
    assert "objects.jsonl:7" in done.stdout.replace("\n", "").replace(" ", "")
    assert "Used 0 samples and 5 objects. Skipped 1" in done.stderr
    assert "Rejected 1 record" in done.stderr


def test_analyze_json_stays_clean_on_a_terminal_and_logs_the_requests(tmp_path):
    events = [node("n1"), *deployment("web"), usage("web-0", 2 * DAY // 60, cpu=0.1, memory=2**28, step=300)]
    terminal, its_end = pty.openpty()
    command = [*KUBETIDE, "analyze", "--json", write_events(tmp_path / "events.jsonl", events)]
    output = subprocess.run(command, stdout=subprocess.PIPE, stderr=its_end, check=True).stdout
    assert {orjson.loads(line)["type"] for line in output.splitlines()} >= {"replicas", "resources", "cost"}
    os.close(its_end)
    with os.fdopen(terminal, "rb") as screen:
        assert re.search(rb"app: target: \d+k \d+m; uncappedTarget: \d+k \d+m;", screen.read1(65_536))


@needs_shared
def test_a_real_dump_fits_80_columns():
    done = kubetide("analyze", SHARED / "data/clusters/gke_2021_apps.json.gz")
    assert "Costs a month" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80
