"""Many small clusters on Apache Kafka: how evenly workers share them, and how quickly a worker stops and resumes."""

import re
import tempfile
import time
from pathlib import Path

from tests.builders import at, deployment
from tests.kafka import Kafka, until
from tests.scenes import small_cluster
from tests.service import Service

CLUSTERS = 200


def shares(workers):
    return [len(re.findall(r"^kubetide_data_age_seconds\{", worker.get("/metrics") or "", re.M)) for worker in workers]


def spread(service):
    workers = [service.worker().ready()]
    service.produce(event for number in range(CLUSTERS) for event in small_cluster(f"cluster-{number}", days=0.1))
    for _ in range(2):
        workers.append(service.worker().ready())
        until(lambda: all(found := shares(workers)) and sum(found) == CLUSTERS, 300)
        worst = max(abs(share * len(workers) / CLUSTERS - 1) for share in shares(workers))
        print(f"{CLUSTERS} clusters on {len(workers)} workers: {shares(workers)}, {worst:.0%} from even (target 20%)")


def stop_and_resume(service):
    worker, events = service.worker().ready(), small_cluster(days=8)
    service.produce(events)
    service.agrees_with_analyze(events)
    worker.kill()
    began, worker = time.monotonic(), service.worker()
    service.produce(at(time.time(), *deployment("new")))
    until(lambda: "replicas/default/shop/Deployment/new" in service.latest("replicas"))
    print(f"advice resumes {time.monotonic() - began:.1f} s after kill -9 (target 30)")
    began = time.monotonic()
    worker.process.terminate()
    print(f"SIGTERM: status {worker.process.wait()} after {time.monotonic() - began:.1f} s (target 10)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Kafka(Path(scratch, "kafka")).format() as kafka:
        for measure in (spread, stop_and_resume):
            with Service(kafka.address, Path(scratch), kafka={}, worker={}) as fresh:
                measure(fresh)
