"""CPU seconds and peak memory of each command and file format: small, at a usual size, and at ten times that.

Each figure is one run of the whole process, start-up included. Words on the command line choose cases by name.
"""

import contextlib
import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import breadth_inputs as inputs
from tests import producers, shop
from tests.builders import DAY, HOUR, START, stamp
from tests.kafka import Kafka, until
from tests.service import Service
from tests.sources.stand_ins import serving
from tests.web.serving import Server

# The kernel's count for a child starts at its parent's size, so the command reads its own peak.
MEASURED = """import atexit, pathlib, re, runpy, sys, time
report = pathlib.Path(sys.argv.pop(1))
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
atexit.register(lambda: report.write_text(f"{time.process_time()} {peak()}"))
runpy.run_module("streams", run_name="__main__")"""

FORMATS = {
    "JSON Lines": (inputs.lines(producers.native), 100_000, "samples"),
    "JSON Lines, gzip": (inputs.zipped_lines, 100_000, "samples"),
    "JSON array": (inputs.json_array, 100_000, "samples"),
    "JSON columns": (inputs.json_columns, 100_000, "samples"),
    "CSV": (inputs.table, 100_000, "samples"),
    "YAML": (inputs.yaml_list, 10_000, "samples"),
    "PodMetricsList": (inputs.lines(producers.pod_metrics), 20_000, "samples"),
    "prometheus-kafka-adapter": (inputs.lines(producers.adapter), 20_000, "samples"),
    "Vector": (inputs.lines(producers.vector), 20_000, "samples"),
    "Telegraf": (inputs.lines(producers.telegraf), 20_000, "samples"),
    "OTLP JSON": (inputs.otlp_json, 10_000, "samples"),
    "OTLP protobuf": (inputs.otlp_protobuf, 20_000, "samples"),
    "kubectl JSON": (inputs.kubectl_json, 1000, "pods"),
    "kubectl YAML": (inputs.kubectl_yaml, 1000, "pods"),
}
SENT = ("JSON Lines", "prometheus-kafka-adapter", "kubectl JSON")


class Commands(contextlib.ExitStack):
    """Each method runs one at a size, and gives its CPU seconds and peak MiB."""

    def __init__(self):
        super().__init__()
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    @functools.cached_property
    def _kafka(self):
        return self.enter_context(Kafka(self._folder / "kafka").format())

    def _run(self, *arguments, meanwhile=lambda process: None):
        report, log = self._folder / "report", self._folder / "log"
        command = [sys.executable, "-c", MEASURED, report, *map(str, arguments)]
        with log.open("w") as errors, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors) as process:
            meanwhile(process)
        assert process.returncode == 0 and "reject" not in log.read_text().lower(), log.read_text()[-2000:]
        seconds, kib = map(float, report.read_text().split())
        return seconds, kib / 1024

    def _file(self, write, size):
        write(path := self._folder / "input", size)
        return path

    def analyze(self, write, size):
        return self._run("analyze", "--json", self._file(write, size))

    def backtest(self, pods):
        return self._run("backtest", "--warm-up", inputs.HISTORY_DAYS - 1, self._file(inputs.history, pods))

    def send(self, write, size):
        return self._run("send", self._file(write, size), *Service(self._kafka.address, self._folder).options)

    def _advice(self, workloads):
        """With a day of hourly costs for each."""
        server = Server(self._kafka, self._folder)
        server.publish(*shop.advice(), *(it for number in range(workloads) for it in shop.renamed(f"app{number}")))
        for hour in range(START, START + DAY, HOUR):
            cost = shop.one("cost", scope="workload", start=stamp(hour), end=stamp(hour + HOUR))
            names = (f"shop/Deployment/app{number}" for number in range(workloads))
            server.publish(*(cost | {"id": f"cost/demo/workload/{name}/{hour}", "name": name} for name in names))
        return server

    def tail(self, workloads):
        return self._run("tail", "--once", *self._advice(workloads).service.options)

    def serve(self, workloads):
        server = self._advice(workloads)

        def visit(process):
            try:
                until(lambda: server.get("/api/cost?limit=1").status == 200, what="the server")
                assert server.get("/").status == server.get("/metrics").status == 200
            finally:
                process.terminate()

        return self._run("serve", "--port", server.port, *server.service.options, meanwhile=visit)

    def collect(self, pods):
        with serving(inputs.api_server(pods)) as port:
            settings = {
                "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
                "contexts": [{"name": "it", "context": {"cluster": "it"}}],
                "users": [],
                "current-context": "it",
            }
            (path := self._folder / "kubeconfig").write_text(json.dumps(settings))
            return self._run("collect", "--once", "--kubeconfig", path, "--output", "-")

    def backfill(self, containers):
        with serving(inputs.prometheus(containers)) as port:
            span = ["--days", 1, "--end", START + 2 * DAY]
            return self._run("backfill", "--prometheus", f"http://127.0.0.1:{port}", *span, "--output", "-")


def cases(commands):
    """Name, how to run it, and the usual size with its unit."""
    yield "`analyze`, 8 days", functools.partial(commands.analyze, inputs.history), 200, "pods"
    yield "`backtest`, 8 days", commands.backtest, 100, "pods"
    yield "`collect --once`", commands.collect, 3000, "pods"
    yield "`backfill`, 1 day", commands.backfill, 200, "containers"
    yield "`tail --once`", commands.tail, 500, "workloads"
    yield "`serve`", commands.serve, 500, "workloads"
    for command, names in (("send", SENT), ("analyze", FORMATS)):
        for name in names:
            write, usual, unit = FORMATS[name]
            yield f"`{command}`, {name}", functools.partial(getattr(commands, command), write), usual, unit


def main():
    print("| Case | Usual size | CPU s: small, usual, ten times | Growth | Peak MiB | Growth |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    with Commands() as commands:
        for name, run, usual, unit in cases(commands):
            if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
                seconds, mib = zip(*map(run, (usual // 20, usual, usual * 10)), strict=True)
                time = f"{', '.join(f'{each:.1f}' for each in seconds)} | {seconds[2] / seconds[1]:.1f}"
                memory = f"{', '.join(f'{each:.0f}' for each in mib)} | {mib[2] / mib[1]:.1f}"
                print(f"| {name} | {usual:,} {unit} | {time} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
