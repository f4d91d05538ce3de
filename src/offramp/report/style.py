"""The look of every chart, and the pieces of Vega-Lite that all of them use.

A chart with its axes and legend is at most `FIGURE_WIDTH` wide, and no font is under `FONT_SIZE`, so that its
labels print at 7 pt or more in one column of a paper. Series never differ by colour alone. Users' names
appear only as data and titles, never as field names or inside expressions.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from offramp.errors import printable
from offramp.report.cells import cells_of
from offramp.report.content import Chart
from offramp.report.lettering import width_em
from offramp.report.wording import heading, is_share

FIGURE_WIDTH = 330  # in pixels, as are all sizes here; Vega adds 5 on each side
WIDTH, HEIGHT = 270, 175  # of the plot, beside an axis of numbers
FONT_SIZE = 10
HELVETICA = 1.08  # times as wide as the font that `width_em` describes
PAGE_ONLY, FILE_ONLY = {"description": "page"}, {"description": "file"}  # what a layer may be marked with
INK = "#1d2733"
GREY = "#6b7684"
BLUE = "#1f5f99"
PALE_BLUE = "#9dc0e0"  # whiskers show on it
RED = "#c4401a"
# The three lists' lengths share no factor, so series that outnumber one of them still differ by another.
COLOURS = [
    *(BLUE, "#e08a00", "#00876c", RED, INK, "#b368a8", "#4aa8e0", "#8a6d3b", "#8b949e", "#7a9a01"),
    *("#e0218a", "#5b2a9d", "#00b8b0", "#7a1020", "#c9b400", "#0b4d2c", "#f08c78", "#7f86f2", "#3ecf4a"),
]
SHADES = ["#16395c", "#e8a33d", "#3577ad", "#d3e3f1", "#8a3413", "#9fb0a0"]  # neighbours differ in lightness
DASHES = [
    *([1, 0], [6, 2], [1.5, 1.5], [7, 2, 1.5, 2], [3, 3], [11, 3], [1.5, 4], [6, 2, 1, 2, 1, 2], [3, 1]),
    *([11, 2, 4, 2], [5, 6], [1.5, 1.5, 1.5, 6]),
]
SHAPES = [
    "circle",
    "square",
    "triangle-up",
    "diamond",
    "cross",
    "triangle-down",
    "triangle-right",
    "triangle-left",
    "M0,-1.2L.3,-.4L1.15,-.4L.45,.15L.7,1L0,.5L-.7,1L-.45,.15L-1.15,-.4L-.3,-.4Z",  # a star
    "M-1,-.6L-.6,-1L0,-.4L.6,-1L1,-.6L.4,0L1,.6L.6,1L0,.4L-.6,1L-1,.6L-.4,0Z",  # a saltire
    "M-.9,-1H.9L-.9,1H.9Z",  # an hourglass
    "M-1.2,-.4H1.2V.4H-1.2Z",  # a bar, lying and standing
    "M-.4,-1.2H.4V1.2H-.4Z",
]
LABEL_LETTERS = 26  # a longer name loses its middle, since paths differ at their ends
INHERITED_KEYS = r"^(constructor|to\w*String|\w+Of|hasOwnProperty|propertyIsEnumerable|__\w+__)$"
CONFIG = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "aria": False,  # its descriptions would put titles into expressions
    "view": {"stroke": None},
    "title": {"color": INK, "anchor": "start", "fontSize": 11, "fontWeight": "normal"},
    "text": {"color": INK, "fontSize": FONT_SIZE},
    "axis": {
        "labelFontSize": FONT_SIZE,
        "labelSeparation": 6,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "labelColor": INK,
        "titleColor": INK,
        "gridColor": "#e9ecf0",
        "domainColor": GREY,
        "tickColor": GREY,
        "tickSize": 3,
        "labelLimit": 0,
    },
    "axisQuantitative": {"tickCount": 5},
    "legend": {
        "orient": "bottom",
        "labelFontSize": FONT_SIZE,
        "titleFontSize": FONT_SIZE,
        "titleFontWeight": "normal",
        "labelColor": INK,
        "titleColor": INK,
        "labelLimit": 0,
        "symbolOpacity": 1,
        "offset": 10,
        "layout": {"bottom": {"direction": "vertical"}},
    },
}


def chart(layers: list[Chart], *, width: float = WIDTH, height: float = HEIGHT, **more: Any) -> Chart:
    filled = [part for part in layers if part["data"]["values"]]  # Vega warns of empty ones
    return {"config": CONFIG, "width": width, "height": height, "layer": filled, **more}


def without(whole: Chart, marked: dict[str, str]) -> Chart:
    """The chart less its layers that are `PAGE_ONLY`, or `FILE_ONLY`."""
    return whole | {"layer": [one for one in whole["layer"] if not marked.items() <= one.items()]}


def layer(frame: pl.DataFrame, mark: dict[str, Any], **encoding: Any) -> Chart:
    """A mark for each row. A column `tip` is what hovering shows."""
    if "tip" in frame.columns:
        encoding["tooltip"] = {"field": "tip"}
    floats = pl.col(pl.Float32, pl.Float64).cast(pl.Float64)
    rows = frame.with_columns(pl.when(floats.is_finite()).then(floats.round_sig_figs(8))).to_dicts()
    return {"data": {"values": rows}, "mark": mark, "encoding": encoding}


def text(column: str) -> pl.Expr:
    """A column as labels, without control characters, which SVG cannot hold, or keys that Vega trips on."""
    labels = pl.col(column).cast(pl.String).map_elements(printable, return_dtype=pl.String)
    return labels.str.replace(INHERITED_KEYS, "$0 ")


def amount(field: str, column: str, **scale: Any) -> dict[str, Any]:
    """A numeric axis, titled after the user's `column`."""
    axis: dict[str, Any] = {
        "title": printable(heading(column)),
        "format": "~%" if is_share(column) else ",.9~r",
    }
    if scale.get("type") == "log":
        axis["grid"] = False
    return {"field": field, "type": "quantitative", "axis": axis, "scale": scale}


