"""Train one model: an offloading policy, or the swarm controller."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offramp.errors import InputError
from offramp.interrupts import ctrl_c_kept
from offramp.learning.model import Model
from offramp.progress import progress_bar
from offramp.storage import check_out_file
from offramp.studies.grid.points import check_counts
from offramp.studies.results.radio import Radio, radio_note
from offramp.vehicular.policies.bundle import Parts
from offramp.vehicular.policies.learned import LEARNED, PAPER, check_observation, observation_of, recipe_of
from offramp.vehicular.policies.own_parts import OwnParts
from offramp.vehicular.policies.parsing import parse_policy, with_usual_allocator
from offramp.vehicular.policies.user_files import UserFiles
from offramp.vehicular.scenario.parsing import BUILT_IN, load_scenario
from offramp.vehicular.system.building import build_system
from offramp.vehicular.system.system import System
from offramp.vehicular.training.training import settings_for, train_policy

CONTROLLER = "apso-sac"
_UNCORRECTED = "What it learned was not clearly better, so the model decides as marginal does."


@dataclass(frozen=True, repr=False)
class Training:
    """A trained model, as `train` returns it. `compare` takes it as a policy."""

    model: Model
    radio: Radio | None = None  # that an offloading policy was trained on

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        check_out_file(Path(path), overwrite=overwrite)
        self.model.save(path)

    def to_json(self) -> dict[str, Any]:
        remark = {"remark": _UNCORRECTED} if self.model.notes.get("is_uncorrected") else {}
        radio = {"radio": self.radio.to_json()} if self.radio else {}
        return {"updates": self.model.updates, "seconds": self.model.seconds} | radio | remark

    def __repr__(self) -> str:
        trained = f"Trained for {self.model.updates:,} updates in {self.model.seconds:.1f} s."
        radio = self.radio and radio_note([self.radio])
        return " ".join(filter(None, [trained, self.to_json().get("remark"), radio]))


@ctrl_c_kept()
def train(
    policy: Any,
    scenario: Any = BUILT_IN,
    *,
    episodes: int | None = None,
    seed: int = 0,
    set: Mapping[str, Any] | None = None,
    observation: str | None = None,
    learning_rate: float | None = None,
    discount: float | None = None,
    allocator: Any = None,
    cost: Any = None,
    channel: Any = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Training:
    """Train `policy`, a learned policy's name or "apso-sac", and write it to `out` if that is given.

    An episode is 500 updates, and each policy has its own default number of them. `observation` is "paper",
    the default; "extended", which is all that "marginal-rl" takes; or "raw", which is "extended" without
    `marginal`'s estimates.
    `allocator`, `cost` and `channel` are as in `compare`.
    """
    check_counts(episodes=episodes)
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed {seed}: must be from 0 to {2**32 - 1:,}")
    if out is not None:
        check_out_file(Path(out), overwrite=overwrite)
    if policy != CONTROLLER:
        training = _offloading_policy(
            _parts(policy, allocator, cost, channel),
            build_system(load_scenario(scenario, set)),
            seed,
            observation,
            episodes=episodes,
            learning_rate=learning_rate,
            discount=discount,
        )
    elif (
        set
        or any(
            given is not None for given in (observation, learning_rate, discount, allocator, cost, channel)
        )
        or not (isinstance(scenario, str) and scenario == BUILT_IN)
    ):
        raise InputError(
            f"{CONTROLLER} trains on random factories, as Table I says: give only --episodes and --seed"
        )
    else:
        training = Training(_controller(episodes, seed))
    if out is not None:
        training.save(out, overwrite=overwrite)
    return training


def _parts(given: Any, allocator: Any, cost: Any, channel: Any) -> Parts:
    """The learner's name, its allocator and the user's code. An empty allocator is the scenario's."""
    loaded = UserFiles()
    policy = with_usual_allocator(parse_policy(given, loaded), allocator, loaded)
    if not policy.to_learn:
        raise InputError(f"{policy.label} cannot be trained; these can: {', '.join([*LEARNED, CONTROLLER])}")
    own = OwnParts.parse(loaded, cost=cost, channel=channel, metrics=None)
    return Parts(policy.to_learn, policy.allocator or "", own.cost, own.channel)


def _offloading_policy(
    parts: Parts, system: System, seed: int, observation: str | None, **settings: Any
) -> Training:
    name, parts = str(parts.decider), parts._replace(allocator=parts.allocator or system.scenario.allocator)
    if observation is not None:
        check_observation(observation)
        if (own := observation_of(name, observation)) != observation:
            cause = "builds on marginal, so it sees" if recipe_of(name).corrects_marginal else "names"
            raise InputError(f"--observation {observation}: {name} {cause} the {own} features")
    chosen = settings_for(name, [system], **settings)
    with progress_bar(f"Training {name}", chosen.episodes) as advance:
        model = train_policy(parts, [system], chosen, seed, observation or PAPER, advance)
    return Training(model, Radio.of(system))


def _controller(episodes: int | None, seed: int) -> Model:
    from offramp.assignment.swarm.training import PAPER_EPISODES, train_controller

    with progress_bar(f"Training {CONTROLLER}", episodes or PAPER_EPISODES) as advance:
        return train_controller(episodes=episodes or PAPER_EPISODES, seed=seed, on_progress=advance)
