"""The page as a file, for the commands that offer --html."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streams.cli.common import fail

if TYPE_CHECKING:
    from streams.report.board import Board


def _checked_folder(path: Path | None) -> Path | None:
    """Before the work, which may be long."""
    if path and not path.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {path.parent}")
    return path


Html = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        dir_okay=False,
        callback=_checked_folder,
        help="Also write the page, as one file to pass around.",
    ),
]


def save_page(board: "Board", path: Path) -> None:
    from streams.web import page

    try:
        with path.open("wb") as file:
            file.writelines(page.saved(board))
    except OSError as error:
        raise fail(f"cannot write {path}: {error.strerror}") from None
    print(f"The page is at {path.resolve().as_uri()}", file=sys.stderr)
