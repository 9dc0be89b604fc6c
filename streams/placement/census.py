"""All that plans depend on, and nothing else: where two censuses are equal, so are their plans."""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from streams.cluster.controllers import Namespace, PodDisruptionBudget
from streams.cluster.nodes import Node, PersistentVolume, PersistentVolumeClaim
from streams.cluster.pods import Pod
from streams.cluster.quantities import Amounts
from streams.cluster.snapshot import Snapshot, WorkloadKey
from streams.placement import holds, usage
from streams.placement.cohorts import Cohort, Roll, Tenant
from streams.placement.holds import Hold
from streams.placement.hosts import Host
from streams.placement.peaks import Peaks
from streams.units import HOUR, MINUTE
from streams.view import View

STARTUP_SECONDS = 15 * MINUTE
# Rollouts and quotas keep a few pods missing in any cluster. More than this share have not been reported.
_MISSING_SHARE = 0.1
_COUNTED_KINDS = ("Deployment", "ReplicaSet", "ReplicationController", "Rollout", "StatefulSet")


@dataclass(frozen=True)
class Census:
    hosts: list[Host]
    tenants: list[Tenant]
    """Pods that hold room on a known node."""
    waiting: list[Tenant]
    """Pods that have no node yet, or name one that is not known."""
    workloads: dict[Cohort, WorkloadKey]
    """Of each cohort with a controller."""
    holds: dict[Cohort, Hold]
    ignored: set[Cohort]
    young: set[Tenant]
    """Those still under a hold that ends with age."""
    immature: set[Tenant]
    """Those under the descheduler's `minPodAge`."""
    daemons: list[Cohort]
    """One for each DaemonSet."""
    budgets: list[PodDisruptionBudget]
    claims: dict[tuple[str, str], PersistentVolumeClaim]
    volumes: dict[str, PersistentVolume]
    namespaces: dict[str, dict[str, str]]
    """Their labels."""
    overuse: dict[WorkloadKey, Amounts]
    """What a pod of each workload uses, where that is more than it requests."""
    reported: bool
    """Whether any pod has ever been seen on a node. Without one, the nodes only look idle."""
    unseen: bool
    """Whether many of the pods that controllers want have not been reported."""
    swings: dict[WorkloadKey, bytes]
    """Of autoscaled workloads below their recent peak, as `Peaks.swings` gives them."""
    newcomers: set[str]
    """The nodes that were added lately, while the cluster was being watched, even if they have gone again."""

    def workload(self, tenant: Tenant) -> WorkloadKey:
        return self.workloads.get(tenant.cohort) or WorkloadKey(tenant.cohort.namespace, "Pod", tenant.name)

    def hold(self, tenant: Tenant) -> Hold | None:
        hold = self.holds.get(tenant.cohort)
        return hold if hold and (hold.seconds == math.inf or tenant in self.young) else None


