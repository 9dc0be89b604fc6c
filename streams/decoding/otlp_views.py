"""Views of OTLP's metrics in protobuf. Each message that Python touches costs more than parsing it, so they hold few.

They rest on two rules of the wire format: a message can be read as its bytes, and the occurrences of a field that is
declared single are merged, which joins the repeated fields inside them into columns.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_BYTES, _TEXT, _TIME = _Field.TYPE_BYTES, _Field.TYPE_STRING, _Field.TYPE_FIXED64
_POINT = [
    ("start", 2, _TIME),
    ("time", 3, _TIME),
    ("as_double", 4, _Field.TYPE_DOUBLE),
    ("as_int", 6, _Field.TYPE_SFIXED64),
    ("flags", 8, _Field.TYPE_UINT32),
]
# Name, number and type. A type in a list is repeated.
_SCHEMA: dict[str, list[tuple[str, int, Any]]] = {
    "Request": [("resources", 1, ["Resource"])],
    "Resource": [("resource", 1, _BYTES), ("scope", 2, "Scope")],
    "Scope": [("metrics", 2, ["Metric"])],
    "Metric": [("name", 1, _TEXT), ("gauge", 5, "Data"), ("sum", 7, "Data")],
    "Data": [("points", 1, ["Point"]), ("temporality", 2, _Field.TYPE_INT32)],
    "Point": _POINT,
    "RawRequest": [("resources", 1, ["RawResource"])],
    "RawResource": [("resource", 1, _BYTES), ("scopes", 2, [_BYTES])],
    "RawScope": [("metrics", 2, [_BYTES])],
    "MetricColumns": [("name", 1, [_TEXT]), ("gauge", 5, "DataColumns"), ("sum", 7, "DataColumns")],
    "DataColumns": [("points", 1, "PointColumns")],
    "PointColumns": [(name, number, [form]) for name, number, form in _POINT],
}


def _classes(*names: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="views.proto")
    for message, fields in _SCHEMA.items():
        described = file.message_type.add(name=message)
        for name, number, form in fields:
            label, form = (_Field.LABEL_REPEATED, *form) if isinstance(form, list) else (_Field.LABEL_OPTIONAL, form)
            kind: Any = {"type": _Field.TYPE_MESSAGE, "type_name": form} if form in _SCHEMA else {"type": form}
            described.field.add(name=name, number=number, label=label, **kind)
    messages = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name
    return [message_factory.GetMessageClass(messages[name]) for name in names]


Request, RawRequest, Scope, RawScope, MetricColumns = _classes(
    "Request", "RawRequest", "Scope", "RawScope", "MetricColumns"
)
