"""What each pod held, where and when."""

from typing import NamedTuple

import msgspec

from streams.cluster.pods import Pod
from streams.cluster.snapshot import Life
from streams.costs.accounts import Account
from streams.costs.assets import CLAIM, NODE, WHOLE_VOLUME, Vector
from streams.costs.timeline import joined, phases
from streams.prices.machines import Size


class Holding(NamedTuple):
    held: Vector
    spare: tuple[float, float] = (0, 0)
    """The cores and GiB held beyond the requests of running containers, as for a large init container."""
    containers: tuple[str, ...] = ()
    requests: tuple[float, ...] = ()
    """The cores, then the GiB, of each container in turn."""


class Stay(NamedTuple):
    """A span in which one pod holds one amount of one asset."""

    start: float
    end: float
    asset: str
    account: Account
    holding: Holding


Holdings = dict[bytes, Holding]
"""Those worked out so far, since a workload's pods are alike."""


def pod_stays(life: Life[Pod], account: Account, known: Holdings) -> list[Stay]:
    """A pod pays from its binding until it finishes, even while it cannot start: it holds the room."""
    bound = [phase for phase in phases(life) if phase[2].spec.node_name]
    if not bound:
        return []
    first_seen = {id(version.object): version.first for version in life.versions}
    turned, until, first = bound[0]
    begin = max(life.start, min(_bound_at(first, turned), first_seen[id(first)]))
    ends = [min(_finished_at(pod, start), first_seen[id(pod)]) for start, _, pod in bound if pod.finished]
    finish = min([life.end, *ends])
    bound[0] = (begin, until, first)
    stays = []
    for start, end, pod in bound:
        stays += _stays(max(start, begin), min(end, finish), pod, account.of(pod), known)
    return joined(stays)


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


def _stays(start: float, end: float, pod: Pod, account: Account, known: Holdings) -> list[Stay]:
    (namespace, name), spec = pod.key, pod.spec
    key = msgspec.msgpack.encode((spec.containers, spec.init_containers, spec.resources, spec.overhead, pod.granted))
    if key not in known:
        known[key] = _holding(pod)
    stays = [Stay(start, end, NODE + spec.node_name, account, known[key])]
    claims = {
        volume.persistent_volume_claim.claim_name if volume.persistent_volume_claim else f"{name}-{volume.name}"
        for volume in spec.volumes
        if volume.persistent_volume_claim or volume.ephemeral is not None
    }
    for claim in sorted(claims):
        stays.append(Stay(start, end, f"{CLAIM}{namespace}/{claim}", account, Holding(WHOLE_VOLUME)))
    return stays


def _holding(pod: Pod) -> Holding:
    held, containers = Size.of(pod.effective_requests()), pod.spec.containers + pod.spec.init_containers
    requests, cores, gib = list[float](), held.cores, held.memory_gib
    for number, container in enumerate(containers):
        size = Size.of(container.resources.requested)
        requests += size[:2]
        if number < len(pod.spec.containers) or container.restart_policy == "Always":
            cores, gib = cores - size.cores, gib - size.memory_gib
    return Holding((*held, 0), (max(cores, 0), max(gib, 0)), tuple(each.name for each in containers), tuple(requests))
