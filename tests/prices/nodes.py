"""Nodes as the price book sees them."""

import msgspec

from streams.cluster.nodes import Node
from streams.prices.book import PriceBook
from streams.prices.settings import PriceSettings

GKE = "cloud.google.com/"
SPOT = {"karpenter.sh/capacity-type": "spot"}


def node(instance_type, cpu=8, gib=30, labels=None, region="us-central1", annotations=None, provider="", **capacity):
    own = {"node.kubernetes.io/instance-type": instance_type, "topology.kubernetes.io/region": region}
    names = {"gpus": "nvidia.com/gpu", "storage": "ephemeral-storage"}
    size = {"cpu": cpu, "memory": f"{gib}Gi"} | {names[name]: amount for name, amount in capacity.items()}
    metadata = {"name": "rack1-n1", "labels": own | (labels or {}), "annotations": annotations or {}}
    fields = {"metadata": metadata, "spec": {"providerID": provider}, "status": {"capacity": size}}
    return msgspec.convert(fields, Node)


def book(**settings):
    return PriceBook(PriceSettings(**settings))
