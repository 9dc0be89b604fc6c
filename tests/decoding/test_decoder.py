"""Messages into batches: what is taken, what is refused and why, and what never passes."""

import msgspec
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
from tests.builders import GIB, HOUR, MIB, START, container, deployment, manifest, node, pod, stamp
from tests.decoding.damage import damaged

SAMPLE = {"time": START, "namespace": "shop", "pod": "cart-0", "container": "app", "cpu": 0.25, "memory": GIB}


def decode(*messages, cluster="default"):
    decoder = Decoder()
    for offset, message in enumerate(messages):
        value = message if isinstance(message, bytes) else orjson.dumps(message)
        decoder.add_record(value, Origin("in", 0, offset, START, cluster))
    return decoder.finish()


def rows(batch):
    samples = batch.samples
    names = [samples.names[code] for code in samples.codes]
    return sorted(zip(names, samples.time, np.nan_to_num(samples.cpu_cores, nan=-1), samples.memory_bytes, strict=True))


def test_single_samples_arrays_and_columns_are_the_same():
    first, second = SAMPLE, SAMPLE | {"pod": "cart-1", "cpu": None, "memory": 256 * MIB}
    columns = SAMPLE | {
        "time": stamp(START),
        "pod": ["cart-0", "cart-1"],
        "cpu": ["250m", None],
        "memory": [GIB, "256Mi"],
    }
    expected = [("shop cart-0 app ", START, 0.25, GIB), ("shop cart-1 app ", START, -1, 256 * MIB)]
    for messages in ([first, second], [[first, second]], [columns]):
        assert rows(decode(*messages).batches[0]) == expected


