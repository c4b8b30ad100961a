"""--multirun-min-pass-rate: which failures it forgives, and how the session then ends."""

import json
from xml.etree import ElementTree

import pytest

from tests.support.programs import ROOT

GOLDENS = """
import os, pytest
from deepeval_multirun import assert_eval, multirun_assert_test
from tests.support.judges import SimulatedJudge, case, geval

def judge(number, passes, **fields):
    multirun_assert_test(case(number, **fields), [geval(SimulatedJudge(0.9 if passes else 0.1))])

@pytest.mark.parametrize("n", range(10))
def test_golden(n):
    judge(n, n >= int(os.environ.get("FAILING", 1)))
"""
RATE = "--multirun-min-pass-rate"


def junit(suite):
    totals = ElementTree.parse(suite.path / "j.xml").find("testsuite").attrib
    return {name: int(totals[name]) for name in ("tests", "failures", "errors", "skipped")}


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_the_exit_code_the_summary_and_junit_agree(suite, monkeypatch, workers):
    suite.makepyfile(test_it=GOLDENS)
    flags = f"{RATE}=0.9", "--junitxml=j.xml", "--multirun-markdown=r.md", "-x", workers
    flags += ("-o", f"pythonpath={ROOT}")  # In this process, xdist's workers ignore PYTHONPATH.
    green = suite.runpytest(*flags)
    green.assert_outcomes(passed=9, xfailed=1)
    green.stdout.fnmatch_lines(["9 of 10 judged cases passed, which meets *90% (9 needed)."])
    assert (green.ret, junit(suite)["failures"]) == (0, 0)

    monkeypatch.setenv("FAILING", "2")
    red = suite.runpytest(*flags)
    red.assert_outcomes(passed=8, xfailed=2, failed=1)
    red.stdout.fnmatch_lines(["Failed: *golden?0?", "8 of 10 judged cases passed, which is below*"])
    assert (red.ret, junit(suite)) == (1, {"tests": 11, "failures": 1, "errors": 0, "skipped": 2})
    assert (
        (suite.path / "r.md")
        .read_text("utf-8")
        .startswith("## LLM tests RED: 2 failed, the minimum pass rate was not met.")
    )
    last_failed = suite.path / ".pytest_cache/v/cache/lastfailed"
    assert not (last_failed.exists() and json.loads(last_failed.read_text("utf-8")))


def test_only_a_verdict_is_forgiven(suite):
    suite.makeini("[pytest]\naddopts = -p no:asyncio\nmultirun_min_pass_rate = 0.1")
    suite.makepyfile(
        test_it=GOLDENS
        + """
def test_forgiven_rate(): assert_eval("rate", bool, 0)
@pytest.mark.llm
def test_forgiven_rerun(): judge(0, False)

def test_loop():
    for number in range(100):
        judge(number, False)
def test_crash(): raise KeyError
def test_assertion(): judge(0, True); assert False
def test_inconclusive(): assert_eval("few", bool, 1, n_samples=2)
@pytest.mark.llm
def test_rerun_that_crashed(runs=[KeyError, None]):
    if error := runs.pop(0):
        raise error
    judge(0, False)
@pytest.fixture
def judged(): judge(0, False)
def test_in_a_fixture(judged): pass
"""
    )
    result = suite.runpytest("-rx")
    result.assert_outcomes(passed=9, xfailed=3, failed=5, errors=1)
    result.stdout.fnmatch_lines(["This failure ended a loop*parametrize."])
    result.stdout.fnmatch_lines(["XFAIL *golden?0?*", "XFAIL *_rate*", "XFAIL *forgiven_rerun*"])
    assert result.ret == pytest.ExitCode.TESTS_FAILED


def test_a_missing_verdict_is_not_forgiven_even_if_its_test_passes(suite):
    suite.makepyfile(
        test_it=GOLDENS
        + "from deepeval_multirun import MultiRunEvaluator\n"
        + "def test_batch():\n"
        + "    MultiRunEvaluator().evaluate([case(name='x')], [geval(SimulatedJudge(KeyError()))])"
    )
    result = suite.runpytest(f"{RATE}=0.5")
    result.assert_outcomes(passed=10, xfailed=1, failed=1)
    result.stdout.fnmatch_lines(["No verdict: x", "1 case had no verdict*: x."])
    result.stdout.no_fnmatch_line("*[[]109%]*")


def test_a_regression_is_not_forgiven(suite, monkeypatch):
    suite.makepyfile(test_it=GOLDENS)
    assert suite.runpytest(f"{RATE}=0.5", "--multirun-save-baseline=base.json").ret == 0
    monkeypatch.setenv("FAILING", "2")
    result = suite.runpytest(f"{RATE}=0.5", "--multirun-baseline=base.json", "--junitxml=j.xml")
    result.stdout.fnmatch_lines(["FAILED multirun::baseline*"])
    assert (result.ret, junit(suite)["failures"]) == (1, 1)


@pytest.mark.parametrize("rate", ["90", "most", "nan", "-0.1"])
def test_a_rate_that_is_no_fraction_stops_the_run_before_it_starts(suite, rate):
    result = suite.runpytest(f"{RATE}={rate}")
    result.stderr.fnmatch_lines([f"ERROR: {RATE}='{rate}' (command line) *0.8 means 80%*"])
    assert result.ret == pytest.ExitCode.USAGE_ERROR


def test_a_failure_is_forgiven_once_the_rest_of_its_test_has_been_judged(suite):
    suite.makepyfile(
        test_it=GOLDENS
        + "def test_row(): judge(0, False); judge(1, True); judge(2, True)\n"
        + "def test_twice(): judge(0, False); judge(1, False); judge(2, True)\n"
        + "def test_then_a_crash(): judge(0, False); raise KeyError\n"
        + "def test_expecting_it():\n  with pytest.raises(AssertionError): judge(0, False)"
    )
    result = suite.runpytest(f"{RATE}=0.1", "-k", "not golden")
    result.assert_outcomes(passed=1, xfailed=1, failed=2)
    result.stdout.fnmatch_lines(["2 of 7 judged cases passed*"])
