"""Columns that a user may expect to have an effect in any table, and where each does have one."""

from collections.abc import Sequence

from offramp.readers.tables import units
from offramp.readers.tables.headers import Column


def _setting(keys: str, called: str, unit: units.Units | None = None) -> Column:
    name = keys.split()[0].rpartition(".")[2]
    return Column(name, called, units=unit, home=f"the scenario, as {keys}")


def _factory(name: str, called: str, unit: units.Units | None = None) -> Column:
    return Column(name, called, units=unit, home="a factory's table of devices or servers")


_ALL = (
    _setting("vehicle.cpu_ghz or rsu.cpu_ghz", "(vehicle|rsu)?cpu(speed|frequency)?", units.GIGAHERTZ),
    _setting("vehicle.tx_power_dbm or rsu.tx_power_dbm", "(tx|transmit|transmission)power", units.DBM),
    _setting("vehicle.kappa", "kappa"),
    _setting("rsu.range_m", "range", units.METRES),
    _setting("rsu.spacing_m", "spacing", units.METRES),
    _setting("rsu.bandwidth_mhz", "bandwidth", units.MEGAHERTZ),
    _setting("rsu.cores", "(cpu)?cores"),
    _setting("rsu.backhaul_mbps", "backhaul", units.MEGABITS_PER_SECOND),
    _setting("radio.carrier_ghz", "carrier(frequency)?", units.GIGAHERTZ),
    _setting("radio.noise_dbm", "noise(power|floor)?", units.DBM),
    _setting("radio.shadowing_db", "shadowing(db)?"),
    _setting("radio.path_loss", "pathloss(model)?"),
    _setting("radio.fading", "fading"),
    _setting("radio.link_mbps", "(up)?link(speed|rate)?", units.MEGABITS_PER_SECOND),
    _setting("tasks.rate_hz", "(task|arrival)?rate", units.HERTZ),
    _setting("tasks.size_mb", "(task|data)?size|data", units.MEGABYTES),
    _setting("tasks.cycles_per_bit", "cyclesperbit"),
    _setting("tasks.deadline_s", "deadline", units.SECONDS),
    _setting("tasks.result_ratio", "resultratio"),
    _factory("speed_mips", "(cpu|server)?speed", units.MIPS),
    _factory("work_mi", "work", units.MEGA_INSTRUCTIONS),
    _factory("ram_gb", "ram|memory", units.GIGABYTES),
    _factory("max_load", "maxload(percent)?"),
    _factory("max_devices", "maxdevices"),
)


def all_but(own: Sequence[Column]) -> tuple[Column, ...]:
    """The settings that a vehicular table with these columns has no use for."""
    names = {column.name for column in own}
    return tuple(column for column in _ALL if column.name not in names)
