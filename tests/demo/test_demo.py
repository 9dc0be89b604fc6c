import os
import signal
import subprocess
import sys
import zipfile

import psutil

from streams.demo.simulation import Simulation
from streams.events.outputs import MODELS
from tests import shop
from tests.builders import DAY, START
from tests.harness import KUBETIDE, ROOT
from tests.kafka import until
from tests.web.serving import get


def test_the_cluster_has_something_to_say_on_every_topic():
    assert {message["type"] for message in shop.advice()} == set(MODELS)
    assert {bool(it["blocked_by"]) for it in shop.advice() if it["type"] == "eviction"} == {True, False}
    assert shop.one("scale_up")["nodes"]
    assert shop.one("scale_up")["unschedulable"]
    assert shop.one("savings")["saving_per_hour"] > 0
    assert shop.one("replicas", "checkout")["capped_by"]
    assert sum(message["type"] == "rejected" for message in shop.advice()) == 1
    usage = next(event for event in Simulation(START).history() if "cpu" in event)
    assert usage["time"][-1] - usage["time"][0] > 7 * DAY


def test_the_wheel_runs_the_demo_once_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    # Variables meant for a real deployment must not lead the demo there.
    variables = {"PYTHONPATH": str(tmp_path / "site"), "KUBETIDE_BROKER": "no address", "KUBETIDE_KAFKA__TLS": "true"}
    command = [*KUBETIDE, "demo", "--once", "--html", "page.html"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    for heading in ("Do first", "Alerts", "Workloads", "Drains", "Scale-up", "Costs", "Rejected input"):
        assert f"\n{heading}" in done.stdout
    assert "storefront" in (tmp_path / "page.html").read_text()


def test_on_apache_kafka_it_ends_with_the_address_keeps_feeding_and_leaves_no_worker(service):
    with subprocess.Popen([*KUBETIDE, "demo", *service.options], stdout=subprocess.PIPE, text=True) as demo:
        try:
            address = next(line for line in demo.stdout if line.startswith("The page is at")).split()[-1]
            (worker,) = psutil.Process(demo.pid).children()
            until(lambda: get(int(address.rpartition(":")[2]), "/api/savings").status == 200)
            sent = len(service.records("metrics"))
            until(lambda: len(service.records("metrics")) > sent, what="live data")
        finally:
            demo.send_signal(signal.SIGTERM)
        assert demo.wait(30) == 0
    assert not worker.is_running()
