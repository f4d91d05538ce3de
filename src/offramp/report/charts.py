"""Charts from plain tables. The interval of a column `y` is drawn if `y_low` and `y_high` are there."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from offramp.errors import printable
from offramp.report import style
from offramp.report.cells import without_noise
from offramp.report.content import Chart
from offramp.report.style import amount, chart, label_width, layer, legend, names, text, tips
from offramp.report.wording import heading, is_share

MARKED_POINTS = 15  # a line with more has dashes instead of markers
LINE_POINTS = 500  # a longer line is thinned
TICKED_VALUES = 7  # an axis with no more has a tick at each
LABELLED_ROWS, LABELLED_COLUMNS = 45, 20  # with more, only the tooltips name them
ROW_HEIGHT, LEAST_ROW_HEIGHT = 19, 12
SLANTED_LABEL_WIDTH = 85  # a wider one would stick out of the figure, so it stands upright
Levels = Mapping[str, float]  # labelled lines across a chart, such as a bound


class XAxis(NamedTuple):
    """A column along x, where its name does not say enough."""

    column: str
    title: str | None = None
    ticks: Mapping[float, str] | None = None  # labels for its values


def lines(
    frame: pl.DataFrame,
    x: str | XAxis,
    y: str,
    series: str | None = None,
    *,
    log_y: bool = False,
    steps: bool = False,
    levels: Levels | None = None,
) -> Chart:
    """A line for each series, with its interval. A row with a `callout` is ringed, and labelled with it."""
    x = XAxis(x) if isinstance(x, str) else x
    data = _points(frame, x, y, series)
    log_y = log_y and bool((data["value"] > 0).all())
    if log_y:
        data = data.with_columns(low=pl.when(pl.col("low") > 0).then("low").otherwise("value"))
    up = amount("value", y, **_scale(log=log_y))
    place = {"x": _x_axis(data, x), "y": up}
    colour = legend(data["series"], style.COLOURS, style.WIDTH)
    coloured = place | {"color": colour | {"legend": None}}
    path = data.select("x", "value", "series")
    spans = data.select("x", "low", "high", "series").drop_nulls()
    span = coloured | {"y": up | {"field": "low"}, "y2": {"field": "high"}}
    dots = data.select("x", "value", "series", "tip")
    dot = {"type": "point", "filled": True, "size": 42, "opacity": 1}
    shape = {"interpolate": "step-after" if steps else "linear"}
    line = {"type": "line", "strokeWidth": 1.5, **shape}
    if max(data["series"].unique_counts(), default=0) <= MARKED_POINTS and not steps:
        markers = legend(data["series"], style.SHAPES, style.WIDTH)
        layers = [
            layer(spans, {"type": "rule", "opacity": 0.7}, **span),
            layer(path, line, **coloured),
            layer(dots, dot, **place, color=colour, shape=markers),
        ]
    else:
        key = {
            channel: legend(data["series"], looks, style.WIDTH, symbolType="stroke", symbolSize=500)
            for channel, looks in (("color", style.COLOURS), ("strokeDash", style.DASHES))
        }
        layers = [
            layer(spans, {"type": "area", "opacity": 0.14, **shape}, **span),
            layer(path, line, **place, **key),
            layer(dots.drop("series"), dot | {"opacity": 0}, **place) | style.PAGE_ONLY,
        ]
    ticks = x.ticks or {}
    params = [{"name": "tick_places", "value": [*ticks]}, {"name": "tick_labels", "value": [*ticks.values()]}]
    apart = {"scale": dict.fromkeys(("color", "shape", "strokeDash"), "independent")}
    return chart([*_levels(levels, "y", up), *layers, *_callouts(data, place)], resolve=apart, params=params)


def bars(frame: pl.DataFrame, category: str, value: str, *, levels: Levels | None = None) -> Chart:
    """A horizontal bar for each row, with its interval as a whisker."""
    frame = without_noise(frame)
    data = frame.select(name=text(category), **_values(frame, value), tip=tips(frame, [category, value]))
    along, (rows, size) = amount("value", value) | {"stack": None}, _rows(data)
    whisker = {"type": "rule", "color": style.INK, "strokeWidth": 1.3}
    layers = [
        layer(data, {"type": "bar", "color": style.PALE_BLUE}, x=along, y=rows),
        layer(data.drop_nulls(), whisker, x=along | {"field": "low"}, x2={"field": "high"}, y=rows),
    ]
    return chart(layers + _levels(levels, "x", along), **size)


def stacked_bars(frame: pl.DataFrame, category: str, parts: Mapping[str, str], title: str) -> Chart:
    """A horizontal bar for each row, made of the columns that `parts` gives labels."""
    frame = without_noise(frame)
    slices = pl.concat(
        frame.select(name=category, value=pl.col(part).cast(pl.Float64), series=pl.lit(label), order=order)
        for order, (part, label) in enumerate(parts.items())
    ).filter(pl.col("value") > 0)  # the outline of an empty one would take its neighbour's tooltip
    amounts = slices.select("name", pl.col("value").alias(title))
    named = tips(amounts, {"name": heading(category)}) + "\n" + slices["series"] + "\n"
    slices = slices.with_columns(name=text("name"), tip=named + tips(amounts, [title]))
    origins = frame.select(name=text(category), value=pl.lit(0))  # they keep the axes where no bar has length
    along, (rows, size) = amount("value", title), _rows(origins)
    if slices.is_empty():
        along["scale"]["domain"] = [0, 1]
    colour = legend(parts.values(), style.SHADES, size["width"], symbolType="square")
    mark = {"type": "bar", "stroke": "white", "strokeWidth": 0.5}
    layers = [
        layer(origins, {"type": "tick", "color": style.GREY}, x=along, y=rows),
        layer(slices, mark, x=along, y=rows, color=colour, order={"field": "order"}),
    ]
    return chart(layers, **size)


def timeline(frame: pl.DataFrame, series: Sequence[str], title: str) -> Chart:
    """A Gantt chart: each `name` has a thin bar from `first` to `last`, and a thick one `start` to `end`.

    Its `series`, one of those given, sets the colour, and is written beside it with any `where`.
    """
    data = frame.with_columns(label=pl.concat_str("series", text("where"), separator=" ", ignore_nulls=True))
    tip = tips(data, {"name": "Name", "label": "At", "first": "From", "last": "Until"})
    data = data.with_columns(name=text("name"), tip=tip, label=pl.col("label").str.head(style.LABEL_LETTERS))
    along, (rows, size) = amount("first", title), _rows(data)
    colour = legend(series, style.SHADES, size["width"], symbolType="square")
    thin = {"type": "rule", "color": style.GREY, "strokeWidth": 1.5}
    thick = {"type": "bar", "stroke": style.INK, "strokeWidth": 0.5}
    busy = {"x": along | {"field": "start"}, "x2": {"field": "end"}, "color": colour}
    layers = [
        layer(data, thin, x=along, x2={"field": "last"}, y=rows),
        layer(data.drop_nulls("start"), thick, y=rows, **busy),
    ]
    if data.height <= LABELLED_ROWS:
        beside = {"type": "text", "align": "left", "dx": 3}
        layers.append(layer(data, beside, x=along | {"field": "last"}, y=rows, text={"field": "label"}))
        size["width"] = max(size["width"] - label_width(data["label"]), size["width"] / 2)
    return chart(layers, **size)


def loads(frame: pl.DataFrame, category: str, load: str, limit: str) -> Chart:
    """A horizontal bar for each row's load, and a tick at its limit if it has one."""
    tip = tips(frame, {category: heading(category), load: heading(load), limit: "Limit"})
    data = frame.select(
        name=text(category), value=load, limit=pl.col(limit).cast(pl.Float64), series=pl.lit("Limit"), tip=tip
    )
    along, (rows, size) = amount("value", load) | {"stack": None}, _rows(data)
    symbol: dict[str, Any] = {"symbolType": "M0,-1V1", "symbolStrokeWidth": 2, "symbolStrokeColor": style.RED}
    at_limit = {
        "x": along | {"field": "limit"},
        "color": legend(["Limit"], [style.RED], size["width"], **symbol),
    }
    tick = {"type": "tick", "thickness": 2, "opacity": 1}
    layers = [
        layer(data, {"type": "bar", "color": style.PALE_BLUE}, x=along, y=rows),
        layer(data.filter(pl.col("limit").is_finite()), tick, y=rows, **at_limit),
    ]
    return chart(layers, **size)


