"""Gathers the messages of any producer into one batch for each cluster."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import orjson

from streams.cluster.inventory import Sighting
from streams.decoding import fields, objects, otlp, pod_metrics, points, rows, samples, shapes
from streams.decoding.batch import BadInputError, Batch, Fault, Origin
from streams.decoding.checker import Names
from streams.decoding.shapes import Shape

_LINE_PROTOCOL = re.compile(rb"\w{1,200},\w{1,200}=")
_UNKNOWN = "neither a sample (no `pod`), a Kubernetes object (no `kind`), nor the message of a known producer"
_SAMPLE_READERS = {
    Shape.SAMPLES: samples.add,
    Shape.POINT: points.add_message,
    Shape.POD_METRICS: pod_metrics.add,
    Shape.OTLP_METRICS: otlp.add_metrics,
}


@dataclass(slots=True)
class Decoded:
    batches: list[Batch]
    faults: list[Fault]
    """At most one for each origin."""
    skipped: int
    """Objects and messages that advice has no use for."""


class Decoder:
    def __init__(self, names: Names | None = None) -> None:
        self._samples = samples.SampleColumns(names)
        self._sightings: defaultdict[str, list[Sighting]] = defaultdict(list)
        self._faults: list[Fault] = []
        self._after_point = False

    @property
    def waiting_samples(self) -> int:
        return len(self._samples)

    def add_record(self, value: bytes, origin: Origin) -> None:
        if self._after_point:  # they come in runs, and most of each can be left unparsed
            try:
                points.add(points.decode(value), origin, self._samples)
                return
            except (ValueError, RecursionError):
                self._after_point = False
        try:
            message = orjson.loads(value)
        except orjson.JSONDecodeError as error:
            if shapes.is_protobuf(value):
                self._add_protobuf(value, origin)
            elif _LINE_PROTOCOL.match(value):
                self.refuse(origin, 'not JSON but line protocol; give Telegraf\'s output `data_format = "json"`')
            else:
                self.refuse(origin, f"not valid JSON in UTF-8 ({error.msg}, at character {error.pos + 1})")
        else:
            self.add(message, origin)
            self._after_point = type(message) is dict and shapes.of(message) is Shape.POINT

    def add(self, message: Any, origin: Origin) -> None:
        """A parsed message, an array of them, or what else `files.messages` yields."""
        if type(message) is dict:
            self._add_message(message, origin)
        elif type(message) is rows.Block:
            self._samples.add_block(message, origin)
        elif type(message) is bytes:
            self.add_record(message, origin)
        elif isinstance(message, BadInputError):
            self.refuse(origin, str(message))
        else:
            self._add_messages(message if type(message) is list else [message], origin)

    def _add_messages(self, messages: list[Any], origin: Origin) -> None:
        for message in messages:
            if type(message) is dict:
                self._add_message(message, origin)
            else:
                self.refuse(origin, "a message must be a JSON object, or an array of them")

    def _add_message(self, message: dict[str, Any], origin: Origin) -> None:
        shape = shapes.of(message)
        try:
            if add_samples := _SAMPLE_READERS.get(shape):
                add_samples(message, origin, self._samples)
            elif shape is Shape.OTLP_TRACES:
                self._samples.skipped += 1
            elif shape is Shape.OBJECTS:
                self._add_objects(message, origin)
            elif shape is Shape.OTLP_LOGS:
                self._add_logs(otlp.objects(message), origin)
            elif shape is Shape.TELEGRAF_BATCH and _is_flat(message["metrics"]):
                self._add_messages(message["metrics"], origin)
            else:
                raise BadInputError(_UNKNOWN)
        except BadInputError as error:
            self.refuse(origin, str(error))

    def _add_protobuf(self, value: bytes, origin: Origin) -> None:
        from streams.decoding import otlp_protobuf

        try:
            if otlp_protobuf.add_alike(value, origin, self._samples):
                return
            if resources := otlp_protobuf.metrics(value):
                otlp_protobuf.add_metrics(resources, origin, self._samples)
            else:
                self._add_logs(otlp_protobuf.objects(value), origin)
        except BadInputError as error:
            self.refuse(origin, str(error))

    def _add_logs(self, messages: Iterable[Any], origin: Origin) -> None:
        for message in messages:
            if message is None:
                self._samples.skipped += 1
            else:
                self.add(message, origin)

    def refuse(self, origin: Origin, reason: str) -> None:
        self._faults.append(Fault(origin, origin.cluster, reason))

    def _add_objects(self, message: dict[str, Any], origin: Origin) -> None:
        for place, item, via, envelope in objects.items(message):
            cluster = origin.cluster
            try:
                named = message.get("cluster") or (item.get("cluster") if isinstance(item, dict) else None)
                cluster = fields.cluster_name(named) if named else cluster
                if seen := objects.sighting(item, via, envelope, message.get("time"), origin):
                    self._sightings[cluster].append(seen)
                else:
                    self._samples.skipped += 1
            except BadInputError as error:
                self._faults.append(Fault(origin, cluster, f"{place}{error}"))
            except RecursionError:
                self._faults.append(Fault(origin, cluster, f"{place}an object is nested too deeply"))

    def finish(self) -> Decoded:
        """Everything added so far. The decoder is then spent."""
        columns, faults = self._samples.finish()
        clusters = sorted(columns.keys() | self._sightings.keys())
        batches = [Batch(cluster, columns.get(cluster), self._sightings[cluster]) for cluster in clusters]
        return Decoded(batches, one_for_each_origin(self._faults + faults), self._samples.skipped)


def _is_flat(batch: Any) -> bool:
    return type(batch) is list and not any(type(part) is dict and "metrics" in part for part in batch)


def one_for_each_origin(faults: list[Fault]) -> list[Fault]:
    first: dict[Origin, Fault] = {}
    lost: Counter[Origin] = Counter()
    for fault in faults:
        first.setdefault(fault.origin, fault)
        lost[fault.origin] += fault.lost
    merged = [fault._replace(lost=lost[origin]) for origin, fault in first.items()]
    return sorted(merged, key=lambda fault: (fault.origin.topic, fault.origin.partition or 0, fault.origin.offset or 0))
