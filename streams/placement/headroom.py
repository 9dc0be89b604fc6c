"""The free room that drains and replacements must leave, so that no scale-up has to undo them."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from streams.placement.cluster import Cluster
from streams.placement.nodes import Floats, Ints
from streams.units import MIB

# Of its requests, what a cluster that has lately needed a node keeps free: for rollouts, and for the gaps that the
# scheduler leaves, since it follows no plan.
_STRAINED_SHARE = 0.05
_UNITS = np.array([100, 256 * MIB])


class _Expected(NamedTuple):
    """Pods to keep room for, of one cohort."""

    size: Floats
    pods: Floats
    """Beyond today's: at each time of the recent past, or one for all of them."""


class Headroom:
    """A pool is a set of nodes to which some expected pods are confined. Each has two measures: CPU and memory."""

    def __init__(self, cluster: Cluster) -> None:
        self._scheduler, expected = cluster.scheduler, _expected(cluster)
        masks = self._pools = np.frombuffer(b"".join(expected), bool).reshape(-1, cluster.scheduler.table.slots)
        groups = list(expected.values())
        needs = [
            _need([each for number in np.flatnonzero(~(masks & ~mask).any(axis=1)) for each in groups[number]])
            for mask in masks
        ]
        kept, self._typical = np.array(needs).reshape(-1, 2, 2).swapaxes(0, 1)
        slots = np.arange(len(cluster.hosts) + len(cluster.offers))
        staying = cluster.hosts_where([not host.node.spec.unschedulable for host in cluster.hosts]) & cluster.usable
        self.spare = _whole((self._gaps(slots) * (self._pools & staying)[:, slots].T[..., None]).sum(axis=0) - kept)
        """What may be lost, by measure."""
        self.worth = self.worth_now(slots, slots)
        """Of each host and template before any move, by measure."""

    def worth_now(self, slots: Ints, templates: Ints) -> Ints:
        """The room that goes with each node: what its pods hold, and what expected pods could use."""
        held = (self._scheduler.size[:2, slots] - self._scheduler.free[:2, slots]).T[:, None]
        return _whole((held + self._gaps(slots)) * self._pools[:, templates].T[..., None])

    def _gaps(self, slots: Ints) -> Floats:
        """By slot, pool and resource. Only whole pods count, and only where both resources have room for one."""
        pods = self._scheduler.free[:2, slots].T.clip(0)[:, None] // self._typical
        gaps: Floats = pods * self._typical * pods.all(axis=2, keepdims=True)
        return gaps


def _whole(amounts: Floats) -> Ints:
    """From pools and resources to measures."""
    *lines, pools, resources = amounts.shape
    whole: Ints = (amounts.clip(0) // _UNITS).astype(np.intp).reshape(*lines, pools * resources)
    return whole


def _expected(cluster: Cluster) -> dict[bytes, list[_Expected]]:
    """By the mask of the nodes that they may use."""
    census, scheduler, expected = cluster.census, cluster.scheduler, defaultdict(list)
    margin = _STRAINED_SHARE if census.newcomers else 0
    for cohort, count in Counter([pod.cohort for pod in census.tenants]).items() if margin or census.swings else ():
        swing = census.swings.get(census.workloads[cohort]) if cohort in census.workloads else None
        if cohort.needs_home and (swing or margin):
            more = count * (margin + (np.frombuffer(swing, np.float32).astype(float) - 1 if swing else np.zeros(1)))
            expected[scheduler.eligible(cohort).tobytes()].append(_Expected(scheduler.requests[cohort][:2], more))
    return expected


def _need(expected: list[_Expected]) -> tuple[Floats, Floats]:
    """The room to keep, and the size of the pod that the typical expected core or byte belongs to.

    Workloads peak at different times, so what is kept is the peak of their sum.
    """
    kept = np.max(sum(each.size[:, None] * each.pods for each in expected), axis=1)
    sizes, counts = np.array([each.size for each in expected]).T, np.array([each.pods.max() for each in expected])
    return kept.clip(0), (sizes**2 @ counts / (sizes @ counts).clip(1e-9)).clip(1)
