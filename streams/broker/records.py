"""Messages as records of the input topics, split where they are too large for one."""

from collections.abc import Iterable, Iterator
from typing import Any

from streams.broker import topics
from streams.broker.client import MAX_VALUE_BYTES, BrokerError
from streams.decoding import shapes
from streams.decoding.batch import BadInputError
from streams.decoding.objects import as_json

Record = tuple[str, bytes | None, bytes]
"""Topic, key and value."""


def object_key(cluster: object) -> bytes:
    """Objects are keyed by cluster, so that two of one time keep their order."""
    return str(cluster or "").encode(errors="replace")[:253]


def records(messages: Iterable[Any]) -> Iterator[Record]:
    for message in messages:
        if type(message) is bytes:
            yield from ((topics.METRICS, None, value) for value in _split_protobuf(message))
            continue
        rest = []
        for part in message if isinstance(message, list) else [message]:
            if isinstance(part, dict) and shapes.of(part) is shapes.Shape.OBJECTS:
                yield from ((topics.OBJECTS, object_key(part.get("cluster")), value) for value in _split(part))
            else:
                rest.append(part)
        if rest:
            yield from ((topics.METRICS, None, value) for value in _split(rest))


def _split_protobuf(value: bytes) -> Iterator[bytes]:
    from streams.decoding import otlp_protobuf

    for piece in otlp_protobuf.pieces(value, MAX_VALUE_BYTES) if len(value) > MAX_VALUE_BYTES else [value]:
        if len(piece) > MAX_VALUE_BYTES:
            raise _too_large(piece)
        yield piece


def _split(message: Any) -> Iterator[bytes]:
    if isinstance(message, list) and len(message) == 1 and isinstance(message[0], dict):
        message = message[0]
    try:
        value = as_json(message)
    except BadInputError as error:
        raise BrokerError(str(error)) from None
    if len(value) <= MAX_VALUE_BYTES:
        yield value
        return
    whole = message if isinstance(message, dict) else {"items": message}
    columns = {field: whole[field] for field in shapes.ARRAYS if isinstance(whole.get(field), list)}
    length = max(map(len, columns.values()), default=0)
    if length < 2:
        raise _too_large(value)
    step = max(length * MAX_VALUE_BYTES * 3 // (len(value) * 4), 1)
    for start in range(0, length, step):
        part = whole | {field: column[start : start + step] for field, column in columns.items()}
        yield from _split(part if isinstance(message, dict) else part["items"])


def _too_large(value: bytes) -> BrokerError:
    return BrokerError(f"one object is {len(value):,} bytes, and a record holds {MAX_VALUE_BYTES:,}")
