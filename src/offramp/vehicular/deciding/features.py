"""The names of what a decider sees. A row holds an `Observation`, then a `Target` for each target."""

from collections.abc import Iterable

from offramp.structs.layout import Record, fields_of
from offramp.vehicular.simulation.state import EVERYTHING, PAPERS, UNFROZEN


class PapersFeatures(Record):
    """The paper's state, eq. 38."""

    distance_m: float
    in_range: float
    local_time_s: float
    cpu_ghz: float
    speed_mps: float
    gain_db: float
    local_queue: float
    unfinished_tasks: float


class ExtendedFeatures(PapersFeatures):
    size_mb: float
    gigacycles: float
    deadline_s: float
    local_wait_s: float
    time_in_range_s: float
    uplink_mbps: float
    rsu_uploads: float
    rsu_upload_backlog_s: float
    rsu_computing: float
    rsu_cpu_backlog_s: float
    rsu_uplink_use: float
    rsu_cpu_use: float
    rsu_arrivals_hz: float
    rsu_upload_s: float
    rsu_wait_s: float
    rsu_squeeze: float
    interference_cost: float
    local_cost: float
    rsu_cost: float
    cloud_cost: float
    rsu_marginal: float
    cloud_marginal: float


class Observation(ExtendedFeatures):
    tx_power_dbm: float
    weight: float
    time_s: float
    task: float
    vehicle: float
    site: float
    task_class: float
    may_split: float
    may_set_power: float
    part: float
    parts_left: float
    later_gigacycles: float
    output_mb: float
    input_on_vehicle_mb: float
    input_at_rsus_mb: float
    input_in_cloud_mb: float
    input_at_peers_mb: float
    kind: float
    battery_j: float
    may_set_frequency: float
    may_set_share: float


class Target(Record):
    allowed: float
    cpu_ghz: float
    distance_m: float
    link_mbps: float
    time_in_range_s: float
    link_backlog_s: float
    cpu_backlog_s: float
    cost: float
    marginal: float
    fraction: float
    power_dbm: float
    id: float
    move_mb: float


FEATURES, EXTENDED_FEATURES, COLUMNS = (
    tuple(fields_of(record)) for record in (PapersFeatures, ExtendedFeatures, Observation)
)
TARGET_FEATURES = tuple(f"target_{name}" for name in fields_of(Target))
FROZEN_ESTIMATES = EXTENDED_FEATURES[EXTENDED_FEATURES.index("rsu_wait_s") :]  # see extended.py
# These tell of a whole task nothing that the others do not.
PART_FEATURES = COLUMNS[COLUMNS.index("part") : COLUMNS.index("input_at_peers_mb") + 1]
PART_TARGET_FEATURES = ("target_move_mb",)
LABELS = ("task", "vehicle", "site", "task_class", "part", "kind", "target_id")  # whole numbers
OWN_WIDTH, TARGET_WIDTH = len(COLUMNS), len(TARGET_FEATURES)


def feature_set_for(features: Iterable[str], needs_targets: bool) -> int:
    """The least that must be worked out for a decider that reads these."""
    read = set(features)
    if read <= set(FEATURES) and not needs_targets:
        return PAPERS
    return UNFROZEN if read.isdisjoint(FROZEN_ESTIMATES) else EVERYTHING


def column_of(name: str) -> int:
    """Where a feature lies in a row. One target's is named as in `target_cost_4`."""
    if name in COLUMNS:
        return COLUMNS.index(name)
    feature, _, target = name.rpartition("_")
    return OWN_WIDTH + int(target) * TARGET_WIDTH + TARGET_FEATURES.index(feature)


def is_feature(name: str) -> bool:
    feature, _, target = name.rpartition("_")
    return name in COLUMNS or (feature in TARGET_FEATURES and target.isdecimal())