def heatmap(frame: pl.DataFrame, row: str, column: str, value: str, column_title: str) -> Chart:
    """A cell for each pair of names, darker for more."""
    data = frame.select(
        name=text(row), column=text(column), value=value, tip=tips(frame, [row, column, value])
    )
    rows, size = _rows(data, gap=0.1)
    are_few = data["column"].n_unique() <= min(LABELLED_COLUMNS, size["width"] / LEAST_ROW_HEIGHT)
    across = _names_across(data, "column", size["width"], title=column_title, labels=are_few, domain=False)
    across["scale"]["paddingInner"] = 0.03 if are_few else 0
    shade = amount("value", value, range=["#f1f5f9", "#5b97c9", "#0e2a47"], zero=True)
    if is_share(value):
        shade["scale"]["domain"] = [0, 1]
    shade["legend"] = shade.pop("axis") | {"gradientLength": 150, "gradientThickness": 8, "tickCount": 3}
    return chart([layer(data, {"type": "rect"}, x=across, y=rows, color=shade)], **size)


def _values(frame: pl.DataFrame, value: str) -> dict[str, pl.Expr]:
    sources = {"value": value, "low": f"{value}_low", "high": f"{value}_high"}
    return {
        field: (pl.col(source) if source in frame.columns else pl.lit(None)).cast(pl.Float64).fill_nan(None)
        for field, source in sources.items()
    }


