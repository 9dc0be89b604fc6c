"""YAML, within limits on size, depth and aliases.

Values are built from the parser's events. PyYAML's own loader first builds a tree fifty times the size of the text,
sets no limits, and keeps only the last value of a key that is given twice.
"""

import functools
import re
from collections.abc import Iterator
from typing import Any

import yaml

from streams.decoding.batch import BadInputError
from streams.units import MIB

MAX_CHARACTERS = 64 * MIB
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
_QUOTED = re.compile(r"'[^',]{2}.*")
_PLAIN_COLLECTIONS = (None, "!", "tag:yaml.org,2002:map", "tag:yaml.org,2002:seq")


def documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each document that is not empty, with its line number. One that is a list comes an item at a time."""
    try:
        yield from _Builder(text).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = _QUOTED.sub("there", error.problem or "")  # what the parser quotes may be a secret
        if text.split("\n", line)[:line][-1].lstrip(" ").startswith("\t"):
            problem = "indent with spaces, not tabs"
        raise BadInputError(f"line {line}: not valid YAML ({problem})") from None
    except (yaml.YAMLError, UnicodeError):
        raise BadInputError("not valid YAML: it has a control character, or a stray byte") from None


class _Builder:
    def __init__(self, text: str) -> None:
        self._loader: Any = yaml.CSafeLoader(text)
        self._next = self._loader.get_event
        self._scalar = functools.lru_cache(maxsize=10_000)(self._construct)
        self._anchors: dict[str, tuple[Any, int]] = {}
        """Each with the number of values that it stands for."""
        self._values = self._aliased = 0

    def documents(self) -> Iterator[tuple[int, Any]]:
        self._next()
        while type(self._next()) is yaml.DocumentStartEvent:
            if type(root := self._next()) is yaml.SequenceStartEvent:
                while type(event := self._next()) is not yaml.SequenceEndEvent:
                    yield _line(event), [self._value(event, 1)]
            elif isinstance(document := self._value(root, 0), dict):
                yield _line(root), document
            elif document is not None:
                raise BadInputError("not JSON, JSON Lines, YAML, or CSV with a header such as time,namespace,pod")
            self._next()

    def _value(self, event: Any, depth: int) -> Any:
        kind, before = type(event), self._values
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor)
        self._values += 1
        if kind is yaml.ScalarEvent:
            try:
                value = self._scalar(event.value, event.tag, event.implicit)
            except (yaml.YAMLError, ValueError, LookupError, AttributeError):
                problem = "an unknown tag, or an impossible date or number"
                raise BadInputError(f"line {_line(event)}: not valid YAML ({problem})") from None
        elif depth >= MAX_DEPTH:
            raise BadInputError(f"nested more than {MAX_DEPTH} deep")
        elif event.tag not in _PLAIN_COLLECTIONS:
            raise BadInputError(f"line {_line(event)}: not valid YAML (an unknown tag)")
        else:
            value = self._mapping(depth + 1) if kind is yaml.MappingStartEvent else self._sequence(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _construct(self, text: str, tag: str | None, implicit: tuple[bool, bool]) -> Any:
        if text in ("=", "<<"):  # kubectl leaves them unquoted, and PyYAML has no value for them
            return text
        tag = self._loader.resolve(yaml.ScalarNode, text, implicit) if tag in (None, "!") else tag
        return self._loader.construct_document(yaml.ScalarNode(str(tag), text))

    def _alias(self, anchor: str) -> Any:
        value, size = self._anchors.get(anchor, (None, MAX_ALIASED_VALUES))
        self._values, self._aliased = self._values + size, self._aliased + size
        if self._aliased >= MAX_ALIASED_VALUES:
            raise BadInputError(f"an unknown or circular alias, or aliases for over {MAX_ALIASED_VALUES:,} values")
        return value

    def _sequence(self, depth: int) -> list[Any]:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[Any, Any]:
        own: dict[Any, Any] = {}
        merged: dict[Any, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, value = self._value(event, depth), self._value(self._next(), depth)
            try:
                if key == "<<":
                    for other in value if type(value) is list else [value]:
                        merged = other | merged
                elif key in own:
                    raise BadInputError(f"line {_line(event)}: `{str(key)[:64]}` is given twice; keep one")
                else:
                    own[key] = value
            except TypeError:
                raise BadInputError(f"line {_line(event)}: a key must be text, and `<<` takes mappings") from None
        return merged | own if merged else own


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
