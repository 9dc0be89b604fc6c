"""Samples as they were given. Any field may hold anything until `checker` has checked it."""

import operator
from collections.abc import Sequence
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


class Block(msgspec.Struct):
    """Consecutive lines of a file, each of one sample, as columns."""

    columns: dict[str, list[Any]]


BLOCK_LINES = 500
FIELDS = Row.__struct_fields__
JSON = msgspec.json.Decoder(Row)


def as_columns(rows: Sequence[Row]) -> dict[str, list[Any]]:
    return {field: list(map(operator.attrgetter(field), rows)) for field in FIELDS}


def compact(given: dict[str, list[Any]]) -> dict[str, Any]:
    """Columns as a message of the `metrics` topic, in which a value that every row shares is written once."""
    return {field: column[0] if field != "time" and _is_constant(column) else column for field, column in given.items()}


def _is_constant(column: list[Any]) -> bool:
    return type(column[0]) in (str, type(None)) and column.count(column[0]) == len(column)
