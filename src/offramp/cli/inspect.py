from pathlib import Path
from typing import Literal

from offramp.cli import options


def inspect(
    trace: Path,
    /,
    *,
    coordinates: Literal["metres", "degrees"] | None = None,
    network: Path | None = None,
    columns: str | None = None,
    start_s: float | None = None,
    duration_s: float | None = None,
    sites: Path | None = None,
    site_columns: str | None = None,
    buildings: Path | None = None,
    map: Path | None = None,
    map_columns: str | None = None,
    output: options.Output = options.OUTPUT,
) -> None:
    """Say what was understood of a trace: vehicles, time span, extent, columns, and what was skipped.

    Parameters
    ----------
    trace
        SUMO floating-car data or a configuration to run; a GPS log or a folder of them; or ns-2 movements.
    coordinates
        What x and y are, for a file that does not say.
    network
        The SUMO network of a trace in metres, for its map projection and streets.
    columns
        Names for its columns, in order (lat,lon,-,time) or one by one (time_ms=Stamp,vehicle=3).
    start_s
        Read only from this time on, counted from its first timestamp.
    duration_s
        Read only so long a window.
    sites
        A table of sites to check against the trace and show on its map.
    site_columns
        Names for the columns of the sites.
    buildings
        SUMO's polygons or GeoJSON, to check against the trace and draw. By default a configuration's own.
    map
        A radio map, to draw and to judge on held-out stretches. By default the trace, if it is a drive test.
    map_columns
        Names for the columns of the map.
    """
    flags = options.keywords(locals())
    from offramp.studies.inspect import inspect

    options.present(lambda: inspect(**flags), **vars(output))
