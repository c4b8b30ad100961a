"""Checks the cases and goldens that a user gives, and what an application returns for a golden.

Each check raises ConfigError, with a message that says what to give instead. Wherever a function
takes `metrics`, they are keyed by their names.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from deepeval.dataset import Golden
from deepeval.test_case import LLMTestCase

from deepeval_multirun.adapter import (
    AnyGolden,
    BaseConversationalMetric,
    BaseMetric,
    Case,
    EvaluationDataset,
    Metric,
)
from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.errors import ConfigError

__tracebackhide__ = True


def is_conversation(case: Case | AnyGolden) -> bool:
    return not isinstance(case, LLMTestCase | Golden)


def can_judge(metric: Metric, case: Case | AnyGolden) -> bool:
    """Returns whether a metric can judge this kind of case: a single turn or a conversation.

    A metric with both base classes, such as AgentJudge, can judge both kinds.
    """
    return isinstance(metric, BaseConversationalMetric if is_conversation(case) else BaseMetric)


def checked_case(case: object, metrics: Mapping[str, Metric]) -> Case:
    """Returns the argument if it is a test case that all the metrics can judge."""
    if not isinstance(case, Case):
        raise UserValue("test_case", case).refused(
            "give an LLMTestCase or a ConversationalTestCase"
        )
    _check_metrics_fit(case, metrics)
    return case


def checked_cases(cases: object, metrics: Mapping[str, Metric]) -> list[Case]:
    """Returns the test cases of a list or a dataset, if all the metrics can judge each one."""
    if isinstance(cases, EvaluationDataset):
        if cases.goldens and not cases.test_cases:
            raise ConfigError(
                "The dataset has goldens but no test cases. Give it to evaluate_app, or run your "
                "application on each golden and add the result with dataset.add_test_case(...)."
            )
        cases = cases.test_cases
    return [checked_case(case, metrics) for case in _checked_list("test_cases", cases)]


def checked_goldens(goldens: object, metrics: Mapping[str, Metric]) -> list[AnyGolden]:
    """Returns the goldens of a list or a dataset, if all the metrics can judge their outputs."""
    if isinstance(goldens, EvaluationDataset):
        if goldens.test_cases and not goldens.goldens:
            raise ConfigError("The dataset has test cases but no goldens. Give it to evaluate.")
        goldens = goldens.goldens
    golden_list = _checked_list("goldens", goldens)
    for golden in golden_list:
        if not isinstance(golden, AnyGolden):
            raise UserValue("golden", golden).refused("give a Golden or a ConversationalGolden")
        _check_metrics_fit(golden, metrics)
    return golden_list


def case_from_output(golden: AnyGolden, output: object) -> Case:
    """Returns the test case for what an application returned when it was given the golden.

    Text is joined with the golden's fields. A whole test case only gains the golden's expectations,
    if it has none of its own.
    """
    if isinstance(output, Case):
        expectations = getattr(golden, "expectations", None)
        if expectations and not output.expectations:
            return output.model_copy(update={"expectations": expectations})
        return output
    if isinstance(output, str) and isinstance(golden, Golden):
        fields = {
            name: value
            for name, value in golden
            if value is not None and name in LLMTestCase.model_fields
        }
        fields["additional_metadata"] = golden.additional_metadata
        fields["actual_output"] = output
        return LLMTestCase(**fields)
    if isinstance(golden, Golden):
        wanted = "the output as text, or an LLMTestCase"
    else:
        wanted = "a ConversationalTestCase"
    raise ConfigError(
        f"The app returned {repr(output)[:80]} ({type(output).__name__}). Return {wanted}."
    )


def _checked_list(argument_name: str, value: object) -> list[Any]:
    # A single case or golden is iterable too, over its fields.
    if isinstance(value, Case | AnyGolden | str) or not isinstance(value, Iterable):
        raise UserValue(argument_name, type(value)).refused("give a list or an EvaluationDataset")
    return list(value)


def _check_metrics_fit(case: Case | AnyGolden, metrics: Mapping[str, Metric]) -> None:
    for name, metric in metrics.items():
        if not can_judge(metric, case):
            is_conversational = isinstance(metric, BaseConversationalMetric)
            needed = "a ConversationalTestCase" if is_conversational else "an LLMTestCase"
            raise ConfigError(f"The metric {name} needs {needed}, not {type(case).__name__}.")
