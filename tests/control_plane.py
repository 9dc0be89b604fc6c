"""A real etcd, kube-apiserver and kube-scheduler on loopback. No kubelet or controller runs, so objects stay as made.

RBAC is on. `ControlPlane.token` is an administrator's; `token_for` gives a service account's.
"""

import json
import secrets
import ssl
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager

from tests.harness import require
from tests.kafka import free_port

HOST = "127.0.0.1"
_PLURALS = {"StorageClass": "storageclasses", "PriorityClass": "priorityclasses"}


def path_of(item, named=True):
    """Where the API serves an object, or else its kind."""
    metadata, version, kind = item["metadata"], item["apiVersion"], item["kind"]
    parts = ["/apis" if "/" in version else "/api", version]
    parts += ["namespaces", metadata["namespace"]] if metadata.get("namespace") else []
    return "/".join([*parts, _PLURALS.get(kind, f"{kind.lower()}s"), *([metadata["name"]] if named else [])])


class ControlPlane:
    def __init__(self, folder, cleanup):
        self._folder, self._cleanup, self._programs = folder, cleanup, {}
        port, *self._etcd_ports = [free_port() for _ in range(3)]
        self._port, self.url = port, f"https://{HOST}:{port}"
        self.token = secrets.token_urlsafe()
        self.certificate, self._key = folder / "server.crt", folder / "server.key"
        request = f"openssl req -x509 -noenc -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:{HOST}".split()
        subprocess.run([*request, "-out", self.certificate, "-keyout", self._key], check=True, capture_output=True)
        secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.certificate))
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)

    def _start(self, program, **flags):
        log = self._cleanup.enter_context((self._folder / f"{program}.log").open("w"))
        arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        process = self._programs[program] = subprocess.Popen([program, *arguments], stdout=log, stderr=log)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)

    def start_api(self):
        clients, peers = (f"http://{HOST}:{port}" for port in self._etcd_ports)
        self._start(
            "etcd",
            data_dir=self._folder / "etcd",
            unsafe_no_fsync="true",
            listen_client_urls=clients,
            advertise_client_urls=clients,
            listen_peer_urls=peers,
        )
        (tokens := self._folder / "tokens.csv").write_text(f"{self.token},admin,1,system:masters\n")
        self._start(
            "kube-apiserver",
            etcd_servers=clients,
            bind_address=HOST,
            advertise_address=HOST,
            secure_port=self._port,
            endpoint_reconciler_type="none",
            tls_cert_file=self.certificate,
            tls_private_key_file=self._key,
            token_auth_file=tokens,
            authorization_mode="RBAC",
            service_account_issuer=self.url,
            service_account_key_file=self._key,
            service_account_signing_key_file=self._key,
            service_cluster_ip_range="10.96.0.0/24",
            # Each of these leaves work for a controller, and none runs.
            disable_admission_plugins="ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
        )
        self.until(self._answers)

    def _answers(self):
        try:
            return self.call("GET", "/readyz") == "ok"
        except OSError:
            return False

    def start_scheduler(self):
        """With the default filters. Preemption is off, so that a refusal is final."""
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(self.kubeconfig()), "qps": 1000, "burst": 1000},
            "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "DefaultPreemption"}]}}}],
        }
        (path := self._folder / "scheduler.yaml").write_text(json.dumps(settings))
        self._start("kube-scheduler", config=path, secure_port=0)

    def kubeconfig(self, token=None):
        """The path of a new kubeconfig for a token, by default the administrator's."""
        server = {"server": self.url, "certificate-authority": str(self.certificate)}
        settings = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token or self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (path := self._folder / f"kubeconfig-{secrets.token_hex(4)}").write_text(json.dumps(settings))
        return path

    def token_for(self, namespace, service_account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        return self.call("POST", path, {"spec": {}})["status"]["token"]

    def call(self, method, path, body=None):
        """The decoded answer. A PATCH is a merge patch. A refusal is an OSError with the server's words."""
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content}
        data = None if body is None else json.dumps(body).encode()
        try:
            with self._opener.open(urllib.request.Request(self.url + path, data, headers, method=method)) as answer:
                return json.load(answer) if "json" in answer.headers["Content-Type"] else answer.read().decode()
        except urllib.error.HTTPError as error:
            raise OSError(f"{method} {path}: {error.code} {error.read().decode()}") from None

    def create(self, *items):
        """The objects as stored. The server sets its own uid, creation time and, for most kinds, status."""
        return [self.call("POST", path_of(item, named=False), item) for item in items]

    def delete(self, *items):
        for item in items:
            self.call("DELETE", f"{path_of(item)}?gracePeriodSeconds=0")

    def verdict(self, pod):
        """Waits for the scheduler. The node that it bound a pod to, or None, and its words on a refusal."""

        def decided():
            stored = self.call("GET", path_of(pod))
            conditions = [each for each in stored["status"].get("conditions", ()) if each["type"] == "PodScheduled"]
            return conditions and (stored["spec"].get("nodeName"), conditions[0].get("message", ""))

        return self.until(decided)

    def until(self, answer, seconds=180):
        """Polls for a true answer."""
        deadline, pause = time.monotonic() + seconds, 0.005
        while not (found := answer()):
            for program, process in self._programs.items():
                assert process.poll() is None, (self._folder / f"{program}.log").read_text()[-2000:]
            assert time.monotonic() < deadline, f"{answer.__name__} stayed false; the logs are in {self._folder}"
            time.sleep(pause := min(pause * 1.5, 0.5))
        return found


@contextmanager
def control_plane(folder):
    """A running API server with its files in `folder`. Call `start_scheduler` if pods are to be bound."""
    require("etcd", "kube-apiserver", "kube-scheduler", "openssl")
    with ExitStack() as cleanup:
        plane = ControlPlane(folder, cleanup)
        plane.start_api()
        yield plane
