"""A backtest as a picture: each policy's trade of capacity for shortfall, then the largest workloads over time."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from streams.backtest.days import DAY_MINUTES
from streams.backtest.output import NAMES
from streams.backtest.scores import MEASURES, TRACE_MINUTES, Measure, Policy, Score, Tallies, total
from streams.report.words import safe

_WORKLOADS, _DAYS = 3, 4
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS: dict[Policy, str] = {
    "current": "#555555",
    "kubetide": "#0072B2",
    "hpa": "#E69F00",
    "crane": "#009E73",
    "vpa": "#CC79A7",
}
_MARKERS: dict[Policy, str] = {"current": "s", "kubetide": "o", "hpa": "^", "crane": "D", "vpa": "v"}


def save(scores: list[Score], path: Path) -> None:
    traced = sorted((each for each in scores if each.traces), key=lambda each: -each.tallies["live", "hpa"].demand)
    traced, tallies = traced[:_WORKLOADS], total(scores)
    measures = list(dict.fromkeys(measure for measure, _ in tallies))
    figure = Figure(figsize=(13, 3.2 + 2.3 * len(traced)), layout="constrained")
    grid = figure.add_gridspec(1 + len(traced), len(measures), height_ratios=[1.35] + [1] * len(traced))
    for column, measure in enumerate(measures):
        _trade(figure.add_subplot(grid[0, column]), measure, tallies)
    for row, each in enumerate(traced, start=1):
        _trace(figure.add_subplot(grid[row, :]), each, legend=row == 1)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def _trade(axes: Axes, measure: Measure, tallies: Tallies) -> None:
    right, top = 1.0, 0.001
    for (name, policy), tally in tallies.items():
        if name == measure and tally.demand:
            capacity = tally.bought / tally.demand
            risk = tally.overruns / tally.days if measure == "memory" else tally.unserved / tally.demand
            axes.scatter(
                capacity,
                risk,
                70,
                _COLOURS[policy],
                marker=_MARKERS[policy],
                label=NAMES[policy],
                clip_on=False,
                zorder=3,
            )
            right, top = max(right, capacity), max(top, risk)
    axes.set(title=MEASURES[measure], xlabel="capacity / demand", xlim=(0, right * 1.15), ylim=(0, top * 1.5))
    axes.set_ylabel("days with an overrun" if measure == "memory" else "demand unserved")
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    if axes.collections:
        axes.legend(ncols=3, frameon=False, fontsize=9, loc="upper center", columnspacing=0.6, handletextpad=0.1)


def _trace(axes: Axes, score: Score, legend: bool) -> None:
    last = max(score.traces["demand"])
    starts = range(last - (_DAYS - 1) * DAY_MINUTES, last + 1, DAY_MINUTES)
    blank = np.full(DAY_MINUTES // TRACE_MINUTES, np.nan)
    cores = {
        name: np.concatenate([trace.get(start, blank) for start in starts]) / 1000
        for name, trace in score.traces.items()
    }
    times = np.arange(starts[0], last + DAY_MINUTES, TRACE_MINUTES).astype("datetime64[m]")
    known = np.flatnonzero(~np.isnan(cores["demand"]))
    shown = slice(known[0], known[-1] + 1)
    axes.fill_between(times[shown], cores["demand"][shown], step="post", color="#CCCCCC", linewidth=0, label="demand")
    for policy in ("current", "hpa", "kubetide"):
        axes.step(
            times[shown], cores[policy][shown], where="post", color=_COLOURS[policy], linewidth=1.2, label=NAMES[policy]
        )
    axes.set_title(safe(f"{score.cluster}: {score.key}")[:120], loc="left", fontsize=10, parse_math=False)
    axes.set(ylabel="cores", ylim=(0, None), xmargin=0)
    axes.xaxis.set_major_locator(locator := AutoDateLocator())  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    if legend:
        axes.legend(ncols=4, frameon=False, fontsize=9, loc="lower right", bbox_to_anchor=(1, 0.97))