def names(frame: pl.DataFrame, field: str, **axis: Any) -> dict[str, Any]:
    """An axis of names, in the order of the rows."""
    domain = frame[field].unique(maintain_order=True).to_list()
    axis = {"title": None, "ticks": False, "labelPadding": 5, "labelExpr": _shortened(LABEL_LETTERS), **axis}
    return {"field": field, "type": "nominal", "scale": {"domain": domain}, "axis": axis}


def legend(
    series: Iterable[str], looks: Sequence[Any], room: float, letters: int = LABEL_LETTERS, **symbol: Any
) -> dict[str, Any]:
    """An encoding of the column `series` by `looks`, with a legend of as many columns as fit in `room`."""
    domain = list(dict.fromkeys(series))
    symbol_width = symbol.get("symbolSize", 100) ** 0.5 + 16  # with the gaps on both sides

    def width(columns: int) -> float:
        return sum(label_width(domain[at::columns], letters) + symbol_width for at in range(columns)) - 10

    columns = next((count for count in (4, 3, 2) if width(count) <= room), 1)
    entries = {"title": None, "columns": columns, "labelExpr": _shortened(letters), **symbol}
    scale = {"domain": domain, "range": looks}
    return {"field": "series", "type": "nominal", "scale": scale, "legend": entries if any(domain) else None}


def label_width(labels: Iterable[str], letters: int = LABEL_LETTERS) -> float:
    """The width of the widest, once shortened to so many letters."""
    shown = (one if len(one) <= letters else one[: letters // 2] + one[-letters // 2 :] for one in labels)
    return max(map(width_em, shown), default=0) * FONT_SIZE * HELVETICA


def tips(frame: pl.DataFrame, columns: Iterable[str] | Mapping[str, str]) -> pl.Series:
    """Each row's tooltip: a line for each column, as a table shows it. A mapping gives the lines' labels."""
    labels = columns if isinstance(columns, Mapping) else {column: heading(column) for column in columns}
    lines = [
        [f"{printable(label)}: {cell}" for cell in cells_of(frame, name)] for name, label in labels.items()
    ]
    return pl.Series("tip", ["\n".join(row) for row in zip(*lines, strict=True)], pl.String)


def _shortened(letters: int) -> str:
    return f"truncate(datum.label, {letters}, 'center')"
