"""What the headers of a table of things to buy say: the currency, and which column names the model."""

import re
from collections.abc import Iterable

_MODEL = r"(?i)((server|site|rsu)[ _]?)?(model|type|kind|sku|product|part([ _]?(no\.?|number))?)"
_SIGNS = {"EUR": "€", "GBP": "£", "USD": "$", "CNY": "¥", "JPY": "¥"}


def currency_in(header: str) -> str | None:
    if found := re.search(r"[(\[]\s*([A-Z]{3})\b|(?i:(?<![a-z])(usd|eur|gbp|cny))|([$€£¥])", header):
        return found[3] or (found[1] or found[2]).upper()
    return None


def same_currency(one: str, other: str) -> bool:
    return one in (other, _SIGNS.get(other)) or other == _SIGNS.get(one)


def model_header(headers: Iterable[str]) -> str | None:
    """The header that names a product's model, if any. Of several, one that says `model` wins."""
    found = [header for header in headers if re.fullmatch(_MODEL, header)]
    return min(found, key=lambda header: "model" not in header.lower(), default=None)
