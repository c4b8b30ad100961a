"""Runs the scripts of examples/github-workflow.yml in bash, as GitHub runs them."""

import os
import re
from pathlib import Path

import pytest

from tests.support.programs import ROOT, program, run, script

WORKFLOW = (ROOT / "examples" / "github-workflow.yml").read_text("utf-8")
REQUIRE_KEY, RUN_TESTS, GATE, UPDATE, HISTORY, _ = re.findall(
    r"run: \|\n((?: {10}.*\n)+)", WORKFLOW
)


def bash(commands, **variables):
    path = f"{Path(script('pytest')).parent}{os.pathsep}{os.environ['PATH']}"
    return run(program("bash"), "-ec", commands, env=os.environ | {"PATH": path} | variables)


@pytest.mark.parametrize(("has_key", "exit_code"), [("true", 0), ("false", 1)])
def test_a_run_without_the_key_fails_and_says_why(has_key, exit_code):
    done = bash(REQUIRE_KEY, HAS_KEY=has_key)
    assert done.returncode == exit_code
    assert done.stdout.startswith("::error title=No LLM test ran::") == bool(exit_code)


SUITE = """
import os, uuid, pytest
from deepeval import assert_test
from tests.support.judges import case, geval

@pytest.mark.parametrize("golden", [case(n) for n in range(int(os.environ.get("GOLDENS", 3)))])
def test_it(golden):
    assert_test(case(input=golden.input, actual_output=str(uuid.uuid4())), [geval("gpt-4.1")])
"""


@pytest.mark.slow
def test_shards_the_gate_and_the_nightly_update(suite, server, monkeypatch):
    def run_script(commands, **variables):
        without_workers = commands.replace("-n 4", "-n 0")  # A worker takes seconds to start.
        return bash(without_workers, **variables)

    def shard(number):
        return run_script(RUN_TESTS, SHARD=str(number)).returncode

    def gate():
        return bash(GATE, SHARDS="success", GITHUB_STEP_SUMMARY="summary.md").returncode

    (suite.path / "tox.ini").unlink()
    suite.makepyprojecttoml("\n".join(re.findall(r"^#   (\[tool.*|multirun.*)", WORKFLOW, re.M)))
    suite.makepyfile(**{"tests/test_bot": SUITE})
    monkeypatch.setenv("PYTEST_ADDOPTS", "--multirun-samples=3")
    assert bash(re.search(r"#   (pytest .*)", WORKFLOW)[1]).returncode == 0
    assert (shard(1), shard(2), gate()) == (0, 0, 2)

    monkeypatch.setenv("GOLDENS", "2")
    saved = Path("llm-baseline.json").read_text("utf-8")
    assert "Removed: " in run_script(UPDATE).stdout
    assert (bash(HISTORY).returncode, gate()) == (0, 0)
    Path("llm-baseline.json").write_text(saved, "utf-8")
    monkeypatch.delenv("GOLDENS")

    server.script(0.1)
    assert (shard(3), gate()) == (1, 1)
    summary = Path("summary.md").read_text("utf-8")
    assert ("1 broken" in summary, "question-2" in summary) == (True, True)
    assert Path("llm-report/index.html").is_file()
    assert {*re.findall(r"path: (\S+)", WORKFLOW)} <= {each.name for each in Path().iterdir()}
