"""The latest messages, as a report for the terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from streams.events.base import Message
from streams.events.placement import Eviction, Replacement
from streams.events.rejected import Rejected
from streams.report import steps, terminal, words
from streams.report.clusters import Cluster, clusters
from streams.report.lines import place
from streams.report.workloads import Workload
from streams.units import counted

MAX_ROWS = 15
_MAX_CAUSES = 3
_MAX_ALIKE = 3
_STYLES = {"critical": "bold red", "warning": "yellow", "grow": "yellow", "shrink": "green", "can go": "green"}

Row = Sequence[str]
Parts = Iterator[RenderableType]


def show(messages: Iterable[Message]) -> None:
    """Prints the latest message of each id on standard output."""
    parts: list[RenderableType] = []
    for cluster in clusters(messages):
        for section in (_opening, _alerts, _workloads, _drains, _replacements, _scale_up, _costs, _rejected):
            if filled := list(section(cluster)):
                parts += [*filled, ""]
    terminal.show(parts or ["There is no advice yet."])


def _text(text: str, style: str = "") -> Text:
    return Text(words.safe(text), style or _STYLES.get(text, ""), overflow="fold")


def _table(rows: Sequence[Row], right: Iterable[int] = (), most: int = MAX_ROWS) -> Parts:
    """Where the width runs out, the column with the longest text wraps."""
    if not rows:
        return
    table, shown = Table(box=None, show_header=False, pad_edge=False), rows[:most]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    for number, width in enumerate(widths):
        table.add_column(justify="right" if number in right else "left", no_wrap=width < min(max(widths), 24))
    for row in shown:
        table.add_row(*map(_text, row))
    yield Padding.indent(table, 2)
    yield from _rest(len(rows) - most)


def _rest(rows: int) -> Parts:
    if rows > 0:
        yield _note(f"and {rows:,} more, which --json and the page have")


def _heading(text: str) -> Text:
    return _text(text, "bold")


def _note(text: str) -> RenderableType:
    return Padding.indent(_text(text, "dim"), 2)


def _opening(cluster: Cluster) -> Parts:
    yield _heading(f"Cluster {cluster.name}" + (f", as of {words.when(time)}" if (time := cluster.time) else ""))
    if headline := steps.headline(cluster):
        yield _text(headline, "bold green" if headline.startswith("Save") else "")
    if todo := steps.steps(cluster):
        yield from (Text(), _heading("Do first"))
        yield from _table([(f"{number}.", step.text, step.effect) for number, step in enumerate(todo, start=1)])


def _alerts(cluster: Cluster) -> Parts:
    """One kind of alert on many workloads must not crowd out the others."""
    alike: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for alert in cluster.firing:
        alike[alert.severity, alert.name].append(alert.reason)
    rows: list[Row] = []
    for (severity, name), reasons in alike.items():
        rows += [(severity, f"{name}: {reason}") for reason in reasons[:_MAX_ALIKE]]
        rows += [("", f"and {len(rest):,} more of {name}")] if (rest := reasons[_MAX_ALIKE:]) else []
    if rows:
        yield _heading("Alerts")
        yield from _table(rows, most=len(rows))


def _workloads(cluster: Cluster) -> Parts:
    if not cluster.workloads:
        return
    growing, shrinking = cluster.ranked("grow"), cluster.ranked("shrink")
    yield _heading("Workloads")
    # Neither kind of change may crowd out the other.
    room = max(MAX_ROWS // 2, MAX_ROWS - len(shrinking))
    if ordered := growing[:room] + shrinking + growing[room:] + cluster.ranked("no patch") + cluster.ranked("keep"):
        yield from _workload_table([_workload_row(workload) for workload in ordered[:MAX_ROWS]])
        yield from _rest(len(ordered) - MAX_ROWS)
    if growing or shrinking:
        yield _note("A row's changes are safe together; `kubetide patches` writes them as files.")
    if any(workload.by_hand for workload in ordered[:MAX_ROWS]):
        yield _note("No patch is made for a Job, a bare pod, or a workload whose object is missing from the input.")
    causes = Counter(workload.messages[-1].reason for workload in cluster.ranked("no advice")).most_common()
    for reason, count in causes[:_MAX_CAUSES]:
        yield _note(_no_advice(count, reason))
    if rest := sum(count for _, count in causes[_MAX_CAUSES:]):
        yield _note(f"No advice for {counted(rest, 'more workload')}, for other reasons.")


def _no_advice(count: int, reason: str) -> str:
    """A reason speaks of one workload, and may open with "No count is advised:", which need not be said twice."""
    opening, cause = f"No advice for {counted(count, 'workload')}", reason.partition(" advised: ")[2]
    return f"{opening}, {'each ' * (count > 1)}because {cause}" if cause else f"{opening}. {reason}"


def _workload_row(workload: Workload) -> Row:
    count = "" if workload.count is None else words.change(str(workload.count), str(workload.patched_count))
    return (
        workload.verdict,
        words.safe(f"{workload.ref.namespace}/{workload.ref.name}"),
        count + (f" ({workload.count_note})" if workload.count_note else ""),
        words.cpu_change(workload.request, workload.new_request) if workload.resources else "",
        words.memory_change(workload.request, workload.new_request) if workload.resources else "",
    )


def _workload_table(rows: list[Row]) -> Parts:
    """A name that is too long for its column gets a line of its own, so that it can still be read and copied."""
    rows = [("", "workload", "replicas", "CPU a pod", "memory a pod"), *rows]
    first, longest, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    room = max(0, min(longest, terminal.console().width - sum(width + 2 for width in (first, *widths)) - 2))
    for verdict, name, *figures in rows:
        gap = "\n" + " " * (first + 2 + room) if len(name) > room else " " * (room - len(name))
        cells = "  ".join(figure.ljust(width) for figure, width in zip(figures, widths, strict=True)).rstrip()
        line = Text.assemble(_text(verdict), " " * (first + 2 - len(verdict)), name, gap, "  ", cells, overflow="fold")
        yield Padding(line, (0, 0, 0, 2), style="" if verdict else "dim", expand=False)


def _drains(cluster: Cluster) -> Parts:
    if evictions := cluster.evictions:
        yield _heading("Drains, and what each saves a month")
        yield from _table([_drain_row(eviction) for eviction in evictions], right=[1])


def _drain_row(eviction: Eviction) -> Row:
    """A node's name can take half the width, so it gets no column of its own."""
    why = eviction.reason if eviction.node in eviction.reason else f"{eviction.node}: {eviction.reason}"
    return (
        "blocked" if eviction.blocked_by else "can go",
        words.monthly(eviction.saving_per_hour, eviction.currency),
        why,
    )


