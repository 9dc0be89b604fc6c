"""Which cohorts a selector, an affinity term, a host port or a claim concerns."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from streams.cluster.metadata import Requirement, Selector
from streams.cluster.pods import PodTerm
from streams.placement.cohorts import Cohort, encode

Crowd = frozenset[Cohort]
_NAME_LABEL = "kubernetes.io/metadata.name"


def narrowed(selector: Selector, labels: dict[str, str], same: Iterable[str], other: Iterable[str] = ()) -> Selector:
    """With a pod's `matchLabelKeys` and `mismatchLabelKeys`. It does no harm where the API server has merged them."""
    keys = [(key, "In") for key in same] + [(key, "NotIn") for key in other]
    extra = tuple(Requirement(key, operator, (labels[key],)) for key, operator in keys if key in labels)
    return Selector(selector.match_labels, selector.match_expressions + extra) if extra else selector


def anti_affinity(cohort: Cohort) -> tuple[PodTerm, ...]:
    affinity = cohort.spec.affinity
    return affinity.pod_anti_affinity.required if affinity and affinity.pod_anti_affinity else ()


class Crowds:
    def __init__(self, cohorts: Iterable[Cohort], namespaces: dict[str, dict[str, str]]) -> None:
        self._cohorts = list(cohorts)
        self._namespaces = namespaces
        self._in_namespace: defaultdict[str, list[Cohort]] = defaultdict(list)
        self._selections: dict[bytes, Crowd] = {}
        for cohort in self._cohorts:
            self._in_namespace[cohort.namespace].append(cohort)

    @cached_property
    def _labelled(self) -> dict[tuple[str, str, str], list[Cohort]]:
        labelled = defaultdict(list)
        for cohort in self._cohorts:
            for key, value in cohort.labels.items():
                labelled[cohort.namespace, key, value].append(cohort)
        return labelled

    def selected(self, namespaces: list[str], selector: Selector | None) -> Crowd:
        if selector is None:
            return frozenset()
        if (key := encode((namespaces, selector))) not in self._selections:
            likely = (cohort for namespace in namespaces for cohort in self._shortlist(namespace, selector))
            self._selections[key] = frozenset(cohort for cohort in likely if selector.matches(cohort.labels))
        return self._selections[key]

    def _shortlist(self, namespace: str, selector: Selector) -> list[Cohort]:
        lists = [self._labelled.get((namespace, *label), []) for label in selector.match_labels.items()]
        lists += [
            [cohort for value in each.values for cohort in self._labelled.get((namespace, each.key, value), ())]
            for each in selector.match_expressions
            if each.operator == "In"
        ]
        return min(lists, key=len, default=self._in_namespace.get(namespace, []))

    def of_term(self, owner: Cohort, term: PodTerm, in_doubt: bool) -> Crowd:
        """A namespace whose labels would decide, but have not been seen, counts only if `in_doubt`."""
        namespaces, wanted = list(term.namespaces), term.namespace_selector
        if wanted is not None:
            needs_labels = bool({*wanted.match_labels, *(r.key for r in wanted.match_expressions)} - {_NAME_LABEL})
            for name in self._in_namespace:
                labels = self._namespaces.get(name)
                known = labels is not None or not needs_labels
                if wanted.matches({_NAME_LABEL: name} | (labels or {})) if known else in_doubt:
                    namespaces.append(name)
        elif not namespaces:
            namespaces = [owner.namespace]
        selector = term.label_selector
        keys = term.match_label_keys, term.mismatch_label_keys
        return self.selected(namespaces, selector and narrowed(selector, owner.labels, *keys))

    def rivals(self, cohort: Cohort) -> list[tuple[str, Crowd]]:
        """By topology key, those that it avoids and those that avoid it."""
        found: defaultdict[str, set[Cohort]] = defaultdict(set)
        for term in anti_affinity(cohort):
            found[term.topology_key] |= self.of_term(cohort, term, in_doubt=True)
        for key, owners in self._avoided_by.get(cohort, ()):
            found[key].update(owners)
        return [(key, frozenset(found[key])) for key in sorted(found)]

    @cached_property
    def _avoided_by(self) -> dict[Cohort, list[tuple[str, list[Cohort]]]]:
        owners: defaultdict[tuple[str, Crowd], list[Cohort]] = defaultdict(list)
        for cohort in self._cohorts:
            for term in anti_affinity(cohort):
                owners[term.topology_key, self.of_term(cohort, term, in_doubt=True)].append(cohort)
        avoided = defaultdict(list)
        for (key, crowd), cohorts in owners.items():
            for cohort in crowd:
                avoided[cohort].append((key, cohorts))
        return avoided

    def port_rivals(self, cohort: Cohort) -> Crowd:
        return frozenset(
            other
            for number, protocol, address in cohort.ports
            for other, its_address in self._listeners[number, protocol]
            if address == its_address or "0.0.0.0" in (address, its_address)
        )

    @cached_property
    def _listeners(self) -> dict[tuple[int, str], list[tuple[Cohort, str]]]:
        listeners = defaultdict(list)
        for cohort in self._cohorts:
            for number, protocol, address in cohort.ports:
                listeners[number, protocol].append((cohort, address))
        return listeners

    @cached_property
    def claimants(self) -> dict[tuple[str, str], list[Cohort]]:
        claimants = defaultdict(list)
        for cohort in self._cohorts:
            for claim in cohort.claims:
                claimants[claim].append(cohort)
        return claimants
