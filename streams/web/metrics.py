"""The advice as Prometheus gauges, in base units. Expired advice is left out, so that nothing acts on it."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.metrics_core import GaugeMetricFamily

from streams.events.base import Amount
from streams.events.sizing import Replicas, Resources
from streams.report.board import Board
from streams.report.clusters import Cluster

_WORKLOAD = ("namespace", "kind", "workload")
_CONTAINER = (*_WORKLOAD, "container")
GAUGES: dict[str, tuple[str, tuple[str, ...]]] = {
    "newest_event_timestamp_seconds": ("The time of the newest event behind the advice.", ()),
    "current_replicas": ("The count that the workload asks for today.", _WORKLOAD),
    "recommended_replicas": ("The count to run now (live_target).", _WORKLOAD),
    "target_replicas": ("One count that covers the coming week.", _WORKLOAD),
    "uncapped_target_replicas": ("That count before any bound.", _WORKLOAD),
    "current_cpu_cores": ("Today's CPU request.", _CONTAINER),
    "current_memory_bytes": ("Today's memory request.", _CONTAINER),
    "target_cpu_cores": ("The CPU request to set, at today's count.", _CONTAINER),
    "target_memory_bytes": ("The memory request to set, at today's count.", _CONTAINER),
    "uncapped_target_cpu_cores": ("That CPU request before any cap.", _CONTAINER),
    "uncapped_target_memory_bytes": ("That memory request before any cap.", _CONTAINER),
    "drain_hourly_saving": ("What draining the node saves; blocked_by is empty if it can go.", ("node", "blocked_by")),
    "scale_up_nodes": ("Nodes to add for pending pods.", ("group", "zone")),
    "unschedulable_pods": ("Pending pods that no node can take.", ()),
    "hourly_saving": ("What following all the advice takes off the bill.", ("currency",)),
    "hourly_cost": ("The present rate of a cluster, its idle room or a namespace.", ("scope", "name", "currency")),
    "alerts_firing": ("Firing alerts.", ("name", "severity")),
}
"""Help and labels by name. Each name starts with `kubetide_`, and each gauge has a `cluster` label too."""

Reading = tuple[str, tuple[str, ...], float | None]


class Scrape:
    """Takes its readings at once, so that another thread may format them while the board changes."""

    def __init__(self, board: Board, now: float) -> None:
        self._readings = {name: list(_cluster(cluster, now)) for name, cluster in board.clusters.items()}

    def collect(self) -> list[GaugeMetricFamily]:
        families = {
            name: GaugeMetricFamily(f"kubetide_{name}", text, labels=("cluster", *labels))
            for name, (text, labels) in GAUGES.items()
        }
        for cluster, readings in self._readings.items():
            for name, labels, value in readings:
                if value is not None:
                    families[name].add_metric((cluster, *labels), value)
        return list(families.values())


def _cluster(cluster: Cluster, now: float) -> Iterator[Reading]:
    if time := cluster.time:
        yield "newest_event_timestamp_seconds", (), time.timestamp()
    for workload in cluster.workloads.values():
        for message in workload.messages:
            if message.valid_until.timestamp() >= now:
                yield from _sizing(message)
    yield from _nodes(cluster, now)
    for scope in ("cluster", "idle", "namespace"):
        for cost in cluster.latest_costs(scope):
            yield "hourly_cost", (scope, cost.name, cost.currency), cost.per_hour
    for labels, count in Counter((alert.name, alert.severity) for alert in cluster.firing).items():
        yield "alerts_firing", labels, count


def _sizing(advice: Replicas | Resources) -> Iterator[Reading]:
    workload = advice.workload.namespace, advice.workload.kind, advice.workload.name
    if isinstance(advice, Replicas):
        yield "current_replicas", workload, advice.current
        yield "recommended_replicas", workload, advice.live_target or None
        yield "target_replicas", workload, advice.target
        yield "uncapped_target_replicas", workload, advice.uncapped_target
        return
    for container in advice.containers:
        for field in ("current", "target", "uncapped_target"):
            amount: Amount | None = getattr(container, field)
            if amount:
                labels = (*workload, container.name)
                yield f"{field}_cpu_cores", labels, amount.cpu_millicores and amount.cpu_millicores / 1000
                yield f"{field}_memory_bytes", labels, amount.memory_bytes


def _nodes(cluster: Cluster, now: float) -> Iterator[Reading]:
    for eviction in cluster.evictions:
        if eviction.valid_until.timestamp() >= now:
            rule = eviction.blocked_by.rule if eviction.blocked_by else ""
            yield "drain_hourly_saving", (eviction.node, rule), eviction.saving_per_hour
    if (plan := cluster.scale_up) and plan.valid_until.timestamp() >= now:
        yield from (("scale_up_nodes", (nodes.group, nodes.zone or ""), nodes.count) for nodes in plan.nodes)
        yield "unschedulable_pods", (), plan.unschedulable_count
    if (savings := cluster.savings) and savings.valid_until.timestamp() >= now:
        yield "hourly_saving", (savings.currency,), savings.saving_per_hour
