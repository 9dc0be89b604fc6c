"""Files as people save them (JSON, JSON Lines, YAML, CSV or OTLP, gzipped or not) into messages, a part at a time."""

import collections
import contextlib
import gzip
import io
import itertools
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import orjson

from streams.decoding import rows, shapes
from streams.decoding.batch import BadInputError
from streams.sources import json_text, tables, yaml_text
from streams.units import GIB, MIB

MAX_PROTOBUF_BYTES = GIB
# Real data shrinks by far less. Deflate's limit, which a bomb approaches, is 1032.
MAX_GZIP_RATIO = 600
_GZIP_GRACE_BYTES = 16 * MIB
_HEAD_BYTES = 65_536
_SAMPLE_CHARACTERS = 1000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]

Line = tuple[int, Any]
"""A line number and the message that starts there, or the `BadInputError` that says why there is none.

Lines of single samples come together, as a `rows.Block`. A record of protobuf comes in bytes, with its own number.
"""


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
        yield from _protobuf_records(stream) if _is_protobuf(stream.peek(_HEAD_BYTES)) else _parsed(_text(stream))


def yaml_documents(path: Path) -> Iterator[Any]:
    with _opened(str(path), lambda _: None) as stream:
        text = _whole_yaml(_blocks(_text(stream)))
        yield from (document for _, document in yaml_text.documents(text))


@contextlib.contextmanager
def _opened(name: str, advance: Callable[[int], None]) -> Iterator[io.BufferedReader]:
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as stream:
            yield _expanded(stream, advance)
    except OSError as error:
        raise UnreadableError(f"{name}: {error.strerror or error}") from None
    except (BadInputError, EOFError, zlib.error) as error:
        raise UnreadableError(f"{name}: {error}") from None


def _expanded(stream: IO[bytes], advance: Callable[[int], None]) -> io.BufferedReader:
    allowance = _GZIP_GRACE_BYTES

    def earn(size: int) -> None:
        nonlocal allowance
        allowance += size * MAX_GZIP_RATIO
        advance(size)

    def spend(size: int) -> None:
        nonlocal allowance
        if (allowance := allowance - size) < 0:
            raise BadInputError(f"expands more than {MAX_GZIP_RATIO} times; if that is right, unzip it first")

    stored: io.BufferedReader = io.BufferedReader(_Metered(stream, earn), _HEAD_BYTES)
    if stored.peek(2)[:2] != b"\x1f\x8b":
        return stored
    return io.BufferedReader(_Metered(gzip.GzipFile(fileobj=stored), spend), _HEAD_BYTES)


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
            raise BadInputError("is one record of protobuf of over 1 GiB; split it")
        yield 1, bytes(record)
    for number, prefix in enumerate(iter(lambda: stream.read(4), b""), start=1):
        size = int.from_bytes(prefix)
        if size > MAX_PROTOBUF_BYTES or len(value := stream.read(size)) < size:
            raise BadInputError(f"record {number} of the protobuf is cut short")
        yield number, value


def _text(stream: io.BufferedReader) -> IO[str]:
    match = charset_normalizer.from_bytes(stream.peek(_HEAD_BYTES), threshold=1, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise BadInputError("is not text; give JSON, JSON Lines, YAML or CSV")
    encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
    # A stray byte then costs its own record, not the file.
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape")


def _blocks(stream: IO[str]) -> Iterator[str]:
    """Of whole lines, except that a very long one comes in pieces."""
    while text := stream.read(_HEAD_BYTES):
        yield (text := text + stream.readline(json_text.WHOLE_CHARACTERS))
        while not text.endswith("\n") and (text := stream.readline(json_text.WHOLE_CHARACTERS)):
            yield text


def _lines(blocks: Iterable[str]) -> Iterator[str]:
    return itertools.chain.from_iterable(map(io.StringIO, blocks))


def _goes_on(line: str) -> bool:
    return len(line) >= json_text.WHOLE_CHARACTERS and not line.endswith("\n")


def _whole_yaml(blocks: Iterator[str]) -> str:
    parts, size = [], 0
    for block in blocks:
        parts.append(block)
        if (size := size + len(block)) > yaml_text.MAX_CHARACTERS:
            raise BadInputError(f"is YAML of over {yaml_text.MAX_CHARACTERS // MIB} MiB; save it as JSON")
    return "".join(parts)


def _parsed(stream: IO[str]) -> Iterator[Line]:
    first = list(itertools.islice(rest := _blocks(stream), 2))
    head, blocks = list(itertools.islice(_lines(first), tables.MAX_TITLE_LINES)), itertools.chain(first, rest)
    filled = [line.strip() for line in head if not _is_blank(line)]
    if filled and filled[0].startswith(("{", "[")):
        one_a_line = filled[0].endswith(("}", "]")) or any(line.startswith("{") and _is_json(line) for line in head)
        if (one_a_line and not filled[0].endswith(("{", "["))) or _goes_on(head[0]):
            return _json_lines(_lines(blocks), alone=len(filled) == 1)
        return json_text.documents(blocks)
    if header := tables.find_header(head):
        return tables.rows(_lines(blocks), header)
    return yaml_text.documents(_whole_yaml(blocks))


def _is_blank(line: str) -> bool:
    return line.isspace() or line.startswith(("#", "//"))


def _is_json(line: str) -> bool:
    with contextlib.suppress(orjson.JSONDecodeError):
        return bool(orjson.loads(line))
    return False


def _json_lines(lines: Iterator[str], alone: bool) -> Iterator[Line]:
    number = 1
    for short, run in itertools.groupby(lines, lambda line: len(line) < _SAMPLE_CHARACTERS):
        while some := list(itertools.islice(run, rows.BLOCK_LINES if short else 1)):
            if short and (columns := rows.singles(some)):
                yield number, rows.Block(columns, range(number, number + len(some)))
            elif _goes_on(some[0]):
                yield from _long_line(_pieces(some[0], lines), number)
            else:
                yield from _one_by_one(some, number, alone)
            number += len(some)


def _one_by_one(lines: list[str], first_number: int, alone: bool) -> Iterator[Line]:
    for number, line in enumerate(lines, start=first_number):
        try:
            yield number, orjson.loads(line)
        except orjson.JSONDecodeError as error:
            fault = BadInputError(f"not valid JSON in UTF-8 ({error.msg}, at character {error.pos + 1})")
            if alone and not _is_blank(line):
                raise fault from None
            if not _is_blank(line):
                yield number, fault


def _pieces(piece: str, lines: Iterator[str]) -> Iterator[str]:
    yield piece
    while _goes_on(piece) and (piece := next(lines, "")):
        yield piece


def _long_line(pieces: Iterator[str], number: int) -> Iterator[Line]:
    try:
        yield from json_text.documents(pieces, number)
    except BadInputError as error:
        if number == 1:  # it is likely to be the whole file
            raise
        collections.deque(pieces, maxlen=0)
        yield number, error
