"""Tells messages apart by their shape, and gathers them into one batch for each cluster."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import orjson

from streams.cluster.inventory import Sighting
from streams.decoding import fields, objects, samples
from streams.decoding.batch import BadInputError, Batch, Fault, Origin

_SAMPLE_FIELDS = frozenset(samples.FIELDS) - {"cluster", "time"}


@dataclass(slots=True)
class Decoded:
    batches: list[Batch]
    faults: list[Fault]
    """At most one for each origin."""
    skipped: int
    """Objects and messages that advice has no use for."""


class Decoder:
    def __init__(self) -> None:
        self._samples = samples.SampleColumns()
        self._sightings: defaultdict[str, list[Sighting]] = defaultdict(list)
        self._faults: list[Fault] = []
        self._skipped = 0

    @property
    def waiting_samples(self) -> int:
        return len(self._samples)

    def add_record(self, value: bytes | str, origin: Origin) -> None:
        try:
            message = orjson.loads(value)
        except orjson.JSONDecodeError as error:
            self.refuse(origin, f"not valid JSON in UTF-8 ({error.msg}, at character {error.pos + 1})")
        else:
            self.add(message, origin)

    def add(self, message: Any, origin: Origin) -> None:
        for part in message if type(message) is list else (message,):
            try:
                if type(part) is not dict:
                    raise BadInputError("a message must be a JSON object, or an array of them")
                if "pod" in part or not (_SAMPLE_FIELDS.isdisjoint(part) or objects.is_object(part)):
                    self._samples.add(part, origin)
                elif objects.is_object(part):
                    self._add_objects(part, origin)
                else:
                    raise BadInputError("neither a sample (no `pod`) nor a Kubernetes object (no `kind`)")
            except BadInputError as error:
                self.refuse(origin, str(error))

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
                    self._skipped += 1
            except BadInputError as error:
                self._faults.append(Fault(origin, cluster, f"{place}{error}"))
            except RecursionError:
                self._faults.append(Fault(origin, cluster, f"{place}an object is nested too deeply"))

    def finish(self) -> Decoded:
        """Everything added so far. The decoder is then spent."""
        columns, faults = self._samples.finish()
        clusters = sorted(columns.keys() | self._sightings.keys())
        batches = [Batch(cluster, columns.get(cluster), self._sightings[cluster]) for cluster in clusters]
        return Decoded(batches, _one_for_each_origin(self._faults + faults), self._skipped)


def _one_for_each_origin(faults: list[Fault]) -> list[Fault]:
    first: dict[Origin, Fault] = {}
    lost: Counter[Origin] = Counter()
    for fault in faults:
        first.setdefault(fault.origin, fault)
        lost[fault.origin] += fault.lost
    merged = [fault._replace(lost=lost[origin]) for origin, fault in first.items()]
    return sorted(merged, key=lambda fault: (fault.origin.topic, fault.origin.partition or 0, fault.origin.offset or 0))
