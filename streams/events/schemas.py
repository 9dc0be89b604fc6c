"""The files of schemas/: a JSON Schema and an example for each message, and AsyncAPI for the topics."""

import inspect
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel

from streams.events import inputs, outputs

Json = dict[str, Any]

MODELS: Mapping[str, type[BaseModel]] = {topic: model for model, topic in inputs.TOPICS.items()} | outputs.MODELS
"""An input by its topic, and an output by its `type`."""

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_TOPICS: dict[type[BaseModel], str] = dict([*inputs.TOPICS.items(), *outputs.TOPICS.items()])


def files(examples: Mapping[str, Json]) -> dict[str, Json]:
    """By path. `examples` has one for each of `MODELS`."""
    documents = {f"{name}.json": {"$schema": _DIALECT} | _schema(model) for name, model in MODELS.items()}
    documents |= {f"examples/{name}.json": examples[name] for name in MODELS}
    return documents | {"asyncapi.json": _asyncapi(examples)}


def _schema(model: type[BaseModel], references: str = "#/$defs/{model}") -> Json:
    mode: Any = "validation" if model in inputs.TOPICS else "serialization"
    return model.model_json_schema(ref_template=references, mode=mode)


def _asyncapi(examples: Mapping[str, Json]) -> Json:
    prefix = {"prefix": {"default": "kubetide", "description": "The worker's --prefix."}}
    channels: Json = {}
    operations: Json = {}
    parts: Json = {}
    for name, model in MODELS.items():
        topic, payload = _TOPICS[model], _schema(model, "#/components/schemas/{model}")
        parts |= payload.pop("$defs", {})
        channel = channels.setdefault(topic, {"address": f"{{prefix}}.{topic}", "parameters": prefix, "messages": {}})
        channel["messages"][name] = {
            "summary": inspect.cleandoc(model.__doc__ or "").partition("\n")[0],
            "payload": payload,
            "examples": [{"payload": examples[name]}],
        }
        action = "receive" if model in inputs.TOPICS else "send"
        operations[f"{action}-{topic}"] = {"action": action, "channel": {"$ref": f"#/channels/{topic}"}}
    description = "Inputs need no key. An output's key is its `id`, so readers upsert; a tombstone withdraws it."
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "kubetide", "version": version("kubetide"), "description": description},
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
        "components": {"schemas": dict(sorted(parts.items()))},
    }
