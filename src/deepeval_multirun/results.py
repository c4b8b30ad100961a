"""The result objects that the public functions return.

`MultiRunResult` and `CaseResult` are views of a `Record`, which is what the rest of the library
works with. Users may also build a result by hand, or change one, so each converts back to a record.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.records import Record, Series, Standing, Trial
from deepeval_multirun.stats.intervals import wilson_interval
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.stats.rules.wilson import outcome_of_interval

__tracebackhide__ = True


class ConfidenceLevel(str, Enum):
    """How well the votes agree with their verdict. LOW marks a case for review."""

    HIGH = "high"
    LOW = "low"


class _OfRecord:
    """The properties that both kinds of result read from their record."""

    record: Record | None

    @property
    def standing(self) -> Standing | None:
        """What confirming against a baseline concluded, or None if it gave no standing."""
        return self.record.standing if self.record else None

    @property
    def tags(self) -> list[str]:
        return list(self.record.tags) if self.record else []


@dataclass(frozen=True)
class MultiRunResult(_OfRecord):
    """The result of a case that the judge voted on."""

    test_case_id: str
    final_pass: bool
    pass_count: int
    """How many metrics passed. The counts of votes are in `metrics_breakdown`."""
    total_runs: int
    """How many metrics the case has."""
    confidence_level: ConfidenceLevel
    metrics_breakdown: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The votes, scores and costs of each metric, by the metric's name."""
    error: str | None = None
    """Why the case has no verdict, if it has none."""
    record: Record | None = field(default=None, repr=False, compare=False)
    """All the evidence. None for a result that was built by hand."""

    @classmethod
    def from_record(cls, record: Record) -> MultiRunResult:
        passed_metrics = [series for series in record.series if series.outcome is Outcome.PASS]
        return cls(
            test_case_id=record.id,
            final_pass=record.passed,
            pass_count=len(passed_metrics),
            total_runs=len(record.series),
            confidence_level=_confidence_level(record.confident),
            metrics_breakdown={series.name: _breakdown(series) for series in record.series},
            error=record.error,
            record=record,
        )

    def to_record(self) -> Record:
        """Returns this result as a record, with any changes that the user has made to it."""
        record = self.record or Record(id=self.test_case_id, kind="votes", named=True)
        recorded_series = {series.name: series for series in record.series}
        return replace(
            _with_id(record, self.test_case_id),
            outcome=self._current_outcome(),
            confident=self.confidence_level == ConfidenceLevel.HIGH,
            error=self.error,
            series=tuple(
                self._to_series(name, breakdown, recorded_series.get(name))
                for name, breakdown in self.metrics_breakdown.items()
            ),
        )

    def _current_outcome(self) -> Outcome | None:
        """Returns the record's outcome, unless the user has changed `final_pass` or `error`."""
        record = self.record
        if record and self.final_pass == record.passed and self.error == record.error:
            return record.outcome
        return None if self.error else _outcome(self.final_pass)

    def _to_series(self, name: str, breakdown: dict[str, Any], recorded: Series | None) -> Series:
        """Returns one metric's series: the `recorded` one brought up to date, or else a new one."""
        k = breakdown.get("pass_count", 0)
        n = breakdown.get("total_runs", 0)
        passed = breakdown.get("final_pass", self.final_pass)
        if recorded is None:
            trial = Trial(score=breakdown.get("average_raw_score"), cost=breakdown.get("cost"))
            return Series(name=name, outcome=_outcome(passed), k=k, n=n, trials=(trial,))
        series = recorded
        if passed != _final_pass(series):
            series = replace(series, outcome=_outcome(passed))
        if k != series.k or n != series.n:
            series = replace(series, k=k, n=n)
        return series


@dataclass(frozen=True)
class Verdict:
    """How a pass rate compares with its threshold. Only a PASS is truthy."""

    name: str
    """One of "PASS", "FAIL" and "INCONCLUSIVE"."""
    k: int
    """How many samples passed."""
    n: int
    """How many samples there were."""
    rate: float
    ci_low: float
    """The lower end of the confidence interval of the true pass rate."""
    ci_high: float
    """The upper end of that interval."""
    threshold: float

    def __bool__(self) -> bool:
        return self.name == "PASS"


