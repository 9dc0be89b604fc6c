"""Producers that send one named point a message: prometheus-kafka-adapter and Vector with cAdvisor, and Telegraf."""

import math
from typing import Any

import msgspec

from streams.decoding import fields
from streams.decoding.batch import BadInputError, Origin
from streams.decoding.rows import CountRow, Row
from streams.decoding.samples import SampleColumns

CPU = "container_cpu_usage_seconds_total"
MEMORY = "container_memory_working_set_bytes"
TELEGRAF = "kubernetes_pod_container"
SANDBOX = "POD"
_USED = (CPU, MEMORY, TELEGRAF)


class Labels(msgspec.Struct, gc=False):
    """Those that name the scraper are left out, so that two Prometheus replicas give one series."""

    cluster: str = ""
    namespace: str = ""
    pod: str = ""
    pod_name: str = ""
    container: str = ""
    container_name: str = ""
    id: str = ""
    name: str = ""
    cpu: str = "total"

    def run(self) -> str:
        if self.cpu != "total":
            raise BadInputError("the label `cpu` names a single core; start cAdvisor with --disable_metrics=percpu")
        return self.id or self.name


class _TelegrafFields(msgspec.Struct, gc=False):
    cpu_usage_nanocores: float | None = None
    cpu_usage_core_nanoseconds: float | None = None
    memory_working_set_bytes: float | None = None


class _VectorValue(msgspec.Struct, gc=False):
    value: float | None = None


class Point(msgspec.Struct, gc=False):
    name: str
    timestamp: str | float
    labels: Labels | None = None
    tags: Labels | None = None
    value: str | float | None = None
    fields: _TelegrafFields | None = None
    kind: str = "absolute"
    counter: _VectorValue | None = None
    gauge: _VectorValue | None = None
    pod: None = None
    """A message that has one is kubetide's own."""


decode = msgspec.json.Decoder(Point).decode


def add_message(message: dict[str, Any], origin: Origin, columns: SampleColumns) -> None:
    if message["name"] not in _USED:
        columns.skipped += 1
        return
    try:
        point = msgspec.convert(message, Point)
    except (msgspec.ValidationError, OverflowError) as error:
        raise BadInputError(f"{message['name']}: {str(error).replace('`$.', '`')}") from None
    add(point, origin, columns)


def add(point: Point, origin: Origin, columns: SampleColumns) -> None:
    if point.name not in _USED:
        columns.skipped += 1
    elif (labels := point.labels or point.tags) is None:
        raise BadInputError(f"{point.name} needs `labels` or `tags`")
    elif point.name == TELEGRAF:
        _add_telegraf(point, labels, origin, columns)
    else:
        _add_cadvisor(point, labels, origin, columns)


def _add_cadvisor(point: Point, labels: Labels, origin: Origin, columns: SampleColumns) -> None:
    wrapped = point.counter or point.gauge
    given: Any = wrapped.value if wrapped and point.kind == "absolute" else point.value
    try:
        value = float(given)
    except (TypeError, ValueError):
        raise BadInputError("`value` must be a number, and in Vector's form of `kind` absolute") from None
    cluster, time, namespace = labels.cluster, point.timestamp, labels.namespace
    pod, container = labels.pod or labels.pod_name, labels.container or labels.container_name
    # Without a container it is the total of a pod or a node. NaN marks the end of a series.
    if not container or container == SANDBOX or not math.isfinite(value):
        columns.skipped += 1
    elif point.name == MEMORY:
        columns.add_row(Row(cluster, time, namespace, pod, container, "", math.nan, value), origin)
    else:
        row = CountRow(cluster, time, namespace, pod, container, "", math.nan, math.nan, value, labels.run())
        columns.add_count(row, origin)


def _add_telegraf(point: Point, tags: Labels, origin: Origin, columns: SampleColumns) -> None:
    if (given := point.fields) is None:
        raise BadInputError(f"{TELEGRAF} needs `fields`")
    # Telegraf writes 0 for what the kubelet left out. No running container has a working set or a counter of 0.
    nanocores, nanoseconds = given.cpu_usage_nanocores, given.cpu_usage_core_nanoseconds
    memory = given.memory_working_set_bytes or None
    place = tags.cluster, _seconds(point.timestamp), tags.namespace, tags.pod_name, tags.container_name, ""
    if nanocores is not None and (nanocores or nanoseconds or (memory and nanoseconds is None)):
        columns.add_row(Row(*place, nanocores / 1e9, memory), origin)
    elif nanoseconds:
        columns.add_count(CountRow(*place, None, memory, nanoseconds / 1e9), origin)
    elif memory:
        columns.add_row(Row(*place, None, memory), origin)
    else:
        columns.skipped += 1


def _seconds(timestamp: str | float) -> str | float:
    """`json_timestamp_units` leaves no mark, but only one unit puts a time in our age."""
    if isinstance(timestamp, str) or timestamp < fields.LATEST:
        return timestamp
    return next((timestamp / unit for unit in (1e3, 1e6, 1e9) if timestamp < fields.LATEST * unit), timestamp)
