"""State on Apache Kafka: it survives, it opens in later releases, and it goes when its cluster does."""

import base64
import gzip
import time
from pathlib import Path

import orjson
import pytest

from streams.broker import topics
from tests.builders import GIB, HOUR, MIB, START, at, container, deployment, usage
from tests.harness import kubetide
from tests.kafka import finish, until
from tests.scenes import small_cluster

CHANGELOGS = sorted(Path(__file__).parent.glob("changelogs/*.jsonl.gz"))


def checkpointed(service):
    return any(record.key().endswith(b"manifest") for record in service.records(topics.STATE))


def test_a_killed_worker_resumes_with_its_peak_and_publishes_nothing_lower(service):
    start = int(time.time()) // HOUR * HOUR - 73 * HOUR
    events = at(start, *deployment("cart", containers=[container(memory="4Gi")], created=start))
    events += [usage("cart-0", 72 * 60, 0.5, 200 * MIB, start), usage("cart-0", 1, 0.5, 1.5 * GIB, start + 72 * HOUR)]
    first = service.worker().ready()
    service.produce(events)
    key = "resources/default/shop/Deployment/cart"
    target = service.agrees_with_analyze(events)[key]["containers"][0]["target"]["memory_bytes"]
    until(lambda: checkpointed(service))
    first.kill()
    before = len(service.records("resources"))
    service.delete_records(*topics.INPUTS)
    service.settings["evictions"] = {"max_nodes": 1}
    service.worker()
    service.produce(later := [usage("cart-0", 30, 0.5, 200 * MIB, start + 72 * HOUR + 300)])
    service.agrees_with_analyze(events + later)
    after = service.messages("resources")[before:]
    assert min(message["containers"][0]["target"]["memory_bytes"] for message in after) >= max(0.98 * target, 1.5 * GIB)


def stored_events():
    """What the committed changelogs hold. It must never change."""
    return small_cluster("stored", days=1.25, end=START)


# Only the newest hours stay open, so that the changelogs hold both kinds.
STORED_SETTINGS = {
    "history": {"exact_mib": 0},
    "kafka": {"partitions": 1},
    "worker": {"forget_cluster_days": 36_500},
}


@pytest.mark.parametrize("changelog", CHANGELOGS, ids=lambda path: path.name)
def test_state_from_each_released_format_opens_whole(service, changelog):
    """To add a format: python -m tests.worker.record_changelog"""
    service.settings = STORED_SETTINGS
    service.make_topics(kubetide("topics", *service.options).stdout)
    for line in gzip.decompress(changelog.read_bytes()).splitlines():
        topic, key, value = orjson.loads(line)
        service.produce([base64.b64decode(value)], topic, key=key)
    service.worker()
    service.agrees_with_analyze(stored_events())


@pytest.mark.parametrize("topic", topics.INTERNAL)
def test_an_unknown_format_stops_the_worker(service, topic):
    service.make_topics(kubetide("topics", *service.options).stdout)
    service.produce([b"\x63 from the future"], topic, key="0/5/1/manifest", partition=0)
    worker = service.worker()
    assert worker.process.wait(60) == 1
    assert f"{topic} holds format version 99, and this release reads 1" in worker.log.splitlines()[-1]


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("state --partitions 3", "state --partitions 2", "has 3 partitions and {}.internal.state has 2"),
        (
            "state --partitions 3 --config cleanup.policy=compact",
            "state --partitions 3",
            "{}.internal.state has cleanup.policy=delete",
        ),
    ],
)
def test_a_wrong_topic_is_named(service, right, wrong, words):
    service.make_topics(kubetide("topics", *service.options).stdout.replace(right, wrong))
    done = kubetide("worker", *service.options)
    assert (done.returncode, words.format(service.prefix) in done.stderr) == (1, True), done.stderr


def test_a_silent_cluster_is_withdrawn_and_forgotten(service):
    service.settings["worker"] |= {"forget_cluster_days": 12 / 86_400}
    service.worker().ready()
    service.produce(small_cluster(days=0.25))
    until(lambda: service.latest("replicas"))
    until(lambda: not service.latest("replicas", "resources", "evictions", "scale-ups"))
    until(lambda: not any(value for key, value in service.compacted(topics.STATE).items() if key.endswith("chunk")))
    assert service.latest("costs")


def test_topics_that_were_made_again_are_read_and_filled_again(service):
    events, worker = small_cluster(days=0.25), service.worker().ready()
    for event in events[:-1]:
        service.produce([event])
    service.agrees_with_analyze(events[:-1])
    worker.process.terminate()
    worker.process.wait()
    finish(service.admin.delete_topics([f"{service.prefix}.{name}" for name in (topics.BATCHES, "costs")]))
    until(lambda: f"{service.prefix}.costs" not in service.admin.list_topics().topics)
    service.worker().ready()
    service.produce(events[-1:])
    service.agrees_with_analyze(events)
