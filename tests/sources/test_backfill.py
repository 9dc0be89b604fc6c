"""`backfill` against a real Prometheus, loaded by promtool."""

import asyncio
import contextlib
import functools
import subprocess
import urllib.request

import numpy as np
import orjson
import pytest
from yarl import URL

from streams.sources import prometheus as client
from streams.sources.backfill import Backfill
from streams.sources.destination import SourceError
from streams.windows.samples import Samples
from tests import producers
from tests.builders import DAY, GIB, HOUR, MIB, MINUTE, START, at, container, deployment, node
from tests.harness import advise, kubetide, require, write_events
from tests.kafka import free_port, until
from tests.producers import CPU, MEMORY
from tests.sources.stand_ins import serving

END, ROLLOUT = START + 14 * DAY, START + 6 * DAY
OLD_POD = "cart-old-1"
OBJECTS = at(END, node("n1", "16"), *deployment("cart", 2, containers=[container(cpu="3", memory="2Gi")]))


@functools.cache
def history():
    """By pod. The first had a spike of memory long ago, and is gone. Each starts with a point for its counter."""
    spans = {OLD_POD: (START, ROLLOUT), "cart-0": (START, END), "cart-1": (ROLLOUT, END)}
    pods = {
        pod: [reading for (reading,) in producers.readings([pod], range(start - 10, end, MINUTE), seed)]
        for seed, (pod, (start, end)) in enumerate(spans.items())
    }
    pods[OLD_POD][3000] = pods[OLD_POD][3000]._replace(memory=1100 * MIB)
    return pods


def series():
    """Name, labels and points."""
    for pod, readings in history().items():
        labels = {"cluster": "eu1", "namespace": "shop", "pod": pod, "container": "app", "id": f"/{pod}/1"}
        yield CPU, labels, [(r.time, r.cpu_seconds) for r in readings]
        yield MEMORY, labels, [(r.time, r.memory) for r in readings[1:]]
        owner = {"owner_kind": "ReplicaSet", "owner_name": "cart-set", "owner_is_controller": "true"}
        yield (
            "kube_pod_owner",
            {"cluster": "eu1", "namespace": "shop", "pod": pod} | owner,
            [(r.time, 1) for r in readings[::30]],
        )
    owner = {
        "cluster": "eu1",
        "namespace": "shop",
        "replicaset": "cart-set",
        "owner_kind": "Deployment",
        "owner_name": "cart",
    }
    yield "kube_replicaset_owner", owner, [(time, 1) for time in range(START, END, 30 * MINUTE)]
    hour, last = range(END - HOUR, END, 15), history()["cart-1"][-120:]
    for trap in ({"container": "POD"}, {"container": ""}):
        yield MEMORY, labels | trap, [(time, 9 * GIB) for time in hour]
    yield CPU, labels | {"id": "/dead"}, [(time, 77_000) for time in hour]
    yield CPU, labels | {"replica": "b"}, [(r.time, r.cpu_seconds) for r in last]
    yield MEMORY, labels | {"replica": "b"}, [(END - 100, "NaN"), (END - 50, "+Inf")]
    for namespace in ("a", "b"):  # with no kube-state-metrics
        other = {"cluster": "us1", "namespace": namespace, "pod": "web-7d9f8c6b5-x2x4q", "container": "app"}
        yield CPU, other, [(time, (time - hour[0]) / 2) for time in hour]
        yield MEMORY, other, [(time, GIB * (2 if time == hour[5] else 1)) for time in hour]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    require("prometheus", "promtool")
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    with (folder / "history").open("w") as text:
        for name, labels, points in series():
            written = ",".join(f'{label}="{value}"' for label, value in labels.items() if value)
            text.writelines(f"{name}{{{written}}} {value} {time}\n" for time, value in points)
        text.write("# EOF\n")
    load = "promtool tsdb create-blocks-from openmetrics --max-block-duration=1000h history data"
    subprocess.run(load.split(), cwd=folder, check=True, capture_output=True)
    (folder / "prometheus.yml").touch()
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--storage.tsdb.retention.time=100y"]
    command = ["prometheus", *options, f"--web.listen-address={address}"]

    def ready():
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://{address}/-/ready"):
            return True

    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            until(ready, what="Prometheus")
            yield f"http://{address}"
        finally:
            process.kill()


