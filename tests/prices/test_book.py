import pydantic
import pytest
from pytest import approx

from tests.prices.nodes import GKE, SPOT, book, node

DISK = 100 * 0.10 / 730
M5 = node("m5.large", 2, 7.5, region="us-east-1")
T4 = {GKE + "gke-accelerator": "nvidia-tesla-t4"}
OWN = [{"core_per_hour": 0.01, "gib_per_hour": 0.001}]


@pytest.mark.parametrize(
    ("item", "per_hour", "source"),
    [
        (M5, 0.096, "AWS list price in us-east-1"),
        (node("m5.large", 2, 7.5, region="eu-central-1"), 0.115, "AWS list price in eu-central-1"),
        (node("Standard_D4s_v5", 4, 15.6, region="eastus"), 0.192, "Azure list price"),
        (node("standard_d4s_v5", 4, 15.6, region="eastus"), 0.192, "Azure list price"),
        (node("e2-medium", 2, 3.8), 0.0335 + DISK, "GCP list price"),
        (node("a3-highgpu-8g", 208, 1800, gpus=8), 88.49 + DISK, "GCP list price"),
        (node("n1-standard-8", labels=T4, gpus=2), 1.08 + DISK, "GCP list"),
        (node("n2-custom-8-30720"), 8 * 0.033174 + 30 * 0.004446 + DISK, "GCE price model"),
    ],
)
def test_a_known_type_has_its_list_price_whatever_size_it_reports(item, per_hour, source):
    price = book().node(item)
    assert (price.per_hour, price.estimated) == (approx(per_hour, rel=0.002), False)
    assert price.source.startswith(source)


@pytest.mark.parametrize(
    ("item", "per_hour", "source"),
    [
        (node("m5.large", region="eu-west-3"), 0.107, "AWS list price in eu-west-1"),
        (node("m5.large", region="ap-south-1"), 0.096, "AWS list price in us-east-1"),
        (node("m5.large", region=""), 0.096, "AWS list price in us-east-1"),
        (node("m5.large", region="us-east-1", provider="openstack:///1"), 0.096, "AWS list price"),
        (node("m5.3xlarge", 12, 48, region="us-east-1"), 0.576, "AWS family rates"),
        (node("q9-standard-8", provider="gce://p/z/n"), 8 * 0.033174 + 30 * 0.004446 + DISK, "GCE price model"),
        (node("", gpus=1), 8 * 0.031611 + 30 * 0.004237 + 0.95, "generic rates"),
        (node("k3s"), 0.38, "generic rates"),
        (node("n1-standard-8", labels=T4), 0.73 + DISK, "GCP list price"),
        (node("n1-standard-8", labels=T4, region="us-east1", gpus=1), 0.73 + DISK, "GCP list price in us-east1"),
    ],
)
def test_a_guess_says_that_it_is_one(item, per_hour, source):
    price = book().node(item)
    assert (price.per_hour, price.estimated) == (approx(per_hour, rel=0.002), True)
    assert price.source.startswith(f"estimated from {source}")


@pytest.mark.parametrize("zone", ["eu-central-1b", "europe-west4-a", "westeurope-2"])
def test_the_zone_stands_in_for_a_missing_region(zone):
    instance_type = {"eu-": "m5.large", "eur": "e2-medium", "wes": "Standard_D4s_v5"}[zone[:3]]
    assert not book().node(node(instance_type, region="", labels={"topology.kubernetes.io/zone": zone})).estimated


@pytest.mark.parametrize(
    "label",
    [
        SPOT,
        {GKE + "gke-spot": "true"},
        {GKE + "gke-preemptible": "true"},
        {"eks.amazonaws.com/capacityType": "SPOT"},
        {"kubernetes.azure.com/scalesetpriority": "spot"},
    ],
)
@pytest.mark.parametrize("instance_type", ["m5.large", "zz9.large", "n2-custom-8-30720", "Standard_D4s_v5", "own", ""])
def test_a_spot_node_is_estimated_and_neither_near_zero_nor_on_demand(instance_type, label):
    prices = book(instance_types={"own": 1})
    spot, on_demand = prices.node(node(instance_type, labels=label)), prices.node(node(instance_type))
    assert spot.estimated and spot.source.startswith("estimated")
    assert 0.1 < spot.per_hour / on_demand.per_hour < 0.7


def test_own_prices_come_first_from_the_most_particular():
    settings = {
        "nodes": {"rack*": 9, "rack1-*": 5, "other": 7},
        "instance_types": {"m5.large": 0.081},
        "hardware": [{"labels": {"site": "b"}, "core_per_hour": 1, "gib_per_hour": 1}, *OWN],
        "discounts": {"*": 0.1, "m5.*": 0.25},
    }
    found = []
    for key in list(settings):
        found.append(book(**settings).node(M5))
        del settings[key]
    assert [price[:2] for price in found[:3]] == [
        (5, "your node price"),
        (0.081, "your instance type price"),
        (0.0275, "your unit prices"),
    ]
    assert found[3].per_hour == 0.072 and found[3].source.endswith("less your 25% discount")
    assert not any(price.estimated for price in found)


def test_an_own_spot_price_is_no_guess_and_spot_gets_no_discount():
    spot = node("m5.large", labels=SPOT)
    assert book(spot_instance_types={"m5.large": 0.03}).node(spot) == (0.03, "your spot price", False)
    assert book(discounts={"*": 0.5}).node(spot) == book().node(spot)


def test_a_gpu_without_a_unit_price_is_not_free():
    assert book(hardware=OWN).node(node("", gpus=1)) == (1.06, "estimated from your unit prices", True)


def test_another_currency_converts_built_in_prices_alone():
    prices = book(currency="EUR", per_usd=0.5, instance_types={"own": 1})
    assert (prices.node(M5).per_hour, prices.node(node("own")).per_hour) == (0.048, 1)
    with pytest.raises(pydantic.ValidationError, match="set `per_usd`"):
        book(currency="EUR")


def test_a_price_is_split_by_scaling_the_base_rates():
    prices = book(hardware=[{"core_per_hour": 30, "gib_per_hour": 10, "gpu_per_hour": 30}])
    assert prices.shares(node("", 1, 1, gpus=1), 35) == (15, 5, 15)


def test_dear_gpus_bear_their_own_price():
    cpu, memory, gpu = book().shares(node("p5.48xlarge", 192, 2048, gpus=8), 55.04)
    assert (cpu, cpu + memory + gpu) == approx((192 * 0.031611, 55.04))


def test_a_virtual_node_is_not_priced_by_its_quota():
    virtual = node("", 10_000, 4096, labels={"type": "virtual-kubelet"}, gpus=100)
    for prices in (book(), book(hardware=OWN)):
        assert prices.node(virtual)[::2] == (0, True)
    assert book(nodes={"*": 2}).node(virtual).per_hour == 2
