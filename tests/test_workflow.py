"""The example workflow's own scripts, run in bash as GitHub runs them."""

import os
import re
from pathlib import Path

import pytest

from tests.support.programs import ROOT, program, run, script

WORKFLOW = (ROOT / "examples" / "github-workflow.yml").read_text("utf-8")
REQUIRE_KEY, RUN_TESTS, GATE = re.findall(r"run: \|\n((?: {10}.*\n)+)", WORKFLOW)


def bash(commands, **variables):
    path = f"{Path(script('pytest')).parent}{os.pathsep}{os.environ['PATH']}"
    return run(program("bash"), "-ec", commands, env=os.environ | {"PATH": path} | variables)


@pytest.mark.parametrize(("has_key", "exit_code"), [("true", 0), ("false", 1)])
def test_a_run_without_the_key_fails_and_says_why(has_key, exit_code):
    done = bash(REQUIRE_KEY, HAS_KEY=has_key)
    assert done.returncode == exit_code
    assert done.stdout.startswith("::error title=No LLM test ran::") == bool(exit_code)


SUITE = """
import uuid
from deepeval import assert_test
from tests.support.judges import case, geval

def test_it():
    assert_test(case(__name__, actual_output=str(uuid.uuid4())), [geval("gpt-4.1")])
"""


@pytest.mark.slow
def test_a_lost_shard_and_a_broken_case_are_red(suite, server):
    def shard(name):
        commands = RUN_TESTS.replace("-n 4", "-n 0")  # Each worker takes seconds to start.
        return bash(commands, SHARD=name).returncode

    def gate():
        return bash(GATE, SHARDS="success", GITHUB_STEP_SUMMARY="summary.md").returncode

    suite.makepyfile(**{f"tests/{name}/test_{name}": SUITE for name in ("billing", "returns")})
    assert bash(re.search(r"# +(pytest .*)", WORKFLOW)[1]).returncode == 0
    assert (shard("billing"), gate()) == (0, 2)
    server.script(0.1)
    assert (shard("returns"), gate()) == (1, 1)
    summary = Path("summary.md").read_text("utf-8")
    assert ("1 broken" in summary, "question-test" in summary) == (True, True)
    assert Path("llm-report/index.html").is_file()
    assert {*re.findall(r"path: (\S+)", WORKFLOW)} <= {each.name for each in Path().iterdir()}