def fetched(address, matchers='cluster="us1"', headers=None):
    async def fetch():
        async with client.connected(URL(address), headers or {}, None) as server:
            return [samples async for samples in Backfill(server, matchers, END - HOUR, END).chunks()]

    return asyncio.run(fetch())


def table(chunks):
    samples = Samples.joined(chunks)
    names = [samples.names[code] for code in samples.codes]
    return sorted(zip(names, samples.time, np.nan_to_num(samples.cpu_cores), samples.memory_bytes, strict=True))


def test_fourteen_days_give_the_advice_that_the_samples_give_directly(prometheus, tmp_path):
    options = ["--prometheus", prometheus, "--days", 14, "--end", END, "--match", 'cluster="eu1"']
    done = kubetide("backfill", *options, "--output", tmp_path / "usage.jsonl.gz")
    assert done.returncode == 0, done.stderr
    assert done.stderr.endswith("Loaded 40,320 samples, of 14 days.\n")
    analysed = kubetide("analyze", "--json", write_events(tmp_path / "objects", OBJECTS), tmp_path / "usage.jsonl.gz")
    # A rate belongs to the middle of its interval.
    readings = [reading._replace(time=reading.time - 30) for own in history().values() for reading in own[1:]]
    direct = advise([*OBJECTS, *(sample | {"workload": "Deployment/cart"} for sample in producers.native(readings))])
    assert list(map(orjson.loads, analysed.stdout.splitlines())) == direct
    (sized,) = next(message for message in direct if message["type"] == "resources")["containers"]
    assert sized["history"]["samples"] == 40_320 and 1100 * MIB <= sized["target"]["memory_bytes"] < 2 * GIB


def test_peaks_within_a_minute_count_and_a_deployment_is_told_by_its_pods_name(prometheus):
    rows = table(fetched(prometheus))
    assert {name for name, *_ in rows} == {f"{space} web-7d9f8c6b5-x2x4q app Deployment/web" for space in "ab"}
    assert [row[2:] for row in rows[:60]] == [(0, GIB), (0.5, 2 * GIB)] + [(0.5, GIB)] * 58


def test_a_query_that_is_too_large_is_split_and_loses_nothing(prometheus, monkeypatch):
    whole = fetched(prometheus)
    monkeypatch.setattr(client, "MAX_ANSWER_BYTES", 4000)
    parts = fetched(prometheus)
    assert (len(whole), table(parts)) == (1, table(whole)) and len(parts) > 2


def test_headers_are_sent_and_passing_failures_are_retried(prometheus, monkeypatch):
    calls = []

    def flaky_gate(request):
        calls.append(request.path)
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        if request.headers["Authorization"] != "Bearer hunter2":
            return 401, b""
        if len(calls) % 3 == 0:
            return 503, b""
        with urllib.request.urlopen(prometheus + request.path, body or None) as answer:
            return 200, answer.read()

    monkeypatch.setattr(client, "PAUSES_SECONDS", [0] * 6)
    with serving(flaky_gate) as port:
        gate = f"http://127.0.0.1:{port}"
        assert table(fetched(gate, headers={"Authorization": "Bearer hunter2"})) == table(fetched(prometheus))
        refused = kubetide("backfill", "--prometheus", gate, "-o", "-", "-H", "Authorization: Bearer hunter3")
    assert refused.returncode == 1 and "401" in refused.stderr and "hunter" not in refused.stderr


@pytest.mark.parametrize("sign", [{"warnings": ["store 2 is down"]}, {"isPartial": True}])
def test_history_with_a_part_missing_is_not_taken(monkeypatch, sign):
    monkeypatch.setattr(client, "PAUSES_SECONDS", [0])
    with serving(lambda _: (200, {"data": []} | sign)) as port, pytest.raises(SourceError, match="only part"):
        fetched(f"http://127.0.0.1:{port}")


@pytest.mark.parametrize(
    ("path", "matchers", "words"),
    [
        ("", "", "2 clusters; choose one"),
        ("", 'cluster="mars"', "must scrape the kubelets"),
        ("", "cluster=", "parse error"),
        ("/elsewhere", "", "404"),
    ],
)
def test_a_mistake_is_named(prometheus, path, matchers, words):
    with pytest.raises(SourceError, match=words):
        fetched(prometheus + path, matchers)
