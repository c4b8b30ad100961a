"""The adapter holds all the code that knows DeepEval. No other package imports DeepEval.

This module exports the DeepEval types that the rest of the library needs. The others are:

Metrics and cases
    metrics             inspects a user's metric, and makes a copy of it for each vote
    copies              deep-copies a metric around what cannot be copied, such as clients
    generated_options   tells the steps that an earlier `measure` generated from the user's own
    cases, case_checks  fingerprint a test case, and refuse what is not one
    case_codec          writes a test case as JSON, and reads it back
    frozen_description  makes the text behind stored fingerprints, which must never change

Running one vote
    measure             calls the copy of the metric, and reads its result
    judges, stand_in    describe a judge, and put a stand-in in its place
    judge_state         copies a judge's attributes, and sees which of them have changed
    requests            answers the stand-in's calls, from the cache or from the judge
    providers/          turns off the SDKs' own retries, and observes their requests
    reply_validator     finds replies that make no sense
    bill, prices        work out what the requests cost

The cache
    vote_cache          reads and writes one vote's replies
    reply_codec         writes a reply as JSON, and reads it back
    judge_key           makes the key of a judge
    cache_description   makes the text behind a key, with cache_values, cache_code and cache_files
    user_code           inspects the user's functions and classes without running them

DeepEval's own runners
    runner              hooks into `assert_test` and `evaluate`
    runner_cache        keeps votes in the cache of `deepeval test run -c`
    failed_checks       counts what DeepEval's `assert_test` failed
    internals           lists every undocumented name of DeepEval's that we rely on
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
