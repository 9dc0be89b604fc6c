"""Container requests at today's count: estimates, held where a change is unsafe, then capped."""

from dataclasses import dataclass, field
from typing import NamedTuple

from streams.cluster.quantities import Amounts
from streams.sizing import caps
from streams.sizing.caps import Capped, Requests
from streams.sizing.estimates import LIMIT_MARGIN, Estimate, rounded
from streams.sizing.evidence import Evidence
from streams.sizing.subjects import Member, Subject
from streams.units import MIB, counted, cpu_text, memory_text

THIN, HPA, INCOMPLETE, UNITS = "thin history", "HPA", "incomplete usage", "doubtful units"
"""Reasons to hold advice at today's value, as `capped_by` names them."""
_TEXT = {"cpu": cpu_text, "memory": memory_text}


@dataclass(slots=True)
class Sizes:
    """By container, for those that get advice."""

    uncapped: Requests = field(default_factory=dict)
    advice: dict[str, Estimate] = field(default_factory=dict)
    causes: dict[str, dict[str, str]] = field(default_factory=dict)
    """By resource, what made the target differ from the uncapped one."""
    kept: Requests = field(default_factory=dict)
    """Requests that no cap or patch may cut."""


def sizes(evidence: Evidence, upstream: bool) -> Sizes:
    """Under the `upstream` strategy only thin history holds a target; an HPA holds just the patch."""
    found, subject = Sizes(), evidence.case.subject
    if evidence.mistake or subject.deleting:
        return found
    chosen = {member.name: each for member in evidence.members if (each := _choose(evidence, member, upstream))}
    if not chosen:
        return found
    wanted = {name: each.amounts for name, each in chosen.items()}
    capped, estimates = Capped(subject, wanted), evidence.estimates
    lower = _capped_bounds(subject, wanted, {name: estimates[name].lower for name in wanted})
    upper = _capped_bounds(subject, wanted, {name: estimates[name].upper for name in wanted})
    for member in (each for each in evidence.members if each.name in wanted):
        name, thin = member.name, evidence.facts[member.name].thin
        kept = found.kept[name] = {r: amount for r, amount in member.requests.items() if r in thin}
        target = keep(capped.requests[name], kept)
        uncapped = found.uncapped[name] = {r: estimates[name].target.get(r, amount) for r, amount in target.items()}
        uncapped |= {r: max(uncapped[r], wanted[name][r]) for r in kept.keys() & target.keys()}
        causes = chosen[name].holds | capped.causes[name]
        found.causes[name] = {r: causes[r] for r in target if target[r] != uncapped[r]}
        found.advice[name] = Estimate(
            target,
            {r: min(lower[name][r], amount) for r, amount in target.items()},
            {r: max(upper[name][r], amount) for r, amount in target.items()},
        )
        # VPA's histogram lets one replica's kills drown among the others. Its number stands, but is not patched in.
        if evidence.starved(member) and "memory" not in found.causes[name]:
            kept["memory"] = member.requests.get("memory", 0)
    return found


def _capped_bounds(subject: Subject, wanted: Requests, bounds: Requests) -> Requests:
    whole = {
        name: {r: bounds[name].get(r, amount) for r, amount in amounts.items()} for name, amounts in wanted.items()
    }
    return Capped(subject, whole).requests


def keep(requests: Amounts, kept: Amounts) -> Amounts:
    return {resource: max(amount, kept.get(resource, 0)) for resource, amount in requests.items()}


class _Choice(NamedTuple):
    amounts: Amounts
    holds: dict[str, str]
    """By resource, why the amount is today's and not the estimate; empty if it is the estimate."""


def _choose(evidence: Evidence, member: Member, upstream: bool) -> _Choice | None:
    """None if there is nothing to say."""
    estimate, choice = evidence.estimates[member.name].target, _Choice({}, {})
    for resource in caps.controlled(member):
        need = estimate.get(resource, 0)
        hold = _hold(evidence, member, resource, need, upstream)
        if amount := member.requests.get(resource, 0) if hold else need:
            choice.amounts[resource], choice.holds[resource] = amount, hold
    return choice if set(choice.holds.values()) - {THIN} else None


