"""`kubetide analyze`: the engine on files, with no broker."""

import sys
import time
from typing import Annotated

import typer

from streams.cli.common import Config, Files, Json, fail


def analyze(
    files: Files,
    config: Config = None,
    json: Json = False,
    every: Annotated[bool, typer.Option("--all", help="Print every message in order, not just the latest.")] = False,
    placements: Annotated[bool, typer.Option("--placements", help="Say where each pending pod would go.")] = False,
) -> None:
    """Work out the advice for files of samples and objects, with no broker."""
    import orjson

    from streams import logs
    from streams.cli import config as settings_file
    from streams.decoding.batch import Origin
    from streams.engine.replay import Recording, Replay
    from streams.events.base import moment
    from streams.sources import files as reader

    settings = settings_file.load(config)
    logs.configure()
    messages = ((Origin(name, offset=line), message) for name in files for line, message in reader.messages(name))
    try:
        recording = Recording(messages, settings, time.time())
    except reader.UnreadableError as error:
        raise fail(str(error)) from None
    for item in Replay(recording, settings, placements).publications(every):
        logs.published(item.message)
        withdrawal = {"type": item.type, "id": item.id, "time": moment(item.time), "withdrawn": True}
        sys.stdout.buffer.write((item.value or orjson.dumps(withdrawal, option=orjson.OPT_UTC_Z)) + b"\n")
