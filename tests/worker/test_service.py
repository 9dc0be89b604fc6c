"""The worker, `send` and `tail` on Apache Kafka."""

import re
import time

import numpy as np
import orjson

from tests.builders import DAY, GIB, HOUR, at, container, deployment, node, pod, usage
from tests.harness import SHARED, kubetide, needs_shared, write_events
from tests.kafka import until
from tests.scenes import POOL, small_cluster


def lines(done):
    assert done.returncode == 0, done.stderr
    return {m["id"]: m for m in map(orjson.loads, done.stdout.splitlines()) if m["type"] != "alert"}


@needs_shared
def test_eight_days_of_a_real_trace_yield_all_five_outputs(service, tmp_path):
    trace = np.load(SHARED / "data/usage/google_2011_jobs.npz")
    start = int(time.time()) // HOUR * HOUR - 8 * DAY
    born = {"created": start - DAY}
    events = at(start, *(node(f"n{i}", labels=POOL, **born) for i in range(5)))
    for job in range(6):
        events += at(start, *deployment(f"job{job}", 1, (f"n{job % 5}",), [container(memory="2Gi")], **born))
        for day in range(8):
            cpu, memory = (trace[field][job, day * 288 : (day + 1) * 288].astype(float) for field in ("cpu", "memory"))
            events.append(usage(f"job{job}-0", 1440, cpu, memory * 4 * GIB, start + day * DAY, 300))
    events += at(start + 8 * DAY - HOUR, pod("big-0", "StatefulSet/big", None, [container(cpu="3900m")], **born))
    worker = service.worker().ready()
    service.produce(events)
    service.agrees_with_analyze(events)
    tailed = lines(kubetide("tail", "--once", "--json", *service.options))
    assert tailed == lines(kubetide("analyze", write_events(tmp_path / "events.jsonl", events), "--json"))
    assert {message["type"] for message in tailed.values()} >= {"replicas", "resources", "eviction", "scale_up", "cost"}
    assert re.search(
        r"level=info .*app: target: \d+k \d+m; uncappedTarget: \d+k \d+m;.*shop/Deployment/job0", worker.log
    )


def test_sent_files_give_what_analyze_gives(service, tmp_path):
    events = small_cluster("eu 1/prod")
    undated = {
        "kind": "List",
        "cluster": "other",
        "items": [node(f"n{i}") | {"padding": "x" * 400_000} for i in range(5)],
    }
    long = usage("lone", 1000, 0.123456789, GIB, start=events[0]["time"], step=1, cluster="other", workload="Job/lone")
    events += [undated, long]
    done = kubetide("send", write_events(tmp_path / "events.jsonl", events), *service.options)
    assert done.returncode == 0, done.stderr
    worker = service.worker()
    service.agrees_with_analyze(events)
    assert not service.records("rejected")
    ids = [record.key() for record in service.records("replicas", "resources", "evictions", "scale-ups", "costs")]
    assert len(ids) - len(set(ids)) < 20, "a backlog publishes only its result"
    began = time.monotonic()
    worker.process.terminate()
    until(lambda: worker.process.poll() is not None, 15)
    assert worker.process.returncode == 0, (time.monotonic() - began, worker.log)
    assert "level=error" not in worker.log
