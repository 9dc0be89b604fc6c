"""Summed costs as a table for people, or as CSV."""

import csv
from collections.abc import Callable
from typing import TextIO

from rich import box
from rich.table import Table
from rich.text import Text

from streams.costs.rollup import PARTS, Line
from streams.costs.statement import EXCLUDES
from streams.prices.price import money_text
from streams.report.words import safe


def write_csv(lines: list[Line], subject: str, output: TextIO) -> None:
    writer = csv.writer(output, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    money = ("amount", "charged", *PARTS, "per_hour")
    writer.writerow(["period", "cluster", "scope", "name", *money, "currency", "estimated", "price_source"])
    for line in lines:
        names = map(_inert, (line.period, line.cluster, subject, line.name))
        figures = (round(float(each), 6) for each in (line.amount, line.charged, *line.parts.values(), line.per_hour))
        notes = map(_inert, (line.currency, str(line.estimated).lower(), "; ".join(sorted(line.sources))))
        writer.writerow([*names, *figures, *notes])


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and some split cells at semicolons despite the quotes."""
    pieces = safe(text).split(";")
    return ";".join(f"'{piece}" if piece.lstrip(' "').startswith(tuple("=+-@")) else piece for piece in pieces)


def table(lines: list[Line], subject: str) -> Table:
    """Columns that would say nothing are left out."""
    texts: dict[str, Callable[[Line], str]] = {}
    if any(line.period for line in lines):
        texts["Period"] = lambda line: line.period
    if len({line.cluster for line in lines}) > 1 and subject != "cluster":
        texts["Cluster"] = lambda line: line.cluster
    texts[subject[0].upper() + subject[1:]] = lambda line: line.name + " ~" * line.estimated
    figures = {"Cost": [line.amount for line in lines]}
    if any(abs(line.charged - line.amount) > 1e-6 for line in lines):
        figures["Charged"] = [line.charged for line in lines]
    for part, title in zip(PARTS, ("CPU", "Memory", "GPU", "Volumes", "Fee"), strict=True):
        if any(column := [line.parts[part] for line in lines]):
            figures[title] = column
    if "Period" not in texts:
        figures["Per hour"] = [line.per_hour for line in lines]

    currencies = {line.currency for line in lines}
    sheet = Table(box=box.SIMPLE, show_edge=False, show_footer=len(currencies) == 1)
    for number, title in enumerate(texts):
        sheet.add_column(Text(safe(title)), "" if number else "Total", overflow="fold")
    for title, column in figures.items():
        sheet.add_column(title, money_text(sum(column), lines[0].currency), justify="right", no_wrap=True)
    for line, *amounts in zip(lines, *figures.values(), strict=True):
        cells = [text(line) for text in texts.values()] + [money_text(each, line.currency) for each in amounts]
        sheet.add_row(*(Text(safe(cell)) for cell in cells))
    return sheet


def notes(lines: list[Line]) -> str:
    sources = safe("; ".join(sorted({source for line in lines for source in line.sources})))
    guesses = "~ marks an estimate; your own prices go under `prices` in the settings.\n"
    return f"{guesses * any(line.estimated for line in lines)}Prices: {sources}.\nLeft out: {EXCLUDES}."
