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
    cluster_silent: SilenceRule = SilenceRule()
    """A cluster has stopped sending."""
    rejected_input: RejectionRule = RejectionRule()
    """Some input could not be used."""
