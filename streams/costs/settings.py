from pydantic import Field

from streams.options import Options


class CostSettings(Options):
    labels: tuple[str, ...] = Field((), max_length=16)
    """Labels to total by, such as `team`. A pod without one takes its workload's, then its namespace's."""
    share_idle: bool = False
    """Whether `charged` spreads idle cost and the cluster fee over the workloads, in proportion to their cost."""
    shared_namespaces: frozenset[str] = frozenset()
    """Namespaces whose cost `charged` spreads over the other workloads, in proportion to their cost."""
    cluster_fee_per_hour: float = Field(0, ge=0, le=1e9)
    """What the provider asks for each cluster's control plane."""
