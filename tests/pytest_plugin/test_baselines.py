"""The gate and the files, on suites that crash, change and run in parts."""

import pytest
from typer.testing import CliRunner

from deepeval_multirun import MultiRunWarning, load_results
from deepeval_multirun.cli import app
from deepeval_multirun.storage.baseline import read_baseline
from deepeval_multirun.storage.results_file import read_results
from tests.support.programs import ROOT

HEAD = """
import os, signal, pytest
from deepeval.dataset import Golden
from deepeval.test_case import LLMTestCase
from deepeval_multirun import MultiRunEvaluator, multirun_assert_test, record
from tests.support.judges import SimulatedJudge, case, geval
from tests.support.records import counted, voted

def judge(question, passes=True):
    asked = LLMTestCase(input=question, actual_output="Yes.", expected_output="Yes.")
    MultiRunEvaluator().evaluate_test_case(asked, [geval(SimulatedJudge(0.9 if passes else 0.1))])
"""
GOOD = HEAD + "def test_good(): record(counted('good', 20, 20))\n"
GATE, SAVE = "--multirun-baseline=base.json", "--multirun-save-baseline=base.json"
REPORTS = "--multirun-markdown=r.md", "--multirun-html=r.html", "--multirun-results=r.jsonl"


def read(suite, name):
    return (suite.path / name).read_text("utf-8")


def saved(suite):
    return {key: entry.k for key, entry in read_baseline(suite.path / "base.json").items()}


@pytest.mark.parametrize(
    ("test", "why"),
    [
        ("def test_bad(): raise KeyError('app')", "1 test ended in an error: test_it.py::test_bad"),
        ("def test_bad(no_such_fixture): pass", "1 test ended in an error: test_it.py::test_bad"),
    ],
)
def test_a_crash_is_in_every_report_and_nothing_is_saved(suite, test, why):
    suite.makepyfile(test_it=GOOD + test)
    result = suite.runpytest(SAVE, *REPORTS)
    result.stdout.fnmatch_lines(
        ["Other failure: test_it.py::test_bad", f"The baseline was not saved, as {why}."]
    )
    for report in (read(suite, "r.md"), read(suite, "r.html")):
        assert "RED: 1 other failure. Also 1 passed." in report
        assert "test_it.py::test_bad" in report
    (notice,) = read_results(suite.path / "r.jsonl")[1]
    assert (notice.test, notice.failed) == ("test_it.py::test_bad", True)
    assert not (suite.path / "base.json").exists()


def test_a_budget_that_ends_most_tests(suite, server, monkeypatch):
    monkeypatch.setenv("MULTIRUN_MAX_REQUESTS", "32")
    suite.makepyfile(
        test_it=HEAD
        + "@pytest.mark.parametrize('n', range(20))\n"
        + "def test_it(n): multirun_assert_test(case(n), [geval()])"
    )
    suite.runpytest(SAVE).stdout.fnmatch_lines(
        [
            "RED: 14 no verdict. Also 6 passed.",
            "The baseline was not saved, as the budget or the judge gave out on 14 cases.",
            f"Spent: {server.requests} judge requests*",
        ]
    )
    assert not (suite.path / "base.json").exists()


def test_a_failed_verdict_is_no_alert_and_no_failed_check_stops_the_saving(suite):
    suite.makepyfile(
        test_it=GOOD
        + "def test_verdict(): multirun_assert_test(case(), [geval(SimulatedJudge(0.1))])\n"
        + "def test_check(): assert 1 == 2"
    )
    alerts = [line for line in suite.runpytest(SAVE).outlines if line.startswith("Other")]
    assert alerts == ["Other failure: test_it.py::test_check"]
    assert len(saved(suite)) == 2


def test_nothing_is_saved_after_a_worker_was_killed(suite):
    suite.makepyfile(
        test_it="""
        import os
        from deepeval_multirun import assert_eval
        def test_good(): assert_eval("good", bool, 1)
        def test_killed(): os._exit(1)
        """
    )
    flags = "-p", "no:deepeval", "-n1", "--max-worker-restart=0", SAVE, REPORTS[0]
    suite.runpytest_subprocess(*flags).stdout.fnmatch_lines(["*not saved*cut short."])
    assert "Other failure: `test_it.py::test_killed`\n\n- **Why:** worker" in read(suite, "r.md")
    assert not (suite.path / "base.json").exists()


