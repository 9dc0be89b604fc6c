"""A price, with where it came from."""

from typing import NamedTuple


class Price(NamedTuple):
    per_hour: float
    source: str
    estimated: bool
    """Whether it rests on a guess."""

    def plus(self, other: "Price") -> "Price":
        if not other.per_hour:
            return self
        source = self.source if other.source in self.source else f"{self.source} + {other.source}"
        return Price(self.per_hour + other.per_hour, source, self.estimated or other.estimated)

    def times(self, factor: float, note: str = "", guess: bool = False) -> "Price":
        return Price(self.per_hour * factor, f"{self.source}, {note}" if note else self.source, self.estimated or guess)


def money_text(amount: float, currency: str) -> str:
    """Hourly amounts are often under a cent, so small ones get more digits."""
    figure = f"{amount:,.{0 if amount >= 100 else 2 if amount >= 1 or not amount else 4}f}"
    return f"${figure}" if currency == "USD" else f"{figure} {currency}"
