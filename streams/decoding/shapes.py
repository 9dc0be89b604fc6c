"""Tells producers apart by the shape of their messages."""

import enum
from typing import Any

from streams.decoding import objects, pod_metrics, rows

ARRAYS = ("items", "metrics", "resourceMetrics", "resourceLogs", *rows.FIELDS)
"""The fields by which a message can be split into several that mean the same."""
_SAMPLE_FIELDS = frozenset(rows.FIELDS) - {"cluster", "time"}
_POINT_FIELDS = frozenset(("labels", "tags", "fields", "timestamp"))


class Shape(enum.Enum):
    SAMPLES = enum.auto()
    OBJECTS = enum.auto()
    POINT = enum.auto()
    TELEGRAF_BATCH = enum.auto()
    POD_METRICS = enum.auto()
    OTLP_METRICS = enum.auto()
    OTLP_LOGS = enum.auto()
    OTLP_TRACES = enum.auto()
    UNKNOWN = enum.auto()


_BY_KEY = {
    "resourceMetrics": Shape.OTLP_METRICS,
    "resourceLogs": Shape.OTLP_LOGS,
    "resourceSpans": Shape.OTLP_TRACES,
    "metrics": Shape.TELEGRAF_BATCH,
}


def of(message: dict[str, Any]) -> Shape:
    if "pod" in message:
        return Shape.SAMPLES
    if type(message.get("name")) is str and not _POINT_FIELDS.isdisjoint(message):
        return Shape.POINT
    if objects.is_object(message):
        return Shape.POD_METRICS if pod_metrics.is_pod_metrics(message) else Shape.OBJECTS
    for key, shape in _BY_KEY.items():
        if key in message:
            return shape
    return Shape.UNKNOWN if _SAMPLE_FIELDS.isdisjoint(message) else Shape.SAMPLES


def is_protobuf(value: bytes) -> bool:
    """Whether bytes that are not JSON could be OTLP, whose first field is numbered 1 and which holds a field 2."""
    return value.startswith(b"\n") and b"\x12" in value
