"""Judgements made inside a trial, by a scorer or a metric of the user's, belong to that trial."""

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
class Evidence:
    votes: tuple[int, ...] = ()
    """The numbers of the votes that we are inside, outermost first."""
    output: int = 1
    """Which output of its golden the vote that we are inside is about."""
    sampled: bool = False
    """We are inside a sample of a rate, which must not be replayed from a cache."""
    budgets: Sequence[Budget] = ()
    """Those of the votes that we are inside, which pay for us too."""
    busy: Callable[[], AbstractContextManager[None]] = nullcontext
    """Tells the vote that we are inside that its judge has not fallen silent."""
    judgements: list[Trial] = field(default_factory=list)

    @property
    def inside_a_trial(self) -> bool:
        return bool(self.votes or self.sampled)

    def trial(self, passed: bool | None, error: str | None = None) -> Trial:
        judgements = self.judgements
        return replace(
            Trial.spending(judgements),
            passed=passed,
            score=judgements[0].score if len(judgements) == 1 and not error else None,
            reason="\n".join(dict.fromkeys(t.reason for t in judgements if t.reason)) or None,
            error=error,
            judge=", ".join(sorted({each.judge for each in judgements if each.judge})) or None,
        )


_current: ContextVar[Evidence | None] = ContextVar("evidence", default=None)


def around() -> Evidence:
    """Of the trial that we are inside; outside any, a blank."""
    return _current.get() or Evidence()


@contextmanager
def collecting(**changes: Any) -> Iterator[Evidence]:
    """For one trial. What it does not change, it takes from the trial around it."""
    evidence = replace(around(), judgements=[], **changes)
    token = _current.set(evidence)
    try:
        yield evidence
    finally:
        _current.reset(token)


def add_evidence(*judgements: Trial) -> None:
    around().judgements += judgements


def must_be_fresh() -> bool:
    """A rate's samples and a test's reruns must be independent, so no cache may answer them."""
    test = running_test()
    return around().sampled or bool(test and test.resampled())
