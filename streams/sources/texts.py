"""Tells JSON, JSON Lines, YAML and CSV apart by their first lines, and hands each to its reader."""

import collections
import contextlib
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import IO, Any

import charset_normalizer
import orjson

from streams.decoding import rows
from streams.decoding.batch import BadInputError
from streams.sources import json_text, tables, yaml_text
from streams.units import MIB

HEAD_BYTES = 65_536
_SAMPLE_CHARACTERS = 1000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_NOT_ASCII = bytes(range(128, 256))

Line = tuple[int, Any]
"""A line number and the message that starts there, or the `BadInputError` that says why there is none.

Lines of single samples come together, as a `rows.Block`. A record of protobuf comes in bytes, with its own number.
"""


def yaml_documents(stream: io.BufferedReader) -> Iterator[Line]:
    return yaml_text.documents(_whole_yaml(_blocks(_text(stream))))


def _text(stream: io.BufferedReader) -> IO[str]:
    head = stream.peek(HEAD_BYTES)
    head = head if b"\0" in head or len(head) < HEAD_BYTES else head.rstrip(_NOT_ASCII)  # no half character of UTF-8
    # Almost any bytes are Windows-1252, so it comes last, however much more like a language it reads.
    matches = charset_normalizer.from_bytes(head, threshold=1, cp_isolation=_ENCODINGS)
    match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
    if match is None:
        raise BadInputError("not text; give JSON, JSON Lines, YAML or CSV")
    encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
    # A stray byte then costs its own record, not the file.
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape")


def _blocks(stream: IO[str]) -> Iterator[str]:
    """Of whole lines, except that a very long one comes in pieces."""
    while text := stream.read(HEAD_BYTES):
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
            raise BadInputError(f"YAML of over {yaml_text.MAX_CHARACTERS // MIB} MiB; save it as JSON")
    return "".join(parts)


def messages(stream: io.BufferedReader) -> Iterator[Line]:
    first = list(itertools.islice(rest := _blocks(_text(stream)), 2))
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
