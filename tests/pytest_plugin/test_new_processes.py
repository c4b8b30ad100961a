"""Confirming in real pytest processes, where each further output is a fresh run.

Most of these suites are marked tests with no DeepEval, whose import is most of a round's time.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from deepeval_multirun import load_results
from tests.support import programs
from tests.support.confirming import GATE, SAVE, calls, standings, standings_of_a_run_cut_short
from tests.support.programs import needs_deepevals_tracing, script

APP = '''
import json, os, uuid
from pathlib import Path

def answer(question):
    """By its script, whose last letter repeats, however many processes the run takes."""
    with Path("calls").open("a") as calls:
        calls.write(question + " ")
    script = json.loads(os.environ["SCRIPTS"]).get(question, "p")
    letter = script[min(Path("calls").read_text().split().count(question), len(script)) - 1]
    if letter == "x":
        os._exit(3)
    return f"{letter} {uuid.uuid4()}"
'''
MARKED = """
import os, pytest
from app import answer

OUTPUTS = [{"question": each} for each in "abc"]
ANSWERS = {each: answer(each) for each in "abc"}

@pytest.mark.llm
@pytest.mark.parametrize("golden", OUTPUTS)
def test_it(golden):
    assert ANSWERS[golden["question"]] >= "p"
"""
JUDGED = """
import pytest
from app import answer
from deepeval import assert_test
from deepeval.test_case import LLMTestCase
from tests.support.judges import SyncOnlyMetric, geval

METRICS = [SyncOnlyMetric(lambda case: float(case.actual_output >= "p"))]
CASES = [LLMTestCase(input=each, actual_output=answer(each)) for each in "abc"]

@pytest.mark.parametrize("case", CASES)
def test_it(case):
    assert_test(case, METRICS)
