"""cAdvisor's series, one point a message, as prometheus-kafka-adapter and Vector send them."""

import math
from typing import Any

from streams.decoding.batch import BadInputError, Origin
from streams.decoding.rows import CountRow, Row
from streams.decoding.samples import SampleColumns

CPU = "container_cpu_usage_seconds_total"
MEMORY = "container_memory_working_set_bytes"
SANDBOX = "POD"


def add(message: dict[str, Any], origin: Origin, columns: SampleColumns) -> None:
    labels = message.get("labels", message.get("tags"))
    if type(labels) is not dict:
        raise BadInputError("`labels` must be an object of the series' labels")
    label = labels.get
    container, pod = label("container") or label("container_name"), label("pod") or label("pod_name")
    try:
        value = float(message["value"] if "value" in message else _vector_value(message))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise BadInputError("`value` must be a number, and in Vector's form of `kind` absolute") from None
    # Without a container it is the total of a pod or a node. NaN marks the end of a series.
    if not container or container == SANDBOX or not math.isfinite(value):
        columns.skipped += 1
    elif message["name"] == MEMORY:
        row = Row(label("cluster"), message.get("timestamp"), label("namespace"), pod, container, None, None, value)
        columns.add_row(row, origin)
    else:
        place = (label("cluster"), message.get("timestamp"), label("namespace"), pod, container)
        columns.add_count(CountRow(*place, None, None, None, value, run(labels)), origin)


def run(labels: dict[str, Any]) -> str:
    """The cgroup. Labels that name the scraper are left out, so that two Prometheus replicas give one series."""
    if labels.get("cpu", "total") != "total":
        raise BadInputError("the label `cpu` names a single core; start cAdvisor with --disable_metrics=percpu")
    return str(labels.get("id") or labels.get("name"))


def _vector_value(message: dict[str, Any]) -> Any:
    return (message.get("counter") or message["gauge"])["value"] if message["kind"] == "absolute" else None
