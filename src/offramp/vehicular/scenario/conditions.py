"""The cases in which keys have no effect. Each key's declaration lists its own."""

from typing import Any

from offramp.vehicular.scenario.declaration import Condition, Facts, Stage


def beside(*keys: str) -> tuple[Condition, ...]:
    """The cases in which one of `keys` is given, and replaces the key."""

    def replaced_by(key: str) -> Condition:
        reason = f"beside {key}, which replaces it: remove one"
        return Condition(reason, lambda facts: key in facts.given, Stage.GIVEN)

    return tuple(map(replaced_by, keys))


def without(*keys: str) -> tuple[Condition, ...]:
    """The case in which none of `keys` is given, and the key needs one."""
    reason = f"without {' or '.join(keys)}"
    return (Condition(reason, lambda facts: facts.given.keys().isdisjoint(keys), Stage.GIVEN),)


def unless(key: str, value: str) -> tuple[Condition, ...]:
    section, name = key.split(".")
    reason = f'unless {key} = "{value}"'
    return (Condition(reason, lambda facts: getattr(getattr(facts.scenario, section), name) != value),)


def set_by_sites(column: str) -> tuple[Condition, ...]:
    def holds(facts: Facts) -> bool:
        return column in facts.sites.columns and not facts.sites[column].has_nulls()

    reason = f"since the sites table sets every site's {column}"
    return (Condition(reason, holds, Stage.SYSTEM, overrides=True),)


def set_by_classes(name: str) -> tuple[Condition, ...]:
    def holds(facts: Facts) -> bool:
        tasks = facts.scenario.tasks
        whole = [kind for kind in tasks.classes or () if name == "deadline_s" or tasks.is_whole(kind.name)]
        return bool(whole) and all(getattr(kind, name) is not None for kind in whole)

    return (Condition("where every class sets its own", holds),)


def has_radio(scenario: Any) -> bool:
    """Whether any link takes its rate from its signal."""
    return not scenario.radio.link_mbps or scenario.offload.peers > 0


def _may_have_buildings(facts: Facts) -> bool:
    """Whether there can be any. A SUMO configuration's own are known only once it is read."""
    if facts.stage >= Stage.SYSTEM:
        return facts.has_buildings
    if facts.scenario.radio.street_m is not None:
        return True
    buildings, trace = facts.scenario.radio.buildings, facts.scenario.traffic.trace
    return buildings is not False and (buildings is not None or str(trace).lower().endswith(".sumocfg"))


def _sidelink_takes_the_carrier(facts: Facts) -> bool:
    has_own = facts.scenario.technology.sidelink_carrier_ghz or "v2v.carrier_ghz" in facts.given
    return facts.scenario.offload.peers and not has_own


def _others_take_the_carrier(facts: Facts) -> bool:
    return _sidelink_takes_the_carrier(facts) or _may_have_buildings(facts)


def _has_no_battery(facts: Facts) -> bool:
    vehicle = facts.scenario.vehicle
    return not any(own.battery_j for own in (vehicle, *(vehicle.kinds or ())))


def _has_no_backhaul(facts: Facts) -> bool:
    sites, scenario = facts.sites, facts.scenario
    has_handover = scenario.rsu.handover or ("handover" in sites.columns and sites["handover"].any())
    # A graph's data may lie at an RSU that its vehicle has left.
    return scenario.offload.rsus == 1 and not has_handover and not scenario.tasks.has_graphs


