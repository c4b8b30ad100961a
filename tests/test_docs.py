"""The code in the README and the docs runs, against the simulated provider."""

import re

import pytest
from typer.testing import CliRunner

import deepeval_multirun
from deepeval_multirun.cli import app
from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(language):
    """Returns every code block of this language in the manual, each as a test parameter."""
    return [
        pytest.param(block, id=f"{name_of(page)}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
        )
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_blocks(code, suite, server):
    suite.makepyfile(
        test_block=code,
        my_app="""
        def answer(question): return "Yes, within 30 days."
        def complete(prompt): return "PASS"
        """,
    )
    result = suite.runpytest()
    expected = pytest.ExitCode.OK if "def test_" in code else pytest.ExitCode.NO_TESTS_COLLECTED
    assert result.ret == expected


@pytest.mark.parametrize("session", blocks("console"))
def test_console_blocks_show_real_output(session):
    command, shown = session.split("\n", 1)
    assert CliRunner().invoke(app, command.split()[2:]).output == shown


def local_links(page):
    """Yields the file and the anchor of each link that stays in the repository."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        yield target.resolve(), anchor


def anchors_in(page):
    """Returns the anchor that GitHub gives to each heading."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8").lower(), re.M)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in local_links(page):
        assert target.exists()
        if anchor:
            assert anchor in anchors_in(target)


def test_the_readme_links_to_every_page():
    readme, *pages = PAGES
    linked = {target for target, _ in local_links(readme)}
    assert [name_of(page) for page in pages if page.resolve() not in linked] == []


def test_every_public_name_loads_and_is_documented():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    for name in deepeval_multirun.__all__:
        assert getattr(deepeval_multirun, name).__name__ == name
        assert name in manual
