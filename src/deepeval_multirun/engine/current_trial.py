"""Tells code whether it is running inside a trial, and collects what it judges there.

Trials can nest: a rate's scorer, or a user's own metric, may cast votes itself. Those inner votes
are not cases of their own. They are part of the outer trial, which reports their cost and reasons.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from deepeval_multirun.engine.budget import Budget
from deepeval_multirun.recording import running_test
from deepeval_multirun.records import Trial


@dataclass
class TrialContext:
    """What code inside a trial needs to know of that trial, and of the trials around it."""

    vote_numbers: tuple[int, ...] = ()
    """The number of each enclosing vote, outermost first."""
    output_number: int = 1
    """Which of its case's outputs the enclosing vote is judging."""
    is_rate_sample: bool = False
    """Whether one of the enclosing trials is a sample of a rate."""
    budgets: Sequence[Budget] = ()
    """The budgets of the enclosing votes, which inner votes must keep to as well."""
    pause_deadline: Callable[[], AbstractContextManager[None]] = nullcontext
    """Stops the enclosing vote's deadline while inner votes run, since they have their own."""
    judgements: list[Trial] = field(default_factory=list)
    """The votes, and the calls of a `make_judge` judge, that were made inside the trial."""

    @property
    def inside_a_trial(self) -> bool:
        return bool(self.vote_numbers) or self.is_rate_sample

    def to_trial(self, passed: bool | None, error: str | None = None) -> Trial:
        """Returns the finished trial, with the spending and the reasons of its judgements."""
        judgements = self.judgements
        distinct_reasons = dict.fromkeys(each.reason for each in judgements if each.reason)
        judge_names = sorted({each.judge for each in judgements if each.judge})
        has_one_score = len(judgements) == 1 and not error
        return replace(
            Trial.spending(judgements),
            passed=passed,
            score=judgements[0].score if has_one_score else None,
            reason="\n".join(distinct_reasons) or None,
            error=error,
            judge=", ".join(judge_names) or None,
        )


_current: ContextVar[TrialContext | None] = ContextVar("current trial", default=None)


def current_trial() -> TrialContext:
    """Returns the context of the innermost running trial, or an empty one outside any trial."""
    return _current.get() or TrialContext()


@contextmanager
def inside_trial(**changes: Any) -> Iterator[TrialContext]:
    """Runs a block as one trial. Fields not given in `changes` come from the enclosing trial."""
    context = replace(current_trial(), judgements=[], **changes)
    token = _current.set(context)
    try:
        yield context
    finally:
        _current.reset(token)


def add_judgements(*judgements: Trial) -> None:
    """Adds judgements to the running trial. Outside a trial, it does nothing."""
    current_trial().judgements.extend(judgements)


def must_be_fresh() -> bool:
    """Says whether caches are off, as a rate's samples and a test's reruns must be independent."""
    if current_trial().is_rate_sample:
        return True
    test = running_test()
    return test is not None and test.needs_fresh_votes()
