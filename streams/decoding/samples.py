"""Usage messages into columns. Messages are only appended on arrival; values are checked later, a column at a time."""

from typing import Any

import numpy as np

from streams.decoding.batch import BadInputError, Fault, Origin
from streams.decoding.checker import Checker
from streams.decoding.rows import FIELDS, Block, CountRow, Row, as_columns
from streams.windows.samples import Samples


class SampleColumns:
    """Rows from any number of messages and clusters."""

    def __init__(self) -> None:
        self.skipped = 0
        """Messages, and parts of them, that advice has no use for."""
        self._columns: dict[str, list[Any]] = {field: [] for field in FIELDS}
        self._origins: list[Origin] = []
        self._lengths: list[int] = []
        self._blocks: set[int] = set()
        self._rows: list[Row] = []
        self._row_origins: list[Origin] = []
        self._counts: list[CountRow] = []
        self._count_origins: list[Origin] = []
        self._faults: list[Fault] = []

    def __len__(self) -> int:
        return len(self._columns["time"]) + len(self._rows) + len(self._counts)

    def add_row(self, row: Row, origin: Origin) -> None:
        self._rows.append(row)
        self._row_origins.append(origin)

    def add_count(self, row: CountRow, origin: Origin) -> None:
        self._counts.append(row)
        self._count_origins.append(origin)

    def add_block(self, block: Block, origin: Origin) -> None:
        self._blocks.add(len(self._origins))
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

    def refuse(self, origin: Origin, reason: str) -> None:
        self._faults.append(Fault(origin, origin.cluster, reason))

    def finish(self) -> tuple[dict[str, Samples], list[Fault]]:
        """The good rows by cluster, and a fault for each message that lost rows."""
        singles = [*self._rows, *self._counts]
        for field, column in as_columns(singles).items():
            self._columns[field] += column
        origins = self._origins + self._row_origins + self._count_origins
        messages = np.append(
            np.repeat(np.arange(len(self._lengths)), self._lengths), np.arange(len(self._lengths), len(origins))
        )
        if not len(messages):
            return {}, self._faults
        checker = Checker(self._columns, origins, messages)
        clusters, cluster_codes = checker.clusters()
        samples = Samples(
            *checker.sources(), checker.times(), checker.cores(), checker.memory(), checker.counts(self._counts)
        )
        empty = np.isnan(samples.cpu_cores) & np.isnan(samples.memory_bytes)
        empty[len(messages) - len(self._counts) :] = False
        checker.refuse(empty, "give `cpu`, `memory` or both")
        good = checker.verdicts == 0
        if len(clusters) == 1 and good.all():
            return {clusters[0]: samples}, self._faults
        by_cluster = {
            clusters[code]: samples[good & (cluster_codes == code)] for code in np.unique(cluster_codes[good])
        }
        return by_cluster, self._faults + checker.faults(clusters, cluster_codes, self._blocks)


def add(message: dict[str, Any], origin: Origin, columns: SampleColumns) -> None:
    """A message of kubetide's own."""
    if list in map(type, message.values()):
        columns.add_columns(message, origin)
    else:
        columns.add_row(Row(*map(message.get, FIELDS)), origin)
