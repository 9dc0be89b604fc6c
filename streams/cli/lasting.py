"""For commands that run until they are stopped."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any


async def first_to_end(*works: Coroutine[Any, Any, Any]) -> None:
    """Runs them side by side. Once one ends or fails, the others are cancelled, and may tidy up."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def until_stopped(*works: Coroutine[Any, Any, Any]) -> None:
    """As `first_to_end`, and a signal ends them too."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await first_to_end(stop.wait(), *works)
