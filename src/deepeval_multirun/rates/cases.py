"""The public ways to get a rate verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from deepeval_multirun.core.checks import MAX_SAMPLES, Given
from deepeval_multirun.errors import EvaluationError, keeping_results
from deepeval_multirun.rates.explain import explain
from deepeval_multirun.rates.sampler import Sampler, Scorer
from deepeval_multirun.recording import fail, record
from deepeval_multirun.results import CaseResult
from deepeval_multirun.stats.rules import RateRule, Sequential, Wilson

__tracebackhide__ = True

Cases = Iterable[tuple[str, object]]


def assert_eval(
    case_id: str,
    scorer: Scorer,
    sample: object,
    n_samples: int = 20,
    threshold: float = 0.8,
    z: float = 1.96,
    *,
    max_samples: int | None = None,
    max_concurrency: int = 1,
) -> CaseResult:
    """Assert that the scorer's true pass rate is above `threshold`.

    With `max_samples` it samples until the answer is clear, in place of a fixed `n_samples`.
    """
    if max_samples is None:
        rule: RateRule = _fixed_size(n_samples, threshold, z)
    else:
        first = min(Sequential.first, Given("max_samples", max_samples).count(most=MAX_SAMPLES))
        rule = _sequential(threshold, first, max_samples, Sequential.batch, z)
    result = record(_run([(case_id, sample)], scorer, rule, max_concurrency)[0])
    if not result.verdict:
        message = explain(result.to_record(), "max_samples")
        if result.verdict.name != "FAIL":
            raise AssertionError(message)
        fail(result, message)
    return result


def run_case(
    case_id: str,
    scorer: Scorer,
    sample: object,
    n_samples: int = 20,
    threshold: float = 0.8,
    z: float = 1.96,
    *,
    max_concurrency: int = 1,
) -> CaseResult:
    """The verdict from a fixed number of samples."""
    rule = _fixed_size(n_samples, threshold, z)
    return _run([(case_id, sample)], scorer, rule, max_concurrency)[0]


def run_suite(
    cases: Cases,
    scorer: Scorer,
    n_samples: int = 20,
    threshold: float = 0.8,
    z: float = 1.96,
    *,
    max_concurrency: int = 1,
) -> list[CaseResult]:
    """`run_case` for each (case_id, sample) pair."""
    return _run(cases, scorer, _fixed_size(n_samples, threshold, z), max_concurrency)


def run_case_budgeted(
    case_id: str,
    scorer: Scorer,
    sample: object,
    threshold: float = 0.8,
    min_samples: int = 8,
    max_samples: int = 200,
    batch: int = 8,
    z: float = 1.96,
    *,
    max_concurrency: int = 1,
) -> CaseResult:
    """The verdict from as few samples as it takes, with the error rates that `z` implies."""
    rule = _sequential(threshold, min_samples, max_samples, batch, z)
    return _run([(case_id, sample)], scorer, rule, max_concurrency)[0]


def run_suite_budgeted(
    cases: Cases,
    scorer: Scorer,
    threshold: float = 0.8,
    min_samples: int = 8,
    max_samples: int = 200,
    batch: int = 8,
    z: float = 1.96,
    *,
    max_concurrency: int = 1,
) -> list[CaseResult]:
    """`run_case_budgeted` for each (case_id, sample) pair."""
    rule = _sequential(threshold, min_samples, max_samples, batch, z)
    return _run(cases, scorer, rule, max_concurrency)


def _fixed_size(n_samples: int, threshold: float, z: float) -> Wilson:
    return Wilson(
        limit=Given("n_samples", n_samples).count(most=MAX_SAMPLES),
        threshold=Given("threshold", threshold).fraction(),
        z=Given("z", z).positive(),
    )


def _sequential(threshold: float, first: int, limit: int, batch: int, z: float) -> Sequential:
    limit = Given("max_samples", limit).count(most=MAX_SAMPLES)
    if (first := Given("min_samples", first).count()) > limit:
        raise Given("min_samples", first).refused(f"it is more than max_samples={limit}; lower it")
    return Sequential(
        limit=limit,
        first=first,
        batch=Given("batch", batch).count(),
        threshold=Given("threshold", threshold).fraction(),
        z=Given("z", z).positive(),
    )


def _run(cases: Cases, scorer: Scorer, rule: RateRule, at_once: int) -> list[CaseResult]:
    at_once = Given("max_concurrency", at_once).count(most=1_000)
    if not callable(scorer):
        raise Given("scorer", scorer).refused("give a function from a sample to True or False")
    results: list[CaseResult] = []
    with keeping_results(lambda: results):
        for case_id, sample in _checked(cases):
            sampler = Sampler(case_id, scorer, sample, at_once)
            sampled = sampler.run(rule)
            if sampled.error:
                record(CaseResult.from_record(sampled))  # Or the reports would not miss it.
                if sampler.stop:
                    raise sampler.stop
                raise EvaluationError(sampled.error) from sampler.cause
            results.append(CaseResult.from_record(sampled))
    return results


def _checked(cases: Cases) -> list[tuple[str, object]]:
    pairs = list(cases.items() if isinstance(cases, Mapping) else cases)
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise Given("cases", pair).refused("give each case as a (case_id, sample) pair")
    for case_id, times in Counter(str(case_id) for case_id, _ in pairs).items():
        if times > 1:
            raise Given("case_id", case_id).refused("it is a duplicate; give each case its own id")
    return [(str(case_id), sample) for case_id, sample in pairs]
