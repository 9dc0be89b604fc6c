"""Files as a producer would send them: every object dated, and single samples gathered into columns."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from streams.decoding import fields, objects, samples
from streams.decoding.batch import BadInputError
from streams.sources import files

_ROWS_AT_ONCE = 2000
_SCALARS = {str, int, float, type(None)}


class Outgoing:
    """Objects without a time come last, since they get the earliest time of the whole input."""

    def __init__(self, names: list[str], wall_clock: float) -> None:
        self.unreadable: list[str] = []
        """The place and cause of each line that could not be parsed."""
        self._names, self._wall_clock = names, wall_clock
        self._earliest = math.inf

    def __iter__(self) -> Iterator[Any]:
        rows: list[dict[str, Any]] = []
        undated: list[dict[str, Any]] = []
        for message in self._messages():
            if not isinstance(message, dict):
                yield [message]
            elif objects.is_object(message) and message.get("time") is None:
                self._note_times([item.get("time") for item in _items(message)])
                undated.append(message)
            elif "pod" in message and set(map(type, message.values())) <= _SCALARS:
                rows.append(message)
            else:
                self._note_times(message.get("time"))
                yield message
            if len(rows) == _ROWS_AT_ONCE:
                yield self._columns(rows)
                rows = []
        if rows:
            yield self._columns(rows)
        time = self._wall_clock if self._earliest == math.inf else self._earliest
        for message in undated:
            for item in _items(message) or [message]:
                item["time"] = time if item.get("time") is None else item["time"]
            yield message

    def _messages(self) -> Iterator[Any]:
        for name in self._names:
            for line, message in files.messages(name):
                if isinstance(message, BadInputError):
                    self.unreadable.append(f"{name}, line {line}: {message}")
                else:
                    yield from message if isinstance(message, list) else [message]

    def _columns(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        columns = {field: [row.get(field) for row in rows] for field in samples.FIELDS}
        self._note_times(columns["time"])
        return {
            field: column[0] if field != "time" and len(set(column)) == 1 else column
            for field, column in columns.items()
        }

    def _note_times(self, times: Any) -> None:
        if not isinstance(times, list):
            times = [times]
        with contextlib.suppress(TypeError):
            times = set(times)
        for time in times:
            with contextlib.suppress(BadInputError):
                self._earliest = min(self._earliest, fields.checked_time(time, None))


def _items(message: dict[str, Any]) -> list[dict[str, Any]]:
    """The objects inside a list or a watch event, which may have times of their own."""
    inner = message.get("items") or [message.get("object")]
    return [item for item in inner if isinstance(item, dict)] if isinstance(inner, list) else []
