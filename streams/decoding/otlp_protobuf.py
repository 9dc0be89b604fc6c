"""OTLP in protobuf. Nothing in a record says whether it holds metrics or logs, but only metrics have names."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2

from streams.decoding import otlp
from streams.decoding import otlp_views as views
from streams.decoding.batch import BadInputError, Origin
from streams.decoding.samples import SampleColumns

_NOT_OTLP = "neither JSON nor OTLP protobuf of metrics or logs; set the exporter's `encoding` to otlp_proto"
_WORKING_SET = b"container.memory.working_set"


def metrics(value: bytes) -> Any:
    """The resources of a record of metrics. None for any other record."""
    try:
        resources = views.Request.FromString(value).resources
    except DecodeError:
        return None
    first = next((resource.scope.metrics[0] for resource in resources if resource.scope.metrics), None)
    return resources if first is not None and first.name else None


def pieces(value: bytes, size_bytes: int) -> Iterator[bytes]:
    """A record of metrics as several of about this size at most, with whole resources."""
    piece = bytearray()
    for resource in metrics(value) or ():
        part = views.Request(resources=[resource]).SerializeToString()
        if piece and len(piece) + len(part) > size_bytes:
            yield bytes(piece)
            piece.clear()
        piece += part
    yield bytes(piece)


def add_alike(value: bytes, origin: Origin, columns: SampleColumns) -> bool:
    """Takes a record in columns if, as is usual, all its containers have the same gauges with one point each."""
    try:
        resources = views.RawRequest.FromString(value).resources[:]
        places = [_place(resource.resource) for resource in resources]
        (scopes,) = zip(
            *[each.scopes[:] for each, where in zip(resources, places, strict=True) if where[3]], strict=True
        )
        roles = [otlp.ROLES.get(metric.name) for metric in views.Scope.FromString(scopes[0]).metrics]
        if roles.count(otlp.CORES) != 1 or roles.count(otlp.MEMORY) != 1:
            return False
        found = views.RawScope.FromString(b"".join(scopes)).metrics
        (time, cores), (memory_time, memory) = (
            _column(found[roles.index(role) :: len(roles)], role, scopes) for role in (otlp.CORES, otlp.MEMORY)
        )
    except (DecodeError, ValueError):
        return False
    if len(found) != len(scopes) * len(roles) or time != memory_time:
        return False
    if any(
        _WORKING_SET in b"".join(each.scopes) for each, where in zip(resources, places, strict=True) if not where[3]
    ):
        return False
    names = map(list, zip(*(where for where in places if where[3]), strict=True))
    given = dict(zip(("cluster", "namespace", "pod", "container", "workload"), names, strict=True))
    columns.add_columns(given | {"time": [each / 1e9 for each in time], "cpu": cores, "memory": memory}, origin)
    columns.skipped += len(resources) - len(scopes)
    return True


def _column(raw_metrics: list[bytes], role: str, scopes: tuple[bytes, ...]) -> tuple[list[int], list[float]]:
    """The times and values of one metric from each scope. A ValueError if they are not that."""
    joined = views.MetricColumns.FromString(b"".join(raw_metrics))
    (name,), points = set(joined.name[:]), (joined.gauge if joined.HasField("gauge") else joined.sum).points
    time, values, encoded = points.time[:], points.as_double[:] or points.as_int[:], name.encode()
    # Metrics of one size that have as many points as there are metrics have one each.
    one_each = len(time) == len(values) == len(scopes) and max(sizes := set(map(len, raw_metrics))) - min(sizes) < 10
    plain = otlp.ROLES.get(name) == role and not any(points.flags) and math.isfinite(sum(values))
    if not (one_each and plain and -1 not in map(bytes.find, scopes, itertools.repeat(encoded))):
        raise ValueError
    return time, values


def add_metrics(resources: Any, origin: Origin, columns: SampleColumns) -> None:
    role_of = otlp.ROLES.get
    for resource in resources:
        where, found = _place(resource.resource), resource.scope.metrics
        if not where[3] and not (found and found[0].name.startswith("container.")):  # a pod, a node or a volume
            columns.skipped += 1
            continue
        cores: list[otlp.Point] = []
        memory: list[otlp.Point] = []
        counters, counts = [], []
        for metric in found[:]:
            if role := role_of(metric.name):
                if role is otlp.CPU_SECONDS:
                    counters.append(metric)
                else:
                    _add_points(metric, cores if role is otlp.CORES else memory)
        for metric in () if cores else counters:
            points: list[otlp.Point] = []
            _add_points(metric, points)
            cores += otlp.as_cores(points) if metric.sum.temporality == otlp.DELTA else []
            counts += [] if metric.sum.temporality == otlp.DELTA else points
        otlp.add_container(where, cores, memory, counts, origin, columns)


def _add_points(metric: Any, points: list[otlp.Point]) -> None:
    for point in metric.gauge.points[:] or metric.sum.points[:]:
        value = point.as_double or point.as_int
        given = value or point.HasField("as_double") or point.HasField("as_int")
        if given and math.isfinite(value) and not point.flags & otlp.NO_VALUE:
            points.append((point.time / 1e9, value, point.start))


def _place(resource: bytes) -> otlp.Place:
    return _known_place(resource) if len(resource) < 2000 else _known_place.__wrapped__(resource)


@functools.lru_cache(maxsize=2**17)
def _known_place(resource: bytes) -> otlp.Place:
    try:
        return otlp.place(_attributes(resource_pb2.Resource.FromString(resource)))
    except DecodeError:
        raise BadInputError(_NOT_OTLP) from None


def _attributes(resource: resource_pb2.Resource) -> dict[str, str]:
    return {pair.key: pair.value.string_value for pair in resource.attributes[:]}


def objects(value: bytes) -> Iterator[otlp.Json | BadInputError | None]:
    """For each log record, what `otlp.object_message` makes of it."""
    try:
        logs = logs_pb2.LogsData.FromString(value)
    except DecodeError:
        yield BadInputError(_NOT_OTLP)
        return
    for resource in logs.resource_logs:
        cluster = _attributes(resource.resource).get(otlp.CLUSTER)
        for scope in resource.scope_logs:
            for record in scope.log_records:
                time = record.time_unix_nano or record.observed_time_unix_nano
                yield otlp.object_message(_plain(record.body), time, cluster)


def _plain(value: common_pb2.AnyValue) -> Any:
    if text := value.string_value:
        return text
    match form := value.WhichOneof("value"):
        case "kvlist_value":
            pairs = value.kvlist_value.values[:]
            return {key: _plain(pair.value) for pair in pairs if (key := pair.key) != "managedFields"}
        case "array_value":
            return list(map(_plain, value.array_value.values[:]))
        case "string_value" | "bool_value" | "int_value":
            return getattr(value, form)
        case "double_value":
            return otlp.body_number(value.double_value)
    return None
