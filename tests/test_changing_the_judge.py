"""Follows docs/how-to/changing-the-judge.md, with OpenAI's client and a simulated provider."""

import re
from pathlib import Path

import pytest
from deepeval import test_case

from deepeval_multirun import MultiRunEvaluator, load_results
from tests.support.confirming import command
from tests.support.judges import SyncOnlyMetric, cases
from tests.support.programs import ROOT

PAGE = (ROOT / "docs/how-to/changing-the-judge.md").read_text("utf-8")
if not hasattr(test_case, "SingleTurnParams"):
    PAGE = PAGE.replace("SingleTurnParams", "LLMTestCaseParams")

# As DeepEval teaches it: unnamed cases, made at import, whose outputs never repeat.
SUITE = """
import os, uuid, pytest
from deepeval import assert_test
from deepeval.test_case import LLMTestCase
from tests.support.judges import geval

CASES = [
    LLMTestCase(input=question, actual_output=str(uuid.uuid4()), expected_output="30 days.")
    for question in ("Shoes?", "Hats?", "Coats?", "Bags?")
]

@pytest.mark.parametrize("case", CASES)
def test_bot(case):
    assert_test(case, [geval(os.environ.get("JUDGE", "gpt-4.1"))])
"""
SETTINGS = "--multirun", "--multirun-confirm", "--multirun-baseline=base.json"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.S | re.M)


@pytest.mark.slow
def test_the_steps(suite, server, monkeypatch):
    def run(*flags, pytest=suite.runpytest):
        return pytest(*SETTINGS, "-o", f"pythonpath={ROOT}", *flags)

    monkeypatch.setenv("MULTIRUN_NUM_RUNS", "1")
    suite.makepyfile(test_bot=SUITE)
    drawing = "--multirun-update", "--multirun-samples=3", "--multirun-results=results.jsonl"
    run(*drawing, pytest=suite.runpytest_subprocess)
    outputs = [output for each in load_results("results.jsonl") for output in each.record.samples]
    rows = [f"{output.id},pass,{output.fingerprint}" for output in outputs]
    Path("labels.csv").write_text("\n".join(["id,label,fingerprint", *rows]), "utf-8")

    # The test of the judge stands beside the suite, and leaves its baseline alone.
    suite.makepyfile(test_judge="\n".join(blocks("py")))
    baseline = Path("base.json").read_text("utf-8")
    run("--multirun-update", "--multirun-complete").assert_outcomes(passed=5)
    assert Path("base.json").read_text("utf-8") == baseline
    for line in blocks("sh")[:2]:
        shown = command(line.removeprefix("deepeval-multirun"))
        assert shown.exit_code == 0
        assert "agree on 12 of 12 outputs" in shown.output

    monkeypatch.setenv("JUDGE", "gpt-4.1-mini")
    run("test_bot.py").stdout.fnmatch_lines(["*load_cases*docs/how-to/changing-the-judge.md."])


def test_the_test_of_the_judge_needs_no_label_on_every_kind_of_agreement():
    """Ten outputs that both judges pass have labels, and those that both fail have none."""
    outputs = cases(12)
    passes = {each.input for each in outputs[:10]}
    judge = SyncOnlyMetric(lambda case: int(case.input in passes))
    results = MultiRunEvaluator(1).evaluate(outputs, [judge], results_path="judged.jsonl")
    rows = [f"{each.record.id},pass" for each in results if each.final_pass]
    Path("labels.csv").write_text("\n".join(["id,label", *rows]), "utf-8")
    names = {"reworded": judge}
    exec("from deepeval_multirun import MultiRunEvaluator, compare_judges, load_cases", names)
    exec(blocks("py")[-1], names)
    names["test_the_judge"]()

    passes -= {each.input for each in outputs[:2]}
    with pytest.raises(AssertionError, match="before_right=2"):
        names["test_the_judge"]()


@pytest.mark.slow
def test_the_page_shows_what_its_example_prints(pytester):
    printed = pytester.runpython(ROOT / "examples/change_the_judge.py").stdout.str()
    assert "The small judge is WORSE: 10 outputs now pass." in printed
    assert "agrees with the large one on 100%" in printed
    shown = command(blocks("sh")[1].removeprefix("deepeval-multirun"))
    assert shown.output.startswith(blocks("text")[0])
