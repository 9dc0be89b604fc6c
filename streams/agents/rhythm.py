"""Tells a pause in a cluster's input from the wait between two rounds of a live collector."""

import itertools
from collections import deque

from streams.units import MINUTE

PAUSE_SECONDS = 2
_MEMORY_SECONDS = 20 * MINUTE
_ROUNDS = 3


class Rhythm:
    """If each wait counted as a pause, each round would publish every message again."""

    def __init__(self) -> None:
        self.pause_seconds: float = PAUSE_SECONDS
        self._rounds: deque[tuple[float, float]] = deque()
        self._last_heard = 0.0

    def note(self, heard: float, event_time: float) -> None:
        """Input came at this wall time, when the cluster's newest event so far was at `event_time`."""
        rounds = self._rounds
        if heard - self._last_heard > PAUSE_SECONDS:
            rounds.append((heard, event_time))
            while heard - rounds[0][0] > _MEMORY_SECONDS:
                rounds.popleft()
            # Input is live if its own clock keeps pace with the wall's. The first round has no event before it.
            (first, first_event), *_ = timed = [each for each in rounds if each[1]] or [(heard, 0)]
            live = len(timed) >= _ROUNDS and (heard - first) / 3 <= event_time - first_event <= (heard - first) * 3
            longest = max((after[0] - before[0] for before, after in itertools.pairwise(rounds)), default=0)
            self.pause_seconds = PAUSE_SECONDS + (1.25 * longest if live else 0)
        self._last_heard = max(self._last_heard, heard)
