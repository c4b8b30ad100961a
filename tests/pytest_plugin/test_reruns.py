"""The llm marker: how often a test is run, what each run gets, and what is reported."""

from xml.etree import ElementTree

import pytest

SCRIPTED = """
import pytest

def play(script):
    step = script.pop(0)
    print("RUN", step)
    assert step == "pass", f"the app said {step}"
"""


@pytest.fixture
def run(suite):
    def run(source, *arguments, subprocess=False):
        suite.makepyfile(scripted=SCRIPTED, test_it=source)
        path = suite.path / "test_it.py"
        path.write_text("from scripted import *\n" + path.read_text("utf-8"), encoding="utf-8")
        pytest_run = suite.runpytest_subprocess if subprocess else suite.runpytest
        return pytest_run("-p", "no:deepeval", *arguments)

    return run


def runs_of(result):
    return result.stdout.str().count("RUN ")


def scripted_test(script, marker="llm"):
    return f"@pytest.mark.{marker}\ndef test_it(script={script.split()}):\n    play(script)"


@pytest.mark.parametrize(
    ("script", "outcome", "row"),
    [
        ("pass pass pass pass", "passed", "4 / 4*PASSED"),
        ("pass no pass pass pass", "passed", "4 / 4*PASSED"),
        ("no no", "failed", "0 / 4*FAILED"),
        ("pass pass pass no no", "failed", "3 / 4*FAILED"),
    ],
)
def test_four_of_at_most_five(run, script, outcome, row):
    result = run(scripted_test(script), "-s", "--tb=no")
    result.assert_outcomes(**{outcome: 1})
    assert runs_of(result) == len(script.split())
    result.stdout.fnmatch_lines([f"test_it.py::test_it*{row}", "*To turn that off: --llm-flaky-*"])


def test_a_failure_shows_the_count_each_distinct_failure_once_and_one_runs_output(run, suite):
    result = run(
        scripted_test("red pass blue red", "llm(max_runs=4, min_passes=2)"), "--junitxml=j.xml"
    )
    shown = result.stdout.str()
    assert [shown.count(f"E       AssertionError: the app said {c}") for c in ("red", "blue")] == [
        1,
        1,
    ]
    result.stdout.fnmatch_lines(
        ["*failure in run 3*", "Passed 1 of 4 runs, 2 of at most 4 needed.", "*from runs 1, 4."]
    )
    assert runs_of(result) - shown.count('print("RUN "') == 1
    (junit_case,) = ElementTree.parse(suite.path / "j.xml").iter("testcase")
    assert junit_case.find("failure").get("message").startswith("Passed 1 of 4 runs")
    assert {each.get("name"): each.get("value") for each in junit_case.iter("property")} == {
        "multirun_runs": "4",
        "multirun_runs_passed": "1",
    }


def test_exit_first_and_last_failed_see_only_the_outcome(run):
    source = """
        @pytest.mark.llm
        def test_recovers(script=["no"] + ["pass"] * 4): play(script)
        @pytest.mark.llm
        def test_fails(): assert False
        def test_after(): pass
    """
    run(source, "-x").assert_outcomes(passed=1, failed=1)
    run(source, "--lf").assert_outcomes(failed=1)


def test_it_selects_by_marker_wherever_that_is_and_never_by_keyword(run, suite):
    suite.makepyfile(
        test_module="import pytest\npytestmark = pytest.mark.llm\ndef test(): print('RUN ')"
    )
    result = run(
        """
        @pytest.mark.llm(max_runs=3)
        class TestClass:
            def test_inherits(self): play(["pass"])
            @pytest.mark.llm(min_passes=3)
            def test_refines(self): play(["pass"])

        @pytest.mark.parametrize("x", ["llm", pytest.param("other", marks=pytest.mark.llm)])
        def test_parameter(x): play(["pass"])

        @pytest.mark.llm
        @pytest.mark.langsmith_dataset
        def test_excluded(): play(["pass"])
        """,
        "-s",
    )
    result.assert_outcomes(passed=6)
    assert runs_of(result) == 4 + 2 + 3 + 1 + 4 + 1
    result.stdout.fnmatch_lines(["Total*4 / 4*100.0%"])


@pytest.mark.parametrize("plugin", ["asyncio", "anyio"])
def test_async_tests(run, plugin):
    result = run(
        f"""
        @pytest.fixture
        def anyio_backend(): return "asyncio"

        @pytest.mark.llm
        @pytest.mark.{plugin}
        class TestAsync:
            async def test_method(self, script=["no"] + ["pass"] * 4):
                assert not vars(self)
                self.used = True
                play(script)

        @pytest.mark.llm
        @pytest.mark.{plugin}
        async def test_function(): play(["no"])
        """,
        *("-s", "--tb=no"),
    )
    result.assert_outcomes(passed=1, failed=1)
    assert runs_of(result) == 5 + 2


