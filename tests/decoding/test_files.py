"""Files as people save them, and files that must be refused quickly."""

import gzip
import json
import sys
import tracemalloc

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streams.decoding.batch import Origin
from streams.engine.replay import Recording
from streams.settings import Settings
from streams.sources import files, json_text, texts
from tests.builders import DAY, MIB, START, node, stamp, usage

ROWS = [
    {
        "time": stamp(START + 60 * i),
        "namespace": "shop",
        "pod": "cart-0",
        "container": "app",
        "cpu": cpu,
        "memory": "1Gi",
    }
    for i, cpu in enumerate([0.25, 1.5])
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
CSV = ",".join(ROWS[0]) + "\n" + "".join(",".join(map(str, row.values())) + "\n" for row in ROWS)


def read(tmp_path, content):
    path = tmp_path / "input"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Recording(((Origin("f", offset=line), m) for line, m in files.messages(str(path))), Settings(), START)


SAME = {
    "lines": LINES,
    "lines with a comment and blanks": "# usage\n\n" + LINES.replace("\n", "\r\n\r\n"),
    "array": json.dumps(ROWS),
    "array, one a line": "[\n" + ",\n".join(map(json.dumps, ROWS)) + "\n]",
    "documents as kubectl watches": "".join(json.dumps(row, indent=4) + "\n" for row in ROWS),
    "yaml": yaml.safe_dump_all(ROWS).replace("'", ""),
    "gzip": gzip.compress(LINES.encode()),
    "utf-16 from PowerShell": json.dumps(ROWS, indent=2).encode("utf-16"),
    "csv": CSV,
    "csv from a spreadsheet": (
        "\ufeffUsage;;\n\n" + CSV.replace(",", ";").replace(".", ",").replace("cpu", " CPU")
    ).encode(),
    "csv with tabs and a title in cp1252": ("Relevé\n" + CSV.replace(",", "\t")).encode("cp1252"),
    "two csv files joined": CSV + CSV.splitlines()[0],
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_samples(tmp_path, form):
    recording = read(tmp_path, SAME[form])
    samples = recording.batches[0].samples
    assert not recording.faults
    assert (samples.time.tolist(), samples.cpu_cores.tolist()) == ([START, START + 60], [0.25, 1.5])


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("{broken\n" + LINES, 1, "not valid JSON"),
        (LINES + json.dumps(ROWS[0] | {"cpu": -1}), 3, "`cpu` is negative"),
        (CSV + f"{stamp(START)},shop,cart-0,app,-1,1Gi\n", 4, "`cpu` is negative"),
        (CSV + f"{stamp(START)},shop,cart-0,app,0,25,1Gi\n", 4, "more cells"),
        (CSV + f'{stamp(START)},shop,cart-0,app,"1,250",1Gi\n', 4, "decimals or thousands"),
    ],
)
def test_a_bad_line_costs_only_itself(tmp_path, content, line, words):
    recording = read(tmp_path, content)
    ((origin, _, reason, _),) = recording.faults
    assert (origin.offset, len(recording.batches[0].samples)) == (line, 2)
    assert words in reason


MANY = [ROWS[0] | {"time": START + i, "pod": f'p,{{"time"{i % 7}', "cpu": i / 8} for i in range(3000)]
COLUMNS = {field: [row[field] for row in MANY] for field in MANY[0]} | {"namespace": "shop"}
NODES = {"items": [node(f"n{i}", taints=[{"key": "a"}, {"key": "b"}]) for i in range(300)], "kind": "NodeList"}
LARGE = {
    "array": json.dumps(MANY),
    "indented array": json.dumps(MANY, indent=2),
    "columns": json.dumps(COLUMNS | {"cluster": "last"}),
    "columns with NaN": json.dumps(COLUMNS | {"memory": [float("nan")] * len(MANY)}, indent=1),
    "a list with its envelope last": json.dumps(NODES | {"cluster": "last", "time": START + DAY}, indent=4),
    "long lines among short ones": "\n".join(map(json.dumps, [ROWS[1], NODES, ROWS[1], COLUMNS, MANY])),
    "documents in a row": "".join(json.dumps(each, indent=1) for each in (NODES, [], COLUMNS, ROWS[1])),
}


def in_small_parts(monkeypatch):
    monkeypatch.setattr(json_text, "WHOLE_CHARACTERS", 2000)
    monkeypatch.setattr(json_text, "_RUN_CHARACTERS", 1500)
    monkeypatch.setattr(texts, "HEAD_BYTES", 700)


@pytest.mark.parametrize("form", LARGE)
def test_a_large_document_gives_in_parts_what_it_gives_whole(tmp_path, monkeypatch, form):
    def contents():
        recording = read(tmp_path, LARGE[form])
        assert not recording.faults
        usage = [batch.samples for batch in recording.batches if batch.samples]
        rows = [sorted(zip(it.time, it.cpu_cores, [it.names[code] for code in it.codes], strict=True)) for it in usage]
        return rows, [(batch.cluster, batch.sightings) for batch in recording.batches]

    whole = contents()
    in_small_parts(monkeypatch)
    assert contents() == whole
    assert len(list(files.messages(str(tmp_path / "input")))) > 10


