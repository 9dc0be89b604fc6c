"""The latest messages, as a report for the terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from streams.events.base import Message
from streams.events.placement import Eviction, Replacement
from streams.events.rejected import Rejected
from streams.report import steps, words
from streams.report.clusters import Cluster, clusters
from streams.report.lines import place
from streams.report.workloads import Workload
from streams.units import counted

MAX_ROWS = 15
_MAX_WIDTH = 120
_STYLES = {"critical": "bold red", "warning": "yellow", "grow": "yellow", "shrink": "green", "can go": "green"}

Row = Sequence[str]
Parts = Iterator[RenderableType]


def show(messages: Iterable[Message]) -> None:
    """Prints the latest message of each id on standard output."""
    console = Console(highlight=False)
    console.width = min(console.width, _MAX_WIDTH) if console.is_terminal else 80
    with console.capture() as capture:
        for cluster in (found := clusters(messages)):
            for section in (_opening, _alerts, _workloads, _drains, _scale_up, _costs, _rejected):
                if parts := list(section(cluster)):
                    console.print(*parts, "", sep="\n")
    lines = capture.get().rstrip().split("\n") if found else ["There is no advice yet."]
    print(*(line.rstrip() for line in lines), sep="\n")


def _text(text: str, style: str = "") -> Text:
    """Never a plain string, in which rich would read markup."""
    return Text(words.safe(text), style or _STYLES.get(text, ""), overflow="fold")


def _table(rows: Sequence[Row], header: Row = (), right: Iterable[int] = ()) -> Parts:
    """Where the width runs out, the column with the longest text wraps."""
    if not rows:
        return
    table, shown = Table(box=None, show_header=bool(header), header_style="dim", pad_edge=False), rows[:MAX_ROWS]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    for number, width in enumerate(widths):
        rigid = width < min(max(widths), 24)
        table.add_column(
            header[number] if header else "", justify="right" if number in right else "left", no_wrap=rigid
        )
    for row in shown:
        table.add_row(*map(_text, row))
    yield Padding.indent(table, 2)
    if len(rows) > MAX_ROWS:
        yield _note(f"and {len(rows) - MAX_ROWS:,} more, which --json and the page have")


def _heading(text: str) -> Text:
    return _text(text, "bold")


def _note(text: str) -> RenderableType:
    return Padding.indent(_text(text, "dim"), 2)


def _opening(cluster: Cluster) -> Parts:
    yield _heading(f"Cluster {cluster.name}" + (f", as of {words.when(time)}" if (time := cluster.time) else ""))
    if headline := steps.headline(cluster):
        yield _text(f"{headline}.", "bold green" if headline.startswith("Save") else "")
    if todo := steps.steps(cluster):
        yield from (Text(), _heading("Do first"))
        yield from _table([(f"{number}.", step.text, step.effect) for number, step in enumerate(todo, start=1)])


def _alerts(cluster: Cluster) -> Parts:
    if firing := cluster.firing:
        yield _heading("Alerts")
        yield from _table([(alert.severity, alert.reason) for alert in firing])


def _workloads(cluster: Cluster) -> Parts:
    if not cluster.workloads:
        return
    growing, shrinking = cluster.ranked("grow"), cluster.ranked("shrink")
    yield _heading("Workloads")
    header = ("", "workload", "replicas", "CPU a pod", "memory a pod")
    # Neither kind of change may crowd out the other.
    room = max(MAX_ROWS // 2, MAX_ROWS - len(shrinking))
    ordered = growing[:room] + shrinking + growing[room:] + cluster.ranked("keep")
    yield from _table([_workload_row(workload) for workload in ordered], header)
    if growing or shrinking:
        yield _note("A row's changes are safe together; `kubetide patches` writes them as files.")
    if unadvised := cluster.ranked("no advice"):
        reasons = Counter(workload.messages[-1].reason for workload in unadvised)
        for reason, count in reasons.most_common(3):
            yield _note(f"No advice for {counted(count, 'workload')}. {reason}")
        if rest := sum(count for _, count in reasons.most_common()[3:]):
            yield _note(f"No advice for {counted(rest, 'more workload')}, for other reasons.")


def _workload_row(workload: Workload) -> Row:
    count = "" if workload.count is None else words.change(str(workload.count), str(workload.patched_count))
    return (
        workload.verdict,
        f"{workload.ref.namespace}/{workload.ref.name}",
        count + (f" ({workload.count_note})" if workload.count_note else ""),
        words.cpu_change(workload.request, workload.patched_request) if workload.resources else "",
        words.memory_change(workload.request, workload.patched_request) if workload.resources else "",
    )


def _drains(cluster: Cluster) -> Parts:
    if evictions := cluster.evictions:
        yield _heading("Drains")
        yield from _table([_drain_row(eviction) for eviction in evictions], ("", "a month", ""), right=[1])
    if swaps := cluster.all(Replacement):
        yield from (Text(), _heading("Replacements")) if evictions else (_heading("Replacements"),)
        yield from _table([(swap.reason,) for swap in swaps])


def _drain_row(eviction: Eviction) -> Row:
    """A node's name can take half the width, so it gets no column of its own."""
    why = eviction.reason if eviction.node in eviction.reason else f"{eviction.node}: {eviction.reason}"
    return (
        "blocked" if eviction.blocked_by else "can go",
        words.monthly(eviction.saving_per_hour, eviction.currency),
        why,
    )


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
    costs = [whole, *cluster.latest_costs("idle"), *cluster.latest_costs("namespace")]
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
    yield _note(f"Prices{', partly estimated' if whole.estimated else ''}: {whole.price_source}")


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
