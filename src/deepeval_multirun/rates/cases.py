"""Defines the public functions that give a verdict on a pass rate.

Each one checks its arguments and turns them into a stopping rule, for a fixed number of samples or
for as few as it takes. `sampler.py` then draws the samples of each case.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from deepeval_multirun.core.checks import MAX_SAMPLES, UserValue
from deepeval_multirun.errors import EvaluationError, attach_results_on_error
from deepeval_multirun.rates.explain import explain_rate
from deepeval_multirun.rates.sampler import Sampler, Scorer
from deepeval_multirun.recording import fail_test, record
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
    """Asserts that the true pass rate of `scorer(sample)` is above `threshold`.

    `scorer` is a plain or async function that returns True or False. It usually runs your
    application on `sample` and judges the output. `case_id` names the case in reports.

        assert_eval("polite", lambda text: is_polite(answer(text)), "Refund?", max_samples=200)

    The scorer is called `n_samples` times. With `max_samples`, it is called only until the answer
    is clear, and at most that often. `z` sets the width of the confidence interval, where 1.96
    means 95%. `max_concurrency` is how many calls may run at once.

    Returns the result if the whole interval lies above the threshold. Raises AssertionError if it
    lies below (FAIL) or contains it (INCONCLUSIVE), and EvaluationError if exceptions from the
    scorer leave no verdict.
    """
    rule: RateRule
    if max_samples is None:
        rule = _fixed_size_rule(n_samples, threshold, z)
    else:
        limit = UserValue("max_samples", max_samples).count(maximum=MAX_SAMPLES)
        min_samples = min(Sequential.first, limit)
        rule = _sequential_rule(threshold, min_samples, limit, Sequential.batch, z)
    (result,) = _run_cases([(case_id, sample)], scorer, rule, max_concurrency)
    record(result)
    if result.verdict.name == "PASS":
        return result
    message = explain_rate(result.to_record(), "max_samples")
    if result.verdict.name != "FAIL":  # An inconclusive rate is not a failed verdict to excuse.
        raise AssertionError(message)
    fail_test(result, message)  # This returns if the plugin puts the failure off to the test's end.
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
    """Calls `scorer(sample)` `n_samples` times, and returns a result without asserting.

    Its `verdict` is PASS if the confidence interval of the pass rate lies above `threshold`, FAIL
    if it lies below, and INCONCLUSIVE otherwise. The arguments are those of `assert_eval`. Pass the
    result to `record` to show it in the pytest summary.
    """
    rule = _fixed_size_rule(n_samples, threshold, z)
    return _run_cases([(case_id, sample)], scorer, rule, max_concurrency)[0]


def run_suite(
    cases: Cases,
    scorer: Scorer,
    n_samples: int = 20,
    threshold: float = 0.8,
    z: float = 1.96,
    *,
    max_concurrency: int = 1,
) -> list[CaseResult]:
    """Runs `run_case` on each (case_id, sample) pair in turn, and returns the results in order.

    An exception that ends the suite carries the results of the finished cases as `.results`.
    """
    return _run_cases(cases, scorer, _fixed_size_rule(n_samples, threshold, z), max_concurrency)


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
    """Does what `run_case` does, but stops sampling as soon as the verdict is clear.

    It draws `min_samples` at first, and then `batch` more at a time, up to `max_samples`. The
    repeated looks are allowed for, so the error rates are still those that `z` implies.
    """
    rule = _sequential_rule(threshold, min_samples, max_samples, batch, z)
    return _run_cases([(case_id, sample)], scorer, rule, max_concurrency)[0]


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
    """Runs `run_case_budgeted` on each (case_id, sample) pair, and returns the results in order.

    An exception that ends the suite carries the results of the finished cases as `.results`.
    """
    rule = _sequential_rule(threshold, min_samples, max_samples, batch, z)
    return _run_cases(cases, scorer, rule, max_concurrency)


def _fixed_size_rule(n_samples: int, threshold: float, z: float) -> Wilson:
    return Wilson(
        limit=UserValue("n_samples", n_samples).count(maximum=MAX_SAMPLES),
        threshold=UserValue("threshold", threshold).fraction(),
        z=UserValue("z", z).positive(),
    )


def _sequential_rule(
    threshold: float, min_samples: int, max_samples: int, batch: int, z: float
) -> Sequential:
    limit = UserValue("max_samples", max_samples).count(maximum=MAX_SAMPLES)
    first = UserValue("min_samples", min_samples).count()
    if first > limit:
        raise UserValue("min_samples", first).refused(
            f"it is more than max_samples={limit}; lower it"
        )
    return Sequential(
        limit=limit,
        first=first,
        batch=UserValue("batch", batch).count(),
        threshold=UserValue("threshold", threshold).fraction(),
        z=UserValue("z", z).positive(),
    )


def _run_cases(
    cases: Cases, scorer: Scorer, rule: RateRule, max_concurrency: int
) -> list[CaseResult]:
    """Samples one case after another, and raises at the first that gets no verdict."""
    max_concurrency = UserValue("max_concurrency", max_concurrency).count(maximum=1_000)
    if not callable(scorer):
        raise UserValue("scorer", scorer).refused("give a function from a sample to True or False")
    results: list[CaseResult] = []
    with attach_results_on_error(lambda: results):
        for case_id, sample in _checked_cases(cases):
            sampler = Sampler(case_id, scorer, sample, max_concurrency)
            case_record = sampler.run(rule)
            result = CaseResult.from_record(case_record)
            if case_record.error:
                record(result)  # The caller never gets this result, but the reports must show it.
                if sampler.stopping_error:
                    raise sampler.stopping_error
                raise EvaluationError(case_record.error) from sampler.last_error
            results.append(result)
    return results


def _checked_cases(cases: Cases) -> list[tuple[str, object]]:
    """Returns the cases as (case_id, sample) pairs with distinct ids. A dict is accepted too."""
    pairs = list(cases.items() if isinstance(cases, Mapping) else cases)
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UserValue("cases", pair).refused("give each case as a (case_id, sample) pair")
    uses_of_id = Counter(str(case_id) for case_id, _ in pairs)
    for case_id, uses in uses_of_id.items():
        if uses > 1:
            raise UserValue("case_id", case_id).refused(
                "it is a duplicate; give each case its own id"
            )
    return [(str(case_id), sample) for case_id, sample in pairs]
