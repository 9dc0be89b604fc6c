"""Boards filled from the output topics."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterable

from streams.broker import following, topics
from streams.broker.client import Broker
from streams.logs import log
from streams.report.board import Board

_COSTS = "costs"


class Feed:
    """Keeps a board up to date. Costs, by far the longest topic, are read apart and hold up no autoscaler."""

    def __init__(self) -> None:
        self.board = Board()
        self.advice_read = asyncio.Event()
        """Until this is set, the board may hold a message that a later one replaces."""
        self.costs_read = asyncio.Event()

    @property
    def loading(self) -> bool:
        return not (self.advice_read.is_set() and self.costs_read.is_set())

    async def follow_advice(self, broker: Broker) -> None:
        async for _ in _fill(self.board, broker, set(topics.OUTPUTS) - {_COSTS}):
            self.advice_read.set()

    async def follow_costs(self, broker: Broker) -> None:
        async for _ in _fill(self.board, broker, [_COSTS]):
            self.costs_read.set()


async def read(broker: Broker, names: Iterable[str]) -> Board:
    """What some topics hold now."""
    board = Board()
    async with contextlib.aclosing(_fill(board, broker, names)) as filling:
        await anext(filling)
    return board


async def _fill(board: Board, broker: Broker, names: Iterable[str]) -> AsyncGenerator[None, None]:
    """Yields whenever it has caught up."""
    async with contextlib.aclosing(following.follow(broker, names)) as records:
        async for record in records:
            if record is None:
                yield
                continue
            try:
                board.put(*record)
            except ValueError:
                log.warning("skipped a record that is no kubetide message", key=ascii(record[0][:300]))
