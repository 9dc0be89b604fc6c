"""Real advice, through `kubetide patches`, to the real kubectl, kustomize and API server."""

import json

import pytest
import yaml

from streams.cluster import quantities
from streams.report.patches import patch_of
from tests import shop
from tests.builders import DAY, GIB, MIB, START, container, manifest, node, pod, usage
from tests.control_plane import path_of
from tests.harness import advise, kubetide, write_events

KINDS = {
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "ReplicaSet": "apps/v1",
    "ReplicationController": "v1",
    "DaemonSet": "apps/v1",
    "CronJob": "batch/v1",
    "Rollout": "argoproj.io/v1alpha1",
}
ROLLOUTS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rollouts.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Rollout, plural: rollouts}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


def pod_spec(kind):
    """Each of the last three kinds has a container that gets no patch before one that does."""
    starters = [container("proxy") | {"restartPolicy": "Always"}, container("setup")]
    containers = [container("web", limits={"cpu": "2", "memory": "2Gi"}), container("app")]
    return {
        "initContainers": starters[::-1] if kind in ("DaemonSet", "Rollout") else starters,
        "containers": [containers[0], container("unsampled"), containers[1]] if kind == "CronJob" else containers,
    }


def controller(kind, namespace):
    labels = {"app": kind.lower()}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(kind)}
    if kind == "CronJob":
        spec = {
            "schedule": "0 * * * *",
            "jobTemplate": {"spec": {"template": {"spec": pod_spec(kind) | {"restartPolicy": "Never"}}}},
        }
    else:
        spec = {
            "selector": labels if kind == "ReplicationController" else {"matchLabels": labels},
            "template": template,
        }
        spec |= {} if kind == "DaemonSet" else {"replicas": 4}
    return manifest(kind, "web", namespace, KINDS[kind], spec=spec)


def plain(item):
    return item | {"metadata": {field: item["metadata"][field] for field in ("namespace", "name")}}


@pytest.fixture(scope="module")
def advice():
    events = [node("n1", cpu="128", memory="512Gi")]
    for kind in KINDS:
        events.append(controller(kind, "shop"))
        for name in (f"{kind.lower()}-{number}" for number in range(4)):
            events.append(pod(name, f"{kind}/web", spec=pod_spec(kind)))
            for part, memory in (("proxy", 100 * MIB), ("web", 300 * MIB), ("app", 0.99 * GIB)):
                events.append(usage(name, 8 * DAY // 60, 0.05, memory, start=START, step=900, container=part))
    return [message for message in advise(events) if message["type"] in ("replicas", "resources")]


@pytest.fixture(scope="module")
def folder(advice, tmp_path_factory):
    base = tmp_path_factory.mktemp("patches")
    done = kubetide("patches", write_events(base / "advice.jsonl", advice), "--out", base / "out", "--expired")
    assert f"for {len(KINDS)} workloads" in done.stderr
    return base / "out/default"


def check(item, advice):
    """The object has the advised count and requests, and has lost nothing."""
    said = {message["type"]: message for message in advice if message["workload"]["kind"] == item["kind"]}
    if item["kind"] not in ("DaemonSet", "CronJob"):
        assert item["spec"]["replicas"] == said["replicas"]["target"]
        assert item["spec"]["replicas"] < 4 or item["kind"] == "StatefulSet"
    spec = item["spec"].get("jobTemplate", item)["spec"]["template"]["spec"]
    found = {it["name"]: it for it in spec["initContainers"] + spec["containers"]}
    assert list(found) == [it["name"] for containers in pod_spec(item["kind"]).values() for it in containers]
    assert {it["image"] for it in found.values()} == {"app:1"}
    assert found["setup"]["resources"]["requests"] == {"cpu": "1", "memory": "1Gi"}
    for it in (it for it in said["resources"]["containers"] if it["name"] != "unsampled"):
        requests = quantities.amounts(found[it["name"]]["resources"]["requests"])
        assert requests["memory"] == it["patched"]["memory_bytes"] != GIB
        assert requests["cpu"] == (it["patched"]["cpu_millicores"] or 1000)


def test_the_api_server_takes_every_kind_of_patch(plane, run, advice, folder):
    run("kubectl", "apply", "-f", "-", input=ROLLOUTS)
    run("kubectl", "wait", "--for=condition=Established", "crd/rollouts.argoproj.io")
    run("kubectl", "create", "namespace", "shop")
    items = [plain(controller(kind, "shop")) for kind in KINDS]
    plane.create(*items)
    run("sh", folder / "apply.sh")
    for item in items:
        check(plane.call("GET", path_of(item)), advice)

    # The messages' own patches, and the commands that the page offers, then find nothing left to change.
    for workload in shop.board(advice).clusters["default"].workloads.values():
        assert (patch_of(workload).type == "json") == (workload.ref.kind in ("DaemonSet", "Rollout"))
        assert "no change" in run("sh", "-c", patch_of(workload).command())
        for message in workload.messages:
            if message.patch and workload.ref.kind != "Rollout":
                target = "-n", "shop", workload.ref.kind, "web"
                assert "no change" in run("kubectl", "patch", *target, "-p", json.dumps(message.patch))


def test_kustomize_takes_them_and_leaves_a_namesake_elsewhere_alone(run, advice, folder):
    items = [plain(controller(kind, namespace)) for kind in KINDS for namespace in ("shop", "other")]
    (folder.parent / "objects.yaml").write_text(yaml.safe_dump_all(json.loads(json.dumps(items))))
    (folder.parent / "kustomization.yaml").write_text("resources: [objects.yaml]\ncomponents: [default]\n")
    built = list(yaml.safe_load_all(run("kubectl", "kustomize", folder.parent)))
    assert len(built) == len(items)
    for item in built:
        if item["metadata"]["namespace"] == "shop":
            check(item, advice)
        else:
            assert item in items


def test_expired_or_torn_advice_and_impossible_names_are_left_out_and_no_file_escapes(tmp_path):
    messages = [
        *shop.renamed("web", cluster="../../etc"),
        *shop.renamed("old", valid_until=shop.hours_ago(1)),
        *shop.renamed("--all"),
        *shop.renamed("web", namespace=".."),
        *shop.renamed("gone"),
        *shop.renamed("torn", patched_replicas=99),
    ]
    messages += [{"type": it["type"], "id": it["id"], "withdrawn": True} for it in shop.renamed("gone")]
    source, out = write_events(tmp_path / "advice.jsonl", messages), tmp_path / "a/b/out"
    done = kubetide("patches", source, "--out", out)
    assert done.returncode == 0
    assert "1 workload whose advice has expired" in done.stderr
    assert "2 workloads with a name" in done.stderr
    assert "1 workload whose two messages" in done.stderr
    (written,) = tmp_path.rglob("deployment-*")
    assert written.match("out/etc-*/shop/deployment-web.yaml")
    assert kubetide("patches", source, "--out", out).returncode == 2


def test_input_that_is_not_advice_is_named(tmp_path):
    done = kubetide("patches", write_events(tmp_path / "nodes.jsonl", [node("n1")]), "--out", tmp_path / "out")
    assert done.returncode == 1
    assert "line 1 is not advice" in done.stderr
