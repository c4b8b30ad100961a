"""Each way of installing, in a clean environment outside the checkout: `pytest -m install`."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support.programs import ROOT, program, succeed, venv_scripts

pytestmark = [pytest.mark.install, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """One for all, so that DeepEval is compiled once. Each install leaves only what it needs."""
    home = tmp_path_factory.mktemp("venv")
    succeed(program("uv"), "venv", "--python", sys.executable, home)
    return home


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_main_job_the_plugin_the_command_and_the_page(source, venv):
    uv = program("uv")
    if source == "git":
        requirement = f"git+{ROOT.as_uri()}"
    else:
        succeed(uv, "build", f"--{source}", "--out-dir", "dist", ROOT)
        (requirement,) = Path("dist").glob("deepeval_multirun-*")
    succeed(uv, "pip", "uninstall", "--python", venv, "deepeval-multirun")
    # The real llm-flaky comes along, as it would for someone who has not yet removed it.
    succeed(uv, "pip", "install", "--exact", "--python", venv, requirement, "llm-flaky")
    scripts = venv_scripts(venv)
    shutil.copytree(ROOT / "examples", "suite")

    assert "Passed 4 of 5 votes" in succeed(scripts / "python", "suite/basic_usage.py")
    printed = succeed(scripts / "pytest", "suite/reruns_and_votes.py", "--multirun-results=r.jsonl")
    assert printed.count("LLM TESTS SUMMARY") == 1
    assert printed.count("4 / 4") == 2
    succeed(scripts / "deepeval-multirun", "report", "r.jsonl", "-o", "page.html")
    assert "GREEN: 3 passed." in Path("page.html").read_text("utf-8")
