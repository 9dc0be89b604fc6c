"""When a pod had started but was not yet Ready."""

import math
from typing import cast

from streams.cluster.pods import Pod
from streams.cluster.snapshot import Life, Span
from streams.units import MINUTE

# A pod that turns Ready later than this after starting has probably been Ready before.
_LONGEST_STARTUP_SECONDS = 30 * MINUTE
# A CPU rate looks back about this far, and a Ready condition can lag a restart by as much.
_SETTLING_SECONDS = 30


def startups(life: Life[Pod]) -> list[Span]:
    """A pod that was Ready and stops being so may be overloaded, so only the time after a start counts."""
    ends: dict[float, float] = {}
    restarts: dict[int, float] = {}
    for version in life.versions:
        status = cast("Pod", version.object).status
        ready = status.condition("Ready")
        if ready is None:
            continue
        runs = [c.state.running for c in status.container_statuses if c.state and c.state.running]
        started = max((run.started_at for run in runs if run.started_at), default=status.start_time)
        start = started.timestamp() if started else life.start
        if (count := sum(c.restart_count for c in status.container_statuses)) and not any(
            c.state for c in status.container_statuses
        ):
            start = restarts.setdefault(count, version.first)  # only the count tells of this start
        changed = ready.last_transition_time.timestamp() if ready.last_transition_time else None
        if ready.status == "True":
            changed = changed or (version.first if start in ends else start)
            waited = start in ends or changed - start <= _LONGEST_STARTUP_SECONDS
            ends[start] = min(ends.get(start, math.inf), changed if waited else start)
        elif (changed or start) <= start + _SETTLING_SECONDS:
            ends.setdefault(start, life.end)
    starts = sorted(ends)
    spans = [(start, min(ends[start], later)) for start, later in zip(starts, [*starts[1:], math.inf], strict=False)]
    return [(start, end + _SETTLING_SECONDS) for start, end in spans if end > start]
