"""`requests_capped`, `replicas_capped` and `replicas_short`: what the sizing advice says is too small.

Sizing moves its targets in steps and lowers them slowly, and that is these alerts' hysteresis.
"""

import operator
from collections.abc import Iterator

from streams.alerts.finding import Finding, about
from streams.alerts.settings import AlertSettings, CapRule
from streams.cluster.snapshot import WorkloadKey
from streams.events.base import Message, WorkloadRef
from streams.events.sizing import Basis, ContainerAdvice, Replicas, Resources
from streams.sizing.requests import HPA, INCOMPLETE, THIN
from streams.units import HOUR, MINUTE, counted, cpu_text, memory_text
from streams.view import Sections, View

_HOURS_PER_WEEK = 168
# 1970 began on a Thursday, and a schedule begins on a Monday.
_FIRST_HOUR_OF_WEEK = 72
_HOLDS = (THIN, HPA, INCOMPLETE)
_RESOURCES = (("cpu_millicores", cpu_text), ("memory_bytes", memory_text))

_Judged = tuple[Message, float, Finding | None]
"""A message, and what it gives from which time on."""


class Shortfalls:
    def __init__(self, settings: AlertSettings) -> None:
        self._settings = settings
        self._sections: dict[str, list[Message]] = {}
        self._judged: dict[str, _Judged] = {}
        self._due: list[tuple[float, Finding]] = []
        self._hour = 0

    def find(self, view: View, sections: Sections) -> list[Finding]:
        changed = (hour := int(view.now // HOUR)) != self._hour
        for name, section in sections.items():
            if name.startswith(("replicas", "resources")):
                old, self._sections[name] = self._sections.get(name, []), (new := list(section.values()))
                changed = changed or len(old) != len(new) or not all(map(operator.is_, old, new))
        if changed:
            known, same_hour, self._judged, self._hour = self._judged, hour == self._hour, {}, hour
            for messages in self._sections.values():
                for message in messages:
                    judged = known.get(message.id)
                    if not (judged and same_hour and judged[0] is message):
                        judged = self._judge(message, judged[2] if judged else None)
                    self._judged[message.id] = judged
            self._due = [(due, finding) for _, due, finding in self._judged.values() if finding]
        return [finding for due, finding in self._due if due <= view.now]

    def _judge(self, message: Message, before: Finding | None) -> _Judged:
        found = None
        if isinstance(message, Replicas):
            found = self._replicas_capped(message) or self._short(message)
        elif isinstance(message, Resources):
            found = self._requests_capped(message)
        due, finding = found or (0, None)
        return message, due, before if finding == before else finding

    def _short(self, advice: Replicas) -> tuple[float, Finding] | None:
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
            f"{workload} runs {counted(current, 'replica')}, and the forecast calls for {peak} around now or within "
            f"{counted(rule.lead_hours, 'hour')}; scale it to {peak}, or let an autoscaler follow `live_target`."
        )
        return 0, Finding("replicas_short", about(workload), rule.severity, reason, {"current": current, "peak": peak})

    def _replicas_capped(self, advice: Replicas) -> tuple[float, Finding] | None:
        rule, target, need = self._settings.replicas_capped, advice.target, advice.uncapped_target
        if not (advice.capped_by and target and need and _falls_short(rule, target, need)):
            return None
        workload = _key(advice.workload)
        reason = (
            f"{workload} needs {counted(need, 'replica')} in the coming week, but {advice.capped_by} holds it to "
            f"{target}; raise that bound, or give each pod more."
        )
        finding = Finding("replicas_capped", about(workload), rule.severity, reason, {"target": target, "need": need})
        return _due(rule, advice.history), finding

    def _requests_capped(self, advice: Resources) -> tuple[float, Finding] | None:
        rule = self._settings.requests_capped
        capped = [(each, gap) for each in advice.containers if _caps(each) for gap in _gaps(rule, each)]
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
