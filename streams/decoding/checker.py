"""Checks and converts samples, a column at a time."""

import contextlib
import functools
import itertools
import math
import re
import struct
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.cluster import quantities
from streams.decoding import fields
from streams.decoding.batch import BadInputError, Fault, Origin
from streams.decoding.rows import Block, CountRow
from streams.windows.counters import MAX_CPU_SECONDS
from streams.windows.samples import MAX_CORES, Counts, Floats, Indices, Samples, Source, coder, no_counts

MAX_MEMORY_BYTES = 2**46
# A container's first page is larger than this, so a smaller amount is in another unit.
MIN_MEMORY_BYTES = 4096

_NAME = rf"[^\s/\x00-\x1f\x7f-\x9f\ud800-\udfff]{{1,{fields.MAX_NAME_LENGTH}}}"
_FORMS = dict(zip(Source._fields, (_NAME, _NAME, _NAME, f"({_NAME}/{_NAME})?"), strict=True))
_SOURCE = re.compile(" ".join(_FORMS.values()))
_PLAIN = {int, float, type(None)}
_TEXT = {str, type(None)}
_USUAL_SUFFIXES = {suffix: float(quantities.parse(f"1{suffix}")) for suffix in ("", "n", "u", "m", "Ki", "Mi", "Gi")}


class Names:
    """The sources seen so far, each checked once. Decoders that follow one another can share this.

    A source is known by its 64-bit hash, which Python keys at random: a dictionary of texts misses the processor's
    cache three times a sample, and took 40% of a worker's time.
    """

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.bad_codes: list[int] = []
        self._hashes = np.array([np.iinfo(np.int64).max])
        self._codes = np.array([-1], np.int32)

    def codes(self, parts: list[list[str]]) -> NDArray[np.int32]:
        hashes = _packed(list(map(hash, zip(*parts, strict=True))), "q")
        places = np.searchsorted(self._hashes, hashes)
        if len(unknown := np.flatnonzero(self._hashes[places] != hashes)):
            new, firsts = np.unique(hashes[unknown], return_index=True)
            rows = unknown[firsts].tolist()
            texts = list(map(" ".join, zip(*(map(column.__getitem__, rows) for column in parts), strict=True)))
            codes = np.arange(len(self.texts), len(self.texts) + len(texts))
            good = np.fromiter(map(_SOURCE.fullmatch, texts), bool)
            self.bad_codes += codes[~good].tolist()
            self.texts += [text if fits else "" for text, fits in zip(texts, good.tolist(), strict=True)]
            self._hashes, self._codes = (
                np.insert(self._hashes, places[rows], new),
                np.insert(self._codes, places[rows], codes),
            )
            places = np.searchsorted(self._hashes, hashes)
        return self._codes[places]


