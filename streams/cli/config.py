"""The settings file."""

import difflib
import os
from pathlib import Path
from typing import Any, get_args

import pydantic
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from streams.cli.common import USAGE, fail
from streams.settings import Settings
from streams.sources import files

_EXPECTED = {
    "dict_type": "must hold keys and values",
    "model_type": "must hold keys and values",
    "tuple_type": "must be a list, such as [a, b]",
    "string_type": "must be text; put it in quotes",
    "int_parsing": "must be a whole number",
    "float_parsing": "must be a number",
    "bool_parsing": "must be true or false",
    "missing": "is missing",
}


class _Variables(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix="KUBETIDE_", env_nested_delimiter="__")


def load(path: Path | None) -> Settings:
    """The file, overridden by variables such as KUBETIDE_REPLICAS__STRATEGY. Exits with a line for each mistake."""
    values = {key: value for key, value in (_document(path) if path else {}).items() if value is not None}
    try:
        _override(values, EnvSettingsSource(_Variables)(), Settings)
    except SettingsError as error:
        raise fail(f"a KUBETIDE_ variable is not valid JSON: {error}", USAGE) from None
    evictions = values.get("evictions")
    if isinstance(evictions, dict) and isinstance(policy := evictions.get("descheduler_policy"), str):
        beside = (path or Path()).parent / policy
        evictions["descheduler_policy"] = _document(beside if beside.exists() else Path(policy))
    try:
        return Settings.model_validate(values)
    except pydantic.ValidationError as error:
        mistakes = "\n".join(f"{_source(item['loc'], path)}: {_mistake(item)}" for item in error.errors())
        raise fail(mistakes, USAGE) from None


def _override(values: dict[str, Any], variables: dict[str, Any], model: Any) -> None:
    """A variable that names no setting is left out, since Kubernetes makes some up for each Service."""
    for key, value in variables.items():
        if key in _fields(model):
            if (
                isinstance(value, dict)
                and (inner := _section(model, key))
                and isinstance(values.setdefault(key, {}), dict)
            ):
                _override(values[key], value, inner)
            else:
                values[key] = value


def _fields(model: Any) -> dict[str, FieldInfo]:
    return getattr(model, "model_fields", {})


def _section(model: Any, key: object) -> Any:
    """The model of a field, or of its items."""
    field = _fields(model).get(str(key))
    return next(filter(_fields, (field.annotation, *get_args(field.annotation))), None) if field else None


def _document(path: Path) -> dict[str, Any]:
    try:
        documents = list(files.yaml_documents(path))
    except files.UnreadableError as error:
        raise fail(str(error), USAGE) from None
    if len(documents) > 1 or not all(isinstance(document, dict) for document in documents):
        raise fail(f"{path}: must be one YAML document of keys and values", USAGE)
    return documents[0] if documents else {}


def _source(place: tuple[int | str, ...], path: Path | None) -> str:
    """The variable that gave the value, or else the file."""
    names = ("KUBETIDE_" + "__".join(map(str, place[:depth])).upper() for depth in range(len(place), 0, -1))
    return next((name for name in names if name in os.environ), str(path or "settings"))


def _mistake(error: Any) -> str:
    """In the words of YAML, where pydantic's are those of Python. It never shows the value, which may be a secret."""
    place = error["loc"]
    name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place).removeprefix(".")
    if error["type"] in _EXPECTED:
        return f"`{name}` {_EXPECTED[error['type']]}"
    if error["type"] != "extra_forbidden":
        problem = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
        return f"`{name}`{'' if problem.startswith(('is ', 'has ', 'must ')) else ':'} {problem}"
    model: Any = Settings
    for key in place[:-1]:
        model = _section(model, key) or model
    known = list(_fields(model))
    close = difflib.get_close_matches(str(place[-1]), known, n=1)
    return f"`{name}` is not a setting; " + (
        f"did you mean `{close[0]}`?" if close else f"there are {', '.join(known)}"
    )
