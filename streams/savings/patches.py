"""A census as it would be once the sizing patches were applied."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import msgspec

from streams.cluster.pods import PodSpec
from streams.cluster.quantities import Amounts
from streams.cluster.snapshot import Snapshot, WorkloadKey
from streams.events.sizing import Replicas, Resources
from streams.placement.census import Census
from streams.placement.cohorts import Cohort, Tenant
from streams.prices.machines import BASE_RATES, Size
from streams.view import Sections


@dataclass
class Patch:
    """Both of a workload's patches."""

    requests: dict[str, Amounts] = field(default_factory=dict)
    """By container, those that change."""
    replicas: int | None = None
    leaving: frozenset[str] = frozenset()
    """The pods that a lower count removes."""
    copies: dict[str, int] = field(default_factory=dict)
    """How many more like each pod a higher count adds."""
    freed: float = 0
    """The worth of the requests that it gives up, at generic rates. It is no saving until a node goes."""

    def resized(self, spec: PodSpec) -> Amounts:
        containers = spec.containers + spec.init_containers
        return spec.effective_requests(
            {c.name: c.resources.requested | self.requests.get(c.name, {}) for c in containers}
        )


def worth(requests: Amounts) -> float:
    return BASE_RATES.price(Size.of(requests))


def read(sections: Sections, snapshot: Snapshot) -> dict[WorkloadKey, Patch]:
    patches: defaultdict[WorkloadKey, Patch] = defaultdict(Patch)
    for message in (*sections.get("resources", {}).values(), *sections.get("replicas", {}).values()):
        if not isinstance(message, Resources | Replicas) or not message.patch:
            continue
        patch = patches[WorkloadKey(message.workload.namespace, message.workload.kind, message.workload.name)]
        if isinstance(message, Replicas):
            patch.replicas = message.patch["spec"]["replicas"]
            continue
        for container in message.containers:
            if new := container.patched:
                amounts = {"cpu": new.cpu_millicores, "memory": new.memory_bytes}
                patch.requests[container.name] = {name: size for name, size in amounts.items() if size is not None}
    running = {
        key: pods for key in sorted(patches) if key in snapshot.workloads and (pods := snapshot.workloads[key].pods)
    }
    for key, pods in running.items():
        patch, names = patches[key], [pod.metadata.name for pod in pods]
        count = len(pods) if patch.replicas is None else patch.replicas
        each, more = divmod(max(count - len(pods), 0), len(pods))
        patch.leaving = frozenset(names[count:])
        patch.copies = {name: each + (place < more) for place, name in enumerate(names)} if each or more else {}
        spec = pods[0].spec
        patch.freed = len(pods) * worth(spec.effective_requests()) - count * worth(patch.resized(spec))
    return {key: patches[key] for key in running}


def _still_used(used: Amounts, patch: Patch | None) -> Amounts:
    """A new count is chosen so that the CPU requests cover the load."""
    return {name: amount for name, amount in used.items() if name != "cpu" or not patch or patch.replicas is None}


def applied(census: Census, patches: dict[WorkloadKey, Patch]) -> tuple[Census, list[Tenant]]:
    """Pods are resized where they stand, even if that overfills a node. The new replicas come apart."""
    keys = {c: WorkloadKey(c.namespace, *c.controller) for c in census.daemons if c.controller} | census.workloads
    patch_of = {cohort: patches[key] for cohort, key in keys.items() if key in patches}
    new = {c: replace(c, requests=patch.resized(c.spec)) for c, patch in patch_of.items() if patch.requests}
    workloads = census.workloads | {new[cohort]: keys[cohort] for cohort in new}
    blanks: dict[Cohort, Cohort] = {}
    added: list[Tenant] = []

    def patched(pods: list[Tenant]) -> list[Tenant]:
        kept = []
        for pod in pods:
            patch, cohort = patch_of.get(pod.cohort), new.get(pod.cohort, pod.cohort)
            if not patch or pod.name not in patch.leaving:
                kept.append(pod._replace(cohort=cohort))
            if patch and (copies := patch.copies.get(pod.name)):
                if cohort not in blanks:  # a new replica gets volumes of its own
                    blanks[cohort] = replace(
                        cohort, spec=msgspec.structs.replace(cohort.spec, volumes=()), state="ready"
                    )
                    workloads[blanks[cohort]] = keys[pod.cohort]
                added.extend(Tenant(f"{pod.name}+{number}", "", blanks[cohort], 0) for number in range(copies))
        return kept

    return replace(
        census,
        tenants=patched(census.tenants),
        waiting=patched(census.waiting),
        workloads=workloads,
        overuse={key: _still_used(used, patches.get(key)) for key, used in census.overuse.items()},
        holds={new.get(cohort, cohort): hold for cohort, hold in census.holds.items()},
        young={pod._replace(cohort=new.get(pod.cohort, pod.cohort)) for pod in census.young},
        daemons=[new.get(cohort, cohort) for cohort in census.daemons],
    ), added
