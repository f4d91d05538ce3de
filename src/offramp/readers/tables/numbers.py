"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5 and 1 234,5."""

import polars as pl

_GROUP = "[ '\u00a0\u202f\u2019{}]"
_STYLE = r"^[+-]?(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+)({mark}\d*)?([eE][+-]?\d+)?$"


def read_with(cells: pl.Series, mark: str) -> pl.Series:
    """The numbers that text cells hold if `mark` is the decimal mark; null where it cannot be."""
    group = _GROUP.format("," if mark == "." else ".")
    text = pl.first().str.normalize("NFKC").str.replace("\u2212", "-", literal=True)
    plain = text.str.replace_all(group, "").str.replace(",", ".", literal=True)
    fits = text.str.contains(_STYLE.format(group=group, mark=f"[{mark}]"))
    return cells.to_frame().select(pl.when(fits).then(plain.cast(pl.Float64, strict=False))).to_series()


class NumberStyle:
    """A table's decimal mark, learnt from its cells that can be read in one way only."""

    def __init__(self, *, semicolons: bool) -> None:
        self._semicolons = semicolons
        self._marks: set[str] = set()

    def read(self, block: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        """The text columns as numbers, null where unreadable; and, if any, which of those could be two numbers."""
        plain = block.cast(pl.Float64, strict=False)
        all_plain = plain.null_count().equals(block.null_count())
        if all_plain and "," not in self._marks and (self._marks or not self._semicolons):
            return plain, None
        point = pl.DataFrame([read_with(cells, ".") for cells in block])
        comma = pl.DataFrame([read_with(cells, ",") for cells in block])
        pairs = list(zip(point, comma, strict=True))
        self._marks |= {"." for ours, other in pairs if (ours.is_not_null() & other.is_null()).any()}
        self._marks |= {"," for other, ours in pairs if (ours.is_not_null() & other.is_null()).any()}
        if len(self._marks) == 1:
            pairs = pairs if "." in self._marks else [pair[::-1] for pair in pairs]
            return pl.DataFrame([first.fill_null(second) for first, second in pairs]), None
        unclear = [(first != second).fill_null(False) for first, second in pairs]
        return pl.DataFrame([first.fill_null(second) for first, second in pairs]), pl.DataFrame(unclear)
