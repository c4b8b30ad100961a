"""Replies that DeepEval would count, though they say nothing."""

import itertools
import json

import deepeval
import pytest
from deepeval import metrics
from deepeval.test_case import ConversationalTestCase, ToolCall, Turn

from deepeval_multirun import MultiRunEvaluator
from tests.adapter.test_copies import EXPORTED, build
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, cases, geval, only
from tests.support.server import refusal

FOUND = ("statements", "truths", "claims", "opinions", "extracted_pii", "advices", "misuses")
FOUND += ("role_violations", "questions", "steps", "intentions", "plan")
RULING = [
    *("AnswerRelevancy", "ArgumentCorrectness", "Bias", "ContextualPrecision", "ContextualRecall"),
    *("ContextualRelevancy", "Faithfulness", "Hallucination", "Misuse", "NonAdvice", "PIILeakage"),
    *("PromptAlignment", "RoleViolation", "Summarization", "Toxicity", "TurnFaithfulness"),
    *("TurnContextualPrecision", "TurnContextualRecall", "TurnContextualRelevancy"),
]


class Texting(SimulatedJudge):
    """Takes no schema, and answers each step of each built-in metric with one JSON object."""

    def __init__(self, *changes, found=("One.", "Two.")):
        super().__init__()
        self.changes, self.found = itertools.cycle(changes or [{}]), list(found)

    def generate(self, prompt):
        self.calls += 1
        verdict = {"verdict": "yes", "reason": "r", "statement": "s"}
        reply = dict.fromkeys(FOUND, self.found) | {"reason": "r", "task": "t", "outcome": "o"}
        reply |= {"verdicts": [verdict] * 2, "verdict": "yes", "score": 1, "answers": ["yes"] * 2}
        return json.dumps(reply | next(self.changes))

    async def a_generate(self, prompt):
        return self.generate(prompt)


class Typed(Texting):
    def generate(self, prompt, schema=None):
        return schema.model_validate_json(super().generate(prompt))

    async def a_generate(self, prompt, schema=None):
        return self.generate(prompt, schema)


def judged(name, judge, **settings):
    metric = build(EXPORTED[name])
    metric.model, metric.async_mode = judge, True
    if getattr(metric, "assessment_questions", None):
        metric.assessment_questions = ["One?", "Two?"]
    evaluator = MultiRunEvaluator(1, **{"max_retries": 0, **settings})
    return evaluator.evaluate([case_for(metric)], [metric])[0]


def case_for(metric):
    facts, tools = ["A fact."], [ToolCall(name="search", input_parameters={"q": 1})]
    if isinstance(metric, metrics.BaseConversationalMetric):
        reply = Turn(role="assistant", content="Hi", retrieval_context=facts, tools_called=tools)
        turns = [Turn(role="user", content="Hello"), reply]
        return ConversationalTestCase(turns=turns, expected_outcome="Hi", chatbot_role="A clerk")
    fields = {"context": facts, "retrieval_context": facts, "expected_output": "Yes."}
    return case(**fields, tools_called=tools, expected_tools=tools)


@pytest.mark.parametrize("name", [f"{each}Metric" for each in RULING])
def test_no_verdict_on_any_claim_is_no_vote(name):
    assert judged(name, Typed()).error is None
    assert "none of the claims" in judged(name, Typed({"verdicts": []})).error
    assert "none of the claims" in judged(name, Texting({"verdicts": []})).error


@pytest.mark.skipif(deepeval.__version__ < "4", reason="DeepEval 3 drops no verdict")
@pytest.mark.parametrize("name", ["FaithfulnessMetric", "BiasMetric", "TurnRelevancyMetric"])
def test_nor_are_words_that_deepeval_would_drop(name):
    def saying(word):
        return judged(name, Texting({"verdict": word, "verdicts": [{"verdict": word}]}))

    assert saying("No, it is not.").error is None
    assert "UnusableReplyError" in saying("perhaps").error


def test_no_claims_at_all_and_no_faults_found_stay_as_they_are():
    assert judged("FaithfulnessMetric", Texting({"verdicts": []}, found=[])).final_pass
    assert judged("RoleAdherenceMetric", Texting({"verdicts": []})).final_pass
    metric = metrics.HallucinationMetric(model=Texting({"verdicts": []}))
    assert MultiRunEvaluator().evaluate([case(context=[])], [metric])[0].error is None


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("GEval", {"score": 20}),
        ("GEval", {"score": "20"}),
        ("GEval", {"score": -1}),
        ("ConversationalGEval", {"score": 85}),
        ("TaskCompletionMetric", {"verdict": 7}),
        ("ToolCorrectnessMetric", {"score": 9}),
        ("ToolUseMetric", {"score": 9}),
        ("GoalAccuracyMetric", {"score": 1.2}),
    ],
)
def test_a_score_off_the_scale_is_no_vote(name, reply):
    assert judged(name, Texting({"verdict": 1})).error is None
    assert "off the scale" in judged(name, Texting(reply)).error


def test_it_is_asked_again_and_never_cached():
    judge = Texting({"score": 20}, {"score": 2})
    for requests in (2, 0):
        votes = only(judged("GEval", judge, max_retries=1, cache="cache"))
        assert (votes["scores"], votes["requests"]) == ([0.2], requests)


def test_also_inside_a_metric_of_the_users_whose_own_scale_is_its_own():
    class Composite(SyncOnlyMetric):
        async def a_measure(self, test_case):
            self.score = 100 * await self._get_score[0].a_measure(test_case)
            self.success = True

    def run(score):
        metric = Composite([geval(Texting({"score": score}))])
        return MultiRunEvaluator(1, max_retries=0).evaluate([case()], [metric])[0]

    assert only(run(9))["scores"] == [90]
    assert "off the scale" in run("20").error


@pytest.mark.parametrize(
    "fault",
    [
        refusal(
            429, "rate_limit_exceeded", "Request too large for gpt-4.1 on tokens per min (TPM)"
        ),
        refusal(413, message="The request exceeds the maximum allowed number of bytes."),
        refusal(400, "invalid_image_url", "Error while downloading the image."),
    ],
)
def test_a_fault_that_is_about_one_input_costs_only_that_case(fault, server):
    server.fault = lambda number: fault if number <= 20 else None
    results = MultiRunEvaluator(max_concurrency=1).evaluate(cases(6), [geval()])
    assert [bool(result.error) for result in results] == [True] * 4 + [False] * 2
    assert server.requests == 30


def test_a_score_off_the_scale_of_an_inner_metric_that_measure_makes_is_no_vote():
    class MakesItsOwn(SyncOnlyMetric):
        def measure(self, test_case):
            self.inner = geval(SimulatedJudge(2.0))
            self.inner.measure(test_case, _show_indicator=False)
            self.score, self.success = 1.0, self.inner.success

    (result,) = MultiRunEvaluator(1, max_retries=0).evaluate([case()], [MakesItsOwn(None)])
    assert "off the scale" in result.error
