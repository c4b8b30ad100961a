"""The page that compares two judges, in a real browser."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from deepeval_multirun import compare_judges, save_results
from tests.analysis.test_judges import runs, with_metrics
from tests.reports.test_labelling import export
from tests.support.confirming import command
from tests.support.records import voted


@pytest.fixture
def compared(visit):
    """Runs compare-judges on two lists of results, and opens its page."""

    def compared(before, after, options=""):
        save_results(before, "old.jsonl")
        save_results(after, "new.jsonl")
        assert command(f"compare-judges old.jsonl new.jsonl -o page.html {options}").exit_code < 2
        return visit("page.html")

    return compared


@pytest.mark.parametrize("device", ["desktop", "phone"])
def test_it_shows_each_disagreement_with_both_reasons_and_the_label(compared):
    text = "</script><b>A few weeks.</b>"
    before = [voted("a", [0.1], text=text, reason="Too vague."), voted("same", [0.9])]
    after = [voted("a", [0.9], text=text, reason="<i>Fine.</i>"), voted("same", [0.9])]
    Path("given.csv").write_text("id,label,by\na,fail,Ann\n", "utf-8")
    page = compared(before, after, "--labels given.csv")
    expect(page.locator("#differing article")).to_have_count(1)
    shown = page.inner_text("#differing")
    assert all(each in shown for each in (text, "Too vague.", "<i>Fine.</i>", "labelled fail"))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.click("#differing button.passed")
    assert compare_judges(before, after, export(page)).after_right == 1


def test_labelling_the_disagreements_blind_gives_a_verdict(compared):
    before, after, _ = runs(PP_=5, FP_=6)
    page = compared(before, after)
    expect(page.locator("#queues a")).to_have_text(["Disagreements (6 left)", "Spot check"])
    page.click("text=Disagreements (6 left)")
    assert "Passed" not in page.inner_text("body")
    page.keyboard.press("f")
    expect(page.locator("#queue")).to_contain_text("Old judge: ✕ Failed")
    page.keyboard.type("jfjfjfjfjfj")
    expect(page.locator("#queue")).to_contain_text("give the file to compare-judges --labels")
    assert compare_judges(before, after, export(page)).verdict == "WORSE"


def test_a_label_given_here_leaves_the_other_metrics_their_own(compared):
    before, after = [with_metrics("a", Facts=0.1, Tone=0.9)], [with_metrics("a", Facts=0.9)]
    Path("given.csv").write_text("id,label,note,by\na,fail,Rude.,Ann\ngone,pass,\n", "utf-8")
    page = compared(before, after, "--labels given.csv")
    page.click("#queues a")
    page.go_back()
    page.click("#differing h2")
    page.locator("#differing .label").scroll_into_view_if_needed()
    page.keyboard.press("p")
    labels = export(page)
    assert {(each.id, each.metric, each.passed) for each in labels} == {
        ("a", None, False),
        ("a", "Facts", True),
        ("gone", None, True),
    }
    assert compare_judges(before, after, labels).after_right == 1


def test_a_long_list_is_drawn_in_parts(compared):
    page = compared(*runs(PF_=70)[:2])
    expect(page.locator("#differing article")).to_have_count(50)
    page.click("#more")
    expect(page.locator("#differing article")).to_have_count(70)
    expect(page.locator("#more")).to_be_hidden()
