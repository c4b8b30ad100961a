"""What a session leaves behind: its summary and its files, with and without xdist."""

import os
import re
from xml.etree import ElementTree

import pytest

from deepeval_multirun import MultiRunWarning, load_results
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.pytest_plugin.session_results import delay_hint
from deepeval_multirun.records import Notice, Origin, Record
from deepeval_multirun.storage.baseline import read_baseline
from deepeval_multirun.storage.results_file import read_results

MIXED = """
import pytest
from deepeval_multirun import assert_eval, record, run_case
from tests.support.records import voted

@pytest.mark.parametrize("n", range(4))
def test_votes(n):
    record([voted(f"voted-{n}", [0.9, 0.9, 0.9, 0.9 - n / 4, 0.9 - n / 4])])

@pytest.mark.llm
@pytest.mark.xdist_group("one")
def test_rerun():
    record(voted("inner", [0.9] * 5))

@pytest.mark.llm
def test_rerun_fails():
    assert False

def test_rates():
    record(record(assert_eval("asserted", bool, 1)))
    assert_eval("asserted", bool, 1)
    record(run_case("recorded", bool, 0))
    run_case("not recorded", bool, 1)
"""
GATED = """
import os, pytest
from deepeval_multirun import record
from tests.support.records import counted

@pytest.mark.parametrize("name", "abc")
def test_case(name):
    record(counted(name, int(os.environ.get(f"PASSES_{name}", 20)), 20))
    if os.environ.get("INTERRUPT"):
        raise KeyboardInterrupt
"""
GATE = "--multirun-baseline=base.json", "--multirun-save-baseline=base.json"


def summary_of(result):
    text = result.stdout.str()
    return text[text.index("LLM TESTS SUMMARY") : text.index("short test summary")]


def passes_in_baseline(suite):
    return {key: line.k for key, line in read_baseline(suite.path / "base.json").items()}


def test_one_summary_and_the_same_files_with_and_without_xdist(suite):
    suite.makepyfile(test_it=MIXED)
    suite.makeconftest(
        "def pytest_terminal_summary(terminalreporter): terminalreporter.line('OTHER')"
    )
    names = {
        "results": "r.jsonl",
        "html": "r.html",
        "markdown": "r.md",
        "save-baseline": "base.json",
    }
    flags = [f"--multirun-{flag}=out/{name}" for flag, name in names.items()]

    def run(*arguments):
        result = suite.runpytest_subprocess(
            "-p", "no:deepeval", "--junitxml=j.xml", *flags, *arguments
        )
        result.assert_outcomes(passed=6, failed=1)
        result.stdout.fnmatch_lines(["OTHER"])
        files = [(suite.path / "out" / name).read_text("utf-8") for name in names.values()]
        (suite.path / "out/base.json").unlink()
        assert len({each.record.origin.id for each in load_results("out/r.jsonl")}) == 1
        files[0] = re.sub(r'"origin": \{.*?\}', "", files[0])
        properties = ElementTree.parse(suite.path / "j.xml").iter("property")
        return (
            result,
            sorted(files[0].splitlines()),
            files[1:],
            sorted(str(p.attrib) for p in properties),
        )

    alone, *files_alone = run()
    spread, *files_spread = run("-n", "2", "--dist=loadgroup")
    assert summary_of(alone) == summary_of(spread)
    assert files_alone == files_spread
    alone.stdout.fnmatch_lines(
        [
            "RED: 1 failed. Also 7 passed, 1 allowed to fail.",
            "Test *Passed*Result",
            "test_it.py::test_rerun *4 / 4*PASSED",
            "FAILED TESTS",
            "test_it.py::test_rerun_fails *0 / 4*FAILED",
            "Total *1 / 2*50.0%",
            "A test's passes are shown over the passes that it needed, not its runs.",
            "Allowed to fail (1):",
            "  recorded*: 0 of 20, likely 0% to 16%",
            "Low confidence, to review (2):",
            "  voted-2 *GEval 3 of 5",
            "Rates that passed (2):",
            "  asserted *20 of 20*",
            "  asserted (2) *20 of 20*",
            "Spent: 40 judge requests, cost $0.0400.",
        ]
    )
    assert "inner" not in files_alone[1][2]
    assert len(load_results(suite.path / "out/r.jsonl")) == 8 + 2 + 3


def test_ids_of_several_assertions_in_one_test(suite):
    suite.makepyfile(
        test_it="""
        from deepeval_multirun import multirun_assert_test
        from tests.support.judges import SimulatedJudge, case, geval

        def test_it():
            for number in (1, 2, 1):
                multirun_assert_test(case(number), [geval(SimulatedJudge())])
        """
    )
    suite.runpytest(*GATE).stdout.fnmatch_lines(
        ["There is no baseline base.json yet*", "Saved 3 *"]
    )
    one, two = (fingerprint(f"question-{number}?") for number in (1, 2))
    assert set(passes_in_baseline(suite)) == {
        f"test_it.py::test_it#case-{asked}::correctness[geval]"
        for asked in (one, two, f"{one} (2)")
    }


