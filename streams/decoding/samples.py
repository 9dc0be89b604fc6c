"""Usage messages into columns. Messages are only appended on arrival; values are checked later, a column at a time."""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.cluster import quantities
from streams.decoding import fields
from streams.decoding.batch import BadInputError, Fault, Origin
from streams.windows.samples import MAX_CORES, Floats, Indices, Samples, Source, coder

FIELDS = ("cluster", "time", "namespace", "pod", "container", "workload", "cpu", "memory")
MAX_MEMORY_BYTES = 2**46
# A container's first page is larger than this, so a smaller amount is in another unit.
MIN_MEMORY_BYTES = 4096

_NAME = rf"[^\s/\x00-\x1f\x7f-\x9f\ud800-\udfff]{{1,{fields.MAX_NAME_LENGTH}}}"
_FORMS = dict(zip(Source._fields, (_NAME, _NAME, _NAME, f"({_NAME}/{_NAME})?"), strict=True))
_SOURCE = re.compile(" ".join(_FORMS.values()))
_PLAIN = {int, float, type(None)}


@functools.lru_cache(maxsize=2**19)
def _is_source(name: str) -> bool:
    return bool(_SOURCE.fullmatch(name))


class SampleColumns:
    """Rows from any number of messages and clusters."""

    def __init__(self) -> None:
        self._columns: dict[str, list[Any]] = {field: [] for field in FIELDS}
        self._lists = tuple(self._columns.values())
        self._singles: list[dict[str, Any]] = []
        self._single_origins: list[Origin] = []
        self._origins: list[Origin] = []
        self._lengths: list[int] = []

    def __len__(self) -> int:
        return len(self._lists[0]) + len(self._singles)

    def add(self, message: dict[str, Any], origin: Origin) -> None:
        if list not in map(type, message.values()):
            self._singles.append(message)
            self._single_origins.append(origin)
            return
        values = list(map(message.get, FIELDS))
        lengths = {field: len(value) for field, value in zip(FIELDS, values, strict=True) if type(value) is list}
        if len(set(lengths.values())) > 1:
            sizes = ", ".join(f"`{field}` has {length}" for field, length in lengths.items())
            raise BadInputError(f"the columns must be of one length, but {sizes}")
        length = max(lengths.values(), default=1)
        for column, value in zip(self._lists, values, strict=True):
            column += value if type(value) is list else [value] * length
        self._origins.append(origin)
        self._lengths.append(length)

    def finish(self) -> tuple[dict[str, Samples], list[Fault]]:
        """The good rows by cluster, and a fault for each message that lost rows."""
        for field, column in self._columns.items():
            column += map(dict.get, self._singles, itertools.repeat(field))
        origins = self._origins + self._single_origins
        messages = np.repeat(np.arange(len(origins)), self._lengths + [1] * len(self._singles))
        if not len(messages):
            return {}, []
        checker = _Checker(self._columns, origins, messages)
        clusters, cluster_codes = checker.clusters()
        samples = Samples(*checker.sources(), checker.times(), checker.cores(), checker.memory())
        checker.refuse(np.isnan(samples.cpu_cores) & np.isnan(samples.memory_bytes), "give `cpu`, `memory` or both")
        good = checker.verdicts == 0
        if len(clusters) == 1 and good.all():
            return {clusters[0]: samples}, []
        by_cluster = {
            clusters[code]: samples[good & (cluster_codes == code)] for code in np.unique(cluster_codes[good])
        }
        return by_cluster, checker.faults([clusters[code] for code in cluster_codes.tolist()])


