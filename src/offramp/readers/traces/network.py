"""The map projection of a SUMO network."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np

from offramp.errors import InputError
from offramp.readers.projection import Projection
from offramp.readers.trace import Trace
from offramp.readers.traces.xml import elements

MARGIN_M = 1000
NO_PROJECTION = ("", "!", "-", ".")  # none, or SUMO's own rough one


def with_network(trace: Trace, path: Path) -> Trace:
    """A trace in metres with its network's projection, if that has one."""
    top = itertools.islice(elements(path), 1000)
    location = next((attributes for name, attributes in top if name == "location"), {})
    try:
        offset = np.array(location["netOffset"].split(",")[:2], float).reshape(2)
        low, high = np.array(location["convBoundary"].split(","), float).reshape(2, 2)
        definition = location["projParameter"]
    except (KeyError, ValueError):
        raise InputError(f"{path}: not a SUMO network, which starts with a <location> element") from None
    if trace.coordinates == "degrees" or definition in NO_PROJECTION:
        return trace
    centre = np.reshape(trace.extent_m, (2, 2)).mean(axis=0)
    for shift in (offset, 0 * offset):  # --fcd-output.utm leaves the offset out
        point = centre - shift + offset
        if (low - MARGIN_M <= point).all() and (point <= high + MARGIN_M).all():
            return dataclasses.replace(trace, projection=Projection(definition, *shift.tolist()))
    raise InputError(
        f"{path}: the trace lies outside this network; is it the one that the trace was made on?"
    )
