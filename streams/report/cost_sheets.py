"""Summed costs as a table for people, or as CSV."""

import csv
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import TextIO

from rich.table import Table

from streams.costs.rollup import PARTS, Line
from streams.costs.statement import EXCLUDES
from streams.report import terminal
from streams.report.words import money, safe


def write_csv(lines: list[Line], subject: str, output: TextIO) -> None:
    writer = csv.writer(output, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    amounts = ("amount", "charged", *PARTS, "per_hour")
    writer.writerow(["period", "cluster", "scope", "name", *amounts, "currency", "estimated", "price_source"])
    for line in lines:
        names = map(_inert, (line.period, line.cluster, subject, line.name))
        figures = (round(float(each), 6) for each in (line.amount, line.charged, *line.parts.values(), line.per_hour))
        notes = map(_inert, (line.currency, str(line.estimated).lower(), "; ".join(sorted(line.sources))))
        writer.writerow([*names, *figures, *notes])


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and some split cells at semicolons despite the quotes."""
    pieces = safe(text).split(";")
    return ";".join(f"'{piece}" if piece.lstrip(' "').startswith(tuple("=+-@")) else piece for piece in pieces)


def show(lines: list[Line], subject: str, start: datetime, end: datetime) -> None:
    """Where the width runs out, the split into CPU, memory and the rest gives way to the names."""
    screen, sheet = terminal.console(), _table(lines, subject, split=True)
    if screen.measure(sheet, options=screen.options.update_width(sys.maxsize)).maximum > screen.width:
        sheet = _table(lines, subject, split=False)
    terminal.show([f"From {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC", "", sheet, "", *_notes(lines, subject)])


def _table(lines: list[Line], subject: str, split: bool) -> Table:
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
        if split and any(column := [line.parts[part] for line in lines]):
            figures[title] = column
    if "Period" not in texts:
        figures["Per hour"] = [line.per_hour for line in lines]

    # Each column has one number of decimals, so that its figures line up.
    decimals = [2 if sum(figures["Cost"]) >= 10 and title != "Per hour" else 4 for title in figures]

    def cells(amounts: Iterable[float], currency: str) -> list[str]:
        return [safe(money(amount, currency, places)) for amount, places in zip(amounts, decimals, strict=True)]

    sheet = Table(box=None, pad_edge=False, header_style="dim")
    for title in texts:
        sheet.add_column(title, overflow="fold")
    for title in figures:
        sheet.add_column(title, justify="right", no_wrap=True)
    for line, *amounts in zip(lines, *figures.values(), strict=True):
        sheet.add_row(*(safe(text(line)) for text in texts.values()), *cells(amounts, line.currency))
    if len({line.currency for line in lines}) == 1:
        totals = cells(map(sum, figures.values()), lines[0].currency)
        sheet.add_row("Total", *[""] * (len(texts) - 1), *totals, style="bold")
    return sheet


def _notes(lines: list[Line], subject: str) -> Iterator[str]:
    if subject == "label" and any(line.name.endswith("=") for line in lines):
        yield "A name that ends in = is what has no such label."
    if any(line.estimated for line in lines):
        yield "~ marks an estimate; your own prices go under `prices` in the settings."
    yield safe(f"Prices: {'; '.join(sorted({source for line in lines for source in line.sources}))}.")
    yield f"Left out: {EXCLUDES}."
