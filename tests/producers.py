"""One history of usage, as each producer would put it on Kafka."""

import hashlib
from typing import NamedTuple

import numpy as np
import orjson
from google.protobuf import json_format
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from tests.builders import MIB, stamp

CPU, MEMORY = "container_cpu_usage_seconds_total", "container_memory_working_set_bytes"
# What kubeletstats sends by default besides CPU and the working set, for containers and for pods.
_OTHERS = [
    *(f"filesystem.{name}" for name in ("available", "capacity", "usage")),
    *(f"memory.{name}" for name in ("available", "major_page_faults", "page_faults", "rss", "usage")),
]


class Reading(NamedTuple):
    time: int
    pod: str
    cores: float
    """Since the reading before."""
    cpu_seconds: float
    memory: int
    container: str = "app"
    namespace: str = "shop"


def readings(pods, times, seed=0):
    """A list of readings for each time. A counter's first point has no rate, so the first list is for counters only."""
    rng, used, scrapes = np.random.default_rng(seed), np.full(len(pods), 1000.0), []
    for time, gap in zip(times, np.diff(times, prepend=times[0]).tolist(), strict=True):
        cores = (rng.uniform(0.2, 0.4, len(pods)) * (1.5 + np.sin(time / 86_400 * 2 * np.pi))).round(3)
        used += cores * gap
        memory = rng.integers(200 * 1024, 300 * 1024, len(pods)) * (MIB // 1024)
        scrapes.append(
            [Reading(time, *row) for row in zip(pods, cores.tolist(), used.tolist(), memory.tolist(), strict=True)]
        )
    return scrapes


def native(scrape):
    return [
        {"time": stamp(r.time), "namespace": r.namespace, "pod": r.pod, "container": r.container}
        | {"cpu": r.cores, "memory": r.memory}
        for r in scrape
    ]


def columns(scrape):
    rows = native(scrape)
    return [{field: [row[field] for row in rows] for field in rows[0]} | {"time": scrape[0].time}]


def cadvisor_labels(reading, **more):
    digest = hashlib.sha256(f"{reading.pod}/{reading.container}".encode()).hexdigest()
    return {
        "container": reading.container,
        "endpoint": "https-metrics",
        "id": f"/kubepods.slice/kubepods-burstable-pod{digest[:36]}.slice/cri-containerd-{digest}.scope",
        "image": "registry.example/shop/app:1.4.2",
        "instance": "10.0.0.7:10250",
        "job": "kubelet",
        "metrics_path": "/metrics/cadvisor",
        "name": digest,
        "namespace": reading.namespace,
        "node": "n1",
        "pod": reading.pod,
    } | more


def adapter_point(name, time, value, labels):
    labels = {"__name__": name} | {key: label for key, label in labels.items() if label}
    return {"labels": labels, "name": name, "timestamp": stamp(time), "value": str(value)}


def adapter(scrape):
    return [
        adapter_point(name, r.time, value, cadvisor_labels(r))
        for r in scrape
        for name, value in ((CPU, r.cpu_seconds), (MEMORY, r.memory))
    ]


def vector(scrape):
    return [
        {
            "name": name,
            "tags": cadvisor_labels(r),
            "timestamp": stamp(r.time),
            "kind": "absolute",
            form: {"value": value},
        }
        for r in scrape
        for name, form, value in ((CPU, "counter", r.cpu_seconds), (MEMORY, "gauge", r.memory))
    ]


def telegraf(scrape, unit=1, without=()):
    others = ["logsfs_available_bytes", "logsfs_capacity_bytes", "logsfs_used_bytes", "memory_major_page_faults"]
    others += ["memory_page_faults", "memory_rss_bytes", "memory_usage_bytes"]
    others += ["rootfs_available_bytes", "rootfs_capacity_bytes", "rootfs_used_bytes"]

    def fields(r):
        cpu = {"cpu_usage_core_nanoseconds": round(r.cpu_seconds * 1e9), "cpu_usage_nanocores": round(r.cores * 1e9)}
        every = cpu | dict.fromkeys(others, r.memory * 2) | {"memory_working_set_bytes": r.memory}
        return {name: value for name, value in every.items() if name not in without}

    return [
        {
            "fields": fields(r),
            "name": "kubernetes_pod_container",
            "tags": {"container_name": r.container, "namespace": r.namespace, "node_name": "n1", "pod_name": r.pod},
            "timestamp": r.time * unit,
        }
        for r in scrape
    ]


def pod_metrics(scrape):
    items = [
        {
            "metadata": {
                "name": r.pod,
                "namespace": r.namespace,
                "creationTimestamp": stamp(r.time),
                "labels": {"app": r.pod.partition("-")[0], "pod-template-hash": "7d9f8c6b5"},
            },
            "timestamp": stamp(r.time),
            "window": "15.2s",
            "containers": [
                {"name": r.container, "usage": {"cpu": f"{round(r.cores * 1e9)}n", "memory": f"{r.memory // 1024}Ki"}}
            ],
        }
        for r in scrape
    ]
    return [{"kind": "PodMetricsList", "apiVersion": "metrics.k8s.io/v1beta1", "metadata": {}, "items": items}]


def otlp(scrape, gauge="cpu.usage", totals=True, attributes=None):
    """With `totals`, each pod has its own resource too, as by default."""

    def resource(r, scope, names):
        def metric(name, form, value, **rest):
            number = {"asDouble": value} if isinstance(value, float) else {"asInt": str(value)}
            point = {"startTimeUnixNano": "1700000000000000000", "timeUnixNano": f"{r.time}000000000"} | number
            described = {"name": f"{scope}.{name}", "description": f"The {name} of the {scope}", "unit": "By"}
            return described | {form: {"dataPoints": [point]} | rest}

        metrics = [metric("cpu.time", "sum", r.cpu_seconds, aggregationTemporality=2, isMonotonic=True)]
        metrics += [metric(gauge, "gauge", r.cores)] if gauge else []
        metrics += [metric(name, "gauge", r.memory * 2) for name in _OTHERS]
        metrics += [metric("memory.working_set", "gauge", r.memory)]
        names = {"k8s.namespace.name": r.namespace, "k8s.pod.name": r.pod, "k8s.pod.uid": f"uid-{r.pod}"} | names
        pairs = _any_value(names | (attributes or {}))["kvlistValue"]["values"]
        return {"resource": {"attributes": pairs}, "scopeMetrics": [{"scope": {"name": "kubelet"}, "metrics": metrics}]}

    resources = [resource(r, "container", {"k8s.container.name": r.container}) for r in scrape]
    return [{"resourceMetrics": resources + [resource(r, "k8s.pod", {}) for r in scrape if totals]}]


def _any_value(value):
    match value:
        case dict():
            return {"kvlistValue": {"values": [{"key": key, "value": _any_value(v)} for key, v in value.items()]}}
        case list():
            return {"arrayValue": {"values": list(map(_any_value, value))}}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
    return {} if value is None else {"stringValue": value}


def otlp_logs(time, bodies):
    records = [{"observedTimeUnixNano": f"{time}000000000", "body": _any_value(body)} for body in bodies]
    return {"resourceLogs": [{"resource": {}, "scopeLogs": [{"logRecords": records}]}]}


def protobuf(message):
    return json_format.ParseDict(
        message, LogsData() if "resourceLogs" in message else MetricsData()
    ).SerializeToString()


def encoded(message):
    return message if isinstance(message, bytes) else orjson.dumps(message)
