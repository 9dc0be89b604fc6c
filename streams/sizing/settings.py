from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from streams.cluster import quantities
from streams.events.sizing import Profile
from streams.options import Options
from streams.units import MIB

_UNLIKELY_CORES = 50


def _positive(quantity: quantities.Quantity) -> quantities.Quantity:
    if not quantities.parse(quantity):
        raise ValueError("must be above 0; leave it out for no bound")
    return quantity


def _in_bytes(quantity: quantities.Quantity) -> quantities.Quantity:
    if quantities.parse(quantity) < MIB:
        raise ValueError("is under 1Mi, since a bare number is in bytes and `m` is a thousandth; write it like 512Mi")
    return quantity


def _in_cores(quantity: quantities.Quantity) -> quantities.Quantity:
    if quantities.parse(quantity) >= _UNLIKELY_CORES and not str(quantity).endswith("m"):
        raise ValueError("is in cores, and few nodes have that many; write it in millicores, like 100m")
    return quantity


Quantity = Annotated[quantities.Quantity, AfterValidator(_positive)]
Memory = Annotated[Quantity, AfterValidator(_in_bytes)]
Share = Annotated[float, Field(gt=0, le=1)]
MAX_REPLICAS = 1_000_000


class Rules(Options):
    """What can be set for all workloads, for those that match, or by annotation."""

    profile: Profile = "balanced"
    """How much headroom advice keeps."""
    ignore: bool = False
    """Publish no advice."""
    min_replicas: int | None = Field(None, ge=1, le=MAX_REPLICAS)
    """Unset, a workload with several replicas keeps two. With neither bound, a StatefulSet keeps its count."""
    max_replicas: int | None = Field(None, ge=1, le=MAX_REPLICAS)
    """No count is higher."""
    min_cpu: Annotated[Quantity, AfterValidator(_in_cores)] | None = None
    """The least CPU request of a container."""
    max_cpu: Quantity | None = None
    """The largest CPU request of a container."""
    min_memory: Memory | None = None
    """The least memory request of a container."""
    max_memory: Memory | None = None
    """The largest memory request of a container."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for name in ("replicas", "cpu", "memory"):
            least, most = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if least and most and quantities.parse(least) > quantities.parse(most):
                raise ValueError(f"`min_{name}` is above `max_{name}`")
        return self


class Match(Options):
    """A workload must meet all that is given."""

    cluster: str = "*"
    """A name, in which * stands for anything."""
    namespace: str = "*"
    """A name, in which * stands for anything."""
    labels: dict[str, str] = {}
    """Labels of the workload, its pod template or its namespace."""


class Override(Rules):
    match: Match
    """The workloads that this entry is for."""


class SizingSettings(Rules):
    overrides: tuple[Override, ...] = ()
    """Rules for some workloads. Later entries win over earlier ones, and annotations over all."""


class CraneSettings(Options):
    """Crane's keys and defaults, with underscores."""

    accepted_kinds: tuple[str, ...] = ("Deployment", "StatefulSet")
    """Other kinds get no count."""
    workload_min_replicas: int = Field(1, ge=0)
    """A workload with fewer replicas gets no count."""
    pod_min_ready_seconds: int = Field(30, ge=0)
    """A pod is available once it has been Ready for longer than this."""
    pod_available_ratio: float = Field(0.5, ge=0, le=1)
    """A workload with a smaller share of available pods gets no count."""
    creation_cooldown_seconds: int = Field(180, ge=0)
    """A younger workload gets no count."""
    cpu_percentile: Share = 0.95
    """Of a week of CPU use pooled with its forecast."""
    mem_percentile: Share = 0.95
    """Of a week of memory use."""
    cpu_target_utilization: float = Field(0.5, ge=0.01, le=1)
    """The share of the CPU request that the percentile may fill."""
    mem_target_utilization: float = Field(0.5, ge=0.01, le=1)
    """The share of the memory request that the percentile may fill."""
    default_min_replicas: int = Field(1, ge=1, le=MAX_REPLICAS)
    """No count is lower."""
    min_cpu_usage_threshold: float = Field(1, ge=0)
    """No HPA is suggested below this peak, in cores."""
    fluctuation_threshold: float = Field(1.5, ge=0)
    """No HPA is suggested unless the busiest hour of the day is this many times the quietest."""
    predictable: bool = False
    """Suggest an HPA only where there is a forecast."""
    min_cpu_target_utilization: int = Field(30, ge=1, le=100)
    """The least utilisation suggested for an HPA, in percent."""
    max_cpu_target_utilization: int = Field(75, ge=1, le=100)
    """The highest utilisation suggested for an HPA, in percent."""
    max_replicas_factor: float = Field(3, ge=1, le=100)
    """An HPA's maximum covers this many times the CPU percentile."""
    reference_hpa: bool = True
    """Name the other metrics of an existing HPA in the suggestion."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_cpu_target_utilization > self.max_cpu_target_utilization:
            raise ValueError("`min_cpu_target_utilization` is above `max_cpu_target_utilization`")
        return self


class ReplicaSettings(Options):
    strategy: Literal["kubetide", "crane"] = "kubetide"
    """How `target` and the HPA suggestion are worked out."""
    crane: CraneSettings = CraneSettings()
    """Used by the `crane` strategy."""


class VpaSettings(Options):
    """The Vertical Pod Autoscaler's defaults."""

    target_percentile: Share = 0.9
    """Of the decaying histograms."""
    lower_bound_percentile: Share = 0.5
    """Of the decaying histograms."""
    upper_bound_percentile: Share = 0.95
    """Of the decaying histograms."""
    margin: float = Field(0.15, ge=0, le=10)
    """The share added to each percentile."""
    pod_min_cpu_millicores: int = Field(25, ge=1)
    """Divided among a pod's containers."""
    pod_min_memory_mib: int = Field(250, ge=1)
    """Divided among a pod's containers."""


class ResourceSettings(Options):
    strategy: Literal["kubetide", "vpa"] = "kubetide"
    """How requests are worked out."""
    vpa: VpaSettings = VpaSettings()
    """Used by the `vpa` strategy."""
