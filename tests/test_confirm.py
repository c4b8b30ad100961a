"""Tests confirming through `evaluate_app`, and the bound on false alarms that it rests on."""

import uuid
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from deepeval.dataset import Golden
from scipy.stats import binom, fisher_exact
from typer.testing import CliRunner

from deepeval_multirun import (
    ConfigError,
    MultiRunEvaluator,
    MultiRunWarning,
    check_regression,
    load_results,
    save_baseline,
    save_results,
)
from deepeval_multirun.cli import app
from deepeval_multirun.gate import compare, entries_of
from deepeval_multirun.gate.index import BaselineIndex
from deepeval_multirun.gate.standing import classify
from deepeval_multirun.stats.confirming import (
    LAST_RESORT_RULE,
    MAX_OUTPUTS,
    drop_pvalue,
    is_split,
    rule_for,
)
from deepeval_multirun.stats.regression import Count
from deepeval_multirun.stats.rules import Cascade, Fixed, Outcome
from deepeval_multirun.storage.baseline import read_baseline
from tests.support.judges import NamedJudge, SimulatedJudge, SyncOnlyMetric, case, geval, in_turn
from tests.support.programs import ROOT
from tests.support.records import voted

pytestmark = pytest.mark.filterwarnings("ignore::deepeval_multirun.MultiRunWarning")
RATES = np.linspace(0.001, 0.999, 999)


def chance_of_split(n):
    """Returns the chance of a split count in `n` outputs, at each of `RATES`."""
    return sum(binom.pmf(k, n, RATES) for k in range(n + 1) if is_split(Count(k, n)))


@cache
def chance_to_fail(rule, passes=0, trials=0):
    """Returns the chance that the rule fails from this count on, at each of `RATES`."""
    if trials and (outcome := rule.verdict(passes, trials)):
        return float(outcome is Outcome.FAIL)
    assert trials < MAX_OUTPUTS
    after_a_pass = chance_to_fail(rule, passes + 1, trials + 1)
    after_a_failure = chance_to_fail(rule, passes, trials + 1)
    return RATES * after_a_pass + (1 - RATES) * after_a_failure


def share_used(n, share):
    """Returns the largest part of its share that the rule spends, at any true rate."""
    rules = {k: rule for k in range(n + 1) if (rule := rule_for(Count(k, n), share))}
    risk = sum(binom.pmf(k, n, RATES) * chance_to_fail(rule) for k, rule in rules.items())
    return np.max(risk / (share * chance_of_split(n)))


@pytest.mark.parametrize("n", [2, 3, 5, 7, 10, 20, 50])
@pytest.mark.parametrize("share", [0.03, 0.03 / 6, 0.03 / 50, 0.03 / 1000])
def test_the_rule_keeps_to_its_share_at_every_rate(n, share):
    assert share_used(n, share) <= 1


@pytest.mark.parametrize("n", [5, 10, 20])
def test_the_rule_leaves_little_of_its_share_unused(n):
    assert share_used(n, 0.03 / 15) > 0.7


@pytest.mark.parametrize(("before", "after"), [((5, 5), (0, 5)), ((17, 20), (4, 15))])
def test_the_p_value_is_fishers(before, after):
    table = [[k, n - k] for k, n in (after, before)]
    expected = fisher_exact(table, alternative="less").pvalue
    assert float(drop_pvalue(Count(*before), Count(*after))) == pytest.approx(expected)


@pytest.mark.parametrize(("k", "n"), [(5, 5), (4, 5), (10, 10), (16, 20)])
@pytest.mark.parametrize("share", [0.03, 0.001])
def test_a_pass_in_place_of_a_failure_never_hurts(k, n, share):
    rule = rule_for(Count(k, n), share)
    worst_first = [Outcome.FAIL, None, Outcome.PASS]
    for trials in range(1, MAX_OUTPUTS + 1):
        ranks = [worst_first.index(rule.verdict(passes, trials)) for passes in range(trials + 1)]
        assert ranks == sorted(ranks)


def fails_on(letter):
    """Returns a metric that fails an output whose first word has this letter."""
    return SyncOnlyMetric(lambda case: float(letter not in case.actual_output.split()[0]))


