"""Reads the settings from the environment, as programs for the earlier deepeval-multirun do.

ENABLE_MULTIRUN=true MULTIRUN_NUM_RUNS=7 python examples/environment_config.py
"""

from support_bot import GOOD, correctness

from deepeval_multirun import MultiRunEvaluator, get_multirun_config, should_use_multirun_evaluation

config = get_multirun_config()
print(f"Settings in force: {config}")

if not should_use_multirun_evaluation():
    print("ENABLE_MULTIRUN is off, so the judge is asked once.")
    config.update(num_runs=1, pass_threshold=1, strategy="fixed")

result = MultiRunEvaluator(**config).evaluate_test_case(GOOD, [correctness])
votes = result.metrics_breakdown["GEval"]
print(f"Passed {votes['pass_count']} of {votes['total_runs']}")
