"""What each pod held, where and when."""

from typing import NamedTuple

from streams.cluster.pods import Pod
from streams.cluster.snapshot import Life
from streams.costs.accounts import Account
from streams.costs.assets import CLAIM, NODE, WHOLE_VOLUME, Vector
from streams.costs.timeline import joined, phases
from streams.prices.machines import Size
from streams.windows.containers import Row


class Stay(NamedTuple):
    """A span in which one pod holds one amount of one asset."""

    start: float
    end: float
    asset: str
    account: Account
    held: Vector
    spare: tuple[float, float] = (0, 0)
    """The cores and GiB held beyond the requests of running containers, as for a large init container."""
    rows: tuple[Row, ...] = ()
    """The containers, as samples name them."""
    requests: tuple[float, ...] = ()
    """The cores, then the GiB, of each in turn."""


def pod_stays(life: Life[Pod], account: Account) -> list[Stay]:
    """A pod pays from its binding until it finishes, even while it cannot start: it holds the room."""
    timeline = phases(life)
    bound = [phase for phase in timeline if phase[2].spec.node_name]
    if not bound:
        return []
    first_seen = {id(version.object): version.first for version in life.versions}
    turned, _, first = bound[0]
    begin = max(life.start, min(_bound_at(first, turned), first_seen[id(first)]))
    ends = [min(_finished_at(pod, start), first_seen[id(pod)]) for start, _, pod in bound if pod.finished]
    finish = min([life.end, *ends])
    bound[0] = (begin, *bound[0][1:])
    return joined(
        stay for start, end, pod in bound for stay in _stays(max(start, begin), min(end, finish), pod, account.of(pod))
    )


def _bound_at(pod: Pod, default: float) -> float:
    scheduled = pod.status.condition("PodScheduled")
    time = (scheduled and scheduled.status == "True" and scheduled.last_transition_time) or pod.status.start_time
    return time.timestamp() if time else default


def _finished_at(pod: Pod, default: float) -> float:
    """An evicted or lost container has no finish time, and then those of the others say nothing of the pod's."""
    statuses = pod.status.container_statuses + pod.status.init_container_statuses
    runs = [status.state.terminated for status in statuses if status.state and status.state.terminated]
    times = [run.finished_at.timestamp() for run in runs if run.finished_at]
    complete = len(times) >= max(len(statuses), len(pod.spec.containers + pod.spec.init_containers))
    return max(times if times and complete else [*times, default])


def _stays(start: float, end: float, pod: Pod, account: Account) -> list[Stay]:
    (namespace, name), spec = pod.key, pod.spec
    held = Size.of(pod.effective_requests())
    rows, requests, cores, gib = [], list[float](), held.cores, held.memory_gib
    for number, container in enumerate(spec.containers + spec.init_containers):
        size = Size.of(container.resources.requested)
        rows.append(Row(namespace, name, container.name))
        requests += size[:2]
        if number < len(spec.containers) or container.restart_policy == "Always":
            cores, gib = cores - size.cores, gib - size.memory_gib
    spare = (max(cores, 0), max(gib, 0))
    stays = [Stay(start, end, NODE + spec.node_name, account, (*held, 0), spare, tuple(rows), tuple(requests))]
    claims = {
        volume.persistent_volume_claim.claim_name if volume.persistent_volume_claim else f"{name}-{volume.name}"
        for volume in spec.volumes
        if volume.persistent_volume_claim or volume.ephemeral is not None
    }
    return stays + [Stay(start, end, f"{CLAIM}{namespace}/{claim}", account, WHOLE_VOLUME) for claim in sorted(claims)]
