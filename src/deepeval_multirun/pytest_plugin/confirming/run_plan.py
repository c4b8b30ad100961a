"""Defines the plan for one further run of a test, which says what that run must judge.

A test is always run whole, though only some of its checks may be undecided. The others are given
their earlier votes, so that no judge is paid for them again. `held_test.py` makes the plan, and the
recorder consults it before each vote.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from deepeval_multirun.pytest_plugin.identity import TestIdentity
from deepeval_multirun.records import Record, Series, VotingMode

VaryingPart = Literal["context", "question"] | None
"""The part of a case that changes from run to run, if any does."""

_VARYING_PARTS: tuple[VaryingPart, ...] = (None, "context", "question")


class CheckSignature(NamedTuple):
    """Recognizes a check in another run, by what is known of it before it is judged."""

    varying_part: VaryingPart
    case: Hashable
    metric: str | None
    setup: str | None
    threshold: float | None


def check_signature(case: Record, series: Series, varying_part: VaryingPart) -> CheckSignature:
    """Returns the signature of one metric on a case, without the part of the case that varies."""
    stable_part: Hashable
    if varying_part == "question":
        stable_part = case.id
    elif varying_part == "context":
        stable_part = case.case
    else:
        stable_part = (case.case, case.variant)
    return CheckSignature(varying_part, stable_part, series.metric, series.setup, series.threshold)


@dataclass(frozen=True)
class RunPlan:
    """Asks for one more run of a test."""

    identity: TestIdentity
    run_number: int
    """Which of the test's runs this is. The first round made run 1."""
    is_marked: bool
    undecided: Mapping[CheckSignature, VotingMode]
    """The votes that each undecided check needs on this run's output."""
    decided: Mapping[CheckSignature, Series]
    """The earlier votes of each of the other checks."""

    def decided_votes(self, case: Record, series: Series) -> Series | None:
        """Returns the earlier votes that stand in for this metric's, or None if it must vote."""
        for varying_part in _VARYING_PARTS:
            signature = check_signature(case, series, varying_part)
            # If two checks share a signature and either is undecided, both are judged.
            if signature in self.undecided:
                return None
            if signature in self.decided:
                return self.decided[signature]
        return None

    def votes_needed(self, case: Record) -> dict[str, VotingMode]:
        """Returns the votes that each undecided metric of the case needs, by the metric's name.

        A metric that no earlier run has reached is left out, and so gets all its votes.
        """
        needed = {}
        for series in case.series:
            for varying_part in _VARYING_PARTS:
                signature = check_signature(case, series, varying_part)
                if signature in self.undecided:
                    needed[series.name] = self.undecided[signature]
        return needed
