"""`kubetide`, killed at one step of its first checkpoint: python -m tests.worker.dying STEP worker ..."""

import os
import signal
import sys

from streams.agents.changelog import Changelog
from streams.cli.main import app

STEPS = ("before-chunks", "amid-chunks", "before-manifest", "after-manifest", "amid-deletes")


def die_at(step):
    write = Changelog.write

    async def dying_write(self, rows):
        kind = "deletes" if None in rows.values() else "manifest" if b"manifest" in b"".join(rows) else "chunks"
        moment = step.partition("-")[0] if rows and step.endswith(kind) else None
        if moment != "before":
            await write(self, dict(list(rows.items())[: len(rows) // 2]) if moment == "amid" else rows)
        if moment:
            os.kill(os.getpid(), signal.SIGKILL)

    Changelog.write = dying_write


if __name__ == "__main__":
    die_at(sys.argv.pop(1))
    app()