def run(scripts, metrics=None, save=False, **options):
    """Evaluates scripted cases. Returns the results, and how many outputs each case was asked for.

    The words of a script are a case's outputs in turn, and the last word repeats. "F" fails the
    default metric, and "!" crashes. Every output is made unique, unless its word has an "=".
    """
    calls = Counter()

    def application(golden):
        script = scripts[golden.name].split()
        calls[golden.name] += 1
        word = script[min(calls[golden.name], len(script)) - 1]
        if word == "!":
            raise KeyError
        return word if "=" in word else f"{word} {uuid.uuid4()}"

    goldens = [Golden(input=name, name=name) for name in scripts]
    if not save:
        options["baseline"] = "base.json"
    evaluator = MultiRunEvaluator(max_concurrency=1)
    results = evaluator.evaluate_app(application, goldens, metrics or [fails_on("F")], **options)
    if save:
        save_baseline(results, "base.json")
    return results, list(calls.values())


def regressed(results):
    """Returns the ids of the cases that regressed against base.json."""
    return [key.partition("::")[0] for key, _ in check_regression(results, "base.json")]


def test_a_rule_names_both_ways_to_pass():
    rule = rule_for(Count(10, 10), 0.001)
    assert f"more passes than failures, or {len(rule.failures_needed)} passes" in rule.describe()
    assert LAST_RESORT_RULE.verdict(passes=1, trials=10) == "PASS"
    assert LAST_RESORT_RULE.describe().startswith("one pass, before")


def test_each_standing():
    run({"a": "ok", "b": "ok", "c": "F", "d": "ok", "e": "F ok", "f": "F"}, save=True)
    scripts = {"a": "ok", "b": "F ok", "c": "F", "d": "F", "e": "F", "f": "ok", "g": "F ok"}
    results, calls = run(scripts, results_path="r.jsonl")
    assert [(each.standing, each.final_pass) for each in results] == [
        *[("PASSED", True), ("FLAKY", True), ("KNOWN", False), ("BROKEN", False)],
        *[("BROKEN", False), ("PASSED", True), ("NEW", True)],
    ]
    assert calls == [1, 3, 1, 5, 5, 1, 5]
    assert regressed(load_results("r.jsonl")) == ["d", "e"]
    check = compare([each.record for each in results], read_baseline(Path("base.json")))
    assert (check.watched, check.checks, check.mended) == (4, 7, ["f"])
    with pytest.raises(ConfigError, match="one output of most cases"):
        save_baseline(results, "base.json")


def test_confirming_goes_on_past_a_pass():
    run({"a": "ok", "b": "ok"}, save=True)
    results, calls = run({"a": "F F ok F F F", "b": "F F ok F ok ok ok"}, results_path="r.jsonl")
    assert ([each.standing for each in results], calls) == (["BROKEN", "FLAKY"], [6, 7])
    assert (
        results[0].record.why == "Failed on 5 of 6 outputs, after passing 5 of 5 in the baseline."
    )
    assert [each.metrics_breakdown["SyncOnlyMetric"]["final_pass"] for each in results] == [
        False,
        True,
    ]
    # Six orders in C(11, 5) put five of the six passes in the baseline.
    assert check_regression(load_results("r.jsonl"), "base.json") == [
        ("a::SyncOnlyMetric", pytest.approx(6 / 462))
    ]


def test_a_deeper_baseline_names_a_check_on_less_evidence():
    def standing(samples):
        run({str(n): "ok" if n == 0 else "F ok" for n in range(15)}, save=True, samples=samples)
        (result,), (calls,) = run({"0": "F ok " * 8 + "F"})
        return result.standing, calls

    assert [standing(5), standing(20)] == [("FLAKY", 8), ("BROKEN", 7)]


def test_a_failure_that_is_left_undecided_after_a_pass_still_stands():
    metrics = [fails_on("F"), fails_on("G")]
    run({"a": "ok"}, metrics, save=True)
    (result,), _ = run({"a": "FG FG F FG F"}, metrics)
    assert [(each.k, each.n, each.outcome) for each in result.record.series] == [
        (0, 5, Outcome.FAIL),
        (2, 5, Outcome.FAIL),
    ]
    assert check_regression([result], "base.json")[0][0] == "a::SyncOnlyMetric"


