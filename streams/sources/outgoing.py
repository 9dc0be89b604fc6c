"""Files as a producer would send them: every object dated, and small messages gathered into larger ones."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from streams.decoding import otlp, rows, shapes
from streams.decoding.batch import BadInputError, Origin
from streams.decoding.decoder import Decoder
from streams.decoding.objects import as_json
from streams.decoding.shapes import Shape
from streams.sources import files
from streams.units import MIB

_AT_ONCE = 1000
_SAMPLES_AT_ONCE = 100_000
_ORIGIN = Origin("file")


class Outgoing:
    """Objects without a time get the earliest time of the whole input, so they wait on disk and come last."""

    def __init__(self, names: list[str], wall_clock: float) -> None:
        self.unreadable: list[str] = []
        """The place and cause of each line that could not be parsed."""
        self._names, self._wall_clock = names, wall_clock
        self._earliest, self._decoder, self._objects = math.inf, Decoder(), 0

    def __iter__(self) -> Iterator[Any]:
        with tempfile.SpooledTemporaryFile(16 * MIB) as undated:
            for message in _gathered(self._messages()):
                holds_objects = type(message) is dict and shapes.of(message) is Shape.OBJECTS
                if holds_objects and message.get("time") is None:
                    self._note_times([item for item in _items(message) if item.get("time") is not None], True)
                    undated.write(as_json(message) + b"\n")
                else:
                    self._note_times(message, holds_objects)
                    yield message
            self._take_times()
            time = self._wall_clock if self._earliest == math.inf else self._earliest
            undated.seek(0)
            for message in map(orjson.loads, undated):
                for item in _items(message) or [message]:
                    item["time"] = time if item.get("time") is None else item["time"]
                yield message

    def _messages(self) -> Iterator[Any]:
        for name in self._names:
            for line, parsed in files.messages(name):
                for message in _unwrapped(parsed):
                    if isinstance(message, BadInputError):
                        self.unreadable.append(f"{name}, line {line}: {message}")
                    else:
                        yield message

    def _note_times(self, message: Any, holds_objects: bool) -> None:
        """By decoding, so that the same times count as in `analyze`."""
        self._decoder.add(message, _ORIGIN)
        self._objects += holds_objects
        if self._decoder.waiting_samples >= _SAMPLES_AT_ONCE or self._objects >= _AT_ONCE // 10:
            self._take_times()

    def _take_times(self) -> None:
        for batch in self._decoder.finish().batches:
            times = [seen.time for seen in batch.sightings] + ([batch.samples.time.min()] if batch.samples else [])
            self._earliest = float(min([self._earliest, *times]))
        self._decoder, self._objects = Decoder(), 0


def _unwrapped(parsed: Any) -> Iterable[Any]:
    """The messages of an array, and the objects of logs, which then go to the `objects` topic like any others."""
    if type(parsed) is bytes:
        from streams.decoding import otlp_protobuf

        return [parsed] if otlp_protobuf.metrics(parsed) else filter(None, otlp_protobuf.objects(parsed))
    if type(parsed) is dict and shapes.of(parsed) is Shape.OTLP_LOGS:
        return filter(None, otlp.objects(parsed))
    if type(parsed) is list:
        return (part if type(part) is dict else [part] for part in parsed)
    return [parsed]


def _gathered(messages: Iterable[Any]) -> Iterator[Any]:
    singles: list[rows.Row] = []
    points: list[Any] = []
    for message in messages:
        shape = shapes.of(message) if type(message) is dict else None
        if type(message) is rows.Block:
            yield rows.compact(message.columns)
        elif shape is Shape.SAMPLES and list not in map(type, message.values()):
            singles.append(rows.Row(*map(message.get, rows.FIELDS)))
        elif shape is Shape.POINT:
            points.append(message)
        else:
            yield message
        if len(singles) + len(points) >= _AT_ONCE:
            yield from _together(singles, points)
            singles, points = [], []
    yield from _together(singles, points)


def _together(singles: list[rows.Row], points: list[Any]) -> list[Any]:
    return ([rows.compact(rows.as_columns(singles))] if singles else []) + ([points] if points else [])


def _items(message: dict[str, Any]) -> list[dict[str, Any]]:
    """The objects inside a list or a watch event, which may have times of their own."""
    inner = message.get("items") or [message.get("object")]
    return [item for item in inner if isinstance(item, dict)] if isinstance(inner, list) else []