class Registrar:
    """Takes a cluster's census. The answer is the very object given last time if nothing in it has changed."""

    def __init__(self, peak_hours: int, least_age_seconds: float = 0) -> None:
        self._peak_hours, self._peaks = peak_hours, Peaks(peak_hours)
        self._least_age_seconds = least_age_seconds
        self._roll, self._usage = Roll(), usage.Usage()
        self._used: dict[WorkloadKey, Amounts] = {}
        self._known_hosts: dict[int, tuple[Node, Host]] = {}
        """By the identity of the node."""
        self._last: tuple[int, float, Census] | None = None
        self._ages_at = math.inf

    def follow(self, snapshot: Snapshot) -> None:
        """Makes the next census cheaper."""
        self._roll.follow(snapshot)

    def census(self, view: View, among: set[str] | None = None) -> Census:
        """`among` leaves out the pods of other nodes, and must follow from the snapshot."""
        if (used := self._usage.per_pod(view.history)) is not self._used:
            self._used, self._ages_at = used, 0
        if self._last and self._last[:2] == (view.snapshot.serial, view.since) and view.now < self._ages_at:
            return self._last[2]
        self._ages_at = math.inf
        census = self._take(view, among)
        census = self._last[2] if self._last and self._last[2] == census else census
        self._last = view.snapshot.serial, view.since, census
        return census

    def _before(self, deadline: float, now: float) -> bool:
        if now < deadline:
            self._ages_at = min(self._ages_at, deadline)
        return now < deadline

    def _take(self, view: View, among: set[str] | None) -> Census:
        snapshot, known, least = view.snapshot, view.snapshot.nodes, self._least_age_seconds
        self._roll = self._roll if among == self._roll.among else Roll(among)
        self._roll.follow(snapshot)
        everyone = self._roll.tenants()
        cohorts = list(dict.fromkeys([tenant.cohort for tenant in everyone]))
        workloads = {c: snapshot.owner(c.sample) for c in cohorts if c.controller and not c.static}
        budgets = list(snapshot.live(PodDisruptionBudget).values())
        namespaces = {name: each.metadata for (_, name), each in snapshot.live(Namespace).items()}
        ignored = {
            c
            for c in cohorts
            if (c.annotations and c.sample.metadata.ignored)
            or snapshot.ignored(workloads.get(c) or WorkloadKey(c.namespace, "", ""))
        }
        held = {c: hold for c in cohorts if (hold := holds.hold(c, workloads.get(c), c in ignored, snapshot, budgets))}
        ages = {cohort: hold.seconds for cohort, hold in held.items() if hold.seconds < math.inf}
        aging = [tenant for tenant in everyone if tenant.cohort in ages] if ages else []
        lately = self._lately(view.now)
        tenants = [tenant for tenant in everyone if tenant.node in known]
        return Census(
            hosts=self._hosts(view),
            tenants=tenants,
            waiting=[tenant for tenant in everyone if tenant.node not in known and _will_run(tenant.cohort)],
            workloads=workloads,
            holds=held,
            ignored=ignored,
            young={tenant for tenant in aging if self._before(tenant.started + ages[tenant.cohort], view.now)},
            immature={t for t in everyone if self._before(t.started + least, view.now)} if least else set(),
            daemons=self._daemons(snapshot, cohorts),
            budgets=budgets,
            claims=snapshot.live(PersistentVolumeClaim),
            volumes={name: volume for (_, name), volume in snapshot.live(PersistentVolume).items()},
            namespaces={name: metadata.labels for name, metadata in namespaces.items()},
            overuse=self._overuse(workloads),
            reported=bool(tenants) or any(life.object.spec.node_name in known for life in snapshot.lives(Pod)),
            unseen=_unseen(snapshot),
            swings=self._peaks.swings(snapshot, lately),
            newcomers={
                life.object.metadata.name for life in snapshot.lives(Node) if life.start > max(lately, view.since)
            },
        )

    def _overuse(self, workloads: dict[Cohort, WorkloadKey]) -> dict[WorkloadKey, Amounts]:
        found: dict[WorkloadKey, Amounts] = {}
        for cohort, key in workloads.items():
            if key in self._used and (over := usage.beyond(self._used[key], cohort.requests)):
                found[key] = found.get(key, {}) | over
        return found

    def _lately(self, now: float) -> float:
        """The time from which peaks count. It moves once an hour, so that plans are not made anew in between."""
        self._before((now // HOUR + 1) * HOUR, now)
        return (now // HOUR - self._peak_hours) * HOUR if self._peak_hours else math.inf

    def _hosts(self, view: View) -> list[Host]:
        lives, known = [life for life in view.snapshot.lives(Node) if life.alive], self._known_hosts
        watched_from = max(view.since, min((life.start for life in lives), default=0))
        self._known_hosts = {}
        for life in lives:
            node, young = life.object, self._before(life.start + STARTUP_SECONDS, view.now)
            added = young and life.start > watched_from and node.metadata.creation_timestamp is not None
            if not (entry := known.get(id(node))) or (entry[1].young, entry[1].added) != (young, added):
                condition = node.status.condition("Ready")
                ready = condition.status == "True" if condition else bool(node.status.allocatable)
                entry = node, Host(replace(node, status=replace(node.status, conditions=())), ready, young, added)
            self._known_hosts[id(node)] = entry
        return [host for _, host in self._known_hosts.values()]

    def _daemons(self, snapshot: Snapshot, cohorts: list[Cohort]) -> list[Cohort]:
        """A running pod shows what admission adds to the template, such as tolerations and default requests."""
        found = {(c.namespace, c.controller[1]): c for c in cohorts if c.controller and c.daemon}
        for key, life in snapshot.controllers.items():
            if key.kind != "DaemonSet":
                continue
            sample, template = found.pop((key.namespace, key.name), None), life.object.template
            if life.alive and template:
                # The controller overwrites a pod's node affinity, so only the template still has it.
                spec = replace(sample.spec, affinity=template.spec.affinity) if sample else template.spec
                sample = self._roll.of_template(key.namespace, key[1:], template.metadata.labels, spec)
            if life.alive and sample:
                found[key.namespace, key.name] = sample
        return [found[key] for key in sorted(found)]


def _will_run(cohort: Cohort) -> bool:
    return cohort.needs_home and not cohort.spec.scheduling_gates


def _unseen(snapshot: Snapshot) -> bool:
    missing = sum(
        max((workload.controller.spec.replicas or 0) - len(workload.pods), 0)
        for key, workload in snapshot.workloads.items()
        if workload.controller and key.kind in _COUNTED_KINDS
    )
    # These may well be the missing ones, if their ReplicaSet has not been seen.
    missing -= sum(
        len(w.pods) for key, w in snapshot.workloads.items() if key.kind == "ReplicaSet" and not w.controller
    )
    return missing > 0 and missing > _MISSING_SHARE * (missing + sum(len(w.pods) for w in snapshot.workloads.values()))