"""
CONFIRM = "--multirun-confirm", "--multirun-results=r.jsonl", "--multirun-samples=3"
LIGHT = "-p", "no:deepeval", "-p", "no:hypothesispytest"


@pytest.fixture
def run(suite, monkeypatch):
    def run(*flags, **scripts):
        monkeypatch.setenv("SCRIPTS", json.dumps(scripts))
        Path("calls").write_text("", "utf-8")
        light = () if "--multirun" in flags else LIGHT
        return suite.runpytest_subprocess(*CONFIRM, *light, *flags)

    suite.makepyfile(app=APP, test_it=MARKED)
    return run


def rounds(result):
    return [line for line in result.outlines if line.startswith("Round ")]


@pytest.mark.parametrize("workers", ["-n0", pytest.param("-n2", marks=pytest.mark.slow)])
def test_outputs_at_import_are_drawn_again_and_each_test_is_reported_once(run, workers):
    saving = run(SAVE, workers, c="fpf")
    saving.assert_outcomes(passed=2, xfailed=1)
    assert len(rounds(saving)) == 2

    result = run(GATE, workers, "--junitxml=j.xml", "-v", a="fffp", b="f", c="f")
    result.assert_outcomes(passed=1, failed=1, xfailed=1)
    assert (result.ret, standings()) == (1, ["FLAKY", "BROKEN", "KNOWN"])
    result.stdout.fnmatch_lines(["Round 2: 2 tests in *new process*, to confirm failures"])
    cases = ElementTree.parse("j.xml").findall(".//testcase")
    assert sorted(each.get("name") for each in cases) == [f"test_it[golden{n}]" for n in range(3)]
    last_failed = json.loads(Path(".pytest_cache/v/cache/lastfailed").read_text("utf-8"))
    assert list(last_failed) == ["test_it.py::test_it[golden1]"]


@pytest.mark.slow
def test_a_suite_as_deepeval_teaches_it_within_one_budget(suite, run, server, monkeypatch):
    suite.makepyfile(test_it=JUDGED.replace("METRICS = [", "METRICS = [geval(), "))
    run(SAVE, "--multirun").assert_outcomes(passed=3)
    assert server.requests == 3 * 3 * 5

    run(GATE, "--multirun", a="fp").assert_outcomes(passed=3)
    assert (standings()[0], calls()["a"], server.requests) == ("FLAKY", 3, 45 + 3 * 5)

    monkeypatch.setenv("MULTIRUN_MAX_REQUESTS", "40")  # A custom metric's vote counts as one.
    over = run(SAVE, "--multirun")
    over.stdout.fnmatch_lines(["*not saved, as the budget or the judge gave out*"])
    assert (over.ret, server.requests) == (1, 60 + 20)


@pytest.mark.slow
@needs_deepevals_tracing
def test_deepevals_table_shows_each_test_once(suite, run, monkeypatch):
    # This decorator saves DeepEval's table as it is imported, in every round too.
    logged = "import deepeval\n@deepeval.log_hyperparameters\ndef settings(): return {'model': 'a'}"
    suite.makepyfile(test_it=f"{JUDGED}\n{logged}")
    run(SAVE, "--multirun")
    for where in ([], ["--multirun-same-process", "-k", "case0"]):
        Path("calls").write_text("", "utf-8")
        monkeypatch.setenv("SCRIPTS", json.dumps({"a": "fp"}))
        command = script("deepeval"), "test", "run", "test_it.py", "--multirun", GATE, *CONFIRM
        printed = programs.run(*command, *where).stdout
        rows = "Passed: 0 | Failed: 1" if where else "Passed: 2 | Failed: 1"
        assert rows in " ".join(printed.split()), printed
        assert standings()[0] == ("BROKEN" if where else "FLAKY")


@pytest.mark.slow
@needs_deepevals_tracing
def test_deepevals_cache_answers_a_first_output_under_confirming(suite, run, server, monkeypatch):
    steady = JUDGED.replace("answer(each)", "answer(each)[0]").replace('"abc"', '"ab"')
    suite.makepyfile(test_it=re.sub(r"METRICS = .*", "METRICS = [geval()]", steady))
    run(SAVE, "--multirun").assert_outcomes(passed=2)
    command = script("deepeval"), "test", "run", "test_it.py", "-c", "--multirun", GATE, *CONFIRM
    paid = []
    for _ in range(2):
        before = server.requests
        programs.succeed(*command)
        paid.append(server.requests - before)
    assert (paid, standings()) == ([10, 0], ["PASSED", "PASSED"])


def test_a_parameter_that_its_test_changes_and_a_list_in_any_order(suite, run):
    suite.makepyfile(
        test_it="""
        import pytest
        from app import answer
        from pathlib import Path

        answer("import")
        CHATS = [["a"], ["b"]][:: (-1) ** Path("calls").read_text().count("import")]

        @pytest.mark.llm
        @pytest.mark.parametrize("chat", CHATS)
        def test_it(chat):
            chat.append("more")
            assert answer(chat[0]) >= "p" and len(chat) == 2
        """
    )
    run(SAVE, b="f").assert_outcomes(passed=1, xfailed=1)
    run(GATE, a="ffp", b="f").assert_outcomes(passed=1, xfailed=1)
    assert (calls()["a"], calls()["b"]) == (5, 1)


ROWS = """
import pytest
from pathlib import Path
from app import answer

class Row:
    def __init__(self, question):
        self.question, self.answer = question, answer(question)

TURN = Path("calls").read_text().split().count("a")
ROWS = [Row(each) for each in "abcabc"[TURN % 3 :][:3]]
"""


@pytest.mark.slow
def test_rows_that_hold_outputs_and_come_in_any_order(suite, run):
    test = """
from deepeval_multirun import record
from tests.support.records import voted

@pytest.mark.parametrize("row", ROWS)
def test_it(row, request):
    fields = {"question": row.question, "text": row.answer, "named": False}
    record(voted(request.node.nodeid, [row.answer >= "p"], **fields))