def test_fresh_function_state_and_wider_fixtures_once_even_for_the_last_test(run):
    result = run(
        """
        import unittest

        @pytest.fixture(scope="module", autouse=True)
        def wide():
            print("<module>"); yield; print("</module>")

        @pytest.fixture
        def fresh(): return []

        @pytest.mark.llm(min_passes=5)
        class TestPlain:
            @pytest.fixture(autouse=True)
            def prepare(self): self.prepared = True

            def test_it(self, fresh, tmp_path):
                assert (fresh, vars(self), list(tmp_path.iterdir())) == ([], {"prepared": True}, [])
                fresh.append(1); self.used = True; (tmp_path / "x").touch()

        @pytest.mark.llm
        class TestUnit(unittest.TestCase):
            script = ["no"] + ["pass"] * 4
            @classmethod
            def setUpClass(cls): print("<class>")
            def setUp(self): print("<run>")

            def test_it(self):
                self.assertFalse(hasattr(self, "used"))
                self.used = True
                play(self.script)
        """,
        "-s",
    )
    result.assert_outcomes(passed=2)
    counts = [
        result.stdout.str().count(tag) for tag in ("<module>", "</module>", "<class>", "<run>")
    ]
    assert counts == [1, 1, 1, 5]


def test_fixture_errors_are_errors(run):
    result = run(
        """
        @pytest.fixture(scope="module")
        def broken():
            print("<broken>"); raise OSError("no database")
        @pytest.fixture
        def shaky(script=["no"] + ["pass"] * 4): play(script)
        @pytest.fixture
        def leaky(script=["pass", "leak", "pass", "pass"]):
            yield; play(script)
        @pytest.fixture(scope="module")
        def bad_ending():
            yield; raise OSError("cannot close")

        pytestmark = pytest.mark.llm
        def test_broken(broken): pass
        def test_shaky(shaky): pass
        def test_leaky(leaky): pass
        def test_last(bad_ending): pass
        """,
        *("-s", "--tb=no"),
    )
    result.assert_outcomes(passed=3, errors=3)
    assert result.stdout.str().count("<broken>") == 4
    result.stdout.fnmatch_lines(
        ["*test_broken*0 / 4*ERROR", "ERROR*test_leaky*leak*", "ERROR*cannot close"]
    )


def test_skip_and_xfail_keep_their_meaning(run):
    result = run(
        """
        pytestmark = pytest.mark.llm
        @pytest.mark.skip
        def test_marked_skip(): play(["no"])
        def test_skips(): print("RUN "); pytest.skip()
        @pytest.mark.xfail
        def test_xfail(): play(["no"])
        @pytest.mark.xfail
        def test_xpass(): play(["pass"])
        @pytest.mark.xfail(strict=True)
        def test_strict_xpass(): play(["pass"])
        @pytest.mark.xfail(strict=True)
        def test_one_lucky_run(script=["pass", "no"]): play(script)
        """,
        *("-s", "--tb=no"),
    )
    result.assert_outcomes(skipped=2, xfailed=2, xpassed=1, failed=1)
    assert runs_of(result) == 1 + 1 + 4 + 4 + 2


def test_our_error_ends_the_test(run):
    result = run(
        """
        from deepeval_multirun import BudgetExceededError
        @pytest.mark.llm
        def test_it():
            print("RUN "); raise BudgetExceededError("used up")
        """,
        *("-s", "--tb=no"),
    )
    result.assert_outcomes(failed=1)
    assert runs_of(result) == 1
    result.stdout.fnmatch_lines(["*test_it*0 / 4*ERROR"])


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests are new in pytest 9")
def test_subtests_count_towards_their_run_and_log_nothing(run):
    result = run(
        """
        pytestmark = pytest.mark.llm
        def test_recovers(subtests, script=["no"] + ["pass"] * 4):
            with subtests.test("part"): play(script)
        def test_fails(subtests):
            with subtests.test("part"): play(["never"])
        """
    )
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["E*the app said never", "Passed 0 of 2 runs*"])


def test_beside_rerunfailures_and_repeat(run):
    result = run(scripted_test("no no no no"), "--reruns=3", "--count=2", "-s", "--tb=no")
    result.assert_outcomes(failed=2)
    assert runs_of(result) == 4


