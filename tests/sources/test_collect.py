"""`collect` against a real kube-apiserver, under the role in deploy/rbac.yaml. Only metrics-server is a stand-in."""

import asyncio
import contextlib
import json
import os
import secrets
import subprocess
import sys
import time
from typing import get_args

import orjson
import pytest
import structlog
import yaml
from kubernetes_asyncio.config import incluster_config

from streams.cli.lasting import first_to_end
from streams.cluster.inventory import AnyObject
from streams.decoding.batch import Origin
from streams.decoding.decoder import Decoder
from streams.engine.engine import Engine
from streams.settings import Settings
from streams.sources import files, follower, kubernetes_api
from streams.sources.collector import Collector
from streams.sources.destination import FileDestination, SourceError
from streams.sources.kubernetes_api import Api
from tests import builders, producers
from tests.builders import DAY, GIB
from tests.control_plane import control_plane
from tests.harness import KUBETIDE, ROOT, advise, kubetide, require
from tests.kafka import Kafka, free_port, until
from tests.service import Service
from tests.sources.stand_ins import serving
from tests.web.serving import get

METRICS = "/apis/metrics.k8s.io/v1beta1"
RBAC = "rbac.authorization.k8s.io/v1"


def workload(name, namespace="shop"):
    """A Deployment and its pod, with a secret wherever one fits."""
    leaky = builders.container() | {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["hunter2"]}
    items = builders.deployment(name, containers=[leaky], namespace=namespace)
    items[1]["metadata"]["ownerReferences"][0]["uid"] = "owner"
    for item in items:
        item["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    return items


def metrics_server(request):
    if request.path.partition("?")[0].endswith("/pods"):
        return 200, producers.pod_metrics([producers.Reading(int(time.time()), "cart-0", 0.25, 0, GIB)])[0]
    return (200, {"kind": "APIResourceList", "resources": []}) if request.path == METRICS else (404, {})


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("plane")) as plane, serving(metrics_server, plane.certificate) as port:
        plane.create(*yaml.safe_load_all((ROOT / "deploy/rbac.yaml").read_text()))
        plane.create(*(builders.manifest("Namespace", name, None) for name in ("shop", "team")))
        plane.create(builders.node("n1"), *workload("cart"), *workload("tool", "team"))
        elsewhere = {"type": "ExternalName", "externalName": "localhost"}
        served = {"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100}
        served |= {"insecureSkipTLSVerify": True, "service": {"namespace": "kubetide", "name": "metrics", "port": port}}
        plane.create(
            builders.manifest("Service", "metrics", "kubetide", spec=elsewhere),
            builders.manifest("APIService", "v1beta1.metrics.k8s.io", None, "apiregistration.k8s.io/v1", spec=served),
        )

        def aggregated():
            with contextlib.suppress(OSError):
                return plane.call("GET", f"{METRICS}/pods")

        plane.until(aggregated)
        plane.collector_token = plane.token_for("kubetide", "kubetide-collector")
        yield plane


def restart_api(plane, meanwhile):
    old = plane._programs["kube-apiserver"]
    old.kill()
    old.wait()
    meanwhile(next(word for word in old.args if word.startswith("--etcd-servers")).partition("=")[2])
    flags = dict(word.removeprefix("--").split("=", 1) for word in old.args[1:])
    plane._start("kube-apiserver", **flags)
    plane.until(plane._answers)


def alive(messages):
    """The objects that an engine takes to exist after these messages, and how many samples it got."""
    decoder, engine, samples = Decoder(), Engine("default", Settings()), 0
    for message in messages:
        decoder.add(message, Origin("test"))
    decoded = decoder.finish()
    assert not decoded.faults
    for batch in decoded.batches:
        samples += engine.add(batch)["sample", "used"]
    snapshot = engine.view().snapshot
    return [life.object for shape in get_args(AnyObject) for life in snapshot.lives(shape) if life.alive], samples


def believed(messages):
    objects, samples = alive(messages)
    return {f"{item.kind}/{item.metadata.name}" for item in objects}, samples


def in_file(path):
    return [message for _, message in files.messages(str(path))]


def once(kubeconfig, path, namespaces=(), patient=False):
    return asyncio.run(Collector(Api(kubeconfig, None), FileDestination(str(path)), None, namespaces, []).once(patient))


def test_it_follows_across_restarts_of_itself_the_api_server_and_the_broker(plane, tmp_path):
    require("etcdctl")
    log, kubeconfig, port = tmp_path / "collect.log", plane.kubeconfig(plane.collector_token), free_port()
    with contextlib.ExitStack() as cleanup:
        broker = cleanup.enter_context(Kafka(tmp_path / "kafka").format())
        service = cleanup.enter_context(Service(broker.address, tmp_path))

        def start():
            command = [*KUBETIDE, "collect", "--kubeconfig", kubeconfig, "--interval", "1", *service.options]
            command.append(f"--port={port}")
            process = subprocess.Popen(command, stderr=cleanup.enter_context(log.open("a")))
            cleanup.callback(process.kill)
            return process

        def shows(present=(), absent=()):
            def agrees():
                assert collector.poll() is None, log.read_text()
                objects, samples = believed(service.messages("objects", "metrics"))
                return samples and objects >= set(present) and objects.isdisjoint(absent)

            until(agrees, what=f"{present} without {absent}")

        a, b, c, d = map(workload, "abcd")
        collector = start()
        shows(["Deployment/cart", "Pod/cart-0", "Node/n1", "Namespace/shop"])
        plane.create(*a, *b, *c)
        plane.delete(*a)
        shows(["Pod/c-0", "Deployment/c"], ["Pod/a-0", "Deployment/a"])

        collector.kill()
        plane.delete(*b)
        collector = start()
        shows(["Pod/c-0"], ["Pod/b-0", "Deployment/b"])
        until(lambda: log.read_text().count("Following") == 2, what="the first listings")
        assert get(port, "/readyz").status == 200
        assert "forbidden" not in log.read_text()  # later it may be, while a starting server loads its roles

        # No watch can tell of a deletion from before the server's start: it answers 410 Gone.
        def delete_in_etcd(address):
            command = ["etcdctl", "--endpoints", address, "del", "/registry/deployments/shop/c"]
            subprocess.run(command, check=True, capture_output=True)
            until(lambda: get(port, "/readyz").status == 503, what="an unready collector")
            assert get(port, "/healthz").status == 200

        restart_api(plane, delete_in_etcd)
        shows(["Pod/c-0"], ["Deployment/c"])

        broker.stop()
        plane.create(*d)
        plane.delete(c[1])
        away = time.time()
        until(lambda: "Kafka is away" in log.read_text(), what="a failed delivery")
        broker.start()
        shows(["Pod/d-0", "Deployment/d", "Pod/cart-0"], ["Pod/c-0"])
        until(lambda: any(away + 5 < m["time"][0] < away + 15 for m in service.messages("metrics")), what="held usage")

        collector.terminate()
        assert collector.wait(30) == 0
        assert b"hunter2" not in b"".join(record.value() for record in service.records("objects")) + log.read_bytes()
        assert "Traceback" not in log.read_text()


def test_a_deletion_is_found_after_two_days_of_absence(plane, service):
    identity = plane.call("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"]
    service.settings["kafka"]["partitions"], then = 1, time.time() - 2 * DAY
    service.make_topics(kubetide("topics", *service.options[2:]).stdout)
    for time_, item in ((then - 1500, builders.node("old")), (then, builders.pod("old"))):
        source = f"{identity} v1/{item['kind'].lower()}s"
        listing = {"cluster": "eu1", "source": source, "time": time_, "kind": "List", "items": [item]}
        service.produce([listing], key=b"eu1", timestamp=int(time_ * 1000))
    done = kubetide("collect", "--once", "--cluster", "eu1", "--kubeconfig", plane.kubeconfig(), *service.options)
    assert done.returncode == 0, done.stderr
    objects = believed(service.messages("objects"))[0]
    assert "Node/n1" in objects and objects.isdisjoint({"Node/old", "Pod/old"})


def test_a_snapshot_in_a_file_gives_advice_and_a_second_one_shows_deletions(plane, tmp_path, monkeypatch):
    path, kubeconfig = tmp_path / "cluster.jsonl.gz", plane.kubeconfig(plane.collector_token)
    plane.create(*(brief := workload("brief")))
    done = kubetide("collect", "--once", "--kubeconfig", kubeconfig, "--output", path)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "no such resource" in done.stderr and "and 1 sample." in done.stderr
    before = believed(in_file(path))[0]
    plane.delete(*brief)
    monkeypatch.setattr(kubernetes_api, "PAGE_ITEMS", 1)
    once(kubeconfig, path)
    assert before - believed(in_file(path))[0] == {"Deployment/brief", "Pod/brief-0"}
    advice = map(orjson.loads, kubetide("analyze", "--json", path).stdout.splitlines())
    names = {message["workload"]["name"] for message in advice if message["type"] == "resources"}
    assert {"cart", "tool"} <= names and "brief" not in names


def test_a_listing_that_breaks_off_sends_nothing_and_a_follower_tries_again(plane, tmp_path, monkeypatch):
    pages, failures = Api.pages, [410, 0]

    async def first_of_pods(self, path, query):
        async for page in pages(self, path, query):
            yield page
            if path == "/api/v1/pods" and failures:
                raise kubernetes_api.ApiError("expired", failures.pop())

    once(plane.kubeconfig(), path := tmp_path / "cluster.jsonl")
    before = in_file(path)
    monkeypatch.setattr(kubernetes_api, "PAGE_ITEMS", 1)
    monkeypatch.setattr(Api, "pages", first_of_pods)
    with pytest.raises(SourceError, match="expired"):
        once(plane.kubeconfig(), path)
    assert not [message for message in in_file(path)[len(before) :] if message["source"].endswith(("pods", "nodes"))]
    once(plane.kubeconfig(), again := tmp_path / "again.jsonl", patient=True)
    assert not failures and believed(in_file(again))[0] == believed(before)[0]


def test_another_clusters_objects_under_the_same_name_are_not_deleted(plane, tmp_path):
    foreign = {"source": "another-cluster v1/pods", "time": time.time(), "kind": "List", "items": [builders.pod("far")]}
    (path := tmp_path / "cluster.jsonl").write_bytes(orjson.dumps(foreign))
    once(plane.kubeconfig(), path)
    assert {"Pod/far", "Pod/cart-0"} <= believed(in_file(path))[0]


def test_rights_to_one_namespace_give_its_objects_as_events_and_name_what_is_missing(plane, tmp_path):
    rules = [{"apiGroups": ["", "apps"], "resources": ["pods", "deployments"], "verbs": ["list", "watch"]}]
    subjects = [{"kind": "ServiceAccount", "name": "member", "namespace": "team"}]
    plane.create(
        builders.manifest("ServiceAccount", "member", "team"),
        builders.manifest("Role", "member", "team", RBAC, rules=rules),
        builders.manifest(
            "RoleBinding", "member", "team", RBAC, subjects=subjects, roleRef={"kind": "Role", "name": "member"}
        ),
    )
    options = ["collect", "--once", "-o", "-", "--kubeconfig", plane.kubeconfig(plane.token_for("team", "member"))]
    whole, own = kubetide(*options), kubetide(*options, "-n", "team")
    assert whole.returncode == 1 and "may not list v1/pods" in whole.stderr
    assert own.returncode == 0 and "poddisruptionbudgets in team" in own.stderr
    messages = list(map(orjson.loads, own.stdout.splitlines()))
    assert believed(messages)[0] == {"Deployment/tool", "Pod/tool-0"}
    assert {message["type"] for message in messages} == {"ADDED"}


class Account:
    """A service account with the collector's role, less some rights, and a `Collector` that signs in with it."""

    def __init__(self, plane, path, without=(), verbs=("list", "watch")):
        self._plane, self._path, self._name = plane, path, secrets.token_hex(4)
        subjects = [{"kind": "ServiceAccount", "name": self._name, "namespace": "team"}]
        role = {"kind": "ClusterRole", "name": self._name}
        plane.create(
            builders.manifest("ServiceAccount", self._name, "team"),
            builders.manifest("ClusterRole", self._name, None, RBAC),
            builders.manifest("ClusterRoleBinding", self._name, None, RBAC, subjects=subjects, roleRef=role),
        )
        self.grant(without, verbs)
        user, reviews = f"system:serviceaccount:team:{self._name}", "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        asked = {"user": user, "resourceAttributes": {"verb": "list", "resource": "nodes"}}
        until(lambda: plane.call("POST", reviews, {"spec": asked})["status"]["allowed"], what="the role")
        api = Api(plane.kubeconfig(plane.token_for("team", self._name)), None)
        self.collector = Collector(api, FileDestination(str(path)), None, [], [])

    def grant(self, without=(), verbs=("list", "watch")):
        rules = [
            rule | {"resources": kept, "verbs": verbs}
            for rule in self._plane.call("GET", f"/apis/{RBAC}/clusterroles/kubetide-collector")["rules"]
            if (kept := [plural for plural in rule["resources"] if plural not in without])
        ]
        self._plane.call("PATCH", f"/apis/{RBAC}/clusterroles/{self._name}", {"rules": rules})

    def while_following(self, steps):
        async def follow():
            await self.collector.once(patient=False)
            await first_to_end(self.collector.follow(900), asyncio.to_thread(steps))

        asyncio.run(follow())

    def ignored(self):
        """The kinds that an engine takes to be marked."""
        marked = {item.kind for item in alive(in_file(self._path))[0] if item.metadata.ignored}
        return marked & {"Node", "Deployment", "Pod"}


@pytest.fixture
def hurried(monkeypatch):
    for name in ("_WATCH_SECONDS", "_FORBIDDEN_SECONDS", "_LONGEST_PAUSE_SECONDS", "_LONGEST_PAUSE_WITHOUT_SECONDS"):
        monkeypatch.setattr(follower, name, 1)


@pytest.mark.parametrize(
    ("plural", "marked"), [("poddisruptionbudgets", {"Node"}), ("horizontalpodautoscalers", {"Deployment", "Pod"})]
)
def test_advice_is_withheld_while_what_guards_it_is_forbidden(plane, tmp_path, hurried, plural, marked):
    account = Account(plane, path := tmp_path / "cluster.jsonl", without=[plural])

    def steps():
        assert account.ignored() == marked
        types = {message["type"] for message in advise(in_file(path))}
        assert "cost" in types and ("resources" in types) == ("Pod" not in marked)
        account.grant()
        until(lambda: not account.ignored(), what="advice")

    account.while_following(steps)


@pytest.mark.parametrize(("plural", "marked"), [("poddisruptionbudgets", {"Node"}), ("pods", {"Node", "Deployment"})])
def test_a_lost_right_withholds_advice_until_it_is_back(plane, tmp_path, monkeypatch, hurried, plural, marked):
    account, pages, failures = Account(plane, tmp_path / "cluster.jsonl"), Api.pages, []

    def unanswered(self, path, query):
        if path.endswith(plural):
            failures.append(account.ignored())
            raise kubernetes_api.ApiError("no answer")
        return pages(self, path, query)

    def steps():
        assert not account.ignored()
        account.grant(without=[plural])
        until(lambda: account.ignored() == marked, 30, "the marks")
        # Another failure is no sign that the right is back.
        monkeypatch.setattr(Api, "pages", unanswered)
        until(lambda: len(failures) > 3, what="failed listings")
        assert failures[-1] == marked
        monkeypatch.setattr(Api, "pages", pages)
        account.grant()
        until(lambda: not account.ignored() and account.collector.ready, 30, "advice")

    account.while_following(steps)


def test_a_role_that_may_list_and_not_watch_is_followed_by_listings(plane, tmp_path, hurried):
    account = Account(plane, path := tmp_path / "cluster.jsonl", verbs=["list"])

    def steps():
        plane.create(*(items := workload("polled")))
        until(lambda: "Pod/polled-0" in believed(in_file(path))[0], what="a creation")
        plane.delete(*items)
        until(lambda: "Pod/polled-0" not in believed(in_file(path))[0], what="a deletion")
        assert not account.ignored() and account.collector.ready

    with structlog.testing.capture_logs() as lines:
        account.while_following(steps)
    assert [line["event"] for line in lines if line.get("resource") == "v1/pods"] == [
        "may not watch, so it is listed every minute"
    ]


def test_it_reads_kubeconfigs_as_kubectl_does_and_waits_for_a_busy_server(tmp_path, monkeypatch):
    tokens = []

    def busy_at_first(request):
        tokens.append(request.headers["Authorization"])
        return (429, {}) if len(tokens) < 3 else (200, {"metadata": {}, "items": ["found"]})

    async def listed():
        await (api := Api(None, None)).sign_in()
        return [page["items"] async for page in api.pages("/api/v1/pods", {})]

    with serving(busy_at_first) as port:
        for name in ("first", "second"):
            (tmp_path / f"{name}.token").write_text(f"{name}\n")
            settings = {
                "clusters": [{"name": name, "cluster": {"server": f"http://127.0.0.1:{port}"}}],
                "users": [{"name": name, "user": {"tokenFile": f"{name}.token"}}],
                "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            }
            (tmp_path / name).write_text(json.dumps(settings | {"current-context": name}))
        monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/first:{tmp_path}/second")
        assert asyncio.run(listed()) == [["found"]]
    assert tokens == ["Bearer first"] * 3


def test_an_exec_plugin_is_run_again_when_its_token_is_refused(plane, tmp_path):
    script = """import json, pathlib, sys
used = pathlib.Path(sys.argv[1])
status = {"token": sys.argv[2] if used.exists() else "expired"}
used.touch()
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))"""
    arguments = ["-c", script, str(tmp_path / "used"), plane.collector_token]
    settings = json.loads((kubeconfig := plane.kubeconfig()).read_text())
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": arguments}
    settings["users"][0]["user"] = {"exec": plugin}
    kubeconfig.write_text(json.dumps(settings))
    once(kubeconfig, tmp_path / "cluster.jsonl")
    assert "Node/n1" in believed(in_file(tmp_path / "cluster.jsonl"))[0]


def test_in_a_pod_it_uses_the_service_account(plane, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(plane.collector_token)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(plane.certificate))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", plane.url.rpartition(":")[2])
    once(None, tmp_path / "cluster.jsonl")
    assert "Node/n1" in believed(in_file(tmp_path / "cluster.jsonl"))[0]


@pytest.mark.parametrize(("text", "words"), [("users: [hunter2", "not a valid kubeconfig"), (None, "no such file")])
def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text, words):
    if text:
        (tmp_path / "config").write_text(text)
    with pytest.raises(SourceError, match=words) as raised:
        once(tmp_path / "config", os.devnull)
    assert "hunter2" not in str(raised.value)
