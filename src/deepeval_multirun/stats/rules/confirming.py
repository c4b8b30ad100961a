from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from deepeval_multirun.stats.rules.base import Outcome, Rule


@dataclass(frozen=True, kw_only=True)
class Confirming(Rule):
    """Draws outputs of a check until its failures rule out chance, or no longer point to a drop.

    It passes once passes outnumber failures, so a first output that passes ends it. It also passes
    once it has so many passes that the remaining outputs could not rule out chance.
    `stats/confirming.py` chooses the numbers for a line of a baseline.
    """

    name: Literal["confirming"] = "confirming"
    failures_needed: tuple[int, ...]
    """The failures that rule out chance beside no pass, beside one pass, and so on."""

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        failures = trials - passes
        if passes > failures or passes >= len(self.failures_needed):
            return Outcome.PASS
        return Outcome.FAIL if failures >= self.failures_needed[passes] else None

    def describe(self) -> str:
        enough = len(self.failures_needed)
        passes = "one pass" if enough == 1 else f"more passes than failures, or {enough} passes"
        return f"{passes}, before it has too many failures for its baseline"
