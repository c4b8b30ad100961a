"""Takes docs/report.png of the demo's cases: `python -m tests.reports.screenshot`."""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from deepeval_multirun import MultiRunEvaluator, run_case
from deepeval_multirun.reports.html import render_html
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.results import to_records
from tests.support.programs import ROOT, program


def take_screenshot():
    sys.path.append(str(ROOT / "examples"))
    from support_bot import GOOD, VAGUE, WRONG, correctness

    results = MultiRunEvaluator().evaluate([GOOD, VAGUE, WRONG], [correctness])
    results.append(run_case("names the deadline", lambda text: "30" in text, GOOD.actual_output))
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder) / "report.html"
        path.write_text(render_html(Summary(to_records(results))), encoding="utf-8")
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 1400})
        page.goto(path.as_uri())
        for summary in page.locator(".case[open] > summary").all()[:0:-1]:
            summary.click()
        page.locator(".whole").first.focus()
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=ROOT / "docs/report.png")


if __name__ == "__main__":
    take_screenshot()
