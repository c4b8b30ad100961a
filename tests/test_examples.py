"""Runs each file in examples/, and checks what it prints."""

import runpy
import sys

import pytest

from tests.support.programs import ROOT, program, run

EXAMPLES = ROOT / "examples"
SCRIPTS = {
    "basic_usage.py": "Passed 4 of 5 votes",
    "advanced_usage.py": "To review: vague answer",
    "environment_config.py": "ENABLE_MULTIRUN is off",
    "complete_demo.py": "AssertionError: Correctness [GEval] failed: 2 of 5 votes",
    "regression_gate.py": "Nothing changed: no regression\nOne case broke: question 7",
    "compare_prompts.py": "The new prompt is BETTER.",
}
SCRIPTS_THAT_CAN_USE_A_KEY = [
    "basic_usage.py",
    "advanced_usage.py",
    "environment_config.py",
    "complete_demo.py",
]


@pytest.fixture
def run_script(monkeypatch, capsys):
    """Provides a function that runs an example as a script, and returns what it printed."""

    def run_script(name):
        monkeypatch.syspath_prepend(EXAMPLES)
        try:
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        finally:
            sys.modules.pop("support_bot", None)
        return capsys.readouterr().out

    return run_script


@pytest.mark.slow
@pytest.mark.parametrize("name", SCRIPTS)
def test_with_no_key_a_script_says_that_it_is_simulated(name, run_script):
    printed = run_script(name)
    assert "simulated" in printed
    assert SCRIPTS[name] in printed


@pytest.mark.slow
@pytest.mark.parametrize("name", SCRIPTS_THAT_CAN_USE_A_KEY)
def test_with_a_key_a_script_uses_the_real_client(name, run_script, server):
    assert "Judge: gpt-4.1-mini" in run_script(name)
    assert server.requests > 0


def test_the_readme_shows_what_the_demo_prints(run_script):
    shown = (ROOT / "README.md").read_text("utf-8").split("```text\n")[1].split("```")[0]
    assert shown in run_script("complete_demo.py")


@pytest.mark.parametrize("voting", [False, True])
def test_pytest_integration(voting, pytester, monkeypatch):
    monkeypatch.setenv("ENABLE_MULTIRUN", str(voting))
    result = pytester.runpytest(EXAMPLES / "pytest_integration.py", "-p", "no:cacheprovider")
    result.assert_outcomes(passed=2)
    assert ("Spent: 35 judge requests, cost unknown." in result.outlines) == voting


@pytest.mark.slow
def test_confirming(pytester, monkeypatch):
    def run(option):
        flags = "--multirun", "--multirun-confirm", f"{option}=base.json", "-p", "no:cacheprovider"
        return pytester.runpytest_subprocess(EXAMPLES / "confirming.py", *flags)

    assert run("--multirun-save-baseline").ret == 0
    monkeypatch.setenv("PROMPT", "edited")
    result = run("--multirun-baseline")
    result.assert_outcomes(passed=2, xfailed=1, failed=1)
    result.stdout.fnmatch_lines(["RED: 1 broken. Also 1 passed, 1 flaky, 1 known to fail.*"])


def test_reruns_and_votes(pytester):
    result = pytester.runpytest(EXAMPLES / "reruns_and_votes.py", "-p", "no:cacheprovider")
    result.assert_outcomes(passed=3)


def test_the_workflow_passes_actionlint():
    checked = run(program("actionlint"), EXAMPLES / "github-workflow.yml")
    assert (checked.returncode, checked.stdout) == (0, "")
