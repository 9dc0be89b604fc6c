"""One hour of readings, with a slot for each pod, container and minute.

Both resources merge by taking a maximum, so the order of samples and their repeats cannot matter.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streams.units import MINUTE
from streams.windows.counters import Counters
from streams.windows.numbering import grown
from streams.windows.samples import Floats, Indices

LEAD_MINUTES = 15
"""An hour also keeps the end of the hour before, whose readings stand until the next ones come."""
SLOTS = LEAD_MINUTES + 60
ROW_BYTES = SLOTS * 8

# A CPU slot holds the second of its reading above the millicores plus one, so the latest reading is the largest.
_CPU_BITS = 26


def cpu_slots(time: Floats, cpu_cores: Floats) -> NDArray[np.uint32]:
    packed = (time % MINUTE).astype(np.int64) * 2.0**_CPU_BITS + np.rint(cpu_cores * 1000) + 1
    return np.asarray(np.fmax(packed, 0), np.uint32)


def millicores(slots: NDArray[np.uint32]) -> NDArray[np.float32]:
    """Meaningful only where the slot is filled."""
    return (slots & np.uint32(2**_CPU_BITS - 1)).astype(np.float32) - np.float32(1)


def seconds(slots: NDArray[np.uint32]) -> NDArray[np.uint32]:
    return slots >> np.uint32(_CPU_BITS)


def memory_slots(memory_bytes: Floats) -> NDArray[np.float32]:
    """Rounded up, so that a peak is never understated. A running container never uses 0, so 0 is no reading."""
    wanted = np.fmax(np.ceil(memory_bytes), 0)
    slots = wanted.astype(np.float32)
    return np.nextafter(slots, np.float32(np.inf), out=slots, where=slots < wanted)


@dataclass
class Readings:
    rows: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    """The containers present, in order of arrival. The grids have one line for each, and may have spare ones."""
    cpu: NDArray[np.uint32] = field(default_factory=lambda: np.zeros((0, SLOTS), np.uint32))
    memory: NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, SLOTS), np.float32))
    counters: Counters = field(default_factory=lambda: Counters.over(SLOTS))

    def __post_init__(self) -> None:
        self._order = np.argsort(self.rows, kind="stable")
        self._sorted = np.append(self.rows[self._order], np.iinfo(np.intp).max)

    def add(self, rows: Indices, slot: Indices, cpu: NDArray[np.uint32], memory: NDArray[np.float32]) -> None:
        places = np.searchsorted(self._sorted, rows)
        if (new := self._sorted[places] != rows).any():
            self.rows = np.append(self.rows, np.unique(rows[new]))
            self.cpu, self.memory = grown(self.cpu, len(self.rows)), grown(self.memory, len(self.rows))
            self.__post_init__()
            places = np.searchsorted(self._sorted, rows)
        cells = self._order[places] * SLOTS + slot
        np.maximum.at(self.cpu.reshape(-1), cells, cpu)
        np.maximum.at(self.memory.reshape(-1), cells, memory)

    def all_cpu(self) -> NDArray[np.uint32]:
        """`cpu` without its spare lines, and with the rates of the counters."""
        cpu = self.cpu[: len(self.rows)]
        if len(self.counters.keys):
            cpu = cpu.copy()
        for rows, time, cores in self.counters.rates_in_parts():
            cells = self._order[np.searchsorted(self._sorted, rows)] * SLOTS + (time // MINUTE).astype(np.intp)
            np.maximum.at(cpu.reshape(-1), cells, cpu_slots(time, cores))
        return cpu
