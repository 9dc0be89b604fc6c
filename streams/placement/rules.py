"""The scheduler's filters that look at other pods. Each reads a running count of some pods in each domain."""

from collections.abc import Callable
from dataclasses import dataclass

from streams.placement.crowds import Crowd
from streams.placement.nodes import NARROW, Ints, Mask

Slots = int | slice | Ints
EVERY = slice(None)


@dataclass(eq=False, slots=True)
class Tally:
    crowd: Crowd
    key: str
    """The topology key."""
    domains: Ints
    """Of each slot."""
    counted: Mask | None
    """The slots whose pods count, if not all."""
    counts: Ints
    """In each domain. That of the nodes without the key stays 0."""

    @property
    def narrow(self) -> bool:
        return self.key in NARROW

    def count(self, slot: int, change: int) -> None:
        if (domain := self.domains[slot]) and (self.counted is None or self.counted[slot]):
            self.counts[domain] += change


@dataclass(slots=True)
class Apart:
    """No pod of the tally may be in the domain."""

    name: str
    tally: Tally

    def passes(self, slots: Slots = EVERY) -> Mask:
        result: Mask = self.tally.counts[self.tally.domains[slots]] == 0
        return result


@dataclass(slots=True)
class Together:
    """A pod of the tally must be in the domain."""

    tally: Tally
    may_lead: list[Tally]
    """If the pod matches its own terms, their tallies: the first of its kind may go anywhere."""
    name: str = "pod-affinity"

    def passes(self, slots: Slots = EVERY) -> Mask:
        leads = self.may_lead and not any(tally.counts.any() for tally in self.may_lead)
        domains = self.tally.domains[slots]
        result: Mask = (domains if leads else self.tally.counts[domains]) > 0
        return result


@dataclass(slots=True)
class Spread:
    """The domain may hold only so many more than the emptiest."""

    tally: Tally
    existing: Callable[[], Ints]
    """The domains that have a node which counts."""
    slack: int
    """The greatest skew, less the pod itself if it counts."""
    min_domains: int
    name: str = "topology-spread"

    def passes(self, slots: Slots = EVERY) -> Mask:
        counts, existing = self.tally.counts, self.existing()
        floor = counts[existing].min() if len(existing) >= max(self.min_domains, 1) else 0
        passes = counts <= floor + self.slack
        passes[0] = False
        result: Mask = passes[self.tally.domains[slots]]
        return result


Rule = Apart | Together | Spread
