"""Computes exactly how a stopping rule behaves at a given true pass rate.

It works for any rule, by a forward recursion over the number of passes. The `plan` command shows
the results, and `stats/regression.py` uses them to test counts that stopped early.
"""

from __future__ import annotations

from dataclasses import dataclass

from deepeval_multirun.stats.distributions import Distribution, binomial, convolve
from deepeval_multirun.stats.rules import Outcome, Rule


@dataclass(frozen=True)
class Forecast:
    """How a series of trials under one rule is expected to end."""

    chances: dict[Outcome, float]
    mean_trials: float
    undecided: Distribution
    """The chance of reaching the horizon with each number of passes. Empty without a horizon."""


def forecast(rule: Rule, rate: float, horizon: int | None = None) -> Forecast:
    """Returns the chance of each outcome of `rule`, if each trial passes with the chance `rate`.

    With a `horizon`, it stops at that number of trials, before the rule is asked for a verdict.
    """
    chances = dict.fromkeys(Outcome, 0.0)
    undecided: Distribution = {0: 1.0}
    trials = 0
    mean_trials = 0.0
    while undecided:
        further_trials = min(rule.next_look(trials), horizon or rule.limit) - trials
        mean_trials += further_trials * sum(undecided.values())
        undecided = convolve(undecided, binomial(further_trials, rate))
        trials += further_trials
        if trials == horizon:
            break
        for passes in list(undecided):
            if outcome := rule.verdict(passes, trials):
                chances[outcome] += undecided.pop(passes)
    return Forecast(chances, mean_trials, undecided)
