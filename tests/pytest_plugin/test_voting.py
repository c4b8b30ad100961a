"""--multirun, which makes the judge vote in every call of DeepEval's own assert_test."""

import deepeval
import pytest

from tests.support.judges import SimulatedJudge, case, geval

SUITE = """
import deepeval
import pytest
from conftest import imported_early
from deepeval.evaluate import assert_test as renamed
from deepeval_multirun import multirun, multirun_assert_test
from tests.support.judges import SimulatedJudge, case, geval

CHECKS = [deepeval.assert_test, renamed, imported_early, multirun_assert_test]

@pytest.mark.parametrize("check", CHECKS)
def test_votes_once(check):
    judge = SimulatedJudge(0.1, 0.9, 0.9, 0.9, 0.9)
    check(test_case=case(), metrics=[geval(judge)])
    assert judge.calls == 5

def test_already_wrapped():
    judge = SimulatedJudge()
    renamed(case(), [multirun(geval(judge), num_runs=3)])
    assert judge.calls == 3
"""


@pytest.fixture(autouse=True)
def _suite(suite):
    suite.makeconftest(
        "import functools, deepeval\nimported_early = functools.partial(deepeval.assert_test)"
    )
    suite.makepyfile(SUITE)


@pytest.mark.parametrize("switch", [["--multirun"], ["-o", "multirun=true"]])
def test_plain_assert_test_votes_however_it_was_imported_and_only_for_that_run(suite, switch):
    result = suite.runpytest(*switch)
    result.assert_outcomes(passed=5)
    result.stdout.fnmatch_lines(["GREEN: 5 passed.", "Spent: 23 judge requests*"])
    judge = SimulatedJudge()
    deepeval.assert_test(case(), [geval(judge)])
    assert judge.calls == 1


def test_without_the_flag_nothing_changes(suite):
    suite.runpytest().assert_outcomes(passed=2, failed=3)


def test_a_bad_setting_is_a_usage_error(suite, monkeypatch):
    monkeypatch.setenv("MULTIRUN_NUM_RUNS", "five")
    result = suite.runpytest("--multirun")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["ERROR: MULTIRUN_NUM_RUNS='five' (environment)*"])


def test_the_summary_names_what_still_votes_once(suite):
    suite.makepyfile("""
        import deepeval
        from deepeval.dataset import EvaluationDataset, Golden
        from deepeval.tracing import observe, update_current_span
        from deepeval_multirun import multirun
        from tests.support.judges import SimulatedJudge, case, geval

        def test_wrapped():
            deepeval.evaluate([case()], [multirun(geval(SimulatedJudge()))])

        def test_plain():
            deepeval.evaluate([case()], [geval(SimulatedJudge())])

        def test_span():
            @observe(metrics=[geval(SimulatedJudge())])
            def app():
                update_current_span(test_case=case())

            for _ in EvaluationDataset([Golden(input="?")]).evals_iterator():
                app()
    """)
    suite.runpytest("--multirun", "-k", "wrapped").stdout.no_fnmatch_line("*does not reach*")
    printed = suite.runpytest("--multirun").stdout
    printed.fnmatch_lines(["*not reach the metrics of deepeval.evaluate*", "*not reach*spans*"])
