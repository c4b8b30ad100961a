"""The whole story, with no key needed: `python examples/complete_demo.py`."""

from support_bot import GOOD, VAGUE, WRONG, correctness

from deepeval_multirun import MultiRunEvaluator, ResultsAnalyzer, multirun_assert_test

print("1. Ask the judge once, five times over. The answer never changes; the verdict may.")
for _ in range(5):
    once = MultiRunEvaluator(num_runs=1, pass_threshold=1).evaluate_test_case(GOOD, [correctness])
    score = once.metrics_breakdown["GEval"]["average_raw_score"]
    print(f"   score {score:.2f}: {'green' if once.final_pass else 'RED'}")

print("\n2. Let it vote. Three passes of five carry a case.")
results = MultiRunEvaluator().evaluate([GOOD, VAGUE, WRONG], [correctness])
for result in results:
    votes = result.metrics_breakdown["GEval"]
    print(
        f"   {result.test_case_id:13} {'passes' if result.final_pass else 'fails ':6} with "
        f"{votes['pass_count']} of {votes['total_runs']}, "
        f"{result.confidence_level.value} confidence"
    )

print("\n3. A split vote is one for a person to look at.")
for result in ResultsAnalyzer.get_low_confidence_cases(results):
    print(f"   {result.test_case_id}")

print("\n4. In a test, a failure explains itself.")
try:
    multirun_assert_test(WRONG, [correctness])
except AssertionError as failure:
    print(f"AssertionError: {failure}")
