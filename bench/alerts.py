"""False alerts on real traces, and the detection of doublings and leaks injected into them.

python -m bench.alerts [FOLDER] [--half even|odd] [--only cost_jump|memory_growth]

Each series becomes a workload, and goes through the engine's windows and the real cost and alert advisors.
"""

import argparse
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streams.alerts.advisor import Alerts
from streams.costs.advisor import Costs
from streams.engine.engine import Engine
from streams.engine.replay import steps
from streams.prices.book import PriceBook
from streams.settings import Settings
from tests import builders, harness
from tests.builders import DAY, GIB, HOUR, MINUTE, START

STEP = 5 * MINUTE
STEPS_PER_DAY = DAY // STEP
LEAK_HOURS = (2, 6, 24, 72)
LIMIT_OVER_PEAK = 1.25
HALVES = {"even": slice(0, None, 2), "odd": slice(1, None, 2), None: slice(None)}


@dataclass
class Traces:
    """[series, steps], scaled to a mean of 2 cores and 4 GiB, so that no alert is lost under the least rise."""

    name: str
    cpu: np.ndarray
    memory: np.ndarray

    @classmethod
    def load(cls, path, half):
        data = np.load(path)
        cpu = data["cpu"].astype(float)
        memory = data["memory"].astype(float) if "memory" in data else cpu * np.nan
        memory[memory <= 0] = np.nan  # a running container never has an empty working set
        cpu, memory = (_resampled(grid, int(data["step"]))[:, : 30 * STEPS_PER_DAY] for grid in (cpu, memory))
        rows = np.flatnonzero(np.nansum(cpu, axis=1) > 0)[HALVES[half]]
        return cls(path.stem, 2 * _relative(cpu[rows]), 4 * GIB * _relative(memory[rows]))


