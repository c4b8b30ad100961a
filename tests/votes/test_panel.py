import json
import logging

import pytest
from deepeval import models
from deepeval import test_case as test_cases
from deepeval.metrics import (
    AnswerRelevancyMetric,
    ConversationalGEval,
    DAGMetric,
    ExactMatchMetric,
    GEval,
)
from deepeval.metrics.dag import BinaryJudgementNode, DeepAcyclicGraph, VerdictNode
from deepeval.test_case import ConversationalTestCase, Turn
from openai import OpenAI

from deepeval_multirun import (
    ConfigError,
    JudgeUnavailableError,
    MultiRunEvaluator,
    multirun,
    multirun_assert_test,
)
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.adapter.stand_in import StandIn
from deepeval_multirun.votes.prepared import PreparedMetric
from tests.adapter.test_copies import EXPORTED, build, walk
from tests.support.judges import (
    NamedJudge,
    Params,
    SimulatedJudge,
    SyncOnlyMetric,
    case,
    cases,
    geval,
    only,
    openai_model,
)
from tests.support.server import REQUEST_COST, refusal


def panel(*scores):
    return [NamedJudge(name, score) for name, score in zip("abcde", scores, strict=False)]


def vote(metric, judges, test_case=None, **settings):
    evaluator = MultiRunEvaluator(judges=judges, **settings)
    return only(evaluator.evaluate_test_case(test_case or case(), [metric]))


def test_two_to_one_passes_with_low_confidence_and_votes_go_in_turn():
    own = SimulatedJudge()
    votes = vote(geval(own), panel(0.9, 0.2, 0.8))
    assert (votes["final_pass"], votes["confidence_level"], own.calls) == (True, "low", 0)
    assert (votes["judges"], votes["scores"]) == (list("abc"), [0.9, 0.2, 0.8])
    assert vote(geval(own), panel(1, 1, 1), num_runs=6)["judges"] == list("abcabc")
    assert vote(geval(own), panel(1, 1, 1), strategy="early")["judges"] == list("ab")
    assert vote(geval(own), panel(1) + panel(0))["judges"] == ["a", "a #2"]


def test_a_failure_shows_who_said_what():
    with pytest.raises(AssertionError) as failed:
        multirun_assert_test(case(), [geval(SimulatedJudge())], judges=panel(0.9, 0.2, 0.1))
    assert "a passed it (0.9): simulated reason for 0.9" in str(failed.value)
    assert "c failed it (0.1): simulated reason for 0.1" in str(failed.value)


@pytest.mark.parametrize("name", sorted(EXPORTED))
def test_every_built_in_metric_gets_each_judge_in_every_place(name, server):
    original, evaluator = build(EXPORTED[name]), MultiRunEvaluator(judges=panel(1, 1))
    if "JevEval" in name:
        with pytest.raises(ConfigError, match="cannot be replaced"):
            PreparedMetric(original, evaluator._voting, Calling.ASYNC)
        return
    prepared = PreparedMetric(original, evaluator._voting, Calling.ASYNC)
    copy = prepared.copy(lambda model: StandIn(prepared.members[-1].judges[id(model)], None).model)
    held = {v.get_model_name() for _, v in walk(copy) if isinstance(v, models.DeepEvalBaseLLM)}
    assert held == ({"b"} if prepared.judges else set())


class TextJudge(NamedJudge):
    def generate(self, prompt):
        return json.dumps(
            {"score": 7, "reason": "r", "statements": ["s"], "verdicts": [{"verdict": "yes"}]}
        )

    async def a_generate(self, prompt):
        return self.generate(prompt)


