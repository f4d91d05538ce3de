"""A learned correction to estimates of what each choice costs, from choices made partly at random.

A choice's *surprise* is 1 if it was made and 0 if not, less its chance. It is independent of all that was
known before, so regressing the cost that followed on the surprises finds how the choices' costs differ,
with no model of the rest of that cost (Robinson's residual regression).
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from offramp.learning.choices import Choices, Scorers
from offramp.learning.loop.updates import BLOCK_UPDATES, Drawn, Rates, new_state, update_block
from offramp.learning.network import Array, mean_and_spread
from offramp.learning.settings import Settings
from offramp.learning.spaces import Spaces

OUTPUT_SCALE = 0.1  # of the unit of cost: a correction is small
FIRST_SPREAD = 0.7  # of the hidden units' inputs, from each of the two groups of features
MEAN_POWER = 3  # the final weights are a mean of all, weighed by this power of the number of their update


class _Weights(NamedTuple):
    """The network's parameters. Choices of one kind share theirs, and the last unit is linear."""

    common: Array  # [features, units]
    linear: Array  # [kinds, features]
    own: Array  # [kinds, own features + 1, units + 1]
    output: Array  # [kinds, units]


@dataclass(frozen=True)
class _Regression:
    spaces: Spaces
    kinds: tuple[int, ...]

    def loss(self, weights: _Weights, _: _Weights, rows: Array) -> tuple[Array, Array]:
        """A row is the common features, each choice's own, the surprises, and the cost left unexplained."""
        first, count, width = self.spaces.features, len(self.kinds), weights.own.shape[1] - 1
        common, linear = rows[:, :first] @ weights.common, rows[:, :first] @ weights.linear.T
        errors = -rows[:, -1]
        for choice, kind in enumerate(self.kinds):
            start = first + choice * width
            own = rows[:, start : start + width] @ weights.own[kind, :-1] + weights.own[kind, -1]
            units = common + own[:, :-1]
            cost = jnp.where(units > 0, units, 0) @ weights.output[kind] + linear[:, kind] + own[:, -1]
            errors += OUTPUT_SCALE * rows[:, choice - count - 1] * cost
        return jnp.mean(errors**2), errors


def _rows_of(spaces: Spaces, drawn: Drawn, discount: Array) -> Array:
    return drawn.rows


class Correction:
    """A network that is added to the estimates, starting at zero.

    `estimate` is a place among a choice's own features, and `unit` a usual cost.
    """

    def __init__(
        self,
        sample: Choices,
        kinds: tuple[int, ...],
        estimate: int,
        unit: float,
        settings: Settings,
        random: np.random.Generator,
    ) -> None:
        self._estimate, self._unit, self._settings, self._random = estimate, unit, settings, random
        self._kinds, features, own = np.array(kinds), sample.common.shape[1], sample.own.shape[2]
        self._regression = _Regression(Spaces(features, len(kinds)), kinds)
        common, is_open = mean_and_spread(sample.common), sample.surprises != 0
        by_choice = [mean_and_spread(sample.own[is_open & (self._kinds == kind)]) for kind in kinds]
        # Of each choice's inputs, and of a row.
        self._offsets, self._scales = np.stack([np.hstack([common, one]) for one in by_choice], axis=1)
        self._row_offset, self._row_scale = np.hstack([common, *by_choice], dtype=np.float32)

        (units,), count = settings.hidden, max(kinds) + 1
        weights = _Weights(
            random.normal(0, FIRST_SPREAD / features**0.5, (features, units)),
            np.zeros((count, features)),
            np.pad(random.normal(0, FIRST_SPREAD / own**0.5, (count, own, units)), ((0, 0), (0, 1), (0, 1))),
            np.zeros((count, units)),
        )
        self._state = new_state(weights)
        self._waiting: list[Array] = []
        self.updates = 0

    def learn(self, seen: Choices, progress: float) -> None:
        """Update on some choices, each of which serves once. `progress` runs from 0 to 1."""
        own = seen.own.reshape(len(seen.own), len(self._row_offset) - seen.common.shape[1])
        features = (np.hstack([seen.common, own]) - self._row_offset) / self._row_scale
        unexplained = (seen.costs - (seen.own[..., self._estimate] * seen.surprises).sum(axis=1)) / self._unit
        self._waiting.append(np.hstack([features, seen.surprises, unexplained[:, None]], dtype=np.float32))
        shape = BLOCK_UPDATES, self._settings.batch
        blocks, left = divmod(sum(map(len, self._waiting)), shape[0] * shape[1])
        if not blocks:
            return
        rows = np.concatenate(self._waiting)
        rows = rows.take(self._random.permutation(len(rows)), axis=0)
        self._waiting = [rows[:left]]
        for block in rows[left:].reshape(blocks, *shape, -1):
            self.updates += BLOCK_UPDATES
            kept = max(0.0, 1 - (MEAN_POWER + 1) / self.updates)
            rates = Rates(*map(np.float32, (self._settings.learning_rate_at(progress), 0, kept)))
            drawn = Drawn(block, np.ones(shape, np.float32), np.zeros((*shape, 0), np.float32))
            self._state = update_block(self._regression, _rows_of, self._state, rates, drawn)[0]

    def latest(self) -> Scorers:
        return self._in_natural_units(self._state.online_parameters())

    def mean(self) -> Scorers:
        """The scorers of the mean weights, which are far less noisy than the latest."""
        return self._in_natural_units(self._state.target_parameters())

    def _in_natural_units(self, weights: _Weights) -> Scorers:
        """The estimate and the linear unit pass the ReLUs as a positive part and a negative one."""
        kinds, scale = self._kinds, OUTPUT_SCALE * self._unit
        common = np.stack([np.column_stack([weights.common, weights.linear[kind]]) for kind in kinds])
        slopes = np.hstack([common, weights.own[kinds, :-1]]) / self._scales[..., None]
        biases = weights.own[kinds, -1] - np.einsum("ci,ciu->cu", self._offsets, slopes)
        hidden = np.hstack([slopes, biases[:, None]])
        hidden[..., -1] *= scale
        hidden[:, len(weights.common) + self._estimate, -1] += 1
        output = np.hstack([scale * weights.output[kinds], np.tile([1, -1], (len(kinds), 1))])
        return Scorers(np.dstack([hidden, -hidden[..., -1]]).astype(np.float32), output.astype(np.float32))
