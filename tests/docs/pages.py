"""The Markdown that users read, taken apart so that tests can try what it says."""

import re
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

from tests.harness import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Block(NamedTuple):
    place: str
    language: str
    text: str


def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(*languages):
    """The fenced blocks of every page; all of them if no language is named."""
    return [
        Block(f"{page.name}:{token.map[0] + 1}", token.info, token.content)
        for page in PAGES
        for token in _tokens(page)
        if token.type == "fence" and (not languages or token.info in languages)
    ]


def commands():
    """Each line of the `sh` blocks once, without its comment."""
    lines = (line for block in blocks("sh") for line in block.text.replace("\\\n", "").splitlines())
    return list(dict.fromkeys(filter(None, (" ".join(re.sub(r"(^|\s)#.*", "", line).split()) for line in lines))))


def spans(page):
    """What stands between backticks."""
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    return [target for token in _inline(page) if (target := token.attrGet("href") or token.attrGet("src"))]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = _tokens(page)
    titles = (tokens[number + 1].content for number, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
