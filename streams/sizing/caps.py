"""The bounds on requests, in the order that admission applies them, and the limits that go with new requests."""

import math

from streams.cluster import quantities
from streams.cluster.controllers import Limit
from streams.cluster.quantities import Amounts
from streams.sizing.subjects import RESOURCES, Member, Subject, sized
from streams.units import MIB

Requests = dict[str, Amounts]
"""By container."""
_GRAIN = {"cpu": 1, "memory": MIB}


def controlled(member: Member) -> tuple[str, ...]:
    """The resources that a VPA policy leaves open to advice."""
    policy = member.policy
    if not policy or (policy.mode != "Off" and policy.controlled_resources is None):
        return RESOURCES
    return () if policy.mode == "Off" else tuple(r for r in RESOURCES if r in (policy.controlled_resources or ()))


class Capped:
    """Requests within every bound. What `wanted` leaves out stays as it is, and still takes its room."""

    def __init__(self, subject: Subject, wanted: Requests) -> None:
        self.requests = {name: dict(amounts) for name, amounts in wanted.items()}
        self.causes: dict[str, dict[str, str]] = {name: {} for name in wanted}
        """By container and resource, the last bound that changed the request."""
        self._subject = subject
        self._members = [member for member in subject.members if member.name in wanted]
        self._by_policy()
        if subject.limit_ranges:
            self._by_limit_ranges()
            self._by_policy()
        for member in self._members:
            if member.policy and member.policy.controlled_values == "RequestsOnly":
                self._clamp(member, {}, member.limits, "limit")
        if shared := subject.spec.resources:
            for resource, most in sized(shared.limits | shared.requests).items():
                self._share(resource, most, "pod-level resources")
        if subject.rooms:
            self._by_node()

    def _clamp(self, member: Member, least: Amounts, most: Amounts, cause: str) -> None:
        requests = self.requests[member.name]
        for resource, old in requests.items():
            if (new := min(max(old, least.get(resource, 0)), most.get(resource, math.inf))) != old:
                requests[resource], self.causes[member.name][resource] = int(new), cause

    def _by_policy(self) -> None:
        rules = self._subject.rules
        least = sized({"cpu": rules.min_cpu or 0, "memory": rules.min_memory or 0})
        most = sized({"cpu": rules.max_cpu or 0, "memory": rules.max_memory or 0})
        for member in self._members:
            if least:
                self._clamp(member, least, {}, "configured minimum")
            if member.policy:
                self._clamp(member, sized(member.policy.min_allowed), {}, "VPA minAllowed")
                self._clamp(member, {}, sized(member.policy.max_allowed), "VPA maxAllowed")
            if most:
                self._clamp(member, {}, most, "configured maximum")

    def _by_limit_ranges(self) -> None:
        subject = self._subject
        for limit in _ranges(subject, "Pod"):
            for resource, least in sized(limit.min).items():
                self._scale(resource, least, "LimitRange (pod)", grow=True)
            for resource, most in sized(limit.max).items():
                self._scale(resource, most, "LimitRange (pod)", grow=False)
        for limit in _ranges(subject, "Container"):
            for member in self._members:
                tops = {r: max(int(most / _ratio(subject, member, r)), 1) for r, most in sized(limit.max).items()}
                self._clamp(member, {}, tops, "LimitRange")
                self._clamp(member, sized(limit.min), {}, "LimitRange")

    def _by_node(self) -> None:
        overhead = sized(self._subject.spec.overhead)
        totals = [
            overhead.get(r, 0)
            + sum((m.requests | self.requests.get(m.name, {})).get(r, 0) for m in self._subject.members)
            for r in RESOURCES
        ]

        def fit(room: tuple[int, int]) -> tuple[float, float]:
            """Too little memory kills, where too little CPU only slows."""
            return min(room[1] / max(totals[1], 1), 1), min(room[0] / max(totals[0], 1), 1)

        for resource, room in zip(RESOURCES, max(self._subject.rooms, key=fit), strict=True):
            self._share(resource, room - overhead.get(resource, 0), "largest node")

    def _share(self, resource: str, room: int, cause: str) -> None:
        """Cuts the largest requests to one level until the pod fits, so that no small container starves."""
        advised = [member for member in self._members if resource in self.requests[member.name]]
        room -= sum(member.requests.get(resource, 0) for member in self._subject.members if member not in advised)
        amounts, grain = sorted(self.requests[member.name][resource] for member in advised), _GRAIN[resource]
        for place, amount in enumerate(amounts if room > 0 else ()):
            level = (room - sum(amounts[:place])) // (len(amounts) - place)
            if amount > level:
                for member in advised:
                    if self.requests[member.name][resource] > level:
                        self._clamp(member, {}, {resource: max(level // grain, 1) * grain}, cause)
                return

    def _scale(self, resource: str, bound: int, cause: str, grow: bool) -> None:
        """Scales the advised containers by one factor, until requests reach the bound or limits fit under it."""
        of_limits = not grow
        advised = [member for member in self._members if resource in self.requests[member.name]]
        total = rest = 0.0
        for member in self._subject.members:
            follows = member in advised and not (of_limits and _keeps_limits(member) and resource in member.limits)
            if follows:
                total += self.requests[member.name][resource] * (
                    _ratio(self._subject, member, resource) if of_limits else 1
                )
            else:
                rest += (member.requests | (member.limits if of_limits else {})).get(resource, 0)
        if total and bound > rest and (total + rest < bound if grow else total + rest > bound):
            for member in advised:
                grains = self.requests[member.name][resource] * (bound - rest) / total / _GRAIN[resource]
                new = {resource: max(math.ceil(grains) if grow else math.floor(grains), 1) * _GRAIN[resource]}
                self._clamp(member, new, new, cause)


def new_limits(subject: Subject, member: Member, requests: Amounts, least: Amounts) -> Amounts:
    """In proportion to the requests, or if `least` is given, whole and not lowered below that.

    A limit that is unset stays so.
    """
    if _keeps_limits(member):
        return _limits(subject, member)
    limits = _limits(subject, member)
    for resource in limits.keys() & requests.keys():
        old, request = limits[resource], requests[resource]
        new = old * request // member.requests.get(resource, old)
        if least and new != old:
            new = max(new - new % _GRAIN[resource], min(old, least[resource]))
        for limit in _ranges(subject, "Container"):
            if ratio := limit.max_limit_request_ratio.get(resource):
                new = min(new, int(request * quantities.parse(ratio)))
        limits[resource] = max(new, request)
    return limits


def _keeps_limits(member: Member) -> bool:
    return bool(member.policy and member.policy.controlled_values == "RequestsOnly")


def _ranges(subject: Subject, kind: str) -> list[Limit]:
    return [limit for limit in subject.limit_ranges if limit.type == kind]


def _limits(subject: Subject, member: Member) -> Amounts:
    defaults = {
        name: amount for limit in _ranges(subject, "Container") for name, amount in sized(limit.default).items()
    }
    return defaults | member.limits


def _ratio(subject: Subject, member: Member, resource: str) -> float:
    """Of the limit to the request, where the one follows the other."""
    limit = _limits(subject, member).get(resource)
    return max(limit / member.requests.get(resource, limit), 1) if limit and not _keeps_limits(member) else 1
