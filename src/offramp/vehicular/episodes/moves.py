"""What a network's outputs stand for. A model's notes hold it, so that it means the same in any scenario."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np
from pydantic import BaseModel, Field, StrictBool, ValidationError

from offramp.errors import InputError, tell
from offramp.learning.model import Model
from offramp.structs.layout import records
from offramp.vehicular.deciding.features import OWN_WIDTH, TARGET_WIDTH, column_of, is_feature
from offramp.vehicular.deciding.network import SUGGESTED
from offramp.vehicular.episodes.actions import target_names
from offramp.vehicular.simulation.state import CLOUD, DROP, LOCAL, Action
from offramp.vehicular.system.system import System

FRACTIONS, BACK_OFFS_DB = (1.0, 0.75, 0.5), (0.0, 6.0)
Real = Literal["fraction", "power", "frequency", "share"]
REALS: tuple[Real, ...] = get_args(Real)
RESOURCES = REALS[2:]  # each has an `offload` key of its name


class Move(NamedTuple):
    target: Annotated[int, Field(ge=0, le=10_000)]
    fraction: Annotated[float, Field(ge=SUGGESTED, le=1)] = 1.0
    back_off_db: Annotated[float, Field(ge=0, le=300)] = 0.0  # below the vehicle's most


class Meaning(BaseModel, frozen=True, allow_inf_nan=False):
    """The notes that Offramp reads. A model may have others."""

    policy: str = "model"
    moves: tuple[Move, ...] = ()  # one for each choice
    reals: tuple[Real, ...] = ()  # the outputs that follow the choices'
    targets: dict[int, str] = {}  # their names in the scenario of its training
    keeps_leavers_local: StrictBool = False  # §3.1


def meaning_of(model: Model, source: str = "the model") -> Meaning:
    """Compiled code checks no index, so all that steers it is checked here.

    Unless the notes say otherwise, output k is target k.
    """
    if not model.action_count or not all(map(is_feature, model.features)):
        raise InputError(
            f"{source}: is not an offloading policy; its features are {', '.join(model.features)}"
        )
    try:
        plain = [(target,) for target in range(model.action_count)]
        meaning = Meaning.model_validate({"moves": plain} | model.notes)
    except ValidationError as error:
        first = error.errors()[0]
        fault: str | None = f"notes.{'.'.join(map(str, first['loc']))}: {first['msg']}"
    else:
        fault = _fault_in_network(model) or _fault_in_meaning(model, meaning)
    if fault:
        raise InputError(f"{source}: damaged: {fault}")
    return meaning


def _fault_in_network(model: Model) -> str | None:
    is_ddpg = model.settings.algorithm == "ddpg"
    widths = len(model.features), *model.hidden, 1 if is_ddpg else model.action_count + model.real_count
    wanted = [widths[:1], widths[:1], *(s for pair in itertools.pairwise(widths) for s in (pair, pair[1:]))]
    if list(map(np.shape, [model.offset, model.scale, *itertools.chain(*model.network)])) != wanted:
        return "its layers do not fit its features and actions"
    return "ddpg has no reals" if is_ddpg and model.real_count else None


def _fault_in_meaning(model: Model, meaning: Meaning) -> str | None:
    if len(meaning.moves) != model.action_count:
        return f"its notes have {len(meaning.moves)} moves, for {model.action_count} choices"
    if len(meaning.reals) != model.real_count or list(meaning.reals) != [
        one for one in REALS if one in meaning.reals
    ]:
        return f"its notes must name its {model.real_count} reals, of {', '.join(REALS)} in that order"
    may_suggest = model.masked and not meaning.reals
    if any(move.fraction < 0 and not (move.fraction == SUGGESTED and may_suggest) for move in meaning.moves):
        return f"a move's fraction must be from 0 to 1, or in a model with masks and no reals {SUGGESTED:g}"
    return None


def offered_moves(system: System) -> list[Move]:
    """All that a learner with discrete actions may do: each target, with fraction and power on a grid."""
    offload = system.scenario.offload
    ways = list(
        itertools.product(FRACTIONS if offload.split else [1.0], BACK_OFFS_DB if offload.power else [0.0])
    )
    return [
        Move(target, *way)
        for target in target_names(system.physics[0])
        for way in (ways[:1] if target in (LOCAL, DROP) else ways)
    ]


def offered_reals(system: System) -> tuple[Real, ...]:
    offload = system.scenario.offload
    is_offered: dict[Real, bool] = {"fraction": offload.split, "power": offload.power}
    return tuple(name for name in is_offered if is_offered[name])


def offered_resources(system: System) -> tuple[Real, ...]:
    """The reals that no rule sets, and that have no grid."""
    return tuple(name for name in RESOURCES if getattr(system.scenario.offload, name))


def check_share(system: System, allocator: object) -> None:
    if system.scenario.offload.share and isinstance(allocator, str) and allocator != "weighted":
        tell(f"a task's share has no effect under the allocator {allocator}: use weighted")


def as_actions(moves: Sequence[Sequence[float]]) -> Any:
    target, fraction, back_off_db = np.array(moves, float).T
    return records(
        Action, len(moves), target=target, fraction=fraction, power_dbm=np.inf, back_off_db=back_off_db
    )


def network_fields(model: Model) -> dict[str, Any]:
    """A model's fields of the state, as `decide_by_network` reads them."""
    meaning = meaning_of(model)
    return {
        "weights": flat_weights(model),
        "widths": [len(model.features), *(len(biases) for _, biases in model.network)],
        "columns": list(map(column_of, model.features)),
        "moves": as_actions(meaning.moves),
        "is_masked": model.masked,
    } | {f"{name}_output": place for place, name in enumerate(meaning.reals, model.action_count)}


def flat_weights(model: Model) -> Any:
    layers = (part for weights, biases in model.network for part in (biases, weights.T.ravel()))
    return np.concatenate([model.offset, model.scale, *layers])


def check_fit(model: Model, system: System) -> None:
    """Refuse a model that would do, or read, what the scenario does not offer."""
    meaning, offload = meaning_of(model), system.scenario.offload
    moves, offered = meaning.moves, target_names(system.physics[0])
    keys = {CLOUD: "set cloud.offered = true", DROP: "set offload.drop = true"}
    as_trained = "give it the offload.rsus and offload.peers of its training"
    needs = [
        f"the target {move.target}: {keys.get(move.target, as_trained)}"
        for move in moves
        if move.target not in offered
    ]
    if not offload.split and ("fraction" in meaning.reals or any(0 <= move.fraction < 1 for move in moves)):
        needs.append("split tasks: set offload.split = true")
    if not offload.power and ("power" in meaning.reals or any(move.back_off_db for move in moves)):
        needs.append("a choice of power: set offload.power = true")
    needs += [
        f"a choice of {name}: set offload.{name} = true"
        for name in meaning.reals
        if name in RESOURCES and name not in offered_resources(system)
    ]
    if max(map(column_of, model.features)) >= OWN_WIDTH + max(CLOUD + 1, system.target_count) * TARGET_WIDTH:
        needs.append("more targets")
    needs += [
        f"{name} as target {number}: {as_trained}"
        for number, name in meaning.targets.items()
        if offered.get(number, name) != name
    ]
    if needs:
        raise InputError(f"the scenario does not offer what the model was trained with: {needs[0]}")
