"""A progress bar on standard error, for work that turns out to be long."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 0.5


@contextlib.contextmanager
def bar(label: str, done: Callable[[], float] = lambda: 0, total: float | None = None) -> Iterator[None]:
    """Asks `done` as it draws, so the work itself pays nothing. Only a terminal gets one, and it leaves no trace."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console, RenderableType
    from rich.live import Live
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    progress = Progress(TextColumn(label), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    task, start = progress.add_task(label, total=total), time.monotonic()

    def drawn() -> RenderableType:
        progress.update(task, completed=done())
        return progress.get_renderable() if time.monotonic() > start + _QUIET_SECONDS else ""

    with Live(console=Console(stderr=True), get_renderable=drawn, transient=True, redirect_stdout=False):
        yield
