"""Kubernetes JSON into sightings. Only the fields of our shapes pass, so environment values and the like stop here."""

import math
import re
import zlib
from collections.abc import Iterator
from typing import Any, Literal, get_args

import msgspec
import orjson

from streams.cluster import controllers
from streams.cluster.inventory import AnyObject, Sighting
from streams.decoding import fields
from streams.decoding.batch import BadInputError, Origin

Json = dict[str, Any]
Via = Literal["object", "list", "watch", "deletion"]

UNTIMED = math.inf
"""The time of an object from a file that gives none, until the reader has seen all of its input."""
MAX_OBJECT_BYTES = 256_000

_CONTROLLERS = ("CronJob", "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet")
_SHAPES: dict[str, type[AnyObject]] = {shape.__name__: shape for shape in get_args(AnyObject)}
_SHAPES |= dict.fromkeys((*_CONTROLLERS, "Rollout"), _SHAPES.pop("Controller"))
_SPELLINGS = {kind.lower(): kind for kind in _SHAPES}
_CLUSTER_WIDE = ("Node", "Namespace", "PersistentVolume")
_OWN_GROUPS = ("", "policy", "autoscaling", "autoscaling.k8s.io")
_WATCH_TYPES: dict[str, Via] = {"ADDED": "watch", "MODIFIED": "watch", "DELETED": "deletion"}
_NAME = re.compile(r"[^\s/\x00-\x1f\x7f-\x9f]+")
_MAX_DEPTH = 32


def is_object(message: Json) -> bool:
    return "kind" in message or "object" in message or "apiVersion" in message


def as_json(message: Any) -> bytes:
    """YAML can hold times, and keys that are not text."""
    try:
        return orjson.dumps(message, option=orjson.OPT_NON_STR_KEYS | orjson.OPT_UTC_Z, default=str)
    except orjson.JSONEncodeError as error:
        raise BadInputError(f"a message cannot be written as JSON: {error}") from None


def items(message: Json) -> Iterator[tuple[str, Any, Via, Json]]:
    """Each object of a message: its place there, itself, how it came, and the envelope with its kind and version."""
    if "object" in message and "kind" not in message:
        event = message.get("type")
        if isinstance(event, str) and event in _WATCH_TYPES:
            yield "", message["object"], _WATCH_TYPES[event], {}
        elif event in ("BOOKMARK", "ERROR"):
            yield "", {"kind": "Status"}, "watch", {}
        else:
            raise BadInputError("a watch event's `type` must be ADDED, MODIFIED, DELETED, BOOKMARK or ERROR")
    elif isinstance(kind := message.get("kind", "List"), str) and kind.endswith("List") and "items" in message:
        if not isinstance(message["items"], list | None):
            raise BadInputError("`items` must be an array of objects")
        # The API server leaves the kind off the items of a typed list.
        envelope = {"kind": kind.removesuffix("List"), "apiVersion": message.get("apiVersion", "")}
        for number, item in enumerate(message["items"] or (), start=1):
            yield f"item {number}: ", item, "list", envelope if kind != "List" else {}
    else:
        yield "", message, "object", {}


def sighting(item: Any, via: Via, envelope: Json, time: object, origin: Origin) -> Sighting | None:
    """None for a kind that advice does not use."""
    if not isinstance(item, dict):
        raise BadInputError("a Kubernetes object must be a JSON object")
    if envelope and not item.get("kind"):
        item = item | envelope
    if not (shape := _shape(item)):
        return None
    try:
        trimmed = msgspec.convert(item, shape)
    except msgspec.ValidationError:
        trimmed = _convert_without_nulls(item, shape)
    metadata = trimmed.metadata
    metadata.namespace = "" if trimmed.kind in _CLUSTER_WIDE else metadata.namespace or "default"
    if not _NAME.fullmatch(metadata.name) or not _NAME.fullmatch(metadata.namespace or "-"):
        raise BadInputError(f"{trimmed.kind} `metadata.name` is missing, or it or the namespace has a space or a slash")
    try:
        size = len(msgspec.msgpack.encode(trimmed))
    except (OverflowError, UnicodeError):
        raise BadInputError(f"a {trimmed.kind} holds a number or a character that Kubernetes would refuse") from None
    if size > MAX_OBJECT_BYTES:
        raise BadInputError(f"a {trimmed.kind} is over {MAX_OBJECT_BYTES:,} bytes in the fields that advice uses")
    time = item.get("time") if time is None else time
    seen = (origin.time or UNTIMED) if time is None else fields.checked_time(time, origin.time)
    return Sighting(trimmed, seen, _revision(item, via), via)


def as_served(seen: Sighting) -> Json:
    """The fields that advice uses, in the API's form again."""
    kept: Json = msgspec.to_builtins(seen.object)
    del kept["shape"]
    kept["metadata"]["resourceVersion"] = seen.revision
    return kept


def _shape(item: Json) -> type[AnyObject] | None:
    kind, version = item.get("kind"), item.get("apiVersion")
    if not kind or not isinstance(kind, str):
        raise BadInputError("`kind` is missing; send objects as the Kubernetes API serves them")
    shape = _SHAPES.get(kind)
    group = version.rpartition("/")[0] if isinstance(version, str) else ""
    if shape is controllers.Controller or (shape and group in _OWN_GROUPS):
        return shape
    if not shape and (meant := _SPELLINGS.get(kind.strip(" .").lower())):
        raise BadInputError(f"`kind` must be written exactly as {meant}")
    return controllers.Controller if controllers.makes_pods(item) and _NAME.fullmatch(kind) else None


def _revision(item: Json, via: Via) -> str:
    """Without a resource version, a digest tells a change from a repeat."""
    if isinstance(revision := item["metadata"].get("resourceVersion"), str | int):
        return str(revision)[:64]
    if via != "object":
        return ""
    return f"#{zlib.crc32(repr([item.get(part) for part in ('metadata', 'spec', 'status')]).encode())}"


def _convert_without_nulls(item: Json, shape: type[AnyObject]) -> AnyObject:
    """Kubernetes reads a null as an absent field."""
    try:
        return msgspec.convert(_without_nulls(item, _MAX_DEPTH), shape)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        raise BadInputError(f"{item['kind'][:64]} `{path[:200] or 'shape`'}: {problem[:200]}") from None


def _without_nulls(value: Any, depth: int) -> Any:
    if isinstance(value, dict) and depth:
        return {key: _without_nulls(inner, depth - 1) for key, inner in value.items() if inner is not None}
    if isinstance(value, list) and depth:
        return [_without_nulls(inner, depth - 1) for inner in value]
    return value
