"""Samples in CSV, as programs and spreadsheets save them."""

import csv
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from streams.decoding.batch import BadInputError
from streams.decoding.rows import BLOCK_LINES, FIELDS, Block

MAX_TITLE_LINES = 50
_DELIMITERS = ",;\t|"
_NEEDED = ("time", "namespace", "pod", "container")
_AMOUNTS = ("cpu", "memory")
_NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_DECIMAL_COMMA = re.compile(r"(\d+),(\d+)")
# 1,250 is a thousand and more in one country and about one in another.
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2},\d{3}")


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def find_header(head: list[str]) -> Header | None:
    """The first line that names a sample's fields. Lines above it are a title."""
    for (number, line), delimiter in itertools.product(enumerate(head, start=1), _DELIMITERS):
        names = [name.strip(" \"'\n\xa0").lower() for name in line[:10_000].split(delimiter)]
        if len(set(names) & set(FIELDS)) >= 3:
            if missing := [name for name in _NEEDED if name not in names]:
                raise BadInputError(f"line {number}: the header has no column `{missing[0]}`")
            if "cpu" not in names and "memory" not in names:
                raise BadInputError(f"line {number}: the header needs a column `cpu` (cores) or `memory` (bytes)")
            if twice := [name for name in FIELDS if names.count(name) > 1]:
                raise BadInputError(f"line {number}: the header has two columns `{twice[0]}`")
            return Header(number, delimiter, names)
    return None


def rows(lines: Iterator[str], header: Header) -> Iterator[tuple[int, Any]]:
    reader = csv.reader(itertools.islice(lines, header.line, None), delimiter=header.delimiter, skipinitialspace=True)
    first = header.line + 1
    try:
        while table := list(itertools.islice(reader, BLOCK_LINES)):
            numbers = range(first, first := header.line + reader.line_num + 1)
            if len(numbers) == len(table) and (columns := _columns(table, header.names)):
                yield numbers[0], Block(columns, numbers)
            else:
                yield from _one_by_one(table, numbers[0], header.names)
    except csv.Error as error:
        raise BadInputError(f"line {header.line + reader.line_num}: not valid CSV ({error})") from None


def _columns(table: list[list[str]], names: list[str]) -> dict[str, list[Any]] | None:
    """None unless every line is a plain row."""
    try:
        cells = dict(zip(names, zip(*table, strict=True), strict=True))
        columns: dict[str, list[Any]] = {
            field: _amounts(field, cells[field]) if field in _AMOUNTS else list(map(str.strip, cells[field]))
            for field in FIELDS
            if field in cells
        }
    except ValueError:
        return None
    odd_times = {"", "time"} & set(map(str.lower, set(columns["time"])))
    return None if odd_times or "#" in "".join(cells[names[0]]) or not names[-1] else columns


def _amounts(field: str, cells: tuple[str, ...]) -> list[Any]:
    try:
        return list(map(float, cells))
    except ValueError:
        return [_amount(field, cell.strip()) for cell in cells]


def _one_by_one(table: list[list[str]], following: int, names: list[str]) -> Iterator[tuple[int, Any]]:
    width = max(index for index, name in enumerate(names) if name) + 1
    for cells in table:
        line, following = following, following + 1 + "".join(cells).count("\n")
        row: dict[str, Any] = dict(zip(names, map(str.strip, cells), strict=False))
        if not any(row.values()) or row.get("time", "").lower() == "time" or cells[0].startswith("#"):
            continue
        try:
            if len(cells) > width and any(cell.strip() for cell in cells[width:]):
                raise BadInputError("the row has more cells than the header; quote a value that holds a comma")
            yield line, {"pod": None} | row | {field: _amount(field, row.get(field, "")) for field in _AMOUNTS}
        except BadInputError as error:
            yield line, error


def _amount(field: str, cell: str) -> str | float | None:
    if cell.lower() in _NO_VALUE:
        return None
    if "," in cell:
        if _AMBIGUOUS.fullmatch(cell):
            raise BadInputError(f"the comma in `{field}` could mark decimals or thousands; write it with a point")
        cell = _DECIMAL_COMMA.sub(r"\1.\2", cell, count=1)
    return float(cell) if cell.isascii() and cell.replace(".", "", 1).isdigit() else cell
