"""What the metrics API serves: a `PodMetricsList`, or one `PodMetrics`."""

from typing import Any

from streams.decoding.batch import BadInputError, Origin
from streams.decoding.rows import Row, as_columns
from streams.decoding.samples import SampleColumns

KINDS = ("PodMetricsList", "PodMetrics")


def is_pod_metrics(message: dict[str, Any]) -> bool:
    match message:
        case {"kind": "List", "items": [{"kind": "PodMetrics"}, *_] as items}:  # as kubectl prints them
            return all(type(item) is dict and item.get("kind") == "PodMetrics" for item in items)
    return message.get("kind") in KINDS


def add(message: dict[str, Any], origin: Origin, columns: SampleColumns) -> None:
    items, cluster = [message] if message["kind"] == "PodMetrics" else message.get("items"), message.get("cluster")
    if not isinstance(items, list | None):
        raise BadInputError("`items` must be an array of PodMetrics")
    rows = []
    for number, item in enumerate(items or (), start=1):
        try:
            time, namespace, pod = item["timestamp"], item["metadata"]["namespace"], item["metadata"]["name"]
            for container in item["containers"] or ():
                usage = container["usage"]
                cpu, memory = usage.get("cpu"), usage.get("memory")
                rows.append(Row(cluster, time, namespace, pod, container["name"], None, cpu, memory))
        except (KeyError, TypeError, AttributeError):
            needs = "`timestamp`, `metadata.namespace`, `metadata.name`, and `containers` with `name` and `usage`"
            columns.refuse(origin, f"item {number}: PodMetrics needs {needs}")
    columns.add_columns(as_columns(rows), origin)
