"""Boards filled from the output topics."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Coroutine, Iterable
from typing import Any, Literal

from streams.broker import following, topics
from streams.broker.client import Broker, BrokerError
from streams.logs import log
from streams.report.board import Board

CONTACT_SECONDS = 60
"""After this long without an answer from Kafka, newer advice may exist unseen."""
_STARTING_SECONDS = 30  # `serve` is deployed together with the worker that makes its topics
_COSTS = "costs"


class Feed:
    """Keeps a board up to date. Costs, by far the longest topic, are read apart and hold up no autoscaler."""

    def __init__(self) -> None:
        self.board = Board()
        self.advice_read = asyncio.Event()
        """Until this is set, the board may hold a message that a later one replaces."""
        self.costs_read = asyncio.Event()
        self._contact = time.monotonic()

    @property
    def state(self) -> Literal["cut off", "loading", "live"]:
        if time.monotonic() > self._contact + CONTACT_SECONDS:
            return "cut off"
        return "live" if self.advice_read.is_set() and self.costs_read.is_set() else "loading"

    def readers(self, broker: Broker) -> list[Coroutine[Any, Any, None]]:
        """To run side by side."""
        return [
            self._follow(broker, set(topics.OUTPUTS) - {_COSTS}, self.advice_read),
            self._follow(broker, [_COSTS], self.costs_read),
            self._keep_contact(broker),
        ]

    async def _follow(self, broker: Broker, names: Iterable[str], caught_up: asyncio.Event) -> None:
        async for _ in _fill(self.board, broker, names, _STARTING_SECONDS):
            caught_up.set()

    async def _keep_contact(self, broker: Broker) -> None:
        """To a consumer, a lost broker looks like a quiet topic."""
        while True:
            await asyncio.sleep(CONTACT_SECONDS / 4)
            try:
                async with broker.admin():
                    self._contact = time.monotonic()
            except BrokerError as error:
                log.warning("no contact with Kafka", problem=str(error))


async def read(broker: Broker, names: Iterable[str]) -> Board:
    """What some topics hold now."""
    board = Board()
    async with contextlib.aclosing(_fill(board, broker, names, following.PATIENCE_SECONDS)) as filling:
        await anext(filling)
    return board


async def _fill(
    board: Board, broker: Broker, names: Iterable[str], patience_seconds: float
) -> AsyncGenerator[None, None]:
    """Yields whenever it has caught up."""
    async with contextlib.aclosing(following.follow(broker, names, patience_seconds)) as records:
        async for record in records:
            if record is None:
                yield
                continue
            try:
                board.put(*record)
            except ValueError:
                log.warning("skipped a record that is no kubetide message", key=ascii(record[0][:300]))