def test_a_run_that_decided_nothing_keeps_the_results_but_no_green_report(suite):
    suite.makepyfile(test_it=GOOD)
    suite.runpytest(*REPORTS)
    suite.makepyfile(test_it="import no_such_module")
    suite.runpytest(*REPORTS).stdout.fnmatch_lines(["*r.jsonl still holds the results of an*"])
    with pytest.warns(MultiRunWarning, match="cut short"):
        assert len(load_results("r.jsonl")) == 1
    assert "`test_it.py`\n\n- **Why:** ModuleNotFoundError" in read(suite, "r.md")


def test_every_output_warns_that_nothing_was_compared(suite):
    suite.makepyfile(test_it=GOOD)
    for _ in ("no file", "no case in common"):
        printed = suite.runpytest(GATE, *REPORTS).stdout.str()
        for text in (printed, read(suite, "r.md"), read(suite, "r.html")):
            assert "nothing was compared" in text
            assert "No regression" not in text
        suite.makefile(".json", base='{"another": {"k": 1, "n": 1}}')


def test_the_markdown_is_written_though_the_page_cannot_be(suite):
    suite.makepyfile(test_it=GOOD + "def test_spoil(): os.mkdir('r.html')")
    suite.runpytest(*REPORTS).stdout.fnmatch_lines(["ERROR: Cannot write *r.html*", "Wrote *r.md"])


def test_a_baseline_that_another_run_saved_meanwhile_keeps_its_cases(suite):
    suite.makepyfile(
        test_it=GOOD
        + "from deepeval_multirun import save_baseline\n"
        + "def test_other_run(): save_baseline([counted('theirs', 7, 20)], 'base.json')"
    )
    suite.runpytest(SAVE)
    assert saved(suite) == {"good": 20, "theirs": 7}


@pytest.mark.parametrize(
    "test",
    [
        "def test_it(golden): judge(golden.input, golden.input != 'hard')",
        "@pytest.mark.llm(max_runs=2)\ndef test_it(golden): assert golden.input != 'hard'",
    ],
    ids=["votes", "reruns"],
)
def test_a_golden_put_at_the_top_shifts_nothing(suite, test):
    def run(questions, *flags):
        goldens = f"@pytest.mark.parametrize('golden', [Golden(input=q) for q in {questions}])\n"
        suite.makepyfile(test_it=HEAD + goldens + test)
        return suite.runpytest(*flags)

    run(["easy", "hard"], SAVE)
    result = run(["new", "easy", "hard"], GATE, SAVE)
    result.stdout.fnmatch_lines(
        ["*2 passed*", "New, so not*golden0*", "Saved 1 change*It has 3 checks."]
    )
    result.stdout.no_fnmatch_line("*in the baseline*")
    assert sorted(map(bool, saved(suite).values())) == [False, True, True]


def test_a_renamed_test_takes_its_entry_along_and_one_left_out_keeps_its_own(suite):
    suite.makepyfile(test_it=HEAD + "def test_a(): judge('q')\ndef test_b(): judge('q', False)")
    suite.runpytest(SAVE, "-k", "test_a")
    suite.runpytest(GATE, SAVE, "-k", "test_b").stdout.fnmatch_lines(["*nothing was compared*"])
    suite.makepyfile(test_it=HEAD + "def test_c(): judge('q')\ndef test_b(): judge('q', False)")
    suite.runpytest(GATE, SAVE, "-k", "test_c").stdout.fnmatch_lines(
        ["GREEN: 1 passed. No regression*"]
    )
    passes = {key.partition("#")[0]: k for key, k in saved(suite).items()}
    assert passes == {"test_it.py::test_b": 0, "test_it.py::test_c": 5}


