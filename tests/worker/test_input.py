"""What the worker does with input that is bad, late, aborted or too much."""

import sys
import time

import confluent_kafka
import orjson

from streams.agents.intake import REJECTION_BURST
from tests.builders import DAY, GIB, at, deleted, deployment, node, usage
from tests.kafka import until
from tests.scenes import small_cluster


def firing(service):
    return {alert["name"]: alert for alert in service.latest("alerts").values() if alert["status"] == "firing"}


def test_bad_records_are_named_counted_and_stop_nothing(service):
    worker, events, now = service.worker().ready(), small_cluster(days=0.25), int(time.time())
    bad = [b"\xff{", usage("cart-0", 1, 1, start=now, container=None), usage("cart-0", 1, 1, start=4_070_908_800)]
    service.produce(bad, "metrics")
    service.produce(events)
    service.agrees_with_analyze(events)
    rejected = service.messages("rejected")
    assert sorted(message["reason"][:15] for message in rejected) == [
        "Not valid JSON ",
        "`container` is ",
        "`time` is more ",
    ]
    assert all(message["topic"].endswith(".metrics") and message["offset"] >= 0 for message in rejected)
    assert worker.metric('kubetide_records_total{outcome="accepted"}') == len(events)

    service.produce(
        [usage("cart-0", 5, 1, start=now - 20 * DAY), usage("stranger", 30, 1, GIB, now - 1800, cluster="bare")]
    )
    service.produce([b"flood"] * 20_000, "objects")
    until(lambda: sum(message["count"] for message in service.messages("rejected")) == 20_003, what="the summary")
    assert len(service.records("rejected")) < REJECTION_BURST + 100
    assert worker.metric('kubetide_events_total{kind="sample",outcome="too_late"}') == 5
    until(lambda: {alert["cluster"] for alert in firing(service).values()} == {"default", "bare"}, 60, "both alerts")
    for name in ("lag_records", "data_age_seconds", "checkpoint_seconds_count", "sweep_seconds_count"):
        assert f"\nkubetide_{name}" in worker.get("/metrics")


def test_headers_topics_and_transactions(service):
    extra, now = f"{service.prefix}.extra", int(time.time())
    service.produce([node("from-topic")], "extra")
    service.settings["kafka"] |= {"topics": {extra: "by-topic"}}
    service.worker().ready()
    service.produce([node("from-header")], "extra", headers={"cluster": "by-header"})
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": service.address, "transactional.id": extra, "log_level": 0}
    )
    producer.init_transactions()
    for name, end in (("committed", producer.commit_transaction), ("aborted", producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(extra, orjson.dumps(node(name) | {"time": now}))
        producer.flush()
        end()
    expected = {("by-topic", "from-topic"), ("by-header", "from-header"), ("by-topic", "committed")}
    until(
        lambda: {(m["cluster"], m["name"]) for m in service.messages("costs") if m.get("scope") == "node"} == expected
    )


def test_a_deleted_workload_keeps_one_key_until_its_tombstone(service):
    now = int(time.time())
    service.worker().ready()
    key, big, small = "replicas/default/shop/Deployment/cart", deployment("cart", 10), deployment("cart", 3)
    for events, current in (
        (at(now - 30, *big), 10),
        (at(now - 20, *small) + deleted(now - 20, *big[4:]), 3),
        (deleted(now, *small), None),
    ):
        service.produce(events)
        until(lambda current=current: service.latest("replicas").get(key, {}).get("current") == current)
    assert {record.key().decode() for record in service.records("replicas")} == {key}


FAILING = """
from streams.cli.main import app
from streams.engine.advisors import Advisors
advise = Advisors.advise
Advisors.advise = lambda self, view: 1 / 0 if view.cluster == "broken" else advise(self, view)
app()
"""


def test_one_clusters_error_stops_no_other(service):
    service.settings["kafka"] = {"partitions": 1}
    worker, events = service.worker([sys.executable, "-c", FAILING]).ready(), small_cluster(days=0.25)
    service.produce(small_cluster("broken", days=0.25) + events)
    service.agrees_with_analyze(events)
    until(lambda: "advice_failing" in firing(service))
    assert "ZeroDivisionError" in worker.log
    assert worker.log.count("event=started") == 1


SLOW = """
import pathlib, time
from streams.cli.main import app
from streams.engine.advisors import Advisors
advise, gate = Advisors.advise, pathlib.Path({gate!r})
def slow(self, view):
    if view.cluster == "default" and not gate.exists():
        gate.touch()
        while not gate.read_text():
            time.sleep(0.05)
    return advise(self, view)
Advisors.advise = slow
app()
"""


def test_a_long_sweep_holds_up_no_neighbour_and_loses_no_input(service, tmp_path):
    service.settings |= {"kafka": {"partitions": 1}, "worker": {"sweep_seconds": 0.5}}
    gate, events, neighbour = tmp_path / "gate", small_cluster(days=0.25), small_cluster("neighbour", days=0.25)
    service.worker([sys.executable, "-c", SLOW.format(gate=str(gate))]).ready()
    service.produce(events[:-1])
    until(gate.exists)
    service.produce([events[-1], *neighbour])
    service.agrees_with_analyze(neighbour)
    gate.write_text("open")
    service.agrees_with_analyze(events + neighbour)
