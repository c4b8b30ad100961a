"""Takes five votes on one output. Run it with `python examples/basic_usage.py`."""

from support_bot import GOOD, correctness

from deepeval_multirun import multirun_assert_test

# This replaces deepeval.assert_test. It raises AssertionError unless three of five votes pass.
result = multirun_assert_test(GOOD, [correctness])

votes = result.metrics_breakdown["GEval"]
print(f"Passed {votes['pass_count']} of {votes['total_runs']} votes: {votes['scores']}")
print(f"Confidence: {result.confidence_level.value}")
