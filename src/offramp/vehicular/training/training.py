"""Train a learned policy on some systems."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from offramp.errors import InputError, tell
from offramp.learning.environment import BatchedEnvironment
from offramp.learning.model import Model
from offramp.learning.network import mean_and_spread
from offramp.learning.settings import UPDATES_PER_EPISODE, Settings
from offramp.learning.training import train
from offramp.vehicular.episodes.moves import check_share, offered_resources
from offramp.vehicular.episodes.user_code import seeded_globals
from offramp.vehicular.policies.bundle import Parts
from offramp.vehicular.policies.learned import PAPER, RAW, observation_of, recipe_of
from offramp.vehicular.system.system import System
from offramp.vehicular.training.experience import Experience
from offramp.vehicular.training.improvement import improve_on_marginal
from offramp.vehicular.training.rewards import OwnCostReward, PapersReward, Reward, SharedReward
from offramp.vehicular.training.trials import Conversion, Trials, trained_with
from offramp.vehicular.training.views import View, view_of
from offramp.vehicular.training.windows import decisions_per_slot, episode_slots
from offramp.vehicular.world.draws import TRAINING_SEEDS

TRANSITIONS_PER_UPDATE = 0.1, 4  # the least and the most, for the paper's learners
SCALING_DECISIONS = 5_000


def settings_for(name: str, systems: Sequence[System], **changes: Any) -> Settings:
    """A learner's settings on some systems, with those of the `changes` that are not None.

    The paper's learners make one update a slot, or in dense traffic one for every four tasks.
    """
    recipe, given = recipe_of(name), {key: value for key, value in changes.items() if value is not None}
    if recipe.corrects_marginal and "discount" in given:
        raise InputError(f"--discount: {name} looks ahead by the tasks' deadlines, so it has none")
    if recipe.is_papers:
        tasks = [decisions_per_slot(one) * (episode_slots(one) / UPDATES_PER_EPISODE) for one in systems]
        given = {"transitions_per_update": np.clip(np.mean(tasks), *TRANSITIONS_PER_UPDATE)} | given
    try:
        settings = Settings.model_validate(recipe.settings | given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{fault['loc'][0]} = {fault['input']!r}: {fault['msg']}") from None
    return settings.model_copy(update={"epsilon_decay": Settings.epsilon_decay_for(settings.episodes)})


def train_policy(
    parts: Parts,
    systems: Sequence[System],
    settings: Settings,
    seed: int,
    observation: str = PAPER,
    on_progress: Callable[[float], None] | None = None,
) -> Model:
    """A model of the learner that `parts` names. Its greedy evaluations are on the first system."""
    name = str(parts.decider)
    recipe, observation = recipe_of(name), observation_of(name, observation)
    if not (recipe.is_papers or recipe.corrects_marginal):
        check_share(systems[0], parts.allocator)
    elif unused := offered_resources(systems[0]):
        tell(f"{name} does not choose a {' or '.join(unused)}: ppo, mappo and sac do")
    with seeded_globals(seed) if parts.users else nullcontext():
        if recipe.corrects_marginal:
            return improve_on_marginal(systems[0], parts, settings, seed, _generator(seed), on_progress)
        return _from_transitions(systems, parts, settings, seed, observation, on_progress)


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng([TRAINING_SEEDS, seed])


def _from_transitions(
    systems: Sequence[System],
    parts: Parts,
    settings: Settings,
    seed: int,
    observation: str,
    on_progress: Callable[[float], None] | None,
) -> Model:
    name, system, random = str(parts.decider), systems[0], _generator(seed)
    recipe, view, trials = recipe_of(name), view_of(name, system, observation), Trials(system, parts)
    is_as_published = recipe.is_papers and observation == PAPER and system.scenario.decisions == "slotted"
    unit = 1.0 if is_as_published else _power_of_ten(trials.usual_cost())
    conversion = Conversion() if parts.cost is None else trials.conversion()
    reward: Reward
    if recipe.is_papers and parts.cost is None:
        reward = PapersReward(unit)
    elif recipe.is_papers or observation == RAW:
        reward = OwnCostReward(unit, conversion)
    else:
        reward = SharedReward(list(view.meaning.targets), unit, conversion)
    transitions = settings.episodes * UPDATES_PER_EPISODE * settings.transitions_per_update
    experience = Experience(systems, parts, view, reward, random, transitions)
    offset, scale = _normalisation(experience, view, random)
    model = train(
        experience,
        settings,
        features=view.features,
        offset=offset,
        scale=scale,
        action_count=len(view.meaning.moves),
        real_count=len(view.meaning.reals),
        masked=view.masked,
        global_features=view.global_features,
        seed=seed,
        evaluate=trials.mean_cost,
        on_progress=on_progress,
        notes=view.meaning.model_dump(mode="json") | trained_with(parts),
    )
    in_costs = {"reward": tuple(-conversion.back(-unit * mean) for mean in model.curves.reward)}
    return dataclasses.replace(model, curves=model.curves.model_copy(update=in_costs))


def _power_of_ten(cost: float) -> float:
    """The power of ten that brings a cost to between 0.1 and 10."""
    return 10.0 ** math.trunc(math.log10(cost)) if cost > 0 else 1.0


def _normalisation(experience: BatchedEnvironment, view: View, random: np.random.Generator) -> NDArray[Any]:
    """Each feature's mean and standard deviation under random decisions."""
    seen: list[NDArray[np.float32]] = []
    count = 0
    while count < SCALING_DECISIONS:
        seen.append(experience.observe()[:, : len(view.features) + len(view.global_features)])
        count += (waiting := len(seen[-1]))
        choices = random.integers(len(view.meaning.moves), size=(waiting, 1))
        reals = random.uniform(-1, 1, (waiting, len(view.meaning.reals)))
        experience.step(np.hstack([choices, reals]).astype(np.float32))
    return mean_and_spread(np.concatenate(seen))
