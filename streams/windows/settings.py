from pydantic import Field

from streams.options import Options


class HistorySettings(Options):
    days: int = Field(15, ge=1, le=92)
    """How much usage is kept, counted back from a cluster's newest sample."""
    open_container_hours: int = Field(400_000, ge=0)
    """Container-hours of single readings that a cluster keeps, at 600 bytes each. Further hours keep only sums."""
    max_containers: int = Field(5_000_000, ge=1)
    """Distinct pod and container names in one cluster's history. Samples of further ones are refused."""
    max_objects: int = Field(5_000_000, ge=1)
    """Objects in one cluster's history, deleted ones included. Further ones are refused."""
    group_label: str | None = None
    """A label whose value gathers ownerless pods into one workload, of kind `Pods`."""
