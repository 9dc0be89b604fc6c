"""The OpenTelemetry Collector: kubeletstats in metrics and k8sobjects in logs. Protobuf is in `otlp_protobuf`."""

import math
from collections.abc import Iterator
from typing import Any

from streams.decoding.batch import BadInputError, Origin
from streams.decoding.rows import CountRow, Row
from streams.decoding.samples import SampleColumns

Json = dict[str, Any]
Place = tuple[Any, Any, Any, Any, Any]
"""Cluster, namespace, pod, container and workload."""
Point = tuple[float, float, int]
"""Unix seconds, the value, and the nanosecond from which it counts."""

CORES, MEMORY, CPU_SECONDS = "cores", "memory", "cpu_seconds"
ROLES = {
    "container.cpu.usage": CORES,
    "container.cpu.utilization": CORES,  # its name before v0.125, and in cores all the same
    "container.cpu.time": CPU_SECONDS,
    "container.memory.working_set": MEMORY,
}
CLUSTER = "k8s.cluster.name"
NO_VALUE = 1
DELTA = 1
MALFORMED = (KeyError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)
_OWNERS = {f"k8s.{kind.lower()}.name": kind for kind in ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job")}


def place(attributes: Json) -> Place:
    owners = (f"{kind}/{attributes[key]}" for key, kind in _OWNERS.items() if attributes.get(key))
    get = attributes.get
    return get(CLUSTER), get("k8s.namespace.name"), get("k8s.pod.name"), get("k8s.container.name"), next(owners, None)


def add_container(
    where: Place, cores: list[Point], memory: list[Point], counts: list[Point], origin: Origin, columns: SampleColumns
) -> None:
    cluster, namespace, pod, container, workload = where
    if len(cores) == len(memory) == 1 and cores[0][0] == memory[0][0]:
        columns.add_row(
            Row(cluster, cores[0][0], namespace, pod, container, workload, cores[0][1], memory[0][1]), origin
        )
        return
    for time, value, _ in cores:
        columns.add_row(Row(cluster, time, namespace, pod, container, workload, value), origin)
    for time, value, _ in memory:
        columns.add_row(Row(cluster, time, namespace, pod, container, workload, None, value), origin)
    for time, value, start in counts:
        row = CountRow(cluster, time, namespace, pod, container, workload, None, None, value, str(start))
        columns.add_count(row, origin)
    columns.skipped += not (cores or memory or counts)


def as_cores(deltas: list[Point]) -> list[Point]:
    return [(time, value / (time - start / 1e9), start) for time, value, start in deltas if 0 < start / 1e9 < time]


def add_metrics(message: Json, origin: Origin, columns: SampleColumns) -> None:
    for number, resource in enumerate(_array(message, "resourceMetrics"), start=1):
        try:
            found: dict[str, list[Json]] = {CORES: [], MEMORY: [], CPU_SECONDS: []}
            for scope in resource.get("scopeMetrics") or ():
                for metric in scope.get("metrics") or ():
                    if role := ROLES.get(metric.get("name")):
                        found[role].append(metric.get("gauge") or metric.get("sum") or {})
            cores, memory, counts = _points(found[CORES]), _points(found[MEMORY]), []
            if not cores:  # the gauge and the counter tell of the same use
                for data in found[CPU_SECONDS]:
                    delta = data.get("aggregationTemporality") in (DELTA, "AGGREGATION_TEMPORALITY_DELTA")
                    cores += as_cores(_points([data])) if delta else []
                    counts += [] if delta else _points([data])
            if cores or memory or counts:
                add_container(place(_attributes(resource)), cores, memory, counts, origin, columns)
            else:
                columns.skipped += 1
        except MALFORMED:
            columns.refuse(origin, f"item {number} of `resourceMetrics` is not as OTLP JSON has it")


def _points(data: list[Json]) -> list[Point]:
    points = []
    for each in data:
        for point in each.get("dataPoints") or ():
            value = float(point["asDouble"] if "asDouble" in point else point.get("asInt", "nan"))
            if math.isfinite(value) and not int(point.get("flags", 0)) & NO_VALUE:
                points.append((int(point.get("timeUnixNano", 0)) / 1e9, value, int(point.get("startTimeUnixNano", 0))))
    return points


def _array(message: Json, key: str) -> list[Any]:
    if not isinstance(items := message[key] or [], list):
        raise BadInputError(f"`{key}` must be an array, as OTLP JSON has it")
    return items


def _attributes(resource: Json) -> Json:
    pairs = (resource.get("resource") or {}).get("attributes") or ()
    return {pair["key"]: pair["value"].get("stringValue") for pair in pairs if "value" in pair}


def objects(message: Json) -> Iterator[Json | BadInputError | None]:
    """For each log record, what `object_message` makes of it."""
    try:
        for resource in _array(message, "resourceLogs"):
            cluster = _attributes(resource).get(CLUSTER)
            for scope in resource.get("scopeLogs") or ():
                for number, record in enumerate(scope.get("logRecords") or (), start=1):
                    try:
                        time = int(record.get("timeUnixNano", 0)) or int(record.get("observedTimeUnixNano", 0))
                        yield object_message(_plain(record.get("body") or {}), time, cluster)
                    except MALFORMED:
                        yield BadInputError(f"item {number} of `logRecords` is not as OTLP JSON has it")
    except MALFORMED:
        yield BadInputError("`resourceLogs` is not as OTLP JSON has it")


def object_message(body: Any, unix_nanoseconds: int, cluster: Any) -> Json | None:
    """A log's body as a message of the `objects` topic. None for a log that is not from k8sobjects."""
    match body:
        case {"type": _, "object": {"kind": _}}:
            message = {"type": body["type"], "object": body["object"]}
        case {"apiVersion": _, "kind": _, "metadata": _}:
            message = {"kind": "List", "items": [body]}  # only a pull gives a bare object
        case _:
            return None
    return message | {"cluster": cluster, "time": unix_nanoseconds / 1e9 or None}


def body_number(double: float) -> float:
    """The Collector's `ParseJSON` makes a double of every number, replica counts included."""
    return int(double) if double.is_integer() else double


def _plain(value: Json) -> Any:
    for form, inner in value.items():
        match form:
            case "stringValue" | "boolValue":
                return inner
            case "doubleValue":
                return body_number(float(inner))
            case "kvlistValue":
                pairs = inner.get("values") or ()
                return {pair["key"]: _plain(pair.get("value", {})) for pair in pairs if pair["key"] != "managedFields"}
            case "arrayValue":
                return list(map(_plain, inner.get("values") or ()))
            case "intValue":
                return int(inner)
    return None