@pytest.mark.parametrize(("samples", "split"), [(5, 120), (3, 50), (2, 3)])
def test_a_line_that_is_too_shallow_for_its_suite_is_named_after_17_failures(
    samples, split, capsys
):
    shallow = "F ok" if samples == 5 else "ok"
    others = {str(n): "F F ok" if samples > 2 else "F ok" for n in range(split)}
    run({"a": shallow, "b": shallow} | others, save=True, samples=samples)
    results, calls = run({"a": "F", "b": "F F ok"})
    assert ([each.standing for each in results], calls) == (["BROKEN", "FLAKY"], [17, 3])
    with pytest.warns(MultiRunWarning) as warned:
        assert regressed(results) == ["a"]
    planned = CliRunner().invoke(app, "plan --baseline base.json").output
    for message in (
        capsys.readouterr().err,
        " ".join(str(each.message) for each in warned),
        planned,
    ):
        assert "too few outputs of 2 checks for a suite of this size" in message
    assert "at most 5%" not in planned


def test_plan_has_no_table_if_nothing_is_watched():
    run({"a": "F"}, save=True)
    assert "To a quarter" not in CliRunner().invoke(app, "plan --baseline base.json").output


def test_plan_says_which_falls_a_baseline_can_see():
    run({str(n): "ok" if n < 35 else "F ok F ok F" for n in range(50)}, save=True)
    shown = CliRunner().invoke(app, "plan --baseline base.json").output.splitlines()
    rows = {line[:15].strip(): line[15:].split() for line in shown}
    for name, n in [("Now 5", 5), ("10", 10), ("20", 20)]:
        chance = chance_to_fail(rule_for(Count(n, n), 0.03 / 16))
        chances = [f"{np.interp(rate, RATES, chance):.0%}" for rate in (0, 0.25, 0.5)]
        assert rows[name] == [*chances, f"{50 * n:,}"]


def test_a_crash_has_no_standing():
    run({"a": "ok", "b": "ok", "c": "F"}, save=True)
    results, _ = run({"a": "! ok", "b": "F ! ok", "c": "!"})
    assert {(r.standing, r.final_pass, "KeyError" in r.error) for r in results} == {
        (None, False, True)
    }


def test_a_metric_that_always_fails_hides_no_other():
    metrics = [fails_on("F"), fails_on("G")]
    run({"a": "F", "b": "F", "c": "ok"}, metrics, save=True)
    results, _ = run({"a": "FG", "b": "F", "c": "FG G ok"}, metrics)
    assert [each.standing for each in results] == ["BROKEN", "KNOWN", "FLAKY"]


def test_a_further_output_is_judged_only_by_the_checks_that_are_undecided():
    metrics = [fails_on("F"), fails_on("G"), fails_on("H")]
    run({"a": "ok"}, metrics, save=True)
    (result,), _ = run({"a": "FG F"}, metrics)
    assert [series.n for series in result.record.series] == [5, 3, 1]
    assert [len(output.series) for output in result.record.samples] == [3, 2, 2, 1, 1]


def test_a_new_metric_that_fails_is_not_excused():
    run({"a": "F"}, save=True)
    (result,), calls = run({"a": "FG"}, [fails_on("F"), fails_on("G")])
    assert (result.standing, result.final_pass, calls) == ("NEW", False, [5])


def test_an_output_that_repeats_has_votes_of_its_own():
    run({"a": "=old"}, save=True)
    for text in ("=old", "=reworded"):
        (wavered,), calls = run({"a": text}, [SyncOnlyMetric(in_turn(*[0] * 5, *[1] * 6))])
        assert (wavered.standing, wavered.final_pass, calls) == ("FLAKY", True, [3])
    (turned,), calls = run({"a": "=old"}, [fails_on("=")])
    assert (turned.standing, calls, regressed([turned])) == ("BROKEN", [5], ["a"])
    assert "This very output passed in the baseline" in turned.record.why


