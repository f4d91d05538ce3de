from pathlib import Path
from typing import Literal

from offramp.cli.options import Json, Out, Overwrite, present


def inspect(
    trace: Path,
    /,
    *,
    coordinates: Literal["metres", "degrees"] | None = None,
    network: Path | None = None,
    sites: Path | None = None,
    as_json: Json = False,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Say what was understood of a trace: vehicles, time span, extent, coordinates, and what was skipped.

    Parameters
    ----------
    trace
        SUMO floating-car data, a table of positions, or a .sumocfg to run.
    coordinates
        What x and y are, for a file that does not say.
    network
        The SUMO network of a trace in metres, for its map projection.
    sites
        A table of sites to check against the trace and show on its map.
    """
    from offramp.studies.inspect import inspect as study

    present(
        lambda: study(trace, coordinates=coordinates, network=network, sites=sites),
        as_json=as_json,
        out=out,
        overwrite=overwrite,
    )
