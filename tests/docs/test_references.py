"""Whatever the docs name exists, and their examples load."""

import importlib.util
import re
from urllib.parse import urlsplit

import jsonschema
import orjson
import pytest
import typer
import yaml

from streams.cli import config
from streams.cli.main import app
from streams.events.outputs import MODELS
from streams.settings import Settings
from tests.cli import settings_page
from tests.docs import pages
from tests.harness import ROOT, replay

COMMANDS = {
    name: {option for parameter in command.params for option in parameter.opts}
    for name, command in typer.main.get_command(app).commands.items()
}
FOLDERS = ("bench", "deploy", "docs", "examples", "schemas", "streams", "tests", ".ci")
POLICY = {
    "apiVersion": "descheduler/v1alpha2",
    "kind": "DeschedulerPolicy",
    "profiles": [
        {
            "name": "pack",
            "pluginConfig": [{"name": "HighNodeUtilization", "args": {"thresholds": {"cpu": 20}}}],
            "plugins": {"balance": {"enabled": ["HighNodeUtilization"]}},
        }
    ],
}


def each_block(language):
    return pytest.mark.parametrize("block", pages.blocks(language), ids=lambda block: block.place)


def test_every_block_is_of_a_kind_that_is_tested_or_is_plain_output():
    kinds = ("sh", "yaml", "json", "text", "mermaid")
    assert [block.place for block in pages.blocks() if block.language not in kinds] == []
    assert all(pages.blocks(kind) for kind in kinds[:3])


def test_the_readme_lists_every_page():
    assert {ROOT / link for link in pages.links(ROOT / "README.md")} >= set(pages.PAGES) - {ROOT / "README.md"}


@pages.every_page
def test_links_and_anchors_resolve(page):
    def resolves(link):
        target = page.parent / link.path if link.path else page
        return target.exists() and (not link.fragment or link.fragment in pages.anchors(target))

    assert [link.geturl() for link in map(urlsplit, pages.links(page)) if not (link.scheme or resolves(link))] == []


@pages.every_page
def test_files_and_modules_exist(page):
    def exists(path):
        return any(any(folder.glob(path.rstrip("/"))) for folder in (ROOT, ROOT / "streams"))

    text = page.read_text()
    paths = re.findall(rf"[` ]((?:{'|'.join(map(re.escape, FOLDERS))})/[\w./*-]*[\w*/])", text)
    paths += [span for span in pages.spans(page) if re.fullmatch(r"(\w+/)+\w+\.py", span)]
    assert [path for path in paths if not exists(path)] == []
    assert [name for name in re.findall(r"python -m ([\w.]*\w)", text) if not importlib.util.find_spec(name)] == []
    targets = {span.split()[1] for span in pages.spans(page) if span.startswith("make ")}
    assert targets <= set(re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.M))


@pages.every_page
def test_commands_and_options_in_the_text_exist(page):
    """An option with no command before it may be any command's or benchmark's. With a value, it may be Helm's."""
    benchmarks = "".join(path.read_text() for path in ROOT.glob("bench/**/*.py"))
    anyones = set().union(*COMMANDS.values(), re.findall(r'"(--[\w-]+)"', benchmarks), ["--help", "--version"])
    for span in pages.spans(page):
        first, *_ = span.removeprefix("kubetide ").split()
        options = set(re.findall(r"(?<!\S)--[\w-]+", span))
        if first.startswith("--"):
            assert "=" in span or options <= anyones, span
        elif first in COMMANDS or span.startswith("kubetide "):
            assert first in COMMANDS and options <= COMMANDS[first], span


@pages.every_page
def test_settings_in_the_text_exist(page):
    keys = set(re.findall(r"^\| `([^`]+)`", settings_page.page(), re.M))
    chart = yaml.safe_load((ROOT / "deploy/chart/values.yaml").read_text())
    keys |= {f"{part}.{key}" for part, values in chart.items() if isinstance(values, dict) for key in values}
    keys.add("history.samples")  # a field of the advice
    named = (re.match(r"(?:settings\.)?(\w+(?:\[\])?\.[\w.\[\]]+)(?:$|:)", span) for span in pages.spans(page))
    settings = {name[1] for name in named if name and re.match(r"\w+", name[1])[0] in Settings.model_fields}
    assert {name for name in settings if not name.endswith((".py", ".json"))} - keys == set()


@each_block("yaml")
def test_settings_examples_load(block, tmp_path, monkeypatch):
    if "KUBETIDE_KAFKA__PASSWORD" in block.text:
        monkeypatch.setenv("KUBETIDE_KAFKA__PASSWORD", "secret")
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(POLICY))
    (tmp_path / "settings.yaml").write_text(block.text)
    assert config.load(tmp_path / "settings.yaml") != Settings()


@each_block("json")
def test_json_examples_are_used_as_input_or_fit_their_schema(block):
    example = orjson.loads(block.text)
    if (kind := example.get("type")) in MODELS:
        jsonschema.validate(example, orjson.loads((ROOT / f"schemas/{kind}.json").read_bytes()))
    else:
        recording = replay([example]).recording
        assert (recording.faults, recording.skipped, len(recording.batches)) == ([], 0, 1)
