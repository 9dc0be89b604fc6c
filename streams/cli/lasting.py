"""For commands that run until they are stopped."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any


async def side_by_side(*works: Coroutine[Any, Any, Any]) -> None:
    """Until one ends or fails, or a signal asks to stop. The others are then cancelled, and may tidy up."""
    tasks = [asyncio.create_task(work) for work in works]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, tasks[0].cancel)
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    for task in done:
        if not task.cancelled():
            task.result()
