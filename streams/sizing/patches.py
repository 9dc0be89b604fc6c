"""The two patches, worked out together so that they do not both spend the same slack.

The replicas patch sets the count. The requests patch then gives each of those pods its share of the demand.
Neither leaves less capacity than there is today or than is needed, whether it is applied alone or with the other.
"""

import math
from typing import Any, NamedTuple

from streams.cluster import quantities
from streams.cluster.quantities import Amounts
from streams.events.sizing import UNPATCHABLE_KINDS
from streams.sizing import requests as sizing
from streams.sizing.caps import Capped, Requests
from streams.sizing.cases import Case
from streams.sizing.counts import CLAIM, STATEFUL, Count, whole
from streams.sizing.estimates import rounded
from streams.sizing.evidence import Evidence
from streams.sizing.requests import Sizes
from streams.sizing.rules import HEADROOM
from streams.sizing.subjects import Member, Subject
from streams.units import GIB

# A smaller cut is not worth a restart.
_LEAST_CUT = 0.1
# Nor is a smaller raise, while the request is within its bounds. That for memory is one step of rounding.
_LEAST_RAISE = {"cpu": 0.1, "memory": 0.065}
# A lower memory limit saves nothing and can kill, so none is cut below this many times the peak.
_CUT_LIMIT_MARGIN = 2
# An HPA on an external metric may be following `live_target`, whose margin would then pass for slack again and again.
_LEAST_FOLLOWED_CUT = 0.4
# Below this a pod's memory costs more than its CPU, so that smaller pods, of which more then run, cost more.
_LEAST_FOLLOWED_MILLICORES_PER_BYTE = 125 / GIB
# Smaller pods are made larger before there are more of them, since each one brings all of its memory.
_SMALL_POD_MILLICORES = 250


class Patches(NamedTuple):
    replicas: int | None
    """The count once both are applied."""
    enlarged: bool
    """Whether larger pods take the place of more pods."""
    requests: Requests
    """Of the containers that change."""
    for_replicas: dict[str, Any] | None
    for_resources: dict[str, Any] | None


def patches(evidence: Evidence, count: Count, sizes: Sizes, upstream: bool) -> Patches:
    subject, plan = evidence.case.subject, _plan(evidence, count, sizes, upstream)
    patchable = subject.key.kind not in UNPATCHABLE_KINDS
    members = [m for m in evidence.members if patchable and m.name in sizes.advice and m.listed_in]
    wanted = {m.name: {r: plan.request(m, r) for r in sizes.advice[m.name].target} for m in members}
    capped = Capped(subject, wanted).requests if wanted else {}
    requests = {name: sizing.keep(amounts, sizes.kept[name]) for name, amounts in capped.items()}
    changed = {
        m.name: m.requests | requests[m.name] for m in members if not requests[m.name].items() <= m.requests.items()
    }
    if not upstream and all(_slight_raise(evidence, m, changed[m.name]) for m in members if m.name in changed):
        changed = {}
    replicas = plan.enough_after(changed)
    for_replicas = {"spec": {"replicas": replicas}} if replicas != subject.replicas else None
    enlarged = (replicas or 0) < plan.at_todays_size
    return Patches(replicas, enlarged, changed, for_replicas, _resources_patch(evidence, changed, upstream))


def _plan(evidence: Evidence, count: Count, sizes: Sizes, upstream: bool) -> "_Plan":
    current = evidence.case.subject.replicas or 0
    replicas = at_todays_size = _replicas(evidence, count) or 0
    if replicas > current and count.live_bounds and not (upstream or evidence.pool):
        replicas = min(replicas, max(current, count.live_bounds[0], whole(count.needs["cpu"] / _SMALL_POD_MILLICORES)))
    return _Plan(evidence, count, sizes, replicas, at_todays_size, upstream)


def _replicas(evidence: Evidence, count: Count) -> int | None:
    """A slight change is within the forecast's own wobble, and the load of the last day may well be back."""
    case, current = evidence.case, evidence.case.subject.replicas
    if not (count.target and current) or case.subject.autoscaler:
        return current
    assert count.live_bounds
    least, most = count.live_bounds
    if evidence.pool or not least <= current <= most:
        return count.target
    request, margin = case.requested("cpu"), _cpu_margin(case)
    if count.target > current:
        with_half_the_margin = count.needs["cpu"] / margin * (1 + margin) / 2
        return count.target if with_half_the_margin > current * request else current
    lasting = sum(evidence.facts[member.name].lasting_millicores for member in case.counted)
    fewer = max(count.target, whole(lasting * margin / request))
    return fewer if fewer < (1 - _LEAST_CUT) * current else current


