"""The inequalities of cluster-autoscaler's own tests, and the billing faults that the model no longer has."""

import pytest
from pytest import approx

from streams.prices import gce
from streams.prices.machines import Machine
from tests.prices.nodes import GKE, book, node

DISK = 100 * 0.10 / 730
V100, T4, A100 = ({GKE + "gke-accelerator": f"nvidia-tesla-{model}"} for model in ("v100", "t4", "a100"))
S, C = "n1-standard-8", "custom-8"


def price(*arguments, **options):
    machine = Machine.of(item := node(*arguments, **options))
    return gce.bare(machine).plus(gce.attachments(item, machine)).per_hour


def disks(disk="", ssds=0, spot=False):
    settings = {"boot-disk-size": "100", "boot-disk-type": disk}
    if ssds:
        settings |= {"ephemeral-storage-local-ssd": "true", "local-ssd-count": str(ssds)}
    annotations = {f"cluster-autoscaler/gce/{key}": value for key, value in settings.items()}
    return price("", labels={GKE + "gke-spot": str(spot).lower()}, annotations=annotations)


def inequalities():
    yield "e2 under n1", price("e2-standard-8", gib=32), price(S)
    yield "standard under custom", price(S), price(C)
    yield "custom not far above", price(C), 1.2 * price(S)
    yield "small custom", price("custom-1", 1, 3.75), 0.16 * price(C)
    yield "large custom", price(C), 8.1 * price("custom-1", 1, 3.75)
    yield "a V100", price(S), 0.5 * price(S, labels=V100, gpus=1)
    yield "an unlabelled GPU", price(S), 0.5 * price(S, gpus=1)
    yield "T4 under V100", price(S, labels=T4, gpus=1), 0.5 * price(S, labels=V100, gpus=1)
    yield "two V100s", price(S, labels=V100, gpus=1), 0.7 * price(S, labels=V100, gpus=2)
    two, ten = (price("a2-highgpu-2g", 12, 85, A100, gpus=count) for count in (2, 10))
    yield "bundled GPUs", two, 1.001 * ten
    yield "bundled GPUs, reversed", ten, 1.001 * two
    for label in ("gke-spot", "gke-preemptible"):
        spot = {GKE + label: "true"}
        yield f"{label} standard", price(S, labels=spot), 0.25 * price(S)
        yield f"{label} custom", price(C, labels=spot), 0.25 * price(C)
        yield f"{label} GPUs", price(S, labels=spot | V100, gpus=2), 0.5 * price(S, labels=V100, gpus=2)
    yield "unknown type", price("n1-unknown"), 1.001 * price(S)
    yield "unknown type, reversed", price(S), 1.001 * price("n1-unknown")
    yield "custom families", price("e2-custom", 9, 32), 1.001 * price("n1-custom")
    yield "local SSDs", disks("pd-standard", 2), disks("pd-standard", 4)
    yield "spot SSD", disks("pd-standard", 1, spot=True), disks("pd-ssd")
    yield "disk types", disks("pd-standard"), disks("pd-ssd")
    yield "default disk", disks(), disks("pd-ssd")


@pytest.mark.parametrize(("cheaper", "dearer"), [pytest.param(*pair, id=name) for name, *pair in inequalities()])
def test_upstream_inequality(cheaper, dearer):
    assert 0 < cheaper < dearer


def test_prices_are_upstreams_but_for_a_month_of_730_hours():
    shorter_month = 100 * 0.10 / 720 - DISK
    found = [price(S), price(C), price(S, labels=V100, gpus=1), price(C, labels={GKE + "gke-spot": "true"})]
    assert [each + shorter_month for each in found] == approx([0.393889, 0.412661, 2.873889, 0.097793], abs=1e-6)


def test_shared_core_types_are_not_inflated():
    assert price("e2-micro", 2, 1) == approx(0.00838 + DISK)


def test_built_in_gpus_are_paid_once_even_without_their_label():
    assert price("a2-highgpu-1g", 12, 85, gpus=1) == approx(3.673385 + DISK)


def test_a_shared_gpu_is_paid_once():
    shared = T4 | {GKE + "gke-max-shared-clients-per-gpu": "4"}
    assert price(S, labels=shared, gpus=4) == approx(0.38 + 0.35 + DISK)


def test_a_real_node_shows_its_disks_and_pays_for_no_storage_twice():
    assert price(C, storage="98868448Ki") == approx(price(C))
    assert price(C, storage="485Gi") == approx(price(C) + 4 * DISK)
    on_ssds = {GKE + "gke-ephemeral-storage-local-ssd": "true"}
    assert price(C, labels=on_ssds, storage="737Gi") == approx(price(C) + 2 * 375 * 0.08 / 730)
    assert price("c3-standard-8-lssd", labels=on_ssds, storage="737Gi") == price("c3-standard-8-lssd")


def test_an_unknown_disk_type_is_not_free():
    found = book().node(node(S, labels={GKE + "gke-boot-disk": "hyperdisk-new"}))
    assert (found.per_hour, found.estimated) == (approx(0.38 + DISK), True)
