"""cAdvisor's history in Prometheus, as one sample for each container and minute.

It reads the stored points. `rate` over a window that suits any scrape interval would flatten CPU peaks, and a range
query would go on repeating a dead container.
"""

import json
import re
from collections.abc import AsyncIterator
from typing import NamedTuple

import msgspec
import numpy as np

from streams.decoding.batch import BadInputError
from streams.decoding.points import CPU, MEMORY, SANDBOX, Labels
from streams.sources import past_owners
from streams.sources.destination import SourceError
from streams.sources.prometheus import Prometheus, Series, TooLargeError
from streams.units import HOUR, MINUTE
from streams.windows.counters import MAX_CPU_SECONDS, MAX_GAP_SECONDS, Counters
from streams.windows.samples import Floats, Indices, Samples, coder, no_counts

_CHUNK_SECONDS = 6 * HOUR
_SHORTEST_CHUNK_SECONDS = 5 * MINUTE


class _Share(NamedTuple):
    """What one query asks for."""

    namespaces: list[str]
    seconds: int

    def halves(self) -> list["_Share"]:
        if middle := len(self.namespaces) // 2:
            return [self._replace(namespaces=part) for part in (self.namespaces[:middle], self.namespaces[middle:])]
        shorter = self._replace(seconds=self.seconds // 2 // MINUTE * MINUTE)
        return [shorter] if shorter.seconds >= _SHORTEST_CHUNK_SECONDS else []


class Backfill:
    def __init__(self, prometheus: Prometheus, matchers: str, start: int, end: int) -> None:
        """`matchers` are PromQL's, without braces. The times are whole minutes."""
        self.done = 0.0
        """The part of the work, from 0 to 1."""
        self.unowned: set[past_owners.Key] = set()
        """The pods of which kube-state-metrics knew nothing."""
        self._prometheus, self._matchers, self._start, self._end = prometheus, matchers, start, end

    async def chunks(self) -> AsyncIterator[Samples]:
        """The oldest first. A query that proves too large is halved, and stays so."""
        namespaces = await self._namespaces()
        shares = [_Share(namespaces, _CHUNK_SECONDS)]
        for first in range(self._start, self._end, _CHUNK_SECONDS):
            last = min(first + _CHUNK_SECONDS, self._end)
            pending, shares = [(share, first) for share in shares], []
            while pending:
                share, start = pending.pop()
                end = min(start + share.seconds, last)
                try:
                    samples = await self._read(share.namespaces, start, end)
                except TooLargeError:
                    if not (halves := share.halves()):
                        raise
                    pending += [(half, start) for half in halves]
                    continue
                self.done += (end - start) / (self._end - self._start) * len(share.namespaces) / len(namespaces)
                yield samples
                if end < last:
                    pending.append((share, end))
                else:
                    shares.append(share)

    def _selector(self, *matchers: str) -> str:
        return "{" + ",".join(filter(None, (*matchers, self._matchers))) + "}"

    async def _namespaces(self) -> list[str]:
        series = self._selector(f'__name__=~"{CPU}|{MEMORY}"', 'container!=""')
        if len(clusters := await self._prometheus.label_values("cluster", series, self._start, self._end)) > 1:
            one = f"cluster={json.dumps(clusters[0])}"
            raise SourceError(f"the history is of {len(clusters)} clusters; choose one, as in --match '{one}'")
        if not (namespaces := await self._prometheus.label_values("namespace", series, self._start, self._end)):
            raise SourceError(f"Prometheus has no {series} in that time; it must scrape the kubelets' cAdvisor")
        return namespaces

    async def _read(self, namespaces: list[str], start: int, end: int) -> Samples:
        within = f"namespace=~{json.dumps('|'.join(map(re.escape, namespaces)))}"
        containers = self._selector(within, 'container!=""', f'container!="{SANDBOX}"', 'pod!=""')
        # Prometheus 3 leaves out the first instant of a range.
        seconds = end - start + 1
        cpu = await self._prometheus.query(f"{CPU}{containers}[{seconds + MAX_GAP_SECONDS}s]", end)
        memory = await self._prometheus.query(f"{MEMORY}{containers}[{seconds}s]", end)
        around = f"{self._selector(within)}[{seconds + 2 * HOUR}s]"
        owners = await past_owners.workloads(self._prometheus, around, end + HOUR)
        codes = coder()

        def row(labels: dict[str, str]) -> int:
            pod = labels["namespace"], labels["pod"]
            if pod not in owners:
                self.unowned.add(pod)
            workload = owners.get(pod, "") if owners else past_owners.by_name(pod[1])
            # A name with a space is refused later, with all its samples, by the slash that stands for it.
            return codes[" ".join(part.replace(" ", "//") for part in (*pod, labels["container"], workload))]

        cpu_rows, memory_rows = (np.array([row(each.metric) for each in part], np.intp) for part in (cpu, memory))
        shape = len(codes), (end - start) // MINUTE
        cores, size, time = (
            np.full(shape, np.nan),
            np.full(shape, np.nan),
            np.zeros(shape) + np.arange(0, end - start, MINUTE),
        )
        lines, when, values = _points(memory, start, end)
        np.fmax.at(size, (memory_rows[lines], (when // MINUTE).astype(np.intp)), np.where(values > 0, values, np.nan))
        rows, when, values = _rates(cpu, cpu_rows, start, end)
        cells = rows, (when // MINUTE).astype(np.intp)
        np.fmax.at(cores, cells, values)
        time[cells] = when
        filled = np.nonzero(~(np.isnan(cores) & np.isnan(size)))
        return Samples(
            list(codes), filled[0].astype(np.int32), start + time[filled].round(3), cores[filled].round(6), size[filled]
        )


def _points(found: list[Series], start: int, end: int) -> tuple[Indices, Floats, Floats]:
    """The series, the time since `start` and the value of each point that is a number."""
    points = [series.points() for series in found]
    time, values = np.concatenate([np.zeros((0, 2)), *points]).T
    lines = np.repeat(np.arange(len(found)), np.fromiter(map(len, points), np.intp))
    kept = (time >= start) & (time < end) & np.isfinite(values) & (values >= 0)
    return lines[kept], time[kept] - start, values[kept]


def _rates(found: list[Series], rows: Indices, start: int, end: int) -> tuple[Indices, Floats, Floats]:
    lines, time, values = _points(found, start - MAX_GAP_SECONDS, end)
    runs, counts, counters = coder(), no_counts(len(lines)), Counters.over((end - start + MAX_GAP_SECONDS) // MINUTE)
    try:
        counts["run"] = np.array([runs[msgspec.convert(series.metric, Labels).run()] for series in found], np.uint32)[
            lines
        ]
    except BadInputError as error:
        raise SourceError(str(error)) from None
    counts["cpu_seconds"] = np.where(values <= MAX_CPU_SECONDS, values, np.nan)
    if len(counters.add(rows[lines], time, counts)):
        raise TooLargeError("a container has thousands of series in a few minutes")
    rows, time, cores = counters.rates()
    inside = time >= MAX_GAP_SECONDS
    return rows[inside], time[inside] - MAX_GAP_SECONDS, cores[inside]
