"""An online shop on Kubernetes. Each workload has a fault that real ones have, or none."""

from dataclasses import dataclass

from streams.demo import loads
from streams.demo.loads import Load
from streams.units import HOUR, MINUTE

LEAK_SECONDS = 4 * HOUR
"""How long the leaking workload lives between two OOM kills."""
PENDING_SECONDS = 25 * MINUTE
"""How long before the simulation's start its pending pods were made."""


@dataclass(frozen=True)
class Pool:
    name: str
    machine: str
    cores: int
    memory_gib: int
    nodes: int
    tainted: bool = False


@dataclass(frozen=True)
class Workload:
    namespace: str
    name: str
    cpu_millicores: int
    memory_mib: int
    """Each pod's requests."""
    nodes: tuple[int | None, ...]
    """The node of each pod, by its number in the pool; None while it is pending."""
    cpu: Load
    memory: Load
    """Usage, as a share of the request."""
    kind: str = "Deployment"
    pool: str = "general"
    roams: bool = False
    """It selects no pool."""
    gpus: int = 0
    max_replicas: int | None = None
    """Set where an HPA runs the workload."""
    pinned: bool = False
    """A budget allows no disruption."""
    leaks: bool = False


POOLS = (
    Pool("general", "n2-standard-4", 4, 16, 8),
    Pool("batch", "n2-highmem-8", 8, 64, 1, tainted=True),
    Pool("legacy", "n1-standard-8", 8, 30, 1),
)

_SMALL, _FULL = loads.steady(0.3), loads.steady(0.8)
WORKLOADS = (
    # Far too many pods, each far too large.
    Workload("shop", "storefront", 1000, 2048, (0, 1, 2, 3, 4, 5), loads.daily(0.05, 0.3), _SMALL),
    Workload("shop", "catalog", 1000, 4096, (0, 1, 2, 6), loads.daily(0.04, 0.16), loads.steady(0.2)),
    # Its evening peak needs more pods than its HPA allows.
    Workload("shop", "checkout", 500, 512, (0, 3, 4), loads.daily(0.2, 1.1), loads.steady(0.7), max_replicas=3),
    # The right size already.
    Workload("shop", "cart", 250, 256, (1, 5), loads.steady(0.75), loads.steady(0.78)),
    Workload("shop", "thumbnails", 250, 512, (2,), loads.steady(0.5), loads.leak(0.4, LEAK_SECONDS), leaks=True),
    Workload(
        "data", "postgres", 1000, 4096, (7,), loads.daily(0.2, 0.6), loads.steady(0.75), "StatefulSet", pinned=True
    ),
    Workload("data", "search", 1000, 6144, (3, 4), loads.nightly(0.15, 0.7), loads.steady(0.45), "StatefulSet"),
    # Alone on a node that is too large for it.
    Workload("data", "warehouse", 3200, 8192, (0,), loads.steady(0.7), _FULL, "StatefulSet", pool="legacy", roams=True),
    # Their pool is full, and no pool has a GPU.
    Workload("analytics", "reports", 3000, 20_480, (0, 0, None, None), _FULL, _FULL, pool="batch"),
    Workload("analytics", "trainer", 2000, 8192, (None,), _SMALL, _SMALL, pool="batch", gpus=1),
)
