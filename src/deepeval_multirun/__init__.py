"""Trustworthy LLM tests: judge votes, reruns, pass-rate verdicts and a regression gate.

Each public name is imported on first use. pytest imports this package in every project where it is
installed, and must not be slowed down by DeepEval and the rest.

The next line tells pytest not to rewrite this module's assertions, and so not to warn if the
package was imported before pytest started.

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

# The module, within this package, that defines each public name.
_DEFINING_MODULES = {
    "BudgetExceededError": "errors",
    "Calibration": "analysis.calibration",
    "CaseResult": "results",
    "Comparison": "analysis.comparison",
    "ConfidenceLevel": "results",
    "ConfigError": "errors",
    "EvaluationError": "errors",
    "JudgeComparison": "analysis.judges",
    "JudgeUnavailableError": "errors",
    "MultiRunError": "errors",
    "MultiRunEvaluator": "votes.evaluator",
    "MultiRunResult": "results",
    "MultiRunWarning": "errors",
    "ResultsAnalyzer": "analysis",
    "Verdict": "results",
    "assert_eval": "rates.cases",
    "calibrate": "analysis.calibration",
    "check_regression": "gate",
    "compare_judges": "analysis.judges",
    "compare_results": "analysis.comparison",
    "decide": "results",
    "get_multirun_config": "votes.config",
    "load_cases": "votes.stored",
    "load_labels": "storage.labels",
    "load_results": "storage.results_file",
    "make_judge": "rates.judge",
    "metric_scorer": "votes.scorer",
    "multirun": "votes.metric",
    "multirun_assert_test": "votes.assertion",
    "record": "recording",
    "run_case": "rates.cases",
    "run_case_budgeted": "rates.cases",
    "run_suite": "rates.cases",
    "run_suite_budgeted": "rates.cases",
    "save_baseline": "gate",
    "save_results": "storage.results_file",
    "should_use_multirun_evaluation": "votes.config",
    "to_rows": "analysis.rows",
    "two_proportion_pvalue": "stats.intervals",
    "wilson_interval": "stats.intervals",
}

# Type checkers must not see `__getattr__`, or they would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _DEFINING_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(f"{__name__}.{_DEFINING_MODULES[name]}")
        return getattr(module, name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
