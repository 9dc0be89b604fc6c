"""HighNodeUtilization from a policy file."""

import json

import pydantic
import pytest

from streams.settings import Settings
from tests.builders import container, manifest
from tests.harness import kubetide, write_events
from tests.placement.scenes import app, budget, daemon_set, drained, evictions, mounts, node, rules, taint, volume

BUSY = [node("busy", "64", "256Gi"), *app("big", ["busy"], "40")]
PREFIX = "descheduler.alpha.kubernetes.io/"
SCRATCH = [{"name": "scratch", "emptyDir": {"medium": "Memory"}}]
FILE = """
apiVersion: "descheduler/v1alpha2"
kind: "DeschedulerPolicy"
maxNoOfPodsToEvictTotal: 50
gracePeriodSeconds: 60
profiles:
- name: compact
  pluginConfig:
  - name: DefaultEvictor
    args: {nodeFit: true, minPodAge: 5m, podProtections: {extraEnabled: [PodsWithPVC]}}
  - name: RemoveDuplicates
  - name: HighNodeUtilization
    args:
      thresholds: {cpu: 25}
  plugins:
    balance:
      enabled: [RemoveDuplicates, HighNodeUtilization]
"""


def policy(evictor=None, top=None, **arguments):
    configs = [
        {"name": "DefaultEvictor", "args": evictor},
        {"name": "HighNodeUtilization", "args": {"thresholds": {"cpu": 25}} | arguments},
    ]
    profile = {"name": "compact", "pluginConfig": configs, "plugins": {"balance": {"enabled": ["HighNodeUtilization"]}}}
    return {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "profiles": [profile]} | (top or {})


def run(objects, *arguments, **options):
    return evictions(objects, evictions={"descheduler_policy": policy(*arguments, **options)})


def evicted(messages):
    return [move["name"] for message in messages.values() for move in message["pods"]]


def test_an_upstream_file_works_and_a_bad_one_is_wrong_usage(tmp_path):
    events = write_events(tmp_path / "events.jsonl", [*BUSY, node("n1"), *app("web", ["n1"])])
    (tmp_path / "settings.yaml").write_text("evictions: {descheduler_policy: policy.yaml}")
    (tmp_path / "policy.yaml").write_text(FILE)
    done = kubetide("analyze", events, "--json", "--config", tmp_path / "settings.yaml")
    (message,) = (each for each in map(json.loads, done.stdout.splitlines()) if each["type"] == "eviction")
    assert (message["node"], message["pods"][0]["destination"]) == ("n1", "busy")
    (tmp_path / "policy.yaml").write_text(FILE.replace("thresholds", "targetThresholds"))
    done = kubetide("analyze", events, "--json", "--config", tmp_path / "settings.yaml")
    assert (done.returncode, "targetThresholds" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (policy(thresholds={}), "at least 1"),
        (policy(thresholds={"cpu": 101}), "less than or equal to 100"),
        (policy(thresholds={"cpu": -1}), "greater than or equal to 0"),
        (policy(evictableNamespaces={"include": ["shop"]}), "only `exclude`"),
        (policy(evictionModes=["Fast"]), "OnlyThresholdingResources"),
        (policy({"evictDaemonSetPods": True, "podProtections": {"extraEnabled": ["PodsWithPVC"]}}), "cannot be mixed"),
        (policy({"podProtections": {"defaultDisabled": ["PodsWithPVC"]}}), "defaultDisabled"),
        (policy({"podProtections": {"extraEnabled": ["PodsWithPVC"] * 2}}), "twice"),
        (policy({"priorityThreshold": {"name": "high", "value": 1}}), "not both"),
        (policy({"minPodAge": "soon"}), "not a duration"),
        (policy(top={"nodeSelector": "a b c"}), "not a label selector"),
        (policy(top={"apiVersion": "descheduler/v1alpha1"}), "v1alpha2"),
        (policy(top={"profiles": []}), "no profile has HighNodeUtilization"),
        (policy(top={"profiles": [{"plugins": {"balance": {"enabled": ["HighNodeUtilization"]}}}]}), "`thresholds`"),
        (policy(top={"profiles": [{"pluginConfig": "none"}]}), "must be a list"),
        ("policy.yaml", "policy file"),
    ],
)
def test_validation(bad, words):
    with pytest.raises(pydantic.ValidationError, match=words):
        Settings(evictions={"descheduler_policy": bad})


def test_sources_are_under_every_threshold():
    objects = [*BUSY, *map(node, ["at", "over", "hungry"]), *app("a", ["at"]), *app("b", ["over"], "1001m")]
    objects += app("c", ["hungry"], "100m", "12Gi")
    assert drained(run(objects)) == ["at", "hungry"]
    assert drained(run(objects, thresholds={"cpu": 25, "memory": 50})) == ["at"]
    assert run(objects, numberOfNodes=2) == run(objects, thresholds={"cpu": 100}) == {}
    assert drained(run(objects, top={"nodeSelector": "kubernetes.io/hostname in (busy, at),!absent"})) == ["at"]


