"""Gathers the evidence for many workloads at once, under the strategies that the settings choose."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from streams.sizing import estimates
from streams.sizing.cases import Case
from streams.sizing.crane import Crane
from streams.sizing.estimates import Basis, CpuLevel
from streams.sizing.evidence import Evidence
from streams.sizing.facts import Facts, Survey
from streams.sizing.rules import HEADROOM
from streams.sizing.settings import ReplicaSettings, ResourceSettings
from streams.sizing.subjects import Member
from streams.sizing.usage import Usage
from streams.sizing.vpa import Vpa
from streams.sizing.weeks import Week
from streams.units import HOUR
from streams.windows.history import History

_WORKLOADS_AT_ONCE = 1000


class Dossiers:
    def __init__(self, usage: Usage, replicas: ReplicaSettings, resources: ResourceSettings) -> None:
        self._usage = usage
        self._crane = Crane(replicas.crane, usage) if replicas.strategy == "crane" else None
        self._vpa = Vpa(resources.vpa) if resources.strategy == "vpa" else None
        self._levels: dict[Basis, CpuLevel] = {}
        self._fit_end = 0

    def follow(self) -> None:
        """Forgets what new samples have overtaken. To be called at every sweep."""
        fit_end, revised = self._usage.fit_span[1], self._usage.revised
        if fit_end != self._fit_end:
            self._fit_end, self._levels = fit_end, {}
        elif revised.min(initial=fit_end) < fit_end:
            self._levels = {basis: level for basis, level in self._levels.items() if revised[basis.series] >= fit_end}
        if self._crane:
            self._crane.follow()
        if self._vpa:
            self._vpa.follow(self._usage.changed_from)

    def of(self, history: History, cases: Sequence[tuple[Case, float, Week | None]]) -> Iterator[Evidence]:
        """Each case comes with the time of its newest event, and its week."""
        for at in range(0, len(cases), _WORKLOADS_AT_ONCE):
            yield from self._some(history, *zip(*cases[at : at + _WORKLOADS_AT_ONCE], strict=True))

    def _some(
        self, history: History, cases: Sequence[Case], times: Sequence[float], weeks: Sequence[Week | None]
    ) -> Iterator[Evidence]:
        usage = self._usage
        known = Survey(usage, np.array([series for case in cases for series in case.series.values()], np.intp)).facts()
        bases = [estimates.basis(case.subject, series) for case in cases for series in case.series.values()]
        self._levels |= estimates.cpu_levels(usage, [basis for basis in bases if basis not in self._levels])
        members = [
            tuple(_with_kills_from(m, history.first_hour * HOUR) for m in case.subject.members) for case in cases
        ]
        countable = [case for case in cases if case.counted]
        pools, upstream = {}, None
        if self._crane:
            found = self._crane.pools(history, [(case.group("cpu"), case.group("memory")) for case in countable])
            pools = {case.subject.key: pool for case, pool in zip(countable, found, strict=True)}
        if self._vpa:
            pairs = zip(cases, members, strict=True)
            upstream = self._vpa.estimates(
                history, [(case.subject, [(m, case.series.get(m.name, -1)) for m in own]) for case, own in pairs]
            )
        for line, (case, time, own) in enumerate(zip(cases, times, members, strict=True)):
            subject, facts, cpu, needs = case.subject, {}, {}, {}
            for member in own:
                name = member.name
                facts[name] = known[case.series[name]] if name in case.series else Facts()
                level = self._levels.get(estimates.basis(subject, facts[name].series), CpuLevel())
                cpu[name] = estimates.cpu_need(subject, member, facts[name], level, usage)
                if upstream:
                    needs[name] = upstream[line][name]
                else:
                    needs[name] = estimates.estimate(
                        member, facts[name], cpu[name], HEADROOM[subject.rules.profile], time
                    )
            yield Evidence(
                case, time, own, facts, cpu, needs, weeks[line] if case.demand else None, pools.get(subject.key)
            )


def _with_kills_from(member: Member, start: float) -> Member:
    if member.kills and member.kills[0].time < start:
        return dataclasses.replace(member, kills=tuple(kill for kill in member.kills if kill.time >= start))
    return member
