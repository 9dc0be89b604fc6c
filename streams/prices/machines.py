"""What a node's labels and capacity say of the machine behind it."""

import re
from typing import NamedTuple

from streams.cluster import quantities
from streams.cluster.nodes import INSTANCE_TYPE, REGION, ZONE, Node
from streams.units import GIB

SPOT_LABELS = {
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "eks.amazonaws.com/capacityType": "spot",
    "kubernetes.azure.com/scalesetpriority": "spot",
    "karpenter.sh/capacity-type": "spot",
    "node.kubernetes.io/lifecycle": "spot",
}
_SHARES_PER_GPU = ("cloud.google.com/gke-max-shared-clients-per-gpu", "nvidia.com/gpu.replicas")
_CLOUDS = {"aws": "AWS", "azure": "Azure", "gce": "GCP"}
_WHOLE_GPUS = ("nvidia.com/gpu", "nvidia.com/gpu.shared", "amd.com/gpu", "gpu.intel.com/i915")
_MIG_SLICE = re.compile(r"nvidia\.com/mig-(\d)g\.")
_SLICES_PER_GPU = 7


class Size(NamedTuple):
    cores: float
    memory_gib: float
    gpus: float

    @classmethod
    def of(cls, amounts: quantities.Amounts) -> "Size":
        """GPUs count as the scheduler hands them out, so one that is shared four ways is four."""
        gpus = 0.0
        for resource, amount in amounts.items():
            if resource in _WHOLE_GPUS:
                gpus += amount
            elif "/" in resource and (piece := _MIG_SLICE.match(resource)):
                gpus += amount * int(piece[1]) / _SLICES_PER_GPU
        return cls(amounts.get("cpu", 0) / 1000, amounts.get("memory", 0) / GIB, gpus)


class Rates(NamedTuple):
    """Prices for an hour."""

    core: float
    gib: float
    gpu: float = 0

    def split(self, size: Size) -> tuple[float, float, float]:
        return self.core * size.cores, self.gib * size.memory_gib, self.gpu * size.gpus

    def price(self, size: Size) -> float:
        return sum(self.split(size))


BASE_RATES = Rates(0.031611, 0.004237, 0.95)
"""OpenCost's defaults, in US dollars. They set the proportions wherever a list price does not."""


class Machine(NamedTuple):
    type: str
    cloud: str
    """By the provider id: empty without one, and as written for a cloud that has no built-in prices."""
    region: str
    spot: bool
    virtual: bool
    """It stands for a container service, and its capacity, often 10,000 cores, is a quota."""
    size: Size
    """With physical GPUs."""

    @classmethod
    def of(cls, node: Node) -> "Machine":
        labels, provider = node.metadata.labels, node.spec.provider_id.partition("://")[0]
        size = Size.of(capacity(node))
        return cls(
            node.label(INSTANCE_TYPE),
            _CLOUDS.get(provider, provider),
            node.label(REGION) or re.sub(r"-?[a-z]$|(?<=[a-z\d])-\d$", "", node.label(ZONE)),
            is_spot(node),
            labels.get("type") == "virtual-kubelet",
            size._replace(gpus=size.gpus / (whole_number(node.label(_SHARES_PER_GPU)) or 1)),
        )


def is_spot(node: Node) -> bool:
    labels = node.metadata.labels
    return any(labels[key].lower() == SPOT_LABELS[key] for key in SPOT_LABELS.keys() & labels.keys())


def capacity(node: Node) -> quantities.Amounts:
    return quantities.amounts(node.status.allocatable | node.status.capacity)


def whole_number(text: str) -> int:
    """0 for anything else."""
    return int(text) if re.fullmatch(r"[0-9]{1,6}", text) else 0


def family(instance_type: str) -> str:
    """Such as `AWS/m5`, `Azure/dads_v5` or `GCP/c3-lssd`: the types that share unit rates. Each cloud has its style."""
    if instance_type.lower().startswith(("standard_", "basic_")):
        return "Azure/" + re.sub(r"\d+(-\d+)?", "", instance_type.partition("_")[2], count=1).lower()
    if "." in instance_type:
        return "AWS/" + instance_type.partition(".")[0]
    first, *rest = instance_type.split("-")
    return "GCP/" + "-".join([first, *(part for part in rest if part.endswith("lssd"))])
