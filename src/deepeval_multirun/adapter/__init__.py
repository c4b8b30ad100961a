"""All that knows DeepEval's insides. No other package imports it."""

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
    "Wrapper",
    "is_deepevals",
]

Metric = BaseMetric | BaseConversationalMetric
Case = LLMTestCase | ConversationalTestCase
AnyGolden = Golden | ConversationalGolden


class Wrapper:
    """Marks a metric of ours, which looks after its own judge."""


def is_deepevals(thing: object) -> bool:
    """Whether a class or a function is DeepEval's own, and not a user's."""
    return str(getattr(thing, "__module__", "")).startswith("deepeval.")
