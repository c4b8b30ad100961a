"""The results that users hold. Each is a view of a `Record`, and can also be built by hand."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from deepeval_multirun.core.checks import Given
from deepeval_multirun.records import Record, Series, Standing, Trial
from deepeval_multirun.stats.intervals import wilson_interval
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.stats.rules.wilson import compare

__tracebackhide__ = True


class ConfidenceLevel(str, Enum):
    HIGH = "high"
    LOW = "low"


class _OfRecord:
    record: Record | None

    @property
    def standing(self) -> Standing | None:
        """Against the baseline, where failures are confirmed with new outputs."""
        return self.record.standing if self.record else None

    @property
    def tags(self) -> list[str]:
        return list(self.record.tags) if self.record else []


@dataclass(frozen=True)
class MultiRunResult(_OfRecord):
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
        """With whatever was changed since, as by `dataclasses.replace`."""
        record = self.record or Record(id=self.test_case_id, kind="votes", named=True)
        known = {series.name: series for series in record.series}
        as_decided = self.record and (self.final_pass, self.error) == (record.passed, record.error)
        outcome = None if self.error else _outcome(self.final_pass)
        return replace(
            _renamed(record, self.test_case_id),
            outcome=record.outcome if as_decided else outcome,
            confident=self.confidence_level == ConfidenceLevel.HIGH,
            error=self.error,
            series=tuple(
                self._series(name, votes, known.get(name))
                for name, votes in self.metrics_breakdown.items()
            ),
        )

    def _series(self, name: str, votes: dict[str, Any], known: Series | None) -> Series:
        k, n = votes.get("pass_count", 0), votes.get("total_runs", 0)
        passed = votes.get("final_pass", self.final_pass)
        if known is None:
            trial = Trial(score=votes.get("average_raw_score"), cost=votes.get("cost"))
            return Series(name=name, outcome=_outcome(passed), k=k, n=n, trials=(trial,))
        if passed != _final_pass(known):
            known = replace(known, outcome=_outcome(passed))
        return known if (k, n) == (known.k, known.n) else replace(known, k=k, n=n)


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
class CaseResult(_OfRecord):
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
            record = _renamed(self.record, self.case_id)
            as_decided = self.verdict.name == (record.outcome or Outcome.INCONCLUSIVE).value
            outcome = record.outcome if as_decided else Outcome(self.verdict.name)
            series = replace(record.series[0], k=self.k, n=self.n, outcome=outcome)
            return replace(record, outcome=outcome, series=(series,))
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
        "final_pass": _final_pass(series),
        "confidence_level": _level(series.confident).value,
        "pass_rate": series.k / series.n if series.n and not series.score_only else None,
        "average_raw_score": series.mean_score,
        "scores": series.scores,
        "reasons": [trial.reason for trial in series.trials if trial.error is None],
        "errors": series.errors,
        "cost": series.cost,
        "requests": series.requests,
        "cached": series.cached,
        "saved": series.saved,
        "judges": [trial.judge for trial in series.trials if trial.score is not None],
        "settled": series.settled,
        "screened": series.decided_at_first_sight,
    }


def _final_pass(series: Series) -> bool | None:
    return None if series.score_only else series.outcome is Outcome.PASS


def _renamed(record: Record, id: str) -> Record:
    return record if id == record.id else replace(record, id=id, named=True)


def _level(confident: bool) -> ConfidenceLevel:
    return ConfidenceLevel.HIGH if confident else ConfidenceLevel.LOW


def _outcome(passed: bool) -> Outcome:
    return Outcome.PASS if passed else Outcome.FAIL
