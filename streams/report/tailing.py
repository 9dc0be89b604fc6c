"""The two ways to print a stream: first what it holds, then each change."""

import sys
import time

from streams.events.base import Advice, withdrawal
from streams.events.outputs import MODELS
from streams.report.board import Board
from streams.report.lines import line, withdrawal_line
from streams.report.summary import show
from streams.units import counted


class JsonLines:
    def __init__(self) -> None:
        self._latest: dict[str, bytes | None] = {}

    def hold(self, key: str, value: bytes | None) -> None:
        self._latest[key] = value

    def print_state(self) -> None:
        sys.stdout.buffer.writelines(value + b"\n" for _, value in sorted(self._latest.items()) if value)
        self._latest.clear()

    def print_change(self, key: str, value: bytes | None) -> None:
        sys.stdout.buffer.write((value or withdrawal(key, time.time())) + b"\n")


class Tables:
    """Raises ValueError for a value that is no message of ours."""

    def __init__(self) -> None:
        self._board = Board()

    def hold(self, key: str, value: bytes | None) -> None:
        self._board.put(key, value)

    def print_state(self) -> None:
        messages, self._board = self._board.messages(), Board()
        show(messages)
        if expired := sum(isinstance(it, Advice) and it.valid_until.timestamp() < time.time() for it in messages):
            print(f"\nExpired: {counted(expired, 'message')} of this advice. Act on none before it is renewed.")

    def print_change(self, key: str, value: bytes | None) -> None:
        print(line(MODELS[key.partition("/")[0]].model_validate_json(value)) if value else withdrawal_line(key))
