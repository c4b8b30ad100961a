"""Trustworthy LLM tests: judge votes, reruns, pass-rate verdicts and a regression gate.

Names load on first use, since pytest imports this package wherever it is installed.

PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deepeval_multirun.analysis import ResultsAnalyzer
    from deepeval_multirun.analysis.calibration import Calibration, calibrate
    from deepeval_multirun.analysis.comparison import Comparison, compare_results
    from deepeval_multirun.analysis.judges import JudgeComparison, compare_judges
    from deepeval_multirun.analysis.rows import to_rows
    from deepeval_multirun.errors import (
        BudgetExceededError,
        ConfigError,
        EvaluationError,
        JudgeUnavailableError,
        MultiRunError,
        MultiRunWarning,
    )
    from deepeval_multirun.gate import check_regression, save_baseline
    from deepeval_multirun.rates.cases import (
        assert_eval,
        run_case,
        run_case_budgeted,
        run_suite,
        run_suite_budgeted,
    )
    from deepeval_multirun.rates.judge import make_judge
    from deepeval_multirun.recording import record
    from deepeval_multirun.results import (
        CaseResult,
        ConfidenceLevel,
        MultiRunResult,
        Verdict,
        decide,
    )
    from deepeval_multirun.stats.intervals import two_proportion_pvalue, wilson_interval
    from deepeval_multirun.storage.labels import load_labels
    from deepeval_multirun.storage.results_file import load_results, save_results
    from deepeval_multirun.votes.assertion import multirun_assert_test
    from deepeval_multirun.votes.config import get_multirun_config, should_use_multirun_evaluation
    from deepeval_multirun.votes.evaluator import MultiRunEvaluator
    from deepeval_multirun.votes.metric import multirun
    from deepeval_multirun.votes.scorer import metric_scorer
    from deepeval_multirun.votes.stored import load_cases

__all__ = [
    "BudgetExceededError",
    "Calibration",
    "CaseResult",
    "Comparison",
    "ConfidenceLevel",
    "ConfigError",
    "EvaluationError",
    "JudgeComparison",
    "JudgeUnavailableError",
    "MultiRunError",
    "MultiRunEvaluator",
    "MultiRunResult",
    "MultiRunWarning",
    "ResultsAnalyzer",
    "Verdict",
    "assert_eval",
    "calibrate",
    "check_regression",
    "compare_judges",
    "compare_results",
    "decide",
    "get_multirun_config",
    "load_cases",
    "load_labels",
    "load_results",
    "make_judge",
    "metric_scorer",
    "multirun",
    "multirun_assert_test",
    "record",
    "run_case",
    "run_case_budgeted",
    "run_suite",
    "run_suite_budgeted",
    "save_baseline",
    "save_results",
    "should_use_multirun_evaluation",
    "to_rows",
    "two_proportion_pvalue",
    "wilson_interval",
]

_HOMES = {
    "analysis": "ResultsAnalyzer",
    "analysis.calibration": "Calibration calibrate",
    "analysis.comparison": "Comparison compare_results",
    "analysis.judges": "JudgeComparison compare_judges",
    "analysis.rows": "to_rows",
    "errors": "BudgetExceededError ConfigError EvaluationError JudgeUnavailableError "
    "MultiRunError MultiRunWarning",
    "gate": "check_regression save_baseline",
    "rates.cases": "assert_eval run_case run_case_budgeted run_suite run_suite_budgeted",
    "rates.judge": "make_judge",
    "recording": "record",
    "results": "CaseResult ConfidenceLevel MultiRunResult Verdict decide",
    "stats.intervals": "two_proportion_pvalue wilson_interval",
    "storage.labels": "load_labels",
    "storage.results_file": "load_results save_results",
    "votes.assertion": "multirun_assert_test",
    "votes.config": "get_multirun_config should_use_multirun_evaluation",
    "votes.evaluator": "MultiRunEvaluator",
    "votes.metric": "multirun",
    "votes.scorer": "metric_scorer",
    "votes.stored": "load_cases",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
