"""JSON documents of any size. A large one comes as several smaller messages, so it is never all Python objects."""

import contextlib
import itertools
import json
import marshal
import re
import zlib
from collections.abc import Iterator
from typing import Any, NoReturn

import orjson

from streams.decoding import shapes
from streams.decoding.batch import BadInputError
from streams.units import MIB

WHOLE_CHARACTERS = 4 * MIB
"""A document of up to this size is one message."""
MAX_VALUE_CHARACTERS = 256 * MIB
_RUN_CHARACTERS = 65_536
_SPACE = re.compile(r"\s*")
_SEPARATOR = re.compile(r',\s*(\{\s*"\w*")?')
_DECODER = json.JSONDecoder()

Run = tuple[int, list[Any]]
"""Some items of an array, and the line of the first."""


def documents(texts: Iterator[str], first_line: int = 1) -> Iterator[tuple[int, Any]]:
    """One or many, as `kubectl get --watch -o json` prints them, each with its line."""
    window = _Window(texts, first_line)
    while opening := window.peek():
        line = window.line
        try:
            if opening not in "[{":
                yield line, window.value()
            elif (whole := window.small_value()) is not None:
                yield line, whole
            else:
                yield from _runs(window) if opening == "[" else _parts(line, dict(_members(window)))
        except BadInputError:
            raise
        except (RecursionError, ValueError):
            raise BadInputError(f"line {line}: the JSON is nested too deeply, or has an endless number") from None


class _Window:
    """The part of a text that is being parsed."""

    def __init__(self, texts: Iterator[str], line: int) -> None:
        self._texts, self._text, self._at = texts, "", 0
        self._line, self._column, self._counted = line, 1, 0

    def _holds(self, size: int) -> bool:
        """Reads on, if fewer characters than this lie ahead."""
        if (ahead := len(self._text) - self._at) < size and (text := next(self._texts, "")):
            self._count()
            parts = [self._text[self._at :], text]
            while (ahead := ahead + len(parts[-1])) < size + min(size, MIB) and (text := next(self._texts, "")):
                parts.append(text)
            self._text, self._at, self._counted = "".join(parts), 0, 0
        return ahead >= size

    def _count(self) -> None:
        last = self._text.rfind("\n", self._counted, self._at)
        self._line += self._text.count("\n", self._counted, self._at)
        self._column = self._column + self._at - self._counted if last < 0 else self._at - last
        self._counted = self._at

    @property
    def line(self) -> int:
        self._count()
        return self._line

    def fail(self, problem: str) -> NoReturn:
        raise BadInputError(f"line {self.line}, column {self._column}: not valid JSON ({problem})") from None

    def peek(self) -> str:
        """The next character that is no space. Empty at the end."""
        while self._holds(1):
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text):
                return self._text[self._at]
        return ""

    def take(self, *expected: str) -> str:
        if (found := self.peek()) not in expected:
            self.fail(f"Expecting {' or '.join(map(repr, expected))}")
        self._at += 1
        return found

    def small_value(self) -> Any:
        """None if it is large, or not valid."""
        self._holds(WHOLE_CHARACTERS)
        with contextlib.suppress(json.JSONDecodeError):
            value, self._at = _DECODER.raw_decode(self._text, self._at)
            return value
        return None

    def value(self) -> Any:
        self.peek()
        size = _RUN_CHARACTERS
        while True:
            more = self._holds(size)
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if not (more and cut_short):
                    self._at = error.pos
                    self.fail(error.msg)
            if (ahead := len(self._text) - self._at) >= MAX_VALUE_CHARACTERS:
                self.fail(f"one item is over {MAX_VALUE_CHARACTERS // MIB} MiB")
            size = min(ahead * 4, MAX_VALUE_CHARACTERS)

    def items(self) -> list[Any]:
        """One or more of an array, up to a comma or its end."""
        values = [self.value()]
        if self.peek() == "," and (separator := _SEPARATOR.match(self._text, self._at)):
            # What follows the first item is likely to follow the others. If the text up to it parses, it did.
            end = self._text.rfind(separator[0], self._at, separator.end() + _RUN_CHARACTERS)
            with contextlib.suppress(orjson.JSONDecodeError):
                values += orjson.loads(f"[0{self._text[self._at : end]}]")[1:]
                self._at = end
                return values
        while len(values) < 100 and self.peek() == ",":
            self._at += 1
            values.append(self.value())
        return values


def _runs(window: _Window) -> Iterator[Run]:
    window.take("[")
    if window.peek() != "]":
        yield window.line, window.items()
    while window.take(",", "]") == ",":
        window.peek()
        yield window.line, window.items()


class _Shelf:
    """An array that waits, packed, for the rest of its object: kubectl writes `kind` after `items`."""

    def __init__(self, runs: Iterator[Run]) -> None:
        self._runs = [(line, len(run), zlib.compress(marshal.dumps(run), 1)) for line, run in runs]
        self.sizes = [(line, size) for line, size, _ in self._runs]

    def __len__(self) -> int:
        return sum(size for _, size in self.sizes)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(marshal.loads(zlib.decompress(run)) for *_, run in self._runs)


def _members(window: _Window) -> Iterator[tuple[str, Any]]:
    mark = window.take("{")
    while mark != "}":
        if window.peek() != '"':
            window.fail("Expecting property name enclosed in double quotes")
        key = window.value()
        window.take(":")
        yield key, _Shelf(_runs(window)) if key in shapes.ARRAYS and window.peek() == "[" else window.value()
        mark = window.take(",", "}")


def _parts(line: int, message: dict[str, Any]) -> Iterator[tuple[int, Any]]:
    shelves = {key: value for key, value in message.items() if type(value) is _Shelf}
    if len(set(map(len, shelves.values()))) != 1:
        yield line, message | {key: list(shelf) for key, shelf in shelves.items()}
        return
    columns = {key: iter(shelf) for key, shelf in shelves.items()}
    for first_line, size in next(iter(shelves.values())).sizes:
        yield first_line, message | {key: list(itertools.islice(column, size)) for key, column in columns.items()}
