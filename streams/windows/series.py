"""One hour's sums over each series' pods: by minute, and by the five-minute slots that sizing reads."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.windows.samples import Indices

SLOT_MINUTES = 5
_STEPS = 16
_PLACES = np.arange(1, SLOT_MINUTES + 1, dtype=np.uint8)[:, None, None]


@dataclass(slots=True)
class SeriesSlots:
    """Grids are [series, 12], and hold each slot's peak."""

    series: Indices
    cpu_millicores: NDArray[np.float32]
    """NaN where unknown."""
    memory_bytes: NDArray[np.float32]
    """0 where unknown."""
    pods: NDArray[np.uint16]
    last_minute: NDArray[np.uint8]
    """The slot's last minute with a CPU reading, from 1; 0 without one."""
    readings: NDArray[np.uint32]
    """This and the next two are by series."""
    first_cpu_minute: NDArray[np.uint8]
    first_memory_minute: NDArray[np.uint8]


@dataclass(slots=True)
class SeriesMinutes:
    """Grids are [series, 60]."""

    series: Indices
    """Ascending."""
    cpu_millicores: NDArray[np.float32]
    """Of the pods past start-up; NaN where there is none."""
    memory_bytes: NDArray[np.float32]
    """NaN where there is no reading."""
    pods: NDArray[np.uint16]
    """How many pods are behind `cpu_millicores`."""
    readings: NDArray[np.uint16]
    """How many CPU readings were taken in that very minute, start-up included."""

    @classmethod
    def empty(cls, series: Indices) -> "SeriesMinutes":
        amounts, counts = np.full((2, len(series), 60), np.nan, np.float32), np.zeros((2, len(series), 60), np.uint16)
        return cls(series, *amounts, *counts)

    @property
    def grids(self) -> list[NDArray[Any]]:
        return [self.cpu_millicores, self.memory_bytes, self.pods, self.readings]

    def slots(self) -> SeriesSlots:
        cpu, pods = self._without_handovers()
        cpu, pods = _by_place(cpu), _by_place(pods)
        read = _by_place(self.readings) > 0
        last_minute = (read * _PLACES).max(axis=0)
        # A reading that only stands over from the slot before counts where the slot has none of its own.
        cpu[~read & (last_minute > 0)] = np.nan
        peaks = np.fmax.reduce(cpu), np.fmax.reduce(_by_place(self.memory_bytes), initial=0), pods.max(axis=0)
        firsts = ((grid > 0).argmax(axis=1).astype(np.uint8) for grid in (self.readings, self.memory_bytes))
        return SeriesSlots(self.series, *peaks, last_minute, self.readings.sum(axis=1, dtype=np.uint32), *firsts)

    def _without_handovers(self) -> tuple[NDArray[np.float32], NDArray[np.uint16]]:
        """CPU and pods. A replaced pod's last reading stands a minute into its successor's, which is no peak."""
        cpu, pods = self.cpu_millicores.copy(), self.pods.copy()
        lines, at = np.nonzero((pods[:, :-1] > pods[:, 1:]) & (pods[:, 1:] > 0))
        rose = (at == 0) | (pods[lines, at] > pods[lines, at - 1])
        lines, at = lines[rose], at[rose]
        cpu[lines, at], pods[lines, at] = np.minimum(cpu[lines, at], cpu[lines, at + 1]), pods[lines, at + 1]
        return cpu, pods

    def as_shares(self, slots: SeriesSlots) -> "SeriesMinutes":
        """With amounts to the nearest 16th of their slot's peak. They then pack to a fifth of the size."""
        cpu, memory = _steps(slots)
        return replace(
            self, cpu_millicores=np.rint(self.cpu_millicores / cpu), memory_bytes=np.rint(self.memory_bytes / memory)
        )

    def as_amounts(self, slots: SeriesSlots) -> "SeriesMinutes":
        cpu, memory = _steps(slots)
        return replace(
            self, cpu_millicores=np.ceil(self.cpu_millicores * cpu), memory_bytes=np.ceil(self.memory_bytes * memory)
        )


def _steps(slots: SeriesSlots) -> list[NDArray[np.float32]]:
    peaks = slots.cpu_millicores, slots.memory_bytes
    return [np.fmax(peak / _STEPS, 1).repeat(SLOT_MINUTES, axis=1) for peak in peaks]


def _by_place(grid: NDArray[Any]) -> NDArray[Any]:
    """[series, 60] as [5, series, 12], since numpy reduces a leading axis much faster than a short last one."""
    return grid.reshape(-1, 60 // SLOT_MINUTES, SLOT_MINUTES).transpose(2, 0, 1).copy()