def test_a_second_geval_does_not_hide_the_fall_of_the_first(suite):
    def run(metrics, flag):
        test = f"def test_it(): MultiRunEvaluator().evaluate([case()], [{metrics}])"
        suite.makepyfile(test_it=HEAD + test)
        return suite.runpytest(flag)

    run("geval(SimulatedJudge(0.9))", SAVE)
    result = run("geval(SimulatedJudge(), name='Tone'), geval(SimulatedJudge(0.1))", GATE)
    result.stdout.fnmatch_lines(
        ["Broken: *", "  Correctness ?GEval?: 0 of 5 passed, against 5 of 5*", "New*Tone*"]
    )


def test_evaluate_app_names_the_one_case_that_broke(suite, monkeypatch):
    suite.makepyfile(
        test_it=HEAD
        + """
import uuid
from tests.support.judges import SyncOnlyMetric

def app(golden):
    return f"{golden.input != os.environ.get('BROKEN')} {uuid.uuid4()}"

def test_it():
    metric = SyncOnlyMetric(lambda case: float(case.actual_output.startswith("True")))
    MultiRunEvaluator().evaluate_app(app, [Golden(input=q, name=q) for q in "abc"], [metric])
"""
    )
    suite.runpytest(SAVE)
    assert suite.runpytest(GATE).ret == 0
    monkeypatch.setenv("BROKEN", "b")
    suite.runpytest(GATE).stdout.fnmatch_lines(
        ["RED: 1 broken. Also 2 passed.", "Broken: b", "*: 0 of 5 passed, against 5 of 5*"]
    )


def test_a_named_case_under_pytest_repeat(suite):
    suite.makepyfile(test_it=GOOD)
    assert suite.runpytest(SAVE, "--count=2").ret == 0
    assert list(saved(suite)) == ["good", "good (repeat 2)"]


def test_deterministic_as_an_option_and_in_the_ini_file(suite):
    suite.makepyfile(test_it=HEAD + "def test_it(): record(voted('a', [1] * 5))")
    suite.runpytest(SAVE)
    suite.makepyfile(test_it=HEAD + "def test_it(): record(voted('a', [0] * 5, text='New.'))")
    flags = [], ["--multirun-deterministic"], ["-o", "multirun_deterministic=true"]
    assert [suite.runpytest(GATE, *each).ret for each in flags] == [0, 1, 1]


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_test_that_moves_into_a_class_or_gets_ids_is_still_gated(suite, workers):
    suite.makepyfile(
        test_it=HEAD
        + "def test_refund(): judge('refund')\n"
        + "@pytest.mark.parametrize('golden', [Golden(input='ship')])\n"
        + "def test_ship(golden): judge(golden.input)"
    )
    suite.runpytest(SAVE)
    suite.makepyfile(
        test_it=HEAD
        + "class TestBilling:\n    def test_refund(self): judge('refund', False)\n"
        + "@pytest.mark.parametrize('golden', [Golden(input='ship')], ids=['ship'])\n"
        + "def test_ship(golden): judge(golden.input, False)"
    )
    result = suite.runpytest(GATE, workers, "-o", f"pythonpath={ROOT}")
    result.stdout.fnmatch_lines(["RED: 2 broken."])


def test_the_gate_does_not_pass_an_application_that_mostly_crashes(suite, monkeypatch):
    suite.makepyfile(
        test_it=HEAD
        + """
def app(golden):
    return "Yes." if golden.input == "a" else os.environ["ANSWER"]

def test_it():
    goldens = [Golden(input=each) for each in "abc"]
    MultiRunEvaluator().evaluate_app(app, goldens, [geval(SimulatedJudge())])
"""
    )
    monkeypatch.setenv("ANSWER", "Yes.")
    suite.runpytest(SAVE)
    monkeypatch.delenv("ANSWER")
    result = suite.runpytest(GATE, *REPORTS)
    result.stdout.fnmatch_lines(["RED: 2 no verdict. Also 1 passed.", "  the app raised KeyError*"])
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert CliRunner().invoke(app, ["compare", "base.json", "r.jsonl"]).exit_code == 2
