"""Files as people save them (JSON, JSON Lines, YAML, CSV or OTLP, gzipped or not) into messages, a part at a time."""

import contextlib
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from streams.decoding import shapes
from streams.decoding.batch import BadInputError
from streams.sources import texts
from streams.sources.texts import HEAD_BYTES, Line
from streams.units import GIB, MIB

MAX_PROTOBUF_BYTES = GIB
# Real data shrinks by far less. Deflate's limit, which a bomb approaches, is 1032.
MAX_GZIP_RATIO = 600
_GZIP_GRACE_BYTES = 16 * MIB


class UnreadableError(Exception):
    """Nothing more can be had from a file."""


class _Metered(io.RawIOBase):
    """Reports each read. Reads fill their buffer even from a pipe, so that a peek sees the whole head."""

    def __init__(self, stream: IO[bytes] | gzip.GzipFile, report: Callable[[int], None]) -> None:
        self._stream, self._report = stream, report

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        self._report(len(data))
        return len(data)


def messages(name: str, advance: Callable[[int], None] = lambda _: None) -> Iterator[Line]:
    """`-` is standard input. `advance` is told of the bytes read."""
    with _opened(name, advance) as stream:
        yield from _protobuf_records(stream) if _is_protobuf(stream.peek(HEAD_BYTES)) else texts.messages(stream)


def called(name: str) -> str:
    return "standard input" if name == "-" else name


def yaml_documents(path: Path) -> Iterator[Any]:
    with _opened(str(path), lambda _: None) as stream:
        yield from (document for _, document in texts.yaml_documents(stream))


@contextlib.contextmanager
def _opened(name: str, advance: Callable[[int], None]) -> Iterator[io.BufferedReader]:
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as stream:
            yield _expanded(stream, advance)
    except OSError as error:
        raise UnreadableError(f"{called(name)}: {error.strerror or error}") from None
    except (BadInputError, EOFError, zlib.error) as error:
        raise UnreadableError(f"{called(name)}: {error}") from None


def _expanded(stream: IO[bytes], advance: Callable[[int], None]) -> io.BufferedReader:
    allowance = _GZIP_GRACE_BYTES

    def earn(size: int) -> None:
        nonlocal allowance
        allowance += size * MAX_GZIP_RATIO
        advance(size)

    def spend(size: int) -> None:
        nonlocal allowance
        if (allowance := allowance - size) < 0:
            raise BadInputError(f"it expands more than {MAX_GZIP_RATIO} times; if that is right, unzip it first")

    stored: io.BufferedReader = io.BufferedReader(_Metered(stream, earn), HEAD_BYTES)
    if stored.peek(2)[:2] != b"\x1f\x8b":
        return stored
    return io.BufferedReader(_Metered(gzip.GzipFile(fileobj=stored), spend), HEAD_BYTES)


def _is_protobuf(head: bytes) -> bool:
    """One bare record, or several that each follow their length, as the Collector's file exporter writes them."""
    if head.startswith(b"\n"):
        return shapes.is_protobuf(head)
    return head < b"\x09" and shapes.is_protobuf(head[4:])


def _protobuf_records(stream: io.BufferedReader) -> Iterator[Line]:
    if stream.peek(1).startswith(b"\n"):
        record = bytearray()
        while len(record) <= MAX_PROTOBUF_BYTES and (part := stream.read(MIB)):
            record += part
        if stream.peek(1):
            raise BadInputError("one record of protobuf of over 1 GiB; split it")
        yield 1, bytes(record)
    for number, prefix in enumerate(iter(lambda: stream.read(4), b""), start=1):
        size = int.from_bytes(prefix)
        if size > MAX_PROTOBUF_BYTES or len(value := stream.read(size)) < size:
            raise BadInputError(f"record {number} of the protobuf is cut short")
        yield number, value
