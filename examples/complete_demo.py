"""Shows a judge's noise, and how votes steady it.

Run it with `python examples/complete_demo.py`. It needs no API key.
"""

from support_bot import GOOD, VAGUE, WRONG, correctness

from deepeval_multirun import MultiRunEvaluator, ResultsAnalyzer, multirun_assert_test

print("1. Judge the same answer in five runs, with one vote each. The verdict may change.")
for _ in range(5):
    once = MultiRunEvaluator(num_runs=1, pass_threshold=1).evaluate_test_case(GOOD, [correctness])
    score = once.metrics_breakdown["GEval"]["average_raw_score"]
    print(f"   score {score:.2f}: {'green' if once.final_pass else 'RED'}")

print("\n2. Let the judge vote. A case passes if three of its five votes do.")
results = MultiRunEvaluator().evaluate([GOOD, VAGUE, WRONG], [correctness])
for result in results:
    votes = result.metrics_breakdown["GEval"]
    print(
        f"   {result.test_case_id:13} {'passes' if result.final_pass else 'fails ':6} with "
        f"{votes['pass_count']} of {votes['total_runs']}, "
        f"{result.confidence_level.value} confidence"
    )

print("\n3. Cases with a close vote are listed for a person to review.")
for result in ResultsAnalyzer.get_low_confidence_cases(results):
    print(f"   {result.test_case_id}")

print("\n4. In a test, a failure explains itself.")
try:
    multirun_assert_test(WRONG, [correctness])
except AssertionError as failure:
    print(f"AssertionError: {failure}")
