"""What can be bought: each candidate's price, which share a pole, and which stand already."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.structs.layout import NONE

Choice = NDArray[np.bool_]  # [candidates], true for the existing ones too
PRICE_ROUNDING = 1e-13  # a sum of prices may pass a budget by this share


class Saving(NamedTuple):
    """A chosen site goes, and a cheaper one at its pole may take its place."""

    leaving: int
    coming: int = NONE

    def applied_to(self, choice: Choice) -> Choice:
        changed = choice.copy()
        changed[self.leaving] = False
        if self.coming != NONE:
            changed[self.coming] = True
        return changed


class Candidates(NamedTuple):
    prices: NDArray[np.float64]  # 0 for an existing site, and 1 for any other if the table has none
    poles: NDArray[np.int64]  # numbered from 0; a choice has at most one new site at each
    is_existing: Choice
    is_for_sale: Choice  # not existing, nor at the pole of one that is
    has_prices: bool

    def price(self, choice: Choice) -> float:
        return float(f"{self.prices[choice].sum():.12g}")  # so that 0.1 + 0.2 fits a budget of 0.3

    @property
    def usual_price(self) -> float:
        paid = self.prices[self.is_for_sale & (self.prices > 0)]
        return float(paid.mean()) if len(paid) else 1.0

    @property
    def least_price(self) -> float:
        """The lowest price above 0; infinite if there is none."""
        return float(self.prices[self.prices > 0].min(initial=np.inf))

    @property
    def dearest_choice(self) -> Choice:
        by_price = np.flatnonzero(self.is_for_sale)[np.argsort(-self.prices[self.is_for_sale], kind="stable")]
        choice = self.is_existing.copy()
        choice[by_price[np.unique(self.poles[by_price], return_index=True)[1]]] = True
        return choice

    def savings(self, choice: Choice) -> list[Saving]:
        savings = []
        for site in np.flatnonzero(choice & self.is_for_sale).tolist():
            cheaper = np.flatnonzero((self.poles == self.poles[site]) & (self.prices < self.prices[site]))
            savings += [Saving(site), *(Saving(site, other) for other in cheaper.tolist())]
        return savings


def candidates_of(table: pl.DataFrame, place: str) -> Candidates:
    """The candidates in the rows of a sites table, which `place` names."""
    is_existing = table["existing"].fill_null(False).to_numpy().copy()
    new = table.filter(~is_existing)
    has_prices = new["price"].null_count() < len(new)
    if has_prices and new["price"].has_nulls():
        site = new.filter(pl.col("price").is_null())["site"][0]
        raise InputError(f"{place}: site {site!r} has no price, though others do; write 0 if it is free")
    prices = np.where(is_existing, 0.0, table["price"].fill_null(1.0).to_numpy())
    # A row without a pole belongs to the one that is named at its position, or else to that position.
    named = pl.col("pole").fill_null(pl.col("pole").drop_nulls().first().over("x_m", "y_m"))
    pole = pl.struct(named, *(pl.when(named.is_null()).then(axis) for axis in ("x_m", "y_m")))
    poles = table.select(pole.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy().copy()
    return Candidates(prices, poles, is_existing, ~np.isin(poles, poles[is_existing]), has_prices)
