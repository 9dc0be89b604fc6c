"""Other producers' messages: the same usage gives the same advice, and their traps change nothing."""

import functools
import json
import random

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.agents import formats
from streams.decoding.batch import Origin
from streams.decoding.decoder import Decoder
from streams.engine.engine import Engine
from streams.settings import Settings
from tests import producers
from tests.builders import GIB, HOUR, MINUTE, START, at, container, deployment, node, pod
from tests.decoding.damage import damaged
from tests.harness import SHARED, advise, needs_shared
from tests.producers import CPU, MEMORY, Reading, adapter_point, cadvisor_labels, encoded, otlp, otlp_logs, protobuf

ONE = Reading(START, "cart-0", 0.25, 100.0, GIB)
GAUGES = {
    "OTLP JSON": otlp,
    "OTLP JSON with the old name": functools.partial(otlp, gauge="cpu.utilization"),
    "OTLP protobuf": lambda scrape: map(protobuf, otlp(scrape, totals=False)),
    "Telegraf": producers.telegraf,
    "Telegraf in nanoseconds, batched": lambda scrape: [{"metrics": producers.telegraf(scrape, 10**9)}],
    "PodMetricsList": producers.pod_metrics,
    "PodMetrics from kubectl": lambda scrape: [
        {"kind": "List", "items": [item | {"kind": "PodMetrics"} for item in producers.pod_metrics(scrape)[0]["items"]]}
    ],
}
COUNTERS = {
    "prometheus-kafka-adapter": producers.adapter,
    "Vector": producers.vector,
    "OTLP with no gauge": functools.partial(otlp, gauge=None),
    "Telegraf with no gauge": functools.partial(producers.telegraf, without=["cpu_usage_nanocores"]),
}


def decode(*messages):
    decoder = Decoder()
    for offset, message in enumerate(messages):
        decoder.add_record(encoded(message), Origin("in", 0, offset))
    return decoder.finish()


def rows(decoded):
    samples = decoded.batches[0].samples
    cores, memory = np.nan_to_num([samples.cpu_cores, samples.memory_bytes], nan=-1).tolist()
    return list(zip([samples.names[code] for code in samples.codes], cores, memory, strict=True))


@functools.cache
def day():
    """A day and a bit, and the targets that kubetide's own format gives for it."""
    scrapes = producers.readings(["cart-0", "cart-1"], range(START - 250, START + 26 * HOUR, 5 * MINUTE))
    return scrapes, targets(message for scrape in scrapes[1:] for message in producers.native(scrape))


def targets(messages):
    large = container(cpu="3")
    advice = {
        m["type"]: m for m in advise([*at(START, node("n1"), *deployment("cart", 2, containers=[large])), *messages])
    }
    assert "rejected" not in advice
    (sized,) = advice["resources"]["containers"]
    return sized["target"], sized["history"]["samples"], advice["replicas"]["target"]


@pytest.mark.parametrize("name", GAUGES | COUNTERS)
def test_the_same_usage_gives_the_same_advice(name):
    scrapes, expected = day()
    if name in COUNTERS:
        scrapes = [[reading._replace(memory=0) for reading in scrapes[0]], *scrapes[1:]]
    messages = (m for scrape in scrapes[name in GAUGES :] for m in (GAUGES | COUNTERS)[name](scrape))
    assert expected[0]["cpu_millicores"] < 2000 and expected[0]["memory_bytes"] < GIB / 2
    assert targets(map(encoded, messages)) == expected


def troubled_cadvisor(minutes):
    """One container at 1Gi and half a core, with its pod's total, the sandbox, a dead twin, a reset and NaN."""
    live, points = cadvisor_labels(ONE), []
    for second in range(0, minutes * MINUTE, 15):
        used = 5000 + second / 2 if second < 1000 else (second - 1000) / 2
        series = [
            (live, 0, used, GIB),
            (live | {"container": "", "id": "/kubepods/pod"}, 3, second * 0.51, 1.1 * GIB),
            (live | {"container": "POD", "id": "/kubepods/pod/sandbox"}, 5, second * 0.01, 0.1 * GIB),
            (live | {"id": "/kubepods/pod/dead"}, 9, 77_000, 0.9 * GIB),
            *([(live, 14, "NaN", "NaN")] if second % 600 == 45 else []),
        ]
        points += [
            adapter_point(name, START + second + lag, value, labels | {"prometheus_replica": replica})
            for labels, lag, *values in series
            for name, value in zip((CPU, MEMORY), values, strict=True)
            for replica in "ab"
        ]
    return points


def engine_after(parts, restart=False):
    """As a worker is fed: through the internal topic, with a sweep after each part."""
    engine, stored = Engine("default", Settings()), {}
    for part in [at(START, *deployment("cart")), *parts]:
        decoded = decode(*part)
        assert not decoded.faults
        for batch in decoded.batches:
            for value in formats.parcel_values(formats.Parcel(batch, START)):
                engine.add(formats.parcel(value).batch)
        engine.view().history.cpu_histograms()
        if restart:
            stored, engine = stored | engine.save(), Engine("default", Settings())
            for name, saved in stored.items():
                engine.load(name, saved)
    return engine


