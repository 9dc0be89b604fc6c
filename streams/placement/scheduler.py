"""One model of kube-scheduler's filters, for drains, scale-ups and savings alike. Scoring is no part of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from streams.cluster.nodes import Node, PersistentVolumeClaim
from streams.placement import measures
from streams.placement.census import Census
from streams.placement.cohorts import Cohort
from streams.placement.crowds import Crowd, Crowds, narrowed
from streams.placement.nodes import CLUSTER, NODE, Floats, Ints, Mask, NodeTable
from streams.placement.platforms import Platforms
from streams.placement.rules import EVERY, Apart, Rule, Slots, Spread, Tally, Together

# GKE's profile changes only the scoring.
_KNOWN_SCHEDULERS = ("", "default-scheduler", "gke.io/default-scheduler", "gke.io/optimize-utilization-scheduler")


class Scheduler:
    """Pods on the slots of a `NodeTable`. Any change can be undone."""

    def __init__(self, census: Census, nodes: list[Node], existing: int, spare: int) -> None:
        """The first `existing` nodes are the census's hosts, and the rest templates."""
        self.table = NodeTable(nodes, spare)
        self.index = {node.metadata.name: slot for slot, node in enumerate(nodes[:existing])}
        self.present = np.arange(self.table.slots) < existing
        self.where: defaultdict[Cohort, list[int]] = defaultdict(list)
        """The slot of each of a cohort's pods."""
        for tenant in census.tenants:
            self.where[tenant.cohort].append(self.index[tenant.node])
        cohorts = list(dict.fromkeys([*self.where, *(tenant.cohort for tenant in census.waiting), *census.daemons]))
        self.crowds = Crowds(cohorts, census.namespaces)
        self._census = census
        self._platforms = Platforms(census, self.table)
        self.resources, requests = measures.requests(census, cohorts)
        self.requests: dict[Cohort, Floats] = dict(zip(cohorts, requests, strict=True))
        self.least = dict(zip(cohorts, np.where(requests > 0, requests, -np.inf)[:, :, None], strict=True))
        """The free room that a pod needs. What it does not ask for cannot be short, even on an overcommitted node."""
        slots = np.array([slot for slots in self.where.values() for slot in slots], np.intp)
        each = np.repeat(requests[: len(self.where)], [len(slots) for slots in self.where.values()], axis=0)
        held = np.array([np.bincount(slots, amounts, self.table.slots) for amounts in each.T], float)
        self.size = measures.sizes(self.resources, nodes, held)
        """Allocatable, by resource and slot. Floats hold these whole numbers exactly, and never overflow."""
        self.free: Floats = self.size - held
        self.next_slot = len(nodes)
        self._eligible: dict[Cohort, Mask] = {}
        self._rules: dict[Cohort, list[Rule]] = {}
        self._tallies: dict[tuple[Crowd, str, int], Tally] = {}
        self._domains: dict[tuple[str, int], Ints] = {}
        self._counted_in: defaultdict[Cohort, list[Tally]] = defaultdict(list)
        self._journal: list[tuple[Cohort | None, int, int]] = []

    def add(self, cohort: Cohort, slot: int) -> None:
        self._journal.append((cohort, slot, 1))
        self._count(cohort, slot, 1)

    def remove(self, cohort: Cohort, slot: int) -> None:
        self._journal.append((cohort, slot, -1))
        self._count(cohort, slot, -1)

    def _count(self, cohort: Cohort, slot: int, change: int) -> None:
        if change > 0:
            self.free[:, slot] -= self.requests[cohort]
            self.where[cohort].append(slot)
        else:
            self.free[:, slot] += self.requests[cohort]
            self.where[cohort].remove(slot)
        for tally in self._counted_in.get(cohort, ()):
            tally.count(slot, change)

    def open(self, template: int) -> int:
        """Starts an empty node, and returns its slot."""
        slot, self.next_slot = self.next_slot, self.next_slot + 1
        self.table.copy(template, slot)
        self.size[:, slot] = self.free[:, slot] = self.size[:, template]
        self.present[slot], self._domains = True, {}
        self._journal.append((None, slot, 0))
        return slot

    def mark(self) -> int:
        return len(self._journal)

    def undo(self, mark: int) -> None:
        while len(self._journal) > mark:
            cohort, slot, change = self._journal.pop()
            if cohort:
                self._count(cohort, slot, -change)
            else:
                self.present[slot], self.next_slot, self._domains = False, slot, {}

    def roomy(self, cohort: Cohort, free: Floats | None = None) -> Mask:
        """`free` is by resource and node, and by default that of every slot."""
        result: Mask = ((self.free if free is None else free) >= self.least[cohort]).all(axis=0)
        return result

    def allowed(self, cohort: Cohort, slots: Slots = EVERY) -> Mask:
        """Whether nodes pass every filter but room."""
        mask: Mask = self.eligible(cohort)[slots] & self.present[slots]
        for rule in self.rules(cohort):
            mask &= rule.passes(slots)
        return mask

    def fitting(self, cohort: Cohort) -> Mask:
        """The nodes that the scheduler would accept."""
        return self.allowed(cohort) & self.roomy(cohort)

    def accepts(self, cohort: Cohort, slot: int) -> bool:
        """`fitting`, for one node."""
        return bool(self.roomy(cohort, self.free[:, slot, None])[0] and self.allowed(cohort, slot))

    def obstacle(self, cohort: Cohort, among: Mask) -> str | None:
        """The filter that turns down the last of these nodes: where the pod belongs, then room, then the rest."""
        if unmodelled := self.unmodelled(cohort):
            return unmodelled
        if not among.any():
            return "no-room"
        left, fixed = among.copy(), self._fixed(cohort)
        ruled = [(rule.name, rule.passes()) for rule in self.rules(cohort)]
        rooms = list(zip(self.resources, self.free >= self.least[cohort], strict=True))
        asked = [("no-room", mask) for name, mask in rooms if name not in measures.OWN]
        for name, mask in [*fixed[:2], *asked, *fixed[2:], *ruled, *rooms]:
            left &= mask
            if not left.any():
                return name
        return None

    def eligible(self, cohort: Cohort) -> Mask:
        """The slots that pass the filters which no pod's coming or going changes."""
        if cohort not in self._eligible:
            table = self.table
            unknown = self.unmodelled(cohort)
            self._eligible[cohort] = table.mask("nowhere", lambda: ~table.all(())) if unknown else self.likely(cohort)
        return self._eligible[cohort]

    def likely(self, cohort: Cohort) -> Mask:
        """`eligible`, but for the constraints that cannot be judged."""
        return self.table.joined([mask for _, mask in self._fixed(cohort)])

    def rules(self, cohort: Cohort) -> list[Rule]:
        if cohort not in self._rules:
            self._rules[cohort] = [*self._apart(cohort), *self._together(cohort), *self._spread(cohort)]
        return self._rules[cohort]

    def _claims(self, cohort: Cohort) -> list[PersistentVolumeClaim]:
        return [claim for key in cohort.claims if (claim := self._census.claims.get(key))]

    def _fixed(self, cohort: Cohort) -> list[tuple[str, Mask]]:
        table, spec = self.table, cohort.spec
        volumes = [self._census.volumes.get(claim.spec.volume_name) for claim in self._claims(cohort)]
        selected, reaching = table.selected(spec), table.reaching([volume for volume in volumes if volume])
        # A pod that selects only unproven nodes has asked for them.
        proven = [each for each in self._platforms.proven(cohort) if (selected & reaching & each[1]).any()]
        return [
            ("node-affinity", selected),
            ("volume-zone", reaching),
            ("cordon", table.uncordoned(spec.tolerations)),
            ("taint", table.tolerated(spec.tolerations)),
            *proven,
        ]

    def unmodelled(self, cohort: Cohort) -> str | None:
        """A constraint that cannot be judged from the objects at hand. It turns down every node."""
        spec, claims = cohort.spec, self._claims(cohort)
        bound = [claim.spec.volume_name for claim in claims if not claim.metadata.deletion_timestamp]
        causes = {
            "other-scheduler": spec.scheduler_name not in _KNOWN_SCHEDULERS,
            "resource-claim": spec.resource_claims,
            "inline-volume": any(volume.ephemeral or volume.inline_disk for volume in spec.volumes),
            "unbound-claim": not all(bound),
            "unknown-volume": len(bound) < len(cohort.claims) or any(n not in self._census.volumes for n in bound),
            "shared-volume": any(c.spec.access_modes == ("ReadWriteOnce",) and self._users[c.key] > 1 for c in claims),
        }
        return next((name for name, applies in causes.items() if applies), None)

    @cached_property
    def _users(self) -> Counter[tuple[str, str]]:
        """How many pods name each claim. The scheduler would part them, and then one could not attach its disk."""
        pods = self._census.tenants + self._census.waiting
        return Counter(claim for pod in pods if pod.cohort.state != "terminating" for claim in pod.cohort.claims)

    def _apart(self, cohort: Cohort) -> Iterator[Rule]:
        if cohort.ports:
            yield Apart("host-port", self._tally(self.crowds.port_rivals(cohort), NODE))
        for claim in self._claims(cohort):
            if "ReadWriteOncePod" in claim.spec.access_modes:
                yield Apart("volume-in-use", self._tally(frozenset(self.crowds.claimants[claim.key]), CLUSTER))
        for key, crowd in self.crowds.rivals(cohort):
            yield Apart("anti-affinity", self._tally(crowd, key))

    def _together(self, cohort: Cohort) -> Iterator[Rule]:
        affinity = cohort.spec.affinity and cohort.spec.affinity.pod_affinity
        if affinity and affinity.required:
            crowds = [self.crowds.of_term(cohort, term, in_doubt=False) for term in affinity.required]
            crowd = frozenset.intersection(*crowds)
            tallies = [self._tally(crowd, term.topology_key) for term in affinity.required]
            yield from (Together(tally, tallies if cohort in crowd else []) for tally in tallies)

    def _spread(self, cohort: Cohort) -> Iterator[Rule]:
        table, spec = self.table, cohort.spec
        constraints = [each for each in spec.topology_spread_constraints if each.when_unsatisfiable != "ScheduleAnyway"]
        keys = [constraint.topology_key for constraint in constraints]
        for constraint in constraints:
            masks = [table.mask(("labelled", keys), lambda: table.all(table.domains(key) > 0 for key in keys))]
            masks += [table.selected(spec)] if constraint.node_affinity_policy != "Ignore" else []
            masks += [table.tolerated(spec.tolerations)] if constraint.node_taints_policy == "Honor" else []
            counted = table.joined(masks)
            selector = constraint.label_selector
            selector = selector and narrowed(selector, cohort.labels, constraint.match_label_keys)
            matched = self.crowds.selected([cohort.namespace], selector)
            counts = selector and (selector.match_labels or selector.match_expressions)
            crowd = frozenset(each for each in matched if counts and each.state != "terminating")
            tally = self._tally(crowd, constraint.topology_key, counted)
            existing = partial(self._existing_domains, constraint.topology_key, counted)
            yield Spread(tally, existing, constraint.max_skew - (cohort in matched), constraint.min_domains)

    def _existing_domains(self, key: str, counted: Mask) -> Ints:
        if (key, id(counted)) not in self._domains:
            self._domains[key, id(counted)] = np.flatnonzero(
                np.bincount(self.table.domains(key)[counted & self.present])
            )
        return self._domains[key, id(counted)]

    def _tally(self, crowd: Crowd, key: str, counted: Mask | None = None) -> Tally:
        if (crowd, key, id(counted)) not in self._tallies:
            domains = self.table.domains(key)
            counts = np.zeros(domains.max(initial=0) + 1, np.intp)
            tally = self._tallies[crowd, key, id(counted)] = Tally(crowd, key, domains, counted, counts)
            for cohort in crowd:
                self._counted_in[cohort].append(tally)
                for slot in self.where.get(cohort, ()):
                    tally.count(slot, 1)
        return self._tallies[crowd, key, id(counted)]
