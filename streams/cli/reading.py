"""Input files, for the commands that run the engine with no broker."""

import gc
import os
import sys
import time
from pathlib import Path

from streams.cli import progress
from streams.cli.common import fail
from streams.decoding.batch import Origin
from streams.engine.replay import Recording
from streams.settings import Settings
from streams.sources import files as reader
from streams.units import counted


def read(files: list[str], settings: Settings) -> Recording:
    sizes: list[int] = []
    paths = [Path(name) for name in files]
    total = sum(path.stat().st_size for path in paths) if all(map(os.path.isfile, paths)) else None
    messages = (
        (Origin(name, offset=line), message) for name in files for line, message in reader.messages(name, sizes.append)
    )
    gc.disable()  # a large dump is millions of containers with no cycle among them
    try:
        with progress.bar("Reading", lambda: sum(sizes), total):
            return Recording(messages, settings, time.time())
    except reader.UnreadableError as error:
        raise fail(str(error)) from None
    finally:
        gc.enable()


def mention_rejections(recording: Recording) -> None:
    """For a command that prints no `rejected` messages."""
    if lost := sum(fault.lost for fault in recording.faults):
        print(f"Rejected {counted(lost, 'record')}; `kubetide analyze` on the same files says why.", file=sys.stderr)
