"""Crane's replica and HPA recommenders."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streams.events.sizing import HpaAdvice
from streams.sizing import dsp
from streams.sizing.dsp import DAY_MINUTES, WEEK_MINUTES
from streams.sizing.levels import Distribution
from streams.sizing.settings import CraneSettings
from streams.sizing.subjects import Subject
from streams.sizing.usage import SLOTS_PER_DAY, SLOTS_PER_HOUR, Usage
from streams.units import MINUTE, counted
from streams.windows.history import History
from streams.windows.samples import Floats

_WORKLOADS_AT_ONCE = 200


class Pool(NamedTuple):
    """A week of a workload's usage, pooled with its forecast."""

    cpu_millicores: float
    """This and the next are the percentiles."""
    memory_bytes: float
    peak_millicores: float
    fluctuation: float
    periodic: bool
    pod_millicores: float
    """Each container's 99th percentile with a margin, summed."""


def percentile(values: Floats, share: float) -> float:
    """As montanaflynn/stats 0.6.6 has it, but too few values give the least, and none give 0."""
    if not len(values):
        return 0
    ordered, place = np.sort(values), share * 100 / 100 * len(values)
    whole = int(place)
    return float(ordered[max(whole, 1) - 1] if place == whole or not whole else ordered[whole - 1 : whole + 1].mean())


def refusal(subject: Subject, settings: CraneSettings, now: float) -> str | None:
    """Why Crane's filter skips a workload. With no Pod objects at all, availability is not held against it."""
    replicas = subject.replicas or 0
    available = bisect.bisect_left(subject.ready_since, now - settings.pod_min_ready_seconds)
    if subject.key.kind not in settings.accepted_kinds:
        return f"a {subject.key.kind} is not among `replicas.crane.accepted_kinds`"
    if now - subject.created < settings.creation_cooldown_seconds:
        return "it was only just created"
    if replicas < settings.workload_min_replicas:
        return f"it has under {counted(settings.workload_min_replicas, 'replica')}"
    if subject.pods and (not available or available < settings.pod_available_ratio * len(subject.pods)):
        return f"only {available} of {counted(len(subject.pods), 'pod')} are available"
    return None


def needs(pool: Pool, settings: CraneSettings) -> dict[str, float]:
    """The requests that all replicas must add up to."""
    return {
        "cpu": pool.cpu_millicores / settings.cpu_target_utilization,
        "memory": pool.memory_bytes / settings.mem_target_utilization,
    }


def hpa(pool: Pool, replicas: int, request: int, subject: Subject, settings: CraneSettings) -> HpaAdvice | None:
    busy = pool.peak_millicores >= 1000 * settings.min_cpu_usage_threshold
    if not busy or pool.fluctuation < settings.fluctuation_threshold or (settings.predictable and not pool.periodic):
        return None
    percent = math.ceil(100 * pool.pod_millicores / request - 1e-9)
    percent = min(max(percent, settings.min_cpu_target_utilization), settings.max_cpu_target_utilization)
    most = math.ceil(pool.cpu_millicores * settings.max_replicas_factor / (request * percent / 100) - 1e-9)
    others = subject.autoscaler.other_metrics if subject.autoscaler and settings.reference_hpa else []
    return HpaAdvice(
        min_replicas=replicas, max_replicas=max(replicas, most), cpu_utilization=percent, other_metrics=others
    )


class Crane:
    """Forecasts are made once a day, from up to two weeks, so that a weekly period can show."""

    def __init__(self, settings: CraneSettings, usage: Usage) -> None:
        self._settings, self._usage = settings, usage
        self._day = -1
        self._forecasts: dict[tuple[int, ...], Floats | None] = {}

    def follow(self) -> None:
        """To be called at every sweep."""
        if self._usage.hour // 24 != self._day or self._usage.changed_from < self._day * 24:
            self._day, self._forecasts = self._usage.hour // 24, {}

    def pools(self, history: History, groups: Sequence[tuple[tuple[int, ...], tuple[int, ...]]]) -> list[Pool]:
        """Each group is the series that count for CPU, then those for memory."""
        end, midnight, found = int(history.newest // MINUTE) + 1, self._day * DAY_MINUTES, []
        span = min(2 * WEEK_MINUTES, (self._usage.window_hours - 24) * 60)
        for at in range(0, len(groups), _WORKLOADS_AT_ONCE):
            cpu, memory = zip(*groups[at : at + _WORKLOADS_AT_ONCE], strict=True)
            if unknown := [group for group in cpu if group not in self._forecasts]:
                for group, past in zip(
                    unknown, _totals(history, True, unknown, midnight - span, midnight), strict=True
                ):
                    self._forecasts[group] = dsp.forecast(past / 1000)
            weeks = (
                _totals(history, is_cpu, each, end - WEEK_MINUTES, end)
                for is_cpu, each in ((True, cpu), (False, memory))
            )
            found += [self._pool(*line) for line in zip(cpu, *weeks, strict=True)]
        return found

    def _pool(self, series: tuple[int, ...], cpu: Floats, memory: Floats) -> Pool:
        usage, period = self._usage, self._forecasts[series]
        pooled = cpu[~np.isnan(cpu)]
        if period is not None:
            pooled = np.append(pooled, np.resize(period * 1000, WEEK_MINUTES))
        by_hour = np.sort(cpu.reshape(7, 24, 60).transpose(1, 0, 2).reshape(24, -1))
        count = np.count_nonzero(~np.isnan(by_hour), axis=1)
        medians = by_hour[np.arange(24), count // 2][count > 0]
        end = (usage.hour + 1) * SLOTS_PER_HOUR
        start = max(end - 7 * SLOTS_PER_DAY, usage.first_hour * SLOTS_PER_HOUR)
        p99 = Distribution(usage.pod_cpu(np.array(series), start, end), half_life_days=1).quantile(0.99)
        return Pool(
            percentile(pooled, self._settings.cpu_percentile),
            percentile(memory[~np.isnan(memory)], self._settings.mem_percentile),
            float(pooled.max(initial=0)),
            float(medians.max() / (medians.min() or 100)) if len(medians) else 0,
            period is not None,
            float(((p99 // 100 + 1) * 100 * 1.15).sum()),
        )


def _totals(history: History, cpu: bool, groups: Sequence[tuple[int, ...]], start: int, end: int) -> Floats:
    """[group, minute]: known where the group's first series is, and so never for an empty group."""
    series = np.array([number for group in groups for number in group or (-1,)])
    grid = history.minutes("cpu_millicores" if cpu else "memory_bytes", series, start, end)
    firsts = np.cumsum([0, *(len(group) or 1 for group in groups[:-1])])
    return np.where(np.isnan(grid[firsts]), np.nan, np.add.reduceat(np.fmax(grid, 0), firsts, dtype=np.float64))