@pytest.mark.parametrize("own", ["gpt-4.1", SimulatedJudge()], ids=["native", "custom"])
@pytest.mark.parametrize("make", [geval, lambda model: AnswerRelevancyMetric(model=model)])
def test_deepevals_models_and_the_users_own_mix_and_each_has_its_cost(make, own, server):
    claude = models.AnthropicModel(model="claude-sonnet-4-5", api_key="simulated-0123456789")
    evaluator = MultiRunEvaluator(judges=["gpt-4.1", claude, TextJudge("mine")])
    gpt, anthropic, mine = evaluator.evaluate_test_case(case(), [make(own)]).record.series[0].trials
    assert gpt.cost == pytest.approx(gpt.requests * REQUEST_COST)
    assert anthropic.cost == pytest.approx(anthropic.requests * (100 * 3e-6 + 20 * 15e-6))
    assert (mine.cost, mine.passed, mine.judge) == (None, True, "mine")


@pytest.mark.parametrize("native", [True, False])
def test_a_custom_metric_gets_replies_in_the_shape_that_its_own_judge_gave(native, server):
    class Custom(SyncOnlyMetric):
        def measure(self, test_case):
            reply = self._get_score.generate("Evaluation Steps:")
            text, _cost = reply if native else (reply, None)
            self.score, self.success = json.loads(text)["score"], True

    metric = Custom(openai_model() if native else TextJudge("own"))
    votes = vote(metric, ["gpt-4.1", TextJudge("mine")])
    assert (votes["scores"], votes["cost"]) == ([9, 7], pytest.approx(REQUEST_COST))


def test_a_dag_a_composite_and_a_conversation():
    class Composite(SyncOnlyMetric):
        async def a_measure(self, test_case):
            self.score, self.success = await self._get_score[0].a_measure(test_case), True

    own, judges = SimulatedJudge(), panel(0.9, 0.6, 0.1)
    leaves = [VerdictNode(verdict=True, child=geval(own)), VerdictNode(verdict=False, score=0)]
    root = BinaryJudgementNode("Is it right?", leaves, evaluation_params=[Params.ACTUAL_OUTPUT])
    dag = DAGMetric("Tree", DeepAcyclicGraph([root]), model=own, include_reason=False)
    params = getattr(test_cases, "MultiTurnParams", None) or test_cases.TurnParams
    polite = ConversationalGEval(
        name="Polite", evaluation_steps=["Look."], evaluation_params=[params.CONTENT], model=own
    )
    conversation = ConversationalTestCase(turns=[Turn(role="user", content="Hello")])
    assert vote(dag, judges)["scores"] == [0.9, 0.6, 0]
    assert vote(Composite([geval(own)]), judges)["scores"] == [0.9, 0.6, 0.1]
    assert vote(polite, judges, conversation)["scores"] == [0.9, 0.6, 0.1]
    assert own.calls == 0


@pytest.mark.parametrize("metric", [ExactMatchMetric(), SyncOnlyMetric(bool)])
def test_a_metric_with_no_judge_votes_as_usual(metric):
    votes = vote(metric, panel(0, 0, 0), case(expected_output="An answer."))
    assert (votes["pass_count"], votes["judges"]) == (3, [None] * 3)


def test_the_cache_keeps_each_judges_votes_when_the_panel_changes():
    a, b, c = panel(0.9, 0.2, 0.8)
    vote(geval(a), [a, b], cache="cache")
    assert vote(geval(a), [c, b, a], cache="cache")["scores"] == [0.8, 0.2, 0.9]
    assert (a.calls, b.calls, c.calls) == (1, 1, 1)


@pytest.mark.parametrize("fault", [refusal(401), refusal(503)], ids=["key", "down"])
def test_one_judges_trouble_is_its_own(fault, server):
    server.fault = lambda number: fault
    judges = [NamedJudge("a"), "gpt-4.1", NamedJudge("c", *[1] * 59, 0)]
    *settled, split = MultiRunEvaluator(judges=judges, max_concurrency=1).evaluate(
        cases(60), [geval(SimulatedJudge())]
    )
    assert all(result.final_pass and len(only(result)["errors"]) == 1 for result in settled)
    assert "could have changed it" in split.error
    assert server.requests < 30


