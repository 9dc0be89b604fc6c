"""YAML, within limits on size, depth and aliases."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from streams.decoding.batch import BadInputError
from streams.units import MIB

MAX_CHARACTERS = 64 * MIB
_QUOTED = re.compile(r"'[^',]{2}.*")
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000


def documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each document that is not empty, with its line number."""
    try:
        _check_limits(text)
        loader = yaml.CSafeLoader(text)
        while loader.check_node() and (node := loader.get_node()):
            _check_keys(node)
            document = loader.construct_document(node)
            if not isinstance(document, dict | list | None):
                raise BadInputError("is not JSON, JSON Lines, YAML, or CSV with a header such as time,namespace,pod")
            if document is not None:
                yield node.start_mark.line + 1, document
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = _QUOTED.sub("there", error.problem or "")  # what the parser quotes may be a secret
        raise BadInputError(f"line {line}: not valid YAML ({problem})") from None
    except BadInputError:
        raise
    except (yaml.YAMLError, ValueError, RecursionError):
        raise BadInputError("is not valid YAML: it has a control character, or an impossible date or number") from None


def _check_keys(node: yaml.Node) -> None:
    """PyYAML would silently keep only the last value of a key that is given twice."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(item)
    elif isinstance(node, yaml.MappingNode):
        keys = set()
        for key, value in node.value:
            if (name := str(key.value)) in keys and name != "<<":
                raise BadInputError(f"line {key.start_mark.line + 1}: `{name[:64]}` is given twice; keep one")
            keys.add(name)
            _check_keys(value)


def _check_limits(text: str) -> None:
    """Counts what the aliases stand for without expanding them."""
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in yaml.parse(text, Loader=yaml.CSafeLoader):
        size = sizes.get(event.anchor, MAX_ALIASED_VALUES + 1) if isinstance(event, yaml.AliasEvent) else 1
        values, aliased = values + size, aliased + size - 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            sizes[anchor] = values - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1
        if len(open_collections) > MAX_DEPTH:
            raise BadInputError(f"is nested more than {MAX_DEPTH} deep")
        if aliased >= MAX_ALIASED_VALUES:
            raise BadInputError(f"has an unknown or circular alias, or aliases for over {MAX_ALIASED_VALUES:,} values")
