"""OTLP in protobuf. Nothing in a record says whether it holds metrics or logs, but only metrics have names."""

import functools
import math
from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2

from streams.decoding import otlp
from streams.decoding.batch import BadInputError, Origin
from streams.decoding.samples import SampleColumns

_NOT_OTLP = "neither JSON nor OTLP protobuf of metrics or logs; set the exporter's `encoding` to otlp_proto"
_Field = descriptor_pb2.FieldDescriptorProto
# The part of OTLP's metrics that is read, since each message that Python touches costs more than its parsing.
# A resource stays in bytes, to serve as a cache key. Scopes are declared single, which makes the parser merge them.
_SCHEMA: dict[str, list[tuple[str, int, Any]]] = {
    "Request": [("resources", 1, ["Resource"])],
    "Resource": [("resource", 1, _Field.TYPE_BYTES), ("scope", 2, "Scope")],
    "Scope": [("metrics", 2, ["Metric"])],
    "Metric": [("name", 1, _Field.TYPE_STRING), ("gauge", 5, "Data"), ("sum", 7, "Data")],
    "Data": [("points", 1, ["Point"]), ("temporality", 2, _Field.TYPE_INT32)],
    "Point": [
        ("start", 2, _Field.TYPE_FIXED64),
        ("time", 3, _Field.TYPE_FIXED64),
        ("as_double", 4, _Field.TYPE_DOUBLE),
        ("as_int", 6, _Field.TYPE_SFIXED64),
        ("flags", 8, _Field.TYPE_UINT32),
    ],
}


def _request_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="metrics.proto")
    for message, fields in _SCHEMA.items():
        described = file.message_type.add(name=message)
        for name, number, form in fields:
            label, form = (_Field.LABEL_REPEATED, *form) if isinstance(form, list) else (_Field.LABEL_OPTIONAL, form)
            kind: Any = {"type": _Field.TYPE_MESSAGE, "type_name": form} if form in _SCHEMA else {"type": form}
            described.field.add(name=name, number=number, label=label, **kind)
    pool = descriptor_pool.DescriptorPool()
    return message_factory.GetMessageClass(
        pool.AddSerializedFile(file.SerializeToString()).message_types_by_name["Request"]
    )


_Request = _request_class()


def metrics(value: bytes) -> Any:
    """The resources of a record of metrics. None for any other record."""
    try:
        resources = _Request.FromString(value).resources
    except DecodeError:
        return None
    first = next((resource.scope.metrics[0] for resource in resources if resource.scope.metrics), None)
    return resources if first is not None and first.name else None


def pieces(value: bytes, size_bytes: int) -> Iterator[bytes]:
    """A record of metrics as several of about this size at most, with whole resources."""
    piece = bytearray()
    for resource in metrics(value) or ():
        part = _Request(resources=[resource]).SerializeToString()
        if piece and len(piece) + len(part) > size_bytes:
            yield bytes(piece)
            piece.clear()
        piece += part
    yield bytes(piece)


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
        case "string_value" | "bool_value" | "int_value" | "double_value":
            return getattr(value, form)
    return None
