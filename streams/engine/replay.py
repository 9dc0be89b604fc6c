"""Drives engines over a finite input, in event time."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streams.cluster.inventory import Sighting
from streams.decoding.batch import Batch, Fault, Origin
from streams.decoding.checker import Names
from streams.decoding.decoder import Decoder, one_for_each_origin
from streams.decoding.objects import UNTIMED
from streams.engine.engine import Engine
from streams.engine.ledger import Publication
from streams.settings import Settings
from streams.units import DAY, MINUTE
from streams.windows.samples import Floats, Samples

_SAMPLES_AT_ONCE = 100_000
_YEAR = 365 * DAY


class Recording:
    """A whole input, decoded, with each cluster's events in order of time."""

    def __init__(self, messages: Iterable[tuple[Origin, Any]], settings: Settings, wall_clock: float) -> None:
        """`wall_clock` counts only if no message has a time."""
        self.faults: list[Fault] = []
        self.skipped = 0
        self._samples: defaultdict[str, list[Samples]] = defaultdict(list)
        self._sightings: defaultdict[str, list[Sighting]] = defaultdict(list)
        decoder = Decoder(names := Names())
        for origin, message in messages:
            decoder.add(message, origin)
            if decoder.waiting_samples >= _SAMPLES_AT_ONCE:
                self._keep(decoder)
                decoder = Decoder(names)
        self._keep(decoder)
        self.faults = one_for_each_origin(self.faults)
        times = [part.time.min() for parts in self._samples.values() for part in parts]
        times += [seen.time for sightings in self._sightings.values() for seen in sightings]
        self.earliest = float(min(times, default=UNTIMED))
        self.earliest = wall_clock if self.earliest == UNTIMED else self.earliest
        self.batches = [self._sorted(cluster, settings.history.days * DAY) for cluster in sorted(self._sightings)]

    def _keep(self, decoder: Decoder) -> None:
        decoded = decoder.finish()
        self.faults += decoded.faults
        self.skipped += decoded.skipped
        for batch in decoded.batches:
            self._samples[batch.cluster] += [batch.samples] if batch.samples else []
            self._sightings[batch.cluster] += batch.sightings

    def _sorted(self, cluster: str, history_seconds: float) -> Batch:
        samples, sightings = _in_order(self._samples.pop(cluster)), self._sightings.pop(cluster)
        for seen in sightings:
            seen.time = self.earliest if seen.time == UNTIMED else seen.time
        sample_times = samples.time if samples else np.zeros(0)
        horizon = _horizon(np.append(sample_times, [seen.time for seen in sightings]), _YEAR, 0.5)
        kept = sorted((seen for seen in sightings if seen.time < horizon), key=lambda seen: seen.time)
        timely = int(sample_times.searchsorted(min(horizon, _horizon(sample_times, history_seconds, 0.01))))
        if lost := int(len(sightings) - len(kept) + len(sample_times) - timely):
            reason = "`time` is far in the future of the rest of the input; check the producer's clock"
            self.faults.append(Fault(Origin(f"input of {cluster}"), cluster, reason, lost))
        return Batch(cluster, samples[:timely] if samples else None, kept)


def _in_order(parts: list[Samples]) -> Samples | None:
    """Empties the list, so that the samples are held no more than twice."""
    if not parts:
        return None
    samples = Samples.joined(parts)
    parts.clear()
    return samples[np.argsort(samples.time, kind="stable")]


def _horizon(times: Floats, gap_seconds: float, share: float) -> float:
    """Files have no broker to judge the future by. There it starts after a long gap that few events lie beyond."""
    late = np.sort(times)[-max(math.ceil(len(times) * share), 2 if len(times) > 2 else 1) :]
    gaps = np.flatnonzero(np.diff(late) > gap_seconds)
    return float(late[gaps[0] + 1]) if len(gaps) else math.inf


def steps(batch: Batch, every_minute: bool) -> Iterator[Batch]:
    """A sorted batch in parts: one for each minute that has events, or else of a convenient size."""
    times = batch.samples.time if batch.samples else np.zeros(0)
    seen_times = np.array([seen.time for seen in batch.sightings])
    if every_minute:
        ends = (np.union1d(times // MINUTE, seen_times // MINUTE) + 1) * MINUTE
    else:
        ends = np.append(times[_SAMPLES_AT_ONCE::_SAMPLES_AT_ONCE], math.inf)
    first = first_seen = 0
    for last, last_seen in zip(times.searchsorted(ends).tolist(), seen_times.searchsorted(ends).tolist(), strict=True):
        samples = batch.samples[first:last] if batch.samples and last > first else None
        yield Batch(batch.cluster, samples, batch.sightings[first_seen:last_seen])
        first, first_seen = last, last_seen


class Replay:
    def __init__(self, recording: Recording, settings: Settings, placements: bool = False) -> None:
        self.recording = recording
        self.engines = {batch.cluster: Engine(batch.cluster, settings, placements) for batch in recording.batches}
        self.outcomes: defaultdict[tuple[str, str], int] = defaultdict(int)
        """How many samples and objects have met each outcome so far."""

    def publications(self, every_minute: bool) -> Iterator[Publication]:
        """All that a worker would publish if it swept every minute, or only the last word on each id."""
        for fault in self.recording.faults:
            message = fault.message(self.recording.earliest)
            yield Publication("rejected", message.id, message.type, self.recording.earliest, message, message.encode())
        runs = [self._run(batch, every_minute) for batch in self.recording.batches]
        yield from heapq.merge(*runs, key=lambda publication: publication.time)

    def _run(self, batch: Batch, every_minute: bool) -> Iterator[Publication]:
        engine = self.engines[batch.cluster]
        for step in steps(batch, every_minute):
            for outcome, count in engine.add(step).items():
                self.outcomes[outcome] += count
            if every_minute:
                yield from engine.sweep(settled=False)
        # One by one, since a long input ends with the costs of all its hours.
        yield from engine.ledger.news(engine.advise(settled=True), engine.now, settled=True)
