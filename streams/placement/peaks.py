"""How many pods autoscaled workloads have had lately. Pods that an autoscaler took away will be back."""

import numpy as np

from streams.cluster.controllers import HorizontalPodAutoscaler
from streams.cluster.snapshot import Snapshot, Workload, WorkloadKey
from streams.units import HOUR, MINUTE

# An HPA holds a count for this long by default, so none is missed.
_STEP_SECONDS = 5 * MINUTE


class Peaks:
    def __init__(self, hours: int) -> None:
        self._hours = hours
        self._known: dict[WorkloadKey, tuple[Workload, tuple[float, int | None], bytes]] = {}

    def swings(self, snapshot: Snapshot, since: float) -> dict[WorkloadKey, bytes]:
        """For each step to the end of this hour, as float32: the pods that it had then, for each one it has now.

        Workloads that never had more are left out.
        """
        known, self._known = self._known, {}
        for (namespace, _), hpa in snapshot.live(HorizontalPodAutoscaler).items() if self._hours else ():
            key = WorkloadKey(namespace, hpa.spec.scale_target_ref.kind, hpa.spec.scale_target_ref.name)
            if (workload := snapshot.workloads.get(key)) and workload.pods:
                old, terms = known.get(key), (since, hpa.spec.max_replicas)
                fresh = old and old[0] is workload and old[1] == terms
                self._known[key] = old if old and fresh else (workload, terms, self._swing(workload, *terms))
        return {key: swing for key, (*_, swing) in self._known.items() if swing}

    def _swing(self, workload: Workload, since: float, most: int | None) -> bytes:
        times = since + np.arange(0, (self._hours + 1) * HOUR + 1, _STEP_SECONDS)
        lives = [life for life in workload.lives if life.end > since and not (life.alive and life.object.finished)]
        starts, ends = np.sort([life.start for life in lives]), np.sort([life.end for life in lives])
        counts = starts.searchsorted(times, side="right") - ends.searchsorted(times, side="right")
        ratios = counts.clip(0, most) / len(workload.pods)
        return ratios.astype(np.float32).tobytes() if ratios.max() > 1 else b""
