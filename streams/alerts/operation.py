"""Alerts on the feed itself. They need the wall clock, so the worker asks for them. Times are Unix seconds."""

from streams.alerts.finding import Finding
from streams.alerts.settings import AlertSettings
from streams.events.alerts import Alert
from streams.events.base import moment
from streams.units import MINUTE, counted


def silent(cluster: str, last_heard: float, wall_now: float, settings: AlertSettings) -> Alert | None:
    """The same message for as long as the silence lasts."""
    rule = settings.cluster_silent
    due = last_heard + rule.after_minutes * MINUTE
    if not rule.enabled or wall_now < due:
        return None
    reason = (
        f"Cluster {cluster} has sent nothing since {moment(last_heard):%Y-%m-%d %H:%M} UTC, so its advice and alerts "
        "are stale; check its collector and the way from there to Kafka."
    )
    return Finding("cluster_silent", {}, rule.severity, reason, {"last_heard": last_heard}).alert(cluster, due)


def rejected_input(
    cluster: str, count: int, last_reason: str, last_time: float, wall_now: float, settings: AlertSettings
) -> Alert | None:
    """`count` is how many samples, objects or records this run of rejections has lost."""
    rule = settings.rejected_input
    if not rule.enabled or count < rule.min_count or wall_now >= last_time + rule.quiet_minutes * MINUTE:
        return None
    reason = (
        f"Cluster {cluster} has had {counted(count, 'input')} rejected, so fix the producer from what the `rejected` "
        f"topic says; the latest was {last_reason.rstrip('.')}."
    )
    return Finding("rejected_input", {}, rule.severity, reason, {"count": count}).alert(cluster, last_time)
