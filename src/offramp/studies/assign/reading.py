"""From the files and flags of `assign` or `check` to a case."""

from typing import Any

import polars as pl

from offramp.errors import InputError
from offramp.readers.factory import check_workbook, read_factory, read_links
from offramp.readers.factory.mismatches import check_zones
from offramp.studies.assign import options
from offramp.studies.assign.case import Case
from offramp.studies.assign.operations import model_column

OF_QUEUES = ("scheduling", "trigger", "offset_s", "runtime_p99_s", "gpu_runtime_p99_s", "work_p99_mi")


def case_of(given: dict[str, Any], plan: pl.DataFrame | None) -> Case:
    """The case of these arguments. Servers that a `plan` names are told apart from the rest of their row."""
    if "gap" in given:
        return Case.of_gap_file(given["gap"], given.get("problem"), "maximise" in given)
    if "cflp" in given:
        return Case.of_cflp_file(given["cflp"])
    if "servers" not in given:
        check_workbook(given["devices"])
    devices, servers = given["devices"], given.get("servers", given["devices"])
    tables = read_factory(
        devices, servers, given.get("device_columns"), given.get("server_columns"), given.get("runtimes")
    )
    links = read_links(given["links"]) if "links" in given else None
    if links is not None:
        check_zones(tables.devices.rows, tables.servers.rows, links.rows)
    model = {name: given[name] for name in options.MODEL if name in given}
    named = set() if plan is None else {*plan["server"].drop_nulls(), *plan["backup"].drop_nulls()}
    without = [*map(str, given.get("without", ()))]
    case = Case.of_tables(
        tables, without, named, survive=bool(given.get("survive")), links=links and links.rows, **model
    )
    unused = {
        "zone": links is None,
        "priority": "allow_unassigned" not in given,
        "owned": "price" not in tables.servers.rows.columns,
        **dict.fromkeys(OF_QUEUES, not case.has_queues),
    }
    for source, role, table in ((devices, "devices", tables.devices), (servers, "servers", tables.servers)):
        idle = [column for column, is_idle in unused.items() if is_idle]
        case.note_ignored(source, role, table, idle, model_column(case) if role == "servers" else None)
    if links:
        case.note_ignored(given["links"], "links", links)
    if tables.runtimes:
        case.note_ignored(given["runtimes"], "run times", tables.runtimes)
    _refuse_idle_flags(case, given)
    return case


def _refuse_idle_flags(case: Case, given: dict[str, Any]) -> None:
    assert case.factory is not None
    if "on_time" in given and not case.has_queues:
        raise InputError("--on-time applies only to devices with a deadline_s, and not with --idle-servers")
    if "growth" in given and not case.factory.has_rates:
        raise InputError("--growth applies only to devices with a rate_hz or a period_s")
    if "months" in given and "price" not in case.factory.servers.columns:
        raise InputError("--months applies only to servers with a purchase price")
