"""Advice on one workload's size."""

from typing import Any, ClassVar, Literal

from pydantic import AwareDatetime

from streams.events.base import Advice, Amount, Part, WorkloadRef

Profile = Literal["savings", "balanced", "safe"]
UNPATCHABLE_KINDS = ("Job", "Pod", "Pods")
"""Their templates cannot be changed, or there is none."""


class Basis(Part):
    """The history that advice rests on."""

    since: AwareDatetime | None
    samples: int
    """The pod-minutes with a CPU reading."""
    thin: bool = True
    """Whether it covers under 24 hours, so that nothing is cut."""


class Predictability(Part):
    """How far a workload's CPU demand can be told in advance."""

    level: Literal["steady", "cyclic", "drifting", "unpredictable"]
    """`drifting` demand has no cycle, but moves slowly enough to follow."""
    cycle_minutes: int | None
    error: float
    """The forecast's mean miss, as a share of mean demand."""


class HpaAdvice(Part):
    """Settings for a HorizontalPodAutoscaler on CPU, at today's requests."""

    min_replicas: int
    max_replicas: int
    cpu_utilization: int
    """In percent of the request."""
    other_metrics: list[str] = []
    """Metrics of the present autoscaler, to keep beside this one."""


class Replicas(Advice):
    """How many pods a workload should run, at today's requests."""

    drifting: ClassVar[dict[str, Any]] = Advice.drifting | {
        "history": {"since", "samples"},
        "predictability": {"error"},
    }

    type: Literal["replicas"] = "replicas"
    workload: WorkloadRef
    current: int | None
    target: int | None
    """One count that covers the coming week; null where there is no advice."""
    uncapped_target: int | None
    """The target before any bound."""
    live_target: int | None
    """The count to run now, for an autoscaler to follow."""
    schedule: list[int] | None
    """A count for each of the 168 hours of the week, from Monday 00:00 UTC."""
    capped_by: str | None
    patch: dict[str, Any] | None
    """A strategic-merge patch, safe to apply together with that of the `resources` message.

    Null where nothing should change, or an autoscaler owns the count."""
    autoscaler: str | None = None
    """The name of the HorizontalPodAutoscaler that owns the count."""
    suggested_hpa: HpaAdvice | None = None
    profile: Profile = "balanced"
    history: Basis | None = None
    predictability: Predictability | None = None


class UsageChart(Part):
    """One pod's peak in each step of the last week, to three digits; null where there was no reading."""

    start: AwareDatetime
    step_seconds: int
    cpu_millicores: list[int | None]
    """Of the average pod."""
    memory_bytes: list[int | None]
    """Of the hungriest pod."""


class DemandChart(Part):
    """The peak CPU of all pods together in each step of the last week, then of the coming one."""

    start: AwareDatetime
    step_seconds: int
    usage_millicores: list[int | None]
    forecast_millicores: list[int]
    """Continues where usage ends, with no margin; empty on thin history."""
    pod_request_millicores: int
    """What one replica adds."""


class ContainerAdvice(Part):
    name: str
    current: Amount
    target: Amount | None
    """The request to set; null where there is no advice."""
    uncapped_target: Amount | None
    """The target before any cap."""
    lower_bound: Amount | None
    upper_bound: Amount | None
    capped_by: str | None
    history: Basis
    position: int | None = None
    """Its index in the template's `containers`, or `initContainers` for a sidecar; null if it is injected."""
    limits: Amount = Amount()
    """Today's."""
    target_limits: Amount | None = None
    """The limits that go with `target`."""
    patched: Amount | None = None
    """The request once `patch` is applied, which allows for the other patch's count; null if it stays as it is."""
    memory_peak_bytes: int | None = None
    """The highest reading of any one pod in the history."""
    memory_peak_time: AwareDatetime | None = None
    startup_cpu_millicores: int | None = None
    """The highest reading before a pod was Ready, which `target` leaves out."""
    oom_kills: int = 0
    """In the history."""
    last_oom_kill: AwareDatetime | None = None
    usage: UsageChart | None = None


class PodUpdate(Part):
    """A pod that the Vertical Pod Autoscaler's updater would replace."""

    pod: str
    priority: float
    """The change in each resource as a share of its request, summed."""
    growing: bool
    cause: Literal["outside bounds", "long-lived", "quick OOM"]
    evict_now: bool
    """Whether it is within the first round, which spares half of the replicas."""


class Resources(Advice):
    """What a workload's containers should request, at today's replica count."""

    drifting: ClassVar[dict[str, Any]] = Advice.drifting | {
        "demand": True,
        "updates": True,
        "predictability": True,
        "containers": {
            "__all__": {
                "history",
                "usage",
                "lower_bound",
                "upper_bound",
                "memory_peak_bytes",
                "memory_peak_time",
                "startup_cpu_millicores",
            }
        },
    }

    type: Literal["resources"] = "resources"
    workload: WorkloadRef
    containers: list[ContainerAdvice]
    patch: dict[str, Any] | None
    """A strategic-merge patch, safe to apply together with that of the `replicas` message."""
    replicas: int | None = None
    """The count of pods that the targets assume: today's."""
    patched_replicas: int | None = None
    """The count that `patch` allows for: that of the other patch, else today's."""
    updates: list[PodUpdate] = []
    """Most urgent first; at most 100."""
    profile: Profile = "balanced"
    predictability: Predictability | None = None
    demand: DemandChart | None = None
    """It explains the `replicas` message, which is published too often to carry it."""