def usage_by_minute(engine, minutes):
    history, span = engine.view().history, (START // MINUTE, START // MINUTE + minutes)
    return [history.minutes(field, np.array([0]), *span)[0] for field in ("cpu_millicores", "memory_bytes")]


def test_cadvisors_traps_leave_one_container_at_1gi_and_half_a_core():
    points = troubled_cadvisor(70)
    random.Random(0).shuffle(points)
    cpu, memory = usage_by_minute(engine_after([points[i::5] for i in range(5)]), 70)
    assert (set(cpu[1:]), set(memory)) == ({500}, {GIB})


@pytest.mark.parametrize("seed", range(3))
def test_rates_do_not_depend_on_partitions_repeats_or_restarts(seed):
    rng = random.Random(seed)
    times = np.cumsum([START] + [rng.randint(8, 40) for _ in range(700)]).tolist()
    points = [point for scrape in producers.readings(["cart-0"], times, seed) for point in producers.adapter(scrape)]
    partitions = [[] for _ in range(6)]
    for point in points + rng.sample(points, 200):
        rng.choice(partitions).append(point)
    # Each partition is read to its end, hours ahead of the next.
    direct, backlog = engine_after([points]), engine_after(partitions, restart=True)
    np.testing.assert_array_equal(usage_by_minute(direct, 300), usage_by_minute(backlog, 300))
    assert np.nanmin(usage_by_minute(direct, 300)[0]) > 250
    assert {item.id: item.value for item in direct.sweep(True)} == {item.id: item.value for item in backlog.sweep(True)}


def test_each_of_many_containers_is_told_from_its_dead_twin():
    points = [
        adapter_point(CPU, START + second + lag, used, cadvisor_labels(ONE._replace(container=f"c{number}"), id=run))
        for number in range(301)
        for second in (0, 60)
        for run, lag, used in [("live", 0, second / 2), ("dead", 9, 7), ("deader", 9, 8)]
    ]
    history = engine_after([points]).view().history
    assert set(history.minutes("cpu_millicores", np.arange(301), START // MINUTE + 1, START // MINUTE + 2)[:, 0]) == {
        500
    }


def test_a_long_gap_gives_no_rate_and_an_idle_container_gives_zero():
    points = [
        adapter_point(CPU, START + minute * MINUTE, used, cadvisor_labels(ONE))
        for minute, used in ((0, 1), (20, 601), (21, 601))
    ]
    cpu, _ = usage_by_minute(engine_after([points]), 22)
    assert np.isnan(cpu[:21]).all() and cpu[21] == 0


def test_endless_cgroups_of_one_container_are_refused_and_counted():
    points = [adapter_point(CPU, START + HOUR // 2, 1, cadvisor_labels(ONE, id=f"/{run}")) for run in range(1100)]
    outcomes = Engine("default", Settings()).add(decode(*points).batches[0])
    assert outcomes == {("sample", "used"): 1032, ("sample", "over_limit"): 68}


def test_unrelated_messages_are_skipped_and_counted():
    other = [
        adapter_point("up", START, 1, {"job": "x"}),
        adapter_point(MEMORY, START, GIB, {"id": "/"}),
        producers.telegraf([ONE])[0] | {"name": "kubernetes_node"},
        otlp_logs(START, ["a line of text", {"level": "info"}]),
        protobuf(otlp_logs(START, ["a line of text"])),
        {"resourceMetrics": otlp([ONE])[0]["resourceMetrics"][1:]},
        protobuf({"resourceMetrics": otlp([ONE])[0]["resourceMetrics"][1:]}),
    ]
    decoded = decode(*other)
    assert (decoded.batches, decoded.faults, decoded.skipped) == ([], [], 8)


def test_telegrafs_zero_is_no_reading_unless_the_container_is_idle():
    omitted, idle = ONE._replace(cores=0, cpu_seconds=0), ONE._replace(cores=0)
    decoded = decode(*producers.telegraf([omitted, idle, ONE._replace(memory=0), omitted._replace(memory=0)]))
    assert ([row[1:] for row in rows(decoded)], decoded.skipped) == ([(-1, GIB), (0, GIB), (0.25, -1)], 1)


@pytest.mark.parametrize("encode", [encoded, protobuf])
def test_otlp_names_the_cluster_and_owner_and_honours_flags_and_deltas(encode):
    names = {"k8s.cluster.name": "eu1", "k8s.job.name": "j-1", "k8s.cronjob.name": "j"}
    (message,) = otlp([ONE._replace(cpu_seconds=5.0)], gauge=None, totals=False, attributes=names)
    counter, *_, memory = message["resourceMetrics"][0]["scopeMetrics"][0]["metrics"]
    counter["sum"]["aggregationTemporality"] = 1
    counter["sum"]["dataPoints"][0]["startTimeUnixNano"] = f"{START - 10}000000000"
    memory["gauge"]["dataPoints"][0]["flags"] = 1
    decoded = decode(encode(message))
    assert (decoded.batches[0].cluster, rows(decoded)) == ("eu1", [("shop cart-0 app CronJob/j", 0.5, -1)])


@pytest.mark.parametrize("encode", [encoded, protobuf])
def test_containers_with_different_metrics_keep_their_own_values(encode):
    (message,) = otlp([ONE._replace(pod=f"p{n}", cores=n / 4, memory=n * GIB) for n in (1, 2, 3)])
    first, second, _ = (each["scopeMetrics"][0]["metrics"] for each in message["resourceMetrics"][:3])
    whole = [(f"shop p{n} app ", n / 4, n * GIB) for n in (1, 2, 3)]
    assert rows(decode(encode(message))) == whole
    second.reverse()
    assert rows(decode(encode(message))) == whole
    second.reverse()
    first[-1]["gauge"]["dataPoints"] += second[-1]["gauge"].pop("dataPoints")
    memory = [(name, size) for name, _, size in rows(decode(encode(message))) if size > 0]
    assert memory == [("shop p1 app ", GIB), ("shop p1 app ", 2 * GIB), ("shop p3 app ", 3 * GIB)]


@pytest.mark.parametrize("encode", [encoded, protobuf])
def test_k8sobjects_gives_the_objects_that_the_api_would(encode):
    pulled, gone = deployment("cart", 2), {"type": "DELETED", "object": pod("old")}
    seen = decode(encode(otlp_logs(START, [*pulled, gone]))).batches[0].sightings
    direct = decode(*at(START, {"kind": "List", "items": pulled}, gone)).batches[0].sightings
    assert seen == direct and [each.via for each in seen] == ["list"] * 3 + ["deletion"]
    reparsed = json.loads(json.dumps([*pulled, gone]), parse_int=float)  # as deploy/producers/otel-objects.yaml does
    assert decode(encode(otlp_logs(START, reparsed))).batches[0].sightings == direct


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (b"kubernetes_pod_container,namespace=shop cpu_usage_nanocores=1i 1", 'data_format = "json"'),
        (protobuf(otlp([ONE])[0])[:-9], "otlp_proto"),
        (otlp([ONE._replace(container="")])[0], "`container` is missing"),
        (protobuf(otlp([ONE._replace(container="")])[0]), "`container` is missing"),
        ({"resourceMetrics": [7]}, "item 1 of `resourceMetrics`"),
        (adapter_point(CPU, START, "many", cadvisor_labels(ONE)), "`value`"),
        (adapter_point(CPU, START, -1, cadvisor_labels(ONE)), "counter is negative"),
        (adapter_point(CPU, START, 1, cadvisor_labels(ONE, cpu="cpu03")), "percpu"),
        (producers.vector([ONE])[0] | {"kind": "incremental"}, "absolute"),
        (producers.telegraf([ONE])[0] | {"fields": 3}, "`fields`"),
        ({"kind": "PodMetricsList", "items": [{"metadata": {}}]}, "item 1: PodMetrics needs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_with_the_fix(bad, words):
    decoded = decode(bad, *producers.native([ONE]))
    assert len(rows(decoded)) == 1 and words in decoded.faults[0].reason


FOREIGN = [m for make in (otlp, *COUNTERS.values(), producers.telegraf, producers.pod_metrics) for m in make([ONE])]
FOREIGN.append(otlp_logs(START, [node("n1")]))
RECORDS = [protobuf(FOREIGN[0]), protobuf(FOREIGN[-1])]
SPLICED = st.builds(
    lambda record, at, junk: record[:at] + junk + record[at + len(junk) :],
    st.sampled_from(RECORDS),
    st.integers(0, 1200),
    st.binary(min_size=1, max_size=3),
)


@given(st.lists(damaged(FOREIGN) | SPLICED, min_size=1, max_size=3))
@settings(derandomize=True, deadline=None, max_examples=200, database=None)
def test_damaged_messages_cost_only_themselves(messages):
    decoded = decode(*producers.native([ONE]), *messages)
    assert all(fault.origin.offset and fault.message(START).encode() for fault in decoded.faults)
    assert sum(Engine(batch.cluster, Settings()).add(batch)["sample", "used"] for batch in decoded.batches) >= 1


@needs_shared
@pytest.mark.parametrize("encode", [encoded, protobuf])
def test_published_samples(encode):
    def read(name):
        text = (SHARED / "formats" / f"{name}.json").read_text().replace('"2000000"', f'"{START}000000000"')
        decoded = decode(encode(orjson.loads(text)))
        assert not decoded.faults
        return decoded

    assert rows(read("kubeletstats-container-old-names"))[0][1:] == (0.003438625, 11640832)
    assert [row[1:] for row in rows(read("kubeletstats-container-new-conventions"))] == [(0.004558032, 6258688)]
    assert read("k8sobjects-watch-namespace").batches[0].sightings[0].object.kind == "Namespace"
    assert read("otlp-metrics-example").skipped == 1
    assert decode(*(SHARED / "formats/prometheus-kafka-adapter-expected.jsonl").read_bytes().splitlines()).skipped == 2
