"""The page as one file: markup, style, script and data, with nothing loaded from elsewhere."""

import base64
import functools
import gzip
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from string import Template

from streams.report.board import Board
from streams.web import overview

_SCRIPTS = ("text.js", "widgets.js", "plots.js", "workloads.js", "sections.js", "main.js")
_DETAILS_A_BLOCK = 100


def _static(name: str) -> str:
    return (files("streams.web") / "static" / name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@functools.cache
def _shell() -> list[bytes]:
    """What comes before the data, and what after."""
    style, script = _static("page.css"), '"use strict";\n' + "\n".join(map(_static, _SCRIPTS))
    policy = f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; img-src data:; "
    policy += "connect-src 'self'; base-uri 'none'; form-action 'none'"
    page = Template(_static("page.html")).substitute(policy=policy, style=style, script=script, data="\0")
    return page.encode().split(b"\0")


def served(data: bytes = b"null") -> bytes:
    """`data` is an overview. Without one, the page asks for the token and fetches it."""
    # In JSON a `<` occurs only inside a string, where it could end the script element.
    return data.replace(b"<", rb"\u003c").join(_shell())


def saved(board: Board) -> Iterator[bytes]:
    """The details follow the page in compressed blocks, each unpacked only when somebody opens one of its workloads."""
    yield served(overview.overview(board, "saved"))
    for number, name in enumerate(sorted(board.clusters)):
        workloads = list(board.clusters[name].workloads.values())
        for first in range(0, len(workloads), _DETAILS_A_BLOCK):
            details = b",".join(overview.detail(board, it) for it in workloads[first : first + _DETAILS_A_BLOCK])
            block = base64.b64encode(gzip.compress(b"[%b]" % details, compresslevel=6, mtime=0))
            yield b'<script type="text/plain" data-cluster="%d" data-first="%d">%b</script>\n' % (number, first, block)
