"""Nodes that the scheduler would accept, but that nothing shows a pod can run on.

An image may be built for one operating system and architecture, and a workload may not bear spot nodes.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from streams.cluster.nodes import ARCH, OS, Node
from streams.cluster.pods import PodSpec
from streams.placement.census import Census
from streams.placement.cohorts import Cohort
from streams.placement.nodes import Mask, NodeTable
from streams.prices.machines import SPOT_LABELS, is_spot

_Platform = tuple[str | None, str | None, bool]


class Platforms:
    def __init__(self, census: Census, table: NodeTable) -> None:
        self._census, self._table = census, table

    @cached_property
    def _of_nodes(self) -> list[_Platform]:
        return list(map(_platform, self._table.nodes))

    @cached_property
    def _mixed(self) -> bool:
        return len(set(self._of_nodes)) > 1

    @cached_property
    def _in_use(self) -> dict[object, set[_Platform]]:
        """By workload."""
        census, found = self._census, defaultdict[object, set[_Platform]](set)
        of_host = {host.node.metadata.name: own for host, own in zip(census.hosts, self._of_nodes, strict=False)}
        for pod in census.tenants:
            if pod.cohort.state == "ready":
                found[census.workloads.get(pod.cohort, pod.cohort)].add(of_host[pod.node])
        return found

    def proven(self, cohort: Cohort) -> Iterator[tuple[str, Mask]]:
        """The nodes like those on which the workload has a Ready pod, in each respect that the pod leaves unsaid."""
        if not self._mixed:
            return
        running = self._in_use.get(self._census.workloads.get(cohort, cohort), set())
        named = _keys_named(cohort.spec)
        systems, machines = {each[0] for each in running} or {"linux"}, {each[1] for each in running}
        for key, place, values in ((OS, 0, systems), (ARCH, 1, machines)):
            if values and None not in values and key not in named:
                yield "platform", self._where(place, {None, *values})
        if running and not (cohort.waits or any(each[2] for each in running)) and named.isdisjoint(SPOT_LABELS):
            yield "spot", self._where(2, {False})

    def _where(self, place: int, values: set[str | bool | None]) -> Mask:
        key = "platform", place, sorted(map(str, values))
        return self._table.mask(key, lambda: np.array([each[place] in values for each in self._of_nodes], bool))


def _platform(node: Node) -> _Platform:
    return node.metadata.labels.get(OS), node.metadata.labels.get(ARCH), is_spot(node)


def _keys_named(spec: PodSpec) -> set[str]:
    terms = spec.node_affinity.node_selector_terms if spec.node_affinity else ()
    expressions = (each for term in terms for each in term.match_expressions)
    return {*spec.node_selector, *(each.key for each in expressions), *(each.key for each in spec.tolerations)}
