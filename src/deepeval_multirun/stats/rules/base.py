from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum

from deepeval_multirun.core.checks import MAX_SAMPLES, Given


class Outcome(str, Enum):
    PASS = "PASS"
    FAIL = "FAIL"
    INCONCLUSIVE = "INCONCLUSIVE"


@dataclass(frozen=True, kw_only=True)
class Rule(ABC):
    """A pure function of (passes, trials). A pass in place of a failure must never hurt."""

    limit: int
    """The most trials; `verdict` must decide there."""

    def __post_init__(self) -> None:
        Given("limit", self.limit).count(most=MAX_SAMPLES)

    @abstractmethod
    def verdict(self, passes: int, trials: int) -> Outcome | None:
        """The outcome, or None to go on."""

    @abstractmethod
    def describe(self) -> str:
        """What it takes to pass, in a few words."""

    def next_look(self, trials: int) -> int:
        """The next number of trials at which `verdict` may decide."""
        return trials + 1

    @property
    def stops_early(self) -> bool:
        return self.next_look(0) < self.limit

    def wave(self, passes: int, trials: int) -> int:
        """The fewest further trials that could decide, so that none of them can be wasted."""
        look = self.next_look(trials)
        while not (self.verdict(passes, look) or self.verdict(passes + look - trials, look)):
            look = self.next_look(look)
        return look - trials
