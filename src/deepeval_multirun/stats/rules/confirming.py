"""The rule that decides whether a watched check that failed is broken or only flaky."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from deepeval_multirun.stats.rules.base import Outcome, Rule


@dataclass(frozen=True, kw_only=True)
class Confirming(Rule):
    """Draws outputs of a check until its failures rule out chance, or no longer point to a drop.

    It passes once passes outnumber failures, so a first output that passes ends it. It also passes
    once it has so many passes that the remaining outputs could not rule out chance.
    `stats/confirming.py` chooses `failures_needed` for each entry of a baseline.
    """

    name: Literal["confirming"] = "confirming"
    failures_needed: tuple[int, ...]
    """The number of failures that rules out chance, indexed by the number of passes.

    (5, 7, 9) means five failures with no pass, seven with one pass, or nine with two. A third pass
    then excuses the check.
    """

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        failures = trials - passes
        if passes > failures or passes >= len(self.failures_needed):
            return Outcome.PASS
        if failures >= self.failures_needed[passes]:
            return Outcome.FAIL
        return None

    def describe(self) -> str:
        passes_needed = len(self.failures_needed)
        if passes_needed == 1:
            to_pass = "one pass"
        else:
            to_pass = f"more passes than failures, or {passes_needed} passes"
        return f"{to_pass}, before it has too many failures for its baseline"
