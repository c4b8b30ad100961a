"""A known or forgiven failure hides nothing else, and what the author expects is not red."""

from pathlib import Path

import pytest

from deepeval_multirun.gate import saving
from tests.support import programs
from tests.support.confirming import (
    GATE,
    HEAD,
    PLAIN,
    SAVE,
    calls,
    command,
    scripted_runs,
    standings,
)
from tests.support.programs import needs_deepevals_tracing, script

CLASSIFIED = """
from deepeval.classifiers import Classifier
from tests.support.judges import SimulatedJudge

class Labelling(SimulatedJudge):
    async def a_generate(self, prompt, schema=None):
        return schema(label=os.environ.get("LABEL", "clean"), reason="Simulated.")

@each
def test_it(question):
    judged = case(question)
    judged.expected_labels = {"privacy": "clean"}
    privacy = Classifier(name="privacy", labels=["leak", "clean"], model=Labelling())
    assert_test(judged, [METRIC], classifiers=[privacy])
"""
TRACED = """
from deepeval.dataset import Golden
from deepeval.tracing import observe, update_current_span

@observe(metrics=[SyncOnlyMetric(lambda case: float("LEAK" not in os.environ))])
def retrieve(question):
    update_current_span(test_case=LLMTestCase(input=question, actual_output="A page."))

@observe()
def bot(question):
    retrieve(question)
    return answer(question)

def test_it():
    bot("a")
    assert_test(golden=Golden(input="a"), metrics=[METRIC])
"""


@pytest.fixture
def run(suite, monkeypatch):
    return scripted_runs(suite, monkeypatch)


