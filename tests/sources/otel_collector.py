"""Runs a real OpenTelemetry Collector under the examples in deploy/producers, with Kafka, an API server and a worker.

Outside CI, since the Collector takes minutes to build: python -m tests.sources.otel_collector PATH_OF_THE_COLLECTOR
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import orjson
import yaml

from streams.decoding.batch import Origin
from streams.decoding.decoder import Decoder
from tests import builders
from tests.builders import GIB, stamp
from tests.control_plane import control_plane
from tests.harness import ROOT
from tests.kafka import Kafka, until
from tests.service import Service
from tests.sources.stand_ins import serving

SECRET = "hunter2"


def leaky(name):
    """A Deployment, its pod and a CronJob, with a secret in each place that the example cuts."""

    def secret(place):
        return f'"]}} \\"\n<{SECRET}-{place}>\\'  # what could end a JSON string or array too early

    def notes(place):
        copies = ("kubectl.kubernetes.io/last-applied-configuration", "kapp.k14s.io/original")
        return dict.fromkeys(copies, secret(place)) | {"kubetide.io/profile": "safe"}

    run = {
        "env": [{"name": "KEY", "value": secret("env")}, {"name": "OTHER", "value": secret("env")}],
        "command": ["sh", secret("command")],
        "args": ["]", secret("args")],
    }
    header = {"name": "Authorization", "value": secret("header")}
    hooks = {
        "readinessProbe": {"httpGet": {"port": 80, "httpHeaders": [header]}},
        "livenessProbe": {"exec": {"command": [secret("probe")]}},
        "lifecycle": {"preStop": {"exec": {"command": [secret("hook")]}}},
    }
    containers = [builders.container() | run | hooks, builders.container("side") | run]
    # A label may have the name of a field that is cut.
    spec = {"initContainers": [builders.container("init") | run], "nodeSelector": {"env": "prod"}}
    deployment, pod = builders.deployment(name, containers=containers, spec=spec)
    pod["metadata"]["ownerReferences"][0]["uid"] = "owner"
    template = deployment["spec"]["template"]
    template["metadata"]["annotations"] = notes("template")
    job = {"spec": {"template": template | {"spec": template["spec"] | {"restartPolicy": "Never"}}}}
    nightly = {"schedule": "@daily", "jobTemplate": job}
    items = [deployment, pod, builders.manifest("CronJob", f"{name}-nightly", version="batch/v1", spec=nightly)]
    for item in items:
        item["metadata"]["annotations"] = notes("annotation")
    return items


def decoded(values):
    """The objects in these records, as advice sees them."""
    decoder = Decoder()
    for value in values:
        decoder.add_record(value, Origin("test"))
    return [seen.object for batch in decoder.finish().batches for seen in batch.sightings]


def kubelet(_):
    now = {"time": stamp(time.time())}
    cpu = now | {"usageNanoCores": 1_500_000_000, "usageCoreNanoSeconds": int(time.monotonic() * 1.5e9)}
    usage = {"startTime": stamp(builders.START), "cpu": cpu, "memory": now | {"workingSetBytes": 2 * GIB}}
    pod = usage | {
        "podRef": {"name": "cart-0", "namespace": "shop", "uid": "u"},
        "containers": [usage | {"name": "app"}],
    }
    return 200, {"node": usage | {"nodeName": "n1"}, "pods": [pod]}


def run(program, folder, cleanup):
    plane = cleanup.enter_context(control_plane(folder))
    plane.create(*yaml.safe_load_all((ROOT / "deploy/rbac.yaml").read_text()))
    namespace, node = builders.manifest("Namespace", "shop", None), builders.node("n1", labels={"env": "prod"})
    pulled = plane.create(namespace, node, *leaky("cart"))
    service = cleanup.enter_context(Service(cleanup.enter_context(Kafka(folder / "kafka").format()).address, folder))
    service.prefix = "kubetide"
    service.worker().ready()
    kubeconfig = plane.kubeconfig(plane.token_for("kubetide", "kubetide-collector"))
    variables = {
        "KAFKA_BROKER": service.address,
        "CLUSTER_NAME": "eu1",
        "NODE_IP": "127.0.0.1",
        "KUBECONFIG": kubeconfig,
    }
    port = cleanup.enter_context(serving(kubelet))
    # Only the way to sign in differs from the examples, since this is not a pod.
    for example, receivers in {
        "otel-usage.yaml": {"kubeletstats": {"auth_type": "none", "endpoint": f"http://127.0.0.1:{port}"}},
        "otel-objects.yaml": {f"k8sobjects/{mode}": {"auth_type": "kubeConfig"} for mode in ("watch", "pull")},
    }.items():
        changes = {"receivers": receivers, "service": {"telemetry": {"metrics": {"level": "none"}}}}
        (folder / example).write_text(yaml.safe_dump(changes))
        command = [program, f"--config={ROOT}/deploy/producers/{example}", f"--config={folder / example}"]
        cleanup.callback(subprocess.Popen(command, env=os.environ | variables).kill)

    def advice():
        return {message["workload"]["name"]: message for message in service.latest("resources").values()}

    cart = until(lambda: (found := advice().get("cart")) and found["containers"][0]["target"] and found, 150, "advice")
    target = cart["containers"][0]["target"]
    assert cart["cluster"] == "eu1" and target["memory_bytes"] >= 2 * GIB, cart
    watched = plane.create(*(later := leaky("later")))
    until(lambda: "later" in advice(), what="a creation")
    plane.delete(*later)
    until(lambda: "later" not in advice(), what="a deletion")
    assert not service.messages("rejected")
    values = [record.value() for record in service.records("objects")]
    leaks = set(re.findall(f"{SECRET}-[a-z]+".encode(), b"".join(values)))
    assert not leaks, leaks
    arrived, served = decoded(values), decoded(map(orjson.dumps, pulled + watched))
    assert len(served) == 8 and not [item for item in served if item not in arrived]
    counts = {topic: len(service.records(topic)) for topic in ("metrics", "objects")}
    print(f"Records: {counts}, none rejected, no secret. Advice for 1.5 cores and 2Gi: {cart['containers']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, contextlib.ExitStack() as stack:
        run(sys.argv[1], Path(temporary), stack)
