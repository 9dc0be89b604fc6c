"""The pods of a workload repeat most of their content. So do one pod's versions. It is held once."""

import functools
import sys
from typing import Any

import msgspec

from streams.cluster.metadata import Object, Shape
from streams.cluster.pods import Pod

_METADATA = ("labels", "annotations", "owner_references")
_PLACING = ("node_name", "node_selector", "affinity", "tolerations", "topology_spread_constraints", "scheduler_name")
_SPEC = ("containers", "init_containers", "overhead", *_PLACING)
_HELD = ("resources", "allocated_resources")


@functools.lru_cache(maxsize=2**17)
def _first(_field: str, _content: bytes) -> list[Any]:
    """A place for the first value seen with this content."""
    return []


def _share(part: Shape, *fields: str) -> None:
    for field in fields:
        if type(value := getattr(part, field)) is str:
            setattr(part, field, sys.intern(value))
        elif value not in ((), None):
            if not (place := _first(field, msgspec.msgpack.encode(value) if value else b"")):
                place.append(value)
            setattr(part, field, place[0])


def _reuse(new: Any, old: Any) -> Any:
    """The new value, made of the old one's parts wherever they are equal."""
    if new == old:
        return old
    if isinstance(new, Shape) and type(new) is type(old):
        for field in new.__struct_fields__:
            setattr(new, field, _reuse(getattr(new, field), getattr(old, field)))
    elif type(new) is tuple is type(old) and len(new) == len(old):
        return tuple(map(_reuse, new, old))
    return new


def share(item: Object, earlier: Object | None) -> None:
    """Replaces parts of an object with equal ones that are already held, by its earlier version or by others."""
    if earlier:
        _reuse(item, earlier)
    _share(item, "kind", "api_version")
    _share(item.metadata, "namespace")
    if isinstance(item, Pod):
        _share(item.metadata, *_METADATA)
        _share(item.spec, *_SPEC)
        _share(item.status, "phase", *_HELD)
        for condition in item.status.conditions:
            _share(condition, "type", "status", "reason")
        for container in item.status.container_statuses:
            _share(container, "name", *_HELD)
