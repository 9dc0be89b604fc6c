"""A HorizontalPodAutoscaler on CPU, with Kubernetes' default tolerance and scale-down window."""

import math
from collections import deque

import numpy as np

from streams.windows.samples import Floats

_TOLERANCE = 0.1
_WINDOW_MINUTES = 5


class Hpa:
    """Its pods start at once, and nothing limits how fast it adds them."""

    def __init__(self, replicas: int, utilization: float) -> None:
        self._count, self._utilization = replicas, utilization
        self._least = min(replicas, 2)  # the redundancy that kubetide keeps
        self._wanted: deque[tuple[int, int]] = deque()

    def counts(self, start_minute: int, demand_millicores: Floats, request_millicores: int) -> Floats:
        """The count in force in each minute. Demand is NaN in minutes with no reading."""
        counts = []
        for minute, demand in enumerate(demand_millicores.tolist(), start_minute):
            counts.append(self._count)
            if not math.isnan(demand):
                pods = demand / (request_millicores * self._utilization)
                within = abs(pods - self._count) <= _TOLERANCE * self._count
                wanted = self._count if within else max(math.ceil(pods - 1e-9), self._least)
                self._wanted.append((minute, wanted))
                while self._wanted[0][0] <= minute - _WINDOW_MINUTES:
                    self._wanted.popleft()
                self._count = max(wanted, min(self._count, max(count for _, count in self._wanted)))
        return np.array(counts, np.float64)
