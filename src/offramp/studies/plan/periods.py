"""From the user's scenarios and table to systems that have all the candidates as their sites."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from offramp.errors import InputError
from offramp.readers.catalogues import currency_in, model_header
from offramp.readers.sites import FOR_PLANNING, SiteTable, as_given, read_site_table
from offramp.readers.source import name_of
from offramp.readers.trace import Trace
from offramp.vehicular.planning.candidates import Candidates, candidates_of
from offramp.vehicular.planning.positions import along_traffic
from offramp.vehicular.scenario.groups import Origin
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.scenario.parsing import load_scenario, parse_scenario, without_clashes
from offramp.vehicular.system.building import build_systems
from offramp.vehicular.system.system import System

MAX_CANDIDATES = 2_000
MAX_PERIODS = 24
OWN_SITES = ("rsu.sites", "rsu.columns", "rsu.count", "rsu.spacing_m")  # the keys that place a scenario's
# The keys that shape the highway beside a table of sites, and those that do so without one.
ROAD_KEYS = {"traffic.zones": "rsu.count", "traffic.zone_m": "rsu.spacing_m"}


@dataclass(frozen=True)
class Period:
    name: str
    scenario: Scenario  # as the user gave it
    system: System  # with all the candidates

    @property
    def trace(self) -> Trace | None:
        return self.system.traffic.trace if self.system.traffic else None


@dataclass(frozen=True)
class Inputs:
    periods: list[Period]
    table: SiteTable  # in the first period's frame
    candidates: Candidates
    unused_keys: list[str]  # those that place the sites which the candidates replace

    @property
    def currency(self) -> str | None:
        return currency_in(self.table.headers.get("price", ""))

    @property
    def model_column(self) -> str | None:
        """The user's own column that names each candidate's model."""
        return model_header(self.table.own.columns)

    @property
    def ignored(self) -> dict[str, list[str]]:
        """The columns that no simulation, search or map uses."""
        used = {self.table.headers.get(column.name) for column in FOR_PLANNING} - {*self.table.ignored}
        unused = {
            file: [header for header in headers if header not in used and header != self.model_column]
            for period in self.periods
            for file, headers in period.system.ignored.items()
        }
        return {file: headers for file, headers in unused.items() if headers}


def read_inputs(
    sources: Sequence[Any], changes: Mapping[str, Any] | None, candidates: Any, columns: Any
) -> Inputs:
    if not 1 <= len(sources) <= MAX_PERIODS:
        raise InputError(f"give from 1 to {MAX_PERIODS} scenarios, not {len(sources)}")
    scenarios = [without_clashes(_with_own_sites(parse_scenario(one, changes)), one) for one in sources]
    unused = {"rsu.count" for one in scenarios if one.rsu.count and one.traffic.source is not None}
    if candidates is not None:
        unused |= {key for one in scenarios for key in ("rsu.sites", "rsu.columns") if key in one.given()}
    elif (own := _own_table(scenarios)) is not None:
        candidates, columns = own.rsu.sites, own.rsu.columns if columns is None else columns
    elif columns is not None:
        raise InputError("--candidate-columns has no effect without --candidates")
    else:
        candidates = _along_traffic(build_systems([_without_count(one) for one in scenarios]))
    if isinstance(candidates, str | os.PathLike) and not (candidates := Path(candidates)).exists():
        raise InputError(f"--candidates: no such file: {candidates}")
    keys = load_scenario({"rsu.sites": candidates, "rsu.columns": columns}).given()
    systems = build_systems([_with_keys(one, keys) for one in scenarios])
    if (count := len(systems[0].site_table)) > MAX_CANDIDATES:
        raise InputError(
            f"{name_of(candidates)}: {count:,} candidates are past the limit of {MAX_CANDIDATES:,}"
        )
    if any(system.surroundings.describes_serving_links for system in systems):
        raise InputError(
            "radio.map has rows that name no site. They describe the network that was measured, and say "
            "nothing of where new sites should stand: give each row its site, or plan without the map"
        )
    periods = list(map(Period, _names(sources), scenarios, systems))
    table = read_site_table(candidates, periods[0].trace, keys.get("rsu.columns"))
    return Inputs(periods, table, candidates_of(table.rows, name_of(candidates)), sorted(unused))


def _with_own_sites(scenario: Scenario) -> Scenario:
    """A highway that is described for a table of sites, and has none yet, gets an RSU in each zone."""
    traffic, given = scenario.traffic, scenario.given()
    if scenario.rsu.sites is not None or traffic.source is not None or traffic.road != "highway":
        return scenario
    for key, twin in ROAD_KEYS.items():
        if key in given:
            if twin in given and scenario.origin_of(twin) is not Origin.PRESET:
                raise InputError(f"{key} and {twin} both set the highway's length: remove one")
            scenario = scenario.changed({key: None, twin: given[key]})
    return scenario


def _own_table(scenarios: Sequence[Scenario]) -> Scenario | None:
    """A scenario that names the sites, if any does."""
    naming = [one for one in scenarios if one.rsu.sites is not None]
    tables = (one.rsu.sites for one in naming)
    if len({table.resolve() if isinstance(table, Path) else id(table) for table in tables}) > 1:
        raise InputError("the scenarios have different rsu.sites: give one table as --candidates")
    return naming[0] if naming else None


def _without_count(scenario: Scenario) -> Scenario:
    if scenario.traffic.source is None:  # on the highway it is also the road's length
        return scenario
    return scenario.without(["rsu.count"])


def _with_keys(scenario: Scenario, sites_keys: dict[str, Any]) -> Scenario:
    """The same road and traffic, with another table of sites."""
    if scenario.traffic.road == "highway" or scenario.traffic.source is not None:
        sites_keys = dict.fromkeys(OWN_SITES) | road_keys(scenario) | sites_keys
    return scenario.changed({"rsu.columns": None} | sites_keys)


def road_keys(scenario: Scenario) -> dict[str, float]:
    """The keys that keep the highway as it is, once a table replaces `rsu.count` and `rsu.spacing_m`."""
    if scenario.traffic.source is not None or scenario.given().keys().isdisjoint(ROAD_KEYS.values()):
        return {}
    return {
        "traffic.zones": scenario.rsu.count or scenario.traffic.zones,
        "traffic.zone_m": scenario.rsu.spacing_m,
    }


def _along_traffic(systems: Sequence[System]) -> pl.DataFrame:
    """The default candidates, as a user would give them: periods in degrees each have their own metres."""
    tables = [
        as_given(along_traffic(system, 1 / len(systems)), system.traffic.trace if system.traffic else None)
        for system in systems
    ]
    if len({tuple(table.columns) for table in tables}) > 1:
        raise InputError("some of the scenarios are in degrees and some in metres: give --candidates")
    places = pl.concat(tables).drop("site").unique(maintain_order=True)
    return places.select(pl.format("s{}", pl.int_range(1, pl.len() + 1)).alias("site"), pl.all())


def _names(sources: Sequence[Any]) -> list[str]:
    names = [os.fspath(source) if isinstance(source, str | os.PathLike) else "" for source in sources]
    return [
        name if name and names.count(name) == 1 else f"period {number}"
        for number, name in enumerate(names, 1)
    ]
