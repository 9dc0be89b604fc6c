"""The data behind the page."""

from typing import Any

import orjson

from streams.events.alerts import Alert
from streams.events.base import Advice, Message
from streams.events.costs import Cost
from streams.events.placement import Eviction, Replacement
from streams.events.rejected import Rejected
from streams.report import lines, patches, steps
from streams.report.board import Board
from streams.report.clusters import Cluster
from streams.report.workloads import Workload

Json = dict[str, Any]

_RECENT = 20


def overview(board: Board, state: str) -> bytes:
    """Everything but each workload's `detail`. `state` is a feed's, or `saved` for a page with no server to ask."""
    clusters = [_cluster(board.clusters[name]) for name in sorted(board.clusters)]
    return orjson.dumps({"state": state, "clusters": clusters})


def detail(board: Board, workload: Workload) -> bytes:
    """As `api.Detail` describes it."""
    found: Json = dict.fromkeys(("replicas", "resources", "patch"))
    found |= {message.type: orjson.Fragment(board.value(message)) for message in workload.messages}
    if patch := patches.patch_of(workload):
        found["patch"] = {"type": patch.type, "command": patch.command(), "document": patch.document}
    return orjson.dumps(found)


def _cluster(cluster: Cluster) -> Json:
    savings, plan = cluster.savings, cluster.scale_up
    resolved = (alert for alert in cluster.all(Alert) if alert.status == "resolved")
    advice: list[Advice] = [*filter(None, (savings, plan)), *cluster.evictions]
    advice += [workload.messages[0] for workload in cluster.workloads.values()]
    parts = {(ref.namespace, ref.kind, ref.name): part for ref, part in cluster.workload_savings.items()}
    costs = {cost.name: cost.per_hour for cost in cluster.latest_costs("workload")}
    return {
        "name": cluster.name,
        "time": cluster.time,
        "valid_until": max((message.valid_until for message in advice), default=None),
        "savings": savings and _fields(savings, "workloads"),
        "steps": [step._asdict() for step in steps.steps(cluster)],
        "alerts": [_fields(alert) for alert in (*cluster.firing, *_newest(resolved))],
        "workloads": [(*row, costs.get("/".join(row[:3])), parts.get(row[:3])) for row in cluster.rows.values()],
        "drains": [_drain(eviction) for eviction in cluster.evictions],
        "replacements": [_fields(swap, "pods") for swap in cluster.all(Replacement)],
        "scale_up": plan and _fields(plan, "placements"),
        "costs": _costs(cluster),
        "rejected": [_fields(fault) | {"place": lines.place(fault)} for fault in _newest(cluster.all(Rejected))],
    }


def _fields(message: Message, *without: str) -> Json:
    return message.model_dump(exclude={"id", "type", "cluster", *without})


def _newest(messages: Any) -> list[Any]:
    return sorted(messages, key=lambda message: message.time, reverse=True)[:_RECENT]


def _drain(eviction: Eviction) -> Json:
    return _fields(eviction, "pods") | {"pods": []} if eviction.blocked_by else _fields(eviction)


def _costs(cluster: Cluster) -> Json | None:
    if not (totals := cluster.latest_costs("cluster")):
        return None
    rates: dict[str, dict[float, float]] = {"cluster": {}, "idle": {}}
    hourly = [cost for cost in cluster.all(Cost) if cost.scope in rates]
    first = min(cost.start for cost in hourly)
    for cost in hourly:
        # The first hour and the running one are billed only in part.
        whole = cost.final and cost.start > first
        rates[cost.scope][cost.start.timestamp()] = cost.amount if whole else cost.per_hour
    shares = [*cluster.latest_costs("namespace"), *cluster.latest_costs("idle")]
    return _fields(totals[0]) | {
        "hours": [(hour, total, rates["idle"].get(hour, 0)) for hour, total in sorted(rates["cluster"].items())],
        "shares": [(cost.name if cost.scope == "namespace" else None, cost.per_hour) for cost in shares],
    }
