"""The two rules that pass if at least `needed` of `limit` trials do, such as 3 votes of 5."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.stats.rules.base import Outcome, Rule


def majority(trials: int) -> int:
    return trials // 2 + 1


def outcome_if_certain(passes: int, trials: int, needed: int, limit: int) -> Outcome | None:
    """Returns the outcome if the remaining trials cannot change it, and otherwise None."""
    if passes >= needed:
        return Outcome.PASS
    remaining = limit - trials
    if passes + remaining < needed:
        return Outcome.FAIL
    return None


@dataclass(frozen=True, kw_only=True)
class _KOfN(Rule):
    needed: int
    """The fewest passes with which the series passes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        UserValue("needed", self.needed).count(0, maximum=self.limit)


@dataclass(frozen=True, kw_only=True)
class Fixed(_KOfN):
    """Draws all `limit` trials, and then passes if at least `needed` of them did."""

    name: Literal["fixed"] = "fixed"

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        if trials != self.limit:
            return None
        return outcome_if_certain(passes, trials, self.needed, self.limit)

    def next_look(self, trials: int) -> int:
        return self.limit

    def describe(self) -> str:
        return f"{self.needed} of {self.limit}"


@dataclass(frozen=True, kw_only=True)
class Early(_KOfN):
    """Gives the same verdict as `Fixed`, but stops once the other trials cannot change it."""

    name: Literal["early"] = "early"

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        return outcome_if_certain(passes, trials, self.needed, self.limit)

    def describe(self) -> str:
        return f"{self.needed} of at most {self.limit}"
