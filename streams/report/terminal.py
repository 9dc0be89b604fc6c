"""Standard output, as every table uses it."""

from collections.abc import Iterable

from rich.console import Console, RenderableType

_MAX_WIDTH = 120
_PIPE_WIDTH = 80


def console() -> Console:
    made = Console(highlight=False, markup=False, emoji=False)
    made.width = min(made.width, _MAX_WIDTH) if made.is_terminal else _PIPE_WIDTH
    return made


def show(parts: Iterable[RenderableType]) -> None:
    """Without the spaces that rich pads lines with."""
    screen = console()
    with screen.capture() as capture:
        screen.print(*parts, sep="\n")
    print(*(line.rstrip() for line in capture.get().rstrip().split("\n")), sep="\n")
