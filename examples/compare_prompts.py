"""Measures an application under two prompts, and says whether the new prompt is better.

Run it with `python examples/compare_prompts.py`. The application and the judge are both simulated,
so this needs no key and costs nothing.
"""

import os
import random

os.environ.setdefault("DEEPEVAL_TELEMETRY_OPT_OUT", "1")

from deepeval.dataset import Golden
from deepeval.metrics import BaseMetric

from deepeval_multirun import MultiRunEvaluator, ResultsAnalyzer, compare_results

goldens = [
    Golden(input=f"How long do I have to return order {order}?", expected_output=f"{days} days")
    for order, days in enumerate([14, 30, 60] * 20)
]


_generators = {}


def generator_for(name):
    """Returns a generator for each name, so that the order of calls does not affect the result."""
    return _generators.setdefault(name, random.Random(name))


def simulated_app(prompt, error_rate):
    """Returns a simulated application, which makes fewer mistakes about the 30-day policy."""

    def app(golden):
        chance = error_rate / 4 if golden.expected_output == "30 days" else error_rate
        wrong = generator_for(prompt + golden.input).random() < chance
        return f"You have {'a few weeks' if wrong else golden.expected_output}."

    return app


class SimulatedCorrectness(BaseMetric):
    """Stands in for GEval, and like a real judge it sometimes misreads an answer."""

    threshold = 0.5
    __name__ = "Correctness (simulated)"

    def measure(self, test_case):
        right = test_case.expected_output in test_case.actual_output
        generator = generator_for(test_case.input + test_case.actual_output)
        noise = generator.triangular(0, 0.65, 0.1)
        self.score = 1 - noise if right else noise

    def is_successful(self):
        return self.score >= self.threshold


evaluator = MultiRunEvaluator(num_runs=3, rate_limit_delay=0, enable_logging=False)
metrics = [SimulatedCorrectness()]
old_app = simulated_app("Answer the customer.", error_rate=0.5)
new_app = simulated_app("Answer the customer. Quote the policy exactly.", error_rate=0.15)

print(f"Two simulated prompts and a simulated judge: {len(goldens)} goldens, 5 outputs each.")
before = evaluator.evaluate_app(old_app, goldens, metrics, samples=5)
after = evaluator.evaluate_app(new_app, goldens, metrics, samples=5)

comparison = compare_results(before, after)
low, high = comparison.interval
print(f"The new prompt is {comparison.verdict}.")
print(
    f"Its pass rate changed by {comparison.change:+.0%} (95% interval {low:+.0%} to {high:+.0%})."
)
print(f"It won {comparison.wins} cases, lost {comparison.losses} and tied {comparison.ties}.")

old_rate = ResultsAnalyzer.pass_hat_k(before, 3)
new_rate = ResultsAnalyzer.pass_hat_k(after, 3)
print(f"Three good answers in a row: {old_rate:.0%} of the time before, {new_rate:.0%} after.")

for shares in ResultsAnalyzer.split_noise(before).values():
    parts = ", ".join(f"{part} {share:.0%}" for part, share in shares.items())
    print(f"Where the old prompt's noise came from: {parts}.")
