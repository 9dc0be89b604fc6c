"""Apache Kafka on loopback, in KRaft mode, from its Maven artifacts."""

import base64
import contextlib
import fcntl
import os
import secrets
import socket
import subprocess
import time
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from tests.harness import require

VERSION = "4.4.0"
JARS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubetide" / f"kafka-{VERSION}"
POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>kubetide</groupId><artifactId>broker</artifactId><version>1</version><dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
</dependencies></project>"""


def free_port():
    """From below the range of outgoing connections, which could otherwise take it before its server does."""
    while True:
        with (
            contextlib.suppress(OSError),
            socket.create_server(("127.0.0.1", 10_000 + secrets.randbelow(20_000))) as server,
        ):
            return server.getsockname()[1]


def until(condition, seconds=90, what="a condition"):
    """Waits for the condition to return something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


def admin(address):
    return AdminClient({"bootstrap.servers": address, "log_level": 0})


def finish(changes):
    for change in changes.values():
        change.result(60)


def class_path():
    require("java")
    JARS.mkdir(parents=True, exist_ok=True)
    with (JARS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (JARS / "complete").exists():
            require("mvn")
            (JARS / "pom.xml").write_text(POM)
            subprocess.run(["mvn", "-q", "-B", "dependency:copy-dependencies"], cwd=JARS, check=True)
            (JARS / "complete").touch()
    return f"{JARS}/target/dependency/*"


class Kafka:
    """`listeners` adds ports by name, as (protocol, port, advertised port). `properties` adds or replaces settings."""

    def __init__(self, folder, listeners=None, properties=None):
        self.folder, self.port, controller = folder, free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None
        listeners = {"PLAINTEXT": ("PLAINTEXT", self.port, self.port)} | (listeners or {})
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, (_, port, _) in listeners.items())
            + f",CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, (_, _, port) in listeners.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, (kind, _, _) in listeners.items())
            + ",CONTROLLER:PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "log.dirs": folder / "data",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 2,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "log.cleaner.backoff.ms": 500,
            "log.cleaner.dedupe.buffer.size": 2**24,
            "log.index.size.max.bytes": 2**18,
        } | (properties or {})
        folder.mkdir(exist_ok=True)
        (folder / "server.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

    def _java(self, *arguments):
        options = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        return ["java", *options, "-cp", class_path(), *arguments]

    def format(self, *options):
        cluster = base64.urlsafe_b64encode(b"kubetide-testing").decode().rstrip("=")
        command = self._java(
            "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "--config=server.properties"
        )
        subprocess.run([*command, *options], cwd=self.folder, check=True, capture_output=True)
        return self

    def start(self):
        log = self.folder / "kafka.log"
        with log.open("wb") as output:
            command = self._java("kafka.Kafka", "server.properties")
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)
        until(lambda: self.process.poll() is not None or "Kafka Server started" in log.read_text(), 180, "Kafka")
        assert self.process.poll() is None, log.read_text()[-2000:]

    def allow(self, user, prefix):
        """Lets a user read and write the topics and groups with this prefix, and nothing more."""
        rights = [
            (ResourceType.TOPIC, AclOperation.READ),
            (ResourceType.TOPIC, AclOperation.WRITE),
            (ResourceType.GROUP, AclOperation.READ),
        ]
        client, where = admin(self.address), (prefix, ResourcePatternType.PREFIXED, user, "*")
        finish(client.create_acls([AclBinding(kind, *where, right, AclPermissionType.ALLOW) for kind, right in rights]))

    def stop(self, gently=False):
        self.process.terminate() if gently else self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
