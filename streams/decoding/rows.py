"""Samples as they were given. Any field may hold anything until `checker` has checked it."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec


class Row(msgspec.Struct, gc=False):
    cluster: Any = None
    time: Any = None
    namespace: Any = None
    pod: Any = None
    container: Any = None
    workload: Any = None
    cpu: Any = None
    memory: Any = None


class CountRow(Row, gc=False):
    """One with a point of a raw CPU counter."""

    cpu_seconds: float = 0
    run: str = ""
    """Anything that differs between two lives of the container."""


class _Single(msgspec.Struct, gc=False):
    """A message of one sample in kubetide's own form. Any other fails to decode, early."""

    pod: str
    cluster: str | None = None
    time: float | str | None = None
    namespace: str | None = None
    container: str | None = None
    workload: str | None = None
    cpu: float | str | None = None
    memory: float | str | None = None


class Block(msgspec.Struct):
    """Lines or records of one sample each, as columns. They are the costliest input, so they share one `Origin`."""

    columns: dict[str, list[Any]]
    offsets: Sequence[int]
    received: Sequence[float] = ()
    """Each one's `Origin.time`, if it has any."""


BLOCK_LINES = 1000
FIELDS = Row.__struct_fields__
_decode_single = msgspec.json.Decoder(_Single).decode


def singles(values: Iterable[Any]) -> dict[str, list[Any]] | None:
    """Columns, if every value is the JSON of one sample."""
    try:
        return as_columns(list(map(_decode_single, values)))
    except (ValueError, TypeError, RecursionError):
        return None


def as_columns(rows: Sequence[Row | _Single]) -> dict[str, list[Any]]:
    # Spelled out, because the interpreter reads a named attribute three times as fast as `getattr` does.
    return {
        "cluster": [row.cluster for row in rows],
        "time": [row.time for row in rows],
        "namespace": [row.namespace for row in rows],
        "pod": [row.pod for row in rows],
        "container": [row.container for row in rows],
        "workload": [row.workload for row in rows],
        "cpu": [row.cpu for row in rows],
        "memory": [row.memory for row in rows],
    }


def compact(given: dict[str, list[Any]]) -> dict[str, Any]:
    """Columns as a message of the `metrics` topic, in which a value that every row shares is written once."""
    return {field: column[0] if field != "time" and _is_constant(column) else column for field, column in given.items()}


def _is_constant(column: list[Any]) -> bool:
    return type(column[0]) in (str, type(None)) and column.count(column[0]) == len(column)
