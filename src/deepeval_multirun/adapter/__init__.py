"""The adapter holds all the code that knows DeepEval. No other package imports DeepEval.

This module exports the DeepEval types that the rest of the library needs.
"""

# Importing DeepEval loads the project's .env file, which must happen before any setting is read.
from deepeval.dataset import ConversationalGolden, EvaluationDataset, Golden
from deepeval.errors import MissingTestCaseParamsError
from deepeval.metrics import BaseConversationalMetric, BaseMetric
from deepeval.test_case import ConversationalTestCase, LLMTestCase

__all__ = [
    "AnyGolden",
    "BaseConversationalMetric",
    "BaseMetric",
    "Case",
    "EvaluationDataset",
    "Metric",
    "MissingTestCaseParamsError",
    "VotingWrapperBase",
    "is_deepevals",
]

Metric = BaseMetric | BaseConversationalMetric
Case = LLMTestCase | ConversationalTestCase
AnyGolden = Golden | ConversationalGolden


class VotingWrapperBase:
    """The base class of the metrics that `multirun(...)` returns, by which the adapter knows them.

    Such a metric keeps the user's metric in its `metric` attribute. It casts its own votes, with
    its own settings and judges.
    """


def is_deepevals(class_or_function: object) -> bool:
    """Returns whether a class or a function is defined in DeepEval."""
    return str(getattr(class_or_function, "__module__", "")).startswith("deepeval.")
