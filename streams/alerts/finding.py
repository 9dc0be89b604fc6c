"""What a rule has found, before it is stamped with a cluster and a time."""

from typing import NamedTuple

from streams.cluster.snapshot import WorkloadKey
from streams.events.alerts import Alert, Severity
from streams.events.base import message_id, moment

_NAMES_SHOWN = 3


class Finding(NamedTuple):
    name: str
    subject: dict[str, str]
    """The alert's labels. Their values make its id."""
    severity: Severity
    reason: str
    values: dict[str, float]

    @property
    def key(self) -> tuple[str, ...]:
        return self.name, *self.subject.values()

    def alert(self, cluster: str, time: float) -> Alert:
        return Alert(
            id=message_id("alert", cluster, *self.key),
            cluster=cluster,
            time=moment(time),
            reason=self.reason,
            name=self.name,
            status="firing",
            severity=self.severity,
            labels={"cluster": cluster} | self.subject,
            values=self.values,
        )


def about(workload: WorkloadKey) -> dict[str, str]:
    return {"namespace": workload.namespace, "kind": workload.kind, "workload": workload.name}


def some_of(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
