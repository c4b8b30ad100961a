"""The rule of the "adaptive" strategy, which spends more votes on the outputs that split them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from deepeval_multirun.stats.rules.base import Outcome, Rule
from deepeval_multirun.stats.rules.k_of_n import majority, outcome_if_certain

# Jeffreys' prior, Beta(1/2, 1/2), is the standard choice when nothing is known of a rate.
_PRIOR = 0.5
_CERTAINTY_NEEDED = 0.95


@dataclass(frozen=True, kw_only=True)
class Adaptive(Rule):
    """Stops when it is 95% sure which way the judge leans, or when the majority is settled."""

    name: Literal["adaptive"] = "adaptive"

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        failures = trials - passes
        certainty = chance_leader_is_right(max(passes, failures), min(passes, failures))
        if certainty >= _CERTAINTY_NEEDED:
            return Outcome.PASS if passes > failures else Outcome.FAIL
        return outcome_if_certain(passes, trials, majority(self.limit), self.limit)

    def describe(self) -> str:
        return f"a majority of at most {self.limit}"


def chance_leader_is_right(ahead: int, behind: int) -> float:
    """Returns the posterior chance that the side with more votes has a true rate above one half.

    The posterior is Beta(ahead + 1/2, behind + 1/2). Its mass above one half is 0.5 at a tie, and
    each vote of lead adds one term, by the recurrence of the incomplete beta function.
    """
    b = behind + _PRIOR
    terms = []
    for votes in range(behind, ahead):
        a = votes + _PRIOR
        log_term = math.lgamma(a + b) - math.lgamma(a + 1) - math.lgamma(b) - (a + b) * math.log(2)
        terms.append(math.exp(log_term))
    return 0.5 + sum(terms)
