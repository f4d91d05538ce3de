"""How a case's money is named: in the user's currency, and for the user's period."""

from dataclasses import dataclass

import polars as pl

from offramp.report.wording import number
from offramp.studies.assign.case import Case

PERIODS = {1: "a second", 60: "a minute", 3600: "an hour", 86400: "a day"}


@dataclass(frozen=True)
class Money:
    """The unit of a case's amounts."""

    currency: str | None = None
    period: str | None = None  # "a month"; None for one task of each device, or a benchmark
    factor: float = 1.0  # from the checker's sum to that period
    is_cost: bool = False  # nothing else goes into the cost

    @classmethod
    def of(cls, case: Case) -> "Money":
        if case.factory is None or case.tables is None:
            return cls()
        if case.factory.is_monthly:
            return cls(case.tables.currency, "a month", is_cost=case.factory.weights == (1, 0))
        seconds = round(1 / case.tables.servers.factors.get("price_per_s", 1))
        if case.factory.has_rates and seconds in PERIODS:
            return cls(case.tables.currency, PERIODS[seconds], seconds)
        return cls(case.tables.currency)

    @property
    def unit(self) -> str:
        return " ".join(filter(None, (self.currency, self.period)))

    def label(self, name: str) -> str:
        """The heading of a column of money."""
        return f"{name} ({self.unit})" if self.unit else name

    def cost_label(self, name: str) -> str:
        """The heading of a column of costs, which may be a weighted sum of money and time."""
        return self.label(name) if self.is_cost else name + (" (a month)" if self.period == "a month" else "")

    def words(self, amount: float) -> str:
        text = f"{amount:,.2f}".removesuffix(".00") if self.period and abs(amount) >= 1 else number(amount)
        return f"{text} {self.unit}".strip()


def in_cents(amounts: pl.Series) -> pl.Series:
    """Amounts to show with every cent, or with none if all are whole. Those too small for that stay."""
    are_cents_enough = (amounts.abs() >= 1) | ((amounts - amounts.round(2)).abs() < 1e-12)
    return in_hundredths(amounts) if are_cents_enough.all() else amounts


def in_hundredths(figures: pl.Series) -> pl.Series:
    """Figures to show with two decimals each, or with none if all are whole."""
    if not (figures.abs() < 1e15).all():
        return figures
    rounded = figures.round(2)
    return rounded.cast(pl.Decimal(scale=2 if (rounded % 1 != 0).any() else 0))
