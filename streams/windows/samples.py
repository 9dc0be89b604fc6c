"""Usage samples in columns: the form that they keep from decoding to the window."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

MAX_CORES = 65_000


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

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        codes = coder()
        recoded = [np.fromiter(map(codes.__getitem__, part.names), np.int32)[part.codes] for part in parts]
        columns = zip(*((part.time, part.cpu_cores, part.memory_bytes) for part in parts), strict=True)
        return cls(list(codes), np.concatenate(recoded), *map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, which: slice | Indices | NDArray[np.bool_]) -> "Samples":
        """Some of the samples, with only the names that they use."""
        used, codes = np.unique(self.codes[which], return_inverse=True)
        names = list(map(self.names.__getitem__, used.tolist()))
        return Samples(names, codes.astype(np.int32), self.time[which], self.cpu_cores[which], self.memory_bytes[which])
