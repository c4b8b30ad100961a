"""Fixtures that open the HTML pages in a real browser."""

from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from deepeval_multirun import gate, load_labels
from deepeval_multirun.reports.html import render_html
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.results import to_records
from tests.support.programs import program


# Not for the session: while Playwright runs, so does an event loop in this thread.
@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


DEVICES = {
    "desktop": {},
    "phone": {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True},
}
REMEMBER_NAME = """(name) => {
  localStorage[`deepeval-multirun:name:${location.pathname}`] ??= JSON.stringify(name);
  dispatchEvent(new Event("storage"));
}"""


@pytest.fixture
def device():
    """The key in DEVICES of the screen to emulate. A test can parametrize it."""
    return "desktop"


@pytest.fixture
def labeller():
    """The name that the browser remembers. Parametrize it with None to have the page ask."""
    return "Ann"


@pytest.fixture
def visit(browser, device, labeller):
    """Opens a file offline. Any error, message or request of the page fails the test."""
    context = browser.new_context(offline=True, **DEVICES[device])
    problems = []
    context.set_default_timeout(15_000)

    def visit(path):
        address = Path(path).resolve().as_uri()

        def on_request(request):
            if request.url != address:
                problems.append(request.url)

        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", on_request)
        page.goto(address)
        if labeller is not None:
            page.evaluate(REMEMBER_NAME, labeller)
        return page

    yield visit
    context.close()
    assert problems == []


@pytest.fixture
def show(visit):
    """Opens the report of some results. `before` are the results that make its baseline."""

    def show(results, before=None, notices=(), labels=None):
        records = to_records(results)
        comparison = before and gate.compare(records, gate.entries_of(to_records(before)))
        summary = Summary(records, comparison, notices)
        Path("page.html").write_text(
            render_html(summary, labels and load_labels(labels)), encoding="utf-8"
        )
        return visit("page.html")

    return show
