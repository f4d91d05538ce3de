"""Names that were probably meant to match. Taken as different, they would switch a rule off."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from offramp.errors import InputError
from offramp.readers.factory.layouts import GPUS
from offramp.readers.factory.table import FactoryTable, amount_column
from offramp.readers.tables.headers import units_in
from offramp.readers.tables.matching import IGNORING

_KINDS = (
    r"(?i)gpu|vram|cuda|video ?mem|graphics",
    r"(?i)(?<![a-z])(tpu|npu|fpga)s?(?![a-z])",
    r"(?i)disk|storage|(?<![a-z])(ssd|hdd)",
)


def refuse_unpaired(device_headers: Sequence[str], server_headers: Sequence[str]) -> None:
    """Refuse two unused columns, one in each table, that are about the same hardware."""
    for kind in _KINDS:
        need, held = (
            next((header for header in headers if header[:1] != "#" and re.search(kind, header)), None)
            for headers in (device_headers, server_headers)
        )
        if need and held:
            raise InputError(
                f"the devices' {need!r} and the servers' {held!r} would not limit the plan. If they should, "
                "give both one header with a unit, such as 'GPUs (count)', and numbers below it: 0 for none, "
                f"and inf for a server with no limit. If not, {IGNORING}"
            )


def refuse_two_spellings(what: str, columns: Iterable[pl.Series]) -> None:
    spellings: dict[str, str] = {}
    for name in pl.concat(columns).drop_nulls().unique(maintain_order=True):
        folded = name.casefold()
        for key in {"".join(folded.split()), re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", folded)}:
            if (first := spellings.setdefault(key, name)) != name:
                raise InputError(
                    f"the {what} {first!r} and {name!r} differ only in case or spaces: "
                    "spell them alike, or clearly apart"
                )


def refuse_gpus_without_times(devices: FactoryTable, servers: FactoryTable) -> None:
    """Refuse a need of a GPU with no time there, which would seem to run on all the cores at once."""
    gpus = (header for header in servers.own.columns if units_in(header, GPUS) is not None)
    held = servers.headers.get("gpus") or next(gpus, None)
    needs = {header: name for name, header in devices.headers.items() if name.startswith(amount_column(""))}
    for header in needs if held and held not in needs else ():
        if re.search(_KINDS[0], header) and units_in(header, GPUS) is None:
            untimed = devices.rows.filter(pl.col(needs[header]) > 0)
            if "gpu_runtime_s" in untimed.columns:
                untimed = untimed.filter(pl.col("gpu_runtime_s").is_null())
            if untimed.height:
                raise InputError(
                    f"device {untimed['device'][0]!r} needs {header!r} and the servers have {held!r}, but "
                    "its time on the GPU is not given, so the wait for one cannot be judged. Add "
                    f"gpu_runtime_s, the mean time on one GPU; or, to leave GPUs out, write '#{held}'"
                )


def check_zones(devices: pl.DataFrame, servers: pl.DataFrame, links: pl.DataFrame) -> None:
    if "zone" not in devices.columns:
        return
    used = [table["zone"] for table in (devices, servers) if "zone" in table.columns]
    linked = [links["device_zone"], links["server_zone"]]
    refuse_two_spellings("zones", used + linked)
    if "zone" not in servers.columns or servers["zone"].has_nulls():  # it may stand in any that is linked
        used.append(links["server_zone"])
    if unknown := set(pl.concat(linked)) - set(pl.concat(used)):
        raise InputError(
            f"--links names the zone {min(unknown)!r}, which no device or server is in: "
            "correct it, or remove its rows"
        )
