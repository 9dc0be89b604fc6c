import json
import subprocess

import pytest
import typer
import yaml

from streams.cli.main import app
from streams.settings import Settings
from tests.harness import ROOT, require

CHART = ROOT / "deploy/chart"
REQUIRED = "--set=broker=kafka:9092,image.repository=kubetide"
SECURED = {
    "settings": {"kafka": {"ca_file": "/etc/kubetide/tls/ca.crt"}, "history": {"days": 30}},
    "kafka": {"passwordSecret": "kafka-login", "tlsSecret": "kafka-tls"},
    "collector": {"cluster": 'eu: "1" #prod'},
    "page": {"tokenSecret": "own-token", "alertmanagers": ["http://a:9093", "http://b:9093"]},
}


def parse(name, *arguments):
    """Raises if the command line would refuse these."""
    typer.main.get_command(app).commands[name].make_context(name, [*arguments, "--broker=kafka:9092"])


def restricted(plane, name):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})


@pytest.mark.parametrize(("namespace", "values"), [("plain", {}), ("secured", SECURED)])
def test_the_chart_installs_and_its_pods_pass_the_restricted_level(plane, run, namespace, values):
    require("helm")
    restricted(plane, namespace)
    run("helm", "install", "kubetide", CHART, "-n", namespace, REQUIRED, "-f", "-", input=json.dumps(values))
    deployments = plane.call("GET", f"/apis/apps/v1/namespaces/{namespace}/deployments")["items"]
    templates = {it["metadata"]["name"]: it["spec"]["template"] for it in deployments}
    assert list(templates) == ["kubetide-collector", "kubetide-page", "kubetide-worker"]
    # The level is enforced on pods only, and no controller runs here to make them.
    for name, template in templates.items():
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": namespace, "name": name},
            "spec": template["spec"],
        }
        plane.create(pod)
        parse(*template["spec"]["containers"][0]["args"])
        assert {"livenessProbe", "readinessProbe"} <= template["spec"]["containers"][0].keys()
        assert "--port=8080" in template["spec"]["containers"][0]["args"]
        assert template["spec"]["containers"][0]["resources"]["requests"].keys() == {"cpu", "memory"}
    del pod["spec"]["securityContext"]
    with pytest.raises(OSError, match="violates PodSecurity"):
        plane.create(pod | {"metadata": {"namespace": namespace, "name": "unrestricted"}})

    cluster = values.get("collector", {}).get("cluster", "default")
    assert templates["kubetide-collector"]["spec"]["containers"][0]["args"][:2] == ["collect", f"--cluster={cluster}"]
    stored = plane.call("GET", f"/api/v1/namespaces/{namespace}/configmaps/kubetide-settings")["data"]["settings.yaml"]
    assert Settings(**yaml.safe_load(stored)) == Settings(**values.get("settings", {}))


def test_an_upgrade_keeps_the_token_and_both_forms_of_the_role_only_read(plane, run):
    require("helm")
    tokens = set()
    for _ in range(2):
        run("helm", "upgrade", "--install", "advice", CHART, "-n", "default", REQUIRED)
        tokens.add(plane.call("GET", "/api/v1/namespaces/default/secrets/advice-kubetide-page")["data"]["token"])
    assert len(tokens) == 1

    run("kubectl", "apply", "-f", ROOT / "deploy/rbac.yaml")
    roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
    rules = plane.call("GET", f"{roles}/kubetide-collector")["rules"]
    assert rules == plane.call("GET", f"{roles}/advice-kubetide-collector-default")["rules"]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch"}
    for account in ("kubetide:kubetide-collector", "default:advice-kubetide-collector"):
        ask = "kubectl", "auth", "can-i", f"--as=system:serviceaccount:{account}", "-A"
        run(*ask, "watch", "pods")
        run(*ask, "list", "secrets", status=1)


def test_the_chart_names_what_is_missing(run):
    require("helm")
    assert "Set broker" in run("helm", "template", CHART, "--set=image.repository=kubetide", status=1)
    assert "Set collector.cluster" in run("helm", "template", CHART, REQUIRED, "--set=worker.enabled=false", status=1)
    assert "colector" in run("helm", "template", CHART, REQUIRED, "--set=colector.cluster=a", status=1)
    assert "passwordSecret" in run("helm", "template", CHART, REQUIRED, "--set=settings.kafka.password=x", status=1)


def test_docker_compose_is_valid_and_opens_ports_on_loopback_only():
    require("docker-compose")
    config = json.loads(subprocess.check_output(["docker-compose", "config", "--format=json"], cwd=ROOT))
    assert config["services"].keys() == {"kafka", "worker", "cluster", "page"}
    assert {port["host_ip"] for it in config["services"].values() for port in it.get("ports", ())} == {"127.0.0.1"}
    for name in ("worker", "cluster", "page"):
        parse(*config["services"][name]["command"])
