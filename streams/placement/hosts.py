"""Nodes as placement sees them. What is worked out about one is kept until it changes."""

from dataclasses import dataclass, field
from functools import cached_property

from streams.cluster import quantities
from streams.cluster.nodes import INSTANCE_TYPE, ZONE, Node
from streams.cluster.quantities import Amounts
from streams.prices.book import Price, PriceBook
from streams.prices.machines import is_spot

POOL = (
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
)
LEAVING_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")
_CONTROL_PLANE = {f"node-role.kubernetes.io/{role}" for role in ("control-plane", "controlplane", "master", "etcd")}
_SERVERLESS = {"eks.amazonaws.com/compute-type": "fargate", "type": "virtual-kubelet"}


@dataclass(frozen=True)
class Host:
    node: Node
    """Without its conditions, which change with every heartbeat."""
    ready: bool
    young: bool
    """It may still be starting."""
    added: bool
    """It is young, and joined the others while they were being watched: somebody has just asked for it."""
    _prices: dict[PriceBook, Price] = field(default_factory=dict, init=False, compare=False)

    def price(self, book: PriceBook) -> Price:
        if book not in self._prices:
            self._prices[book] = book.node(self.node)
        return self._prices[book]

    @cached_property
    def size(self) -> Amounts:
        return quantities.amounts(self.node.status.allocatable)

    @cached_property
    def zone(self) -> str:
        return self.node.label(ZONE)

    @cached_property
    def pool(self) -> str:
        return self.node.label(POOL)

    @cached_property
    def kind(self) -> str:
        return kind(self.node)

    @cached_property
    def control_plane(self) -> bool:
        node = self.node
        return not _CONTROL_PLANE.isdisjoint([*node.metadata.labels, *(taint.key for taint in node.spec.taints)])

    @cached_property
    def serverless(self) -> bool:
        return not _SERVERLESS.items().isdisjoint(self.node.metadata.labels.items())

    @cached_property
    def leaving(self) -> bool:
        """Whether somebody has begun to remove it."""
        node = self.node
        return bool(node.metadata.deletion_timestamp) or any(taint.key in LEAVING_TAINTS for taint in node.spec.taints)


def kind(node: Node) -> str:
    """Its machine type and capacity type."""
    return node.label(INSTANCE_TYPE) + ("/spot" if is_spot(node) else "")
