"""The basics of the report's page, in a real browser."""

from playwright.sync_api import expect

from tests.support.records import counted, voted

HOSTILE = "</pre></script><img src=x onerror=\"document.title='hacked'\">{{ 7*7 }}\x1b[31m"
RESULTS = [
    voted("a clear pass", [0.9] * 5),
    voted("b split", [0.9, 0.8, 0.7, 0.4, 0.1], text="a needle"),
    voted("c failure", [0.1] * 5),
    counted("d rate", 40, 40),
]


def ids(page):
    return page.locator(".case:not([hidden]) > summary code").all_text_contents()


def test_totals_then_failures_and_splits_with_verdicts_in_words(show):
    page = show(RESULTS)
    expect(page.locator("h1")).to_have_text("RED: 1 failed. Also 3 passed.")
    assert ids(page) == ["c failure", "b split", "a clear pass", "d rate"]
    expect(page.locator("summary .badge")).to_have_text(["✕ Failed", *["✓ Passed"] * 3])


def test_votes_are_plotted_against_the_threshold_and_reasons_stand_side_by_side(show):
    split = show(RESULTS).locator(".case", has_text="b split")
    threshold = split.locator(".threshold").bounding_box()["x"]
    sides = {
        side: [
            mark.bounding_box()["x"] > threshold for mark in split.locator(f".mark.{side}").all()
        ]
        for side in ("passed", "failed")
    }
    assert sides == {"passed": [True] * 3, "failed": [False] * 2}
    passing, failing = (split.locator(f".side.{side}") for side in ("passed", "failed"))
    assert passing.bounding_box()["y"] == failing.bounding_box()["y"]
    expect(failing).to_contain_text("simulated reason for 0.4")


def test_intervals_and_the_change_from_a_baseline(show):
    page = show([counted("rate", 10, 40)], before=[counted("rate", 40, 40)])
    expect(page.locator("#problems")).to_contain_text("10 of 40 passed, against 40 of 40")
    expect(page.locator(".case")).to_contain_text("Baseline: 40 of 40 (-75 points)")
    expect(page.locator(".case")).to_contain_text("likely 14% to 40%")


def test_light_and_dark(show):
    page = show(RESULTS)

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.click("#theme")
    assert background() == light


def test_text_stays_text(show):
    page = show(
        [voted(HOSTILE, [1, 0, 0], text=HOSTILE + "x" * 10**6, reason=HOSTILE, judge=HOSTILE)]
    )
    assert ids(page) == [HOSTILE.replace("\x1b", r"\x1b")]
    assert (page.locator("img").count(), page.title() == "hacked") == (0, False)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_filter_and_search_among_5000_cases(show):
    page = show([*RESULTS, *(voted(f"filler {n}", [0.9] * 5) for n in range(4996))])
    expect(page.locator("#shown")).to_have_text("5000 of 5000 shown")
    page.click("[data-count=failed]")
    assert ids(page) == ["c failure"]
    page.click("text=Show every case")
    page.fill("#search", "NEEDLE split")
    assert ids(page) == ["b split"]
