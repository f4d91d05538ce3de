"""The cheapest choice of sites that meets a target, or the one that loses least within a budget."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from offramp.report.wording import number
from offramp.studies.plan.judge import RANK, SCREEN, Judge, Limit
from offramp.studies.plan.proposer import AFRESH, BETWEEN, NEARBY, Annealing, Proposer
from offramp.studies.plan.scrutiny import Scrutiny, scrutinised
from offramp.studies.plan.simulator import Measurement, Outcomes, Simulator
from offramp.vehicular.planning.candidates import PRICE_ROUNDING, Candidates, Choice

FIRST_BUDGET_SITES = 4
IDLE_DOUBLINGS = 2  # of the budget, which bought nothing better, before doubling is given up
COARSE_RESOLUTION = 0.06  # bisecting ends at this share of the price
FINE_RESOLUTION = 0.01  # refining looks for a choice that is cheaper by this share
IDLE_ROUNDS = 5  # refining ends after so many in a row have gained nothing
MOST_ROUNDS = 20
WORTH_REFINING = 1.3  # times the target: a choice that loses more is out of refining's reach
ROOM_TO_GROW = 1.2  # times the best choice's price, where the budget is far above that
NEGLIGIBLE_SHARE = 0.25  # of the way from the loss to its interval's upper end
MISS_SHARE = 0.5  # of what a choice missed the target by on fresh seeds, by which the limit then falls
CURVE_STEPS = 6  # up to the answer's price
CURVE_REACH = 1.5  # times the answer's price, if there is no budget
CURVE_STEPS_BEYOND = 2  # at least, likewise


class SiteSearch:
    def __init__(self, simulator: Simulator, candidates: Candidates, max_loss: float | None) -> None:
        self._candidates, self._price = candidates, candidates.price
        self._simulator, self._judge = simulator, Judge(simulator, max_loss)
        self._proposer = Proposer(simulator, self._judge, candidates)
        self._most = candidates.price(candidates.dearest_choice)
        self._explored: list[float] = []  # budgets
        self._passed: list[Choice] = []
        self._refuted: set[bytes] = set()  # passed in the search, but not on fresh seeds
        self._judge.glance_at([candidates.is_existing])

    def cheapest(self, max_loss: float) -> Measurement:
        """The cheapest choice that meets the target, or else the least lossy, measured on fresh seeds."""
        self._limit, too_little = Limit(max_loss, is_sure=True), 0.0
        for budget in self._doubling(self._most):
            choice = self._explore(budget)
            if self._judge.is_promising(choice, self._limit):
                self._judge.anchor_at(choice)
                if self._passes(choice):
                    self._refine(self._bisect(too_little, choice))
                    if answer := self._confirmed(max_loss):
                        return answer
            too_little = budget
        choice = self._polish(self._most, refines=not self._is_out_of_reach(choice))
        if self._passes(choice):
            self._refine(choice)
        # The least of many losses is partly luck, so that choice too is measured afresh.
        return self._confirmed(max_loss) or self._judge.confirm(choice)

    def least_loss(self, budget: float) -> Measurement:
        """The choice within the budget that loses least, measured on fresh seeds."""
        for part in self._doubling(min(budget, self._most)):
            self._explore(part)
        return self._judge.confirm(self._polish(budget, refines=True))

    def outcomes(self, answer: Measurement) -> Outcomes:
        """The tasks' fates in the worst period. For an answer with no site, the dearest choice stands in."""
        choice = answer.choice if answer.choice.any() else self._candidates.dearest_choice
        self._judge.glance_at([choice])
        return self._judge.outcomes(choice, answer.worst_period)

    def scrutiny(self, answer: Measurement) -> Scrutiny:
        """The answer's loads and its losses on a worse day, measured on fresh seeds."""
        return scrutinised(self._simulator, answer, self._judge.sketch_runs())

    def curve(self, answer: Measurement, budget: float | None) -> list[Measurement]:
        """The best choices found at rising prices, with the answer. Each loses less than those before it."""
        price = self._price(answer.choice)
        gap = min(
            max(price / CURVE_STEPS, self._candidates.least_price), max(price, self._candidates.usual_price)
        )
        last = price if budget is not None else max(CURVE_REACH * price, price + CURVE_STEPS_BEYOND * gap)
        choices = {self._candidates.is_existing.tobytes(): self._candidates.is_existing}
        for part in np.arange(1, min(last, self._most) / gap + 1e-9) * gap:
            if abs(part - price) > gap / 2:
                is_known = any(part - gap / 2 < done <= part for done in self._explored)
                choice = self._best_within(part) if is_known else self._explore(part)
                choices[choice.tobytes()] = choice
        self._judge.description = "Measuring the curve"
        others = [choice for choice in choices.values() if self._price(choice) != price]
        steps: list[Measurement] = []
        for step in sorted([answer, *self._judge.sketch(others)], key=lambda one: self._price(one.choice)):
            if step is answer or not steps or step.loss_rate.mean < steps[-1].loss_rate.mean:
                steps.append(step)
        return steps

    def _doubling(self, most: float) -> Iterator[float]:
        """Budgets up to `most`. It skips there once more money has stopped helping."""
        yield 0.0
        budget = FIRST_BUDGET_SITES * self._candidates.usual_price
        while budget < most:
            yield budget
            if self._price(self._best_within(budget)) <= budget / 2**IDLE_DOUBLINGS:
                break
            budget *= 2
        yield most

    def _best_within(self, budget: float, rung: int = SCREEN) -> Choice:
        choices = sorted((trial.choice for trial in self._judge.trials), key=self._price)
        within = [one for one in choices if self._price(one) <= budget * (1 + PRICE_ROUNDING)]
        return self._judge.best_of(
            [one for one in within if one.tobytes() not in self._refuted] or within, rung
        )

    def _propose(self, annealings: Sequence[Annealing], start: Choice, budget: float) -> None:
        spent = "a price of" if self._candidates.has_prices else "up to"
        self._judge.description = f"Searching at {spent} {number(math.floor(budget))}"
        self._explored.append(budget)
        self._judge.glance_at(self._proposer.propose(annealings, start, float(budget)))

    def _explore(self, budget: float) -> Choice:
        if budget >= self._most:
            self._judge.glance_at([self._candidates.dearest_choice])
        self._propose(AFRESH, self._best_within(budget), budget)
        return self._best_within(budget)

    def _passes(self, choice: Choice) -> bool:
        if choice.tobytes() in self._refuted or not self._judge.keeps(choice, self._limit):
            return False
        self._passed.append(choice)
        return True

    def _bisect(self, too_little: float, best: Choice) -> Choice:
        """A cheaper choice that passes. One that only looks too lossy is not tested, as refining is next."""
        while (price := self._price(best)) - too_little > max(self._price_step, COARSE_RESOLUTION * price):
            self._propose(BETWEEN, best, budget := (too_little + price) / 2)
            choice = self._best_within(budget)
            if self._judge.is_promising(choice, self._limit) and self._passes(choice):
                best = choice
            else:
                too_little = budget
        return best

    def _refine(self, best: Choice) -> None:
        """Improve the best choice that is a little cheaper than `best`, until it passes; and so on."""
        self._judge.anchor_at(best)
        idle, stride = 0, 1
        for _ in range(MOST_ROUNDS):
            price = self._price(best)
            if not price or idle == IDLE_ROUNDS:
                break
            budget = max(0, price - stride * max(self._price_step, FINE_RESOLUTION * price))
            self._propose(NEARBY, self._best_within(budget, RANK) if idle % 2 else best, budget)
            if stride == 1 and self._is_out_of_reach(self._best_within(budget)):
                break
            choice = self._best_within(budget, RANK)
            if self._judge.is_promising(choice, self._limit) and self._passes(choice):
                best, idle, stride = choice, 0, 1 if idle else 2 * stride
            else:
                idle, stride = idle + (stride == 1), 1

    def _is_out_of_reach(self, choice: Choice) -> bool:
        return self._judge.loss(choice) > WORTH_REFINING * self._limit.loss

    def _polish(self, budget: float, refines: bool) -> Choice:
        """The choice that loses least, without the sites that make no difference to that."""
        best, idle = self._best_within(budget), 0
        self._judge.anchor_at(best)
        for _ in range(MOST_ROUNDS if refines else 0):
            price, before = self._price(best), best
            room = max(ROOM_TO_GROW * price, price + self._candidates.prices.max())
            self._propose(NEARBY, best, min(budget, room))
            best = self._best_within(budget, RANK)
            if (idle := idle + 1 if best is before else 0) == IDLE_ROUNDS:
                break
        measured = self._judge.anchor_at(best)
        mean = max(loss_rate.mean for loss_rate in measured.loss_rates)
        most = mean + NEGLIGIBLE_SHARE * (measured.most_loss - mean)
        limit = Limit(most, is_sure=False, last_rung=self._judge.telling_rung(best, RANK))
        as_good = (trial.choice for trial in self._judge.trials if self._judge.loss(trial.choice) <= most)
        best = next((one for one in sorted(as_good, key=self._price) if self._judge.keeps(one, limit)), best)
        return self._savings(best, limit)[-1]

    def _confirmed(self, max_loss: float) -> Measurement | None:
        """The cheapest choice that has passed, trimmed until nothing can go, must pass on fresh seeds."""
        needs_refining = False
        while self._passed:
            self._passed.sort(key=lambda one: (self._price(one), one.sum()))
            choice = self._passed.pop(0)
            if choice.tobytes() in self._refuted or not self._judge.keeps(choice, self._limit):
                continue
            if needs_refining:
                self._passed.append(choice)
                self._refine(choice)
                needs_refining = False
                continue
            self._judge.anchor_at(choice)
            if cheaper := self._savings(choice, self._limit)[1:]:
                self._passed += [choice, *cheaper]
                continue
            self._judge.description = f"Confirming {choice.sum()} sites"
            if (measured := self._judge.confirm(choice)).most_loss <= max_loss:
                return measured
            # The search's seeds may be kinder than most, so the next choice must do better on them.
            self._refuted.add(choice.tobytes())
            needs_refining = True
            miss = measured.most_loss - max_loss
            self._limit = self._limit._replace(loss=self._limit.loss - MISS_SHARE * miss)
        return None

    def _savings(self, choice: Choice, limit: Limit) -> list[Choice]:
        """`choice`, and what it becomes as each site in turn goes, or is swapped, where the limit allows.

        The least loss for the money goes first. Free sites wait until no money can be saved.
        """
        self._judge.description = f"Trimming {choice.sum()} sites"
        savings, judge = self._candidates.savings(choice), self._judge
        options = [saving.applied_to(choice) for saving in savings]
        ranked = []
        for saving, option, is_plausible in zip(
            savings, options, judge.plausible(options, limit), strict=True
        ):
            if is_plausible:
                saved = self._price(choice) - self._price(option)
                harm = judge.loss(option) - judge.loss(choice)
                ranked.append((saved == 0, harm / (saved or 1), saving))
        steps = [choice]
        for is_free, _, saving in sorted(ranked):
            if is_free and limit.is_sure and self._price(steps[-1]) < self._price(choice):
                break
            option = saving.applied_to(steps[-1])
            if (
                steps[-1][saving.leaving]
                and option.tobytes() not in self._refuted
                and judge.keeps(option, limit)
            ):
                steps.append(option)
        return steps

    @property
    def _price_step(self) -> float:
        """The least by which two budgets can usefully differ."""
        prices = self._candidates.prices[self._candidates.prices > 0]
        if len(prices) and (prices == prices.round()).all() and prices.max() < 2**53:
            return float(np.gcd.reduce(prices.astype(np.int64)))
        return FINE_RESOLUTION * float(prices.min(initial=1))
