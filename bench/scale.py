"""The largest cluster on one worker, on Apache Kafka: python -m bench.scale [SHARE] [MINUTES]

Fifteen days of it are billions of samples, so the worker starts from a checkpoint in which one real hour of usage
stands for each hour of the history. Its bill starts with the run. Then it gets a sample of every container each 15 s
and 20 pod changes a second. Every 7 s a pod turns pending, a workload surges, and a small cluster in the same partition
scales a Deployment. At the end the worker is killed.
"""

import math
import sys
import tempfile
import threading
import time
from collections import defaultdict, deque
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
from streams.decoding.batch import Batch, Origin
from streams.decoding.decoder import Decoder
from streams.engine.engine import Engine
from streams.settings import Settings
from streams.windows.history import UNSEALED_HOURS
from tests.builders import GIB, HOUR, MIB, deployment
from tests.harness import kubetide
from tests.kafka import Kafka
from tests.service import Service

SCRAPE_SECONDS, PROBE_SECONDS, WARM_UP_SECONDS = 15, 7, 60


def stored_parts(cluster, now):
    engine, hour, decoder = Engine("default", Settings()), int(now // HOUR), Decoder()
    for message in cluster.listing(now):
        decoder.add(message, Origin("history"))
    engine.add(decoder.finish().batches[0])
    for samples in cluster.decoded_scrapes(range((hour - 1) * HOUR, int(now), 60)):
        engine.add(Batch("default", samples))
    engine.view()
    model, engine.since = engine.history.hours[hour - 1], now
    parts = engine.save() | {"contact": packing.pack(Contact(now))}
    parts["usage/histograms"] = packing.pack(engine.history.cpu_histograms())
    model.opened()
    model.shelve()
    shelved = range(hour - UNSEALED_HOURS, hour - 1)
    parts |= {f"usage/hour/{old}": model.shelved for old in shelved}
    model.seal()
    parts |= {f"usage/sums/{old}": model.sealed for old in range(engine.history.first_hour, shelved.start)}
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
    """The number that a probe raises."""
    if message["type"] == "scale_up":
        return message["pods_placed"] + len(message["unschedulable"])
    return message["current"] if message["cluster"] == "neighbour" else message["live_target"] or 0


class Watcher(threading.Thread):
    """Notes how long each awaited change takes to be published."""

    def __init__(self, service):
        super().__init__(daemon=True)
        self.latest, self.awaited, self.seconds = {}, defaultdict(deque), defaultdict(list)
        self._consumer = confluent_kafka.Consumer(
            {"bootstrap.servers": service.address, "group.id": "bench", "log_level": 0}
        )
        self._consumer.assign(
            [confluent_kafka.TopicPartition(f"{service.prefix}.{name}", 0, 0) for name in ("scale-ups", "replicas")]
        )

    def expect(self, probe, key, least=None):
        """By default, any rise."""
        self.seconds[probe].append(math.inf)
        least = least or self.latest[key] + 1
        self.awaited[key].append((least, time.monotonic(), self.seconds[probe], len(self.seconds[probe]) - 1))

    def run(self):
        while True:
            for record in filter(lambda record: record.value(), self._consumer.consume(1000, 0.05)):
                key = record.key().decode()
                self.latest[key], awaited = _size(orjson.loads(record.value())), self.awaited[key]
                while awaited and self.latest[key] >= awaited[0][0]:
                    _, since, seconds, place = awaited.popleft()
                    seconds[place] = time.monotonic() - since


def feed(service, cluster, share, seconds):
    """Yields after each second's input."""
    began = math.floor(time.time())
    for moment in range(began, began + seconds):
        time.sleep(max(moment - time.time(), 0))
        samples = cluster.scrape(moment, moment % SCRAPE_SECONDS, SCRAPE_SECONDS)
        service.produce([*samples, *cluster.churn(moment, max(int(20 * share), 2))])
        yield moment - began


def probe(service, cluster, watcher, number):
    """The surge's clock starts with the usage, so it includes the wait for the next scrape."""
    now, scaled = time.time(), deployment("cart", number)[0]
    watcher.expect("surge to live_target (target 30 s)", f"replicas/default/{cluster.surge(number * 83)}")
    watcher.expect("pending pod to scale-up (target 5 s)", "scale_up/default", number)
    watcher.expect("a neighbour's change to its advice", "replicas/neighbour/shop/Deployment/cart", number)
    service.produce([cluster.pending(now), scaled | {"cluster": "neighbour", "time": now}])


def log_bytes(kafka, service, *names):
    return sum(
        file.stat().st_size for name in names for file in kafka.folder.glob(f"data/{service.prefix}.{name}-*/*.log")
    )


def soak(kafka, service, cluster, watcher, share, minutes):
    worker = service.workers[-1]
    process, memory, lag = psutil.Process(worker.process.pid), [], []
    sizes = np.array([log_bytes(kafka, service, topics.STATE), log_bytes(kafka, service, *topics.INPUTS)])
    cpu = sum(process.cpu_times()[:2])
    for second in feed(service, cluster, share, minutes * 60):
        memory.append(process.memory_info().rss / GIB)
        if second % PROBE_SECONDS == 0 and second < minutes * 60 - 45:
            probe(service, cluster, watcher, second // PROBE_SECONDS + 1)
            lag.append(worker.metric('kubetide_lag_records{stage="engine"}'))
    print(f"CPU: {(sum(process.cpu_times()[:2]) - cpu) / minutes / 60:.2f} cores (target 0.5)")
    for name, values, form in (("memory, GiB (target 4)", memory, ".2f"), ("lag, records", lag, ".0f")):
        print(f"{name}, highest in each quarter:", *(format(part.max(), form) for part in np.array_split(values, 4)))
    for name, seconds in watcher.seconds.items():
        median, high = np.percentile(seconds, [50, 99], method="inverted_cdf")
        print(f"{name}: median {median:.1f} s, 99th percentile {high:.1f}, worst {max(seconds):.1f}, of {len(seconds)}")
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
            service.produce([deployment("cart", 0)[0] | {"cluster": "neighbour"}])
            any(len(watcher.latest) > len(cluster.controllers) + 1 for _ in feed(service, cluster, share, 600))
            list(feed(service, cluster, share, WARM_UP_SECONDS))
            soak(kafka, service, cluster, watcher, share, minutes)
            service.workers[-1].kill()
            watcher.expect("resume", key := f"replicas/default/{cluster.surge(0)}")
            service.worker()
            any(not watcher.awaited[key] for _ in feed(service, cluster, share, 600))
            print(f"advice resumes {watcher.seconds['resume'][0]:.0f} s after kill -9 (target 90)")


if __name__ == "__main__":
    main(*sys.argv[1:])