class _Checker:
    """Converts columns, and notes the first thing wrong with each row."""

    def __init__(self, columns: dict[str, list[Any]], origins: list[Origin], messages: Indices) -> None:
        self._columns, self._origins, self._messages = columns, origins, messages
        self._reasons = coder()
        self.verdicts = np.full(len(messages), self._reasons[""], np.int32)

    def refuse(self, rows: NDArray[np.bool_], reason: str) -> None:
        self.verdicts[rows & (self.verdicts == 0)] = self._reasons[reason]

    def _refuse_row(self, row: int, reason: str) -> None:
        self.verdicts[row] = self.verdicts[row] or self._reasons[reason]

    def _each(self, values: Sequence[Any], convert: Callable[[Any], Any], spare: object) -> list[Any]:
        with contextlib.suppress(BadInputError):
            return list(map(convert, values))
        converted = [spare] * len(values)
        for row, value in enumerate(values):
            try:
                converted[row] = convert(value)
            except BadInputError as error:
                self._refuse_row(row, str(error))
        return converted

    def _numbers(self, field: str, convert: Callable[[Any], float]) -> Floats:
        values = self._columns[field]
        if set(map(type, values)) <= _PLAIN:
            with contextlib.suppress(OverflowError):
                return np.array(values, np.float64)
        return np.array(self._each(values, convert, math.nan), np.float64)

    def clusters(self) -> tuple[list[str], NDArray[np.int32]]:
        named, codes = self._columns["cluster"], coder()
        if named.count(named[0]) == len(named):
            with contextlib.suppress(BadInputError):
                given = None if named[0] in (None, "") else fields.cluster_name(named[0])
                by_message = np.array([codes[given or origin.cluster] for origin in self._origins], np.int32)
                return list(codes), by_message[self._messages]
        given_names = self._each(named, lambda name: None if name in (None, "") else fields.cluster_name(name), None)
        pairs = zip(given_names, self._messages.tolist(), strict=True)
        by_row = np.array([codes[name or self._origins[message].cluster] for name, message in pairs], np.int32)
        return list(codes), by_row

    def sources(self) -> tuple[list[str], NDArray[np.int32]]:
        parts = [self._columns[field] for field in Source._fields]
        parts[-1] = ["" if workload is None else workload for workload in parts[-1]]
        codes, count = coder(), len(self._messages)
        try:
            rows = np.fromiter(map(codes.__getitem__, map(" ".join, zip(*parts, strict=True))), np.int32, count)
        except TypeError:
            texts = [[part if type(part) is str else "/" for part in column] for column in parts]
            rows = np.fromiter(map(codes.__getitem__, map(" ".join, zip(*texts, strict=True))), np.int32, count)
        longest = len(Source._fields) * 2 * fields.MAX_NAME_LENGTH
        check = _is_source if max(map(len, codes)) < longest else _SOURCE.fullmatch
        for row in np.flatnonzero(~np.fromiter(map(check, codes), bool)[rows]).tolist():
            self._refuse_row(row, _name_fault([column[row] for column in parts]))
        return list(codes), rows

    def times(self) -> Floats:
        time = self._numbers("time", fields.seconds)
        received = np.array([origin.time or math.inf for origin in self._origins])[self._messages]
        self.refuse(np.isnan(time), fields.BAD_TIME)
        self.refuse(time >= fields.LATEST, fields.TIME_TOO_LARGE)
        self.refuse(time < fields.EARLIEST, fields.TIME_TOO_SMALL)
        self.refuse(time > received + fields.MAX_AHEAD_SECONDS, fields.TIME_AHEAD)
        return time

    def cores(self) -> Floats:
        cores = self._numbers("cpu", functools.partial(_quantity, "cpu"))
        self.refuse(cores < 0, "`cpu` is negative; give cores from 0 up")
        self.refuse(cores > MAX_CORES, f"`cpu` is over {MAX_CORES:,} cores; give cores (0.25) or a quantity (250m)")
        return cores

    def memory(self) -> Floats:
        size = self._numbers("memory", functools.partial(_quantity, "memory"))
        self.refuse(size < 0, "`memory` is negative; give bytes from 0 up")
        self.refuse(size > MAX_MEMORY_BYTES, "`memory` is over 64Ti; give bytes (268435456) or a quantity (256Mi)")
        too_small = (size > 0) & (size < MIN_MEMORY_BYTES)
        self.refuse(too_small, "`memory` is under 4Ki, so it is not in bytes; give bytes or a quantity (256Mi)")
        return size

    def faults(self, clusters: list[str]) -> list[Fault]:
        bad, reasons = np.flatnonzero(self.verdicts), list(self._reasons)
        _, firsts, counts = np.unique(self._messages[bad], return_index=True, return_counts=True)
        faults = []
        for row, count in zip(bad[firsts].tolist(), counts.tolist(), strict=True):
            message = self._messages[row]
            start, end = np.searchsorted(self._messages, [message, message + 1])
            place = f"row {row - start + 1}: " if end - start > 1 else ""
            faults.append(Fault(self._origins[message], clusters[row], place + reasons[self.verdicts[row]], count))
        return faults


@functools.lru_cache(maxsize=65_536)
def _parsed(text: str) -> float:
    return float(quantities.parse(text))


def _quantity(field: str, value: object) -> float:
    if value is None or value == "":
        return math.nan
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise BadInputError(f"`{field}` must be a number or a Kubernetes quantity")
    if not isinstance(value, str):
        return float(max(min(value, 1e30), -1))
    try:
        return _parsed(value)
    except ValueError as error:
        raise BadInputError(f"`{field}` {error}") from None


def _name_fault(parts: list[Any]) -> str:
    for (field, form), part in zip(_FORMS.items(), parts, strict=True):
        if field != "workload" and part in (None, ""):
            return f"`{field}` is missing; every sample names its namespace, pod and container"
        if field != "workload" and not (isinstance(part, str) and re.fullmatch(form, part)):
            return f"`{field}` must be text of at most {fields.MAX_NAME_LENGTH} characters, with no space or slash"
    return "`workload` must be written as Kind/name, such as Deployment/cart"
