"""Tests the plain gate, which compares counts with a baseline and confirms nothing."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from deepeval_multirun import (
    ConfigError,
    MultiRunWarning,
    check_regression,
    run_case_budgeted,
    save_baseline,
    two_proportion_pvalue,
)
from deepeval_multirun.analysis.caveats import COMPARE_JUDGES_ADVICE
from deepeval_multirun.gate import compare, entries_of
from deepeval_multirun.gate.saving import SaveMode, save_into
from deepeval_multirun.records import Series
from deepeval_multirun.stats.rules import Outcome
from tests.support.records import counted, voted

pytestmark = pytest.mark.filterwarnings("ignore::deepeval_multirun.MultiRunWarning")


def gate(before, after, **options):
    """Saves `before` in a file, and returns what `check_regression` finds in `after`."""
    save_baseline(before, "base.json")
    return check_regression(after, "base.json", **options)


def suite_of(*passes):
    """Returns a rate of 20 samples for each of these numbers of passes."""
    return [counted(f"case {index}", k, 20) for index, k in enumerate(passes)]


def test_no_file_yet():
    assert check_regression(suite_of(0), "missing.json") == []


def test_a_case_that_fell_is_named_whatever_the_order():
    before, after = suite_of(*[18] * 50), suite_of(6, *[18] * 49)
    ((name, pvalue),) = gate(before, after)
    assert (name, pvalue < 0.001) == ("case 0", True)
    assert gate(before[::-1], after[::-1]) == [(name, pvalue)]
    assert gate(after, before) == []


def test_a_drop_spread_over_the_suite():
    ((name, pvalue),) = gate(suite_of(*[18] * 50), suite_of(*[17] * 50))
    assert (name, pvalue < 0.001) == ("<suite>", True)


def test_five_votes_that_all_turn():
    steady = [voted(f"case {index}", [index % 2] * 5) for index in range(200)]
    regressions = gate([*steady, voted("turned", [1] * 5)], [*steady, voted("turned", [0] * 5)])
    assert regressions == [("turned::GEval", pytest.approx(1 / 252))]


def test_the_z_method_is_per_case_and_uncorrected():
    before, after = suite_of(*[20] * 50), suite_of(17, *[20] * 49)
    assert gate(before, after) == []
    assert gate(before, after, method="z") == [("case 0", two_proportion_pvalue(20, 20, 17, 20))]


def test_warnings():
    before = [
        counted("gone", 1, 2),
        counted("kept", 9, 9),
        counted("rule", 9, 9),
        voted("v", [1] * 5),
    ]
    after = [counted("new", 1, 2), counted("kept", 9, 9, 0.5), run_case_budgeted("rule", bool, 1)]
    with pytest.warns(MultiRunWarning) as caught:
        assert gate(before, [*after, voted("v", [1] * 5, judge="other")]) == []
    assert [str(warning.message) for warning in caught] == [
        "New, so not compared: new.",
        "In the baseline but missing from this run: gone.",
        "The judge model changed: v::GEval (simulated judge to other).",
        "The threshold changed: kept (0.8 to 0.5).",
        "Stopped by another rule than in the baseline, so not counted towards a drop of the suite: "
        "rule.",
        COMPARE_JUDGES_ADVICE,
    ]


def test_bad_input():
    with pytest.raises(ConfigError, match="Duplicate case id 'case 0'"):
        save_baseline(suite_of(1) * 2, "base.json")
    for options in ({"alpha": 5}, {"method": "t"}):
        with pytest.raises(ConfigError, match="cannot be used"):
            gate(suite_of(1), suite_of(1), **options)
    with pytest.raises(ConfigError, match="give MultiRunResults or CaseResults"):
        save_baseline([("id", 1, 2)], "base.json")


def answer(name, passed, text, votes=5, question=None, **fields):
    """Returns the record of a case whose votes on the output `text` all agree."""
    return voted(name, [passed] * votes, text=text, question=question or name, **fields).to_record()


def comparison_of(before, after, **options):
    return compare(after, entries_of(before), **options)


def saved_in_turn(before, after):
    """Returns the baseline that results from saving one run and then the other."""
    saved = save_into({}, before, SaveMode.SAVE, lambda _: True).baseline
    return save_into(saved, after, SaveMode.SAVE, lambda _: True).baseline


def drops(before, after, **options):
    """Returns the id and the p-value of each regression."""
    return [(drop.id, drop.pvalue) for drop in comparison_of(before, after, **options).regressions]


def test_the_votes_on_a_new_output_are_one_trial():
    before, after = [answer("a", 1, "old"), answer("b", 0, "old")], [answer("a", 0, "new")]
    result = comparison_of(before, [*after, answer("b", 1, "new")])
    assert (result.regressions, result.turned) == ([], {"a::GEval": False, "b::GEval": True})
    fell, rose, advice = result.note_texts
    assert fell == "Turned from pass to fail: a::GEval."
    assert rose == "Turned from fail to pass: b::GEval."
    assert "evaluate_app" in advice
    assert drops(before, after, deterministic=True) == [("a::GEval", pytest.approx(1 / 252))]
    assert drops(before, after, method="z") == []


@pytest.mark.parametrize(("turned", "expected"), [(5, []), (6, [("<suite>", 1 / 64)])])
def test_many_new_outputs_that_turn_are_a_sign_test(turned, expected):
    before = [answer(str(n), 1, "old") for n in range(50)]
    assert drops(before, [answer(str(n), n >= turned, "new") for n in range(50)]) == expected


def test_the_metrics_on_one_new_output_are_one_trial():
    def suite(passed, text):
        return [answer("a", passed, text, metric=f"Metric{n}") for n in range(10)]

    assert comparison_of(suite(1, "old"), suite(0, "new")).compared == 10
    assert drops(suite(1, "old"), suite(0, "new")) == []


def test_verdicts_under_different_rules_are_compared_by_their_first_votes():
    before = [voted(str(n), [0, 1, 1], text="old", question=str(n)).to_record() for n in range(9)]
    assert drops(before, [answer(str(n), 0, "new", votes=1) for n in range(9)]) == []


def test_sampled_outputs_name_a_single_case():
    def sampled(*texts):
        outputs = tuple(answer("a", text.startswith("good"), text) for text in texts)
        return [voted("a", [each.passed for each in outputs], samples=outputs).to_record()]

    good, bad = ([f"{word} {n}" for n in range(5)] for word in ("good", "bad"))
    assert drops(sampled(*good), sampled(*bad)) == [("a::GEval", pytest.approx(1 / 252))]
    assert drops([answer("a", 1, "good")], sampled(*bad)) == []


def test_one_verdict_on_a_repeated_output_is_not_five():
    def sampled(passed):
        return [voted("a", [passed] * 5, samples=(answer("a", passed, "same"),) * 5).to_record()]

    assert drops(sampled(1), sampled(0)) == []
    assert comparison_of(sampled(1), sampled(0)).turned == {"a::GEval": False}


def test_a_version_1_baseline_counts_every_vote_and_says_so():
    Path("base.json").write_text(json.dumps({"a::GEval": {"k": 5, "n": 5}}), "utf-8")
    with pytest.warns(MultiRunWarning, match="version 1.*Save it again"):
        assert check_regression([voted("a", [0] * 5)], "base.json")[0][0] == "a::GEval"


def test_a_settled_case_is_neither_compared_nor_missed_nor_overwritten():
    label = Series(name="GEval", metric="GEval", outcome=Outcome.FAIL, k=0, n=0, settled=True)
    before = [answer("a", 1, "old"), answer("b", 1, "old")]
    after = [answer("a", 0, "old", series=(label,)), before[1]]
    assert comparison_of(before, after).note_texts == [
        "Not compared for being settled by a person's label: a::GEval."
    ]
    assert saved_in_turn(before, after)["a::geval"].k == 5


def test_a_metric_keeps_its_counts_when_another_of_its_class_is_added():
    def metric(key, name, passed):
        return replace(answer("a", passed, "same").series[0], name=key, metric=name)

    before = [answer("a", 1, "same", series=(metric("GEval", "Tone", 1),))]
    after = [answer("a", 0, "same", series=(metric("Fit", "Fit", 1), metric("Tone", "Tone", 0)))]
    assert [name for name, _ in drops(before, after)] == ["a::Tone"]
    assert sorted(saved_in_turn(before, after)) == ["a::fit", "a::tone"]
