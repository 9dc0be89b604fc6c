"""One hour of a cluster's usage, in one of three forms.

An open hour holds its readings as arrays. A shelved one holds them packed, and opens again for a late sample. A sealed
one has given them up and holds only their sums, on top of which it can be opened once more.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from streams import packing
from streams.packing import Packed
from streams.units import MINUTE
from streams.windows.readings import Readings
from streams.windows.samples import Floats, Indices
from streams.windows.series import SeriesMinutes, SeriesSlots
from streams.windows.sums import Attribution, Progress, Summer, Sums, Table

_REVISIONS = itertools.count()


class Hour:
    def __init__(self, number: int, attribution: Attribution, by_minute: bool) -> None:
        """Unless `by_minute`, a large hour stores exact amounts only for its slots."""
        self.number = number
        """Hours since 1970."""
        self.revision = next(_REVISIONS)
        """Changes whenever the sums do. A reader keeps this rather than the sums, which would then stay in memory."""
        self.written_at = 0.0
        """The history's newest time when this hour last got a sample."""
        self.open: Readings | None = None
        self.shelved: Packed | None = None
        self.sealed: Packed | None = None
        self._attribution, self._by_minute = attribution, by_minute
        self._progress: Progress | None = None
        self._first_new: int | None = 0
        """The first minute that has changed since `_progress`."""
        self._containers: Table | None = None
        self._shelved_sums: Packed | None = None
        self._sealed_series: Packed | None = None
        """As the steps between them, which are nearly all 1."""

    @property
    def readings(self) -> Readings:
        return self.open or (packing.unpack(self.shelved, Readings) if self.shelved else Readings())

    def opened(self) -> Readings:
        self.open, self.shelved = self.readings, None
        return self.open

    def revise(self, since: float) -> None:
        """Notes that the sums have changed from that time on."""
        self.revision = next(_REVISIONS)
        self._containers = self._shelved_sums = None
        minute = int(min(max(since / MINUTE - self.number * 60, 0), 59))
        self._first_new = minute if self._first_new is None else min(minute, self._first_new)

    def shelve(self) -> None:
        self.shelved, self.open = packing.pack(self.open), None
        self._progress = self._containers = None

    def seal(self) -> None:
        self.sealed, self.shelved, self._shelved_sums = self._packed_sums(), None, None
        self._sealed_series = None

    @property
    def sealed_series(self) -> Indices:
        if self._sealed_series is None:
            series = packing.unpack_shared(self.sealed, Sums).slots.series if self.sealed else np.zeros(0, np.intp)
            self._sealed_series = packing.pack(np.diff(series, prepend=0))
        return packing.unpack(self._sealed_series, Indices).cumsum()

    @property
    def minutes(self) -> SeriesMinutes:
        if not self.open:
            return self._stored_sums().minutes
        if self._progress is None or self._first_new is not None:
            self._progress, self._first_new = self._summer().minutes(self._progress, self._first_new or 0), None
        return self._progress.minutes

    @property
    def slots(self) -> SeriesSlots:
        return self.minutes.slots() if self.open else self._stored_sums().slots

    @property
    def containers(self) -> Table:
        """A `CONTAINER_HOUR` for each container present, owned or not, in no set order."""
        if self.open and self._containers is None:
            self._containers = self._summer().containers()
        return self._stored_sums().containers if self._containers is None else self._containers

    def cpu_readings(self) -> Iterator[tuple[Indices, Floats, Floats]]:
        """In parts: series, time and cores of each reading that is not sealed, and has an owner."""
        return self._summer().cpu_readings()

    def _summer(self) -> Summer:
        base = packing.unpack_shared(self.sealed, Sums) if self.sealed and (self.open or self.shelved) else None
        return Summer(self.number, self.readings, base, self._attribution)

    def _stored_sums(self) -> Sums:
        return packing.unpack_shared(self._packed_sums(), Sums)

    def _packed_sums(self) -> Packed:
        if self.sealed and not self.shelved:
            return self.sealed
        if not self._shelved_sums:
            summer = self._summer()
            self._shelved_sums = packing.pack(Sums.of(summer.minutes().minutes, summer.containers(), self._by_minute))
        return self._shelved_sums
