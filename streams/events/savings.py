"""What following the advice would take off a cluster's bill."""

from typing import Literal

from streams.events.base import Advice, Part, WorkloadRef


class WorkloadSaving(Part):
    workload: WorkloadRef
    saving_per_hour: float
    """Its part in what sizing saves; negative for a workload that must grow."""


class Savings(Advice):
    """The price of a cluster's nodes, today and after each kind of advice. Only a node that goes saves money."""

    type: Literal["savings"] = "savings"
    cost_per_hour: float
    """Today."""
    after_drains_per_hour: float
    """Once the unblocked evictions are done."""
    after_repacking_per_hour: float
    """Once drains and replacements have been followed until none is left, at today's sizes."""
    after_sizing_per_hour: float
    """Once the sizing patches are applied too, and the pods repacked."""
    saving_per_hour: float
    """Today's cost less that after sizing; negative where workloads need more than they have."""
    currency: str
    estimated: bool
    """Whether a price is a guess, or the repacking was worked out on a sample of the nodes."""
    workloads: list[WorkloadSaving]
    """The 100 largest parts of `after_repacking_per_hour` less `after_sizing_per_hour`, greatest saving first."""
