"""The analyses on what `evaluate_app` really records, with real GEval and a simulated judge."""

import itertools
from collections import defaultdict
from pathlib import Path

import pytest
from deepeval.dataset import Golden

from deepeval_multirun import (
    ConfigError,
    MultiRunEvaluator,
    ResultsAnalyzer,
    compare_results,
    to_rows,
)
from deepeval_multirun.analysis.history import read_history
from deepeval_multirun.analysis.noise import noise_advice
from deepeval_multirun.analysis.panel import identical_votes_advice
from deepeval_multirun.reports.history import render_html
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, geval

GOLDENS = [Golden(input=f"question-{number}?") for number in range(8)]


class ReadingJudge(SimulatedJudge):
    def _request(self, prompt, schema):
        self.scores = iter([0.2 if "wrong-answer" in prompt else 0.9])
        return super()._request(prompt, schema)


def evaluate(*answers, goldens=GOLDENS, judge=None, **options):
    """Each golden gets the answers in turn. An exception among them is raised."""
    turns = defaultdict(lambda: itertools.cycle(answers))

    async def app(golden):
        if isinstance(answer := next(turns[golden.input]), Exception):
            raise answer
        return answer

    evaluator = MultiRunEvaluator(num_runs=2, enable_logging=False)
    metrics = [geval(judge or ReadingJudge())]
    return evaluator.evaluate_app(app, goldens, metrics, samples=len(answers), **options)


def test_from_goldens_to_a_verdict_on_an_edited_dataset():
    before = evaluate("right", "right", "right", "wrong-answer")
    edited = [Golden(input="new?"), *reversed(GOLDENS)]
    after = evaluate("right", "wrong-answer", "wrong-answer", "wrong-answer", goldens=edited)
    found = compare_results(before, after)
    assert (found.verdict, found.change, found.cases, found.unpaired) == ("WORSE", -0.5, 8, 1)
    assert found.by_metric["GEval"].score_change == pytest.approx(-0.35)
    assert [note.split(":")[0] for note in found.notes] == ["Left out, as only in the run after"]

    assert ResultsAnalyzer.pass_hat_k(before, 2) == 0.5
    shares = {"cases": 0, "application": 1, "judge": 0}
    assert ResultsAnalyzer.split_noise(before) == {"GEval": shares}
    for level in ("case", "metric", "vote"):
        assert sum(row["requests"] for row in to_rows(before, level)) == 8 * 4 * 2


def test_a_crash_is_no_failure_and_is_said():
    found = compare_results(evaluate("right", "right"), evaluate("right", KeyError("gone")))
    assert (found.verdict, found.change, found.cases) == ("INCONCLUSIVE", 0, 8)
    (note,) = found.notes
    assert note.startswith("Errors left outputs unjudged in the run after, in 8 cases")


def test_history_tells_the_judges_flips_from_the_applications():
    paths = [Path(f"{name}.jsonl") for name in "cba"]
    for path, (answer, score) in zip(paths, [("x", 0.9), ("x", 0.1), ("y", 0.9)], strict=True):
        evaluate(answer, answer, judge=SimulatedJudge(score), results_path=path)
    history = read_history(sorted(paths))
    assert [run.path for run in history.runs] == paths
    assert [check.flips for check in history.checks if check.flips] == [
        {"judge": 1, "output": 1}
    ] * 8
    assert render_html(history).count(">unknown</td>") == 3  # This judge has no price.


@pytest.mark.parametrize(
    ("answer", "options", "complaint"),
    [({"text": "x"}, {}, r"returned \{'text': 'x'\}"), ("x", {"min_passes": 3}, "samples=2")],
)
def test_bad_input_is_refused_before_the_judge_is_asked(answer, options, complaint):
    judge = SimulatedJudge()
    with pytest.raises(ConfigError, match=complaint):
        evaluate(answer, answer, judge=judge, **options)
    assert judge.calls == 0


def test_crashes_count_as_failures_when_asked():
    results = evaluate("right", "right", goldens=GOLDENS[:4])
    results += evaluate(KeyError("a"), KeyError("b"), goldens=GOLDENS[4:6])
    results += evaluate("right", KeyError("b"), goldens=GOLDENS[6:])
    for errors, (cases, some, every) in {"omit": (1, 1, 1), "fail": (0.75, 0.75, 0.5)}.items():
        stats = ResultsAnalyzer.calculate_overall_stats(results, errors=errors)
        assert (stats["overall_pass_rate"], stats["error_cases"]) == (cases, 2)
        assert ResultsAnalyzer.get_metric_stats(results, errors)["GEval"]["pass_rate"] == cases
        if errors == "fail":
            assert ResultsAnalyzer.pass_at_k(results, 2, errors=errors) == some
            assert ResultsAnalyzer.pass_hat_k(results, 2, errors=errors) == every
    with pytest.raises(ConfigError, match="choose one of omit, fail"):
        ResultsAnalyzer.pass_at_k(results, 1, errors="ignore")


def test_cases_that_share_an_input_are_told_apart_by_their_context():
    def run(answer, numbers):
        batch = [case(actual_output=f"{answer} {n}", context=[f"Report {n}."]) for n in numbers]
        evaluator = MultiRunEvaluator(num_runs=1, enable_logging=False)
        return evaluator.evaluate(batch, [geval(ReadingJudge())])

    found = compare_results(run("right", range(30)), run("wrong-answer", [99, *range(30)]))
    assert (found.verdict, found.cases, found.losses, found.unpaired) == ("WORSE", 30, 30, 1)
    assert all(old.shown == new.shown for old, new in found.to_label)


def test_a_metric_that_asks_no_judge_gets_no_advice_on_one():
    turns = itertools.cycle(["right", "wrong", "right"])
    metric = SyncOnlyMetric(lambda case: float(case.actual_output == "right"))
    metric.needs_judge = False
    evaluator = MultiRunEvaluator(num_runs=2, max_concurrency=1, enable_logging=False)
    results = evaluator.evaluate_app(lambda _: next(turns), GOLDENS, [metric], samples=3)
    records = [each.record for each in results]
    (line,) = noise_advice(records)
    assert ("judge" in line, identical_votes_advice(records)) == (False, None)


def test_a_goldens_tags_reach_the_comparison_and_the_rows():
    goldens = [Golden(input=g.input, additional_metadata={"tags": ["billing"]}) for g in GOLDENS]
    before, after = (evaluate(answer, goldens=goldens) for answer in ("right", "wrong-answer"))
    assert compare_results(before, after).by_tag["billing"].verdict == "WORSE"
    assert {row["tags"] for row in to_rows(after, "vote")} == {"billing"}
