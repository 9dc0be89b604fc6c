"""TLS, mutual TLS and SASL against the real broker, and what a worker keeps to itself."""

import subprocess
from pathlib import Path

import cramjam
import orjson
import pytest

from streams.broker import topics
from tests.builders import container, deployment
from tests.harness import kubetide, require, write_events
from tests.kafka import Kafka, free_port, until
from tests.scenes import small_cluster
from tests.service import Service

PASSWORD = "hunter2-correct"
LOGIN = {"username": "advisor", "password": PASSWORD}


def certificate(folder, name):
    command = f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *command.split(), "-keyout", f"{name}.key", "-out", f"{name}.crt"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    (folder / f"{name}.pem").write_text((folder / f"{name}.key").read_text() + (folder / f"{name}.crt").read_text())


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A broker where `advisor` may use the topics that exist but create none, and its ports by listener."""
    require("openssl")
    folder = tmp_path_factory.mktemp("secured")
    certificate(folder, "broker")
    certificate(folder, "client")
    protocols = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"}
    ports = {name: free_port() for name in protocols}
    jaas = "org.apache.kafka.common.security.{} required {};"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "client.crt",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": jaas.format(
            "plain.PlainLoginModule", f'user_advisor="{PASSWORD}"'
        ),
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": jaas.format("scram.ScramLoginModule", ""),
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": jaas.format("scram.ScramLoginModule", ""),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=client",
    }
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=advisor,password={PASSWORD}]" for bits in (256, 512)]
    listeners = {name: (protocols[name], port, port) for name, port in ports.items()}
    with Kafka(folder, listeners, properties).format(*users) as kafka:
        kafka.allow("User:advisor", "test-")
        yield kafka, ports


def service_on(secured, folder, listener, **settings):
    kafka, ports = secured
    trust = {"partitions": 1, "ca_file": str(kafka.folder / "broker.crt")}
    return Service(kafka.address, folder, f"127.0.0.1:{ports.get(listener, kafka.port)}", kafka=trust | settings)


@pytest.mark.parametrize("way", ["TLS", "MUTUAL", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_every_command_works_on_a_secured_broker(secured, tmp_path, way):
    folder, events = secured[0].folder, small_cluster(days=0.1)
    listener, settings = {
        "TLS": ("TLS", {}),
        "MUTUAL": ("MUTUAL", {"cert_file": str(folder / "client.crt"), "key_file": str(folder / "client.key")}),
    }.get(way, ("SASL", LOGIN | {"sasl_mechanism": way}))
    with service_on(secured, tmp_path, listener, **settings) as service:
        if listener == "SASL":
            service.make_topics(kubetide("topics", *service.options).stdout)
        worker = service.worker().ready()
        assert kubetide("send", write_events(tmp_path / "events", events), *service.options).returncode == 0
        expected = service.agrees_with_analyze(events)
        tailed = kubetide("tail", "cost", "--once", "--json", *service.options).stdout.splitlines()
        assert {orjson.loads(line)["id"] for line in tailed} == {key for key in expected if key.startswith("cost/")}
        assert PASSWORD not in worker.log


@pytest.mark.parametrize(
    ("command", "listener", "settings", "words"),
    [
        ("worker", "SASL", LOGIN | {"sasl_mechanism": "PLAIN", "password": "hunter2-wrong"}, "refused the login"),
        ("tail", "SASL", LOGIN | {"sasl_mechanism": "SCRAM-SHA-512", "password": "hunter2-wrong"}, "refused the login"),
        ("worker", "SASL", LOGIN | {"sasl_mechanism": "PLAIN"}, "`kubetide topics` prints what to make"),
        ("tail", "TLS", {"ca_file": None, "tls": True}, "certificate verify failed"),
        ("tail", "TLS", {"ca_file": None}, "the TLS and SASL settings"),
        ("tail", "MUTUAL", {}, "cannot reach Kafka"),
        ("tail", "SASL", {}, "the TLS and SASL settings"),
        ("worker", "TLS", {"ca_file": "absent.pem"}, "cannot load `kafka.ca_file`"),
    ],
)
def test_a_failure_to_connect_is_one_clear_line(secured, tmp_path, command, listener, settings, words):
    done = kubetide(command, *service_on(secured, tmp_path, listener, **settings).options)
    assert (done.returncode, done.stderr.count("\n"), words in done.stderr) == (1, 1, True), done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize("command", [["worker"], ["tail"], ["send", "-"]])
def test_an_unreachable_broker_is_one_clear_line(command):
    done = kubetide(*command, "--broker", f"127.0.0.1:{free_port()}", input="{}")
    assert (done.returncode, done.stderr.count("\n"), "cannot reach Kafka at 127.0.0.1" in done.stderr) == (1, 1, True)


def listening(pid):
    """The local addresses of a process's listening sockets, as the kernel writes them."""
    own = {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir() if link.exists()}
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


@pytest.mark.skipif(not Path("/proc/net").exists(), reason="reads Linux's tables of sockets")
def test_no_secret_leaves_the_input_topic_and_only_the_port_asked_for_opens(service):
    events = small_cluster(days=0.1)
    leaky = deployment("leaky", containers=[container() | {"env": [{"name": "KEY", "value": "hunter2"}]}])
    for item in leaky:
        item["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    worker = service.worker().ready()
    service.produce([*events, *leaky, leaky[1] | {"status": "hunter2"}])
    service.produce([b'{"kind": "Pod", "env": "hunter2'], "objects")
    until(
        lambda: (
            "replicas/default/shop/Deployment/leaky" in service.latest("replicas")
            and len(service.records("rejected")) == 2
        )
    )
    assert listening(worker.process.pid) == [f"0100007F:{worker.port:04X}"]
    worker.process.terminate()
    worker.process.wait()
    internal = b"".join(cramjam.zstd.decompress(r.value()[1:]) for r in service.records(*topics.INTERNAL) if r.value())
    published = b"".join(record.value() or b"" for record in service.records(*topics.OUTPUTS))
    assert b"leaky" in internal
    assert b"hunter2" not in internal + published + worker.log.encode()
