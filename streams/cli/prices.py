"""`kubetide fit-prices`: unit rates from newer price lists."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streams.cli.common import fail

if TYPE_CHECKING:
    from streams.prices.fitting import Listing


def fit_prices(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="Price lists in CSV; docs/costs.md names the columns.")
    ],
    output: Annotated[Path, typer.Option(metavar="FILE", help="The file to write, for the setting `prices.lists`.")],
) -> None:
    """Fit rates to lists of AWS, Azure or GCP prices. Each family and region gets its own."""
    from streams.prices import fitting, lists
    from streams.units import counted

    listings = [listing for path in files for listing in read_listings(path)]
    if not listings:
        raise fail("the lists have no rows")
    families = fitting.fit(listings)
    try:
        output.write_bytes(lists.encode(families))
    except OSError as error:
        raise fail(f"cannot write {output}: {error.strerror}") from None
    odd = sum(len(offer.premiums) for family in families.values() for offer in family.regions.values())
    print(
        f"Fitted {counted(len(listings), 'price')}. Family rates put {1 - odd / len(listings):.1%} within "
        f"{fitting.TOLERANCE:.0%}, and the rest have a premium of their own. Set `prices.lists` to {output}."
    )


def read_listings(path: Path) -> Iterator["Listing"]:
    import msgspec

    from streams.prices.fitting import Listing

    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for row in (reader := csv.DictReader(file)):
                cells = {column: cell.strip() for column, cell in row.items() if column and cell}
                yield msgspec.convert(cells, Listing, strict=False)
    except OSError as error:
        raise fail(f"cannot read {path}: {error.strerror}") from None
    except (UnicodeDecodeError, csv.Error):
        raise fail(f"{path}: must be CSV in UTF-8") from None
    except msgspec.ValidationError as error:
        raise fail(f"{path}:{reader.line_num}: {error}") from None
