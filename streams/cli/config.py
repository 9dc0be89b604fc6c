"""The settings file."""

import difflib
from pathlib import Path
from typing import Any, get_args

import pydantic
from pydantic_settings import SettingsError

from streams.cli.common import USAGE, fail
from streams.settings import Settings
from streams.sources import files


def load(path: Path | None) -> Settings:
    """Exits with a line for each mistake."""
    values = _document(path) if path else {}
    evictions = values.get("evictions")
    if path and isinstance(evictions, dict) and isinstance(policy := evictions.get("descheduler_policy"), str):
        beside = path.parent / policy
        evictions["descheduler_policy"] = _document(beside if beside.exists() else Path(policy))
    try:
        return Settings(**{str(key): value for key, value in values.items() if value is not None})
    except pydantic.ValidationError as error:
        mistakes = "\n".join(f"{path or 'settings'}: {_mistake(item)}" for item in error.errors())
        raise fail(mistakes, USAGE) from None
    except SettingsError as error:
        raise fail(f"a KUBETIDE_ variable is not valid JSON: {error}", USAGE) from None


def _document(path: Path) -> dict[str, Any]:
    try:
        documents = list(files.yaml_documents(path))
    except files.UnreadableError as error:
        raise fail(str(error), USAGE) from None
    if len(documents) > 1 or not all(isinstance(document, dict) for document in documents):
        raise fail(f"{path}: must be one YAML document of keys and values", USAGE)
    return documents[0] if documents else {}


def _mistake(error: Any) -> str:
    place = error["loc"]
    name = ".".join(map(str, place))
    if error["type"] != "extra_forbidden":
        return f"`{name}`: {error['msg'].removeprefix('Value error, ')}"
    model: Any = Settings
    for key in place[:-1]:
        if field := getattr(model, "model_fields", {}).get(key):
            choices = (field.annotation, *get_args(field.annotation))
            model = next((choice for choice in choices if hasattr(choice, "model_fields")), None)
    known = list(getattr(model, "model_fields", {}))
    close = difflib.get_close_matches(str(place[-1]), known, n=1)
    return f"`{name}` is not a setting; " + (
        f"did you mean `{close[0]}`?" if close else f"there are {', '.join(known)}"
    )
