"""`evaluate_app`."""

import asyncio
import itertools
from pathlib import Path

import pytest
from deepeval.dataset import EvaluationDataset, Golden

from deepeval_multirun import (
    BudgetExceededError,
    ConfigError,
    MultiRunEvaluator,
    MultiRunWarning,
    ResultsAnalyzer,
    check_regression,
    load_results,
    save_baseline,
)
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, geval, in_turn, only


def goldens(count=1):
    return [Golden(input=f"question-{n}?", expected_output="Nine.") for n in range(count)]


def says_good(test_case):
    return float("good" in test_case.actual_output)


def ever_new(text="good"):
    numbers = itertools.count()
    return lambda golden: f"{text} {next(numbers)}"


@pytest.mark.parametrize(("good", "min_passes", "passes"), [(4, None, 1), (3, None, 0), (3, 3, 1)])
def test_breakdowns_count_outputs(good, min_passes, passes):
    app = in_turn(*(f"{'good' if n < good else 'bad'} {n}" for n in range(5)))
    (result,) = MultiRunEvaluator(3).evaluate_app(
        app, goldens(), [SyncOnlyMetric(says_good)], 5, min_passes, results_path="r.jsonl"
    )
    votes = only(result)
    assert (result.final_pass, votes["pass_count"], votes["total_runs"]) == (passes, good, 5)
    assert [each.series[0].n for each in result.record.samples] == [3] * 5
    assert result.record.samples[0].shown == {"expected_output": "Nine."}
    assert load_results("r.jsonl")[0].record.samples == result.record.samples


def test_an_async_app_that_returns_cases_and_a_dataset():
    async def app(golden):
        return case(input=golden.input, retrieval_context=["A fact."], completion_time=next(times))

    times, judge = itertools.count(), SimulatedJudge(seconds=0.01)
    results = asyncio.run(
        MultiRunEvaluator().a_evaluate_app(app, EvaluationDataset(goldens(3)), [geval(judge)])
    )
    assert [only(result)["pass_count"] for result in results] == [5, 5, 5]
    assert judge.calls == sum(only(result)["requests"] for result in results) == 3 * 5 * 5
    assert ResultsAnalyzer.pass_hat_k(results, 5) == 1


def test_each_output_has_the_tags_of_its_golden_and_then_its_own():
    golden = Golden(input="?", additional_metadata={"tags": ["billing"]})
    (result,) = MultiRunEvaluator(1).evaluate_app(
        lambda _: case(tags=["slow", "billing"]), [golden], [geval(SimulatedJudge())], samples=2
    )
    assert [output.tags for output in result.record.samples] == [("billing", "slow")] * 2
    assert result.tags == ["billing", "slow"]


def test_outputs_that_a_custom_metric_could_tell_apart_are_each_judged():
    times = itertools.count()
    quick = SyncOnlyMetric(lambda test_case: float(test_case.completion_time < 2))
    app = lambda golden: case(completion_time=next(times))  # noqa: E731
    assert only(MultiRunEvaluator().evaluate_app(app, goldens(), [quick])[0])["pass_count"] == 2


def test_the_apps_exception_is_a_missing_output_and_never_a_failed_one():
    def result_of(*outputs):
        evaluator = MultiRunEvaluator(max_concurrency=1)
        return evaluator.evaluate_app(in_turn(*outputs), goldens(), [SyncOnlyMetric(says_good)])[0]

    down = RuntimeError("the app is down")
    passed, unknown = result_of(down, *["good"] * 4), result_of(down, "bad", *["good"] * 3)
    assert (passed.final_pass, only(passed)["total_runs"]) == (True, 4)
    assert "1 of 5 outputs" in unknown.error
    assert "the app is down" in result_of(down).error


