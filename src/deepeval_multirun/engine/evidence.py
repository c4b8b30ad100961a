"""Judgements made inside a trial, by a scorer or a metric of the user's, belong to that trial."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from deepeval_multirun.recording import running_test
from deepeval_multirun.records import Trial


@dataclass
class Evidence:
    votes: tuple[int, ...] = ()
    """The numbers of the votes that we are inside, outermost first."""
    sampled: bool = False
    """We are inside a sample of a rate, which must not be replayed from a cache."""
    judgements: list[Trial] = field(default_factory=list)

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


def enclosing() -> Evidence | None:
    return _current.get()


@contextmanager
def collecting(vote: int | None = None) -> Iterator[Evidence]:
    """For the vote of that number, or else for a sample."""
    outer = enclosing() or Evidence()
    if vote is None:
        evidence = Evidence(outer.votes, sampled=True)
    else:
        evidence = Evidence((*outer.votes, vote), outer.sampled)
    token = _current.set(evidence)
    try:
        yield evidence
    finally:
        _current.reset(token)


def add_evidence(*judgements: Trial) -> None:
    if evidence := enclosing():
        evidence.judgements += judgements


def must_be_fresh() -> bool:
    """A rate's samples and a test's reruns must be independent, so no cache may answer them."""
    test, evidence = running_test(), enclosing()
    return bool((evidence and evidence.sampled) or (test and test.resampled()))
