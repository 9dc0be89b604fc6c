"""A backtest as JSON lines and as a table."""

from collections.abc import Iterator
from typing import Any

from rich import box
from rich.table import Table

from streams.backtest.scores import MEASURES, Policy, Score, Tallies, total
from streams.units import counted

NAMES: dict[Policy, str] = {
    "current": "as it ran",
    "kubetide": "kubetide",
    "hpa": "HPA",
    "crane": "Crane",
    "vpa": "VPA",
}


def lines(scores: list[Score]) -> Iterator[dict[str, Any]]:
    """One for each workload, then the total."""
    for each in scores:
        head = {"scope": "workload", "cluster": each.cluster, "workload": each.key._asdict()}
        yield {"type": "backtest"} | head | {"measures": _measures(total([each]))}
    yield {"type": "backtest", "scope": "total", "workloads": len(scores), "measures": _measures(total(scores))}


def _measures(tallies: Tallies) -> dict[str, dict[str, Any]]:
    measures: dict[str, dict[str, Any]] = {}
    for (measure, policy), tally in tallies.items():
        measures.setdefault(measure, {})[policy] = tally.figures(measure)
    return measures


def table(scores: list[Score]) -> Table:
    caption = "Capacity is what was bought over what was used; for memory, over the day's peak."
    title = f"Backtest of {counted(len(scores), 'workload')}"
    made = Table(
        "", "Sized by", title=title, caption=caption, box=box.SIMPLE_HEAD, title_justify="left", caption_justify="left"
    )
    for heading in ("Capacity", "Unserved\ndemand", "Memory\noverruns", "Changes\na day"):
        made.add_column(heading, justify="right")
    before = None
    for (measure, policy), tally in total(scores).items():
        if before not in (None, measure):
            made.add_row()
        figures, memory = tally.figures(measure), measure == "memory"
        made.add_row(
            "" if measure == before else MEASURES[measure],
            NAMES[policy],
            f"{figures['capacity']:,.2f}x" if tally.demand else "no use",
            f"{figures['unserved']:.2%}" if tally.demand and not memory else "",
            f"{tally.overruns:,} of {tally.days:,.0f}" if memory else "",
            f"{figures['changes_per_day']:.1f}",
            style="bold" if policy == "kubetide" else None,
        )
        before = measure
    return made
