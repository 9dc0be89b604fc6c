"""OOM kills, as the versions of a pod report them."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from streams.cluster import quantities
from streams.cluster.pods import ContainerStatus, Pod, Run
from streams.cluster.snapshot import Life
from streams.units import DAY

_LONGEST_INPUT_SECONDS = 100 * DAY


class Kill(NamedTuple):
    time: float
    pod: str
    container: str
    lived_seconds: float
    """Infinite where the start is unknown."""
    request_bytes: int
    """This and the limit are those that the container died with; 0 where it had none."""
    limit_bytes: int


def oom_kills(life: Life[Pod]) -> list[Kill]:
    """Each kill once, however many updates of the pod repeat it, oldest first."""
    kills: dict[tuple[str, object], Kill] = {}
    for version in life.versions:
        pod = cast("Pod", version.object)
        for status in pod.status.container_statuses + pod.status.init_container_statuses:
            for number, run in _killed_runs(status):
                kill = _kill(pod, status, run, version.first)
                identity = (status.name, run.finished_at or number)
                kills.setdefault(identity, kill)  # a later version may show a size that was set since
    return sorted(kills.values())


def _killed_runs(status: ContainerStatus) -> Iterator[tuple[int, Run]]:
    """The count of restarts rises only when the next run starts, so a waiting container's last run still has it."""
    waiting = bool(status.state and status.state.waiting)
    for number, state in (
        (status.restart_count - (not waiting), status.last_state),
        (status.restart_count, status.state),
    ):
        if state and state.terminated and state.terminated.reason == "OOMKilled":
            yield number, state.terminated


def _kill(pod: Pod, status: ContainerStatus, run: Run, first_seen: float) -> Kill:
    # A dump with no time of its own counts as seen when its input begins, so a kill can be later than its sighting.
    time = run.finished_at.timestamp() if run.finished_at else first_seen
    time = time if time <= first_seen + _LONGEST_INPUT_SECONDS else first_seen
    lived = (run.finished_at - run.started_at).total_seconds() if run.started_at and run.finished_at else float("inf")
    specs = (each.resources for each in pod.spec.containers + pod.spec.init_containers if each.name == status.name)
    size = status.resources or next(specs, None)
    request = size.requested.get("memory", 0) if size else 0
    limit = quantities.amount("memory", size.limits.get("memory", 0)) if size else 0
    return Kill(time, pod.metadata.name, status.name, lived, request, limit)