OFF_THE_ROADS = beside("traffic.points", "traffic.trace")
NO_POSITIONS = without("traffic.trace", "traffic.points")
FIXED_RATE = beside("radio.link_mbps")
TASK_FILE = beside("tasks.file")
ON_THE_GRID = (
    Condition(
        "on the grid, which has an RSU at each junction: see traffic.blocks",
        lambda facts: facts.scenario.traffic.road == "grid",
    ),
)
OFF_THE_GRID = OFF_THE_ROADS + unless("traffic.road", "grid")
OFF_THE_HIGHWAY = OFF_THE_ROADS + ON_THE_GRID
NO_PEERS = (Condition("unless offload.peers is at least 1", lambda facts: not facts.scenario.offload.peers),)
NO_RADIO = (
    Condition("beside radio.link_mbps, which fixes the rate", lambda facts: not has_radio(facts.scenario)),
)
LAW_BY_BUILDINGS = (
    Condition(
        "among buildings, where each link's law follows its line of sight and the antenna's height",
        lambda facts: (
            facts.has_buildings and facts.scenario.radio.path_loss not in ("37.885-highway", "37.885-urban")
        ),
        Stage.SYSTEM,
        is_refused=False,
    ),
)
NO_LAW_OF_THE_CARRIER = (
    Condition(
        "on a power law of your own: it is part of radio.loss_at_1m_db",
        lambda facts: facts.scenario.radio.exponent is not None and not _others_take_the_carrier(facts),
    ),
    Condition(
        'under radio.path_loss = "36.885", a macro-cell formula for 2 GHz only. The others follow the '
        'carrier, such as "38.901-uma-nlos" for a high mast',
        lambda facts: facts.scenario.radio.path_loss == "36.885" and not _others_take_the_carrier(facts),
    ),
    Condition(
        "beside radio.link_mbps, which fixes the rate; the sidelink has v2v.carrier_ghz",
        lambda facts: facts.scenario.radio.link_mbps and not _sidelink_takes_the_carrier(facts),
    ),
)
ONLY_GRAPHS = (
    Condition(
        "where every task has a graph, which replaces it", lambda facts: facts.scenario.tasks.are_graphs
    ),
)
OWN_SHAPES = (
    Condition(
        "where every class has its own graph, size_mb or cycles_per_bit",
        lambda facts: (
            (tasks := facts.scenario.tasks).file is None
            and tasks.classes
            and all(kind.graph is not None or tasks.is_whole(kind.name) for kind in tasks.classes)
        ),
    ),
)
NOTHING_TO_SPLIT = (
    Condition(
        "where every task has a graph, since a part is never split",
        lambda facts: facts.scenario.tasks.are_graphs,
        is_refused=False,
    ),
)
NO_BATTERY = (Condition("without vehicle.battery_j", _has_no_battery),)
NO_RSU_ENERGY = (
    Condition(
        "without rsu.kappa or rsu.idle_w",
        lambda facts: not (facts.scenario.rsu.kappa or facts.scenario.rsu.idle_w),
    ),
)
NO_BACKHAUL = (
    Condition(
        "without rsu.handover or offload.rsus above 1; the cloud's link is under cloud",
        _has_no_backhaul,
        Stage.SYSTEM,
    ),
)
# Not refused, since the key still shapes the actions that a stored model was trained on.
NO_DEADLINES = (
    Condition(
        "where no task has a deadline, since only such a task can be given up",
        lambda facts: not facts.has_deadlines,
        Stage.SYSTEM,
        is_refused=False,
    ),
)
# The rest are not refused, since one scenario serves many studies.
ONE_RSU = (Condition("with one RSU", lambda facts: len(facts.sites) == 1, Stage.STUDY, is_refused=False),)
OWN_ALLOCATORS = (
    Condition(
        "where every policy names its own",
        lambda facts: not facts.uses_scenarios_allocator,
        Stage.STUDY,
        is_refused=False,
    ),
)
NO_WEIGHTS = (
    Condition(
        "unless the allocator is weighted, or your own",
        lambda facts: not facts.heeds_shares,
        Stage.STUDY,
        is_refused=False,
    ),
)
NO_CLOUD = (
    Condition(
        "without cloud.offered = true or the policy cloud",
        lambda facts: not facts.scenario.cloud.offered and "cloud" not in facts.rules,
        Stage.STUDY,
        is_refused=False,
    ),
)