def test_a_message_names_its_cluster_ahead_of_its_envelope():
    decoded = decode(SAMPLE, SAMPLE | {"cluster": ["a", None, "b"]}, node("n") | {"cluster": "c"}, cluster="header")
    assert {batch.cluster: len(batch.samples or ()) for batch in decoded.batches} == {
        "a": 1,
        "b": 1,
        "c": 0,
        "header": 2,
    }


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (b"{oops", "not valid JSON"),
        (b'{"pod": "\xff"}', "UTF-8"),
        (b"[" * 5000 + b"]" * 5000, "JSON"),
        (b"7", "JSON object"),
        ({"hello": 1}, "no `pod`"),
        (SAMPLE | {"cpu": True}, "`cpu` must be a number"),
        (SAMPLE | {"cpu": {"value": 1}}, "`cpu` must be a number"),
        (SAMPLE | {"cpu": -1}, "`cpu` is negative"),
        (SAMPLE | {"cpu": 250_000_000}, "`cpu` is over"),
        (SAMPLE | {"cpu": "NaN"}, "`cpu` is not a Kubernetes quantity"),
        (SAMPLE | {"memory": "1GB"}, "`memory` is not a Kubernetes quantity"),
        (SAMPLE | {"memory": 1e30}, "`memory` is over"),
        (SAMPLE | {"memory": 256}, "not in bytes"),
        (SAMPLE | {"cpu": None, "memory": None}, "`cpu`, `memory`"),
        (SAMPLE | {"time": "yesterday"}, "`time` must be RFC 3339"),
        (SAMPLE | {"time": "2026-01-05T00:00:00"}, "with a zone"),
        (SAMPLE | {"time": None}, "`time` must be"),
        (SAMPLE | {"time": START * 1000}, "milliseconds"),
        (SAMPLE | {"time": 12}, "before the year 2000"),
        (SAMPLE | {"time": START + HOUR + 1}, "more than an hour"),
        (SAMPLE | {"cpu": [1, 2], "memory": [GIB]}, "`cpu` has 2, `memory` has 1"),
        (SAMPLE | {"container": None}, "`container` is missing"),
        (SAMPLE | {"pod": "x" * 254}, "`pod` must be text of at most 253"),
        (SAMPLE | {"namespace": 7}, "`namespace` must be text"),
        (SAMPLE | {"workload": "cart"}, "Kind/name"),
        (SAMPLE | {"cluster": "a\nb"}, "`cluster`"),
        (pod("p", containers=[container(cpu="lots")]), "spec.containers[0].resources`: `cpu` is not"),
        (pod("p") | {"spec": {"nodeName": 3}}, "`spec.nodeName`"),
        (pod("p" * 254), "`metadata.name`"),
        (pod("p") | {"time": "2099-01-01T00:00:00Z"}, "more than an hour"),
        (node("n") | {"kind": "node"}, "exactly as Node"),
        ({"type": "REMOVED", "object": node("n")}, "`type`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_once_and_costs_no_other(bad, words):
    decoded = decode(SAMPLE, bad, node("good"))
    (fault,), (batch,) = decoded.faults, decoded.batches
    assert (fault.origin.offset, len(batch.samples), len(batch.sightings)) == (1, 1, 1)
    assert words in fault.reason


def test_a_bad_row_or_item_costs_only_itself():
    decoded = decode(SAMPLE | {"cpu": [1, -1, 2, "x"]}, {"kind": "List", "items": [node("a"), 5, node("b")]})
    assert [(fault.reason[:8], fault.lost) for fault in decoded.faults] == [("row 2: `", 2), ("item 2: ", 1)]
    assert (decoded.batches[0].samples.cpu_cores.tolist(), len(decoded.batches[0].sightings)) == ([1, 2], 2)


def test_objects_come_as_the_api_serves_them():
    bare = {key: value for key, value in pod("a").items() if key not in ("kind", "apiVersion")}
    with_nulls = pod("b") | {"status": {"conditions": None, "phase": "Running"}}
    custom = deployment("c")[0] | {"kind": "CloneSet", "apiVersion": "apps.kruise.io/v1alpha1"}
    foreign = manifest("Node", "d", version="longhorn.io/v1beta2")
    bookmark = {"type": "BOOKMARK", "object": {"kind": "Pod", "metadata": {"resourceVersion": "7"}}}
    decoded = decode(
        {"kind": "PodList", "items": [bare]}, with_nulls, custom, foreign, bookmark, manifest("Secret", "e")
    )
    assert [seen.object.kind for seen in decoded.batches[0].sightings] == ["Pod", "Pod", "CloneSet"]
    assert (decoded.faults, decoded.skipped) == ([], 3)


def test_no_secret_passes():
    leaky = container() | {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["--token=hunter2"]}
    objects = deployment("cart", containers=[leaky])
    for item in objects:
        item["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    broken = [pod("p", containers=[container(cpu="hunter2")]), b'{"env": "hunter2', SAMPLE | {"cpu": "hunter2"}]
    decoded = decode(*objects, *broken, manifest("Secret", "s", data={"key": "hunter2"}))
    assert (len(decoded.batches[0].sightings), len(decoded.faults)) == (2, 3)
    assert b"hunter2" not in msgspec.json.encode([decoded.batches[0].sightings, decoded.faults])


WHOLE = [SAMPLE, SAMPLE | {"cpu": [1, 2]}, node("n1"), *deployment("cart"), pod("waiting", "Job/j", None)]


@given(st.lists(damaged(WHOLE) | st.binary(max_size=20), min_size=1, max_size=4))
@settings(derandomize=True, deadline=None, max_examples=120, database=None)
def test_damaged_input_is_refused_or_advised_on(messages):
    decoded = decode(*WHOLE, *messages)
    assert all(fault.origin.offset >= len(WHOLE) and fault.message(START).encode() for fault in decoded.faults)
    for batch in decoded.batches:
        engine = Engine(batch.cluster, Settings())
        for value in formats.parcel_values(formats.Parcel(batch, START)):
            engine.add(formats.parcel(value).batch)
        assert all(orjson.loads(item.value)["id"] == item.id for item in engine.sweep(settled=True))
