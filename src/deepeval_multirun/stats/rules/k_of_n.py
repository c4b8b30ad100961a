"""Pass on `needed` of `limit` trials."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from deepeval_multirun.core.checks import Given
from deepeval_multirun.stats.rules.base import Outcome, Rule


def majority(trials: int) -> int:
    return trials // 2 + 1


def settled(passes: int, trials: int, needed: int, limit: int) -> Outcome | None:
    """The outcome, once the remaining trials cannot change it."""
    if passes >= needed:
        return Outcome.PASS
    return Outcome.FAIL if passes + limit - trials < needed else None


@dataclass(frozen=True, kw_only=True)
class _KOfN(Rule):
    needed: int

    def __post_init__(self) -> None:
        super().__post_init__()
        Given("needed", self.needed).count(0, most=self.limit)


@dataclass(frozen=True, kw_only=True)
class Fixed(_KOfN):
    """Takes every trial."""

    name: Literal["fixed"] = "fixed"

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        return settled(passes, trials, self.needed, self.limit) if trials == self.limit else None

    def next_look(self, trials: int) -> int:
        return self.limit

    def describe(self) -> str:
        return f"{self.needed} of {self.limit}"


@dataclass(frozen=True, kw_only=True)
class Early(_KOfN):
    """Gives the verdict of `Fixed`, as soon as it is settled."""

    name: Literal["early"] = "early"

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        return settled(passes, trials, self.needed, self.limit)

    def describe(self) -> str:
        return f"{self.needed} of at most {self.limit}"
