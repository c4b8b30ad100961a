"""The exact behaviour of any stopping rule, by one forward recursion over the counts."""

from __future__ import annotations

from dataclasses import dataclass

from deepeval_multirun.stats.distributions import Chances, add, binomial
from deepeval_multirun.stats.rules import Outcome, Rule


@dataclass(frozen=True)
class Forecast:
    chances: dict[Outcome, float]
    mean_trials: float
    undecided: Chances
    """The passes of the runs that go on to the horizon; empty where there is no horizon."""


def forecast(rule: Rule, rate: float, horizon: int | None = None) -> Forecast:
    """How `rule` ends at a true pass `rate`. Verdicts from `horizon` trials on are left open."""
    chances = dict.fromkeys(Outcome, 0.0)
    undecided: Chances = {0: 1.0}
    trials, mean_trials = 0, 0.0
    while undecided:
        step = min(rule.next_look(trials), horizon or rule.limit) - trials
        mean_trials += step * sum(undecided.values())
        undecided = add(undecided, binomial(step, rate))
        trials += step
        if trials == horizon:
            break
        for passes in list(undecided):
            if outcome := rule.verdict(passes, trials):
                chances[outcome] += undecided.pop(passes)
    return Forecast(chances, mean_trials, undecided)
