"""Checks whether a cheaper judge is as good, by letting it score stored outputs.

Run it with `python examples/change_the_judge.py`. It writes results.jsonl, again.jsonl and
labels.csv in the current folder. To get the HTML report, then run:

    deepeval-multirun compare-judges results.jsonl again.jsonl --labels labels.csv -o judges.html

The judges and the labels are simulated, so this needs no key and costs nothing.
"""

import os
from pathlib import Path

os.environ.setdefault("DEEPEVAL_TELEMETRY_OPT_OUT", "1")

from deepeval import test_case
from deepeval.metrics import GEval
from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun import MultiRunEvaluator, compare_judges, load_cases

# DeepEval 3 calls this class LLMTestCaseParams.
Params = getattr(test_case, "SingleTurnParams", None) or test_case.LLMTestCaseParams

RIGHT, VAGUE, WRONG = "You have 30 days.", "You have a few weeks.", "All sales are final."
ANSWERS = {f"order {n}": answer for n, answer in enumerate([RIGHT, RIGHT, VAGUE, WRONG] * 10)}


class SimulatedJudge(DeepEvalBaseLLM):
    """Fails a wrong output. The small judge passes a vague one, unless its criteria forbid that."""

    def load_model(self):
        return self

    def get_model_name(self):
        return self.name

    def generate(self, prompt, schema):
        is_careful = "large" in self.name or "exact number" in prompt
        if WRONG in prompt or (VAGUE in prompt and is_careful):
            return schema(score=2, reason="Simulated: it does not give the 30 days.")
        return schema(score=8, reason="Simulated: it allows the return.")

    async def a_generate(self, prompt, schema):
        return self.generate(prompt, schema)


def correctness(judge, *more_steps):
    return GEval(
        name="Correctness",
        evaluation_steps=["Check that the output states the expected policy.", *more_steps],
        evaluation_params=[Params.ACTUAL_OUTPUT, Params.EXPECTED_OUTPUT],
        model=SimulatedJudge(f"{judge} simulated judge"),
    )


for name in ("results.jsonl", "again.jsonl", "labels.csv"):
    if Path(name).exists():
        raise SystemExit(f"This would overwrite {name}. Run it in an empty folder.")

# This makes what a real project already has: a run by the present judge, and labels for it.
evaluator = MultiRunEvaluator(rate_limit_delay=0, enable_logging=False)
judged = [
    test_case.LLMTestCase(
        name=order,
        input=f"How long do I have to return {order}?",
        actual_output=answer,
        expected_output="Returns are accepted for 30 days.",
    )
    for order, answer in ANSWERS.items()
]
evaluator.evaluate(judged, [correctness("large")], results_path="results.jsonl")
rows = [f"{order},{'pass' if answer == RIGHT else 'fail'}" for order, answer in ANSWERS.items()]
Path("labels.csv").write_text("\n".join(["id,label", *rows, ""]), encoding="utf-8")

print(f"Two simulated judges, on {len(judged)} stored outputs with simulated labels.")
cases = load_cases("results.jsonl", labels="labels.csv")

again = evaluator.evaluate(cases, [correctness("small")], results_path="again.jsonl")
comparison = compare_judges("results.jsonl", again, labels="labels.csv")
print(f"The small judge is {comparison.verdict}: {len(comparison.now_pass)} outputs now pass.")

reworded = correctness("small", "Fail an output that lacks the exact number of days.")
comparison = compare_judges("results.jsonl", evaluator.evaluate(cases, [reworded]), "labels.csv")
print(f"With reworded criteria, it agrees with the large one on {comparison.agreement:.0%}.")