def test_a_panel_with_too_few_judges_left_ends_the_batch(server):
    server.fault = lambda number: refusal(401)
    with pytest.raises(JudgeUnavailableError, match="AuthenticationError"):
        MultiRunEvaluator(judges=["gpt-4.1", "gpt-4o", NamedJudge("c")]).evaluate(
            cases(50), [geval()]
        )


def test_one_judges_retry_after_does_not_pause_the_others(server):
    server.fault = lambda number: refusal(429, Retry_After="2") if number <= 4 else None
    other = NamedJudge("other", seconds=0.1)
    MultiRunEvaluator(judges=["gpt-4.1", other], max_concurrency=4).evaluate(cases(4), [geval()])
    assert max(other.starts) < server.arrivals[4]


def test_from_the_environment_under_multirun(suite, server, monkeypatch):
    monkeypatch.setenv("MULTIRUN_JUDGES", " gpt-4.1, gpt-4o ,gpt-4o-mini,")
    suite.makepyfile("""
        from deepeval import assert_test
        from tests.support.judges import case, geval

        def test_it():
            assert_test(case(), [geval()])
    """)
    suite.runpytest("--multirun").stdout.fnmatch_lines(["*Panel of 3 judges*", "*gpt-4o-mini*"])
    assert server.requests == 3


def test_the_log_says_when_repeating_bought_nothing(caplog):
    caplog.set_level(logging.INFO, "deepeval_multirun")
    for judge in (SimulatedJudge(0.9, 0.8), SimulatedJudge()):
        MultiRunEvaluator().evaluate(cases(6), [geval(judge)])
    assert sum("bought nothing" in message for message in caplog.messages) == 1


def test_so_does_the_log_of_a_pytest_run(suite):
    suite.makepyfile("""
        import pytest
        from deepeval_multirun import multirun_assert_test
        from tests.support.judges import SimulatedJudge, cases, geval

        @pytest.mark.parametrize("case", cases(6))
        def test_it(case):
            multirun_assert_test(case, [geval(SimulatedJudge())])
    """)
    suite.runpytest("--log-file=run.log", "--log-file-level=INFO").assert_outcomes(passed=6)
    assert (suite.path / "run.log").read_text("utf-8").count("bought nothing") == 1


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"judges": []}, "from 1 to"),
        ({"judges": [NamedJudge]}, "DeepEvalBaseLLM instance"),
        ({"judges": [None, 5]}, "DeepEvalBaseLLM instance"),
        ({"judges": NamedJudge("a")}, "give a list"),
        ({"judges": ["gpt-4.1"]}, "OPENAI_API_KEY"),
        ({"judges": panel(1, 1, 1), "num_runs": 5}, "multiple of 3"),
        ({"judges": panel(1, 1, 1), "strategy": "adaptive"}, "assumes one judge"),
    ],
)
def test_bad_settings(settings, fix):
    with pytest.raises(ConfigError, match=fix):
        MultiRunEvaluator(**settings)


def test_a_judge_that_cannot_be_replaced_is_refused_before_any_request():
    judge, client = SimulatedJudge(), OpenAI(api_key="unused", base_url="http://127.0.0.1:1")

    class Building(SyncOnlyMetric):
        def measure(self, test_case):
            return GEval(name="Inner").measure(test_case)

    by_name = SyncOnlyMetric(bool)
    by_name.model = "gpt-4.1"
    for metric in (
        by_name,
        Building(None),
        SyncOnlyMetric(client),
        SyncOnlyMetric(judge.generate),
        SyncOnlyMetric(lambda _: judge.generate("?")),
        SyncOnlyMetric(multirun(geval(judge))),
    ):
        with pytest.raises(ConfigError, match="cannot be replaced"):
            MultiRunEvaluator(judges=panel(1, 1, 1)).evaluate(cases(2), [geval(judge), metric])
    assert judge.calls == 0
