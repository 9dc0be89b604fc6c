"""Writes docs/settings.md from the settings' models: python -m tests.cli.settings_page"""

import json

from streams.settings import Settings
from tests.harness import ROOT

PAGE = ROOT / "docs/settings.md"
INTRODUCTION = """# Settings

Give one YAML file with `--config`. Every key is optional, and an unknown key is an error. A variable overrides the
file: `KUBETIDE_`, then the key's path in capitals with `__` between its parts, as in `KUBETIDE_HISTORY__DAYS=30`. A
list or a mapping in a variable is JSON. A variable that names no setting is ignored.

This page is generated from the code, by `make schemas`.
"""
SCHEMA = Settings.model_json_schema()
# Upstream's own format, which the page on placement describes.
FOREIGN = ("descheduler_policy",)
BOUNDS = {"minimum": "from", "exclusiveMinimum": "over", "maximum": "up to", "exclusiveMaximum": "under"}


def resolved(schema):
    return SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]] | schema if "$ref" in schema else schema


def choices(schema):
    return [resolved(choice) for choice in schema.get("anyOf", [schema]) if choice.get("type") != "null"]


def values(schema):
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    kind = {"object": "mapping", "array": "list", "string": "text"}.get(schema.get("type"), schema.get("type", "any"))
    return " ".join([kind, *(f"{word} {schema[key]:,.12g}" for key, word in BOUNDS.items() if key in schema)])


def inner(schema):
    """The model inside a field, and what follows the field's name to reach it."""
    for choice in choices(schema):
        for suffix, model in (("", choice), ("[]", choice.get("items")), (".*", choice.get("additionalProperties"))):
            if isinstance(model, dict) and "properties" in (model := resolved(model)):
                return suffix, model
    return "", None


def rows(path, schema, default):
    suffix, model = ("", None) if path.endswith(FOREIGN) else inner(schema)
    meaning = " ".join(schema.get("description", "").split()).replace("|", "\\|")
    if not model:
        shown = "" if default in (None, [], {}) else f"`{json.dumps(default)}`"
        kinds = "file" if path.endswith(FOREIGN) else " or ".join(map(values, choices(schema)))
        yield f"| `{path}` | {shown} | {kinds} | {meaning} |"
        return
    if meaning:
        yield f"| `{path}` | | | {meaning} |"
    for name, field in model["properties"].items():
        own = default if isinstance(default, dict) and not suffix else {}
        yield from rows(f"{path}{suffix}.{name}", field, own.get(name, field.get("default")))


def page():
    header = "| Key | Default | Values | Meaning |\n| --- | --- | --- | --- |\n"
    sections = SCHEMA["properties"].items()
    tables = (
        f"\n## `{name}`\n\n{header}" + "\n".join(rows(name, field, field.get("default"))) for name, field in sections
    )
    return INTRODUCTION + "\n".join(tables) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