def _resampled(grid, step):
    if step <= STEP:
        return grid[:, :: STEP // step]
    spread = np.full((len(grid), grid.shape[1] * step // STEP), np.nan)
    spread[:, :: step // STEP] = grid
    return spread


def _relative(grid):
    return grid / np.maximum(np.nansum(grid, axis=1) / np.maximum(np.isfinite(grid).sum(axis=1), 1), 1e-12)[:, None]


def _pod(row, replica, container, cpu, memory, first=0):
    """The Pod, then its samples from one step on."""
    name, created = f"w{row}-{replica}", START + int(first) * STEP
    yield from builders.at(created, builders.pod(name, f"StatefulSet/w{row}", "n", [container], created=created))
    for field, values in (("cpu", cpu), ("memory", memory)):
        if len(slots := np.flatnonzero(np.isfinite(values[first:])) + first):
            times = (START + slots * STEP).tolist()
            yield {"namespace": "shop", "pod": name, "container": "app", "time": times, field: values[slots].tolist()}


def episodes(events, name, every_seconds):
    """For each workload, when each of its alerts fired, when it turned critical, and when back (0 for never)."""
    # Any rise may page, as it would for a workload of any size.
    settings = Settings(alerts={"cost_jump": {"urgent_per_hour": 0}})
    prices, engine = PriceBook(settings.prices), Engine("default", settings)
    costs, alerts = Costs(settings.costs, prices), Alerts(settings.alerts, prices)
    found, firing, swept = defaultdict(list), set(), 0
    for step in steps(harness.replay(events).recording.batches[0], every_minute=True):
        engine.add(step)
        if engine.now // every_seconds > swept:
            swept, view = engine.now // every_seconds, engine.view(settled=False)
            said = alerts.advise(view, costs.advise(view))
            engine.history.changed_from = math.inf
            if (section := "alerts/cost-jump" if name == "cost_jump" else "alerts") in said:
                now = {each.labels.get("workload"): each for each in said[section].values() if each.name == name}
                for workload, alert in now.items():
                    if workload not in firing:
                        found[workload].append([engine.now, 0, 0])
                    if alert.severity == "critical":
                        found[workload][-1][1] = found[workload][-1][1] or engine.now
                    elif found[workload][-1][1]:
                        found[workload][-1][2] = found[workload][-1][2] or engine.now
                firing = set(now)
    return found


def cost_events(traces, with_requests, doubled_from=None):
    """One node that never fills. A doubling is a second pod that asks for and uses the same as the first."""
    yield from builders.at(START, builders.node("n", "1000000", "8000Ti", instance_type="own"))
    end = None if doubled_from is None else doubled_from.max() + STEPS_PER_DAY
    for row, (cpu, memory) in enumerate(zip(traces.cpu[:, :end], traces.memory[:, :end], strict=True)):
        early = [np.nan_to_num(values[: 3 * STEPS_PER_DAY]) for values in (cpu, memory)]
        cores, size = (np.percentile(values, 95) * with_requests for values in early)
        container = builders.container(cpu=f"{cores * 1000:.0f}m", memory=f"{size:.0f}")
        yield from _pod(row, 0, container, cpu, memory)
        if doubled_from is not None:
            yield from _pod(row, 1, container, cpu, memory, doubled_from[row])


def memory_events(memory, limits):
    for row, (values, limit) in enumerate(zip(memory, limits, strict=True)):
        yield from _pod(row, 0, builders.container(limits={"memory": f"{limit:.0f}"}), values * np.nan, values)


def _delays(found, starts, deadlines, critical=False):
    """Hours from each injection to a new alert before its deadline; NaN for a miss."""
    delays = np.full(len(starts), np.nan)
    for row, (start, deadline) in enumerate(zip(START + starts * STEP, START + deadlines * STEP, strict=True)):
        times = (episode[critical] for episode in found[f"w{row}"])
        delays[row] = next(((time - start) / HOUR for time in times if start <= time < deadline), np.nan)
    return delays


def _wavering(found, starts, deadlines):
    """As `_delays`, to a second alert for one injection, or to a step back from critical."""
    delays = np.full(len(starts), np.nan)
    for row, (start, deadline) in enumerate(zip(START + starts * STEP, START + deadlines * STEP, strict=True)):
        own = [episode for episode in found[f"w{row}"] if start <= episode[0] < deadline]
        times = [fired for fired, _, _ in own[1:]] + [back for _, _, back in own if 0 < back < deadline]
        delays[row] = (min(times, default=np.nan) - start) / HOUR
    return delays


def _starts(count):
    return np.random.default_rng(0).integers(4 * STEPS_PER_DAY, 7 * STEPS_PER_DAY, count)


def _reporting(grid, starts):
    """Only a series with samples around its injection can show one."""
    around = starts[:, None] + np.arange(-STEPS_PER_DAY, STEPS_PER_DAY)
    return np.isfinite(np.take_along_axis(grid, around, axis=1)).mean(axis=1) >= 0.9


def _days(grid):
    """Counted in the hours that have a sample."""
    return np.isfinite(grid[:, : grid.shape[1] // 12 * 12]).reshape(len(grid), -1, 12).any(axis=2).sum() / 24


def measure_costs(traces, with_requests):
    unchanged = episodes(cost_events(traces, with_requests), "cost_jump", HOUR)
    starts = _starts(len(traces.cpu))
    doubled = episodes(cost_events(traces, with_requests, starts), "cost_jump", HOUR)
    delays = {
        kind: _delays(doubled, starts, starts + STEPS_PER_DAY, critical)[_reporting(traces.cpu, starts)]
        for kind, critical in (("doubling", False), ("paged", True))
    }
    return _days(traces.cpu), [critical > 0 for each in unchanged.values() for _, critical, _ in each], delays


def measure_memory(traces):
    """A leak adds to the trace at the rate that takes its median to the limit in so many hours."""
    memory = traces.memory[np.isfinite(traces.memory).any(axis=1)]
    limits, starts = LIMIT_OVER_PEAK * np.nanmax(memory, axis=1), _starts(len(memory))
    unchanged = episodes(memory_events(memory, limits), "memory_growth", STEP)
    detected, part = {}, memory[:, : 11 * STEPS_PER_DAY]
    for hours in LEAK_HOURS:
        rate = (limits - np.nanmedian(memory, axis=1)) / (hours * HOUR / STEP)
        leaking = part + rate[:, None] * np.maximum(np.arange(part.shape[1]) - starts[:, None], 0)
        killed = np.logical_or.accumulate(leaking >= limits[:, None], axis=1)
        found = episodes(memory_events(np.where(killed, np.nan, leaking), limits), "memory_growth", STEP)
        for kind, measure in ((f"{hours} h leak", _delays), (f"{hours} h wavering", _wavering)):
            detected[kind] = measure(found, starts, (~killed).sum(axis=1))[_reporting(memory, starts)]
    return _days(memory), [critical > 0 for each in unchanged.values() for _, critical, _ in each], detected


def show(title, results):
    print(f"{title}: false alerts per 100 workload-days, then the share detected and its median delay")
    days, false, detected = zip(*results.values(), strict=True)
    pooled = {kind: np.concatenate([each[kind] for each in detected]) for kind in detected[0]}
    rows = results | {"all": (sum(days), [critical for each in false for critical in each], pooled)}
    for name, (days, false, detected) in rows.items():
        found = (
            f"{kind} {np.isfinite(delays).mean():.1%} of {len(delays)}"
            + (f" in {np.nanmedian(delays):.1f} h" if np.isfinite(delays).any() else "")
            for kind, delays in detected.items()
            if len(delays)
        )
        rates = f"{100 * len(false) / days:5.2f} ({100 * sum(false) / days:.2f} critical) in {days:5.0f} days"
        print(f"  {name:22} {rates}; {', '.join(found)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, nargs="?", default=harness.SHARED / "data" / "usage", help="usage traces as .npz files"
    )
    parser.add_argument("--half", choices=["even", "odd"], help="every second series only")
    parser.add_argument("--only", choices=["cost_jump", "memory_growth"])
    options = parser.parse_args()
    traces = [Traces.load(path, options.half) for path in sorted(options.folder.glob("*.npz"))]
    if not traces:
        parser.error(f"{options.folder} has no traces")
    if options.only != "memory_growth":
        for with_requests, title in ((True, "with requests"), (False, "with no requests")):
            show(f"cost_jump {title}", {each.name: measure_costs(each, with_requests) for each in traces})
    if options.only != "cost_jump":
        show("memory_growth", {each.name: measure_memory(each) for each in traces if np.isfinite(each.memory).any()})


if __name__ == "__main__":
    main()
