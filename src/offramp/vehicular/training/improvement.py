"""`marginal-rl`: `marginal`, with a correction to its estimates that is learned on the scenario itself."""

import dataclasses
import math
import time
from collections.abc import Callable

import numpy as np

from offramp.learning.choices import Scorers
from offramp.learning.model import Model
from offramp.learning.model_file import Curves
from offramp.learning.settings import Settings
from offramp.learning.training import start_jax_on_one_thread
from offramp.vehicular.deciding.network import SUGGESTED
from offramp.vehicular.episodes.actions import target_names
from offramp.vehicular.episodes.moves import Meaning, Move
from offramp.vehicular.policies.bundle import Parts
from offramp.vehicular.system.system import System
from offramp.vehicular.training.trials import Conversion, Trials, trained_with
from offramp.vehicular.training.twins import Inputs, Twins
from offramp.vehicular.training.windows import TrainingEpisodes, decisions_per_slot, episode_slots

WORK_PER_EPISODE = 450_000  # see `_work_of_run`
RUN_TASKS, RUN_DEADLINES = 2_000, 8  # a run is cut short once it spans both
FIRST_TEMPERATURE, LAST_TEMPERATURE = 0.25, 0.03  # as shares of `marginal`'s mean cost
VALIDATION_SHARE, LEAST_VALIDATION_RUNS = 0.02, 10  # of the training's runs
SURE = 2.0  # standard errors
ESTIMATE = "target_marginal"


def improve_on_marginal(
    system: System,
    parts: Parts,
    settings: Settings,
    seed: int,
    random: np.random.Generator,
    on_progress: Callable[[float], None] | None,
) -> Model:
    """A model of `marginal-rl`. If new runs do not show that the correction helps, it has none."""
    start_jax_on_one_thread()
    from offramp.learning.correction import Correction

    targets, slots, trials = target_names(system.physics[0]), _run_slots(system), Trials(system, parts)
    evaluate, conversion = trials.mean_cost, Conversion() if parts.cost is None else trials.conversion()
    meaning = Meaning(
        policy=str(parts.decider), moves=tuple(Move(target, SUGGESTED) for target in targets), targets=targets
    )
    inputs = Inputs.of(system)
    features, uncorrected = inputs.of_all(list(targets)), _uncorrected(inputs, len(targets))
    plain = Model(
        uncorrected.as_network(len(inputs.common)),
        np.zeros(len(features), np.float32),
        np.ones(len(features), np.float32),
        features,
        len(targets),
        settings,
        seed,
        notes=meaning.model_dump(mode="json") | trained_with(parts),
        masked=True,
    )
    source, unit = TrainingEpisodes([system], random, slots), trials.usual_cost() or 1.0
    twins = Twins(system, parts, list(targets), source, decisions_per_slot(system) * slots, random)
    kinds = np.unique([target.rstrip("0123456789") for target in targets.values()], return_inverse=True)[1]
    sample, _ = twins.play(uncorrected, FIRST_TEMPERATURE * unit)
    correction = Correction(sample, tuple(kinds.tolist()), inputs.own.index(ESTIMATE), unit, settings, random)

    def model() -> Model:
        return dataclasses.replace(plain, network=correction.mean().as_network(len(inputs.common)))

    rounds_per_episode = WORK_PER_EPISODE / (twins.count * _work_of_run(system, slots))
    rounds, reward, rewards, evaluations, start = 0, 0.0, [], {}, time.perf_counter()
    for episode in range(1, settings.episodes + 1):
        progress, costs = (episode - 1) / settings.episodes, []
        temperature = unit * FIRST_TEMPERATURE * (LAST_TEMPERATURE / FIRST_TEMPERATURE) ** progress
        while rounds < episode * rounds_per_episode:  # one round of a large scenario lasts several episodes
            seen, of_tasks = twins.play(correction.latest(), temperature)
            correction.learn(seen._replace(costs=conversion.factor * seen.costs), progress)
            rounds += 1
            costs += [of_tasks] if len(of_tasks) else []
        rewards.append(reward := -float(np.concatenate(costs).mean()) if costs else reward)
        if episode % settings.evaluate_every == 0 and episode < settings.episodes:
            evaluations[episode] = evaluate(model())
        if on_progress:
            on_progress(1)
    runs, best = max(LEAST_VALIDATION_RUNS, round(VALIDATION_SHARE * rounds * twins.count)), model()
    if not _beats_marginal(best, trials, source, runs):
        best = dataclasses.replace(plain, notes=plain.notes | {"is_uncorrected": True})
    evaluations[settings.episodes] = evaluate(best)
    curves = Curves(
        reward=tuple(rewards), evaluated_episodes=tuple(evaluations), evaluation=tuple(evaluations.values())
    )
    return dataclasses.replace(
        best, updates=correction.updates, curves=curves, seconds=time.perf_counter() - start
    )


def _uncorrected(inputs: Inputs, count: int) -> Scorers:
    hidden = np.zeros((count, len(inputs.common) + len(inputs.own) + 1, 1), np.float32)
    hidden[:, len(inputs.common) + inputs.own.index(ESTIMATE)] = 1
    return Scorers(hidden, np.ones((count, 1), np.float32))


def _beats_marginal(model: Model, trials: Trials, source: TrainingEpisodes, runs: int) -> bool:
    if not all(np.isfinite(part).all() for layer in model.network for part in layer):
        return False
    savings = np.zeros(runs)
    for run in range(runs):
        _, seed, window = source.draw()
        old, new = (trials.run(one, seed, window)[1].sum() for one in ("marginal", model))
        savings[run] = old - new
    return bool(savings.mean() > SURE * savings.std(ddof=1) / runs**0.5)


def _run_slots(system: System) -> int:
    enough = max(
        RUN_TASKS / decisions_per_slot(system),
        RUN_DEADLINES * system.usual_deadline_s / system.scenario.slot_s,
    )
    return min(math.ceil(enough), episode_slots(system), system.window.end_slot)


def _work_of_run(system: System, slots: int) -> float:
    """A run's work, in about microseconds. It is not timed, so a seed gives one model on any machine."""
    offload, (busy_s, vehicle_s) = system.scenario.offload, system.busy_and_vehicle_s
    tries = len(target_names(system.physics[0])) * (1 + (offload.split + offload.power) / 2)
    moving = (vehicle_s / max(busy_s, system.scenario.slot_s) + len(system.site_table)) / 50
    return 200 + slots * (decisions_per_slot(system) * (2 + tries / 4) + moving)
