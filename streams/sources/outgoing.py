"""Files as a producer would send them: objects trimmed and dated, and small messages gathered into larger ones."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from streams.decoding import objects, otlp, rows, shapes
from streams.decoding.batch import BadInputError, Origin
from streams.decoding.decoder import Decoder
from streams.decoding.objects import Json, Via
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
        self.samples = self.objects = self.invalid = 0
        self.first_reason = ""
        """Why the worker will reject the first that is `invalid`."""
        self._names, self._wall_clock = names, wall_clock
        self._earliest, self._decoder = math.inf, Decoder()

    def __iter__(self) -> Iterator[Any]:
        with tempfile.SpooledTemporaryFile(16 * MIB) as undated:
            for message in _gathered(self._messages()):
                if type(message) is not dict or shapes.of(message) is not Shape.OBJECTS:
                    self._note_times(message)
                    yield message
                elif (message := self._trimmed(message)).get("time") is None:
                    undated.write(objects.as_json(message) + b"\n")
                else:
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
                        self.unreadable.append(f"{files.called(name)}, line {line}: {message}")
                    else:
                        yield message

    def _trimmed(self, message: Json) -> Json:
        """A dump may hold Secrets and environment values, which are not for whoever may read the topic."""
        try:
            found = list(objects.items(message))
        except BadInputError as error:
            self._note_invalid(str(error))
            return message
        self.objects += len(found)
        kept = [self._trimmed_item(item, via, envelope, message.get("time")) for _, item, via, envelope in found]
        if found and found[0][2] != "list":
            return kept[0] if found[0][2] == "object" else message | {"object": kept[0]}
        return message | {"items": kept}

    def _trimmed_item(self, item: Any, via: Via, envelope: Json, time: object) -> Any:
        """One that is not valid stays whole, so that the worker can say why it rejects it."""
        try:
            seen = objects.sighting(item, via, envelope, time, _ORIGIN)
        except (BadInputError, RecursionError) as error:
            self._note_invalid(str(error))
            return item
        kept = {field: item[field] for field in ("apiVersion", "kind", "cluster", "time") if field in item}
        self._earliest = min(self._earliest, seen.time if seen else math.inf)
        return kept | objects.as_served(seen) if seen else kept

    def _note_invalid(self, reason: str, count: int = 1) -> None:
        self.invalid, self.first_reason = self.invalid + count, self.first_reason or reason

    def _note_times(self, message: Any) -> None:
        """By decoding, so that the same times count as in `analyze`."""
        self._decoder.add(message, _ORIGIN)
        if self._decoder.waiting_samples >= _SAMPLES_AT_ONCE:
            self._take_times()

    def _take_times(self) -> None:
        self.samples += self._decoder.waiting_samples
        decoded = self._decoder.finish()
        for fault in decoded.faults:
            self._note_invalid(fault.reason, fault.lost)
        times = [float(batch.samples.time.min()) for batch in decoded.batches if batch.samples]
        self._earliest, self._decoder = min([self._earliest, *times]), Decoder()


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
