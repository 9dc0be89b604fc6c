"""Every line of every `sh` block, run by a shell against Apache Kafka and kube-apiserver on loopback."""

import gzip
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import orjson
import pytest
import typer

from streams.cli.main import app
from tests import shop
from tests.builders import DAY, deployment, node, usage
from tests.control_plane import control_plane
from tests.docs import pages
from tests.harness import ROOT, require
from tests.kafka import free_port, until
from tests.web.serving import Server, running

NOT_RUN = {
    r"docker ": "needs a Docker daemon; tests/deploy checks the Compose file",
    r"kubetide backfill ": "tests/sources runs it against Prometheus",
    r"kubetide demo\b": "tests/demo runs it",
    r"(\w+=\S+ )*(pytest|python -m|\.ci/run)\b": "a test or a benchmark; test_references.py finds its files",
}
LASTING = {
    r"kubetide worker ": "event=started",
    r"kubetide serve ": "event=serving",
    r"kubetide collect (?!.*--once)": "Following the cluster",
    r"kubetide tail (?!.*--once)": "Cluster demo",
    r"python examples/consumer.py ": "cpu_millicores",
    r"python examples/alert_handler.py ": "firing",
}
"""What each command that runs until it is stopped prints once it works."""
PRICE_LIST = "region,instance_type,vcpu,memory_gib,on_demand_usd_hour,as_of\n{},{},2,8,0.096,2026-07-01\n"
RUN = [line for line in pages.commands() if not any(re.match(pattern, line) for pattern in NOT_RUN)]


def calls(line):
    """The arguments of each `kubetide` in a pipeline."""
    return [words[1:] for words in map(shlex.split, re.split(r" \| | && ", line)) if words[0] == "kubetide"]


@pytest.mark.parametrize("line", list(filter(calls, pages.commands())))
def test_the_command_line_parses(line):
    for name, *arguments in calls(line):
        typer.main.get_command(app).commands[name].make_context(name, arguments)  # raises on wrong usage


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """What the docs take the reader to have."""
    folder = tmp_path_factory.mktemp("files")
    start = int(time.time()) - 3 * DAY  # so that the advice has not expired
    objects = orjson.dumps({"kind": "List", "time": start, "items": [node("n1"), *deployment("cart")]})
    samples = usage("cart-0", 3 * DAY // 60, cpu=0.25, memory=2**28, start=start, step=900)
    rows = "".join(f"{second},shop,cart-0,app,0.25,256Mi\n" for second in samples["time"])
    contents = {
        "cluster.json": objects,
        "objects.json": objects,
        "cluster.jsonl.gz": gzip.compress(objects + b"\n"),
        "usage.jsonl.gz": gzip.compress(orjson.dumps(samples)),
        "samples.csv.gz": gzip.compress(f"time,namespace,pod,container,cpu,memory\n{rows}".encode()),
        "settings.yaml": b"history: {days: 20}",
        "aws.csv": PRICE_LIST.format("us-east-1", "m5.large").encode(),
        "azure.csv": PRICE_LIST.format("eastus", "Standard_D2s_v5").encode(),
        "gcp.csv": PRICE_LIST.format("us-central1", "n2-standard-2").encode(),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    for name in ("deploy", "examples", "Makefile", "pyproject.toml", "constraints.txt"):
        (folder / name).symlink_to(ROOT / name)
    (folder / ".venv").symlink_to(sys.prefix)
    return folder


@pytest.fixture(scope="module")
def service(kafka, tmp_path_factory):
    """Output topics that hold the demo's advice."""
    topics = Server(kafka, tmp_path_factory.mktemp("service"))
    topics.publish(*shop.advice())
    return topics.service


@pytest.fixture(scope="module")
def kubeconfig(tmp_path_factory):
    require("kubectl", "helm")
    with control_plane(tmp_path_factory.mktemp("plane")) as plane:
        plane.create(node("n1"))
        yield plane.kubeconfig()


def localized(line, request):
    """The line and its environment, with this test's servers in place of the reader's."""
    variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    if re.search(r"--broker |examples/", line):
        service = request.getfixturevalue("service")
        line = re.sub(r"--broker \S+", f"--broker {service.address}", line)
        line = re.sub(r"(examples/\S+) \S+", rf"\1 {service.address} {service.prefix}", line)
        variables |= {"KUBETIDE_PREFIX": service.prefix, "KUBETIDE_KAFKA__PARTITIONS": "2"}
    if re.match(r"kubectl|helm|kubetide collect", line):
        variables["KUBECONFIG"] = str(request.getfixturevalue("kubeconfig"))
    if re.match(r"kubetide (worker|serve) ", line):
        line += f" --port {free_port()}"
    line = re.sub(r"--alertmanager \S+", f"--alertmanager http://127.0.0.1:{free_port()}", line)
    if line.startswith("helm "):
        line += " --take-ownership"  # of what another page applies from deploy/rbac.yaml
    else:
        assert not re.search(r"://|[a-z]:\d|0\.0\.0\.0", line.replace("http://127.0.0.1", "")), (
            "it must stay on loopback"
        )
    return re.sub(r"^make ", "make --dry-run ", line), variables


@pytest.mark.parametrize("line", RUN, ids=lambda line: line[:80])
def test_the_command_works(line, files, tmp_path, request):
    assert re.match(r"(kubetide|kubectl|helm|make|python examples/\S+|\.) ", line), "run it here, or add it to NOT_RUN"
    command, variables = localized(line, request)
    folder, log = shutil.copytree(files, tmp_path / "work", symlinks=True), tmp_path / "log"
    sign = next((sign for pattern, sign in LASTING.items() if re.match(pattern, line)), None)
    shell = ["bash", "-o", "pipefail", "-c", f"exec {command}" if sign else command]
    options = {"cwd": folder, "env": variables | {"HOME": str(tmp_path)}, "stdin": subprocess.DEVNULL}
    with log.open("w") as output, running(*shell, stdout=output, stderr=output, **options) as process:
        if sign:
            until(lambda: process.poll() is not None or sign in log.read_text(), what=sign)
            assert process.poll() is None, log.read_text()
            process.send_signal(signal.SIGINT)
        assert process.wait(120) in ((0, 130) if sign else (0,)), log.read_text()
    assert not re.search(r"Traceback|Rejected \d", log.read_text()), log.read_text()
    for written in re.findall(r"--(?:out|output|html|plot) (\S+)", line):
        assert (folder / written).exists(), log.read_text()
