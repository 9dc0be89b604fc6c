"""What pods really use. The scheduler goes by requests, so a drain alone could pile them up until a node runs dry."""

import math
from collections import defaultdict

import numpy as np

from streams.cluster.quantities import Amounts
from streams.cluster.snapshot import WorkloadKey
from streams.units import HOUR
from streams.windows.history import History

# Amounts are rounded up in steps of this ratio, so that noise changes few plans.
_STEP = 1.1


class Usage:
    def __init__(self) -> None:
        self._revision: int | None = None
        self._per_pod: dict[WorkloadKey, Amounts] = {}

    def per_pod(self, history: History) -> dict[WorkloadKey, Amounts]:
        """Means over the last whole hour, else the running one. It is the very same object until they change."""
        running = int(history.newest // HOUR)
        hour = history.hours.get(running - 1) or history.hours.get(running)
        if (revision := hour.revision if hour else None) != self._revision:
            self._revision, self._per_pod = revision, _means(history, hour.number) if hour else {}
        return self._per_pod


def _means(history: History, hour: int) -> dict[WorkloadKey, Amounts]:
    table, containers = history.hours[hour].containers, history.containers
    series = containers.attribution.series[table["row"]]
    owned, found = series >= 0, defaultdict[WorkloadKey, Amounts](dict)
    for resource in ("cpu", "memory"):
        minutes = np.bincount(series[owned], np.bitwise_count(table[f"{resource}_covered"][owned]))
        means = np.bincount(series[owned], table[f"{resource}_sum"][owned]) / np.maximum(minutes, 1)
        for key, mean in zip(containers.series.keys, means.astype(np.int64).tolist(), strict=False):
            if key and mean:
                found[key.workload][resource] = found[key.workload].get(resource, 0) + mean
    return dict(found)


def beyond(used: Amounts, requests: Amounts) -> Amounts:
    """The amounts that pass the requests."""
    over = {name: amount for name, amount in used.items() if amount > requests.get(name, 0)}
    return {name: math.ceil(_STEP ** math.ceil(math.log(amount, _STEP))) for name, amount in over.items()}
