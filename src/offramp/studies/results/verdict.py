"""A ranking in words: who is the cheapest, how surely, and whether it loses more tasks for that."""

from collections import Counter
from collections.abc import Iterable, Mapping

import polars as pl

from offramp.errors import some_of
from offramp.report.wording import p_value, percent, significant
from offramp.studies.results.ranking import against_best, cheapest, paired, ranking, samples
from offramp.studies.results.statistics import binomial_interval, difference


def answer(runs: pl.DataFrame) -> str:
    """The cheapest policy with its cost, its lead over the next, and whether that could be chance."""
    costs = ranking(runs)
    if not costs:
        return "No run finished."
    best, *others = costs
    cost = f"{significant(costs[best])} per task"
    if not others:
        return f"{best} costs {cost}."
    second = others[0]
    if len(tied := cheapest(costs)) > 1:
        return f"{', '.join(tied[:-1])} and {tied[-1]} tie for the lowest cost, {cost}."
    saving, unit = 100 * (1 - costs[best] / (costs[second] or 1)), " %"
    if costs[best] < 0:  # as a user's may be, and then a ratio says nothing
        saving, unit = costs[second] - costs[best], ""
    lead = f"{best} has the lowest cost, {cost}: {significant(saving, 2)}{unit} below {second}."
    return f"{lead} {certainty(runs, best, second)}"


def finding(runs: pl.DataFrame) -> str:
    """The `answer`, and whether the winner loses more tasks than a rival."""
    best, *others = ranking(runs) or [""]
    return answer(runs) + heavier_losses(best, others, {"": runs})


def certainty(runs: pl.DataFrame, best: str, second: str) -> str:
    """Sentences on whether the lead of `best` is significant."""
    gaps = against_best(runs)
    p = gaps[second].p if gaps else None
    if p is None:
        return "It takes at least two seeds to tell whether that is chance."
    evidence = f"p {'' if p < 0.001 else '= '}{p_value(p)}, {paired(runs)['seed'].n_unique()} seeds"
    sentences = [f"The difference is {'' if gaps[second].significant else 'not '}significant ({evidence})."]
    if close := [policy for policy, gap in gaps.items() if not gap.significant and policy != second]:
        opening = "Its lead is not significant" if gaps[second].significant else "Nor is its lead"
        sentences.append(f"{opening} over {some_of(close)}.")
    trained = set(zip(runs["policy"], runs["train_seed"], strict=True))
    counts = Counter(policy for policy, run in trained if run is not None)
    if 1 in (counts[best], counts[second]):
        sentences.append("With one training run, that speaks of the model and not of its algorithm.")
    return " ".join(sentences)


def heavier_losses(winner: str, rivals: Iterable[str], places: Mapping[str, pl.DataFrame]) -> str:
    """A sentence to append, on the first rival that somewhere loses clearly fewer tasks; or else nothing.

    `places` has the runs of each point or scenario, by words such as "in urban".
    """
    losses = {place: _Losses(paired(runs)) for place, runs in places.items()}
    for rival in rivals:
        if rates := {place: found for place, own in losses.items() if (found := own.heavier(winner, rival))}:
            place = max(rates, key=lambda place: rates[place][0] - rates[place][1])
            where = f" in {len(rates):,} cases, most of all {place}" if len(rates) > 1 else f" {place}"
            more, fewer = map(percent, rates[place])
            return f" But {winner} loses more tasks than {rival}{where.rstrip()}: {more} against {fewer}."
    return ""


class _Losses:
    """The loss rates of runs that are paired by seed."""

    def __init__(self, runs: pl.DataFrame) -> None:
        self._rates = samples(runs, "loss_rate")
        self._tasks = sum(dict(zip(runs["seed"].to_list(), runs["tasks"].to_list(), strict=True)).values())

    def heavier(self, winner: str, rival: str) -> tuple[float, float] | None:
        """The two mean loss rates, if the winner's is clearly higher.

        Few seeds make no difference significant, so one in every run that the tasks' count bears out will do.
        """
        own, other = self._rates.get(winner), self._rates.get(rival)
        if own is None or other is None or (more := float(own.mean())) <= (fewer := float(other.mean())):
            return None
        is_always = (own.min(axis=0) > other.max(axis=0)).all()
        is_apart = binomial_interval(more, self._tasks)[0] > binomial_interval(fewer, self._tasks)[1]
        return (more, fewer) if (is_always and is_apart) or difference(own, other).significant else None
