"""Judges a batch of cases with adaptive votes, a rate limit, a budget and logging.

Run it with `python examples/advanced_usage.py`.
"""

import logging

from support_bot import GOOD, VAGUE, WRONG, correctness, relevancy

from deepeval_multirun import MultiRunEvaluator, ResultsAnalyzer

logging.basicConfig(format="%(message)s")
logging.getLogger("deepeval_multirun").setLevel(logging.INFO)

evaluator = MultiRunEvaluator(strategy="adaptive", max_runs=9, max_rpm=3000, max_requests=200)
results = evaluator.evaluate([GOOD, VAGUE, WRONG], [correctness, relevancy])

overall = ResultsAnalyzer.calculate_overall_stats(results)
print(f"\nPass rate {overall['overall_pass_rate']:.0%}, {overall['total_requests']} judge requests")
for metric, stats in ResultsAnalyzer.get_metric_stats(results).items():
    print(f"{metric}: mean score {stats['average_raw_score']:.2f}, {stats['split_votes']} split")
for result in ResultsAnalyzer.get_low_confidence_cases(results):
    print(f"To review: {result.test_case_id}")
