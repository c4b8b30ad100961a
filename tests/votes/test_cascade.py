import pytest

from deepeval_multirun import (
    BudgetExceededError,
    ConfigError,
    JudgeUnavailableError,
    MultiRunEvaluator,
    get_multirun_config,
    load_results,
    multirun_assert_test,
)
from deepeval_multirun.errors import UnfinishedRunWarning
from tests.support.judges import (
    NamedJudge,
    SimulatedJudge,
    SyncOnlyMetric,
    case,
    cases,
    geval,
    only,
)
from tests.support.server import refusal
from tests.votes.test_false_greens import Grader
from tests.votes.test_panel import panel

DOWN = ConnectionError("refused")


def vote(*scores, metric=None, **settings):
    evaluator = MultiRunEvaluator(
        judges=panel(*scores), strategy="cascade", max_retries=0, **settings
    )
    (result,) = evaluator.evaluate([case()], [metric or geval(SimulatedJudge())])
    return result


@pytest.mark.parametrize(
    ("scores", "passed", "asked", "confidence"),
    [
        ((0.9, 0, 0), True, "a", "high"),
        ((0.3, 1, 1), False, "a", "high"),
        ((0.65, 0.6, 0.7), True, "abc", "high"),
        ((0.6, 0.6, 0.1), False, "abc", "low"),
        ((0.4, 0.4, 0.9), True, "abc", "low"),
        ((0.6, 0.2, 0.7), True, "abc", "low"),
        ((DOWN, 0.9, 0), True, "b", "high"),
        ((DOWN, 0.6, 0.1), False, "bc", "low"),
    ],
)
def test_the_first_decides_if_it_is_clear_and_else_the_mean(scores, passed, asked, confidence):
    votes = only(vote(*scores))
    said = votes["final_pass"], "".join(votes["judges"]), votes["confidence_level"]
    assert said == (passed, asked, confidence)


def test_one_score_near_the_threshold_is_no_verdict():
    assert "No verdict" in vote(0.6, DOWN, DOWN).error


def test_a_margin_as_wide_as_the_scale_asks_everyone(monkeypatch):
    assert len(only(vote(1, 1, 1, margin=1))["scores"]) == 3
    monkeypatch.setenv("MULTIRUN_MARGIN", " 0 ")
    assert len(only(vote(0.6, 1, 1))["scores"]) == 1


class LowerIsBetter(SyncOnlyMetric):
    def measure(self, test_case):
        self.score = self._get_score(test_case)
        self.success = self.score <= self.threshold


@pytest.mark.parametrize(
    ("scores", "passed"), [((0.1, 1, 1), True), ((0.4, 0.4, 0.9), False), ((0.6, 0.6, 0.1), True)]
)
def test_where_lower_is_better(scores, passed):
    assert vote(*scores, metric=LowerIsBetter(Grader(SimulatedJudge()))).final_pass is passed


def test_with_the_cache_a_wider_margin_pays_only_for_the_others():
    assert only(vote(0.8, 0.2, 0.1, cache="cache"))["requests"] == 1
    wider = only(vote(0.8, 0.2, 0.1, cache="cache", margin=0.4))
    assert (wider["requests"], wider["cached"], wider["final_pass"]) == (2, 1, False)


def test_a_budget_pays_only_for_the_judges_that_were_asked():
    evaluator = MultiRunEvaluator(judges=panel(1, 1, 1), strategy="cascade", max_requests=8)
    with pytest.raises(BudgetExceededError) as ended:
        evaluator.evaluate(cases(9), [geval(SimulatedJudge())], results_path="r.jsonl")
    assert len(ended.value.results) == 8
    with pytest.warns(UnfinishedRunWarning, match="was cut short"):
        kept = load_results("r.jsonl")
    assert kept[0].record.series[0].rule.margin == 0.15


def test_a_first_judge_with_a_wrong_key_leaves_its_place_to_the_next(server):
    server.fault = lambda number: refusal(401)
    evaluator = MultiRunEvaluator(judges=["gpt-4.1", *panel(0.9, 0)], strategy="cascade")
    assert all(result.final_pass for result in evaluator.evaluate(cases(9), [geval()]))
    evaluator = MultiRunEvaluator(judges=["gpt-4.1", NamedJudge("near", 0.6)], strategy="cascade")
    with pytest.raises(JudgeUnavailableError):
        evaluator.evaluate(cases(9), [geval()])


def test_a_failure_says_how_it_was_decided():
    for scores, how in (((0.1, 1, 1), "decided alone"), ((0.6, 0.6, 0), "the mean score decided")):
        with pytest.raises(AssertionError, match=how):
            multirun_assert_test(
                case(), [geval(SimulatedJudge())], judges=panel(*scores), strategy="cascade"
            )


def test_the_config_makes_the_same_evaluator(server, monkeypatch):
    for name, value in {"STRATEGY": "Cascade", "JUDGES": "gpt-4.1,gpt-4o", "MARGIN": "0.2"}.items():
        monkeypatch.setenv(f"MULTIRUN_{name}", value)
    assert MultiRunEvaluator(**get_multirun_config()).margin == 0.2


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({}, "give judges"),
        ({"judges": panel(1, 1), "num_runs": 4}, "leave num_runs unset"),
        ({"judges": panel(1, 1, 1), "pass_threshold": 3}, "mean score decides"),
        ({"judges": panel(1, 1), "margin": -0.1}, "0 or more"),
    ],
)
def test_bad_settings(settings, fix):
    with pytest.raises(ConfigError, match=fix):
        MultiRunEvaluator(strategy="cascade", **settings)