@pytest.mark.parametrize("strategy", ["fixed", "early", "adaptive", "cascade"])
def test_a_deterministic_application_that_breaks_is_named_under_every_strategy(strategy):
    def evaluate(output, score, **options):
        judges = {"judges": [NamedJudge(name, score) for name in "abc"]}
        panel = judges if strategy == "cascade" else {}
        return MultiRunEvaluator(strategy=strategy, **panel).evaluate_app(
            lambda _: output,
            [Golden(input="?", name="a")],
            [geval(SimulatedJudge(score))],
            **options,
        )

    save_baseline(evaluate("Right.", 0.9), "base.json")
    assert regressed(evaluate("Wrong.", 0.1, baseline="base.json")) == ["a"]


@pytest.mark.parametrize(("booked", "standing"), [((0, 1, 1), "FLAKY"), ((0,), "BROKEN")])
def test_a_metric_that_reads_metadata(booked, standing):
    def evaluate(*booked, **options):
        in_order = in_turn(*booked)
        metric = SyncOnlyMetric(lambda case: case.additional_metadata["booked"])
        return MultiRunEvaluator(strategy="early").evaluate_app(
            lambda _: case(additional_metadata={"booked": in_order(None)}),
            [Golden(input="?")],
            [metric],
            **options,
        )

    save_baseline(evaluate(1), "base.json")
    assert evaluate(*booked, baseline="base.json")[0].standing == standing


def test_the_first_output_of_an_unchanged_case_is_free(monkeypatch):
    monkeypatch.setenv("MULTIRUN_CACHE", "cache")
    judge = SimulatedJudge()
    run({"a": "=old"}, [geval(judge)], save=True)
    (result,), _ = run({"a": "=old"}, [geval(judge)])
    assert (judge.calls, result.record.requests, result.record.cached) == (25, 0, 5)


def test_a_baseline_that_0_3_0_saved_still_confirms():
    baseline = read_baseline(ROOT / "tests/samples/baseline-v3.json")
    refund = next(
        r for r in load_results(ROOT / "tests/samples/results-v3.jsonl") if r.standing == "BROKEN"
    )
    checks = BaselineIndex(baseline).find(refund.record)
    findings = [
        classify(checks, refund.record.samples[:n], Fixed(limit=5, needed=4)) for n in (1, 5)
    ]
    assert [(each.standing, each.undecided) for each in findings] == [
        (None, {"GEval"}),
        ("BROKEN", set()),
    ]


def test_a_drop_that_is_spread_thin():
    run({str(n): "=old" for n in range(8)}, save=True)
    flaky, _ = run({str(n): "F ok" if n < 4 else "ok" for n in range(8)})
    assert ({each.standing for each in flaky}, regressed(flaky)) == (
        {"FLAKY", "PASSED"},
        ["<suite>"],
    )
    assert regressed(flaky[1:]) == ["<suite>"]
    assert regressed(flaky[1:4]) == []  # The same evidence, in a shard with less of the error rate.


def test_tests_that_judge_one_output_are_one_trial_of_the_suite():
    def judged(failing, **fields):
        """Returns the results of three tests on each of eight outputs."""
        return [
            voted(f"{n} {test}", [n >= failing] * 5, question=str(n), text=f"answer {n}", **fields)
            for n in range(8)
            for test in "abc"
        ]

    def saved(output):
        five = replace(output.series[0], rule=Fixed(limit=5, needed=4))
        return replace(output, series=(five,), samples=(output,) * 5)

    baseline = entries_of([saved(each.record) for each in judged(0)])
    for failing, found in [(2, []), (3, ["<suite>"])]:  # By chance 1 in 36, and 1 in 216.
        run = [replace(each.record, standing="PASSED") for each in judged(failing)]
        assert [each.id for each in compare(run, baseline).regressions] == found


def test_when_everything_breaks_ten_are_named():
    run({str(n): "ok" for n in range(12)}, save=True)
    results, calls = run({str(n): "F" for n in range(12)})
    assert (len(regressed(results)), calls) == (10, [5] * 10 + [1] * 2)
    assert [(each.standing, each.final_pass) for each in results[10:]] == [(None, False)] * 2


