"""Samples per CPU second through `analyze`, and through the worker beside Kafka Streams and Quix Streams.

Every run has 20,000 containers in 5,000 workloads, scraped every 15 s, in unkeyed records whose rows come in a new
order each time. A run is timed from one idle moment to the next, after a warm-up, so the worker's figure includes its
sweeps, its advice and its checkpoints.
"""

import contextlib
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import confluent_kafka
import numpy as np
import orjson
import psutil
from confluent_kafka.admin import NewTopic

from tests.harness import KUBETIDE
from tests.kafka import JARS, Kafka, admin, finish, until
from tests.service import Service

PEERS = Path(__file__).with_name("peers")
WORKLOADS, PODS, CONTAINERS = 5000, 2, ("app", "sidecar")
NAMES = np.array(
    [
        (f"team-{w % 50}", f"service-{w}-7d9f8c6b5-{pod}x{w % 97}q", container, f"Deployment/service-{w}")
        for w, pod, container in itertools.product(range(WORKLOADS), range(PODS), CONTAINERS)
    ],
    dtype=object,
)
# Scrapes in a timed run, by samples a record. Quix Streams gets fewer, or it would take minutes.
SCRAPES = {500: 480, 1: 120}
QUIX_SCRAPES = 20
JAVA_WARM_UP_CPU_SECONDS = 25


def scrapes(per_record, seed=0):
    """An endless run of scrapes, each a list of records."""
    rng = np.random.default_rng(seed)
    cores, size = rng.lognormal(-2, 1, len(NAMES)), rng.lognormal(19.5, 0.8, len(NAMES))
    for moment in itertools.count(int(time.time()) - 12 * 3600, 15):
        order = rng.permutation(len(NAMES))
        columns = dict(zip(("namespace", "pod", "container", "workload"), NAMES[order].T.tolist(), strict=True))
        columns["cpu"] = (cores[order] * rng.uniform(0.5, 1.5, len(order))).round(4).tolist()
        columns["memory"] = (size[order] * rng.uniform(0.98, 1.02, len(order))).astype(int).tolist()
        parts = (
            range(len(order))
            if per_record == 1
            else [slice(i, i + per_record) for i in range(0, len(order), per_record)]
        )
        yield [
            orjson.dumps({"time": moment} | {name: column[part] for name, column in columns.items()}) for part in parts
        ]


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def rate(kafka, topic, process, done, per_record, count, warm_up_cpu_seconds=0):
    """`done` gives the samples that the process has dealt with."""
    options = {"compression.type": "lz4", "linger.ms": 50, "queue.buffering.max.messages": 10**7, "log_level": 0}
    producer, source, sent = (
        confluent_kafka.Producer({"bootstrap.servers": kafka.address} | options),
        scrapes(per_record),
        0,
    )

    def idle():
        before = cpu_seconds(process)
        time.sleep(6)  # longer than the time between two checkpoints
        return cpu_seconds(process) - before < 0.5

    def run(count):
        nonlocal sent
        records, began = (
            [record for scrape in itertools.islice(source, count) for record in scrape],
            cpu_seconds(process),
        )
        for record in records:
            producer.produce(topic, record)
        producer.flush()
        sent += count * len(NAMES)
        until(lambda: done() >= sent, 900, "the samples")
        until(idle, 300, "an idle moment")
        return count * len(NAMES) / (cpu_seconds(process) - began)

    run(count // 4)
    while cpu_seconds(process) < warm_up_cpu_seconds:
        run(count // 2)
    return run(count)


def worker_rate(kafka, folder, per_record):
    with Service(kafka.address, folder, kafka={"partitions": 4}, worker={"checkpoint_seconds": 5}) as service:
        worker = service.worker().ready()

        def done():
            time.sleep(1)  # each look costs the worker some CPU
            return worker.metric('kubetide_events_total{kind="sample",outcome="used"}')

        return rate(kafka, f"{service.prefix}.metrics", worker.process, done, per_record, SCRAPES[per_record])


def peer_rate(kafka, folder, command, *run):
    topic, client = f"peer-{uuid.uuid4().hex[:8]}", admin(kafka.address)
    finish(client.create_topics([NewTopic(topic, 4)]))
    with (folder / "done").open("w") as output, contextlib.ExitStack() as stack:
        process = subprocess.Popen(
            [*command, kafka.address, topic], cwd=folder, stdout=output, stderr=subprocess.DEVNULL
        )
        stack.callback(process.kill)
        return rate(kafka, topic, process, lambda: int(["0", *(folder / "done").read_text().split()][-1]), *run)


def kafka_streams():
    build = JARS.with_name("kafka-streams")
    shutil.copytree(PEERS / "kafka-streams", build, dirs_exist_ok=True)
    subprocess.run(["mvn", "-q", "-B", "compile", "dependency:copy-dependencies"], cwd=build, check=True)
    return ["java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", f"{build}/target/classes:{build}/target/dependency/*", "Peer"]


def quix_streams():
    """In an environment of its own, since it pins libraries that kubetide uses."""
    python = JARS.with_name("quix") / "bin/python"
    subprocess.run([sys.executable, "-m", "venv", python.parent.parent], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "quixstreams==3.28.*"], check=True)
    return [python, PEERS / "quix.py"]


def analyze_rate(folder, per_record):
    path, count = folder / "samples.jsonl", SCRAPES[per_record]
    with path.open("wb") as file:
        file.writelines(record + b"\n" for scrape in itertools.islice(scrapes(per_record), count) for record in scrape)
    before = sum(psutil.Process().cpu_times()[2:4])
    subprocess.run(
        [*KUBETIDE, "analyze", path, "--json"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
    )
    return count * len(NAMES) / (sum(psutil.Process().cpu_times()[2:4]) - before)


def main(*only):
    """`only` may name `analyze` or `worker`, to leave out the rest."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for per_record in SCRAPES if "worker" not in only else ():
            print(
                f"analyze, {per_record} a line: {analyze_rate(folder, per_record):,.0f} samples per CPU second",
                flush=True,
            )
        if "analyze" in only:
            return
        peers = {} if only else {"Kafka Streams": kafka_streams(), "Quix Streams": quix_streams()}
        with Kafka(folder / "kafka").format() as kafka:
            for per_record, count in SCRAPES.items():
                own = worker_rate(kafka, folder, per_record)
                print(f"worker, {per_record} a record: {own:,.0f} samples per CPU second", flush=True)
                runs = ((count, JAVA_WARM_UP_CPU_SECONDS), (QUIX_SCRAPES, 0))
                for (name, command), run in zip(peers.items(), runs, strict=False):
                    theirs = peer_rate(kafka, folder, command, per_record, *run)
                    print(f"  {name}: {theirs:,.0f}; kubetide is {own / theirs:.2f} times as fast", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
