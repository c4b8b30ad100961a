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
