"""The largest cluster on one worker, on Apache Kafka: python -m bench.scale [SHARE] [MINUTES]

Fifteen days of it are billions of samples, so the worker starts from a checkpoint in which one real hour of usage
stands for each hour of the history. Its bill starts with the run. Then it gets a sample of every container each 15 s
and 20 pod changes a second, with a pending pod and a surge now and then, and at the end it is killed.
"""

import math
import sys
import tempfile
import threading
import time
from pathlib import Path

import confluent_kafka
import numpy as np
import orjson
import psutil

from bench.big_cluster import BigCluster
from streams import packing
from streams.agents.changelog import Key
from streams.agents.checkpoint import Manifest
from streams.agents.tenant import Contact
from streams.broker import topics
from streams.decoding.batch import Origin
from streams.decoding.decoder import Decoder
from streams.engine.engine import Engine
from streams.settings import Settings
from tests.builders import GIB, HOUR, MIB, deleted
from tests.harness import kubetide
from tests.kafka import Kafka, until
from tests.service import Service

SCRAPE_SECONDS, PROBE_SECONDS = 15, 20


def stored_parts(cluster, now):
    engine, hour = Engine("default", Settings()), int(now // HOUR)

    def add(messages):
        decoder = Decoder()
        for message in messages:
            decoder.add(message, Origin("history"))
        engine.add(decoder.finish().batches[0])

    add(cluster.listing(now))
    for moment in range((hour - 1) * HOUR, int(now), 60):
        add(cluster.scrape(moment))
    engine.view()
    engine.history.hours[hour - 1].shelve()
    engine.history.hours[hour - 1].seal()
    engine.since = now
    parts = engine.save() | {"contact": packing.pack(Contact(now))}
    parts |= {f"usage/sums/{old}": parts[f"usage/sums/{hour - 1}"] for old in range(engine.history.first_hour, hour)}
    return {name: packed for name, packed in parts.items() if packed}


def store(service, parts):
    serials = iter(range(1, 10**9))

    def put(packed, kind="chunk"):
        keys = [bytes(Key(0, 0, next(serials), kind)) for _ in packed]
        for key, piece in zip(keys, packed, strict=True):
            service.produce([piece], topics.STATE, key=key)
        return keys

    index = {name: put(packed) for name, packed in parts.items()}
    put(packing.pack(Manifest(clusters={"default": put(packing.pack(index))})), "manifest")


def _size(message):
    """The live count, or the pending pods that a scale-up knows of."""
    return (
        message["live_target"] or 0
        if message["type"] == "replicas"
        else message["pods_placed"] + len(message["unschedulable"])
    )


class Watcher(threading.Thread):
    """Notes how long each awaited change takes to be published."""

    def __init__(self, service):
        super().__init__(daemon=True)
        self.latest, self.awaited, self.seconds, self.heard = {}, {}, {"scale_up": [], "replicas": []}, 0
        self._consumer = confluent_kafka.Consumer(
            {"bootstrap.servers": service.address, "group.id": "bench", "log_level": 0}
        )
        self._consumer.assign(
            [confluent_kafka.TopicPartition(f"{service.prefix}.{name}", 0, 0) for name in ("scale-ups", "replicas")]
        )

    def expect_rise(self, key):
        self.awaited[key] = time.monotonic(), self.latest[key]

    def run(self):
        while True:
            for record in filter(lambda record: record.value(), self._consumer.consume(1000, 0.05)):
                message, key = orjson.loads(record.value()), record.key().decode()
                self.latest[key], self.heard = (
                    _size(message),
                    time.monotonic(),
                )
                if key in self.awaited and self.latest[key] > self.awaited[key][1]:
                    self.seconds[message["type"]].append(time.monotonic() - self.awaited.pop(key)[0])


def feed(service, cluster, watcher, share, seconds, probing=True):
    """Yields after each second's input."""
    began, waiting = math.floor(time.time()), []
    for moment in range(began, began + seconds):
        time.sleep(max(moment - time.time(), 0))
        events = [
            *cluster.scrape(moment, moment % SCRAPE_SECONDS, SCRAPE_SECONDS),
            *cluster.churn(moment, max(int(20 * share), 2)),
        ]
        if probing and moment % PROBE_SECONDS == 0 and moment < began + seconds - 60:
            watcher.expect_rise(f"replicas/default/{cluster.surge(moment // PROBE_SECONDS % len(cluster.controllers))}")
            if "scale_up/default" not in watcher.awaited:
                watcher.expect_rise("scale_up/default")
                waiting.append(cluster.pending(moment))
                events.append(waiting[-1])
        elif waiting and moment % PROBE_SECONDS == PROBE_SECONDS // 2 and "scale_up/default" not in watcher.awaited:
            events += deleted(moment, waiting.pop()["object"])
        service.produce(events)
        yield moment - began


def log_bytes(kafka, service, *names):
    return sum(
        file.stat().st_size for name in names for file in kafka.folder.glob(f"data/{service.prefix}.{name}-*/*.log")
    )


def soak(kafka, service, cluster, watcher, share, minutes):
    worker = service.workers[-1]
    process, memory, lag = psutil.Process(worker.process.pid), [], []
    sizes = np.array([log_bytes(kafka, service, topics.STATE), log_bytes(kafka, service, *topics.INPUTS)])
    cpu = sum(process.cpu_times()[:2])
    for second in feed(service, cluster, watcher, share, minutes * 60):
        if second % 10 == 0:
            memory.append(process.memory_info().rss / GIB)
            lag.append(worker.metric('kubetide_data_age_seconds{cluster="default"}'))
    print(f"CPU: {(sum(process.cpu_times()[:2]) - cpu) / minutes / 60:.2f} cores (target 0.5)")
    for name, values, form in (("memory, GiB (target 4)", memory, ".2f"), ("age of the data, s", lag, ".0f")):
        print(f"{name}, highest in each quarter:", *(format(part.max(), form) for part in np.array_split(values, 4)))
    for kind, name in (
        ("scale_up", "pending pod to scale-up (target 5 s)"),
        ("replicas", "surge to live_target (target 30 s)"),
    ):
        seconds = watcher.seconds[kind] + [math.inf for key in watcher.awaited if key.startswith(kind)]
        print(f"{name}: median {np.median(seconds):.1f} s, worst {max(seconds):.1f} s, of {len(seconds)}")
    state, inputs = (
        np.array([log_bytes(kafka, service, topics.STATE), log_bytes(kafka, service, *topics.INPUTS)]) - sizes
    ) / MIB
    print(f"changelog growth: {state:,.0f} MiB for {inputs:,.0f} MiB of input")


def main(share=1.0, minutes=20):
    share, minutes, now = float(share), int(minutes), time.time()
    cluster = BigCluster(share, int(now) - 15 * 24 * HOUR)
    with tempfile.TemporaryDirectory() as scratch:
        folder, uncompacted = Path(scratch), {"log.cleaner.enable": "false"}
        with (
            Kafka(folder / "kafka", properties=uncompacted).format() as kafka,
            Service(kafka.address, folder, kafka={"partitions": 1}, worker={}) as service,
        ):
            service.make_topics(kubetide("topics", *service.options).stdout)
            store(service, stored_parts(cluster, now))
            print(
                f"{len(cluster.pods):,} pods; state of {log_bytes(kafka, service, topics.STATE) / MIB:,.0f} MiB",
                flush=True,
            )
            service.worker()
            (watcher := Watcher(service)).start()
            for _ in feed(service, cluster, watcher, share, 1200, probing=False):
                if len(watcher.latest) > len(cluster.controllers) and service.workers[-1].get("/readyz"):
                    break
            soak(kafka, service, cluster, watcher, share, minutes)
            service.workers[-1].kill()
            killed = time.monotonic()
            service.worker()
            watcher.expect_rise(key := f"replicas/default/{cluster.surge(len(cluster.controllers) - 1)}")
            any(key not in watcher.awaited for _ in feed(service, cluster, watcher, share, 900, probing=False))
            until(lambda: key not in watcher.awaited, 1, "advice to resume")
            print(f"advice resumes {time.monotonic() - killed:.0f} s after kill -9 (target 90)")


if __name__ == "__main__":
    main(*sys.argv[1:])
