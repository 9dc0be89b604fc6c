"""Grids of series by time that move with the history's window, and sums over groups of their series."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streams.windows.numbering import grown
from streams.windows.samples import Indices
from streams.windows.sums import Grid, Mask

_SPARE_HOURS = 12


class Plane:
    """Columns are counted from 1970. Values are kept in a narrow type, as multiples of `unit`, and read as float32."""

    def __init__(self, dtype: DTypeLike, per_hour: int = 1, blank: float = 0, unit: float = 1) -> None:
        self._grid: NDArray[np.generic] = np.zeros((0, 0), dtype)
        self._per_hour, self._blank, self._unit = per_hour, blank, np.float32(unit)
        self._origin = 0

    def hold(self, series_count: int, first_hour: int, last_hour: int) -> None:
        """Makes room for these series and hours. What it has of earlier hours may go."""
        old, start, end = self._grid, first_hour * self._per_hour, (last_hour + 1) * self._per_hour
        if series_count <= len(old) and start >= self._origin and end <= self._origin + old.shape[1]:
            return
        width, shift = end - start + min(_SPARE_HOURS * self._per_hour, end - start), start - self._origin
        self._origin = start
        if old.shape == (series_count, width) and 0 < shift < width:  # in place, since a copy can take 300 MiB
            old.reshape(-1)[:-shift] = old.reshape(-1)[shift:]
            old[:, -shift:] = self._blank
        else:
            self._grid = np.full((series_count, width), self._blank, old.dtype)
            kept, at = old[:, max(shift, 0) : max(shift + width, 0)], max(-shift, 0)
            self._grid[: len(kept), at : at + kept.shape[1]] = kept

    def read(self, series: Indices | int, start: int, end: int) -> Grid:
        return np.asarray(
            np.multiply(self._grid[series, start - self._origin : end - self._origin], self._unit, dtype=np.float32)
        )

    def pick(self, series: Indices, columns: Indices) -> Grid:
        return np.asarray(np.multiply(self._grid[series, columns - self._origin], self._unit, dtype=np.float32))

    def write(self, hour: int, series: Indices | slice, values: NDArray[Any]) -> Mask:
        """Replaces an hour, which becomes blank for other series. Says which cells changed."""
        column = hour * self._per_hour - self._origin
        old = self._grid[:, column : column + self._per_hour]
        new = np.full(old.shape, self._blank, old.dtype)
        new[series] = values.reshape(-1, self._per_hour) / self._unit
        bits = f"u{old.itemsize}"
        changed: Mask = new.view(bits) != old.view(bits)
        old[:] = new
        return changed


class CountPlane(Plane):
    """Counts to 65,535 in about a byte each: only the few series that pass 255 get a line of high bytes."""

    def __init__(self, per_hour: int) -> None:
        super().__init__(np.uint8, per_hour)
        self._high = Plane(np.uint8, per_hour, unit=256)
        self._high_lines: Indices = np.zeros(0, np.intp)
        """By series. Line 0 stays blank."""
        self._hours, self._wide = (0, 0), 0

    def hold(self, series_count: int, first_hour: int, last_hour: int) -> None:
        super().hold(series_count, first_hour, last_hour)
        self._hours, self._high_lines = (first_hour, last_hour), grown(self._high_lines, series_count)
        self._high.hold(self._wide + 1, first_hour, last_hour)

    def read(self, series: Indices | int, start: int, end: int) -> Grid:
        low = super().read(series, start, end)
        return low + self._high.read(self._high_lines[series], start, end) if self._wide else low

    def pick(self, series: Indices, columns: Indices) -> Grid:
        return super().pick(series, columns) + self._high.pick(self._high_lines[series], columns)

    def write(self, hour: int, series: Indices | slice, values: NDArray[Any]) -> Mask:
        changed, wide = super().write(hour, series, values & 255), (values > 255).any(axis=1)
        if not (self._wide or wide.any()):
            return changed
        lines = self._high_lines[: len(changed)]
        numbers = np.arange(len(lines))[series][wide]
        if len(new := numbers[lines[numbers] == 0]):
            lines[new], self._wide = self._wide + 1 + np.arange(len(new)), self._wide + len(new)
            self._high.hold(self._wide + 1, *self._hours)
        return changed | self._high.write(hour, lines[numbers], values[wide] >> 8 << 8)[lines]


class Groups:
    """For each line, some series. The first must have a reading for their sum to count."""

    def __init__(self) -> None:
        self.series: Indices = np.zeros((0, 1), np.intp)
        """[line, place], padded with -1."""

    def set(self, line: int, series: tuple[int, ...]) -> None:
        self.series = grown(self.series, line + 1, -1)
        if (lacking := len(series) - self.series.shape[1]) > 0:
            self.series = np.pad(self.series, ((0, 0), (0, lacking)), constant_values=-1)
        self.series[line] = series + (-1,) * -min(lacking, 0)

    def total(self, plane: Plane, lines: Indices, start: int, end: int) -> Grid:
        """Each of the lines must have a series."""
        first, *others = self.series[lines].T
        total = plane.read(first, start, end)
        for series in others:
            some = np.flatnonzero(series >= 0)
            total[some] += np.fmax(plane.read(series[some], start, end), 0)
        return total
