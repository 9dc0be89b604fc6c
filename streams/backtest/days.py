"""Replays one cluster's history through the engine, and cuts it into days of advice and of what then happened."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from streams.cluster.snapshot import WorkloadKey
from streams.decoding.batch import Batch
from streams.engine.engine import Engine
from streams.engine.replay import steps
from streams.events.sizing import Replicas, Resources
from streams.settings import Settings
from streams.units import DAY, MINUTE
from streams.view import Sections
from streams.windows.containers import Series
from streams.windows.history import History
from streams.windows.samples import Floats

DAY_MINUTES = DAY // MINUTE


class Advice(NamedTuple):
    replicas: Replicas
    resources: Resources


class Used(NamedTuple):
    """One container. Arrays are by minute of the day."""

    cpu_millicores: Floats
    """Of all pods; NaN where there is none."""
    pods: Floats
    read: Floats
    """Above zero in the minutes with a reading of their own."""
    memory_peak_bytes: float
    """Of the hungriest pod."""


@dataclass(slots=True)
class WorkloadDay:
    own: Advice
    """This and the next are what stood as the day began."""
    upstream: Advice
    counts: list[tuple[int, int, int]]
    """The minute from which each holds, the count that ran, and the live target."""
    used: dict[str, Used] = field(default_factory=dict)


class Day(NamedTuple):
    start_minute: int
    workloads: dict[WorkloadKey, WorkloadDay]


class _Run:
    """An engine under one pair of strategies, and its latest advice."""

    def __init__(self, cluster: str, settings: Settings, replicas: str, resources: str) -> None:
        chosen = {
            "replicas": settings.replicas.model_copy(update={"strategy": replicas}),
            "resources": settings.resources.model_copy(update={"strategy": resources}),
            # A day is scored from the window once it is over.
            "history": settings.history.model_copy(update={"days": max(settings.history.days, 2)}),
        }
        self.engine = Engine(cluster, settings.model_copy(update=chosen))
        self._sections: Sections = {}
        self._shown: dict[str, Replicas] = {}

    def sweep(self, settled: bool) -> list[Replicas]:
        """Returns the counts that are new."""
        sections = self.engine.advise(settled)
        self._sections |= sections
        if "replicas" not in sections:
            return []
        old, self._shown = self._shown, dict(cast("dict[str, Replicas]", sections["replicas"]))
        return [message for key, message in self._shown.items() if old.get(key) is not message]

    def advice(self) -> dict[WorkloadKey, Advice]:
        self.sweep(settled=True)
        requests = {_key(m): m for m in cast("dict[str, Resources]", self._sections.get("resources", {})).values()}
        return {_key(message): Advice(message, requests[_key(message)]) for message in self._shown.values()}


def span_minutes(batch: Batch) -> tuple[int, int]:
    """The minutes of a sorted batch's first and last samples."""
    return (int(batch.samples.time[0] // MINUTE), int(batch.samples.time[-1] // MINUTE)) if batch.samples else (0, 0)


def days(batch: Batch, settings: Settings, warm_up_days: int, progress: Callable[[int], None]) -> Iterator[Day]:
    """Each day is counted from the first sample, and its advice has seen no sample of its own."""
    own, upstream = _Run(batch.cluster, settings, "kubetide", "kubetide"), _Run(batch.cluster, settings, "crane", "vpa")
    first, last = span_minutes(batch)
    next_start, day = first + warm_up_days * DAY_MINUTES, None
    for step in steps(batch, every_minute=True):
        minute = int((step.samples.time[0] if step.samples else step.sightings[0].time) // MINUTE)
        if minute > last:
            break
        if minute >= next_start:
            if day:
                yield _observed(day, own.engine)
            start = minute - (minute - first) % DAY_MINUTES
            theirs = upstream.advice()
            found = {key: WorkloadDay(a, theirs[key], [_counts(0, a.replicas)]) for key, a in own.advice().items()}
            day, next_start = Day(start, found), start + DAY_MINUTES
        own.engine.add(step)
        upstream.engine.add(step)
        if day:
            for message in own.sweep(settled=False):
                if workload := day.workloads.get(_key(message)):
                    workload.counts.append(_counts(minute + 1 - day.start_minute, message))
        progress(len(step.samples or ()))
    if day:
        yield _observed(day, own.engine)


def _counts(minute: int, message: Replicas) -> tuple[int, int, int]:
    """Where there is no advice, the count that ran stays."""
    return minute, message.current or 0, message.live_target or message.current or 0


def _key(message: Replicas | Resources) -> WorkloadKey:
    return WorkloadKey(message.workload.namespace, message.workload.kind, message.workload.name)


def _observed(day: Day, engine: Engine) -> Day:
    history, span = engine.view().history, (day.start_minute, day.start_minute + DAY_MINUTES)
    numbers = history.containers.series.numbers
    named = [Series(key, each.name) for key, found in day.workloads.items() for each in found.own.resources.containers]
    named = [series for series in named if series in numbers]
    lines = np.array([numbers[series] for series in named], np.intp)
    cpu = history.minutes("cpu_millicores", lines, *span).astype(np.float64)
    pods, read = (
        np.nan_to_num(history.minutes(name, lines, *span)).astype(np.float64) for name in ("pods", "readings")
    )
    peaks = _memory_peaks(history, *span)[lines].tolist()
    for line, series in enumerate(named):
        day.workloads[series.workload].used[series.container] = Used(cpu[line], pods[line], read[line], peaks[line])
    return day


def _memory_peaks(history: History, start: int, end: int) -> Floats:
    """By series. The window keeps one peak for each pod and hour, which counts for the day that it fell in."""
    peaks = np.zeros(len(history.containers.series.keys) + 1)  # the spare one takes rows with no owner
    for number in history.hours.keys() & range(start // 60, end // 60 + 1):
        table = history.hours[number].containers
        minute = number * 60 + table["peak_minute"].astype(np.intp)
        table = table[(start <= minute) & (minute < end)]
        np.maximum.at(peaks, history.containers.attribution.series[table["row"]], table["memory_peak"])
    return peaks
