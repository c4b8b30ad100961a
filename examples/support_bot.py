"""Provides the cases and metrics that the other examples share, for a shop's support bot.

The judge is OpenAI's when OPENAI_API_KEY is set. Otherwise it is simulated, and says so.
"""

import itertools
import os

os.environ.setdefault("DEEPEVAL_TELEMETRY_OPT_OUT", "1")

from deepeval import test_case
from deepeval.metrics import AnswerRelevancyMetric, GEval
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import LLMTestCase

# DeepEval 3 calls this class LLMTestCaseParams.
Params = getattr(test_case, "SingleTurnParams", None) or test_case.LLMTestCaseParams


def _case(name, answer):
    return LLMTestCase(
        name=name,
        input="Can I return these shoes?",
        actual_output=answer,
        expected_output="Yes, within 30 days, for a full refund.",
    )


GOOD = _case("good answer", "Yes. Send them back within 30 days and we refund you in full.")
VAGUE = _case("vague answer", "Sure, you have a few weeks to send them back.")
WRONG = _case("wrong answer", "Yes, within 30 days, for store credit.")


class SimulatedJudge(DeepEvalBaseLLM):
    """Gives each answer scripted scores out of 10, which vary as a real judge's do."""

    def load_model(self):
        self.scripts = {
            GOOD.actual_output: itertools.cycle([9, 9, 4, 9, 10]),
            VAGUE.actual_output: itertools.cycle([6, 4, 7, 4, 6]),
            WRONG.actual_output: itertools.cycle([3, 6, 2, 7, 3]),
            "I am not sure": itertools.cycle([1, 2]),
            "sales are final": itertools.cycle([0, 1]),
        }
        return self

    def get_model_name(self):
        return "simulated judge"

    def next_score(self, prompt):
        for text, scores in self.scripts.items():
            if text in prompt:
                return next(scores)
        return 9

    def generate(self, prompt, schema):
        score = self.next_score(prompt)
        reason = "it allows the return." if score >= 5 else "it does not match the refund policy."
        return schema(
            score=score,
            reason=f"Simulated: {reason}",
            statements=["The shoes can be returned."],
            verdicts=[{"verdict": "yes"}],
        )

    async def a_generate(self, prompt, schema):
        return self.generate(prompt, schema)


if os.environ.get("OPENAI_API_KEY"):
    JUDGE = "gpt-4.1-mini"
    print(f"Judge: {JUDGE}. These calls cost money.\n")
else:
    JUDGE = SimulatedJudge()
    os.environ.setdefault("MULTIRUN_RATE_LIMIT_DELAY", "0")
    print("Judge: simulated, with scripted scores. Set OPENAI_API_KEY for a real one.\n")

correctness = GEval(
    name="Correctness",
    # With steps given, a vote is one request instead of two.
    evaluation_steps=["Check that the output states the same policy as the expected output."],
    evaluation_params=[Params.ACTUAL_OUTPUT, Params.EXPECTED_OUTPUT],
    model=JUDGE,
)
relevancy = AnswerRelevancyMetric(model=JUDGE)
