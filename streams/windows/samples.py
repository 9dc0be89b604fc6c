"""Usage samples in columns: the form that they keep from decoding to the window."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Counts = NDArray[np.void]

MAX_CORES = 65_000
COUNT = np.dtype([("cpu_seconds", "<f8"), ("run", "<u4")])
"""A point of a raw CPU counter. `run` tells apart the lives of a container, each of which counts from zero."""


def no_counts(length: int) -> Counts:
    return np.full(length, np.array((np.nan, 0), COUNT))


class Source(NamedTuple):
    """The container that a sample is of. `workload` is `Kind/name`, or empty."""

    namespace: str
    pod: str
    container: str
    workload: str

    @classmethod
    def of(cls, name: str) -> "Source":
        return cls(*name.split(" "))


def coder() -> defaultdict[str, int]:
    """Gives each name that is looked up the next free code."""
    return defaultdict(itertools.count().__next__)


@dataclass(frozen=True, slots=True)
class Samples:
    names: list[str]
    """The fields of each distinct `Source`, joined by spaces."""
    codes: NDArray[np.int32]
    """For each sample, its index in `names`."""
    time: Floats
    """Unix seconds."""
    cpu_cores: Floats
    """NaN where absent."""
    memory_bytes: Floats
    """NaN where absent."""
    counts: Counts | None = None
    """A `COUNT` for each sample, NaN where absent. None where no producer sends counters."""

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        codes = coder()
        recoded = [np.fromiter(map(codes.__getitem__, part.names), np.int32)[part.codes] for part in parts]
        return cls.stacked(list(codes), [replace(part, codes=new) for part, new in zip(parts, recoded, strict=True)])

    @classmethod
    def stacked(cls, names: list[str], parts: Sequence["Samples"]) -> "Samples":
        """Of parts whose codes all refer to these names."""
        columns = zip(*((part.time, part.cpu_cores, part.memory_bytes) for part in parts), strict=True)
        time, cpu_cores, memory_bytes = map(np.concatenate, columns)
        counts = None
        if any(part.counts is not None for part in parts):
            counts = np.concatenate([no_counts(len(part)) if part.counts is None else part.counts for part in parts])
        return cls(names, np.concatenate([part.codes for part in parts]), time, cpu_cores, memory_bytes, counts)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, which: slice | Indices | NDArray[np.bool_]) -> "Samples":
        """Some of the samples, with only the names that they use."""
        codes, present = self.codes[which], np.zeros(len(self.names), bool)
        present[codes] = True
        used, renumbered = np.flatnonzero(present), np.empty(len(present), np.int32)
        renumbered[used] = np.arange(len(used))
        names = list(map(self.names.__getitem__, used.tolist()))
        counts = None if self.counts is None else self.counts[which]
        return Samples(
            names, renumbered[codes], self.time[which], self.cpu_cores[which], self.memory_bytes[which], counts
        )
