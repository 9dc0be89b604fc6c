"""What `send` makes of files: records that fit a broker, and hold what `analyze` reads in the same files."""

import asyncio
import gzip
import time

import numpy as np
import pytest
from confluent_kafka.admin import NewTopic

from streams.broker import client, records, sending
from streams.broker.settings import KafkaSettings
from streams.decoding.batch import Origin
from streams.engine.replay import Recording
from streams.settings import Settings
from streams.sources import files
from streams.sources.outgoing import Outgoing
from tests import producers
from tests.builders import HOUR, START, at, container, deleted, deployment, manifest, node
from tests.harness import SHARED, kubetide, needs_shared, write_events
from tests.kafka import finish, until
from tests.producers import encoded, otlp, otlp_logs, protobuf

(SCRAPE,) = producers.readings([f"cart-{number}" for number in range(200)], [START])
LOGS = otlp_logs(START + HOUR, deployment("cart"))
LIMIT = 8000
ROWS = producers.native(SCRAPE)


def lines(messages):
    return b"\n".join(map(encoded, messages))


def framed(*values):
    return b"".join(len(value).to_bytes(4) + value for value in values)


CONTENTS = {
    "single samples": lambda: lines(ROWS),
    "columns": lambda: lines(producers.columns(SCRAPE)),
    "csv": lambda: "\n".join(",".join(map(str, row)) for row in [ROWS[0], *map(dict.values, ROWS)]).encode(),
    "adapter": lambda: lines(producers.adapter(SCRAPE)),
    "Telegraf batch": lambda: lines([{"metrics": producers.telegraf(SCRAPE)}]),
    "PodMetricsList": lambda: lines(producers.pod_metrics(SCRAPE)),
    "OTLP JSON": lambda: lines([*otlp(SCRAPE, totals=False), LOGS]),
    "OTLP protobuf": lambda: protobuf(otlp(SCRAPE, totals=False)[0]),
    "OTLP protobuf, framed": lambda: gzip.compress(framed(protobuf(otlp(SCRAPE, totals=False)[0]), protobuf(LOGS))),
}


def contents(messages):
    recording = Recording(((Origin("test"), message) for message in messages), Settings(), 0)
    assert not recording.faults
    samples, sightings = recording.batches[0].samples, recording.batches[0].sightings
    amounts = np.nan_to_num([samples.cpu_cores, samples.memory_bytes]).tolist()
    return sorted(zip([samples.names[code] for code in samples.codes], samples.time, *amounts, strict=True)), sightings


@pytest.mark.parametrize("form", CONTENTS)
def test_every_format_is_split_to_fit_and_dates_the_undated(tmp_path, monkeypatch, form):
    (tmp_path / "usage").write_bytes(CONTENTS[form]())
    names = [str(write_events(tmp_path / "objects", [node("n1")])), str(tmp_path / "usage")]
    monkeypatch.setattr(records, "MAX_VALUE_BYTES", LIMIT)
    sent = list(records.records(Outgoing(names, wall_clock=0)))
    assert max(len(value) for *_, value in sent) <= LIMIT and len(sent) < len(SCRAPE)
    assert all((topic == "objects") == (b'"uid"' in value) for topic, _, value in sent)
    samples, sightings = contents(value for *_, value in sent)
    assert (samples, sightings) == contents(message for name in names for _, message in files.messages(name))
    assert len(samples) >= len(SCRAPE) and sightings[0].time == START
    assert (b'"time":%d' % START) in sent[-1][2]


def test_a_worker_gives_analyzes_advice_on_counters_and_protobuf_that_send_produced(service, tmp_path):
    start = int(time.time()) - 3 * HOUR
    cart, web = (producers.readings([pod], range(start, start + 2 * HOUR, 30)) for pod in ("cart-0", "web-0"))
    objects = at(start, node("n1"), *deployment("cart"), *deployment("web"))
    points = [point for scrape in reversed(cart) for point in producers.adapter(scrape)]
    metrics = [protobuf(otlp(scrape, totals=False)[0]) for scrape in web]
    (tmp_path / "otlp").write_bytes(framed(*metrics))
    service.worker()
    done = kubetide("send", write_events(tmp_path / "objects", objects), tmp_path / "otlp", *service.options)
    assert done.returncode == 0 and done.stderr.startswith("Sent 240 samples and 5 objects, as "), done.stderr
    service.produce(map(encoded, points), "metrics")  # one a record, dealt to all partitions
    advice = service.agrees_with_analyze([*objects, *points, *metrics])
    assert [m["containers"][0]["history"]["samples"] >= 119 for m in advice.values() if m["type"] == "resources"] == [
        True
    ] * 2


def test_protobuf_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "usage").write_bytes(framed(protobuf(LOGS))[:-1])
    with pytest.raises(files.UnreadableError, match="record 1 of the protobuf is cut short"):
        list(files.messages(str(tmp_path / "usage")))


def sent_and_read(*paths):
    names = list(map(str, paths))
    sent = [value for *_, value in records.records(Outgoing(names, wall_clock=START))]
    read = [message for name in names for _, message in files.messages(name)]
    there, here = (Recording(((Origin("test"), it) for it in each), Settings(), START) for each in (sent, read))
    assert [(it.cluster, it.sightings) for it in there.batches] == [(it.cluster, it.sightings) for it in here.batches]
    assert (there.skipped, there.faults) == (here.skipped, here.faults)
    return b"".join(sent), there


def test_no_secret_is_sent_and_the_worker_still_counts_what_it_skips_and_rejects(tmp_path):
    leaky = deployment("cart", containers=[container() | {"env": [{"name": "KEY", "value": "hunter2"}]}])
    secret = manifest("Secret", "login", stringData={"password": "hunter2" * 200_000})
    items = [*leaky, secret, node("n1", cpu="lots")]
    events = [*at(START, secret, leaky[0] | {"cluster": "eu1"}), {"kind": "List", "time": START + 1, "items": items}]
    sent, recording = sent_and_read(write_events(tmp_path / "dump", [*events, *deleted(START + 2, leaky[1])]))
    assert b"hunter2" not in sent and (recording.skipped, len(recording.faults)) == (2, 1)


@needs_shared
def test_real_dumps_mean_the_same_once_trimmed():
    for path in (SHARED / "data/clusters").glob("*.gz"):
        assert sent_and_read(path)[1].batches[0].sightings


def test_input_that_pauses_for_longer_than_a_request_may_take_is_all_sent(service, monkeypatch):
    def slowly():
        yield from [producers.columns(SCRAPE * 20)[0]] * 30
        time.sleep(4)
        yield ROWS[0]

    monkeypatch.setattr(client, "REQUEST_SECONDS", 3)
    asyncio.run(sending.send(client.Broker(service.address, service.prefix, KafkaSettings(partitions=2)), slowly()))
    assert len(service.records("metrics")) == 31


def test_a_compacted_topic_that_would_lose_the_objects_is_refused(service, tmp_path):
    topic = f"{service.prefix}.objects"
    finish(service.admin.create_topics([NewTopic(topic, 1, config={"cleanup.policy": "compact"})]))
    until(lambda: topic in service.admin.list_topics(timeout=30).topics)
    done = kubetide("send", write_events(tmp_path / "objects", [node("n1")]), *service.options)
    assert done.returncode == 1 and "cleanup.policy=compact, and needs delete" in done.stderr
