import pytest
from pytest import approx

from streams.cli.prices import read_listings
from streams.prices import fitting
from streams.prices.machines import Rates
from tests.harness import SHARED, kubetide, needs_shared
from tests.prices.nodes import book, node

HEADER = "region,instance_type,vcpu,memory_gib,on_demand_usd_hour,spot_usd_hour,as_of\n"


def listings(*rows):
    return [fitting.Listing("r", f"x1.{i}", *row[:3], "2027-01-01", *row[3:]) for i, row in enumerate(rows)]


def test_rates_are_recovered_and_one_odd_type_does_not_bend_them():
    sizes = [(2, 4, 0), (2, 16, 0), (4, 8, 1), (8, 64, 2), (16, 32, 0), (16, 128, 4), (4, 32, 0)]
    rows = [(cpu, gib, 0.02 * cpu + 0.005 * gib + 0.5 * gpus, gpus) for cpu, gib, gpus in sizes]
    offer = fitting.fit(listings(*rows, (32, 64, 2 * 0.96)))["AWS/x1"].regions["r"]
    assert offer.rates == approx((0.02, 0.005, 0.5), rel=0.005)
    assert offer.premiums == {"x1.7": approx(2, rel=0.005)}


def test_no_rate_is_negative():
    assert fitting.unit_rates(listings((2, 4, 0.2), (2, 8, 0.1), (2, 16, 0.1))) == approx(Rates(0.05, 0, 0), abs=0.001)


def test_a_refit_replaces_only_what_its_list_has(tmp_path):
    (tmp_path / "new.csv").write_text(HEADER + "us-east-1,m5.large,2,8,0.2,,2027-01-01\n")
    assert kubetide("fit-prices", tmp_path / "new.csv", "--output", tmp_path / "rates.json").returncode == 0
    prices = book(lists=tmp_path / "rates.json")
    assert prices.node(node("m5.large", region="us-east-1")) == (
        0.2,
        "AWS list price in us-east-1 of 2027-01-01",
        False,
    )
    assert prices.node(node("m5.large", region="eu-west-1")).per_hour == 0.107


def test_bad_lists_are_named(tmp_path):
    (path := tmp_path / "new.csv").write_text(HEADER + "us-east-1,m5.large,2,8,free,,2027-01-01\n")
    done = kubetide("fit-prices", path, "--output", tmp_path / "rates.json")
    assert done.returncode == 1 and "new.csv:2" in done.stderr and "on_demand_usd_hour" in done.stderr
    with pytest.raises(ValueError, match="is not a file from `kubetide fit-prices`"):
        book(lists=path)


@needs_shared
@pytest.mark.parametrize("cloud", ["aws", "azure", "gcp"])
def test_built_in_prices_match_the_lists(cloud):
    prices, boot_disk = book(), 100 * 0.10 / 730 * (cloud == "gcp")
    for row in read_listings(SHARED / "data" / "prices" / f"{cloud}.csv"):
        price = prices.node(node(row.instance_type, row.vcpu, round(row.memory_gib * 0.93, 3), region=row.region))
        assert price.per_hour - boot_disk == approx(row.on_demand_usd_hour, rel=0.011), row
        assert not price.estimated
