"""Usage messages into columns. Messages are only appended on arrival, and checked a few thousand rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.decoding.batch import BadInputError, Fault, Origin
from streams.decoding.checker import Checker, Names
from streams.decoding.rows import FIELDS, Block, CountRow, Row, as_columns
from streams.windows.samples import Samples, coder

# Enough to spread numpy's cost for each call, and few enough that their objects are still in the processor's cache.
_ROWS_AT_ONCE = 2000


class SampleColumns:
    """Rows from any number of messages and clusters."""

    def __init__(self, names: Names | None = None) -> None:
        self.skipped = 0
        """Messages, and parts of them, that advice has no use for."""
        self._names, self._clusters = names or Names(), coder()
        self._parts: list[tuple[Samples, NDArray[np.int32]]] = []
        """Checked rows, and the code of each one's cluster: -1 if it is refused."""
        self._faults: list[Fault] = []
        self._checked = 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._columns: dict[str, list[Any]] = {field: [] for field in FIELDS}
        self._origins: list[Origin] = []
        self._lengths: list[int] = []
        self._blocks: dict[int, Block] = {}
        self._rows: list[Row] = []
        self._row_origins: list[Origin] = []
        self._counts: list[CountRow] = []
        self._count_origins: list[Origin] = []

    def __len__(self) -> int:
        return self._checked + len(self._columns["time"]) + len(self._rows) + len(self._counts)

    def add_row(self, row: Row, origin: Origin) -> None:
        self._rows.append(row)
        self._row_origins.append(origin)
        if len(self._rows) >= _ROWS_AT_ONCE:
            self._check()

    def add_count(self, row: CountRow, origin: Origin) -> None:
        self._counts.append(row)
        self._count_origins.append(origin)
        if len(self._counts) >= _ROWS_AT_ONCE:
            self._check()

    def add_block(self, block: Block, origin: Origin) -> None:
        self._blocks[len(self._origins)] = block
        self.add_columns(block.columns, origin)

    def add_columns(self, message: dict[str, Any], origin: Origin) -> None:
        values = list(map(message.get, FIELDS))
        lengths = {field: len(value) for field, value in zip(FIELDS, values, strict=True) if type(value) is list}
        if len(set(lengths.values())) > 1:
            sizes = ", ".join(f"`{field}` has {length}" for field, length in lengths.items())
            raise BadInputError(f"the columns must be of one length, but {sizes}")
        length = max(lengths.values(), default=1)
        for column, value in zip(self._columns.values(), values, strict=True):
            column += value if type(value) is list else [value] * length
        self._origins.append(origin)
        self._lengths.append(length)
        if len(self._columns["time"]) >= _ROWS_AT_ONCE:
            self._check()

    def refuse(self, origin: Origin, reason: str) -> None:
        self._faults.append(Fault(origin, origin.cluster, reason))

    def _check(self) -> None:
        for field, column in as_columns([*self._rows, *self._counts]).items():
            self._columns[field] += column
        origins = self._origins + self._row_origins + self._count_origins
        lengths = np.ones(len(origins), np.intp)
        lengths[: len(self._lengths)] = self._lengths
        if count := len(self._columns["time"]):
            checker = Checker(self._columns, origins, lengths, self._blocks)
            clusters = checker.clusters(self._clusters)
            samples = checker.samples(self._names, self._counts)
            if checker.verdicts.any():
                self._faults += checker.faults(list(self._clusters), clusters)
            self._parts.append((samples, np.where(checker.verdicts, np.int32(-1), clusters)))
            self._checked += count
        self._start_afresh()

    def finish(self) -> tuple[dict[str, Samples], list[Fault]]:
        """The good rows by cluster, and a fault for each message that lost rows."""
        self._check()
        return dict(self._by_cluster()) if self._parts else {}, self._faults

    def _by_cluster(self) -> Iterator[tuple[str, Samples]]:
        samples = Samples.stacked(self._names.texts, [part for part, _ in self._parts])
        clusters = np.concatenate([codes for _, codes in self._parts])
        for cluster, code in self._clusters.items():
            if (own := clusters == code).any():
                yield cluster, samples[slice(None) if own.all() else own]


def add(message: dict[str, Any], origin: Origin, columns: SampleColumns) -> None:
    """A message of kubetide's own."""
    if list in map(type, message.values()):
        columns.add_columns(message, origin)
    else:
        columns.add_row(Row(*map(message.get, FIELDS)), origin)
