"""From a red run to a green one, by way of a label on the page."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from deepeval_multirun import load_labels, multirun_assert_test
from deepeval_multirun.recording import RunningTest, as_running_test
from tests.support.judges import SimulatedJudge, case, geval
from tests.support.programs import script, succeed

SUITE = """
import os
from deepeval_multirun import multirun_assert_test
from tests.support.judges import case, geval

def test_refund():
    multirun_assert_test(case(actual_output=os.environ["ANSWER"]), [geval("gpt-4.1")])
"""


def test_a_label_on_the_page_settles_the_case_until_its_output_changes(
    suite, server, visit, monkeypatch
):
    def run(*options):
        files = "--multirun-results=results.jsonl", "--multirun-html=report.html"
        return suite.runpytest_subprocess(*files, *options)

    suite.makepyfile(test_shop=SUITE)
    monkeypatch.setenv("ANSWER", "Yes, within a month.")
    server.script(0.9, 0.2, 0.2, 0.9, 0.2)
    run().assert_outcomes(failed=1)

    page = visit("report.html")
    page.click("text=Split votes")
    expect(page.locator("#queue")).to_contain_text("Yes, within a month.")
    page.fill("textarea", "A month is close enough.")
    page.click(".label .passed")
    with page.expect_download() as download:
        page.click("#export")
    download.value.save_as(Path("labels.csv").resolve())

    shown = succeed(script("deepeval-multirun"), "calibrate", "results.jsonl", "labels.csv")
    assert "Disagreements: test_shop.py::test_refund" in shown

    asked = server.requests
    run("--multirun-labels=labels.csv").assert_outcomes(passed=1)
    assert server.requests == asked
    page = visit("report.html")
    page.click(".case > summary")
    expect(page.locator(".case")).to_contain_text("No judge was asked.A month is close enough.")
    Path("elsewhere.html").write_bytes(Path("report.html").read_bytes())  # It has an empty log.
    page = visit("elsewhere.html")
    with page.expect_download() as download:
        page.click("#export")
    assert load_labels(download.value.path()).rows == load_labels("labels.csv").rows

    seen = []
    as_in_the_suite = RunningTest("test_shop.py::test_refund", seen.append, lambda: False)
    stricter = geval(SimulatedJudge(0), criteria="It cites the policy.")
    with pytest.raises(AssertionError, match="0 of 5 votes"), as_running_test(as_in_the_suite):
        multirun_assert_test(
            case(actual_output="Yes, within a month."), [stricter], labels="labels.csv"
        )
    assert "the criteria of GEval have changed" in seen[0].record.notes[0]

    monkeypatch.setenv("ANSWER", "No.")
    lapsed = run("--multirun-labels=labels.csv")
    lapsed.assert_outcomes(failed=1)
    lapsed.stdout.fnmatch_lines(["*has lapsed*"])
