"""Lets our judges, called from inside a user's scorer, add their reasons and cost to the sample."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from deepeval_multirun.records import Trial, known_total


@dataclass
class Evidence:
    judgements: list[Trial] = field(default_factory=list)
    judges: set[str] = field(default_factory=set)

    def trial(self, passed: bool | None, error: str | None = None) -> Trial:
        judgements = self.judgements
        return Trial(
            passed=passed,
            score=judgements[0].score if len(judgements) == 1 and not error else None,
            reason="\n".join(each.reason for each in judgements if each.reason) or None,
            error=error,
            cost=known_total(each.cost for each in judgements),
            requests=sum(each.requests for each in judgements),
        )


_current: ContextVar[Evidence | None] = ContextVar("evidence", default=None)


@contextmanager
def collecting(evidence: Evidence) -> Iterator[None]:
    token = _current.set(evidence)
    try:
        yield
    finally:
        _current.reset(token)


def add_evidence(judgement: Trial, judge: str | None = None) -> None:
    if evidence := _current.get():
        evidence.judgements.append(judgement)
        evidence.judges.update([judge] if judge else [])
