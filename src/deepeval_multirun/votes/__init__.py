"""The DeepEval side: the only package that imports it, and only when one of its names is used."""

# Importing DeepEval loads the project's .env file, which must happen before any setting is read.
from deepeval.metrics import BaseConversationalMetric, BaseMetric
from deepeval.test_case import ConversationalTestCase, LLMTestCase

Metric = BaseMetric | BaseConversationalMetric
Case = LLMTestCase | ConversationalTestCase


def is_deepevals(thing: object) -> bool:
    """Whether a class or a function is DeepEval's own, and not a user's."""
    return str(getattr(thing, "__module__", "")).startswith("deepeval.")