"""
    suite.makepyfile(test_it=ROWS + test)
    run(SAVE)
    assert (run(GATE, b="f").ret, standings()) == (1, ["PASSED", "BROKEN", "PASSED"])

    # With nothing in a row to know it by, the run stops and says so.
    suite.makepyfile(
        test_it=ROWS.replace("Row:", "Row:\n    __slots__ = 'question', 'answer'") + test
    )
    run(SAVE).stdout.fnmatch_lines(["*gave this test another one's question*ids=*", "*not saved*"])


def test_tests_outside_the_root_folder_and_a_module_that_hides_one_of_pythons(suite, run):
    suite.makefile(".ini", **{"ci/pytest": "[pytest]\nasyncio_default_fixture_loop_scope=function"})
    suite.makepyfile(secrets="raise ImportError", **{"tests/test_it": MARKED, "tests/app": APP})
    run(SAVE, "--collect-only")
    flags = "-c", "ci/pytest.ini", "tests", SAVE, *CONFIRM, *LIGHT
    assert "3 passed" in programs.succeed(script("pytest"), *flags)


def test_exit_first_confirms_one_and_stepwise_goes_on_from_the_first_failure(run):
    run(SAVE)
    run(GATE, "-x", a="f", b="f")
    assert standings_of_a_run_cut_short() == ["BROKEN", None, "PASSED"]
    run(GATE, "--sw", a="f", b="f")
    assert run(GATE, "--sw", a="f").ret == 1


@pytest.mark.slow
def test_a_budget_that_is_an_argument_is_not_renewed_in_each_round(suite, run, server):
    metrics = (
        "from deepeval_multirun import multirun\nMETRICS = [multirun(geval(), max_requests=20)]"
    )
    suite.makepyfile(test_it=f"{JUDGED}\n{metrics}")
    assert (run(SAVE, "--multirun").ret, server.requests) == (1, 20)


def test_what_a_shared_fixture_judges_is_no_case_of_the_test_that_is_run_again(suite, run):
    suite.makepyfile(
        test_it="""
        import pytest
        from app import answer
        from deepeval_multirun import record
        from tests.support.records import voted

        def judge(name):
            record(voted(name, [answer(name) >= "p"], question=name))

        @pytest.fixture(scope="session", autouse=True)
        def shared(): judge("shared")

        def test_first(): pass
        def test_second(): judge("b")
        """
    )
    run(SAVE)
    run(GATE, b="fp")
    assert standings() == ["FLAKY", "PASSED"]
    assert [each.record.id for each in load_results("r.jsonl") if each.record.run] == [
        "shared (run 2)",
        "shared (run 3)",
    ]


def test_a_round_that_dies_or_loses_its_test_leaves_the_failure_red(suite, run):
    run(SAVE)
    died = run(GATE, "--multirun-min-pass-rate=0", a="fx")
    died.assert_outcomes(passed=2, failed=1)
    died.stdout.fnmatch_lines(["The new process ended with the exit code 3*", "UNCONFIRMED*"])
    assert standings() == [None, "PASSED", "PASSED"]
    run(SAVE, a="px").stdout.fnmatch_lines(["*not saved, as 3 tests ended in an error*"])

    suite.makepyfile(test_it=f"{MARKED}if ANSWERS['a'] >= 'p': del test_it")
    lost = run(GATE, a="fp")
    lost.assert_outcomes(passed=2, failed=1)
    lost.stdout.fnmatch_lines(["The new process did not collect this test*"])


def test_a_round_can_take_the_first_rounds_port_and_keeps_its_shard(suite, run):
    suite.makeconftest(
        """
        import os, socket, pytest
        from pathlib import Path

        @pytest.fixture(scope="session", autouse=True)
        def server():
            port = int(Path("port").read_text()) if Path("port").exists() else 0
            with socket.create_server(("127.0.0.1", port)) as listening:
                Path("port").write_text(str(listening.getsockname()[1]))
                assert "LEFT_BY_A_TEST" not in os.environ
                os.environ["LEFT_BY_A_TEST"] = "1"
                yield

        def pytest_collection_modifyitems(items):
            items[:] = items[1::2]

        def pytest_sessionfinish(session):
            if not hasattr(session.config, "workerinput"):
                with open("calls", "a") as calls:
                    calls.write("report ")
        """
    )
    suite.makepyfile(test_a_first="from app import answer\nanswer('other')\ndef test_it(): pass")
    run(SAVE).assert_outcomes(passed=2)
    assert [calls()[each] for each in ("a", "other", "report")] == [3, 1, 1]


def test_a_baseline_is_confirmed_in_the_way_that_it_was_drawn(run):
    run(SAVE, "--multirun-same-process")
    result = run(GATE, a="fp")
    result.stdout.fnmatch_lines(["Failures are confirmed in one process*pytest *--multirun-accept"])
    assert (rounds(result), calls()["a"], standings()[0]) == ([], 1, "BROKEN")

    assert len(rounds(run(GATE, SAVE))) == 2
    assert len(rounds(run(GATE, a="fp"))) == 2
    asked = run(GATE, "--multirun-same-process")
    asked.stdout.fnmatch_lines(["The baseline was drawn in new processes, but*"])


@pytest.mark.slow
def test_when_everything_breaks_ten_are_confirmed(suite, run):
    suite.makepyfile(test_it=MARKED.replace('"abc"', '"abcdefghijkl"'))
    run(SAVE, "--multirun-samples=5")
    result = run(GATE, **dict.fromkeys("abcdefghijkl", "f"))
    assert Counter(standings()) == {"BROKEN": 10, None: 2}
    assert (result.parseoutcomes()["failed"], len(rounds(result))) == (12, 4)


def test_pytest_randomly_draws_other_numbers_in_each_round(suite, run):
    pytest.importorskip("pytest_randomly")
    draws = "@pytest.mark.llm\ndef test_it(): app.answer(str(random.random()))"
    suite.makepyfile(test_it=f"import pytest, random, app\n{draws}")
    run(SAVE, "-p", "randomly").assert_outcomes(passed=1)
    assert len(calls()) == 3
    run(SAVE, "-p", "randomly", "--randomly-seed=1").assert_outcomes(passed=1)
    assert len(with_a_seed := calls()) == 3
    run(SAVE, "-p", "randomly", "--randomly-seed=1").assert_outcomes(passed=1)
    assert calls() == with_a_seed
    run(SAVE, "-p", "randomly", "--multirun-same-process").assert_outcomes(passed=1)
    assert len(calls()) == 3

    at_import = "app.answer(str(random.random()))\n@pytest.mark.llm\ndef test_it(): pass"
    suite.makepyfile(test_it=f"import pytest, random, app\n{at_import}")
    run(SAVE, "-p", "randomly", "--randomly-seed=1").assert_outcomes(passed=1)
    assert len(calls()) == 3


def test_pytest_randomly_lets_no_coin_toss_meet_a_threshold(suite):
    pytest.importorskip("pytest_randomly")
    suite.makepyfile(
        """
        import pytest, random

        @pytest.mark.llm(threshold=0.8)
        @pytest.mark.parametrize("attempt", range(10))
        def test_it(attempt):
            assert random.random() < 0.5
        """
    )
    result = suite.runpytest_subprocess(*LIGHT, "-p", "randomly", "--randomly-seed=1")
    result.assert_outcomes(failed=10)


def test_coverage_is_of_the_first_round(suite, run):
    pytest.importorskip("pytest_cov")
    # The oldest pytest-asyncio does not know the option that newer ones ask for.
    strict = ["-W", "error", "-W", "ignore:Unknown config option"]
    result = run(SAVE, "--cov=app", "--cov-report=term", *strict)
    result.assert_outcomes(passed=3)
    assert len(re.findall(r"^app\.py +10 +1 ", result.stdout.str(), re.M)) == 1


STUCK = """
import os, subprocess, sys, time, pytest
from pathlib import Path

@pytest.fixture
def server():
    yield subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    Path("torn down").write_text(str(os.getpid()))

@pytest.mark.llm
def test_it(request):
    if Path("stuck").exists() and hasattr(request.config, "workerinput"):
        Path("pids").write_text(f"{os.getpid()} {request.getfixturevalue('server').pid}")
        time.sleep(60)
    assert not Path("stuck").exists()
"""


def soon(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z " not in stat.read_text("utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_an_interruption_leaves_no_process_behind(suite, run, how):
    suite.makepyfile(test_it=STUCK)
    run(SAVE)
    Path("stuck").touch()
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", GATE, *CONFIRM, *LIGHT],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        assert soon(lambda: Path("pids").exists() and Path("pids").read_text("utf-8"))
        os.kill(parent.pid, getattr(signal, how))
        printed = parent.communicate()[0]
    pids = Path("pids").read_text("utf-8").split()
    assert soon(lambda: not any(map(is_running, pids)))
    assert Path("torn down").read_text("utf-8") == pids[0]
    if how == "SIGINT":
        assert (parent.returncode, "1 failed" in printed) == (2, True)
        assert standings_of_a_run_cut_short() == [None]
