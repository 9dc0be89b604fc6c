"""Samples per CPU second through decoding, for each input format, beside the mere parsing of the same bytes.

A sample is one container's CPU and memory at one time, however many messages carry it. Decoding ends with the checked,
columnar batch that an engine takes. Each figure is the best of several rounds over 2,000 containers.
Words on the command line choose formats by name.
"""

import csv
import gc
import sys
import tempfile
import time
from pathlib import Path

import orjson
import yaml
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streams.decoding import rows
from streams.decoding.batch import Origin
from streams.decoding.decoder import Decoder
from streams.sources import files
from tests import producers
from tests.builders import START

PODS = [f"service{number // 4}-7d9f8c6b5-x{number:04}" for number in range(2000)]
SCRAPES = producers.readings(PODS, range(START, START + 20 * 15, 15))
ROUNDS = 7
LEAST_RATIO = 1 / 3


def each(parse):
    def run(values):
        for value in values:
            parse(value)

    return run


def from_kafka(values):
    """As the worker's intake does it."""
    decoder = Decoder()
    for start in range(0, len(values), rows.BLOCK_LINES):
        some, offsets = values[start : start + rows.BLOCK_LINES], range(start, start + rows.BLOCK_LINES)
        if columns := rows.singles(some):
            decoder.add(rows.Block(columns, offsets), Origin("topic", 0, start, START))
        else:
            for offset, value in zip(offsets, some, strict=False):
                decoder.add_record(value, Origin("topic", 0, offset, START))
    return decoder.finish()


def from_file(path):
    decoder = Decoder()
    for line, message in files.messages(str(path)):
        decoder.add(message, Origin("file", offset=line))
    return decoder.finish()


def records(produce, scrapes=SCRAPES, encode=orjson.dumps):
    """A message that holds many samples gets 500."""
    parts = (scrape[start : start + 500] for scrape in scrapes for start in range(0, len(scrape), 500))
    return [encode(message) for part in parts for message in produce(part)]


def cases(folder):
    """Name, input, the number of scrapes in it, and how to parse it and to decode it."""
    json, protobuf, few = each(orjson.loads), each(MetricsData.FromString), SCRAPES[:4]
    for name, produce in {
        "kubetide, in columns": producers.columns,
        "kubetide, one a record": producers.native,
        "PodMetricsList": producers.pod_metrics,
        "prometheus-kafka-adapter": producers.adapter,
        "Vector": producers.vector,
        "Telegraf": producers.telegraf,
    }.items():
        yield name, records(produce), len(SCRAPES), json, from_kafka
    for name, produce in {
        "containers and pods": producers.otlp,
        "containers only": lambda scrape: producers.otlp(scrape, totals=False),
    }.items():
        yield f"OTLP JSON, {name}", records(produce, few), len(few), json, from_kafka
        # The Collector sends the same resources again and again, so its one scrape may serve for several.
        yield f"OTLP protobuf, {name}", records(produce, few[:1], producers.protobuf) * 10, 10, protobuf, from_kafka
    samples = [sample for scrape in SCRAPES for sample in producers.native(scrape)]
    (path := folder / "usage.jsonl").write_bytes(b"\n".join(map(orjson.dumps, samples)))
    yield "JSON Lines file", path, len(SCRAPES), lambda path: json(path.open("rb")), from_file
    with (path := folder / "usage.csv").open("w") as file:
        csv.writer(file).writerows([samples[0], *map(dict.values, samples)])
    yield "CSV file", path, len(SCRAPES), lambda path: each(len)(csv.reader(path.open())), from_file
    (path := folder / "usage.yaml").write_text(yaml.safe_dump_all(samples[: len(PODS)]))
    yield "YAML file", path, 1, lambda path: list(yaml.load_all(path.read_text(), yaml.CSafeLoader)), from_file


def cpu_seconds(work, given):
    began = time.process_time()
    work(given)
    return time.process_time() - began


def main():
    gc.set_threshold(500_000)  # as every command does
    print(f"{'Format':36} {'Decoded':>10} {'Parsed':>10}  Ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name, given, scrapes, parse, decode in cases(Path(folder)):
            if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
                continue
            count, decoded = scrapes * len(PODS), decode(given)
            assert not decoded.faults and (decoded.batches[0].samples.memory_bytes > 0).sum() == count
            rounds = [(cpu_seconds(decode, given), cpu_seconds(parse, given)) for _ in range(ROUNDS)]
            decoding, parsing = map(min, zip(*rounds, strict=True))
            verdict = "" if parsing / decoding >= LEAST_RATIO else "  missed: under a third"
            print(f"{name:36} {count / decoding:10,.0f} {count / parsing:10,.0f}  {parsing / decoding:5.2f}{verdict}")


if __name__ == "__main__":
    main()
