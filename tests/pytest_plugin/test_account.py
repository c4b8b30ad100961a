"""The account of a real pytest run: what it says, and that its colour is the exit code's."""

from pathlib import Path

import pytest

from tests.support.confirming import GATE, HEAD, PLAIN, SAVE, command, scripted_runs
from tests.support.server import refusal

TOOLS = """
from deepeval.metrics import ToolCorrectnessMetric
from deepeval.test_case import ToolCall
from tests.support.judges import SimulatedJudge, geval

def test_it():
    tool = "lookup" if answer("tool") >= "p" else "cancel"
    judged = LLMTestCase(
        input="Where is order 7?",
        actual_output=answer("text"),
        tools_called=[ToolCall(name=tool)],
        expected_tools=[ToolCall(name="lookup")],
    )
    known_to_fail = geval(SimulatedJudge(0.1), "Tone")
    assert_test(judged, [known_to_fail, ToolCorrectnessMetric(model=SimulatedJudge())])
"""
OTHER_SHAPES = """
from deepeval_multirun import MultiRunEvaluator, assert_eval

def test_unasserted():
    MultiRunEvaluator().evaluate([case("unasserted")], [METRIC])

@pytest.mark.xfail
def test_expected():
    assert_test(case("expected"), [METRIC])

def test_plain():
    assert answer("plain") >= "p"

@pytest.mark.llm
def test_marked():
    assert answer("marked") >= "p"

def test_rate():
    assert_eval("rate", lambda _: answer("rate") >= "p", None)
"""


@pytest.fixture
def run(suite, monkeypatch):
    return scripted_runs(suite, monkeypatch)


def account_in(result):
    start = next(at for at, line in enumerate(result.outlines) if "LLM TESTS SUMMARY" in line)
    end = next(at for at, line in enumerate(result.outlines) if at > start and line[:3] == "===")
    return "\n".join(result.outlines[start + 1 : end]).rstrip().splitlines()


def test_a_green_run_with_nothing_to_say_takes_three_lines_even_with_k(run):
    in_one_process = "--multirun-same-process"
    run(SAVE, in_one_process, d="f")
    assert account_in(run(GATE, in_one_process, "-k", "it[a]", "--multirun-screen")) == [
        "GREEN: 1 passed. No regression against the baseline.",
        "Wrote r.jsonl",
        "Spent: 1 judge request, cost unknown; screening passed 1 check on a single vote.",
    ]
    assert "test_it[d]" not in "".join(account_in(run(SAVE, in_one_process, "-k", "it[a]")))


def test_a_broken_case_is_told_once_with_the_reason_of_the_metric_that_broke(suite, run):
    suite.makepyfile(test_it=HEAD + TOOLS)
    run(SAVE)
    result = run(GATE, "--multirun-markdown=r.md", tool="f")
    for told in (
        "\n".join(account_in(result)),
        Path("r.md").read_text("utf-8"),
        command("gate base.json r.jsonl").output,
        command("report r.jsonl").output,
    ):
        assert "RED: 1 broken." in told
        assert (told.count("Broken"), told.count("Where is order 7?")) == (1, 1)
        assert "Incomplete tool usage" in told
        assert not any(words in told for words in ("simulated reason", "egress", "the judge"))


@pytest.mark.parametrize(
    "flags", [[], ["--multirun-min-pass-rate=0.5"], ["--multirun-min-pass-rate=1"]]
)
def test_the_account_is_red_exactly_when_the_run_is(suite, run, flags):
    suite.makepyfile(test_it=PLAIN + OTHER_SHAPES)
    run(SAVE, d="f")
    scripts = [{}, {"a": "f"}, {"a": "fp"}, {"a": "x"}, {"a": "fx"}, {"d": "f"}]
    scripts += [{name: "f"} for name in ("unasserted", "expected", "plain", "marked", "rate")]
    for script in scripts:
        result = run(GATE, *flags, **script)
        colour = "RED" if result.ret else "GREEN"
        assert account_in(result)[0].startswith(colour), script
        assert command("report r.jsonl --baseline base.json").stdout.startswith(colour), script
        gate = command("gate base.json r.jsonl" + "".join(flags).replace("--multirun", " -"))
        assert gate.stdout.startswith("RED" if gate.exit_code else "GREEN"), script


def test_verbose_gives_a_long_list_whole(run, monkeypatch):
    monkeypatch.setenv("QUESTIONS", "a b c d e f g h")
    failing = dict.fromkeys("bcdefgh", "f")
    run(SAVE, **failing)
    assert "  and 2 more; -v lists them all" in account_in(run(GATE, **failing))
    for whole in (
        account_in(run(GATE, "-v", **failing)),
        command("report r.jsonl -v").output.splitlines(),
    ):
        assert sum("0 of 5 votes" in line for line in whole) == 7


def test_marked_tests_keep_their_table_only_without_a_baseline(suite, run):
    suite.makepyfile(test_it=HEAD + "@pytest.mark.llm\ndef test_it(): answer('a')")
    run(SAVE)
    assert not any(line.startswith("Total") for line in account_in(run(GATE)))
    assert any(line.startswith("Total") for line in account_in(suite.runpytest()))


def test_an_outage_is_one_problem(suite, run, server):
    judged = PLAIN.replace("[METRIC]", "[geval()]") + "from tests.support.judges import geval"
    suite.makepyfile(test_it=judged.replace("a b c d", "a b c d e f g h"))
    run(SAVE, "--multirun-samples=2")
    server.fault = lambda _: refusal(500)
    told = account_in(run(GATE))
    assert told[0] == "RED: 8 no verdict."
    assert [line.partition(":")[0] for line in told if line.startswith(("No v", "What"))] == [
        "No verdict",
        "What to do",
    ]


def test_a_crash_is_not_told_again_as_a_missing_case(run):
    run(SAVE)
    told = "\n".join(account_in(run(GATE, a="x")))
    assert (told.count("test_it[a]"), "missing" in told) == (1, False)


def test_an_inconclusive_rate_is_told_once_by_pytest_and_by_the_gate(suite, run):
    rate = """
from deepeval_multirun import assert_eval

def test_rate():
    assert_eval("rate", lambda _: answer("rate") >= "p", None)
"""
    suite.makepyfile(test_it=PLAIN + rate)
    run(SAVE)
    told = "\n".join(account_in(run(GATE, rate="fffp")))
    for each in (told, command("gate base.json r.jsonl").output):
        assert each.startswith("RED: 1 inconclusive. Also 4 passed.")
        assert each.count("17 of 20") == 1


def test_a_drop_across_the_suite_has_figures_an_example_and_a_remedy(run, monkeypatch):
    questions = [f"q{number}" for number in range(20)]
    monkeypatch.setenv("QUESTIONS", " ".join(questions))
    run(SAVE)
    result = run(GATE, **dict.fromkeys(questions[:10], "fp"))
    result.stdout.fnmatch_lines(
        [
            "RED: the suite as a whole has dropped. Also 10 passed, 10 flaky.",
            "  Failed at least once: SyncOnlyMetric in 10 cases",
            "  Output: f *",
        ]
    )
    for told in (result.stdout.str(), command("report r.jsonl").output):
        assert "10 of 20 outputs passed, against 100 of 100" in told
        assert ("accept it with: pytest" in told, "<suite>" in told) == (True, False)
