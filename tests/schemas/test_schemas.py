import json

import jsonschema
import pytest

from streams.events import outputs, schemas
from tests.builders import deployment, usage
from tests.harness import advise
from tests.schemas.generate import FOLDER, text
from tests.shop import DEMO


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def validator(name):
    jsonschema.Draft202012Validator.check_schema(load(name))
    return jsonschema.Draft202012Validator(load(name))


def test_the_files_are_those_of_the_models():
    examples = {name: load(f"examples/{name}") for name in schemas.MODELS}
    expected = {name: text(document) for name, document in schemas.files(examples).items()}
    found = {str(path.relative_to(FOLDER)): path.read_text() for path in FOLDER.rglob("*.json")}
    stale = sorted(name for name in expected.keys() | found.keys() if expected.get(name) != found.get(name))
    assert not stale, "run `make schemas`"


@pytest.mark.parametrize("name", schemas.MODELS)
def test_each_example_fits_its_schema_and_its_asyncapi_message(name):
    validator(name).validate(load(f"examples/{name}"))
    api = load("asyncapi")
    (message,) = (channel["messages"][name] for channel in api["channels"].values() if name in channel["messages"])
    jsonschema.validate(message["examples"][0]["payload"], message["payload"] | {"components": api["components"]})


def test_real_input_and_output_of_every_type_fit_the_schemas():
    validators = {name: validator(name) for name in schemas.MODELS}
    for event in DEMO.at(DEMO.start):
        validators["objects" if "kind" in event else "metrics"].validate(event)
    messages = advise(DEMO.history(), placements=True) + advise(deployment("idle"))
    assert {message["type"] for message in messages} == set(outputs.MODELS)
    for message in [it for it in messages if it["type"] != "cost"] + [it for it in messages if it["type"] == "cost"][
        -50:
    ]:
        validators[message["type"]].validate(message)


@pytest.mark.parametrize(
    ("change", "good"),
    [
        ({}, True),
        ({"cpu": "250m", "memory": None, "workload": "Deployment/cart"}, True),
        ({"time": "2026-01-05T00:00:00Z", "cpu": 1}, True),
        ({"container": None}, False),
        ({"pod": "a/b"}, False),
        ({"cpu": -1}, False),
        ({"workload": "cart"}, False),
    ],
)
def test_the_sample_schema_and_the_decoder_agree(change, good):
    sample = usage("cart-0", 3, cpu=0.5) | change
    assert validator("metrics").is_valid(sample) == good
    assert (not advise([sample], "rejected")) == good
