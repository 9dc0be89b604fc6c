"""Real worker processes, and another client to feed and read them."""

import itertools
import re
import shlex
import subprocess
import time
import urllib.error
import urllib.request
import uuid

import confluent_kafka
import orjson
import yaml
from confluent_kafka.admin import NewTopic

from streams.broker.topics import ADVICE
from tests.harness import KUBETIDE, advise
from tests.kafka import admin, finish, free_port, until


class Worker:
    def __init__(self, command, log):
        self.port, self.log_path = free_port(), log
        with log.open("ab") as output:
            self.process = subprocess.Popen([*command, "--port", str(self.port)], stdout=output, stderr=output)

    @property
    def log(self):
        return self.log_path.read_text()

    def get(self, path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as reply:
                return reply.read().decode()
        except OSError:
            return None

    def metric(self, name):
        found = re.search(rf"^{re.escape(name)} (\S+)$", self.get("/metrics") or "", re.M)
        return float(found[1]) if found else 0

    def ready(self):
        until(lambda: self.process.poll() is not None or self.get("/readyz"), what="the worker")
        assert self.process.poll() is None, self.log
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()


class Service:
    """One prefix on a broker. Its workers may reach the broker by another address."""

    def __init__(self, address, folder, worker_address=None, **settings):
        self.address, self.folder, self.prefix = address, folder, f"test-{uuid.uuid4().hex[:8]}"
        self.worker_address = worker_address or address
        self.settings = {
            "kafka": {"partitions": 3},
            "worker": {"checkpoint_seconds": 2, "sweep_seconds": 0.5},
        } | settings
        self.workers = []
        self.admin = admin(address)
        self._producer = confluent_kafka.Producer(
            {"bootstrap.servers": address, "sticky.partitioning.linger.ms": 0, "log_level": 0}
        )

    @property
    def options(self):
        (self.folder / "settings.yaml").write_text(yaml.safe_dump(self.settings))
        return [
            "--broker",
            self.worker_address,
            "--prefix",
            self.prefix,
            "--config",
            str(self.folder / "settings.yaml"),
        ]

    def worker(self, program=KUBETIDE):
        self.workers.append(
            Worker([*program, "worker", *self.options], self.folder / f"worker-{len(self.workers)}.log")
        )
        return self.workers[-1]

    def produce(self, events, topic=None, **envelope):
        """With no keys. An event in bytes goes as it is."""
        failures = []
        for event in events:
            name = topic or ("objects" if "kind" in event or "object" in event else "metrics")
            value = event if isinstance(event, bytes) else orjson.dumps(event)
            self._producer.produce(
                f"{self.prefix}.{name}",
                value,
                on_delivery=lambda error, _: error and failures.append(error),
                **envelope,
            )
            self._producer.poll(0)
        assert self._producer.flush(120) == 0
        assert not failures

    def records(self, *topics):
        """All that the topics hold now."""
        options = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True, "log_level": 0}
        consumer = confluent_kafka.Consumer({"bootstrap.servers": self.address, "fetch.wait.max.ms": 10} | options)
        try:
            known = consumer.list_topics(timeout=30).topics
            names = [name for topic in topics if (name := f"{self.prefix}.{topic}") in known]
            unread = {(name, number) for name in names for number in known[name].partitions}
            consumer.assign(
                [confluent_kafka.TopicPartition(*place, confluent_kafka.OFFSET_BEGINNING) for place in unread]
            )
            found, deadline = [], time.monotonic() + 60
            while unread:
                assert time.monotonic() < deadline
                for record in consumer.consume(10_000, 0.05):
                    if record.error():
                        unread.discard((record.topic(), record.partition()))
                    else:
                        found.append(record)
            return found
        finally:
            consumer.close()

    def messages(self, *topics):
        return [orjson.loads(record.value()) for record in self.records(*topics) if record.value()]

    def compacted(self, *topics):
        return {record.key().decode(): record.value() for record in self.records(*topics)}

    def latest(self, *topics):
        return {key: orjson.loads(value) for key, value in self.compacted(*topics).items() if value}

    def make_topics(self, commands):
        """Does what the lines of `kubetide topics` say."""
        topics = []
        for words in map(shlex.split, commands.splitlines()):
            options = list(itertools.pairwise(words))
            config = dict(value.split("=") for name, value in options if name == "--config")
            topics.append(NewTopic(dict(options)["--topic"], int(dict(options)["--partitions"]), config=config))
        finish(self.admin.create_topics(topics))

    def delete_records(self, *topics):
        places = {(record.topic(), record.partition()) for record in self.records(*topics)}
        finish(
            self.admin.delete_records(
                [confluent_kafka.TopicPartition(*at, confluent_kafka.OFFSET_END) for at in places]
            )
        )

    def agrees_with_analyze(self, events, seconds=90):
        """Waits until the last message of each key is analyze's, byte for byte. Alerts depend on the wall clock."""
        settings = {key: value for key, value in self.settings.items() if key not in ("kafka", "worker")}
        expected = {m["id"]: m for m in advise(events, **settings) if m["type"] not in ("alert", "rejected")}
        deadline = time.monotonic() + seconds
        while (found := self.latest(*set(ADVICE) - {"alerts"})) != expected and time.monotonic() < deadline:
            time.sleep(0.5)
        wrong = (key for key in sorted(found.keys() | expected.keys()) if found.get(key) != expected.get(key))
        differences = {key: (found.get(key), expected.get(key)) for key in itertools.islice(wrong, 2)}
        assert not differences, f"{differences}\n" + "\n".join(worker.log[-1500:] for worker in self.workers[-3:])
        return expected

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
