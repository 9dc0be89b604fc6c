"""The two patches, worked out together so that they do not both spend the same slack.

The replicas patch sets the advised count. The requests patch then gives each of those pods its share of the demand.
Neither leaves less capacity than there is today or than is needed, whether it is applied alone or with the other.
"""

import math
from typing import Any, NamedTuple

from streams.cluster import quantities
from streams.cluster.quantities import Amounts
from streams.sizing import requests as sizing
from streams.sizing.caps import Capped, Requests
from streams.sizing.cases import Case
from streams.sizing.counts import Count, whole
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
# An HPA on an external metric may be following `live_target`, whose margin would then pass for slack again and again.
_LEAST_FOLLOWED_CUT = 0.4
# Below this a pod's memory costs more than its CPU, so that smaller pods, of which more then run, cost more.
_LEAST_FOLLOWED_MILLICORES_PER_BYTE = 125 / GIB
# The templates of these cannot be changed, or there is none.
_FIXED = ("Job", "Pod", "Pods")


class Patches(NamedTuple):
    replicas: int | None
    """The count once both are applied."""
    requests: Requests
    """Of the containers that change."""
    for_replicas: dict[str, Any] | None
    for_resources: dict[str, Any] | None


def patches(evidence: Evidence, count: Count, sizes: Sizes, upstream: bool) -> Patches:
    case, subject = evidence.case, evidence.case.subject
    replicas = _replicas(subject, count, evidence.pool is not None)
    members = [m for m in evidence.members if m.name in sizes.advice and m.listed_in and subject.key.kind not in _FIXED]
    wanted = {member.name: _shares(evidence, member, count, sizes, replicas, upstream) for member in members}
    requests = sizing.keep(Capped(subject, wanted).requests, sizes.kept) if wanted else {}
    changed = {
        m.name: m.requests | requests[m.name] for m in members if not requests[m.name].items() <= m.requests.items()
    }
    if not upstream and all(_slight_raise(evidence, m, changed[m.name]) for m in members if m.name in changed):
        changed = {}
    if count.live_bounds and replicas and not subject.autoscaler:
        # A cap can leave each pod with less than the count assumes.
        for resource, need in count.needs.items():
            after = sum(changed.get(m.name, m.requests)[resource] for m in case.counted_for(resource))
            if after < case.requested(resource):
                enough = whole(min(need, replicas * case.requested(resource)) / after)
                replicas = max(
                    replicas, min(enough, count.live_bounds[1] if resource == "cpu" else subject.replicas or 0)
                )
    for_replicas = {"spec": {"replicas": replicas}} if replicas != subject.replicas else None
    return Patches(replicas, changed, for_replicas, _resources_patch(evidence, changed, upstream))


def _replicas(subject: Subject, count: Count, upstream: bool) -> int | None:
    """A slight cut is within the forecast's own wobble, and the next fit would often undo it."""
    current = subject.replicas
    if not (count.target and current) or subject.autoscaler:
        return current
    slight = not (upstream or count.capped_by) and (1 - _LEAST_CUT) * current <= count.target < current
    return current if slight else count.target


def _shares(
    evidence: Evidence, member: Member, count: Count, sizes: Sizes, replicas: int | None, upstream: bool
) -> Amounts:
    case, shares = evidence.case, {}
    for resource, target in sizes.advice[member.name].target.items():
        current, share = member.requests.get(resource, 0), float(target)
        # The target falls back a week after an OOM kill, but what killed once in the history often does so again.
        no_cut = evidence.trouble or (resource == "memory" and member.kills and not upstream)
        if current and (sizing.held_by_hpa(evidence, member, resource, target) or (no_cut and target < current)):
            shares[resource] = current
            continue
        if replicas and case.subject.replicas and not case.subject.autoscaler:
            spread = target * case.subject.replicas / replicas
            if resource == "cpu" and current:
                share = max(spread, min(target, current))
            elif current:  # more pods do not make each one smaller, and fewer may or may not make it larger
                share = max(target, min(spread, current))
            else:
                share = max(target, spread)
            share = max(share, target * _stretch(case, member, resource, count, sizes, replicas))
        if resource == "cpu" and replicas and not upstream:
            share = max(share, min(_least_cpu(evidence, member, count, replicas), current))
        amount = next((known for known in (target, current) if math.isclose(known, share)), 0) or rounded(
            resource, share
        )
        slight = not upstream and amount >= (1 - _least_cut(case, resource)) * current
        shares[resource] = current if share <= current + 1e-6 and (slight or amount > current) else amount
    return shares


def _followed(subject: Subject) -> bool:
    return bool(subject.autoscaler and "External" in subject.autoscaler.other_metrics)


def _least_cut(case: Case, resource: str) -> float:
    return _LEAST_FOLLOWED_CUT if resource == "cpu" and _followed(case.subject) else _LEAST_CUT


def _least_cpu(evidence: Evidence, member: Member, count: Count, replicas: int) -> float:
    """Where the count answers a peak, a cut below that peak only brings more pods, each with all of its memory."""
    subject = evidence.case.subject
    if not count.needs or count.capped_by == "StatefulSet" or (subject.autoscaler and not _followed(subject)):
        return 0
    if count.passing:
        return math.inf
    peak = evidence.cpu[member.name].peak * HEADROOM[subject.rules.profile].cpu_margin
    if subject.autoscaler:
        return max(peak, member.requests.get("memory", 0) * _LEAST_FOLLOWED_MILLICORES_PER_BYTE)
    return peak * (subject.replicas or replicas) / replicas


def _slight_raise(evidence: Evidence, member: Member, requests: Amounts) -> bool:
    estimate, old = evidence.estimates[member.name], member.requests
    return not member.kills and all(
        estimate.lower.get(r, math.inf)
        <= old.get(r, 0)
        < new
        <= min(old[r] * (1 + _LEAST_RAISE[r]), estimate.target[r])
        for r, new in requests.items()
        if new != old.get(r)
    )


def _stretch(case: Case, member: Member, resource: str, count: Count, sizes: Sizes, replicas: int) -> float:
    """What the count relies on each pod to request, over the pod's targets. Any less, and the count would rise."""
    counted = case.counted_for(resource)
    if resource not in count.needs or all(each.name != member.name for each in counted):
        return 0
    pods = replicas if resource == "cpu" else min(replicas, case.subject.replicas or replicas)
    targets = (
        each.requests | (sizes.advice[each.name].target if each.name in sizes.advice else {}) for each in counted
    )
    return min(count.needs[resource] / pods, case.requested(resource)) / sum(each[resource] for each in targets)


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