class _Plan(NamedTuple):
    """The requests that go with a count."""

    evidence: Evidence
    counts: Count
    sizes: Sizes
    replicas: int
    """This and the next are 0 where there is no count."""
    at_todays_size: int
    """The count if no request changed."""
    upstream: bool

    def enough_after(self, changed: Requests) -> int | None:
        """A cap or a hold can leave each pod with less than the count assumes."""
        case, replicas, bounds = self.evidence.case, self.replicas, self.counts.live_bounds
        if not (replicas and bounds and case.subject.replicas) or case.subject.autoscaler:
            return case.subject.replicas
        for resource in self.counts.needs:
            after = sum(changed.get(m.name, m.requests)[resource] for m in case.counted_for(resource))
            if after:
                most = bounds[1] if resource == "cpu" else case.subject.replicas
                replicas = max(replicas, min(whole(self._relied_on(resource) / after), most))
        return replicas

    def _relied_on(self, resource: str) -> float:
        """What the requests of all pods must add up to. Any less, and the count would rise."""
        case = self.evidence.case
        pods = self.at_todays_size if resource == "cpu" else self._holders
        return min(self.counts.needs[resource], pods * case.requested(resource))

    @property
    def _holders(self) -> int:
        """Of the memory. More pods do not make each one smaller."""
        return min(self.replicas, self.evidence.case.subject.replicas or 0)

    def request(self, member: Member, resource: str) -> int:
        evidence, target = self.evidence, self.sizes.advice[member.name].target[resource]
        current = member.requests.get(resource, 0)
        # The target falls back a week after an OOM kill, but what killed once in the history often does so again.
        no_cut = evidence.trouble or (resource == "memory" and member.kills and not self.upstream)
        if current and (sizing.held_by_hpa(evidence, member, resource, target) or (no_cut and target < current)):
            return current
        share = self._share(member, resource, target)
        if not self.upstream:
            least = self._least_cpu(member) if resource == "cpu" else self._least_memory(member)
            share = max(share, min(least, current))
        amount = next((known for known in (target, current) if math.isclose(known, share)), rounded(resource, share))
        slight = not self.upstream and amount >= (1 - _least_cut(evidence.case, resource)) * current
        return current if share <= current + 1e-6 and (slight or amount > current) else amount

    def _share(self, member: Member, resource: str, target: int) -> float:
        """The target, which assumes today's count, at the new one."""
        subject, current = self.evidence.case.subject, member.requests.get(resource, 0)
        if not (self.replicas and subject.replicas) or subject.autoscaler:
            return target
        spread = target * subject.replicas / self.replicas
        if not current:
            share = max(target, spread)
        elif resource == "cpu":
            share = max(spread, min(target, current))
        else:  # more pods do not make each one smaller, and fewer may or may not make it larger
            share = max(target, min(spread, current))
        return max(share, target * self._stretch(member, resource))

    def _stretch(self, member: Member, resource: str) -> float:
        """What the count relies on each pod to request, over the pod's targets."""
        counted, advice = self.evidence.case.counted_for(resource), self.sizes.advice
        if resource not in self.counts.needs or all(each.name != member.name for each in counted):
            return 0
        pods = self.replicas if resource == "cpu" else self._holders
        targets = (each.requests | (advice[each.name].target if each.name in advice else {}) for each in counted)
        return self._relied_on(resource) / pods / sum(each[resource] for each in targets)

    def _least_cpu(self, member: Member) -> float:
        """A cut below the last day's load would be undone when that comes back.

        Where the count answers a peak, a cut below that peak only brings more pods, each with all of its memory.
        """
        case, count, cpu = self.evidence.case, self.counts, self.evidence.cpu[member.name]
        subject, margin = case.subject, _cpu_margin(case)
        fixed = not count.needs or count.capped_by in (STATEFUL, CLAIM)
        if fixed or not (self.replicas and subject.replicas) or (subject.autoscaler and not _followed(subject)):
            return cpu.lasting * margin
        if count.passing:
            return math.inf
        if subject.autoscaler:
            worth = member.requests.get("memory", 0) * _LEAST_FOLLOWED_MILLICORES_PER_BYTE
            return max(cpu.peak * margin, cpu.lasting * margin, worth)
        return cpu.highest * margin * subject.replicas / self.replicas

    def _least_memory(self, member: Member) -> float:
        """The limit follows the request."""
        limit, peak = member.limits.get("memory"), self.evidence.facts[member.name].memory_peak_bytes
        return peak * _CUT_LIMIT_MARGIN * member.requests.get("memory", limit) / limit if limit else 0


def _cpu_margin(case: Case) -> float:
    return HEADROOM[case.subject.rules.profile].cpu_margin


def _followed(subject: Subject) -> bool:
    return bool(subject.autoscaler and "External" in subject.autoscaler.other_metrics)


def _least_cut(case: Case, resource: str) -> float:
    return _LEAST_FOLLOWED_CUT if resource == "cpu" and _followed(case.subject) else _LEAST_CUT


def _slight_raise(evidence: Evidence, member: Member, requests: Amounts) -> bool:
    estimate, old = evidence.estimates[member.name], member.requests
    changes = {r: new for r, new in requests.items() if new != old.get(r)}
    return not (member.kills and "memory" in changes) and all(
        estimate.lower.get(r, math.inf)
        <= old.get(r, 0)
        < new
        <= min(old[r] * (1 + _LEAST_RAISE[r]), estimate.target[r])
        for r, new in changes.items()
    )


def _resources_patch(evidence: Evidence, changed: Requests, upstream: bool) -> dict[str, Any] | None:
    spec: dict[str, list[dict[str, Any]]] = {}
    for member in evidence.members:
        if member.listed_in and (requests := changed.get(member.name)):
            resources = {"requests": requests, "limits": sizing.limits(evidence, member, requests, upstream)}
            if resources["limits"] == member.limits:
                del resources["limits"]
            texts = {
                kind: {r: quantities.text(r, a) for r, a in sorted(each.items())} for kind, each in resources.items()
            }
            spec.setdefault(member.listed_in, []).append({"name": member.name, "resources": texts})
    patch: dict[str, Any] = {"spec": {"template": {"spec": spec}}}
    if evidence.case.subject.key.kind == "CronJob":
        patch = {"spec": {"jobTemplate": patch}}
    return patch if spec else None
