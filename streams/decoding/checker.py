"""Checks and converts samples, a column at a time."""

import contextlib
import functools
import math
import re
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.cluster import quantities
from streams.decoding import fields
from streams.decoding.batch import BadInputError, Fault, Origin
from streams.decoding.rows import CountRow
from streams.windows.counters import MAX_CPU_SECONDS
from streams.windows.samples import MAX_CORES, Counts, Floats, Indices, Source, coder, no_counts

MAX_MEMORY_BYTES = 2**46
# A container's first page is larger than this, so a smaller amount is in another unit.
MIN_MEMORY_BYTES = 4096

_NAME = rf"[^\s/\x00-\x1f\x7f-\x9f\ud800-\udfff]{{1,{fields.MAX_NAME_LENGTH}}}"
_FORMS = dict(zip(Source._fields, (_NAME, _NAME, _NAME, f"({_NAME}/{_NAME})?"), strict=True))
_SOURCE = re.compile(" ".join(_FORMS.values()))
_PLAIN = {int, float, type(None)}
_TEXT = {str, type(None)}
_USUAL_SUFFIXES = {suffix: float(quantities.parse(f"1{suffix}")) for suffix in ("", "n", "u", "m", "Ki", "Mi", "Gi")}


@functools.lru_cache(maxsize=2**19)
def _is_source(name: str) -> bool:
    return bool(_SOURCE.fullmatch(name))


class Checker:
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
        types = set(map(type, values))
        with contextlib.suppress(OverflowError, BadInputError):
            if types <= _PLAIN:
                return np.array(values, np.float64)
            if types <= _TEXT:
                converted = {value: convert(value) for value in set(values)}
                return np.fromiter(map(converted.__getitem__, values), np.float64, len(values))
        return np.array(self._each(values, convert, math.nan), np.float64)

    def clusters(self) -> tuple[list[str], NDArray[np.int32]]:
        named, codes = self._columns["cluster"], coder()
        if named.count(named[0]) == len(named):
            with contextlib.suppress(BadInputError):
                given = None if named[0] in (None, "") else fields.cluster_name(named[0])
                defaults = [given] * len(self._origins) if given else [origin.cluster for origin in self._origins]
                by_message = np.fromiter(map(codes.__getitem__, defaults), np.int32, len(defaults))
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

    def counts(self, last_rows: list[CountRow]) -> Counts | None:
        if not last_rows:
            return None
        counts = no_counts(len(self._messages))
        runs = [row.run for row in last_rows]
        digests = {run: zlib.crc32(run.encode(errors="replace")) for run in set(runs)}
        counts["run"][-len(runs) :] = list(map(digests.__getitem__, runs))
        counts["cpu_seconds"][-len(runs) :] = [row.cpu_seconds for row in last_rows]
        wrong = (counts["cpu_seconds"] < 0) | (counts["cpu_seconds"] > MAX_CPU_SECONDS)
        self.refuse(wrong, "the CPU counter is negative or absurdly large; give seconds since the container started")
        return counts

    def faults(self, clusters: list[str], cluster_codes: NDArray[np.int32], blocks: set[int]) -> list[Fault]:
        """One for each message, or in a block for each line."""
        bad, reasons = np.flatnonzero(self.verdicts), list(self._reasons)
        in_block = np.isin(self._messages[bad], list(blocks))
        _, firsts, counts = np.unique(np.where(in_block, -1 - bad, self._messages[bad]), True, return_counts=True)
        faults = []
        for row, count in zip(bad[firsts].tolist(), counts.tolist(), strict=True):
            message = int(self._messages[row])
            start, end = np.searchsorted(self._messages, [message, message + 1]).tolist()
            origin, place = self._origins[message], f"row {row - start + 1}: " if end - start > 1 else ""
            if message in blocks:
                origin, place = origin._replace(offset=(origin.offset or 0) + row - start), ""
            faults.append(Fault(origin, clusters[cluster_codes[row]], place + reasons[self.verdicts[row]], count))
        return faults


def _quantity(field: str, value: object) -> float:
    if type(value) is str and len(value) < 18:  # the metrics API's are all different, and exact parsing is slow
        digits = value.rstrip("numKMGi")
        if digits.isdigit() and digits.isascii() and (scale := _USUAL_SUFFIXES.get(value[len(digits) :])):
            return int(digits) * scale
    if value is None or value == "":
        return math.nan
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise BadInputError(f"`{field}` must be a number or a Kubernetes quantity")
    if not isinstance(value, str):
        return float(max(min(value, 1e30), -1))
    try:
        return float(quantities.parse(value))
    except ValueError as error:
        raise BadInputError(f"`{field}` {error}") from None


def _name_fault(parts: list[Any]) -> str:
    for (field, form), part in zip(_FORMS.items(), parts, strict=True):
        if field != "workload" and part in (None, ""):
            return f"`{field}` is missing; every sample names its namespace, pod and container"
        if field != "workload" and not (isinstance(part, str) and re.fullmatch(form, part)):
            return f"`{field}` must be text of at most {fields.MAX_NAME_LENGTH} characters, with no space or slash"
    return "`workload` must be written as Kind/name, such as Deployment/cart"
