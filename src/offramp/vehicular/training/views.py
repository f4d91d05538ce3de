"""What a learner sees and may do in a scenario."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.compiled import kernel
from offramp.engine.records import TASKS
from offramp.vehicular.deciding.features import (
    EXTENDED_FEATURES,
    FEATURES,
    FROZEN_ESTIMATES,
    LABELS,
    PART_FEATURES,
    PART_TARGET_FEATURES,
    TARGET_FEATURES,
)
from offramp.vehicular.episodes.actions import target_names
from offramp.vehicular.episodes.moves import Meaning, Move, offered_moves, offered_reals, offered_resources
from offramp.vehicular.policies.learned import PAPER, RAW, recipe_of
from offramp.vehicular.simulation.state import DROP, LOCAL, state_at
from offramp.vehicular.system.system import System

OVERVIEW = ("all_vehicles", "all_open_tasks", "all_offloaded_tasks", "mean_uplink_use", "mean_cpu_use")
MARGINALS_ESTIMATES = ("target_cost", "target_marginal", "target_fraction", "target_power_dbm")


@dataclass(frozen=True)
class View:
    """A learner's observations and actions.

    A row is the features, what only a central critic sees, and if `masked` which moves are allowed.
    """

    meaning: Meaning
    features: tuple[str, ...]
    masked: bool
    is_central: bool = False
    unseen: tuple[str, ...] = ()  # the task's features that a central critic has, and the actor has not

    @property
    def global_features(self) -> tuple[str, ...]:
        return (*self.unseen, *OVERVIEW) if self.is_central else ()


def view_of(name: str, system: System, observation: str) -> View:
    """The view of a learner. All have the same, but the paper's have only a grid for fraction and power."""
    recipe, is_extended, targets = recipe_of(name), observation != PAPER, target_names(system.physics[0])
    meaning = Meaning(
        policy=name,
        moves=tuple(offered_moves(system) if recipe.is_papers else map(Move, targets)),
        reals=() if recipe.is_papers else (*offered_reals(system), *offered_resources(system)),
        targets=targets,
        keeps_leavers_local=not is_extended,  # the paper's features do not tell when a vehicle will leave
    )
    extended = (*features_of_task(system), *features_of_targets(system))
    if observation == RAW:
        extended = tuple(feature for feature in extended if not feature.startswith(MARGINALS_ESTIMATES))
    features = extended if is_extended else FEATURES
    unseen = tuple(feature for feature in extended if feature not in features)
    is_central = recipe.settings.get("algorithm") == "mappo"
    return View(meaning, features, is_extended, is_central, unseen if is_central else ())


def features_of_task(system: System, with_frozen: bool = False) -> tuple[str, ...]:
    """The extended features, and those that only this system needs.

    The frozen estimates stay as they were for stored models, so they do not follow the physics.
    """
    equipment = system.fleet.equipment
    return (
        *(name for name in EXTENDED_FEATURES if with_frozen or name not in FROZEN_ESTIMATES),
        *("tx_power_dbm", "weight"),
        *(PART_FEATURES if system.task_graphs else ()),
        *(["kind"] if equipment["kind"].any() else []),
        *(["battery_j"] if np.isfinite(equipment["battery_j"]).all() else []),
    )


def features_of_a_target(system: System) -> tuple[str, ...]:
    unneeded = LABELS if system.task_graphs else (*LABELS, *PART_TARGET_FEATURES)
    return tuple(name for name in TARGET_FEATURES if name not in unneeded)


def features_of_targets(system: System) -> tuple[str, ...]:
    """The features of each offered target. Local and drop have no link, so only their estimates count."""
    described = features_of_a_target(system)
    unlinked = [
        name for name in described if name in ("target_cost", "target_marginal", *PART_TARGET_FEATURES)
    ]
    return tuple(
        f"{name}_{target}"
        for target in target_names(system.physics[0])
        for name in (unlinked if target in (LOCAL, DROP) else described)
    )


@kernel
def overview(addresses: Any) -> NDArray[np.float64]:
    """OVERVIEW for each episode."""
    rows = np.zeros((len(addresses), len(OVERVIEW)))
    for place in range(len(addresses)):
        state = state_at(addresses[place])
        rows[place, 0] = state.present_count
        rows[place, 1] = state.pools[TASKS].taken
        rows[place, 2] = state.away_count
        for site in range(len(state.sites)):
            rows[place, 3] += state.sites[site].uplink_use / len(state.sites)
            rows[place, 4] += state.sites[site].cpu_use / len(state.sites)
    return rows
