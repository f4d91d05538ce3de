"""Rounds of proposals: annealing on the estimate of loss, which is first fitted to the choices tried."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.runner import Job, results_of
from offramp.storage import digest
from offramp.studies.grid.jobs import packed, simulation_key, unpacked
from offramp.studies.plan.judge import GLANCE, Judge
from offramp.studies.plan.simulator import Simulator
from offramp.vehicular.planning.annealing import Request, anneal, nearest_for_sale
from offramp.vehicular.planning.calibration import FIRST_GUESS, Evidence, guesses_of
from offramp.vehicular.planning.candidates import Candidates, Choice
from offramp.vehicular.planning.loss_estimate import SiteSurvey, survey_sites
from offramp.vehicular.policies.bundle import Bundle, Parts


class Annealing(NamedTuple):
    steps_per_site: int  # that the budget buys
    heat: float
    variety: float  # the standard deviation of the logarithm of its guess, about the fitted one


HOT, WARM, COOL = Annealing(120, 0.1, 0.2), Annealing(150, 0.03, 0.3), Annealing(100, 0.01, 0.1)
QUICK = Annealing(15, 0.01, 0.3)  # it stays near its start, and so keeps what the estimate cannot see
BLIND_MOVE = Annealing(0, 0.0, 0.0)  # finds what the estimate cannot see
AFRESH = HOT, HOT, HOT
BETWEEN = HOT, WARM, COOL  # two budgets, from the choice at the greater
NEARBY = WARM, COOL, COOL, QUICK, QUICK, QUICK, BLIND_MOVE
LEAST_SITES = 4  # that steps are counted for
LONGEST_S = 2.0  # for one proposal, as LINK_S predicts it: a very large choice gets fewer steps
FITTED_CHOICES = 80  # at most; half are those nearest the budget, and the rest are spread over all others
GLANCE_TRUST = 0.5  # in the fit, of a choice that has had no more
LINK_S = 1e-9  # in one estimate, for one site and one point


class Proposer:
    def __init__(self, simulator: Simulator, judge: Judge, candidates: Candidates) -> None:
        self._pool, self._judge, self._candidates = simulator.pool, judge, candidates
        self._survey = survey_sites(simulator.systems)
        self._nearest = nearest_for_sale(self._survey, candidates)
        self._random = np.random.default_rng(0)
        self._guesses = np.tile(FIRST_GUESS, (len(simulator.systems), 1))  # their logarithms
        arrays = self._survey.periods, self._survey.channels, *candidates
        details = [system.digest for system in simulator.systems], _digest(*arrays)
        self._key = simulation_key(simulator.systems[0], Bundle(Parts("proposal", "")), *details)

    def propose(self, annealings: Sequence[Annealing], start: Choice, budget: float) -> list[Choice]:
        evidence = self._evidence(budget)
        self._guesses = np.array(list(map(Evidence.best_guess, evidence, self._guesses)))
        sites = np.clip(budget / self._candidates.usual_price, LEAST_SITES, len(start))
        step_s = (sites + self._candidates.is_existing.sum()) * self._survey.remoteness[:, 0].size * LINK_S
        scale = min(sites, LONGEST_S / step_s / WARM.steps_per_site)
        jobs = []
        for steps, heat, variety in annealings:
            guesses = self._random.normal(self._guesses, variety)
            corrections = map(np.array, zip(*map(Evidence.correction, evidence, guesses), strict=True))
            offsets, slopes, site_terms = corrections
            effort = math.ceil(steps * scale), heat, int(self._random.integers(2**62))
            request = Request(start, budget, guesses_of(guesses), offsets, slopes, site_terms, *effort)
            seconds = request.steps * step_s
            arguments = self._survey, self._candidates, self._nearest, request
            key = f"{self._key} {_digest(*request)}"
            jobs.append(Job("plan", _anneal, arguments, key, seconds, releases_gil=True))
        results = results_of(self._pool.run(jobs, self._judge.description))
        return [unpacked(result)["choice"] for result in results]

    def _evidence(self, budget: float) -> list[Evidence]:
        """The losses of some of the choices that were tried, for each period."""
        trials = sorted(
            self._judge.trials, key=lambda trial: abs(self._candidates.price(trial.choice) - budget)
        )
        near, far = trials[: FITTED_CHOICES // 2], trials[FITTED_CHOICES // 2 :]
        trials = near + far[:: math.ceil(len(far) / len(near)) or 1]
        choices = np.array([trial.choice for trial in trials])
        trust = np.array([GLANCE_TRUST if trial.rung == GLANCE else 1.0 for trial in trials])
        losses = np.array(list(map(self._judge.losses, choices))).T
        return [
            Evidence(self._survey, period, choices, own, trust, len(near))
            for period, own in enumerate(losses)
        ]


def _digest(*parts: object) -> str:
    return digest(np.asarray(part).tobytes() for part in parts)


def _anneal(
    survey: SiteSurvey, candidates: Candidates, nearest: NDArray[np.int64], request: Request
) -> bytes:
    return packed({"choice": anneal(survey, candidates, nearest, request)})
