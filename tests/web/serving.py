"""A real `kubetide serve`, and the programs around it."""

import asyncio
import contextlib
import http.client
import os
import subprocess
from typing import NamedTuple

import confluent_kafka
import orjson

from streams.broker import topics
from streams.broker.client import Broker
from streams.broker.settings import KafkaSettings
from streams.events.outputs import MODELS, TOPICS
from tests.harness import KUBETIDE
from tests.kafka import free_port, until
from tests.service import Service

TOKEN = "s3cret-token"


class Answer(NamedTuple):
    status: int
    text: str

    @property
    def json(self):
        return orjson.loads(self.text)


def get(port, path, **headers):
    """Status 0 where nothing listens."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        try:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
        except OSError:
            return Answer(0, "")
        return Answer(response.status, response.read().decode())


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Server(contextlib.ExitStack):
    def __init__(self, kafka, folder):
        super().__init__()
        self.service, self.port, self.alertmanager_port = Service(kafka.address, folder), free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        asyncio.run(
            topics.provide(Broker(kafka.address, self.service.prefix, KafkaSettings(partitions=2)), topics.OUTPUTS)
        )

    def start(self, token=TOKEN):
        options = [f"--port={self.port}", f"--alertmanager=http://127.0.0.1:{self.alertmanager_port}"]
        variables = os.environ | ({"KUBETIDE_TOKEN": token} if token else {})
        self.process = self.enter_context(running(*KUBETIDE, "serve", *self.service.options, *options, env=variables))
        until(lambda: self.get("/api/cost?limit=1").status == 200, what="the server")
        return self

    def publish(self, *messages):
        self.send((message["id"], orjson.dumps(message)) for message in messages)

    def send(self, records):
        """Keys and values. None is a tombstone."""
        producer = confluent_kafka.Producer({"bootstrap.servers": self.service.address, "log_level": 0})
        for key, value in records:
            producer.produce(f"{self.service.prefix}.{TOPICS[MODELS[key.partition('/')[0]]]}", value, key)
        assert producer.flush(60) == 0

    def get(self, path):
        return get(self.port, path, Authorization=f"Bearer {TOKEN}")
