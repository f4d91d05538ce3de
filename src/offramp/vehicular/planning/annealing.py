"""Choices within a budget that the estimate of loss thinks well of."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.compiled import kernel
from offramp.structs.layout import NONE
from offramp.vehicular.planning.candidates import PRICE_ROUNDING, Candidates, Choice
from offramp.vehicular.planning.loss_estimate import SiteSurvey, estimated_loss
from offramp.vehicular.world.draws import seed_streams, uniform

NEAR_POLES = 10
NEAR_MOVE_SHARE = 0.8  # of the sites that leave, so many are replaced nearby, and the rest anywhere


class Request(NamedTuple):
    """The terms of one proposal. With no steps, it is one blind move from `start`."""

    start: Choice
    budget: float
    guesses: Any  # [periods] of GUESS
    offsets: NDArray[np.float64]  # [periods]; these three turn estimates into losses
    slopes: NDArray[np.float64]
    site_terms: NDArray[np.float64]  # [periods, candidates]
    steps: int
    heat: float  # a move that adds this share of one site's part of the loss is often taken at first
    seed: int


def nearest_for_sale(survey: SiteSurvey, candidates: Candidates) -> NDArray[np.int64]:
    """[candidates, some]: where each one may move to, its own pole included."""
    sites, for_sale = survey.sites[0], np.flatnonzero(candidates.is_for_sale)
    apart_m2 = sum((sites[axis][:, None] - sites[axis][for_sale]) ** 2 for axis in ("x_m", "y_m"))
    count = round((NEAR_POLES + 1) * len(sites) / (candidates.poles.max() + 1))
    return np.ascontiguousarray(for_sale[np.argsort(apart_m2, axis=1, kind="stable")[:, :count]])


@kernel
def anneal(survey: SiteSurvey, candidates: Candidates, nearest: Any, request: Request) -> Any:
    streams = np.empty(1, np.uint64)
    seed_streams(streams, request.seed)
    current = request.start.copy()
    _spend(candidates, current, request.budget, streams)
    if not request.steps:
        return _moved(candidates, nearest, current, request.budget, streams)
    loss = _worst_loss(survey, current, request)
    best, best_loss = current, loss
    for step in range(request.steps):
        trial = _moved(candidates, nearest, current, request.budget, streams)
        trial_loss = _worst_loss(survey, trial, request)
        site_part = abs(best_loss) / (1 + np.count_nonzero(trial))
        temperature = request.heat * site_part * (1 - step / request.steps) ** 2
        if trial_loss < loss - temperature * math.log(1 - uniform(streams, 0)):
            current, loss = trial, trial_loss
            if loss < best_loss:
                best, best_loss = current, loss
    return best


@kernel
def _worst_loss(survey: SiteSurvey, choice: Any, request: Request) -> float:
    """The worst period's predicted loss, less the greatest offset, which no choice can save."""
    worst = floor = -math.inf
    for period, offset in enumerate(request.offsets):
        loss = request.slopes[period] * estimated_loss(survey, period, choice, request.guesses[period])
        for site in range(len(choice)):
            loss += request.site_terms[period, site] * choice[site]
        worst, floor = max(worst, offset + loss), max(floor, offset)
    return worst - floor


@kernel
def _moved(candidates: Candidates, nearest: Any, choice: Any, budget: float, streams: Any) -> Any:
    moved, bought = choice.copy(), np.nonzero(choice & candidates.is_for_sale)[0]
    if len(bought):
        leaving = bought[int(uniform(streams, 0) * len(bought))]
        moved[leaving] = False
        if uniform(streams, 0) < NEAR_MOVE_SHARE:
            coming = nearest[leaving, int(uniform(streams, 0) * nearest.shape[1])]
            for site in bought:
                moved[site] &= candidates.poles[site] != candidates.poles[coming]
            moved[coming] = True
    _spend(candidates, moved, budget, streams)
    return moved


@kernel
def _spend(candidates: Candidates, choice: Any, budget: float, streams: Any) -> None:
    """Drop random sites until the budget holds, then add random ones at empty poles while it does."""
    prices, poles = candidates.prices, candidates.poles
    left, site_at = budget * (1 + PRICE_ROUNDING), np.full(len(choice), NONE)
    for site in range(len(choice)):
        left -= prices[site] * choice[site]
    order = _shuffled(len(choice), streams)
    for site in order:
        if choice[site] and prices[site] > 0 and left < 0:
            choice[site] = False
            left += prices[site]
        elif choice[site]:
            site_at[poles[site]] = site
    for site in order[::-1]:
        if candidates.is_for_sale[site] and site_at[poles[site]] == NONE and prices[site] <= left:
            choice[site], site_at[poles[site]] = True, site
            left -= prices[site]


@kernel
def _shuffled(count: int, streams: Any) -> Any:
    order = np.zeros(count, np.int64)
    for place in range(count):
        other = int(uniform(streams, 0) * (place + 1))
        order[place] = order[other]
        order[other] = place
    return order
