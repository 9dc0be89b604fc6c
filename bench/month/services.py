"""The services of the simulated month: their demand, from public traces, and the sizes that their owners chose."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tests.builders import DAY, MIB, MINUTE
from tests.harness import SHARED

SAMPLE_SECONDS = 5 * MINUTE
SAMPLES_A_DAY = DAY // SAMPLE_SECONDS
HPA_UTILIZATION = 0.6
_SCALING = ("patch", "live", "patch", "hpa")


class Template(NamedTuple):
    millicores: int
    memory_bytes: int
    limit_bytes: int
    release: int = 1


@dataclass(frozen=True)
class Service:
    name: str
    scaling: str
    """What sets its count: the replicas `patch`, the `live` target, or an `hpa` on CPU."""
    replicas: int
    template: Template
    apart: bool
    """Whether no two of its pods may share a node."""
    start_minutes: int
    demand_millicores: np.ndarray
    """Of all pods together, for each sample."""
    memory_bytes: np.ndarray
    """Of one pod."""


def traces(count, rng):
    """Pairs of CPU and memory, from Bitbrains and Google in turn. Idle and gappy series are left out."""
    sources = []
    for name in ("bitbrains_rnd_2013", "google_2011_jobs"):
        with np.load(SHARED / "data" / "usage" / f"{name}.npz") as file:
            cpu, memory = (
                file[field][:, : file[field].shape[1] // SAMPLES_A_DAY * SAMPLES_A_DAY] for field in ("cpu", "memory")
            )
        week = np.nan_to_num(cpu[:, : 7 * SAMPLES_A_DAY])
        usable = np.flatnonzero((np.isnan(cpu).mean(axis=1) < 0.02) & (np.median(week, axis=1) > 0.05))
        sources.append([(_filled(cpu[row]), _filled(memory[row])) for row in rng.permutation(usable)])
    return [pair for pairs in zip(*sources, strict=False) for pair in pairs][:count]


def _filled(series):
    known = np.flatnonzero(~np.isnan(series))
    return np.interp(np.arange(len(series)), known, series[known])


def services(pairs, days, rng):
    """Owners size by the first week: its busy hours fill 35 to 85% of the CPU, and its peak 45 to 90% of the memory."""
    found, week = [], slice(7 * SAMPLES_A_DAY)
    for number, (cpu, memory) in enumerate(pairs):
        scaling = _SCALING[number // 2 % len(_SCALING)]
        replicas, millicores = int(rng.choice([2, 3, 4, 6, 8, 12, 16])), int(rng.choice([250, 500, 1000, 2000]))
        request = int(min(millicores * rng.choice([1, 2, 4]), 4000) * 1.024) * MIB
        busy = HPA_UTILIZATION if scaling == "hpa" else rng.uniform(0.35, 0.85)
        demand = cpu / np.quantile(cpu[week], 0.99) * replicas * millicores * busy
        # A working set never falls to nothing, as a hypervisor's active memory does: half of it is fixed.
        held = (1 + memory / memory[week].max()) / 2 * request * rng.uniform(0.45, 0.9)
        template = Template(millicores, request, math.ceil(request * rng.choice([1, 1, 1.5, 2])))
        apart = scaling == "patch" and replicas <= 4
        series = (np.resize(each, days * SAMPLES_A_DAY) for each in (demand, held))
        found.append(Service(f"service-{number}", scaling, replicas, template, apart, int(rng.integers(1, 4)), *series))
    return found
