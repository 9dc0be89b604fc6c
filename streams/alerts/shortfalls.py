"""`requests_capped`, `replicas_capped` and `replicas_short`: what the sizing advice says is too small.

Sizing moves its targets in steps and lowers them slowly, and that is these alerts' hysteresis.
"""

from collections.abc import Iterator

from streams.alerts.finding import Finding, about
from streams.alerts.settings import AlertSettings, CapRule
from streams.cluster.snapshot import WorkloadKey
from streams.events.base import Message, WorkloadRef
from streams.events.sizing import Basis, ContainerAdvice, Replicas, Resources
from streams.sizing.counts import CLAIM, STATEFUL
from streams.sizing.requests import HPA, INCOMPLETE, THIN
from streams.units import HOUR, MINUTE, counted, cpu_text, memory_text
from streams.view import Sections, View

_HOURS_PER_WEEK = 168
# 1970 began on a Thursday, and a schedule begins on a Monday.
_FIRST_HOUR_OF_WEEK = 72
_HOLDS = (THIN, HPA, INCOMPLETE)
_RESOURCES = (("cpu_millicores", cpu_text), ("memory_bytes", memory_text))

_Due = tuple[float, Finding]
"""A finding, and from when it counts."""


class Shortfalls:
    def __init__(self, settings: AlertSettings) -> None:
        self._settings = settings
        self._sections: dict[str, dict[str, Message]] = {}
        self._found: dict[str, _Due] = {}
        """By the id of the advice."""
        self._due: list[_Due] = []
        self._hour = 0

    def find(self, view: View, sections: Sections) -> list[Finding]:
        changed: dict[str, Message | None] = {}
        if (hour := int(view.now // HOUR)) != self._hour:  # another part of each schedule is near
            self._hour = hour
            changed = {key: message for known in self._sections.values() for key, message in known.items()}
        for name, section in sections.items():
            if name.startswith(("replicas", "resources")):
                known = self._sections.setdefault(name, {})
                known |= (new := {key: message for key, message in section.items() if known.get(key) is not message})
                changed |= new
                for key in known.keys() - section.keys() if len(known) > len(section) else ():
                    changed[key] = None
                    del known[key]
        for key, message in changed.items():
            if not (found := self._judge(message)):
                self._found.pop(key, None)
            elif found != self._found.get(key):
                self._found[key] = found
        if changed:
            self._due = [self._found[key] for key in sorted(self._found)]
        return [finding for due, finding in self._due if due <= view.now]

    def _judge(self, message: Message | None) -> _Due | None:
        """A schedule never passes a cap, so a capped workload is one incident, under the cap's name."""
        if type(message) is Replicas:
            return self._replicas_capped(message) or self._short(message)
        return self._requests_capped(message) if type(message) is Resources else None

    def _short(self, advice: Replicas) -> _Due | None:
        """It holds for an hour after the peak, so that two peaks close together are one incident."""
        rule, schedule, current = self._settings.replicas_short, advice.schedule, advice.current
        if not (rule.enabled and schedule and current) or advice.autoscaler:
            return None
        first = (self._hour + _FIRST_HOUR_OF_WEEK - 1) % _HOURS_PER_WEEK
        hours = rule.lead_hours + 2
        peak = max(schedule[first : first + hours] + schedule[: max(first + hours - _HOURS_PER_WEEK, 0)])
        if peak <= current * (1 + rule.min_shortfall):
            return None
        workload = _key(advice.workload)
        reason = (
            f"{workload} runs {counted(current, 'replica')}, and at today's requests the forecast calls for {peak} "
            f"within {counted(rule.lead_hours, 'hour')}; apply its patches, or let an autoscaler follow `live_target`."
        )
        return 0, Finding("replicas_short", about(workload), rule.severity, reason, {"current": current, "peak": peak})

    def _replicas_capped(self, advice: Replicas) -> _Due | None:
        rule, target, need = self._settings.replicas_capped, advice.target, advice.uncapped_target
        if advice.capped_by in (STATEFUL, CLAIM):  # there is no bound to raise, and the requests make up for it
            return None
        if not (advice.capped_by and target and need and _falls_short(rule, target, need)):
            return None
        workload = _key(advice.workload)
        reason = (
            f"{workload} needs {counted(need, 'replica')} in the coming week, but {advice.capped_by} holds it to "
            f"{target}; raise that bound, or give each pod more."
        )
        finding = Finding("replicas_capped", about(workload), rule.severity, reason, {"target": target, "need": need})
        return _due(rule, advice.history), finding

    def _requests_capped(self, advice: Resources) -> _Due | None:
        rule = self._settings.requests_capped
        capped = [
            (each, gap) for each in advice.containers if each.capped_by and _caps(each) for gap in _gaps(rule, each)
        ]
        if not capped:
            return None
        workload, gaps = _key(advice.workload), "; ".join(gap for _, gap in capped[:4])
        reason = f"In {workload}, {gaps}; raise the cap, or spread the load over more pods."
        due = min(0 if each.oom_kills else _due(rule, each.history) for each, _ in capped)
        return due, Finding("requests_capped", about(workload), rule.severity, reason, {})


def _caps(container: ContainerAdvice) -> str:
    """Sizing also holds a target back of its own accord, and nobody can raise that."""
    return " and ".join(cause for cause in (container.capped_by or "").split(" and ") if cause not in _HOLDS)


def _gaps(rule: CapRule, container: ContainerAdvice) -> Iterator[str]:
    for field, text in _RESOURCES:
        target, need = getattr(container.target, field, None), getattr(container.uncapped_target, field, None)
        if target is not None and need and _falls_short(rule, target, need):
            yield f"{container.name} needs {text(need)} but {_caps(container)} holds it to {text(target)}"


def _falls_short(rule: CapRule, target: int, need: int) -> bool:
    return rule.enabled and need > target * (1 + rule.min_shortfall)


def _due(rule: CapRule, history: Basis | None) -> float:
    return history.since.timestamp() + rule.after_minutes * MINUTE if history and history.since else 0


def _key(workload: WorkloadRef) -> WorkloadKey:
    return WorkloadKey(workload.namespace, workload.kind, workload.name)