def test_a_fault_in_a_large_document_is_placed_and_costs_no_other_line(tmp_path, monkeypatch):
    in_small_parts(monkeypatch)
    broken = json.dumps(COLUMNS).replace("250.0,", "250.0")
    recording = read(tmp_path, LINES + broken + "\n" + json.dumps(COLUMNS | {"cpu": [1]}) + "\n" + LINES)
    assert len(recording.batches[0].samples) == 4
    syntax, lengths = (fault.reason for fault in recording.faults)
    assert f"line 3, column {broken.index('250.125') + 1}:" in syntax and "of one length" in lengths
    with pytest.raises(files.UnreadableError, match=f"line {LARGE['indented array'].count(chr(10))}, column 4"):
        read(tmp_path, LARGE["indented array"][:-2])


@pytest.mark.parametrize(
    "text",
    [
        lambda rows: json.dumps(rows),
        lambda rows: json.dumps({field: [row[field] for row in rows] for field in rows[0]}),
        lambda rows: "".join(f"- {json.dumps(row)}\n" for row in rows[:5000]),
    ],
)
def test_the_samples_of_one_document_are_never_all_python_objects(tmp_path, monkeypatch, text):
    monkeypatch.setattr(json_text, "WHOLE_CHARACTERS", 100_000)
    (tmp_path / "input").write_text(text(MANY * 10))
    before = sys.getallocatedblocks()
    held = [sys.getallocatedblocks() - before for _ in files.messages(str(tmp_path / "input"))]
    assert len(held) > 1 and max(held) < 75_000


def test_yaml_has_its_merges_and_the_scalars_that_kubectl_leaves_unquoted(tmp_path):
    (tmp_path / "input").write_text("a: &a {x: 1, y: 1}\nb: {y: 2, <<: [*a, {x: 3, z: =}]}\nc: [!!str 5, '5', 5, ~]")
    expected = {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2, "z": "="}, "c": ["5", "5", 5, None]}
    assert list(files.messages(str(tmp_path / "input"))) == [(1, expected)]


@pytest.mark.parametrize("padding", [0, texts.HEAD_BYTES - 19])
def test_utf_8_is_not_taken_for_windows_1252(tmp_path, padding):
    """With the padding, the part of the file that tells its encoding ends inside a character."""
    line = json.dumps({"cluster": "肛介埂钢"} | ROWS[0], ensure_ascii=False) + "\n"
    assert read(tmp_path, "#" + "-" * padding + "\n" + line * 5).batches[0].cluster == "肛介埂钢"


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(30))
REFUSED = {
    "expands more than": gzip.compress(b" " * 8 * MIB) * 500,
    "aliases": LAUGHS,
    "circular": "a: &a [*a]",
    "nest": "a: " + "[" * 100_000,
    "nested too deeply": "[\n" * 100_000,
    "line 2, column": '{\n"kind": List}',
    "ended before": gzip.compress(LINES.encode())[:-12],
    "no column `pod`": CSV.replace("pod", "pods"),
    "not JSON": "just words",
    "line 2: .*not tabs": "kind:\n\t- Pod",
}


@pytest.mark.parametrize("words", REFUSED)
def test_an_unreadable_file_is_refused_by_name_in_little_memory(tmp_path, words):
    tracemalloc.start()
    with pytest.raises(files.UnreadableError, match=f"input: .*{words}"):
        read(tmp_path, REFUSED[words])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * MIB


def test_undated_objects_get_the_earliest_time_and_2099_moves_no_clock(tmp_path):
    events = [node("n1"), usage("cart-0", 5, 1, start=START + DAY), usage("cart-0", 1, 1, start=4_070_908_800)]
    recording = read(tmp_path, "\n".join(map(json.dumps, events)))
    (batch,), (fault,) = recording.batches, recording.faults
    assert (batch.sightings[0].time, batch.samples.time.max(), fault.lost) == (START + DAY, START + DAY + 240, 1)


@given(st.sampled_from(list(SAME.values())), st.integers(0, 400), st.integers(0, 9), st.binary(max_size=4))
@settings(derandomize=True, deadline=None, database=None, max_examples=400, suppress_health_check=list(HealthCheck))
def test_a_damaged_file_is_read_or_refused(tmp_path, content, position, length, junk):
    content = content.encode() if isinstance(content, str) else content
    try:
        recording = read(tmp_path, content[:position] + junk + content[position + length :])
    except files.UnreadableError as error:
        assert str(error).startswith(str(tmp_path))
    else:
        assert sum(len(batch.samples or ()) for batch in recording.batches) <= 2
        assert all(fault.message(START).encode() for fault in recording.faults)
