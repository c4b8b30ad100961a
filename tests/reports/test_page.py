"""The page's figures, links and search, in a real browser."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from deepeval_multirun.records import Notice, Origin
from deepeval_multirun.reports.html import render_html
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.results import to_records
from tests.support.mixed_run import (
    before,
    cascaded,
    changed,
    confirmed_run,
    mixed_run,
    settled,
    two_metrics,
    with_series,
)
from tests.support.records import counted, voted

MANY = [voted(f"filler {n:03}", [0.9] * 3) for n in range(250)]


def ids(page):
    return page.locator(".case > summary code").all_text_contents()


def opened(page, id):
    page.goto(f"{page.url.partition('#')[0]}#case={id}")
    expect(page.locator(".case > summary code")).to_have_text(id)
    return page.locator(".case")


def test_each_figure_is_a_filter_that_gives_that_many_rows(show):
    page, found = show(mixed_run(), before()), {}
    page.click("#metrics summary")
    for figure in page.locator("[data-count]").all():
        figure.click()
        found[figure.get_attribute("data-count")] = sorted(ids(page))
        assert figure.text_content() == str(len(ids(page)))
    for view in page.locator("#views option").all():
        page.select_option("#views", view.get_attribute("value"))
        found[view.get_attribute("value")] = sorted(ids(page))
    expect(page.locator("h1")).to_have_text(
        "RED: 1 broken, 3 failed, 1 inconclusive, 1 no verdict. "
        "Also 7 passed, 1 allowed to fail, 1 skipped."
    )
    figures = [each.get_attribute("value") for each in page.locator("#figures button").all()]
    assert figures == ["broken", "failed", "inconclusive", "error", "others", "passed"]
    assert sorted(id for name in figures for id in found[name]) == found["all"]
    assert (len(found["all"]), len(found["red"]), found["others"]) == (15, 6, ["flaky", "skipped"])
    assert found["split"] == ["nearly", "panel", "t.py::rerun"]
    for tag, only in {
        "inconclusive": "unsure",
        "error": "erred",
        "broken": "rate",
        "settled": "settled",
        "review": "panel",
        "rose": "rose",
        "failed:Tone": "rude",
        "failed:Facts": "wrong",
    }.items():
        assert found[tag] == [only]
    assert "fell" in found["fell"]

    page.fill("#search", "new answer")
    page.click("[data-count=failed]")
    assert (page.text_content("[data-count=failed]"), ids(page)) == ("1", ["fell"])
    page.click("[data-count=failed]")  # A second click lifts the filter.
    assert ids(page) == ["fell", "rose"]


def test_a_search_offers_the_matches_that_a_filter_hides(show):
    page = show(mixed_run())
    page.click("[data-count=passed]")
    page.fill("#search", "rude")
    expect(page.locator("#narrowed")).to_have_text("Passed. Show 1 case outside this filter")
    page.click("#narrowed a")
    assert (ids(page), page.input_value("#search")) == (["rude"], "rude")
    page.fill("#search", "no such words")
    expect(page.locator("#narrowed")).to_contain_text("No case matches.")


def test_quoted_words_are_a_phrase(show):
    texts = {"phrase": "Within 30\ndays.", "apart": "30 long days.", "quoting": 'He said "hello".'}
    page = show([voted(id, [0.9], text=text) for id, text in texts.items()])
    for query, found in {
        "30 days": ["apart", "phrase"],
        '"30 days"': ["phrase"],
        "“30 days” within": ["phrase"],
        '"30 da': ["phrase"],
        'said "hello"': ["quoting"],
    }.items():
        page.fill("#search", query)
        assert ids(page) == found


@pytest.mark.parametrize("device", ["desktop", "phone"])
def test_a_link_to_one_output_shows_that_output(show):
    outputs = (voted(f"a (output {n})", [0.1] * 3, text=f"Take {n}.") for n in range(1, 13))
    samples = tuple(each.record for each in outputs)
    page = show([voted("a", [0] * 12, samples=samples, standing="BROKEN")])
    page.goto(f"{page.url}#case=a+(output+9)")
    for _ in ("followed", "reloaded"):
        expect(page.locator(".part[open] > summary code")).to_have_text("a (output 9)")
        expect(page.locator(".part[open] > summary")).to_be_in_viewport(ratio=1)
        page.reload()


def test_what_is_said_of_the_whole_run(show):
    notices = [Notice("KeyError: 'x'", "t.py::crash", failed=True), Notice("The cache was full.")]
    page = show(mixed_run(), [counted("another suite", 5, 5)], notices)
    for selector, words in (
        ("h1", "1 other failure"),
        ("#problems", "t.py::crash"),
        ("#asides", "Nothing was compared"),
        ("#asides", "The cache was full."),
        ("#panel", "simulated C"),
        ("#rate", "cost at least $"),
        ("#rate", "the cache answered 1 request, which saved $0.0020"),
    ):
        expect(page.locator(selector)).to_contain_text(words)


def test_what_is_said_of_each_kind_of_case(show):
    page = show(mixed_run())
    expect(page.locator("#rate")).to_contain_text("Of the cases with a verdict, 53.8% passed.")
    panel = opened(page, "panel")
    expect(panel).to_contain_text("Retrieval context30 days.")
    expect(panel.locator(".failed .vote")).to_have_text("0.2 simulated C simulated reason for 0.2")
    expect(opened(page, "unsure")).to_contain_text("This is not a pass")
    expect(opened(page, "erred")).to_contain_text("and run again")
    expect(opened(page, "settled")).to_contain_text("No judge was asked.Terse, but right.")
    for id, words in (("sampled", "Take 2."), ("t.py::rerun", "Run 3.")):
        last = opened(page, id).locator(".part").last
        last.locator("summary").click()
        expect(last).to_contain_text(words)


def test_the_runs_of_a_test_that_never_ended_are_no_cases(show):
    page = show([voted("case", [1]), voted("stray (run 1)", [0], test="stray", run=1)])
    assert ids(page) == ["case"]
    page.select_option("#views", "unfinished")
    assert ids(page) == ["stray (run 1)"]


def test_a_case_says_so_if_a_person_decided_one_of_its_outputs(show):
    page = show([voted("a", [1], samples=(settled("a (output 1)").record,))])
    expect(page.locator(".case > summary")).to_contain_text("settled by a person")


def test_a_regression_is_a_link_and_its_id_is_found(show):
    id = "a.py::test[50% + more & #1]"
    page = show([voted(id, [0.1] * 21), *MANY], [voted(id, [0.9] * 21)])
    page.click("#problems a")
    page.reload()
    assert ids(page) == [id]
    expect(page.locator(".case[open]")).to_contain_text("Baseline: 21 of 21")
    page.fill("#search", page.text_content("#problems a"))
    assert ids(page) == [id]


def test_reload_and_back_give_the_same_view(show):
    page = show([*mixed_run(), *MANY])
    page.click("[data-count=passed]")
    page.fill("#search", "filler")
    page.press("#search", "Enter")
    page.locator(".case").nth(99).scroll_into_view_if_needed()
    page.locator(".case > summary").nth(120).click()
    page.wait_for_function("() => history.state?.open.includes(120)")
    scrolled = page.evaluate("scrollY")
    for leave_and_return in (page.reload, lambda: (page.click(".case[open] a"), page.go_back())):
        leave_and_return()
        expect(page.locator(".case[open] > summary code")).to_have_text("filler 120")
        assert page.input_value("#search") == "filler"
        assert page.evaluate("scrollY") == pytest.approx(scrolled, abs=400)
    page.go_back()
    page.go_back()
    expect(page.locator("#shown")).to_have_text("265 of 265 shown")
    expect(page.locator("#figures [aria-pressed=true]")).to_have_count(0)


def test_search(show):
    texts = {"street": "Hauptstraße", "cafe": "Cafe\u0301 ΟΔΟΣ", "mention": "See filler 007."}
    page = show([*MANY, *(voted(id, [0.1], text=text) for id, text in texts.items())])
    for query, first in (("STRASSE", "street"), ("caf\u00e9 οδοσ", "cafe")):
        page.fill("#search", query)
        assert ids(page) == [first]
    page.fill("#search", "Filler 007")
    assert ids(page) == ["filler 007", "mention"]
    page.fill("#search", "filler")
    page.evaluate("scrollTo(0, 3000)")
    page.fill("#search", "filler 1")
    expect(page.locator(".case").first).to_be_in_viewport()


def test_only_what_is_shown_is_drawn_and_focus_stays_clear_of_the_bar(show):
    page = show(MANY)
    assert page.locator("*").count() < 1_000
    page.locator(".case > summary").nth(60).focus()
    for _ in range(25):
        page.keyboard.press("Shift+Tab")
        bar, row = (page.locator(each).bounding_box() for each in ("#controls", ":focus"))
        assert row["y"] >= bar["y"] + bar["height"]
    for drawn in (200, 250):
        page.locator(".case").last.scroll_into_view_if_needed()
        expect(page.locator(".case")).to_have_count(drawn)


def test_close_scores_stay_apart_on_a_phone(show):
    close = voted("close", [0.4996, 0.5001, 0.52, 0.54, 0.56])
    page = show([close, *mixed_run()], before())
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    case = opened(page, "close")
    assert {"0.4996 ", "0.5001 "} <= set(case.locator(".vote b").all_text_contents())
    boxes = [mark.bounding_box() for mark in case.locator(".mark").all()]
    assert len(boxes) == 5
    for at, one in enumerate(boxes):
        for other in boxes[:at]:
            apart = abs(one["x"] - other["x"]), abs(one["y"] - other["y"])
            assert apart[0] >= one["width"] or apart[1] >= one["height"]


def test_the_page_depends_on_neither_the_order_of_records_nor_their_time():
    later = [changed(each, origin=Origin("run", "later", "1")) for each in mixed_run()[::-1]]
    assert render_html(Summary(to_records(later))) == render_html(Summary(to_records(mixed_run())))


def test_the_judges_criteria_and_what_it_was_not_given(show):
    criteria = {"criteria": "It cites the policy.", "evaluation_steps": "1. Find the limit."}
    case = voted("a", [0.1] * 3, shown={"context": "30 days."})
    page = show([with_series(case, criteria=criteria, given=("input", "actual_output"))])
    for _ in ("in the list", "and before a blind label"):
        expect(page.locator(".criteria p")).to_have_text(list(criteria.values()))
        expect(page.locator("h4:has(.withheld)")).to_have_text("Context not given to the judge")
        page.evaluate("location.hash = 'review=spot'")
        expect(page.locator("#queue")).to_be_visible()


@pytest.mark.parametrize("device", ["desktop", "phone"])
def test_a_suites_figure_is_the_sum_of_its_cases_and_links_bring_them_into_sight(show):
    def run(facts, *texts):
        return [
            two_metrics(f"case {n}", [1] * 5, facts, question=f"Q{n}", text=texts[n % 2])
            for n in range(60)
        ]

    page = show(run([1, 1, 0, 0, 0], "Same.", "New."), run([1, 1, 1, 1, 0], "Same.", "Old."))
    expect(page.locator("#problems")).to_contain_text("420 of 600 votes passed, against 540 of 600")
    assert "<suite>" not in page.inner_text("body")
    page.click("#metrics summary")
    page.click("[data-count='failed:Facts']")
    expect(page.locator(".case > summary").first).to_be_in_viewport(ratio=1)
    assert len(ids(page)) == 60
    expect(page.locator(".case > summary .question").nth(59)).to_be_visible()


def test_an_exact_id_opens_that_case_and_no_other(show):
    page = show([voted("case 1", [0.9] * 3), voted("case 12", [0.1] * 3)])
    page.fill("#search", "Case 1 ")
    expect(page.locator(".case[open] > summary code")).to_have_text("case 1")


def test_a_tag_narrows_the_list_and_the_figures(show):
    tags = {"a": ("billing",), "b": ("billing", "urgent"), "c": ()}
    page = show([voted(id, [int(id != "b")], tags=own) for id, own in tags.items()])
    page.select_option("#tag", "billing")
    page.click("[data-count=passed]")
    page.reload()
    assert (ids(page), page.text_content("[data-count=failed]")) == (["a"], "1")


@pytest.mark.parametrize("device", ["desktop", "phone"])
@pytest.mark.parametrize("question", ["Can I return these?", "A very long question. " * 500])
def test_the_first_screen_has_the_first_broken_case_and_its_output(visit, question):
    (broken, *others), check = confirmed_run()
    outputs = tuple(replace(each, input=question) for each in broken.samples)
    records = [replace(broken, input=question, samples=outputs), *others, *to_records(MANY)]
    Path("page.html").write_text(render_html(Summary(records, check)), encoding="utf-8")
    page = visit("page.html")
    output = page.locator("#problems [data-title=Output]").first
    expect(output).to_have_text("Never, take 1.")
    expect(output).to_be_in_viewport(ratio=1)
    box = output.bounding_box()
    assert box["y"] + box["height"] <= page.locator("#dock").bounding_box()["y"]


def test_the_headline_the_figures_and_the_list_use_the_same_words(visit):
    Path("page.html").write_text(render_html(Summary(*confirmed_run())), encoding="utf-8")
    page = visit("page.html")
    counted = re.findall(r"(\d+) ([a-z ]+)", page.text_content("h1"))
    assert len(counted) == page.locator("#figures button").count() == 5
    for count, words in counted:
        page.locator("#figures span").get_by_text(words.capitalize(), exact=True).click()
        badges = page.locator(".case > summary .badge").all_text_contents()
        assert [badge[2:].lower() for badge in badges] == [words] * int(count)


def test_a_flaky_case_is_called_flaky_and_shows_the_output_that_failed(visit):
    Path("page.html").write_text(render_html(Summary(*confirmed_run())), encoding="utf-8")
    flaky = opened(visit("page.html"), "flaky")
    expect(flaky.locator("> div > section > h3 .badge")).to_have_text("~ Flaky")
    expect(flaky.locator(".part[open]")).to_contain_text("Maybe, take 1.")


def test_a_cascade_says_which_score_decided(show):
    page = show([cascaded("clear", [0.1]), cascaded("near", [0.45, 0.45, 0.9])])
    expect(opened(page, "clear")).to_contain_text("One judge's score, 0.1, decided")
    expect(opened(page, "near")).to_contain_text("The mean of 3 judges, 0.6, decided")
    near, line = (page.locator(each).bounding_box() for each in (".near", ".threshold"))
    assert near["x"] + near["width"] / 2 == pytest.approx(line["x"], abs=1)


def test_the_queue_that_needs_labels_says_so(show):
    page = show(MANY[:3])
    page.click("text=Most useful next (needs labels)")
    expect(page.locator("#queue")).to_contain_text("report --labels labels.csv")


@pytest.mark.parametrize("device", ["phone"])
def test_on_a_phone_a_queue_is_mostly_its_case_and_no_count_is_cut_off(show):
    page = show([two_metrics(f"case {n}", [1] * 3, [1, 0, 0]) for n in range(252)])
    page.click("#metrics summary")
    for count in page.locator("[data-count]").all():
        box = count.bounding_box()
        assert box["x"] + box["width"] <= 360 - 16
    page.tap("#queues >> text=Failures")
    expect(page.locator("#queue h2 .badge")).to_be_in_viewport(ratio=1)
    page.tap(".whole .failed")
    for part in (".whole .failed", "#next"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    bars = (page.locator(each).bounding_box()["height"] for each in (".steps", "#dock"))
    assert sum(bars) < 640 / 6