def _replacements(cluster: Cluster) -> Parts:
    if swaps := cluster.all(Replacement):
        yield _heading("Replacements, and what each saves a month")
        yield from _table([(words.monthly(it.saving_per_hour, it.currency), it.reason) for it in swaps], right=[0])


def _scale_up(cluster: Cluster) -> Parts:
    if plan := cluster.scale_up:
        yield _heading("Scale-up")
        yield Padding.indent(_text(plan.reason), 2)
        yield from _table([(f"+{each.count}", each.group, each.zone or "") for each in plan.nodes])
        stuck = Counter((pod.workload or f"{pod.namespace}/{pod.name}", pod.reason) for pod in plan.unschedulable)
        yield from _table([(f"{name}: {reason}",) for name, reason in stuck])


def _costs(cluster: Cluster) -> Parts:
    if not (totals := cluster.latest_costs("cluster")):
        return
    whole = totals[0]
    costs = [whole, *cluster.latest_costs("idle"), *(it for it in cluster.latest_costs("namespace") if it.per_hour)]
    rows = [
        (
            f"namespace {cost.name}" if cost.scope == "namespace" else cost.scope,
            words.monthly(cost.per_hour, cost.currency),
            f"{cost.per_hour / whole.per_hour:.0%}" if whole.per_hour else "",
        )
        for cost in costs
    ]
    yield _heading("Costs a month, at the present rate")
    yield from _table(rows, right=[1, 2])
    yield _note(f"Prices: {whole.price_source}")


def _rejected(cluster: Cluster) -> Parts:
    by_reason: defaultdict[str, list[Rejected]] = defaultdict(list)
    for fault in sorted(cluster.all(Rejected), key=lambda fault: fault.offset or 0):
        by_reason[fault.reason].append(fault)
    if by_reason:
        yield _heading("Rejected input")
        rows = [
            (f"{sum(fault.count for fault in faults):,}", f"{reason} First at {place(faults[0])}.")
            for reason, faults in by_reason.items()
        ]
        yield from _table(rows, right=[0])
