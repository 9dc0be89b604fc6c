from pydantic import Field

from streams.options import Options


class HistorySettings(Options):
    days: int = Field(15, ge=1, le=92)
    """How much usage is kept, counted back from a cluster's newest sample."""
    exact_mib: int = Field(256, ge=0)
    """Memory for one cluster's single readings, packed. Hours beyond it keep only their sums."""
    max_containers: int = Field(5_000_000, ge=1)
    """Distinct pod and container names in one cluster's history. Samples of further ones are refused."""
    max_objects: int = Field(5_000_000, ge=1)
    """Objects in one cluster's history, deleted ones included. Further ones are refused."""
    group_label: str | None = None
    """A label whose value gathers ownerless pods into one workload, of kind `Pods`."""
