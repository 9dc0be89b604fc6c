"""Runs the engine as `analyze` does, without a process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import orjson
import pytest

from streams.decoding.batch import Origin
from streams.decoding.decoder import Decoder
from streams.engine.engine import Engine
from streams.engine.replay import Recording, Replay
from streams.settings import Settings
from tests.builders import START

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
KUBETIDE = [sys.executable, "-m", "streams"]

needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the public traces and dumps in ../shared")


def fed(messages, engine=None, **settings):
    """An engine that was given the messages one by one, in this order, as a worker might be."""
    engine = engine or Engine("default", Settings(**settings))
    for message in messages:
        decoder = Decoder()
        decoder.add(message, Origin("test"))
        decoded = decoder.finish()
        assert not decoded.faults
        for batch in decoded.batches:
            engine.add(batch)
        engine.view()
    return engine


def replay(events, placements=False, **settings):
    settings = Settings(**settings)
    messages = ((Origin("test", offset=line), event) for line, event in enumerate(events, start=1))
    return Replay(Recording(messages, settings, START), settings, placements)


def advise(events, kind=None, placements=False, **settings):
    """The latest message of each id, as JSON, or those of one type."""
    published = replay(events, placements, **settings).publications(every_minute=False)
    return [orjson.loads(item.value) for item in published if kind in (None, item.type)]


def advise_all(events, kind=None, **settings):
    """Every message in order. A withdrawal has only `type`, `id` and `withdrawn`."""
    return [
        orjson.loads(item.value) if item.value else {"type": item.type, "id": item.id, "withdrawn": True}
        for item in replay(events, **settings).publications(every_minute=True)
        if kind in (None, item.type)
    ]


def latest(messages):
    """What a reader who upserts is left with, by id."""
    return {
        key: last for key, last in {message["id"]: message for message in messages}.items() if "withdrawn" not in last
    }


def write_events(path, events):
    path.write_bytes(b"".join(orjson.dumps(event) + b"\n" for event in events))
    return path


def kubetide(*arguments, **options):
    options = {"timeout": 180, "text": True} | options
    return subprocess.run([*KUBETIDE, *map(str, arguments)], capture_output=True, check=False, **options)


def require(*programs):
    """Skips the test where a program is missing, except in CI, which must have them all."""
    if missing := [program for program in programs if not shutil.which(program)]:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"not on PATH: {', '.join(missing)}")
