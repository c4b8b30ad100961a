"""Follows docs/tutorial.md: saves its files, runs its commands, and looks for the lines shown."""

import re
import shlex
from pathlib import Path

import pytest
from deepeval import test_case
from typer.testing import CliRunner

from deepeval_multirun.cli import app
from tests.support.programs import ROOT

PAGE = (ROOT / "docs/tutorial.md").read_text("utf-8")
if not hasattr(test_case, "SingleTurnParams"):
    PAGE = PAGE.replace("SingleTurnParams", "LLMTestCaseParams")  # As the page tells its reader.

# Each block of code, with its language and the prose that leads up to it.
BLOCKS = re.findall(r"(.*?)^```(\w+)\n(.*?)^```", PAGE, re.S | re.M)


def file_named_last(prose):
    """Returns the file that a block belongs in, which is the last one that its prose names."""
    return Path(re.findall(r"`(\w+\.(?:py|csv|toml))`", prose)[-1])


def edit(path, diff):
    """Applies a diff of one removed line and one added line."""
    old, new = (line[1:] for line in diff.splitlines())
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def assert_shows(printed, shown):
    """Asserts that each shown line was printed, in order. `...` stands for any one word."""
    rest = printed
    for line in filter(None, shown.splitlines()):
        pattern = r"\w+".join(map(re.escape, line.split("...")))
        found = re.search(rf"(?<!\w){pattern}(?!\w)", rest)
        assert found, f"The tutorial shows {line!r}, but the command printed:\n{printed}"
        rest = rest[found.end() :]


@pytest.fixture
def shell(suite, monkeypatch, recwarn):
    """Provides a function that runs one command, and returns its exit code and what it printed.

    `recwarn` catches the warning that pytest-asyncio gives in a folder that does not configure it.
    """
    (suite.path / "tox.ini").unlink()  # The reader's folder is empty.
    monkeypatch.delenv("MULTIRUN_RATE_LIMIT_DELAY")

    def run(command, in_new_process=False):
        program, *arguments = shlex.split(command)
        if program == "export":
            monkeypatch.setenv(*arguments[0].split("="))
            return 0, ""
        if program == "touch":
            Path(*arguments).touch()
            return 0, ""
        if program == "pytest":
            run_pytest = suite.runpytest_subprocess if in_new_process else suite.runpytest
            result = run_pytest(*arguments)
            return result.ret, result.stdout.str()
        assert program == "deepeval-multirun"
        result = CliRunner().invoke(app, arguments)
        return result.exit_code, result.output

    return run


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(shell):
    for prose, language, code in BLOCKS:
        if language == "sh":
            for command in code.replace("\\\n", "").splitlines():
                # The settings turn confirming on, and only a real process can start further rounds.
                is_confirming = Path("pyproject.toml").exists()
                exit_code, printed = shell(command, in_new_process=is_confirming)
                assert exit_code == bool(re.search(r"^=+ \d+ failed", printed, re.M)), printed
        elif language == "text":
            assert_shows(printed, code)
        elif language == "diff":
            edit(file_named_last(prose), code)
        else:
            file_named_last(prose).write_text(code, "utf-8")

    assert Path("report.html").exists()
    assert Path("pyproject.toml").exists()


def test_the_recommended_settings_save_a_first_baseline(shell):
    for prose, language, code in BLOCKS:
        if language in ("py", "toml"):
            file_named_last(prose).write_text(code, "utf-8")

    (save,) = re.findall(r"`(pytest --multirun-update)`", PAGE)
    shell("export MULTIRUN_RATE_LIMIT_DELAY=0")
    assert shell(f"{save} -k customs --multirun-samples=2")[0] == 0
    exit_code, printed = shell("pytest -k customs")
    assert exit_code == 0
    assert_shows(printed, "GREEN: 1 known to fail.")


@pytest.mark.parametrize("path", ["README.md", "docs/how-to/running-in-ci.md"])
def test_other_pages_recommend_the_same_settings(path):
    (settings,) = (code for _, language, code in BLOCKS if language == "toml")
    assert f"```toml\n{settings}```" in (ROOT / path).read_text("utf-8")


def test_the_readme_quotes_the_tutorial():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert readme.split("```text\n")[-1].split("```")[0] in PAGE