def test_a_known_failure_hides_no_classifier(suite, run, monkeypatch):
    pytest.importorskip("deepeval.classifiers")
    suite.makepyfile(test_it=HEAD + CLASSIFIED)
    run(SAVE, a="f")
    run(GATE, a="f", b="fp").assert_outcomes(passed=3, xfailed=1)

    monkeypatch.setenv("LABEL", "leak")
    result = run(GATE, "-k", "it[a]", a="f")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*privacy (label: leak, expected: clean*"])
    assert command("gate base.json r.jsonl").exit_code == 2
    assert run(GATE, "-k", "it[a]", "--multirun-min-pass-rate=0", a="f").ret == 1


@pytest.mark.slow
@needs_deepevals_tracing
def test_a_known_failure_hides_no_metric_on_a_span(suite, monkeypatch):
    if not hasattr(pytest.importorskip("deepeval.evaluate.execute"), "trace_scope"):
        pytest.skip("this DeepEval does not assert on the running test's trace")
    suite.makepyfile(test_it=HEAD + TRACED)
    monkeypatch.setenv("SCRIPTS", '{"a": "f"}')
    run = script("deepeval"), "test", "run", "test_it.py", "--multirun", "--multirun-confirm"
    programs.succeed(*run, SAVE, "--multirun-same-process")
    assert "1 xfailed" in programs.succeed(*run, GATE)
    monkeypatch.setenv("LEAK", "1")
    assert "1 failed" in programs.run(*run, GATE).stdout


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
@pytest.mark.parametrize("marker", ["", "@pytest.mark.llm"])
@pytest.mark.parametrize("body", ["pass", "assert_test(case('e'), [METRIC])"])
def test_a_failed_subtest_stands_though_its_test_skips(suite, run, marker, body):
    skipping = f"""
{marker}
def test_then_skips(subtests):
    {body}
    with subtests.test("anywhere"):
        assert answer("part") >= "p"
    pytest.skip("The rest needs a GPU.")
"""
    suite.makepyfile(test_it=PLAIN + skipping)
    assert run(SAVE).ret == run(GATE).ret == 0
    assert run(GATE, part="f").ret == 1


def test_a_loop_in_unittest_is_not_forgiven_for_the_cases_that_it_never_judged(suite, monkeypatch):
    loop = """
import unittest

class TestHard(unittest.TestCase):
    def test_all(self):
        for number in range(20):
            assert_test(LLMTestCase(input=str(number), actual_output="f"), [METRIC])
"""
    suite.makepyfile(test_it=PLAIN + loop)
    monkeypatch.setenv("SCRIPTS", "{}")
    result = suite.runpytest("--multirun", "--multirun-min-pass-rate=0.5")
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(["*This failure ended a loop*"])


def test_unittest_may_expect_a_failure_while_saving_and_under_a_minimum(suite, run):
    expecting = """
import unittest

class TestExpecting(unittest.TestCase):
    def test_raises(self):
        with self.assertRaises(AssertionError):
            assert_test(case("x1"), [METRIC])

    def test_raises_from_a_call(self):
        self.assertRaises(AssertionError, assert_test, case("x2"), [METRIC])

    @unittest.expectedFailure
    def test_expected(self):
        assert_test(case("x3"), [METRIC])
"""
    suite.makepyfile(test_it=PLAIN + expecting)
    for flags in ([SAVE], [GATE], [GATE, "--multirun-min-pass-rate=0.5"]):
        result = run(*flags, x1="f", x2="f", x3="f")
        result.assert_outcomes(passed=6, xfailed=1)
        assert result.ret == 0


@pytest.mark.parametrize(
    "test",
    [
        "def test_it(question): assert_test(case(question), [METRIC])",
        "@pytest.mark.llm\ndef test_it(question): assert answer(question) >= 'p'",
    ],
    ids=["plain", "marked"],
)
def test_a_watched_case_may_be_marked_xfail(suite, run, test):
    marking = """
def pytest_generate_tests(metafunc):
    marks = [pytest.mark.xfail] if "XFAIL" in json.loads(os.environ["SCRIPTS"]) else []
    metafunc.parametrize("question", [pytest.param("a", marks=marks), "b", "c"])
"""
    suite.makepyfile(test_it=f"{HEAD}{marking}\n{test}")
    run(SAVE)
    result = run(GATE, a="f", XFAIL="")
    result.assert_outcomes(passed=2, xfailed=1)
    assert (result.ret, calls()["a"], command("gate base.json r.jsonl").exit_code) == (0, 1, 0)


@pytest.mark.parametrize(
    "test",
    [
        "@each\ndef test_it(question):\n"
        "    assert_test(case(question).model_copy(update={'name': question}), [METRIC])",
        "@each\ndef test_it(question): assert_test(case(question), [METRIC])",
        "@pytest.mark.parametrize('golden', [{'input': each} for each in 'abcd'])\n"
        "def test_it(golden): assert_test(case(golden['input']), [METRIC])",
        "def test_it():\n    for question in 'abcd': assert_test(case(question), [METRIC])",
        "@each\n@pytest.mark.llm\ndef test_it(question): assert answer(question) >= 'p'",
    ],
    ids=["named", "unnamed", "numbered", "loop", "marked"],
)
def test_every_repeat_stands_as_its_test_does(suite, run, test):
    suite.makepyfile(test_it=HEAD + test)
    run(SAVE, a="f")
    saved = Path("base.json").read_text("utf-8")
    assert run(GATE, "--count=2", "--multirun-update", a="f").ret == 0
    assert run(GATE, "--count=2", "--multirun-update", "-k", "2-2", a="f", b="f").ret == 1
    run(SAVE, "--count=2", a="f")
    assert Path("base.json").read_text("utf-8") == saved

    result = run(GATE, "--count=2", "--multirun-complete", a="f")
    assert (result.ret, sorted(standings())) == (0, 2 * ["KNOWN"] + 6 * ["PASSED"])
    assert command("gate base.json r.jsonl --complete").exit_code == 0

    assert run(GATE, "--count=2", a="f", b="pf").ret == 1
    assert sorted(standings()) == ["BROKEN"] + 2 * ["KNOWN"] + 5 * ["PASSED"]
    assert command("gate base.json r.jsonl").exit_code == 1


def test_an_older_baseline_that_has_a_line_for_each_repeat_keeps_them(run, monkeypatch):
    with monkeypatch.context() as as_released:
        as_released.setattr(saving, "_first_repeats", lambda cases, _: cases)
        run(SAVE, "--count=2", a="fffffp")
    assert run(GATE, "--count=2", "--multirun-complete", a="f").ret == 1
    assert standings()[:2] == ["KNOWN", "BROKEN"]


def test_a_test_is_told_which_run_it_is_in(suite, run):
    counting = """
@pytest.fixture
def number(request):
    return request.node.execution_count

@pytest.mark.llm
def test_marked(number):
    answer(f"marked-{number}")

def test_plain(request):
    answer(f"plain-{request.node.execution_count}")
    assert_test(case("a"), [METRIC])
"""
    suite.makepyfile(test_it=HEAD + counting)
    for flags in ([], ["--reruns=2"]):
        run(SAVE, "--multirun-samples=3", *flags).assert_outcomes(passed=2)
        told = {f"{kind}-{number}": 1 for kind in ("marked", "plain") for number in (1, 2, 3)}
        assert calls() == {**told, "a": 3}


def test_no_name_starts_a_command_for_the_ci_service(suite, run, monkeypatch):
    named = """
def test_it():
    name = "::warning::a ##[error]b ##vso[task.complete]"
    metric = geval(SimulatedJudge(0.9 if answer("a") >= "p" else 0.1), "::error::m")
    output = "x" + chr(10) + "::stop::"
    assert_test(LLMTestCase(name=name, input="::notice::q", actual_output=output), [metric])
from tests.support.judges import SimulatedJudge, geval
"""
    monkeypatch.setenv(
        "CI", "true"
    )  # There pytest prints whole messages, with nothing before them.
    suite.makepyfile(test_it=HEAD + named)
    printed = run(SAVE, "-rA").outlines + run(GATE, "-rA", a="f").outlines
    for line in (
        "gate base.json r.jsonl",
        "report r.jsonl",
        "history r.jsonl",
        "plan --results r.jsonl",
    ):
        printed += command(line).output.splitlines()
    ours = [line for line in printed if "name = " not in line]  # pytest quotes the test's source.
    assert any("warning::a" in line for line in ours)
    assert not [line for line in ours if line.lstrip().startswith("::") or "##[" in line]