def test_the_budget_buys_whole_goldens_and_then_the_app_is_left_alone():
    app, judge = ever_new(), SimulatedJudge(seconds=0.005)
    with pytest.raises(BudgetExceededError) as ended:
        MultiRunEvaluator(max_requests=60).evaluate_app(app, goldens(40), [geval(judge)])
    assert (len(ended.value.results), judge.calls) == (2, 60)
    assert int(app(None).split()[1]) <= 5 * 13


def test_the_cache_answers_outputs_that_were_seen_before():
    judge, evaluator = SimulatedJudge(), MultiRunEvaluator(cache="cache")
    for _ in range(2):
        (result,) = evaluator.evaluate_app(lambda _: "the same", goldens(), [geval(judge)])
    assert (judge.calls, only(result)["cached"]) == (25, 25)  # Each repeat has votes of its own.


def test_the_gate_names_one_case_of_a_random_application():
    good, bad, metrics = ever_new(), ever_new("bad"), [SyncOnlyMetric(says_good)]
    evaluate = MultiRunEvaluator(1).evaluate_app
    save_baseline(evaluate(good, goldens(4), metrics, samples=12), "baseline.json")
    after = evaluate(lambda g: (bad if "2" in g.input else good)(g), goldens(4), metrics, 12)
    with pytest.warns(MultiRunWarning, match="Turned from pass to fail"):
        named = [id for id, _ in check_regression(after, "baseline.json")]
    assert named == [f"{after[2].test_case_id}::SyncOnlyMetric"]


def test_a_label_settles_an_output_and_the_case_says_so():
    app, metrics = in_turn("bad"), [SyncOnlyMetric(says_good)]
    (before,) = MultiRunEvaluator().evaluate_app(app, [Golden(input="?", name="a")], metrics)
    output = before.record.samples[3]
    Path("l.csv").write_text(
        f"id,label,fingerprint\n{output.id},pass,{output.fingerprint}", "utf-8"
    )
    evaluator = MultiRunEvaluator(labels="l.csv")
    (after,) = evaluator.evaluate_app(app, [Golden(input="?", name="a")], metrics)
    assert (after.final_pass, only(after)["requests"]) == (True, 0)
    assert ResultsAnalyzer.calculate_overall_stats([after])["settled_cases"] == 1


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        ({"app": lambda golden: {"answer": 1}}, r"\{'answer': 1\} \(dict\). Return the output"),
        ({"app": lambda golden: None}, "returned None"),
        ({"app": "app"}, "give a function"),
        ({"min_passes": 6}, "more than samples=5"),
        ({"samples": 0}, "whole number"),
        ({"goldens": [case()]}, "give a Golden"),
    ],
)
def test_bad_input_is_refused_before_any_request(arguments, fix):
    judge = SimulatedJudge()
    given = {"app": ever_new(), "goldens": goldens(3), "metrics": [geval(judge)], **arguments}
    with pytest.raises(ConfigError, match=fix):
        MultiRunEvaluator().evaluate_app(**given)
    assert judge.calls == 0


def test_a_golden_whose_outputs_each_fail_another_metric_is_flagged():
    outputs = iter("abcde")
    metrics = [SyncOnlyMetric(lambda c, bad=bad: float(c.actual_output != bad)) for bad in "abcde"]
    (result,) = MultiRunEvaluator().evaluate_app(lambda _: next(outputs), goldens(), metrics)
    assert (result.final_pass, result.confidence_level.value) == (True, "low")
    assert "only 0 of its 5 outputs passed them all" in result.record.notes[0]


def test_a_judges_key_in_a_goldens_input_is_not_stored():
    judge = SimulatedJudge()
    judge.api_key = "a-key-of-no-known-shape"
    golden = Golden(input=f"Is {judge.api_key} still valid?", name="key")
    MultiRunEvaluator(1).evaluate_app(ever_new(), [golden], [geval(judge)], results_path="r.jsonl")
    stored = Path("r.jsonl").read_text("utf-8")
    assert "still valid?" in stored
    assert judge.api_key not in stored
