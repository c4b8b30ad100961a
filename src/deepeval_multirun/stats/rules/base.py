"""The base class of every stopping rule, and the outcomes that a rule can give."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum

from deepeval_multirun.core.checks import MAX_SAMPLES, UserValue


class Outcome(str, Enum):
    PASS = "PASS"
    FAIL = "FAIL"
    INCONCLUSIVE = "INCONCLUSIVE"


@dataclass(frozen=True, kw_only=True)
class Rule(ABC):
    """Decides a series of trials from two numbers alone: its passes and its trials so far.

    A subclass is a frozen, keyword-only dataclass, whose fields are stored in results and
    baselines. It has a field such as `name: Literal["early"] = "early"`, which identifies it in
    those files, and it implements `verdict` and `describe`. If it decides only at certain numbers
    of trials, it overrides `next_look` too.

    With screening, a check's first vote may decide, and then the rule is not asked.
    """

    limit: int
    """The most trials that may be drawn."""

    def __post_init__(self) -> None:
        UserValue("limit", self.limit).count(maximum=MAX_SAMPLES)

    @abstractmethod
    def verdict(self, passes: int, trials: int) -> Outcome | None:
        """Returns the outcome, or None if more trials are needed.

        - It must be a pure function, since it is also asked about counts that never occur.
        - It must return an outcome once `trials` reaches `limit`.
        - A pass in place of a failure must never give a worse result. Callers rely on that when
          they try only the best and the worst that unknown trials could be.
        """

    @abstractmethod
    def describe(self) -> str:
        """Returns what it takes to pass, in a few words, such as "3 of 5".

        Messages show it, and baselines store it to notice a change of rule. So once it is released,
        its wording is part of the file format.
        """

    def next_look(self, trials: int) -> int:
        """Returns the next number of trials, above `trials`, at which `verdict` may decide."""
        return trials + 1

    @property
    def stops_early(self) -> bool:
        """Whether the rule can decide before it reaches its limit."""
        return self.next_look(0) < self.limit

    def next_wave_size(self, passes: int, trials: int) -> int:
        """Returns the fewest further trials that could decide.

        They can all be drawn at once, since none of them can turn out to be wasted.
        """
        look = self.next_look(trials)
        while True:
            further = look - trials
            # Would it decide if they all failed, or if they all passed?
            if self.verdict(passes, look) or self.verdict(passes + further, look):
                return further
            look = self.next_look(look)
