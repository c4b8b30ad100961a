import pytest

from deepeval_multirun import (
    ConfigError,
    MultiRunWarning,
    check_regression,
    run_case_budgeted,
    save_baseline,
    two_proportion_pvalue,
)
from tests.support.records import counted, voted


def gate(before, after, **options):
    save_baseline(before, "base.json")
    return check_regression(after, "base.json", **options)


def suite_of(*passes):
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
    found = gate([*steady, voted("turned", [1] * 5)], [*steady, voted("turned", [0] * 5)])
    assert found == [("turned::GEval", pytest.approx(1 / 252))]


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
        "The stopping rule changed, so left out of the suite-wide test: rule.",
    ]


def test_bad_input():
    with pytest.raises(ConfigError, match="Duplicate case id 'case 0'"):
        save_baseline(suite_of(1) * 2, "base.json")
    for options in ({"alpha": 5}, {"method": "t"}):
        with pytest.raises(ConfigError, match="cannot be used"):
            gate(suite_of(1), suite_of(1), **options)
    with pytest.raises(ConfigError, match="give MultiRunResults or CaseResults"):
        save_baseline([("id", 1, 2)], "base.json")
