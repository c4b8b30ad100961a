"""The results that users hold. Each is a view of a `Record`, and can also be built by hand."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from deepeval_multirun.checks import Given
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.intervals import wilson_interval
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.stats.rules.wilson import compare

__tracebackhide__ = True


class ConfidenceLevel(str, Enum):
    HIGH = "high"
    LOW = "low"


@dataclass(frozen=True)
class MultiRunResult:
    """A voted case. `pass_count` and `total_runs` count metrics; the breakdown counts votes."""

    test_case_id: str
    final_pass: bool
    pass_count: int
    total_runs: int
    confidence_level: ConfidenceLevel
    metrics_breakdown: dict[str, dict[str, Any]] = field(default_factory=dict)
    error: str | None = None
    record: Record | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_record(cls, record: Record) -> MultiRunResult:
        return cls(
            test_case_id=record.id,
            final_pass=record.passed,
            pass_count=sum(series.outcome is Outcome.PASS for series in record.series),
            total_runs=len(record.series),
            confidence_level=_level(record.confident),
            metrics_breakdown={series.name: _breakdown(series) for series in record.series},
            error=record.error,
            record=record,
        )

    def to_record(self) -> Record:
        if self.record is not None:
            return replace(self.record, id=self.test_case_id)
        return Record(
            id=self.test_case_id,
            kind="votes",
            outcome=None if self.error else _outcome(self.final_pass),
            confident=self.confidence_level == ConfidenceLevel.HIGH,
            error=self.error,
            series=tuple(
                Series(
                    name=name,
                    outcome=_outcome(votes.get("final_pass", self.final_pass)),
                    k=votes.get("pass_count", 0),
                    n=votes.get("total_runs", 0),
                    trials=(Trial(score=votes.get("average_raw_score"), cost=votes.get("cost")),),
                )
                for name, votes in self.metrics_breakdown.items()
            ),
        )


@dataclass(frozen=True)
class Verdict:
    """Where a pass rate stands against its threshold. Only a PASS is truthy."""

    name: str
    k: int
    n: int
    rate: float
    ci_low: float
    ci_high: float
    threshold: float

    def __bool__(self) -> bool:
        return self.name == "PASS"


@dataclass(frozen=True)
class CaseResult:
    """A sampled case or a rerun test: `k` passes in the `n` samples really drawn."""

    case_id: str
    k: int
    n: int
    verdict: Verdict
    record: Record | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_record(cls, record: Record) -> CaseResult:
        (series,) = record.series
        k, n = series.k, series.n
        name = (record.outcome or Outcome.INCONCLUSIVE).value
        low, high = series.interval or wilson_interval(k, n)
        verdict = Verdict(name, k, n, k / n if n else 0.0, low, high, series.threshold or 0.0)
        return cls(record.id, k, n, verdict, record)

    def to_record(self) -> Record:
        if self.record is not None:
            series = replace(self.record.series[0], k=self.k, n=self.n)
            return replace(self.record, id=self.case_id, series=(series,))
        series = Series(
            outcome=Outcome(self.verdict.name),
            k=self.k,
            n=self.n,
            threshold=self.verdict.threshold,
            interval=(self.verdict.ci_low, self.verdict.ci_high),
        )
        return Record.of_one(str(self.case_id), "rate", series)


Result = MultiRunResult | CaseResult


def decide(k: int, n: int, threshold: float, z: float = 1.96) -> Verdict:
    """The verdict on `k` passes in `n` samples, where `n` was fixed in advance."""
    threshold = Given("threshold", threshold).fraction(ends=True)
    low, high = wilson_interval(k, n, z)
    name = compare((low, high), threshold).value
    return Verdict(name, k, n, k / n if n else 0.0, low, high, threshold)


def from_record(record: Record) -> Result:
    return (MultiRunResult if record.kind == "votes" else CaseResult).from_record(record)


def as_list(results: Result | Iterable[Result]) -> list[Result]:
    listed = list(results) if isinstance(results, Iterable) else [results]
    for result in listed:
        if not isinstance(result, MultiRunResult | CaseResult):
            raise Given("results", result).refused("give MultiRunResults or CaseResults")
    return listed


def to_records(results: Result | Iterable[Result]) -> list[Record]:
    return [result.to_record() for result in as_list(results)]


def _breakdown(series: Series) -> dict[str, Any]:
    return {
        "pass_count": series.k,
        "total_runs": series.n,
        "final_pass": None if series.score_only else series.outcome is Outcome.PASS,
        "confidence_level": _level(series.confident).value,
        "pass_rate": series.k / series.n if series.n and not series.score_only else None,
        "average_raw_score": series.mean_score,
        "scores": series.scores,
        "reasons": [trial.reason for trial in series.trials if trial.error is None],
        "errors": series.errors,
        "cost": series.cost,
        "requests": series.requests,
    }


def _level(confident: bool) -> ConfidenceLevel:
    return ConfidenceLevel.HIGH if confident else ConfidenceLevel.LOW


def _outcome(passed: bool) -> Outcome:
    return Outcome.PASS if passed else Outcome.FAIL
