"""The objects that own pods, and those that set rules for them."""

from typing import Any

from msgspec import field

from streams.cluster.metadata import Name, Object, Quantities, Reference, Selector, Shape, check
from streams.cluster.pods import PodTemplate, Present
from streams.cluster.quantities import Quantity


class JobSpec(Shape):
    template: PodTemplate | None = None


class JobTemplate(Shape):
    spec: JobSpec = field(default_factory=JobSpec)


class ControllerSpec(Shape):
    replicas: int | None = None
    template: PodTemplate | None = None
    job_template: JobTemplate | None = None
    backoff_limit: int | None = None
    pod_failure_policy: Present | None = None


class Controller(Object):
    """Any kind that makes pods from a template, custom ones included."""

    spec: ControllerSpec = field(default_factory=ControllerSpec)

    @property
    def template(self) -> PodTemplate | None:
        return self.spec.job_template.spec.template if self.spec.job_template else self.spec.template


class Namespace(Object):
    pass


class BudgetSpec(Shape):
    selector: Selector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Shape):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


class PodDisruptionBudget(Object):
    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus | None = None


class MetricTarget(Shape):
    average_utilization: int | None = None
    average_value: Quantity | None = None

    def __post_init__(self) -> None:
        check({"averageValue": self.average_value or 0})


class ResourceMetric(Shape):
    name: Name = ""
    container: Name = ""
    target: MetricTarget = field(default_factory=MetricTarget)
    target_average_utilization: int | None = None  # autoscaling/v2beta1


class Metric(Shape):
    type: str = ""
    resource: ResourceMetric | None = None
    container_resource: ResourceMetric | None = None


class HpaSpec(Shape):
    scale_target_ref: Reference = field(default_factory=Reference)
    min_replicas: int = 1
    max_replicas: int | None = None
    metrics: tuple[Metric, ...] = ()
    target_cpu_percent: int | None = field(default=None, name="targetCPUUtilizationPercentage")


class HorizontalPodAutoscaler(Object):
    spec: HpaSpec = field(default_factory=HpaSpec)


class ContainerPolicy(Shape):
    container_name: Name = ""
    mode: str = "Auto"
    min_allowed: Quantities = {}
    max_allowed: Quantities = {}
    controlled_resources: tuple[str, ...] | None = None
    controlled_values: str = "RequestsAndLimits"

    def __post_init__(self) -> None:
        check(self.min_allowed, self.max_allowed)


class ResourcePolicy(Shape):
    container_policies: tuple[ContainerPolicy, ...] = ()


class VpaSpec(Shape):
    target_ref: Reference = field(default_factory=Reference)
    resource_policy: ResourcePolicy = field(default_factory=ResourcePolicy)


class VerticalPodAutoscaler(Object):
    spec: VpaSpec = field(default_factory=VpaSpec)


class Limit(Shape):
    type: str = ""
    min: Quantities = {}
    max: Quantities = {}
    default: Quantities = {}
    default_request: Quantities = {}
    max_limit_request_ratio: Quantities = {}

    def __post_init__(self) -> None:
        check(self.min, self.max, self.default, self.default_request, self.max_limit_request_ratio)


class LimitRangeSpec(Shape):
    limits: tuple[Limit, ...] = ()


class LimitRange(Object):
    spec: LimitRangeSpec = field(default_factory=LimitRangeSpec)


def makes_pods(item: dict[str, Any]) -> bool:
    """Whether an object of an unknown kind has a pod template."""
    match item:
        case {"spec": {"template": {"spec": {"containers": [_, *_]}}}}:
            return True
    return False