def _hold(evidence: Evidence, member: Member, resource: str, need: int, upstream: bool) -> str:
    facts, current = evidence.facts[member.name], member.requests.get(resource, 0)
    if resource in facts.thin and not (need > current and _short(evidence, member, resource)):
        return THIN
    if upstream:
        return ""
    if current and held_by_hpa(evidence, member, resource, need):
        return HPA
    if resource == "memory" and facts.memory_peak_bytes < MIB and not (member.kills or 0 < current <= need):
        return UNITS
    return INCOMPLETE if need < current and evidence.trouble else ""


def _short(evidence: Evidence, member: Member, resource: str) -> bool:
    if resource == "cpu":
        return evidence.cpu[member.name].need > member.short_above(resource)
    return bool(member.kills) or evidence.facts[member.name].memory_peak_bytes > member.short_above(resource)


def held_by_hpa(evidence: Evidence, member: Member, resource: str, wanted: int) -> bool:
    """An HPA divides usage by the request, so a new request would change its count. An OOM kill outweighs that."""
    hpa = evidence.case.subject.autoscaler
    killed = resource == "memory" and member.kills and wanted > member.requests.get(resource, 0)
    return bool(hpa and hpa.watches(resource, member.name) and not killed)


def limits(evidence: Evidence, member: Member, requests: Amounts, upstream: bool) -> Amounts:
    """A limit is not lowered onto what the container has been seen to need, at start-up or at its peak."""
    facts, least = evidence.facts[member.name], {}
    if not upstream and member.limits:
        cpu = max(facts.startup_millicores, evidence.cpu[member.name].peak)
        least = {"cpu": rounded("cpu", cpu), "memory": rounded("memory", facts.memory_peak_bytes * LIMIT_MARGIN)}
    return caps.new_limits(evidence.case.subject, member, requests, least)


def reason(evidence: Evidence, found: Sizes, patched_replicas: int | None, patched: Requests) -> str:
    subject, thin = evidence.case.subject, [name for name, facts in evidence.facts.items() if facts.last and facts.thin]
    if not found.advice:
        causes = (
            (evidence.mistake, evidence.mistake),
            (subject.deleting, "it is being deleted"),
            (not subject.members, "no object describes its containers"),
            (not any(map(caps.controlled, subject.members)), "its VPA policy turns advice off"),
            (not evidence.case.series, "no usage has been reported yet"),
            (thin, f"history is thin ({evidence.span}, where 24 hours are needed), so nothing is cut"),
        )
        return f"No requests are advised: {next((why for holds, why in causes if holds), 'its samples show no usage')}."
    parts = [_sentence(evidence, member, found) for member in evidence.members if member.name in found.advice][:5]
    basis = f"On {evidence.span} of history" if evidence.case.series else "With no samples"
    if subject.replicas and subject.scalable:
        basis += f" and at {counted(subject.replicas, 'replica')}"
    if patched_replicas != subject.replicas:
        parts.append(f"the patch is sized to go with the other patch's {counted(patched_replicas or 0, 'replica')}")
    elif any(patched[name][r] > amount for name in patched for r, amount in found.advice[name].target.items()):
        parts.append("the patch keeps more, to leave room for peaks")
    return f"{basis}, {'; '.join(parts)}."


def _sentence(evidence: Evidence, member: Member, found: Sizes) -> str:
    target, facts = found.advice[member.name].target, evidence.facts[member.name]
    amounts = " and ".join(_TEXT[resource](amount) for resource, amount in target.items())
    notes, why = (
        [],
        {
            HPA: "held, since the HPA scales on it",
            INCOMPLETE: f"held while {evidence.trouble}",
            UNITS: "held, since samples that never reach 1Mi may not be in bytes",
        },
    )
    for resource, cause in found.causes[member.name].items():
        notes.append(f"{'CPU' if resource == 'cpu' else resource} is {why.get(cause, f'bounded by {cause}')}")
    if member.kills:
        notes.append(counted(len(member.kills), "OOM kill"))
    if facts.thin & target.keys():
        notes.append(f"history of {' and '.join(sorted(facts.thin & target.keys()))} is thin, so it is not cut")
    if facts.startup_millicores > target.get("cpu", facts.startup_millicores):
        notes.append(f"start-up takes {cpu_text(facts.startup_millicores)}")
    return f"{member.name} should request {amounts}" + (f" ({', '.join(notes)})" if notes else "")
