"""The Vertical Pod Autoscaler's recommender, on decaying histograms."""

from collections.abc import Sequence

import numpy as np

from streams.sizing.estimates import Estimate, oom_bump
from streams.sizing.settings import VpaSettings
from streams.sizing.subjects import Member, Subject
from streams.units import DAY, HOUR, MIB, MINUTE
from streams.windows import histograms
from streams.windows.containers import Row
from streams.windows.histograms import BUCKETS, CPU_EDGES_CORES, MEMORY_EDGES_BYTES
from streams.windows.history import History
from streams.windows.samples import Floats, Indices

_LARGEST = 10**14
_SAMPLES_PER_DAY = 1440


def confidence(first: float, last: float, count: float) -> float:
    return min((last - first) / DAY, count / _SAMPLES_PER_DAY) if count else 0


class Vpa:
    def __init__(self, settings: VpaSettings) -> None:
        self._settings = settings
        self._shares = (settings.target_percentile, settings.lower_bound_percentile, settings.upper_bound_percentile)
        self._closed: tuple[int, Floats] | None = None

    def follow(self, changed_from: float) -> None:
        """To be called at every sweep."""
        if self._closed and changed_from < self._closed[0]:
            self._closed = None

    def estimates(
        self, history: History, subjects: Sequence[tuple[Subject, Sequence[tuple[Member, int]]]]
    ) -> list[dict[str, Estimate]]:
        """Each subject comes with its containers and their series, which is -1 without samples."""
        cpu, peaks = history.cpu_histograms(), _Peaks(history, self._day_peaks(history))
        pairs = [(subject, *pair) for subject, members in subjects for pair in members]
        series = np.array([number for _, _, number in pairs], np.intp)
        cpu_weights, memory_weights = np.zeros((2, len(pairs), BUCKETS))
        cpu_weights[series >= 0] = cpu.weights[series[series >= 0]]
        for line, (subject, member, number) in enumerate(pairs):
            memory_weights[line] = peaks.histogram(subject.key.namespace, member, number)
        cores = np.array([histograms.percentile(CPU_EDGES_CORES, cpu_weights, share) for share in self._shares])
        memory = np.array([histograms.percentile(MEMORY_EDGES_BYTES, memory_weights, share) for share in self._shares])
        lines = iter(zip((cores.T * 1000).astype(int).tolist(), memory.T.astype(int).tolist(), strict=True))
        found = []
        for _, members in subjects:
            own = {}
            for member, number in members:
                known = confidence(cpu.first[number], cpu.last[number], cpu.count[number]) if number >= 0 else 0
                own[member.name] = dict(zip(("cpu", "memory"), next(lines), strict=True)), known
            count = sum(any(values[0] for values in percentiles.values()) for percentiles, _ in own.values())
            found.append({name: self.estimate(percentiles, known, count) for name, (percentiles, known) in own.items()})
        return found

    def estimate(self, percentiles: dict[str, list[int]], known: float, containers: int) -> Estimate:
        """From each resource's percentiles for target, lower and upper bound. An empty histogram gives no advice."""
        pod_least = {"cpu": self._settings.pod_min_cpu_millicores, "memory": self._settings.pod_min_memory_mib * MIB}
        factors = (1, (1 + 0.001 / known) ** -2, 1 + 1 / known) if known else (1, 0, _LARGEST)
        estimate = Estimate({}, {}, {})
        for resource, values in percentiles.items():
            for amounts, value, factor in zip(estimate, values, factors, strict=True) if values[0] else ():
                scaled = int(min((value + int(self._settings.margin * value)) * factor, _LARGEST))
                amounts[resource] = max(scaled, pod_least[resource] // containers)
        return estimate

    def _day_peaks(self, history: History) -> Floats:
        """[row, day of the window]: each container's peak in each 24 hours from its first sample."""
        current, rows = int(history.newest // HOUR), len(history.containers.first)
        if not self._closed or self._closed[0] != current or len(self._closed[1]) != rows:
            closed = np.zeros((rows, (current - history.first_hour) // 24 + 3))
            _add_peaks(closed, history, range(history.first_hour, current))
            self._closed = current, closed
        peaks = self._closed[1].copy()
        _add_peaks(peaks, history, range(current, current + 1))
        return peaks


def _origins(history: History, rows: Indices) -> Floats:
    """When the interval began that each row was in at the start of the window."""
    first = history.containers.first[rows] // MINUTE * MINUTE
    return first + (history.first_hour * HOUR - first) // DAY * DAY


def _add_peaks(peaks: Floats, history: History, numbers: range) -> None:
    for at in numbers[::24]:
        hours = [history.hours[number] for number in range(at, min(at + 24, numbers.stop)) if number in history.hours]
        if hours:
            tables = [hour.containers for hour in hours]
            rows, sizes, minutes = (
                np.concatenate([table[field] for table in tables]) for field in ("row", "memory_peak", "peak_minute")
            )
            starts = np.repeat([hour.number * HOUR for hour in hours], list(map(len, tables)))
            read, times = sizes > 0, starts + minutes.astype(np.intp) * MINUTE
            day = (times[read] - _origins(history, rows[read])) // DAY
            np.maximum.at(peaks, (rows[read], day.astype(np.intp)), sizes[read].astype(np.float64))


class _Peaks:
    def __init__(self, history: History, peaks: Floats) -> None:
        self._history, self._peaks = history, peaks
        series = history.containers.attribution.series[: len(peaks)]
        self._order = np.argsort(series, kind="stable")
        self._sorted = series[self._order]

    def histogram(self, namespace: str, member: Member, series: int) -> Floats:
        history = self._history
        first, end = np.searchsorted(self._sorted, [series, series + 1]) if series >= 0 else (0, 0)
        rows = self._order[first:end]
        real, origins = self._peaks[rows], _origins(history, rows)
        peaks, loose = real.copy(), []
        for kill in member.kills:
            row = history.containers.rows.numbers.get(Row(namespace, kill.pod, member.name), -1)
            lines = np.flatnonzero(rows == row)
            day = int((kill.time - origins[lines[0]]) // DAY) if len(lines) else -1
            if 0 <= day < peaks.shape[1]:
                cell = lines[0], day
                peaks[cell] = max(peaks[cell], oom_bump(max(kill.request_bytes, real[cell])))
            else:  # a pod that died before its first sample
                loose.append((oom_bump(kill.request_bytes), kill.time + DAY))
        ends = origins[:, None] + DAY * np.arange(1, peaks.shape[1] + 1)
        sizes, times = np.concatenate([np.array([peaks[peaks > 0], ends[peaks > 0]]).T, np.reshape(loose, (-1, 2))]).T
        weights = np.exp2((times - times.max(initial=0)) / DAY)
        return np.bincount(histograms.bucket(MEMORY_EDGES_BYTES, sizes), weights, BUCKETS).astype(np.float64)
