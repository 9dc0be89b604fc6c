from pydantic import Field

from streams.events.alerts import Severity
from streams.options import Options


class Rule(Options):
    enabled: bool = True
    """Whether the alert can fire."""
    severity: Severity = "warning"
    """How urgent the alert is. `critical` is meant to page."""


class PagingRule(Rule):
    severity: Severity = "critical"
    """How urgent the alert is. `critical` is meant to page."""


class EscalatingRule(Rule):
    urgent_severity: Severity = "critical"
    """The severity once the rule's threshold of urgency is passed."""

    def level(self, urgent: bool) -> Severity:
        return self.urgent_severity if urgent else self.severity


class OomRule(EscalatingRule):
    window_minutes: float = Field(60, gt=0, le=10_080)
    """Kills count for this long, so the alert resolves this long after the last."""
    min_kills: int = Field(1, ge=1)
    """How many kills within the window fire the alert."""
    urgent_kills: int = Field(3, ge=1)
    """How many make it urgent."""


class MemoryRule(EscalatingRule):
    horizon_hours: float = Field(48, gt=0, le=96)
    """The alert fires when the limit is this near, or nearer where the growth is too young to be sure of."""
    urgent_hours: float = Field(2, ge=0, le=96)
    """It is urgent when the limit is this near."""


class CapRule(Rule):
    min_shortfall: float = Field(0.05, ge=0, le=10)
    """By what share of the capped target the need must pass it."""
    after_minutes: float = Field(30, ge=0, le=10_080)
    """How much history the need must rest on. An OOM kill needs none."""


class PeakRule(Rule):
    lead_hours: int = Field(3, ge=0, le=48)
    """How long before the peak the alert fires."""
    min_shortfall: float = Field(0.25, ge=0, le=10)
    """By what share of today's replicas the peak must pass them."""


class PendingRule(Rule):
    after_minutes: float = Field(5, ge=0, le=10_080)
    """How long a pod must have waited."""


class GroupLimitRule(PagingRule, PendingRule):
    pass


class CostJumpRule(EscalatingRule):
    workload_ratio: float = Field(1.5, gt=1, le=100)
    """How many times its usual cost a workload must reach. The alert holds down to half of that rise."""
    cluster_ratio: float = Field(1.25, gt=1, le=100)
    """The same for a whole cluster."""
    after_hours: int = Field(2, ge=1, le=12)
    """How many whole hours in a row must be that high."""
    min_per_hour: float = Field(0.01, ge=0)
    """The least rise worth an alert, in money an hour."""
    urgent_hours: int = Field(8, ge=1, le=23)
    """A jump is urgent once it has been that high for so many hours in a row, and is at least `urgent_per_hour`."""
    urgent_per_hour: float = Field(1, ge=0)
    """The least rise that can be urgent, in money an hour."""


class OwnerRule(Rule):
    after_minutes: float = Field(15, ge=0, le=10_080)
    """How long a container reports with no owner, in a cluster that sends some Pods. With none, it fires at once."""
    quiet_minutes: float = Field(30, gt=0, le=10_080)
    """How long after its last sample such a container still counts."""


class SilenceRule(PagingRule):
    after_minutes: float = Field(15, gt=0, le=10_080)
    """How long a cluster sends nothing, by the wall clock, before the alert fires."""


class RejectionRule(Rule):
    min_count: int = Field(1, ge=1)
    """How many samples, objects or records must have been lost."""
    quiet_minutes: float = Field(15, gt=0, le=10_080)
    """How long after the last rejection the alert resolves."""


class AlertSettings(Options):
    max_age_minutes: float = Field(60, gt=0)
    """The worker fires no alert for a cluster whose newest event is older than this, so that a replay pages nobody."""
    oom_kills: OomRule = OomRule()
    """A workload's containers were killed for lack of memory."""
    memory_growth: MemoryRule = MemoryRule()
    """A container's memory is on course to reach its limit."""
    requests_capped: CapRule = CapRule()
    """A cap holds a container's target under its need."""
    replicas_capped: CapRule = CapRule()
    """A cap holds a replica count under its need."""
    replicas_short: PeakRule = PeakRule()
    """A workload with no autoscaler has too few replicas for a peak that is near."""
    pods_unschedulable: PendingRule = PendingRule()
    """No node and no group can take some pods of a workload."""
    group_at_limit: GroupLimitRule = GroupLimitRule()
    """Pods wait for nodes that their group may not add."""
    cost_jump: CostJumpRule = CostJumpRule()
    """A workload or a cluster costs far more than in the same hours of earlier days."""
    usage_without_owner: OwnerRule = OwnerRule()
    """Samples name pods that no object or `workload` field accounts for."""
    cluster_silent: SilenceRule = SilenceRule()
    """A cluster has stopped sending."""
    rejected_input: RejectionRule = RejectionRule()
    """Some input could not be used."""