class Checker:
    """Converts columns, and notes the first thing wrong with each row."""

    def __init__(
        self, columns: dict[str, list[Any]], origins: list[Origin], lengths: Indices, blocks: dict[int, Block]
    ) -> None:
        """Each message has an origin and a number of rows. `blocks` are by the number of their message."""
        self._columns, self._origins, self._blocks = columns, origins, blocks
        self._lengths, self._starts = lengths, np.cumsum(lengths) - lengths
        self._messages = np.repeat(np.arange(len(lengths)), lengths)
        self._reasons = coder()
        self.verdicts = np.full(len(self._messages), self._reasons[""], np.int32)
        """0 for a good row."""

    def samples(self, names: Names, last_rows: list[CountRow]) -> Samples:
        """Refused rows too."""
        codes, time, cores, memory = self._sources(names), self._times(), self._cores(), self._memory()
        empty = np.isnan(cores) & np.isnan(memory)
        empty[len(empty) - len(last_rows) :] = False
        self._refuse(empty, "give `cpu`, `memory` or both")
        return Samples(names.texts, codes, time, cores, memory, self._counts(last_rows))

    def _refuse(self, rows: NDArray[np.bool_], reason: str) -> None:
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
        with contextlib.suppress(struct.error, OverflowError):
            numbers = _packed(values, "d")
            # A boolean packs as 0 or 1.
            if bool not in map(type, map(values.__getitem__, np.flatnonzero((numbers == 0) | (numbers == 1)).tolist())):
                return numbers
        if field != "time":
            with contextlib.suppress(TypeError, KeyError, ValueError):
                return _usual_quantities(values)
        types = set(map(type, values))
        with contextlib.suppress(OverflowError, BadInputError):
            if types <= _PLAIN:
                return np.array(values, np.float64)
            if types <= _TEXT:
                converted = {value: convert(value) for value in set(values)}
                return _packed(list(map(converted.__getitem__, values)), "d")
        return np.array(self._each(values, convert, math.nan), np.float64)

    def clusters(self, codes: dict[str, int]) -> NDArray[np.int32]:
        named = self._columns["cluster"]
        if named.count(named[0]) == len(named):
            with contextlib.suppress(BadInputError):
                if given := _cluster(named[0]):
                    return np.full(len(named), codes[given], np.int32)
                return np.array([codes[origin.cluster] for origin in self._origins], np.int32)[self._messages]
        pairs = zip(self._each(named, _cluster, None), self._messages.tolist(), strict=True)
        return np.array([codes[name or self._origins[message].cluster] for name, message in pairs], np.int32)

    def _sources(self, names: Names) -> NDArray[np.int32]:
        parts = [self._columns[field] for field in Source._fields]
        if parts[-1][0] is None and parts[-1].count(None) == len(parts[-1]):
            parts[-1] = [""] * len(parts[-1])
        elif None in parts[-1]:
            parts[-1] = ["" if workload is None else workload for workload in parts[-1]]
        try:
            codes = names.codes(parts)
        except TypeError:
            codes = names.codes([[part if type(part) is str else "/" for part in column] for column in parts])
        for row in np.flatnonzero(np.isin(codes, names.bad_codes)).tolist() if names.bad_codes else ():
            self._refuse_row(row, _name_fault([column[row] for column in parts]))
        return codes

    def _times(self) -> Floats:
        time = self._numbers("time", fields.seconds)
        received = np.array([origin.time or math.inf for origin in self._origins])[self._messages]
        for message, block in self._blocks.items():
            if block.received:
                received[self._starts[message] :][: self._lengths[message]] = block.received
        self._refuse(np.isnan(time), fields.BAD_TIME)
        self._refuse(time >= fields.LATEST, fields.TIME_TOO_LARGE)
        self._refuse(time < fields.EARLIEST, fields.TIME_TOO_SMALL)
        self._refuse(time > received + fields.MAX_AHEAD_SECONDS, fields.TIME_AHEAD)
        return time

    def _cores(self) -> Floats:
        cores = self._numbers("cpu", functools.partial(_quantity, "cpu"))
        self._refuse(cores < 0, "`cpu` is negative; give cores from 0 up")
        self._refuse(cores > MAX_CORES, f"`cpu` is over {MAX_CORES:,} cores; give cores (0.25) or a quantity (250m)")
        return cores

    def _memory(self) -> Floats:
        size = self._numbers("memory", functools.partial(_quantity, "memory"))
        self._refuse(size < 0, "`memory` is negative; give bytes from 0 up")
        self._refuse(size > MAX_MEMORY_BYTES, "`memory` is over 64Ti; give bytes (268435456) or a quantity (256Mi)")
        too_small = (size > 0) & (size < MIN_MEMORY_BYTES)
        self._refuse(too_small, "`memory` is under 4Ki, so it is not in bytes; give bytes or a quantity (256Mi)")
        return size

    def _counts(self, last_rows: list[CountRow]) -> Counts | None:
        if not last_rows:
            return None
        counts = no_counts(len(self._messages))
        counts["run"][-len(last_rows) :] = [zlib.crc32(row.run.encode("utf-8", "replace")) for row in last_rows]
        counts["cpu_seconds"][-len(last_rows) :] = [row.cpu_seconds for row in last_rows]
        wrong = (counts["cpu_seconds"] < 0) | (counts["cpu_seconds"] > MAX_CPU_SECONDS)
        self._refuse(wrong, "the CPU counter is negative or absurdly large; give seconds since the container started")
        return counts

    def faults(self, clusters: list[str], cluster_codes: NDArray[np.int32]) -> list[Fault]:
        """One for each message, or in a block for each row."""
        bad, reasons = np.flatnonzero(self.verdicts), list(self._reasons)
        units = np.where(np.isin(self._messages[bad], list(self._blocks)), bad, self._starts[self._messages[bad]])
        _, firsts, counts = np.unique(units, return_index=True, return_counts=True)
        faults = []
        for row, count in zip(bad[firsts].tolist(), counts.tolist(), strict=True):
            message = int(self._messages[row])
            origin, index = self._origins[message], row - int(self._starts[message])
            place = f"row {index + 1}: " if self._lengths[message] > 1 else ""
            if block := self._blocks.get(message):
                received = block.received[index] if block.received else None
                origin, place = origin._replace(offset=block.offsets[index], time=received), ""
            faults.append(Fault(origin, clusters[cluster_codes[row]], place + reasons[self.verdicts[row]], count))
        return faults


def _packed(values: list[Any], code: str) -> NDArray[Any]:
    """Several times as fast as `np.array`, which first looks at the type of each value."""
    return np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), code)


def _usual_quantities(texts: list[Any]) -> Floats:
    """The metrics API's are all different, and exact parsing is slow."""
    suffixes = map(str.lstrip, texts, itertools.repeat("0123456789."))
    scales = _packed(list(map(_USUAL_SUFFIXES.__getitem__, suffixes)), "d")
    numbers = _packed(list(map(float, map(str.rstrip, texts, itertools.repeat("numKMGi")))), "d")
    with np.errstate(over="ignore"):
        return np.asarray(numbers * scales)


def _cluster(name: object) -> str | None:
    return None if name in (None, "") else fields.cluster_name(name)


def _quantity(field: str, value: object) -> float:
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
