"""The example workflow's own scripts, run in bash as GitHub runs them."""

import os
import re
from pathlib import Path

import pytest

from tests.support.programs import ROOT, program, run, script

WORKFLOW = (ROOT / "examples" / "github-workflow.yml").read_text("utf-8")
REQUIRE_KEY, RUN_TESTS = re.findall(r"run: \|\n((?: {10}.*\n)+)", WORKFLOW)


def bash(commands, **variables):
    path = f"{Path(script('pytest')).parent}{os.pathsep}{os.environ['PATH']}"
    return run(program("bash"), "-ec", commands, env=os.environ | {"PATH": path} | variables)


@pytest.mark.parametrize(("has_key", "exit_code"), [("true", 0), ("false", 1)])
def test_a_run_without_the_key_fails_and_says_why(has_key, exit_code):
    done = bash(REQUIRE_KEY, HAS_KEY=has_key)
    assert done.returncode == exit_code
    assert done.stdout.startswith("::error title=No LLM test ran::") == bool(exit_code)


SUITE = """
from deepeval import assert_test
from tests.support.judges import case, geval

def test_it():
    assert_test(case(), [geval("gpt-4.1")])
"""


def test_one_vote_then_five_and_a_failed_run_keeps_its_replies(suite, server):
    def job(on_main):
        before = server.requests
        commands = RUN_TESTS.replace("-n 4", "-n 0")  # Each worker takes seconds to start.
        done = bash(commands, ENABLE_MULTIRUN=on_main, GITHUB_STEP_SUMMARY="summary.md")
        return done.returncode, server.requests - before

    suite.makepyfile(SUITE)
    assert bash(re.search(r"# +(pytest .*)", WORKFLOW)[1]).returncode == 0
    server.script(0.1)
    assert job(on_main="false") == (1, 1)
    assert job(on_main="true") == (1, 5 - 1)
    assert "1 regression" in Path("summary.md").read_text("utf-8")
    assert Path("llm-report/index.html").is_file()
    assert {*re.findall(r"path: (\S+)", WORKFLOW)} <= {each.name for each in Path().iterdir()}