def test_the_order_of_nodes_and_pods():
    equal = [container(cpu="10m", memory="1Mi", limits={"cpu": "10m", "memory": "1Mi"})]
    objects = [*BUSY, node("n1"), node("n2"), *app("memory", ["n1"], "10m", "2Gi")]
    objects += app("a-high", ["n2"], None, None, priority=5) + app("b-guaranteed", ["n2"], containers=equal, priority=0)
    objects += app("c-shy", ["n2"], "10m", None, priority=0, annotations={f"{PREFIX}prefer-no-eviction": ""})
    objects += app("d-burstable", ["n2"], "10m", None, priority=0) + app(
        "e-best-effort", ["n2"], None, None, priority=0
    )
    objects += app("f-unset", ["n2"], "500m")
    order = ["f-unset", "e-best-effort", "d-burstable", "c-shy", "b-guaranteed", "a-high", "memory"]
    assert evicted(run(objects)) == [f"{name}-0" for name in order]


@pytest.mark.parametrize(
    ("options", "evictor", "rule"),
    [
        ({"kind": None}, {}, "no-controller"),
        ({"kind": None, "volumes": SCRATCH, "annotations": {f"{PREFIX}evict": ""}}, {}, None),
        ({"annotations": {f"{PREFIX}evict": "", "kubetide.io/ignore": "true"}}, {}, "ignored"),
        ({"volumes": SCRATCH}, {}, "PodsWithLocalStorage"),
        ({"volumes": SCRATCH}, {"evictLocalStoragePods": True}, None),
        ({"volumes": SCRATCH}, {"podProtections": {"defaultDisabled": ["PodsWithLocalStorage"]}}, None),
        ({"priority": 2_000_000_000}, {}, "SystemCriticalPods"),
        ({"priority": 2_000_000_000}, {"evictSystemCriticalPods": True}, None),
        ({"priority": 100}, {"priorityThreshold": {"value": 100}}, "SystemCriticalPods"),
        ({"priority": 99}, {"priorityThreshold": {"value": 100}}, None),
        ({"priority": 7, "priorityClassName": "high"}, {"priorityThreshold": {"name": "high"}}, "SystemCriticalPods"),
        ({"volumes": mounts("disk")}, {}, None),
        ({"volumes": mounts("disk")}, {"ignorePvcPods": True}, "PodsWithPVC"),
        ({}, {"podProtections": {"extraEnabled": ["PodsWithoutPDB"]}}, "PodsWithoutPDB"),
        ({"annotations": {f"{PREFIX}prefer-no-eviction": ""}}, {"noEvictionPolicy": "Mandatory"}, "prefer-no-eviction"),
        ({}, {"labelSelector": {"matchLabels": {"app": "other"}}}, "labelSelector"),
        ({}, {"namespaceLabelSelector": {"matchLabels": {"team": "a"}}}, "namespaceLabelSelector"),
        ({}, {"namespaceLabelSelector": {"matchLabels": {"team": "b"}}}, None),
        ({}, {"minReplicas": 2}, "minReplicas"),
        ({}, {"minPodAge": "25h"}, "minPodAge"),
        ({}, {"minPodAge": "23h"}, None),
        ({"nodeSelector": {"disk": "ssd"}}, {}, "node-affinity"),
    ],
)
def test_protections(options, evictor, rule):
    shop = manifest("Namespace", "shop", None, metadata={"labels": {"team": "b"}})
    messages = run([*BUSY, shop, *volume("disk"), node("n1"), *app("web", ["n1"], **options)], evictor)
    assert (evicted(messages), rules(messages)) == (([], {"n1": rule}) if rule else (["web-0"], {}))


def test_daemon_set_pods_block_nothing_and_go_only_if_asked():
    objects = [*BUSY, node("n1"), *daemon_set("logs", "100m", ["n1", "busy"])]
    assert (drained(run(objects)), evicted(run(objects))) == (["n1"], [])
    assert evicted(run(objects, {"evictDaemonSetPods": True})) == ["logs-0"]


def test_namespaces_modes_budgets_and_limits():
    objects = [*BUSY, node("n1"), node("n2"), *app("web", ["n1", "n1", "n2"], "100m")]
    objects += app("free", ["n2"], None, "3Gi", namespace="lab")
    assert evicted(run(objects, evictableNamespaces={"exclude": ["shop"]})) == ["free-0"]
    assert evicted(run(objects, evictionModes=["OnlyThresholdingResources"])) == ["web-0", "web-1", "web-2"]
    assert sorted(evicted(run([*objects, budget("web", 1)]))) == ["free-0", "web-0"]
    for limit, count, blocked in (("Total", 1, 2), ("PerNode", 2, 2), ("PerNamespace", 2, 2)):
        messages = run(objects, top={f"maxNoOfPodsToEvict{limit}": 1})
        assert (len(evicted(messages)), list(rules(messages).values())) == (
            count,
            [f"maxNoOfPodsToEvict{limit}"] * blocked,
        )
    assert evicted(run(objects, top={"maxNoOfPodsToEvictTotal": 0})) == []


def test_a_pod_is_evicted_only_with_a_destination():
    objects = [node("full"), *app("big", ["full"], "3300m"), node("n1"), *app("web", ["n1", "n1"], "500m")]
    assert (evicted(messages := run(objects)), rules(messages)) == (["web-0"], {"n1": "no-room"})
    objects[0]["spec"]["taints"] = [taint(effect="PreferNoSchedule")]
    assert (evicted(messages := run(objects)), rules(messages)) == ([], {"n1": "taint"})
