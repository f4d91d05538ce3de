"""A trained model deciding inside the engine. One row at a time is too little for NumPy to be quick."""

import math
from typing import Any

import numpy as np

from offramp.structs.layout import NONE, Rows
from offramp.structs.native import part
from offramp.structs.routines import inline, routine_with
from offramp.vehicular.deciding.rows import observation_in, target_in
from offramp.vehicular.simulation.state import Action, State

SUGGESTED = -1.0  # as a move's fraction: take the fraction and power that `marginal` would
POWER_SPAN_DB = 24.0  # a real action spans this much below the vehicle's most
LEAST_SPEED = 0.1
SHARE_SPAN = 8.0  # a real action spans weights from its inverse to it
REACH = 0.75


@inline
def decide_by_network(state: State, action: Action) -> None:
    """The move with the best score, then any reals. `state.weights` is offset, scale, then each layer."""
    outputs, moves = _forward(state), state.moves
    best, best_score = NONE, -math.inf
    for move in range(len(moves)):
        if len(outputs) < len(moves):  # DDPG's one output lies in one of equal parts
            score = -abs(math.tanh(outputs[0]) + 1 - (2 * move + 1) / len(moves))
        else:
            score = outputs[move]
        is_allowed = not state.is_masked or target_in(state, 0, int(moves[move].target)).allowed > 0
        if is_allowed and (best == NONE or score > best_score):
            best, best_score = move, score
    chosen = moves[max(0, best)]  # if none can be reached, the first loses the task
    action.target = chosen.target
    action.fraction = chosen.fraction
    action.back_off_db = chosen.back_off_db
    action.power_dbm = math.inf
    action.cpu_ghz = action.share = 0.0
    if chosen.fraction == SUGGESTED:
        option = target_in(state, 0, int(chosen.target))
        action.fraction = option.fraction if state.physics.offers_split else 1.0
        action.power_dbm = option.power_dbm
    if state.fraction_output:
        action.fraction = reach_of(math.tanh(outputs[state.fraction_output]))
    if state.power_output:
        action.back_off_db = back_off_of(reach_of(math.tanh(outputs[state.power_output])))
    if state.frequency_output:
        speed = speed_of(reach_of(math.tanh(outputs[state.frequency_output])))
        action.cpu_ghz = speed * observation_in(state, 0).cpu_ghz
    if state.share_output:
        action.share = share_of(math.tanh(outputs[state.share_output]))
    if math.isnan(action.back_off_db):
        action.fraction = math.nan  # which is refused, as the others are


# What reals stand for. These serve NumPy's arrays too.
@inline
def reach_of(real: Any) -> Any:
    """An output in [-1, 1] as a share in [0, 1], stretched so that tanh can reach the whole."""
    return np.minimum(1.0, REACH * (1 + real))


@inline
def back_off_of(reach: Any) -> Any:
    return POWER_SPAN_DB * (1 - reach)


@inline
def speed_of(reach: Any) -> Any:
    """A frequency, as a share of the vehicle's highest."""
    return LEAST_SPEED + (1 - LEAST_SPEED) * reach


@inline
def share_of(real: Any) -> Any:
    return np.exp(math.log(SHARE_SPAN) * real)


@routine_with(fastmath={"reassoc", "contract", "nsz"})
def _forward(state: State) -> Rows[float]:
    """The network's outputs. A layer is stored as its biases, then a row of weights for each output."""
    weights, widths, widest = state.weights, state.widths, len(state.activations) // 2
    inputs = part(state.activations, 0, widths[0])
    for place in range(len(inputs)):
        inputs[place] = (state.observations[state.columns[place]] - weights[place]) / weights[
            len(inputs) + place
        ]
    start = 2 * len(inputs)
    for layer in range(1, len(widths)):
        outputs = part(state.activations, layer % 2 * widest, widths[layer])
        for unit in range(len(outputs)):
            row, total = (
                part(weights, start + len(outputs) + unit * len(inputs), len(inputs)),
                weights[start + unit],
            )
            for place in range(len(inputs)):
                total += row[place] * inputs[place]
            outputs[unit] = total if total > 0 or layer == len(widths) - 1 else 0
        start += len(outputs) * (1 + len(inputs))
        inputs = outputs
    return inputs
