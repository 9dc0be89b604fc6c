"""What a first-time user types."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from streams.cli.main import app
from tests.builders import START, at, node, pod
from tests.costs.bills import clock
from tests.harness import KUBETIDE, ROOT, kubetide, write_events


def run(*arguments, input=""):
    return CliRunner().invoke(app, list(map(str, arguments)), input=input)


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run("--version").stdout == f"kubetide {version}\n"


def test_help_loads_no_heavy_library():
    code = "import sys, streams.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "typer" in loaded
    assert not {"aiokafka", "fastapi", "faust", "numpy", "pydantic"} & set(loaded)


def test_analyze_says_that_a_pipe_brought_nothing():
    done = kubetide("analyze", "-", input="")
    assert (done.returncode, done.stderr.strip()) == (0, "The input was empty.")


@pytest.mark.parametrize("piped", ["", "Cluster default, as of today\n\nWorkloads\n"])
def test_patches_fails_on_an_empty_pipe_or_a_report(tmp_path, piped):
    done = run("patches", "-", "--out", tmp_path / "out", input=piped)
    assert done.exit_code == 1
    assert "give what `analyze --json`" in done.stderr


def test_a_page_that_cannot_be_saved_is_refused_before_the_work(tmp_path):
    done = run("analyze", "unread.json", "--html", tmp_path / "missing/page.html")
    assert done.exit_code == 2
    assert "there is no folder" in done.stderr


def test_the_costs_table_keeps_names_whole_in_80_columns_and_its_decimals_alike(tmp_path):
    name = "nginx-ingress-controller-default-backend-00"
    events = write_events(tmp_path / "events.jsonl", at(START, node("n1"), pod(name)) + clock(100))
    lines = run("costs", events, "--by", "workload").stdout.splitlines()
    assert max(map(len, lines)) <= 80
    rows = [line for line in lines if "$" in line]
    assert [row.split()[0] for row in rows] == [f"shop/Pod/{name}", "(idle)", "Total"]
    assert all(re.fullmatch(r"[^$]+\$\d+\.\d\d +\$0\.\d{4}", row) for row in rows), rows


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_full_disk_is_one_line(tmp_path, options):
    write_events(path := tmp_path / "nodes.jsonl", at(START, node("n1")))
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*KUBETIDE, "analyze", path, *options], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "kubetide: [Errno 28] No space left on device\n")
