"""The pods of a workload repeat most of their content. Holding it once halves a large cluster's memory."""

import functools
import sys
from typing import Any

import msgspec

from streams.cluster.metadata import Object
from streams.cluster.pods import Pod

_SPEC_FIELDS = (
    "containers",
    "init_containers",
    "node_selector",
    "affinity",
    "tolerations",
    "topology_spread_constraints",
)


@functools.lru_cache(maxsize=2**17)
def _first(_content: tuple[str, bytes]) -> list[Any]:
    """A place for the first value seen with this content."""
    return []


def _shared(field: str, value: Any) -> Any:
    place = _first((field, msgspec.msgpack.encode(value) if value else b""))
    if not place:
        place.append(value)
    return place[0]


def share(item: Object) -> None:
    """Replaces parts of an object with equal ones that are already held."""
    metadata = item.metadata
    item.kind, item.api_version, metadata.namespace = map(sys.intern, (item.kind, item.api_version, metadata.namespace))
    if isinstance(item, Pod):
        for owner, fields in ((metadata, ("labels", "annotations", "owner_references")), (item.spec, _SPEC_FIELDS)):
            for field in fields:
                if (value := getattr(owner, field)) not in ((), None):
                    setattr(owner, field, _shared(field, value))
        item.spec.node_name = sys.intern(item.spec.node_name)