def _points(frame: pl.DataFrame, x: XAxis, y: str, series: str | None) -> pl.DataFrame:
    """The points of the lines: x, value, low, high, series, tip and callout."""
    frame = frame.filter(pl.col(y).cast(pl.Float64).is_not_nan())
    row, count = (one.over(series) if series else one for one in (pl.int_range(pl.len()), pl.len()))
    frame = frame.filter((row % (count // (LINE_POINTS + 1) + 1) == 0) | (row == count - 1))
    worded = frame.with_columns(pl.col(x.column).replace_strict(x.ticks)) if x.ticks else frame
    labels = {series: heading(series)} if series else {}
    return frame.select(
        x=pl.col(x.column) if frame[x.column].dtype.is_numeric() else text(x.column),
        **_values(frame, y),
        series=text(series) if series else pl.lit(""),
        tip=tips(worded, labels | {x.column: x.title or heading(x.column), y: heading(y)}),
        callout="callout" if "callout" in frame.columns else None,
    )


def _x_axis(data: pl.DataFrame, x: XAxis) -> dict[str, Any]:
    title = printable(x.title or heading(x.column))
    if not data["x"].dtype.is_numeric():
        return _names_across(data, "x", style.WIDTH, title=title, titleLimit=style.WIDTH)
    across = amount("x", x.column, **_scale(log=False))
    across["axis"] |= {"title": title, "titleLimit": style.WIDTH}
    if x.ticks or 0 < data["x"].n_unique() <= TICKED_VALUES:
        values = sorted(x.ticks or data["x"].unique())
        across["axis"] |= {"values": values, "tickCount": len(values), "labelOverlap": "greedy"}
    if x.ticks:
        across["axis"] |= {"labelExpr": "tick_labels[indexof(tick_places, datum.value)]", "labelFlush": 12}
    return across


def _names_across(data: pl.DataFrame, field: str, width: float, **axis: Any) -> dict[str, Any]:
    """An x axis of names, which are turned if they would touch."""
    step, widest = width / max(1, data[field].n_unique()), label_width(data[field].unique())
    can_slant = widest <= SLANTED_LABEL_WIDTH and step >= ROW_HEIGHT
    angle = 0 if widest + 4 <= step else -45 if can_slant else -90
    are_thinned = step < LEAST_ROW_HEIGHT
    return names(data, field, labelAngle=angle, labelOverlap=are_thinned, labelSeparation=1, **axis)


def _rows(data: pl.DataFrame, gap: float = 0.25) -> tuple[dict[str, Any], dict[str, Any]]:
    """The y axis of the column `name`, and the size of the plot beside it."""
    labels = data["name"].unique()
    are_labelled = len(labels) <= LABELLED_ROWS
    axis = names(data, "name", labels=are_labelled, domain=False)
    axis["scale"]["paddingInner"] = gap
    width = style.FIGURE_WIDTH - 8 - (label_width(labels) if are_labelled else 0)
    height = min(max(len(labels), 1) * ROW_HEIGHT, LABELLED_ROWS * LEAST_ROW_HEIGHT)
    return axis, {"width": round(max(width, style.FIGURE_WIDTH / 3)), "height": height}


def _scale(*, log: bool) -> dict[str, Any]:
    return {"nice": False, "padding": 8} | ({"type": "log"} if log else {"zero": False})


def _inwards(field: str) -> dict[str, str]:
    """An alignment that keeps a label at this x inside the plot."""
    return {"expr": f"scale('x', datum.{field}) > width - 70 ? 'right' : 'left'"}


def _levels(levels: Levels | None, channel: str, axis: dict[str, Any]) -> list[Chart]:
    if not levels:
        return []
    data = pl.DataFrame({"label": list(levels), "value": [float(level) for level in levels.values()]})
    align = "left" if channel == "y" else _inwards("value")
    label = {"type": "text", "baseline": "bottom", "align": align, "dy": -2}
    edge = {"x": {"value": 4}} if channel == "y" else {"y": {"value": 0}}
    return [
        layer(data, {"type": "rule", "strokeDash": [4, 3], "color": style.INK}, **{channel: axis}),
        layer(data, label, text={"field": "label"}, **{channel: axis}, **edge),
    ]


def _callouts(data: pl.DataFrame, place: dict[str, Any]) -> list[Chart]:
    called = data.drop_nulls("callout").select("x", "value", "callout", "tip")
    ring = {"type": "point", "size": 190, "stroke": style.RED, "strokeWidth": 1.8, "opacity": 1}
    label = {"type": "text", "color": style.RED, "fontWeight": "bold", "align": _inwards("x"), "dy": -36}
    leader = {"type": "point", "shape": "M0,-7V-29", "size": 4, "stroke": style.RED, "strokeWidth": 1}
    marks = [layer(called, mark, **place) for mark in (ring, leader)]
    return [*marks, layer(called, label, text={"field": "callout"}, **place)]
