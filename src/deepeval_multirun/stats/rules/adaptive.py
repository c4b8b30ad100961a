from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from deepeval_multirun.stats.rules.base import Outcome, Rule
from deepeval_multirun.stats.rules.k_of_n import majority, settled

# Jeffreys' prior, Beta(1/2, 1/2): the standard choice when nothing is known of a rate.
_PRIOR = 0.5
_SURE = 0.95


@dataclass(frozen=True, kw_only=True)
class Adaptive(Rule):
    """Stops when 95% sure which way the judge leans, or when the majority is settled."""

    name: Literal["adaptive"] = "adaptive"

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        behind, ahead = sorted((passes, trials - passes))
        if chance_leader_is_right(ahead, behind) >= _SURE:
            return Outcome.PASS if passes == ahead else Outcome.FAIL
        return settled(passes, trials, majority(self.limit), self.limit)

    def describe(self) -> str:
        return f"a majority of at most {self.limit}"


def chance_leader_is_right(ahead: int, behind: int) -> float:
    """The Beta posterior's mass above one half: 0.5 at a tie, plus one term per vote of lead."""
    b = behind + _PRIOR
    return 0.5 + sum(
        math.exp(math.lgamma(a + b) - math.lgamma(a + 1) - math.lgamma(b) - (a + b) * math.log(2))
        for a in (votes + _PRIOR for votes in range(behind, ahead))
    )
