"""What a server costs. A header's period says whether a price is a purchase, a rent, or for tasks' time."""

import re
from typing import NamedTuple

import polars as pl

from offramp.errors import InputError
from offramp.readers.catalogues import currency_in, same_currency
from offramp.readers.factory.amounts import words_of
from offramp.readers.factory.table import Unread
from offramp.readers.tables.headers import MONEY, Column
from offramp.readers.tables.matching import IGNORING

MONTH_H = 730
_PRICE = rf"price|cost|\brent|lease|\bfees?\b|{MONEY}"
_PURCHASE = r"((server|list|unit) )?price|(purchase|hardware|upfront)( price| cost)?|unit cost|capex"
_NOT_A_SERVERS = r"\b(v?cpu|core|[gt]i?b|kwh|device|user|task|cents?|k|keur|kusd)\b"  # or not in whole money
_SECOND = r"\b(s|sec|second)$"
_PERIODS_IN_MONTH = {
    r"month|\bmo\b|\bpcm\b": 1,
    r"year|annual|annum|\byr\b|\bp a\b": 1 / 12,
    r"quarter": 1 / 3,
    r"week|\bwk\b": MONTH_H / (7 * 24),
    r"\bday\b|daily": MONTH_H / 24,
    r"\bhour|\bhr?\b": MONTH_H,
    r"\bminute\b|\bmin$": MONTH_H * 60,
    _SECOND: MONTH_H * 3600,
}


class Price(NamedTuple):
    """A column with a price for having a server."""

    position: int
    header: str
    times_a_month: float | None  # how often it is paid; None for a purchase

    @property
    def column(self) -> Column:
        return Column(f"paid{self.position}", f"paid{self.position}")

    @property
    def name(self) -> str:
        return "price" if self.times_a_month is None else "price_per_month"


def prices_in(servers: Unread) -> list[Price]:
    """Purchase prices and rents. A price by the second is left to `price_per_s`."""
    given, prices = servers.given, []
    for at, called in (servers.unnamed | given).items():
        header = servers.headers[at] or called
        name, words = words_of(called), words_of(header)
        if name == "price per month":  # Offramp's own name only says which column
            prices.append(Price(at, header, _times_a_month(words) or 1))
        elif re.search(f"{_SECOND}|{_NOT_A_SERVERS}", name) or (
            not _times_a_month(name) and re.search(_SECOND, words)
        ):
            continue
        elif re.search(_PRICE, name) and (times := _times_a_month(name) or _times_a_month(words)):
            if times != (_times_a_month(words) or times):
                raise InputError(f"{servers.place}: {header!r} is named {called!r}, which is another period")
            prices.append(Price(at, header, times))
        elif _is_purchase(called):
            prices.append(Price(at, header, None))
    purchases = [price.header for price in prices if price.times_a_month is None]
    if len(purchases) > 1:
        raise InputError(f"{servers.place}: {_either(*purchases[:2])}")
    return prices


def with_prices(frame: pl.DataFrame, prices: list[Price], place: str) -> pl.DataFrame:
    """The servers with `price` and `price_per_month`. Each row may have its rent under another period."""
    rents = [price for price in prices if price.times_a_month]
    for index, one in enumerate(rents):
        for other in rents[:index]:
            if (both := frame.filter(pl.col(one.column.name) > 0, pl.col(other.column.name) > 0)).height:
                raise InputError(
                    f"{place}, row {both['row'][0]}: {_either(other.header, one.header)}. "
                    "Name a price that is paid only for the time of tasks with "
                    "--server-columns 'price_per_s=HEADER'"
                )
    if not prices:
        return frame
    # A server that is bought has no rent, and one that is rented or already there has no purchase price.
    is_priced = pl.any_horizontal(pl.col(price.column.name).is_not_null() for price in prices)
    if "owned" in frame.columns:
        is_priced |= pl.col("owned") >= (pl.col("count").fill_null(1) if "count" in frame.columns else 1)
    amounts: dict[str, list[pl.Expr]] = {}
    for price in prices:
        amounts.setdefault(price.name, []).append(pl.col(price.column.name) * (price.times_a_month or 1))
    return frame.with_columns(
        pl.when(is_priced).then(pl.sum_horizontal(parts)).alias(name) for name, parts in amounts.items()
    ).drop(price.column.name for price in prices)


def currency_of(headers: list[str]) -> str | None:
    stated = {header: currency for header in headers if (currency := currency_in(header))}
    first = next(iter(stated), "")
    for header, currency in stated.items():
        if not same_currency(stated[first], currency):
            raise InputError(f"the servers' {first!r} and {header!r} are in different currencies: use one")
    return stated.get(first)


def _times_a_month(words: str) -> float | None:
    return next((times for period, times in _PERIODS_IN_MONTH.items() if re.search(period, words)), None)


def _is_purchase(header: str) -> bool:
    """Whether it heads a purchase price, with at most a currency: `Price (kEUR)` is not understood."""
    bare = re.sub(r"[(\[]\s*[A-Z]{3}\s*[)\]]", "", header)
    return bool(re.fullmatch(_PURCHASE, " ".join(re.sub(MONEY, "", words_of(bare)).split())))


def _either(one: str, other: str) -> str:
    return f"both {one!r} and {other!r} could be the price; keep one, or {IGNORING}"