def test_every_run_has_its_own_timeout(run):
    source = (
        "import time\n@pytest.mark.llm\n@pytest.mark.timeout(0.2)\ndef test_it(): time.sleep(999)"
    )
    result = run(source, subprocess=True)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["Passed 0 of 2 runs*"])


@pytest.mark.parametrize(
    "order", [("llm_flaky", "deepeval_multirun"), ("deepeval_multirun", "llm_flaky")]
)
def test_with_a_stand_in_for_llm_flaky_in_either_load_order(run, suite, order):
    suite.makepyfile(
        llm_flaky="""
        def pytest_addoption(parser):
            for name in ("max-runs", "min-passes", "exclude-marker", "title"):
                parser.addoption(f"--llm-flaky-{name}")
            parser.addoption("--no-llm-flaky-report", action="store_true")
        def pytest_collection_modifyitems():
            raise AssertionError("still active")
        """
    )
    suite.syspathinsert()
    result = run(
        scripted_test("pass pass"), "-p", order[0], "-p", order[1], "--llm-flaky-max-runs=3"
    )
    result.assert_outcomes(passed=1)


def test_strongest_setting_first(run, suite, monkeypatch):
    def runs(*arguments, marker="llm"):
        return runs_of(run(scripted_test("pass " * 9, marker), "-s", *arguments))

    suite.makeini(
        "[pytest]\naddopts = -p no:asyncio\nllm_flaky_max_runs = 9\nllm_flaky_title = MY TITLE"
    )
    assert runs() == 8
    assert runs("--llm-flaky-max-runs=7") == 6
    assert runs("--llm-flaky-min-passes=3") == 3
    assert runs("--llm-flaky-exclude-marker=llm") == 1
    monkeypatch.setenv("FLAKY_MAX_RUNS", " 3 ")
    assert runs("--llm-flaky-max-runs=7") == 2
    assert runs(marker="llm(max_runs=1)") == 1
    assert runs(marker="llm\n@pytest.mark.flaky(max_runs=6, min_passes=5)") == 5
    run(scripted_test("pass pass")).stdout.fnmatch_lines(["=* MY TITLE =*", "Test *Passed*Result"])
    run(scripted_test("pass pass"), "--no-llm-flaky-report").stdout.no_fnmatch_line("*MY TITLE*")


@pytest.mark.parametrize(
    ("marker", "arguments", "complaint"),
    [
        ("llm(max_runs=2, min_passes=3)", [], "min_passes=3 (marker on test_it.py::test_it)*"),
        ("llm(max_runs=1001)", [], "max_runs=1001*from 1 to 1,000*"),
        ("llm(max_run=3)", [], "*cannot take 'max_run'*"),
        ("llm(threshold=80)", [], "threshold=80*0.8 means 80%*"),
        ("llm(threshold=0.8, max_runs=10)", [], "max_runs=10*could never pass*"),
        ("llm", ["--llm-flaky-max-runs=many"], "--llm-flaky-max-runs='many' (command line)*"),
        ("llm", ["-o", "llm_flaky_min_passes=0"], "llm_flaky_min_passes='0' (ini file)*"),
        ("llm(max_runs=0)", ["-n", "2"], "max_runs=0 (marker on*"),
    ],
)
def test_a_bad_setting_is_a_usage_error_before_any_test(run, marker, arguments, complaint):
    source = "def test_first(): play(['pass'])\n" + scripted_test("pass", marker)
    result = run(source, "-s", *arguments, subprocess="-n" in arguments)
    assert (result.ret, runs_of(result)) == (pytest.ExitCode.USAGE_ERROR, 0)
    result.stderr.fnmatch_lines([f"ERROR: {complaint}"])


@pytest.mark.parametrize(
    ("script", "runs", "said"),
    [
        ("pass " * 100, 24, "*24 of 24*PASSED"),
        ("no " * 100, 8, "FAIL. 0 of 8 passed*below the threshold of 0.8*"),
        ("pass pass no pass pass " * 20, 100, "*too near the threshold*max_runs=100*"),
    ],
    ids=["pass", "fail", "inconclusive"],
)
def test_a_rate_verdict_on_a_whole_test(run, script, runs, said):
    result = run(scripted_test(script, "llm(threshold=0.8, max_runs=100)"), "-s", "--tb=short")
    result.assert_outcomes(**{"passed" if runs == 24 else "failed": 1})
    assert runs_of(result) == runs
    result.stdout.fnmatch_lines([said])
