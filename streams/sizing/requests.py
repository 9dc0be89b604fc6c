"""Container requests at today's count: estimates, held where a change is unsafe, then capped."""

from dataclasses import dataclass, field

from streams.cluster.quantities import Amounts
from streams.sizing import caps
from streams.sizing.caps import Capped, Requests
from streams.sizing.estimates import LIMIT_MARGIN, Estimate, rounded
from streams.sizing.evidence import Evidence
from streams.sizing.subjects import Member
from streams.units import counted, cpu_text, memory_text

THIN, HPA, INCOMPLETE = "thin history", "HPA", "incomplete usage"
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
    if subject.mistake or subject.deleting:
        return found
    wanted: Requests = {}
    holds: dict[str, dict[str, str]] = {}
    for member in evidence.members:
        if chosen := _choose(evidence, member, upstream):
            wanted[member.name], holds[member.name] = chosen
            thin = evidence.facts[member.name].thin
            found.kept[member.name] = {r: amount for r, amount in member.requests.items() if r in thin}
    if not wanted:
        return found
    capped = Capped(subject, wanted)
    for name, target in keep(capped.requests, found.kept).items():
        estimate = evidence.estimates[name]
        uncapped = found.uncapped[name] = {r: estimate.target.get(r, amount) for r, amount in target.items()}
        uncapped |= {r: max(uncapped[r], wanted[name][r]) for r in found.kept[name].keys() & target.keys()}
        causes = holds[name] | capped.causes[name]
        found.causes[name] = {r: causes[r] for r in target if target[r] != uncapped[r]}
        found.advice[name] = Estimate(target, {}, {})
    for member in evidence.members:
        # VPA's histogram lets one replica's kills drown among the others. Its number stands, but is not patched in.
        if member.name in wanted and evidence.starved(member) and "memory" not in found.causes[member.name]:
            found.kept[member.name]["memory"] = member.requests.get("memory", 0)
    for place, pick in ((1, min), (2, max)):
        bounds = {n: {r: evidence.estimates[n][place].get(r, t) for r, t in wanted[n].items()} for n in wanted}
        for name, amounts in Capped(subject, bounds).requests.items():
            advice = found.advice[name]
            advice[place].update({r: pick(amount, advice.target[r]) for r, amount in amounts.items()})
    return found


def keep(requests: Requests, kept: Requests) -> Requests:
    return {name: {r: max(a, kept[name].get(r, 0)) for r, a in amounts.items()} for name, amounts in requests.items()}


def _choose(evidence: Evidence, member: Member, upstream: bool) -> tuple[Amounts, dict[str, str]] | None:
    """What to ask for, and why where that is not the estimate. None if there is nothing to say."""
    facts, estimate = evidence.facts[member.name], evidence.estimates[member.name].target
    wanted, holds, said = {}, {}, False
    for resource in caps.controlled(member):
        current, need = member.requests.get(resource, 0), estimate.get(resource, 0)
        if resource in facts.thin and not (need > current and _short(evidence, member, resource)):
            hold = THIN
        elif not upstream and current and held_by_hpa(evidence, member, resource, need):
            hold = HPA
        elif not upstream and need < current and evidence.trouble:
            hold = INCOMPLETE
        else:
            hold = ""
        if amount := current if hold else need:
            wanted[resource], holds[resource] = amount, hold
            said |= hold != THIN
    return (wanted, holds) if said else None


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


def reason(evidence: Evidence, found: Sizes, patched_replicas: int | None) -> str:
    subject, thin = evidence.case.subject, [name for name, facts in evidence.facts.items() if facts.last and facts.thin]
    if not found.advice:
        causes = (
            (subject.mistake, subject.mistake),
            (subject.deleting, "it is being deleted"),
            (not subject.members, "no object describes its containers"),
            (not any(map(caps.controlled, subject.members)), "its VPA policy turns advice off"),
            (not evidence.case.series, "there are no samples of it yet"),
            (thin, f"history is thin ({evidence.span}, where 24 hours are needed), so nothing is cut"),
        )
        return f"No requests are advised: {next((why for holds, why in causes if holds), 'its samples show no usage')}."
    parts = [_sentence(evidence, member, found) for member in evidence.members if member.name in found.advice][:5]
    basis = f"On {evidence.span} of history" if evidence.case.series else "With no samples"
    if subject.replicas and subject.scalable:
        basis += f" and at {counted(subject.replicas, 'replica')}"
    if patched_replicas != subject.replicas:
        parts.append(f"the patch is sized to go with the other patch's {counted(patched_replicas or 0, 'replica')}")
    return f"{basis}, {'; '.join(parts)}."


def _sentence(evidence: Evidence, member: Member, found: Sizes) -> str:
    target, facts = found.advice[member.name].target, evidence.facts[member.name]
    amounts = " and ".join(_TEXT[resource](amount) for resource, amount in target.items())
    notes = []
    for resource, cause in found.causes[member.name].items():
        why = {HPA: "held, since the HPA scales on it", INCOMPLETE: f"held while {evidence.trouble}"}
        notes.append(f"{'CPU' if resource == 'cpu' else resource} is {why.get(cause, f'bounded by {cause}')}")
    if member.kills:
        notes.append(counted(len(member.kills), "OOM kill"))
    if facts.thin & target.keys():
        notes.append(f"history of {' and '.join(sorted(facts.thin & target.keys()))} is thin, so it is not cut")
    if facts.startup_millicores > target.get("cpu", facts.startup_millicores):
        notes.append(f"start-up takes {cpu_text(facts.startup_millicores)}")
    return f"{member.name} should request {amounts}" + (f" ({', '.join(notes)})" if notes else "")
