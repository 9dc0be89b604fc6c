from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from streams.options import Options
from streams.prices import lists

Money = Annotated[float, Field(ge=0, le=1e9)]


class Hardware(Options):
    """Unit prices for machines of your own."""

    labels: dict[str, str] = {}
    """The labels that a node must have. With none, every node matches."""
    core_per_hour: Money
    """For one CPU of the node's capacity."""
    gib_per_hour: Money
    """For one GiB of its memory."""
    gpu_per_hour: Money | None = None
    """For one GPU. Without it, GPUs get a generic price, marked as estimated."""


class PriceSettings(Options):
    nodes: dict[str, Money] = {}
    """The whole price per hour by node name, unless its group has one. `*` is a wildcard; the longest match wins."""
    instance_types: dict[str, Money] = {}
    """The whole on-demand price per hour by instance type."""
    spot_instance_types: dict[str, Money] = {}
    """The whole price per hour of spot nodes, by instance type."""
    hardware: tuple[Hardware, ...] = ()
    """Unit prices for nodes that have no price above. The first match counts."""
    discounts: dict[str, Annotated[float, Field(ge=0, lt=1)]] = {}
    """The share off built-in on-demand machine prices, by instance type. `*` is a wildcard; the longest match wins."""
    storage_classes: dict[str, Money] = {}
    """The price of a GiB for a month, by storage class. `*` is a wildcard; the longest match wins."""
    currency: str = Field("USD", pattern=r"^[A-Z]{3}$")
    """The currency of your own prices and of every amount."""
    per_usd: float | None = Field(None, gt=0, le=1e6)
    """What one US dollar is in that currency, for the built-in prices. Any other currency than USD needs it."""
    lists: Path | None = None
    """A file from `kubetide fit-prices`, whose rates replace the built-in ones of the same family and region."""

    @field_validator("lists")
    @classmethod
    def _readable(cls, path: Path | None) -> Path | None:
        if path:
            lists.read(path)
        return path

    @model_validator(mode="after")
    def _convertible(self) -> Self:
        if self.currency != "USD" and self.per_usd is None:
            raise ValueError(f"built-in prices are in US dollars; set `per_usd` to what one is in {self.currency}")
        return self
