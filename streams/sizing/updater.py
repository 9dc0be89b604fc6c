"""Which pods the Vertical Pod Autoscaler's updater would replace, and in what order."""

import itertools
from collections.abc import Mapping

from streams.cluster.pods import Pod
from streams.events.sizing import PodUpdate
from streams.sizing.estimates import Estimate
from streams.sizing.subjects import RESOURCES, Subject
from streams.units import HOUR, MINUTE

_LONG_LIVED_SECONDS = 12 * HOUR
_QUICK_OOM_SECONDS = 10 * MINUTE
_LEAST_CHANGE = 0.1
_MAX_LISTED = 100


def updates(subject: Subject, advice: Mapping[str, Estimate], now: float) -> list[PodUpdate]:
    if not advice:
        return []
    kills = [kill for member in subject.members if member.name in advice for kill in member.kills]
    latest = {(kill.pod, kill.container): kill for kill in kills}
    quick = {kill.pod for kill in latest.values() if kill.lived_seconds < _QUICK_OOM_SECONDS}
    running = [pod for pod in subject.pods if pod.status.phase != "Pending" and not pod.metadata.deletion_timestamp]
    found, changes = [], []
    for _, alike in itertools.groupby(running, lambda pod: (pod.spec.containers, pod.spec.init_containers)):
        pods = list(alike)
        changes += [change(pods[0], advice)] * len(pods)
    for pod, (priority, growing, outside) in zip(running, changes, strict=True):
        old = pod.status.start_time and now - pod.status.start_time.timestamp() >= _LONG_LIVED_SECONDS
        killed = pod.metadata.name in quick
        if (outside or (old and priority >= _LEAST_CHANGE) or killed) and (priority or not killed):
            found.append((not growing, -priority, pod.metadata.name, outside, killed))
    wanted = subject.replicas or len(running)
    spare = len(running) - (wanted - wanted // 2) if len(running) >= 2 else 0
    return [
        PodUpdate(
            pod=name,
            priority=round(-rank, 4),
            growing=not shrinking,
            cause="outside bounds" if outside else "quick OOM" if killed else "long-lived",
            evict_now=place < spare,
        )
        for place, (shrinking, rank, name, outside, killed) in enumerate(sorted(found)[:_MAX_LISTED])
    ]


def change(pod: Pod, advice: Mapping[str, Estimate]) -> tuple[float, bool, bool]:
    """The relative change, whether any request grows, and whether any is missing or outside its bounds."""
    requested, targeted = dict.fromkeys(RESOURCES, 0), dict.fromkeys(RESOURCES, 0)
    growing = outside = False
    for container in pod.spec.containers + pod.spec.sidecars:
        if estimate := advice.get(container.name):
            requests = container.resources.requested
            for resource, target in estimate.target.items():
                request = requests.get(resource, 0)
                requested[resource] += request
                targeted[resource] += target
                growing |= target > request
                outside |= not estimate.lower[resource] <= request <= estimate.upper[resource]
    return sum(abs(requested[name] - targeted[name]) / max(requested[name], 1) for name in RESOURCES), growing, outside