@dataclass(frozen=True)
class CaseResult(_OfRecord):
    """The result of a rate or a marked test, which passed `k` of the `n` trials that it ran."""

    case_id: str
    k: int
    n: int
    verdict: Verdict
    record: Record | None = field(default=None, repr=False, compare=False)
    """All the evidence. None for a result that was built by hand."""

    @classmethod
    def from_record(cls, record: Record) -> CaseResult:
        (series,) = record.series
        ci_low, ci_high = series.interval or wilson_interval(series.k, series.n)
        verdict = Verdict(
            name=_verdict_name(record),
            k=series.k,
            n=series.n,
            rate=_pass_rate(series.k, series.n),
            ci_low=ci_low,
            ci_high=ci_high,
            threshold=series.threshold or 0.0,
        )
        return cls(record.id, series.k, series.n, verdict, record)

    def to_record(self) -> Record:
        """Returns this result as a record, with any changes that the user has made to it."""
        if self.record is None:
            series = Series(
                outcome=Outcome(self.verdict.name),
                k=self.k,
                n=self.n,
                threshold=self.verdict.threshold,
                interval=(self.verdict.ci_low, self.verdict.ci_high),
            )
            return Record.of_one(str(self.case_id), "rate", series)

        record = _with_id(self.record, self.case_id)
        is_unchanged = self.verdict.name == _verdict_name(record)
        outcome = record.outcome if is_unchanged else Outcome(self.verdict.name)
        series = replace(record.series[0], k=self.k, n=self.n, outcome=outcome)
        return replace(record, outcome=outcome, series=(series,))


Result = MultiRunResult | CaseResult


def decide(k: int, n: int, threshold: float, z: float = 1.96) -> Verdict:
    """Returns the verdict on `k` passes in `n` samples, where `n` was fixed in advance."""
    threshold = UserValue("threshold", threshold).fraction(inclusive=True)
    ci_low, ci_high = wilson_interval(k, n, z)
    outcome = outcome_of_interval((ci_low, ci_high), threshold)
    return Verdict(outcome.value, k, n, _pass_rate(k, n), ci_low, ci_high, threshold)


def from_record(record: Record) -> Result:
    """Returns the kind of result that fits the record."""
    if record.kind == "votes":
        return MultiRunResult.from_record(record)
    return CaseResult.from_record(record)


def as_result_list(results: Result | Iterable[Result]) -> list[Result]:
    """Returns one result, or several, as a list. Raises a ConfigError for anything else."""
    listed = list(results) if isinstance(results, Iterable) else [results]
    for result in listed:
        if not isinstance(result, MultiRunResult | CaseResult):
            raise UserValue("results", result).refused("give MultiRunResults or CaseResults")
    return listed


def to_records(results: Result | Iterable[Result]) -> list[Record]:
    return [result.to_record() for result in as_result_list(results)]


def _breakdown(series: Series) -> dict[str, Any]:
    """Returns one metric's entry in `metrics_breakdown`."""
    return {
        "pass_count": series.k,
        "total_runs": series.n,
        "final_pass": _final_pass(series),
        "confidence_level": _confidence_level(series.confident).value,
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
        "screened": series.decided_by_screening,
    }


def _final_pass(series: Series) -> bool | None:
    """Returns whether a metric passed, or None if it only gives scores."""
    if series.score_only:
        return None
    return series.outcome is Outcome.PASS


def _verdict_name(record: Record) -> str:
    """Returns the name of the record's outcome. A `Verdict` calls no outcome INCONCLUSIVE."""
    return (record.outcome or Outcome.INCONCLUSIVE).value


def _with_id(record: Record, id: str) -> Record:
    """Returns the record under `id`. A changed id counts as a name that the user chose."""
    return record if id == record.id else replace(record, id=id, named=True)


def _pass_rate(k: int, n: int) -> float:
    return k / n if n else 0.0


def _confidence_level(confident: bool) -> ConfidenceLevel:
    return ConfidenceLevel.HIGH if confident else ConfidenceLevel.LOW


def _outcome(passed: bool) -> Outcome:
    return Outcome.PASS if passed else Outcome.FAIL
