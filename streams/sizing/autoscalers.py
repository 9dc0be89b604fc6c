"""What a HorizontalPodAutoscaler does to its workload, whichever API version describes it."""

from typing import NamedTuple

import msgspec

from streams.cluster.controllers import HorizontalPodAutoscaler, Metric

_V1_METRICS = "autoscaling.alpha.kubernetes.io/metrics"
_DEFAULT_CPU_PERCENT = 80


class Autoscaler(NamedTuple):
    name: str
    min_replicas: int
    max_replicas: int | None
    utilization: dict[tuple[str, str], int]
    """Percent of the request, by resource and container. The container is empty for the whole pod."""
    other_metrics: list[str]

    def watches(self, resource: str, container: str) -> bool:
        """Whether a change to this request would change the count."""
        return (resource, "") in self.utilization or (resource, container) in self.utilization


def autoscaler(hpa: HorizontalPodAutoscaler) -> Autoscaler:
    spec, utilization, others = hpa.spec, {}, []
    metrics = spec.metrics + _annotated_metrics(hpa)
    if spec.target_cpu_percent or not metrics:
        utilization["cpu", ""] = max(spec.target_cpu_percent or _DEFAULT_CPU_PERCENT, 1)
    for metric in metrics:
        source = metric.resource or metric.container_resource
        if source and (percent := source.target.average_utilization or source.target_average_utilization):
            utilization[source.name, source.container] = max(percent, 1)
        if not source or source.name != "cpu":
            others.append(source.name if source else metric.type[:63])
    return Autoscaler(hpa.metadata.name, spec.min_replicas, spec.max_replicas, utilization, sorted(set(others))[:20])


def _annotated_metrics(hpa: HorizontalPodAutoscaler) -> tuple[Metric, ...]:
    """autoscaling/v1 has a field for CPU alone, and keeps the rest in an annotation."""
    try:
        return msgspec.json.decode(hpa.metadata.annotations.get(_V1_METRICS, "[]"), type=tuple[Metric, ...])
    except msgspec.DecodeError:
        return (Metric(type="unreadable"),)
