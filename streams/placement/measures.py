"""The measures in which pods take room on nodes: the scheduler's resources, attached disks, and what is really used."""

from collections import defaultdict

import numpy as np

from streams.cluster import quantities
from streams.cluster.nodes import INSTANCE_TYPE, Node
from streams.placement.census import Census
from streams.placement.cohorts import Cohort
from streams.placement.nodes import Floats
from streams.prices.machines import Machine

DISKS = "attach-limit"
IN_USE = {"cpu-in-use": "cpu", "memory-in-use": "memory"}
OWN = (DISKS, *IN_USE)
"""Not resources of Kubernetes. Each is also the name of the rule that it enforces."""
_BASIC = ("cpu", "memory", "pods")
# The real limits are on CSINode objects, which are not read. Hardly any machine takes fewer disks than this.
_SURE_DISKS = 7
_AZURE_DISKS_PER_CORE = 2


def requests(census: Census, cohorts: list[Cohort]) -> tuple[list[str], Floats]:
    """The measures that any cohort needs, CPU and memory first, and the amounts by cohort and measure."""
    asked = [cohort.requests for cohort in cohorts]
    extended = sorted({name for amounts in asked for name in amounts}.difference(_BASIC))
    columns = {name: [amounts.get(name, 0) for amounts in asked] for name in (*_BASIC, *extended)}
    columns["pods"] = [1] * len(cohorts)
    if any(disks := [_disks(census, cohort) if cohort.spec.volumes else 0 for cohort in cohorts]):
        columns[DISKS] = disks
    for name, resource in IN_USE.items():
        if any(resource in amounts for amounts in census.overuse.values()):
            columns[name] = [_in_use(census, cohort, resource) for cohort in cohorts]
    return list(columns), np.array(list(columns.values()), float).T.copy()


def _disks(census: Census, cohort: Cohort) -> int:
    """A claim counts unless its volume is known to need no attaching."""
    claims = (census.claims.get(key) for key in cohort.claims)
    volumes = (census.volumes.get(claim.spec.volume_name) if claim else None for claim in claims)
    inline = sum(bool(volume.ephemeral or volume.inline_disk) for volume in cohort.spec.volumes)
    return inline + sum(not volume or volume.spec.attaches for volume in volumes)


def _in_use(census: Census, cohort: Cohort, resource: str) -> int:
    """Nothing for a pod that waits, since the scheduler will place it by its requests alone."""
    if cohort.waits:
        return 0
    used = census.overuse.get(census.workloads[cohort], {}) if cohort in census.workloads else {}
    return max(cohort.requests.get(resource, 0), used.get(resource, 0))


def sizes(names: list[str], nodes: list[Node], held: Floats) -> Floats:
    """By measure and slot, as is what the pods have `held`."""
    allocatable, result = [quantities.amounts(node.status.allocatable) for node in nodes], np.zeros_like(held)
    for row, name in enumerate(names):
        if name == DISKS:
            result[row, : len(nodes)] = _disk_limits(nodes, held[row].tolist())
        else:
            resource = IN_USE.get(name, name)
            result[row, : len(nodes)] = [amounts.get(resource, 0) for amounts in allocatable]
    return result


def _disk_limits(nodes: list[Node], attached: list[float]) -> list[float]:
    """Where a node states no limit, it is trusted with as many disks as any machine of its type has now."""
    seen: defaultdict[str, float] = defaultdict(float)
    for node, count in zip(nodes, attached, strict=False):
        seen[node.label(INSTANCE_TYPE)] = max(seen[node.label(INSTANCE_TYPE)], count)
    return [_stated_disks(node) or max(seen[node.label(INSTANCE_TYPE)], _sure_disks(node)) for node in nodes]


def _stated_disks(node: Node) -> int:
    stated = (amount for name, amount in node.status.allocatable.items() if name.startswith("attachable-volumes"))
    return min(filter(None, (int(quantities.parse(amount)) for amount in stated)), default=0)


def _sure_disks(node: Node) -> float:
    if node.label(INSTANCE_TYPE).lower().startswith("standard_"):
        return min(_SURE_DISKS, _AZURE_DISKS_PER_CORE * round(Machine.of(node).size.cores))
    return _SURE_DISKS
