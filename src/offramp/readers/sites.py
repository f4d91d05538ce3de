"""Where RSUs stand, or could."""

from typing import NamedTuple

import numpy as np
import polars as pl

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.placing import outside_m, pair_for, placed
from offramp.readers.source import Source
from offramp.readers.tables import elsewhere, units
from offramp.readers.tables.headers import Column, Layout
from offramp.readers.tables.naming import ColumnNames
from offramp.readers.tables.positions import PAIRS, POSITIONS, RANGE
from offramp.readers.tables.table import InputTable, read_table
from offramp.readers.trace import Trace

FAR_M = 20_000
UTM_EAST_M = (160_000, 840_000)

SETTINGS = (
    RANGE,
    Column(
        "cpu_ghz",
        "cpu(speed|frequency|freq|clock|capacity)?",
        units=units.GIGAHERTZ,
        high=limits.CPU_GHZ,
        if_beyond=f" GHz. {units.IS_IT_RIGHT}",
        above_low=True,
        resembles="cpu|processor|compute",
    ),
    Column("channel", "channel(id|no|number)?", "whole", high=10**6, resembles="channels?|chan"),
    Column(
        "height_m", "(antenna|mast|pole|mounting|site|rsu)?height", units=units.METRES, resembles="height"
    ),
    Column(
        "bandwidth_mhz",
        "(channel|radio)?bandwidth|bw",
        units=units.MEGAHERTZ,
        high=limits.BANDWIDTH_MHZ,
        if_beyond=f" MHz. {units.IS_IT_RIGHT}",
        above_low=True,
        resembles="bandwidth",
    ),
    Column(
        "tx_power_dbm",
        "(tx|transmit|transmission)power power",
        units=units.DBM,
        low=-300,
        high=100,
        resembles="tx|dbm|eirp",
    ),
    Column(
        "cores", "(cpu|numberof|num|n)?cores|corecount", "whole", low=1, high=10**6, resembles="cores?|vcpus?"
    ),
    Column("handover", "hand(over|off)s?", "flag", resembles="hand ?(over|off)"),
    Column(
        "backhaul_mbps",
        "backhaul(rate|speed|bandwidth|capacity)?",
        units=units.MEGABITS_PER_SECOND,
        above_low=True,
        resembles="backhaul",
    ),
    Column("backhaul_latency_s", "backhaul(latency|delay)", units=units.SECONDS, resembles="latency|rtt"),
)
FOR_PLANNING = (
    Column("price", "(site|installation)?(price|cost)(usd|eur|gbp)?", resembles="prices?|costs?|capex"),
    Column("pole", "pole(id|no|number|name)?", "text"),
    Column("existing", "(is|already)?(existing|exists|installed|built)", "flag", resembles="existing"),
)
_COLUMNS = (
    Column("site", "(site|rsu|station)(id|no|number)? id (site|rsu|station)name name", "text"),
    *POSITIONS,
    *SETTINGS,
    *FOR_PLANNING,
)
SITES = Layout(
    "sites",
    _COLUMNS,
    limits.SITE_ROWS,
    misplaced=elsewhere.all_but(_COLUMNS),
    either=PAIRS,
    named_with="rsu.columns (for inspect, --site-columns; for plan, --candidate-columns)",
)
_TYPES = {"number": pl.Float64, "whole": pl.Int64, "flag": pl.Boolean, "text": pl.String}
_OPTIONAL = {column.name: _TYPES[column.kind] for column in (*SETTINGS, *FOR_PLANNING)}
_DEGREES = {"lat": pl.Float64, "lon": pl.Float64}


class SiteTable(NamedTuple):
    rows: pl.DataFrame  # site, x_m and y_m in the trace's frame; the optional columns, null where absent
    own: pl.DataFrame  # the user's other columns as text, row for row
    headers: dict[str, str]  # of the columns that were taken
    ignored: list[str]


def read_site_table(source: Source, trace: Trace | None, columns: ColumnNames = None) -> SiteTable:
    """The sites, numbered from 1 if they have no names. Without a trace they are beside a built-in road."""
    sites, table = read_table(source, SITES, key="site", columns=columns, keep=True)
    pair = pair_for(table, trace)
    for name in pair:
        table.refuse_empty(sites, name)
    sites = placed(table, sites, trace, "the sites")
    absent = {name: pl.lit(None, kind) for name, kind in (_OPTIONAL | _DEGREES).items()}
    absent["site"] = pl.int_range(1, pl.len() + 1).cast(pl.String)
    sites = sites.with_columns(**{name: cells for name, cells in absent.items() if name not in sites.columns})
    if trace:
        _check_near(table, sites, trace)
    table.matches = {
        name: match for name, match in table.matches.items() if name in pair or name not in PAIRS[0]
    }
    headers = {name: match.header for name, match in table.matches.items()}
    rows = sites.select("site", "x_m", "y_m", *_OPTIONAL, *_DEGREES)
    return SiteTable(rows, table.kept, headers, table.ignored)


def as_given(sites: pl.DataFrame, trace: Trace | None) -> pl.DataFrame:
    """Sites with x_m and y_m in the trace's frame, as a table that reads back to the same places."""
    sites = sites.select(cells for cells in sites if cells.null_count() < sites.height or not sites.height)
    in_degrees = with_degrees(sites, trace) if trace and trace.coordinates == "degrees" else None
    if in_degrees is None:
        return sites
    return in_degrees.select("site", "lat", "lon", pl.exclude("site", "lat", "lon", "x_m", "y_m"))


def with_degrees(points: pl.DataFrame, trace: Trace | None) -> pl.DataFrame | None:
    """Any table of x_m and y_m with lat and lon, given ones kept. None where they are not known."""
    given = {name: pl.col(name) if name in points.columns else pl.lit(None, pl.Float64) for name in _DEGREES}
    points = points.with_columns(**given)
    if trace and trace.projection and len(points):
        lon, lat = trace.projection.to_degrees(points["x_m"].to_numpy(), points["y_m"].to_numpy())
        found = {"lat": pl.Series(lat.round(9)), "lon": pl.Series(lon.round(9))}
        points = points.with_columns(pl.col(name).fill_null(degrees) for name, degrees in found.items())
    return None if points["lat"].has_nulls() or points["lon"].has_nulls() else points


def _check_near(table: InputTable, sites: pl.DataFrame, trace: Trace) -> None:
    """Refuse sites far from the traffic, as swapped columns or another origin would leave them."""
    place, x_m, y_m = table.sheet.place, sites["x_m"].to_numpy(), sites["y_m"].to_numpy()
    away_m = outside_m(x_m, y_m, trace)
    if not np.isfinite(away_m).all():
        raise InputError(
            f"{place}: site {sites['site'][int(np.isfinite(away_m).argmin())]!r} is off the trace's map"
        )
    # Sites under Offramp's own headers may be far on purpose, unless they could be in a UTM zone's metres.
    own_headers = sites["lat"].has_nulls() and table.matches["x_m"].called == "x_m"
    in_zone = any(
        UTM_EAST_M[0] < x < UTM_EAST_M[1] and y > FAR_M for x, y in ((x_m[0], y_m[0]), trace.extent_m[:2])
    )
    far_m = 100 * FAR_M if own_headers and not in_zone else FAR_M
    if (away_m - sites["range_m"].fill_null(0).to_numpy()).min() > far_m:
        raise InputError(
            f"{place}: the nearest site is {away_m.min() / 1000:,.0f} km from the trace. Are the columns "
            "swapped, or the coordinates from another origin? With traffic.network, sites may be in the "
            "network's metres or its map projection's"
        )