def test_the_life_of_a_baseline(suite, monkeypatch):
    suite.makepyfile(GATED)
    assert suite.runpytest(*GATE).ret == 0

    monkeypatch.setenv("PASSES_a", "19")
    partial = suite.runpytest(*GATE, "-k", "[a]")
    partial.stdout.fnmatch_lines(["GREEN*No regression*"])
    partial.stdout.no_fnmatch_line("*missing from this run*")
    assert passes_in_baseline(suite) == {"a": 19, "b": 20, "c": 20}

    monkeypatch.setenv("PASSES_b", "5")
    regressed = suite.runpytest(*GATE)
    assert regressed.ret == pytest.ExitCode.TESTS_FAILED
    regressed.stdout.fnmatch_lines(
        [
            "Broken: b",
            "  5 of 20 passed, against 20 of 20*",
            "*accept it with: pytest*",
            "*not saved*",
        ]
    )

    monkeypatch.setenv("PASSES_a", "1")
    with monkeypatch.context() as patch:
        patch.setenv("INTERRUPT", "1")
        suite.runpytest(GATE[1], no_reraise_ctrlc=True).stdout.fnmatch_lines(["*cut short*"])
    assert passes_in_baseline(suite) == {"a": 19, "b": 20, "c": 20}

    assert suite.runpytest(GATE[1]).ret == 0
    assert passes_in_baseline(suite) == {"a": 1, "b": 5, "c": 20}


def test_one_id_in_two_tests_is_refused_and_the_results_are_kept(suite):
    suite.makepyfile(test_it=GATED.replace("counted(name,", "counted('same',"))
    result = suite.runpytest(*GATE, "--multirun-results=r.jsonl")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stdout.fnmatch_lines(["ERROR: Duplicate case id 'same' (in test_it.py::*"])
    assert len(load_results("r.jsonl")) == 3


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        *(
            ([f"--multirun-{name}=damaged.json/x"], f"Cannot write*--multirun-{name}*")
            for name in ("results", "html", "markdown", "save-baseline")
        ),
        (["--multirun-html=."], "Cannot write*"),
        (["--multirun-baseline=damaged.json"], "The baseline*is damaged*"),
        (["--multirun-html", "test_it.py"], "*would overwrite the Python file*"),
        (["--multirun-html=x", "--multirun-results=x"], "*both name*"),
    ],
)
def test_a_file_that_cannot_be_used_stops_the_run_before_it_starts(suite, flags, complaint):
    suite.makepyfile(test_it="def test_it(): open('ran', 'w').close()")
    suite.makefile(".json", damaged="{")
    result = suite.runpytest(*flags)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: {complaint}"])
    assert not (suite.path / "ran").exists()


def test_ini_paths_start_beside_the_ini_file_and_collecting_overwrites_nothing(suite, monkeypatch):
    suite.makeini("[pytest]\naddopts = -p no:asyncio\nmultirun_results = out/r.jsonl")
    suite.makepyfile(**{"sub/test_it": GATED})
    monkeypatch.chdir(suite.path / "sub")
    suite.runpytest()
    suite.runpytest("--collect-only")
    assert len(load_results(suite.path / "out/r.jsonl")) == 3


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_finished_cases_survive_a_kill_in_the_middle_of_a_test(suite, workers):
    suite.makepyfile(
        """
        import os, signal
        from deepeval_multirun import assert_eval

        def test_it():
            for name in "ab":
                assert_eval(name, bool, 1)
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        """
    )
    flags = "-p", "no:deepeval", "--multirun-results=r.jsonl", workers
    assert suite.runpytest_subprocess(*flags).ret != 0
    with pytest.warns(MultiRunWarning, match="was cut short"):
        assert [result.case_id for result in load_results("r.jsonl")] == ["a", "b"]


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_results_file_that_breaks_midway_fails_the_run_but_no_test(suite, workers):
    suite.makepyfile(
        """
        import os
        from deepeval_multirun import assert_eval

        def test_it():
            os.mkdir("r.jsonl")
            for name in "ab":
                assert_eval(name, bool, 1)
        """
    )
    flags = "--multirun-results=r.jsonl", "--multirun-markdown=r.md", workers
    result = suite.runpytest_subprocess("-p", "no:deepeval", *flags)
    result.assert_outcomes(passed=1)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stdout.fnmatch_lines(
        ["ERROR: Cannot write *r.jsonl (--multirun-results)*", "Wrote r.md"]
    )
    assert "RED: an error. Also 2 passed." in (suite.path / "r.md").read_text("utf-8")


