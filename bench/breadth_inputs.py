"""Inputs of any size for `breadth`: files in each format, and stand-ins for an API server and for Prometheus."""

import csv
import gzip
import itertools
import json
import re
import struct
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import orjson
import yaml

from tests import builders, producers
from tests.builders import DAY, MIB, MINUTE, START

PODS = [f"service{number // 4}-{number % 4}" for number in range(100)]
HISTORY_DAYS = 8
_NAMESPACES = 20


def cluster(pods):
    """Nodes of 20 pods and Deployments of 5, with the bulk that real objects have and advice ignores."""
    nodes = [builders.node(f"node-{number}", "32", "128Gi") for number in range(-(-pods // 20))]
    bulk = {
        "env": [{"name": f"SETTING_{number}", "value": f"value-{number}"} for number in range(12)],
        "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10},
        "volumeMounts": [{"mountPath": f"/etc/part-{number}", "name": f"part-{number}"} for number in range(4)],
    }
    items = list(nodes)
    for number in range(pods // 5):
        homes = [nodes[(number + step) % len(nodes)]["metadata"]["name"] for step in range(5)]
        containers = [builders.container(cpu=f"{500 + number % 7 * 100}m") | bulk]
        items += builders.deployment(f"app{number}", 5, homes, containers, namespace=f"team-{number % _NAMESPACES}")
    return orjson.loads(orjson.dumps(items))  # sharing nothing, which YAML would write as aliases


def kubectl_json(path, pods):
    path.write_text(json.dumps({"apiVersion": "v1", "items": cluster(pods), "kind": "List"}, indent=4))


def kubectl_yaml(path, pods):
    path.write_text(yaml.dump({"apiVersion": "v1", "items": cluster(pods), "kind": "List"}, Dumper=yaml.CSafeDumper))


def history(path, pods):
    """A cluster, and its daily cycles at a sample every five minutes."""
    noise, times = np.random.default_rng(pods), np.arange(START, START + HISTORY_DAYS * DAY, 5 * MINUTE)
    with path.open("wb") as file:
        for item in cluster(pods):
            file.write(orjson.dumps(item) + b"\n")
            if item["kind"] == "Pod":
                cores = (0.3 + 0.2 * np.sin(times / DAY * 2 * np.pi)) * noise.uniform(0.8, 1.2, len(times))
                memory = noise.integers(400 * MIB, 500 * MIB, len(times))
                usage = {"time": times, "cpu": cores.round(3), "memory": memory, "container": "app"}
                usage |= {"namespace": item["metadata"]["namespace"], "pod": item["metadata"]["name"]}
                file.write(orjson.dumps(usage, option=orjson.OPT_SERIALIZE_NUMPY) + b"\n")


def _times(samples):
    return range(START, START + samples // len(PODS) * MINUTE, MINUTE)


def _messages(produce, samples):
    return itertools.chain.from_iterable(map(produce, producers.readings(PODS, _times(samples))))


def lines(produce, opened=open):
    def write(path, samples):
        with opened(path, "wb") as file:
            file.writelines(orjson.dumps(message) + b"\n" for message in _messages(produce, samples))

    return write


zipped_lines = lines(producers.native, lambda path, mode: gzip.open(path, mode, compresslevel=1))  # noqa: SIM115


def json_array(path, samples):
    path.write_bytes(b"[%b]" % b",".join(map(orjson.dumps, _messages(producers.native, samples))))


def json_columns(path, samples):
    rows = list(_messages(producers.native, samples))
    path.write_bytes(orjson.dumps({field: [row[field] for row in rows] for field in rows[0]}))


def table(path, samples):
    with path.open("w") as file:
        csv.writer(file).writerow(["time", "namespace", "pod", "container", "cpu", "memory"])
        csv.writer(file).writerows(map(dict.values, _messages(producers.native, samples)))


def yaml_list(path, samples):
    with path.open("w") as file:
        for row in _messages(producers.native, samples):
            file.write("- " + "  ".join(f"{field}: {value}\n" for field, value in row.items()))


def _otlp_scrape():
    """OTLP is slow to build, so one scrape is given each time in turn."""
    return producers.otlp(producers.readings(PODS, [START])[0], totals=False)[0]


def otlp_json(path, samples):
    scrape = orjson.dumps(_otlp_scrape()) + b"\n"
    with path.open("wb") as file:
        file.writelines(scrape.replace(b"%d" % START, b"%d" % time) for time in _times(samples))


def otlp_protobuf(path, samples):
    scrape, nanoseconds = producers.protobuf(_otlp_scrape()), lambda time: struct.pack("<Q", time * 10**9)
    with path.open("wb") as file:
        for time in _times(samples):
            file.write(len(scrape).to_bytes(4) + scrape.replace(nanoseconds(START), nanoseconds(time)))


def api_server(pods):
    """Answers lists, a page at a time."""
    kinds = {}
    for item in cluster(pods):
        kinds.setdefault(f"{item['kind'].lower()}s", []).append(item)
    (scrape,) = producers.readings([pod["metadata"]["name"] for pod in kinds["pods"]], [START])
    usage = producers.pod_metrics(scrape)[0]

    def answer(request):
        url = urlsplit(request.path)
        if "metrics.k8s.io" in url.path:
            return 200, usage  # metrics-server has no pages
        query, items = dict(parse_qsl(url.query)), kinds.get(url.path.rpartition("/")[2], [])
        first = int(query.get("continue", 0))
        last = first + int(query["limit"])
        metadata = {"resourceVersion": "1", "continue": str(last) if last < len(items) else ""}
        return 200, {"kind": "List", "apiVersion": "v1", "metadata": metadata, "items": items[first:last]}

    return answer


def prometheus(containers):
    """Answers with cAdvisor's points, 30 seconds apart."""
    namespaces = [f"team{number}" for number in range(_NAMESPACES)]

    def answer(request):
        if "/label/" in request.path:
            return 200, {"data": namespaces if "/namespace/" in request.path else []}
        form = dict(parse_qsl(request.rfile.read(int(request.headers["Content-Length"])).decode()))
        query, end, found = form["query"], int(form["time"]), []
        if query.startswith("container_"):
            times = range(end - int(re.search(r"\[(\d+)s", query)[1]) // 30 * 30, end, 30)
            value = (lambda time: (time - START) * 0.237) if "cpu" in query else (lambda time: 400 * MIB + time % 9973)
            points = orjson.Fragment(orjson.dumps([[time + 0.417, str(round(value(time), 6))] for time in times]))
            asked = re.search(r'namespace=~"(.*?)"', query)[1].split("|")
            for number in range(containers):
                if (namespace := namespaces[number % _NAMESPACES]) in asked:
                    reading = producers.Reading(0, f"app{number}-7d9f8c6b5-x2x4q", 0, 0, 0, namespace=namespace)
                    found.append({"metric": producers.cadvisor_labels(reading), "values": points})
        return 200, {"data": {"result": found}}

    return answer
