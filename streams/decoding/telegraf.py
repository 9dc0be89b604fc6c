"""Telegraf's `kubernetes` input, in its JSON form."""

from typing import Any

from streams.decoding import fields
from streams.decoding.batch import BadInputError, Origin
from streams.decoding.rows import CountRow, Row
from streams.decoding.samples import SampleColumns

MEASUREMENT = "kubernetes_pod_container"


def add(message: dict[str, Any], origin: Origin, columns: SampleColumns) -> None:
    try:
        tag, field = message["tags"].get, message["fields"].get
        # Telegraf writes 0 for what the kubelet left out. No running container has 0 of these two.
        memory, nanoseconds = field("memory_working_set_bytes") or None, field("cpu_usage_core_nanoseconds")
        nanocores = field("cpu_usage_nanocores")
        left_out = nanocores is None or (nanocores == 0 and (nanoseconds == 0 or not (memory or nanoseconds)))
        cores, cpu_seconds = None if left_out else nanocores / 1e9, nanoseconds and nanoseconds / 1e9
    except (KeyError, AttributeError, TypeError, OverflowError):
        raise BadInputError(f"{MEASUREMENT} needs `tags`, and `fields` that are numbers") from None
    place = (tag("cluster"), _time(message.get("timestamp")), tag("namespace"), tag("pod_name"), tag("container_name"))
    if left_out and cpu_seconds:
        columns.add_count(CountRow(*place, None, None, memory, cpu_seconds), origin)
    elif left_out and not memory:
        columns.skipped += 1
    else:
        columns.add_row(Row(*place, None, cores, memory), origin)


def _time(timestamp: Any) -> Any:
    """`json_timestamp_units` leaves no mark, but only one unit puts a time in our age."""
    if type(timestamp) is int and timestamp >= fields.LATEST:
        return next((timestamp / unit for unit in (10**3, 10**6, 10**9) if timestamp < fields.LATEST * unit), timestamp)
    return timestamp
