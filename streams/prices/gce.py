"""cluster-autoscaler's GCE price model, made fit for billing. Prices are US dollars an hour."""

import functools
from importlib import resources
from typing import NamedTuple

import msgspec

from streams.cluster.nodes import Node
from streams.prices import machines
from streams.prices.machines import Machine, Rates
from streams.prices.price import Price
from streams.units import GIB, HOURS_PER_MONTH

SOURCE = "GCE price model"
DEFAULT_DISK = "pd-balanced"

_LABEL = "cloud.google.com/"
_ANNOTATION = "cluster-autoscaler/gce/"
_REGION = "us-central1"
_DEFAULT_DISK_GIB = 100
_LOCAL_SSD_GIB = 375
_WITH_GPUS = ("a2", "a3", "a4", "a4x", "g2", "g4")
_WITH_LOCAL_SSDS = ("a2-ultragpu", "a3-", "a4", "z3-")


class _Family(NamedTuple):
    core: float
    gib: float
    spot_factor: float


class _Table(msgspec.Struct):
    """Pairs are the on-demand price, then the spot price."""

    fallback: _Family
    unknown_gpu: float
    local_ssd_gib_month: tuple[float, float]
    disk_gib_month: dict[str, float]
    gpus: dict[str, tuple[float, float]]
    custom: dict[str, _Family]
    predefined: dict[str, _Family]
    machines: dict[str, tuple[float, float | None]]


@functools.cache
def table() -> _Table:
    return msgspec.json.decode((resources.files(__package__) / "gce.json").read_bytes(), type=_Table)


def _series(instance_type: str) -> str:
    first, dash, _ = instance_type.partition("-")
    return "" if not dash else "n1" if first in ("custom", "f1", "g1") else first


def is_custom(instance_type: str) -> bool:
    return "custom" in instance_type.split("-")[:2]


def _family(instance_type: str) -> _Family | None:
    return (table().custom if is_custom(instance_type) else table().predefined).get(_series(instance_type))


def knows(instance_type: str) -> bool:
    """Family rates leave out built-in GPUs, so they are no use for a series that has those."""
    by_rates = _family(instance_type) is not None and _series(instance_type) not in _WITH_GPUS
    return by_rates or instance_type in table().machines


def runs(node: Node, machine: Machine) -> bool:
    """Whether the node shows signs of being on GCE."""
    return machine.cloud == "GCP" or any(key.startswith(_LABEL) for key in node.metadata.labels)


def bare(machine: Machine) -> Price:
    """The machine, without disks or attached GPUs."""
    elsewhere = machine.region != _REGION
    if price := table().machines.get(machine.type, (None, None))[machine.spot]:
        return Price(price, SOURCE, elsewhere or machine.spot)
    known = _family(machine.type)
    family = known or table().fallback
    # Only the table has the price of built-in GPUs.
    gpu = table().unknown_gpu if _series(machine.type) in _WITH_GPUS else 0
    price = Rates(family.core, family.gib, gpu).price(machine.size) * (family.spot_factor if machine.spot else 1)
    return Price(price, SOURCE, elsewhere or machine.spot or not (known and is_custom(machine.type)))


def attachments(node: Node, machine: Machine) -> Price:
    """The boot disk, and the local SSDs and GPUs that are not part of the machine type."""
    labels, annotations = node.metadata.labels, node.metadata.annotations
    storage_gib = machines.capacity(node).get("ephemeral-storage", 0) / GIB
    on_ssds = "true" in (
        labels.get(_LABEL + "gke-ephemeral-storage-local-ssd"),
        annotations.get(_ANNOTATION + "ephemeral-storage-local-ssd"),
    )
    # Only the autoscaler's templates are annotated. A real node shows its disks by its ephemeral storage.
    disk_gib = machines.whole_number(annotations.get(_ANNOTATION + "boot-disk-size", ""))
    disk_gib = disk_gib or (not on_ssds and _boot_disk_gib(storage_gib)) or _DEFAULT_DISK_GIB
    disk_type = labels.get(_LABEL + "gke-boot-disk") or annotations.get(_ANNOTATION + "boot-disk-type") or DEFAULT_DISK
    disks = table().disk_gib_month
    monthly = disk_gib * disks.get(disk_type, disks[DEFAULT_DISK])
    if on_ssds and "lssd" not in machine.type and not machine.type.startswith(_WITH_LOCAL_SSDS):
        count = machines.whole_number(annotations.get(_ANNOTATION + "local-ssd-count", ""))
        count = count or round(storage_gib / _LOCAL_SSD_GIB)
        monthly += count * _LOCAL_SSD_GIB * table().local_ssd_gib_month[machine.spot]
    price = Price(monthly / HOURS_PER_MONTH, SOURCE, disk_type not in disks)
    if _series(machine.type) in _WITH_GPUS:
        return price
    model = labels.get(_LABEL + "gke-accelerator", "")
    rates = table().gpus.get(model)
    # A GPU is billed before its driver reports it, and if that fails.
    gpus = machine.size.gpus or bool(model)
    guess = not (rates and machine.size.gpus and machine.region == _REGION)
    return price.plus(Price(gpus * (rates[machine.spot] if rates else table().unknown_gpu), SOURCE, guess))


def _boot_disk_gib(storage_gib: float) -> int:
    """The system's partitions and the file system take about 6 GiB of a 100 GiB disk. Disks come in round sizes."""
    return int(round(storage_gib * 1.016 + 4, -1))
