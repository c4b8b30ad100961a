"""A simulated application and judge, behind `evaluate_app` and `check_regression`."""

import io
import itertools
import random
from contextlib import redirect_stderr
from pathlib import Path

from deepeval.dataset import Golden
from deepeval.metrics import BaseMetric
from deepeval.test_case import LLMTestCase

from deepeval_multirun import MultiRunEvaluator, check_regression, save_baseline

RNG = random.Random()


class Judged(BaseMetric):
    """Casts the wrong vote with the chance `wrong`."""

    def __init__(self, wrong):
        self.wrong, self.threshold = wrong, 0.5

    def measure(self, test_case):
        raise NotImplementedError

    async def a_measure(self, test_case):
        self.success = test_case.actual_output.startswith("good") != (RNG.random() < self.wrong)
        self.score = float(self.success)

    def is_successful(self):
        return self.success


def run(rates, wrong, texts=None, wordings=None, metric=None, **options):
    """The results, and the outputs that they took. Each case has `texts` good and bad answers.

    `wordings` has what to add to each case's answer.
    """
    calls = itertools.count()

    async def application(golden):
        word = "good" if RNG.random() < rates[golden.name] else "bad"
        next(calls)
        wording = wordings[golden.name] if wordings else ""
        answer = f"{word} {RNG.randrange(texts or 2**60)} {wording}"
        return LLMTestCase(input=golden.input, actual_output=answer)

    goldens = [Golden(input=name, name=name) for name in rates]
    evaluator = MultiRunEvaluator(max_concurrency=1)  # So that a seed fixes every draw.
    results = evaluator.evaluate_app(application, goldens, [metric or Judged(wrong)], **options)
    return results, next(calls)


def gated(rates, wrong, texts=None, **options):
    results, outputs = run(rates, wrong, texts, baseline="base.json", **options)
    return results, outputs, check_regression(results, "base.json")


def saved(rates, wrong, texts=None, **options):
    Path("base.json").unlink(missing_ok=True)
    with redirect_stderr(io.StringIO()):
        save_baseline(run(rates, wrong, texts, **options)[0], "base.json")


def votes_a_case(results):
    outputs = (output for result in results for output in result.record.samples)
    return sum(series.n for output in outputs for series in output.series) / len(results)