@pytest.mark.parametrize("baseline", ["missing.json", ROOT / "tests/samples/baseline-v2.json"])
def test_with_no_usable_baseline_every_sample_is_taken(baseline):
    with pytest.warns(MultiRunWarning, match="[Nn]o failure was confirmed") as caught:
        (result,) = MultiRunEvaluator().evaluate_app(
            str, [Golden(input="a")], [fails_on("F")], baseline=baseline
        )
    assert (result.standing, len(result.record.samples), caught[0].filename) == (None, 5, __file__)


def test_a_cascades_verdict_is_one_trial():
    record = voted("a", [1, 1, 0]).record
    series = replace(record.series[0], rule=Cascade(limit=3, margin=0.15))
    (entry,) = entries_of([replace(record, series=(series,))]).values()
    assert (entry.k, entry.n, entry.stopped_by, entry.outputs[0].passed) == (1, 1, None, True)


def test_an_inserted_case_with_the_same_input_turns_no_other():
    def suite(*documents):
        fields = (
            {"variant": name, "text": str(uuid.uuid4()), "named": False} for name in documents
        )
        ids = (f"a.py::test[golden{n}]" for n in range(9))
        return [voted(next(ids), [f["variant"] == "good"], **f).record for f in fields]

    check = compare(suite("new", "good", "bad"), entries_of(suite("good", "bad")))
    assert (check.compared, check.turned) == (2, {})


@pytest.mark.slow
def test_plan_speaks_in_requests_and_dollars(server):
    results, _ = run({"a": "ok", "b": "ok"}, [geval(criteria="Is it right?")], save=True)
    save_results(results, "r.jsonl")
    shown = CliRunner().invoke(app, "plan --baseline base.json --results r.jsonl").output
    assert "watches 2 of 2 checks" in shown
    requests = {
        row[:15].strip(): row.split()[-2]
        for row in shown.splitlines()
        if "% " in row and "$" in row
    }
    assert requests == {"Now 5": f"{server.requests}", "10": "200", "20": "400"}
    row = CliRunner().invoke(app, "plan --results r.jsonl --rate 1").output.splitlines()[3]
    assert row.split()[-3:-1] == ["10", "20"]


def test_a_new_threshold_or_new_criteria_break_nothing():
    def judged(score, **arguments):
        return [geval(SimulatedJudge(score), **arguments)]

    run({"a": "ok"}, judged(0.8), save=True)
    for change, why in [
        ({"threshold": 0.9}, "from 0.5 to 0.9"),
        ({"criteria": "Kind?"}, "criteria"),
    ]:
        (result,), _ = run({"a": "ok"}, judged(0.1, **change))
        assert (result.standing, result.final_pass, why in result.record.why) == (
            "NEW",
            False,
            True,
        )
        assert regressed([result]) == []


def test_must_pass():
    metrics = [fails_on("F")]
    run({"a": "ok", "b": "F"}, metrics, save=True)
    results, calls = run(
        {"a": "F ok", "b": "F", "c": "ok F ok"}, metrics, must_pass=["SyncOnlyMetric"]
    )
    assert [(each.standing, each.final_pass) for each in results] == [(None, False)] * 3
    assert calls == [1, 1, 5]
    with pytest.raises(ConfigError, match=r"must_pass='refunds' \(argument\).*no metric or tag"):
        run({"a": "!"}, metrics, must_pass=["refunds"])

    tagged = [Golden(input="?", additional_metadata={"tags": [tag]}) for tag in ("money", "chat")]
    results = MultiRunEvaluator(max_concurrency=1).evaluate_app(
        in_turn("F", *["ok"] * 4), tagged, metrics, must_pass=["money"]
    )
    assert [each.final_pass for each in results] == [False, True]


def test_save_baseline_prints_first_what_is_no_longer_watched(capsys):
    run({"a": "ok", "b": "ok", "c": "ok"}, save=True)
    capsys.readouterr()
    run({"a": "ok", "0": "ok", "c": "ok F"}, save=True)
    assert capsys.readouterr().err.splitlines()[:3] == [
        "No longer watched: c::SyncOnlyMetric, 5 of 5 -> 1 of 5",
        "Removed: b::synconly, 5 of 5",
        "Added: 0::SyncOnlyMetric, 5 of 5",
    ]