def test_hostile_text_and_keys_on_a_narrow_ascii_terminal_and_in_every_file(suite):
    os.environ.update(COLUMNS="50", PYTHONIOENCODING="ascii", MY_API_KEY="very-secret-key")
    suite.makepyfile(
        r"""
        import os, pytest
        from deepeval_multirun import record
        from tests.support.records import voted

        TEXT = "\x1b[2J[red]<b>| \u65e5\u672c \ud800" + os.environ["MY_API_KEY"] + "x" * 99999

        def test_votes():
            record(voted(TEXT.replace("secret", ""), [1, 1, 1, 0, 0], text=TEXT, reason=TEXT))

        @pytest.mark.llm
        @pytest.mark.parametrize("x", [1], ids=["y" * 300 + "END"])
        def test_long(x): pass
        """
    )
    flags = [
        f"--multirun-{name}={name}.out" for name in ("results", "html", "markdown", "save-baseline")
    ]
    result = suite.runpytest_subprocess("-p", "no:deepeval", "--junitxml=junit.out", *flags)
    result.assert_outcomes(passed=2)
    (row,) = [line for line in result.outlines if line.endswith("PASSED")]
    assert (len(row) <= 50, "END]" in row) == (True, True)
    result.stdout.fnmatch_lines(["  *more characters)*: GEval 3 of 5"])
    written = [path.read_text("utf-8") for path in suite.path.glob("*.out")]
    assert len(written) == 5
    for text in (result.stdout.str(), *written):
        assert "\x1b" not in text
        assert "very-secret-key" not in text
    ElementTree.parse(suite.path / "junit.out")


def test_a_bystander_pays_nothing(suite):
    suite.makepyfile(
        """
        import sys

        def test_it():
            heavy = {"deepeval", "pydantic", "rich", "jinja2", "tenacity", "typer"}
            assert not heavy & set(sys.modules)
            assert len([name for name in sys.modules if name.startswith("deepeval_multirun")]) <= 6
        """
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        with_us = suite.runpytest_subprocess(
            "-q", "-p", "deepeval_multirun.pytest_plugin", "-W", "ignore"
        )
        without = suite.runpytest_subprocess("-q", "-W", "ignore")
    with_us.assert_outcomes(passed=1)
    assert with_us.outlines[:-1] == without.outlines[:-1]


def test_a_note_is_shown_and_stored_once(suite):
    suite.makepyfile(
        GATED.replace("    if os", "    notify('The cache is full.')\n    if os")
        + "from deepeval_multirun.recording import notify"
    )
    result = suite.runpytest("--multirun-results=r.jsonl")
    assert result.outlines.count("The cache is full.") == 1
    assert read_results(suite.path / "r.jsonl")[1] == [Notice("The cache is full.")]


def test_reruns_retries_and_repeats_ask_for_votes_of_their_own(suite):
    suite.makepyfile(
        """
        import pytest
        from deepeval_multirun.recording import running_test

        def test_once():
            assert not running_test().needs_fresh_votes()

        @pytest.mark.llm
        def test_rerun():
            assert running_test().needs_fresh_votes()

        @pytest.mark.flaky(reruns=1)
        def test_retried():
            assert running_test().needs_fresh_votes()

        @pytest.mark.repeat(2)
        def test_repeated():
            assert running_test().needs_fresh_votes()
        """
    )
    outcomes = suite.runpytest().parseoutcomes()
    assert (outcomes["passed"], outcomes["rerun"], "failed" in outcomes) == (5, 1, False)


def test_one_wrong_setting_is_printed_once_with_a_count(suite):
    suite.makepyfile(
        """
        import pytest
        from deepeval_multirun import multirun_assert_test
        from tests.support.judges import SimulatedJudge, case, geval

        @pytest.mark.parametrize("n", range(10))
        def test_it(n):
            multirun_assert_test(case(n), [geval(SimulatedJudge())], strategy="soon")
        """
    )
    result = suite.runpytest("-rN")
    result.assert_outcomes(failed=10)
    first_failure, summary = (line for line in result.outlines if "choose one of" in line)
    assert (first_failure.startswith("E "), summary.startswith("  ")) == (True, True)
    result.stdout.fnmatch_lines(["RED: 10 other failures."])


@pytest.mark.parametrize(("waits", "said"), [(0.9, True), (0.3, False)])
def test_the_summary_says_when_the_delay_took_most_of_the_run(waits, said):
    def waited(second):
        ended = Origin("run", f"2026-01-01T00:00:{second:02}+00:00", "0")
        return Record(id="a", kind="votes", origin=ended, delayed=4 * waits)

    side_by_side = [waited(second) for second in (4, 8, 12, 16, 20)] * 3
    assert ("MULTIRUN_RATE_LIMIT_DELAY=0" in str(delay_hint(side_by_side, 22))) == said
