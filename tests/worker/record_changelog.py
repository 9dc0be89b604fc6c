"""Records what this release stores, for later releases to open: python -m tests.worker.record_changelog"""

import base64
import gzip
import tempfile
from pathlib import Path

import orjson

from streams.broker import topics
from streams.packing import FORMAT_VERSION
from tests.kafka import Kafka
from tests.service import Service
from tests.worker.test_state import STORED_SETTINGS, stored_events


def main(folder):
    """Most of the events end up in a checkpoint. The rest stay in batches that the checkpoint has not reached."""
    events = stored_events()
    with Kafka(folder / "kafka").format() as kafka, Service(kafka.address, folder, **STORED_SETTINGS) as service:
        for start, end in ((0, -20), (-20, None)):
            worker = service.worker().ready()
            service.produce(events[start:end])
            service.agrees_with_analyze(events[:end])
            if end:
                worker.process.terminate()
                worker.process.wait()
                rows = [(topics.STATE, key, value) for key, value in service.compacted(topics.STATE).items() if value]
        rows += [(topics.BATCHES, record.key().decode(), record.value()) for record in service.records(topics.BATCHES)]
    lines = b"".join(orjson.dumps([topic, key, base64.b64encode(value).decode()]) + b"\n" for topic, key, value in rows)
    Path(__file__).with_name("changelogs").joinpath(f"format-{FORMAT_VERSION}.jsonl.gz").write_bytes(
        gzip.compress(lines)
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
