"""A label lands on the output that it was meant for, and stays. In a real browser."""

import csv
import io
from pathlib import Path

import pytest
from playwright.sync_api import expect

from deepeval_multirun import calibrate, compare_results, load_labels
from deepeval_multirun.reports.html import render_diff
from tests.reports.test_labelling import SPLITS, export, load, verdicts
from tests.support.mixed_run import settled, two_metrics
from tests.support.records import voted

on_both = pytest.mark.parametrize("device", ["desktop", "phone"])
SIXTY = [voted(f"case {n:02}", [0.9, 0.1, 0.1], text=f"Answer {n}.") for n in range(60)]


def exported(page):
    export(page)
    return list(csv.DictReader(io.StringIO(Path("labels.csv").read_text("utf-8-sig"))))


def said(page):
    return {(row["id"], row["metric"], row["label"], row["note"]) for row in exported(page)}


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def pass_all(page):
    page.locator(".case pre").first.click()
    page.keyboard.type("pjpjp")
    return exported(page)


def test_a_colleagues_changes_outlive_the_next_export(show):
    first, second, third = pass_all(show(SPLITS))
    theirs = [first | {"label": "fail"}, second | {"label": "fail"}, third | {"note": "Agreed."}]
    Path("shared.csv").write_bytes(as_csv(theirs))
    page = show(SPLITS, labels="shared.csv")
    page.reload()
    expect(page.locator("#questions")).to_contain_text("for 2 labels")
    assert exported(page) == theirs

    page.locator("#questions button", has_text="Mine: pass").first.click()
    page.click('#questions >> text="The file\'s: fail"')
    expect(page.locator("#questions")).to_be_hidden()
    # pytest builds the page again without the file, and that takes nothing away.
    assert exported(show(SPLITS)) == [first, *theirs[1:]]


def test_a_label_that_left_the_file_is_asked_about_and_one_not_yet_in_it_is_not(show):
    page = show([*SPLITS, voted("z", [0.9, 0.9, 0.1])])
    rows = pass_all(page)
    page.locator(".case[open] .whole").last.focus()
    page.keyboard.type("jf")
    Path("shared.csv").write_bytes(as_csv(rows[1:]))
    page = show([*SPLITS, voted("z", [0.9, 0.9, 0.1])], labels="shared.csv")
    expect(page.locator("#questions code")).to_have_text(["split 0"])
    assert len(export(page)) == 4
    page.click("text=The file's: no label")
    assert verdicts(export(page)) == {"split 1": True, "split 2": True, "z": False}


def test_what_the_last_release_kept_in_the_browser_is_still_there(show):
    page = show(SPLITS)
    page.evaluate(
        """(fingerprint) => {
          const label = { id: "split 0", passed: false, metric: "", fingerprint, note: "Old.",
                          judged_on: "GEval", setup: "" };
          const changes = { [JSON.stringify(["split 0", fingerprint, ""]) + "GEval"]: label };
          localStorage.setItem(`deepeval-multirun:labels:${location.pathname}`,
                               JSON.stringify({ changes, exported: false }));
        }""",
        SPLITS[0].record.fingerprint,
    )
    page.reload()
    assert said(page) == {("split 0", "", "fail", "Old.")}


@on_both
@pytest.mark.parametrize("place", ["queue", "list"])
def test_words_typed_after_a_label_are_its_note(show, device, place):
    page = show(SIXTY)
    if place == "queue":
        page.click("text=Failures")
    id = page.locator(".case code").first.text_content()
    fail = page.locator("button.failed").first
    fail.tap() if device == "phone" else fail.click()
    page.keyboard.type("off policy, just a joke")
    assert said(page) == {(id, "", "fail", "off policy, just a joke")}


def test_by_keyboard_a_note_follows_its_label_and_anything_can_be_undone(show):
    page = show(SIXTY)
    page.click("text=Spot check")
    id = page.text_content("#queue code")
    page.keyboard.type("fnRude.")
    page.keyboard.press("Escape")
    page.keyboard.type("pjf")
    assert len(said(page)) == 2
    page.keyboard.press("z")
    assert said(page) == {(id, "", "pass", "Rude.")}
    page.keyboard.press("Control+z")
    assert said(page) == {(id, "", "fail", "Rude.")}
    page.click("#undo")
    assert said(page) == {(id, "", "", "Rude.")}
    expect(page.locator("#undo")).to_be_disabled()


@on_both
def test_keys_act_on_the_case_that_was_clicked_and_only_while_it_is_in_sight(show):
    page = show(SIXTY)
    page.locator(".case > summary").nth(10).click()
    page.click("pre >> text=Answer 10.")
    expect(page.locator(".aimed")).to_have_attribute("aria-label", "Your label for case 10")
    page.keyboard.type("pj")
    expect(page.locator(":focus code")).to_have_text("case 11")
    page.evaluate("scrollBy(0, 1500)")
    page.keyboard.press("f")
    expect(page.locator("#message")).to_contain_text("Nothing was labelled")
    page.keyboard.press("j")
    expect(page.locator(":focus")).to_be_in_viewport()
    assert int(page.text_content(":focus code")[-2:]) > 12
    assert said(page) == {("case 10", "", "pass", "")}


def test_keys_reach_each_output_of_a_sampled_case(show):
    outputs = (voted(f"a (output {n})", [0] * 3, text=f"Take {n}.").record for n in (1, 2))
    page = show([voted("a", [0, 0], samples=tuple(outputs))])
    page.keyboard.type("jfjpjf")
    assert verdicts(export(page)) == {"a (output 1)": True, "a (output 2)": False}


def test_a_loaded_file_keeps_my_note_asks_where_it_differs_and_can_be_undone(show):
    page = show(SPLITS)
    first, second, third = pass_all(page)
    page.locator(".case[open] textarea").last.fill("Mine.")
    mine = said(page)
    assert "for 1 label" in load(page, as_csv([first | {"label": "fail"}, second, third]))
    assert {("split 0", "", "fail", ""), ("split 2", "", "pass", "Mine.")} < said(page)
    page.click("#undo")
    expect(page.locator("#questions")).to_be_hidden()
    assert said(page) == mine


def test_a_note_needs_no_label(show):
    page = show(SPLITS)
    page.click("text=Split votes")
    id = page.text_content("#queue code")
    page.fill("textarea", "Ask Jo.")
    page.click("#next")
    page.reload()
    page.click("#previous")
    expect(page.locator("textarea")).to_have_value("Ask Jo.")
    assert (said(page), len(load_labels("labels.csv"))) == ({(id, "", "", "Ask Jo.")}, 0)
    page.evaluate("localStorage.clear()")
    assert said(show(SPLITS, labels="labels.csv")) == {(id, "", "", "Ask Jo.")}


def test_keys_stay_with_a_metric_and_one_failed_metric_fails_its_case(show):
    results = [two_metrics(id, [0.9] * 3, [0.9, 0.9, 0.1], text=id) for id in "abc"]
    page = show(results)
    page.click("text=Split votes")
    for _ in results:
        page.locator("section", has_text="Facts").locator("textarea").fill("Made up.")
        page.keyboard.press("Escape")
        page.keyboard.type("fj")
    expect(page.locator("#queue")).to_contain_text("every one has a label")
    assert said(page) == {(id, "Facts", "fail", "Made up.") for id in "abc"}
    assert calibrate(results, "labels.csv").labelled == 3


def test_a_row_with_no_fingerprint_that_contradicts_one_is_asked_about(show):
    page = show(SPLITS)
    rows = pass_all(page)
    load(page, as_csv([*rows, {"id": "split 1", "label": "fail"}]))
    page.click("text=A row with no fingerprint: fail")
    assert exported(page) == [rows[0], rows[1] | {"label": "fail"}, rows[2]]


def test_several_people_each_keep_their_own_row(show):
    page = show(SPLITS[:1])
    page.click("button.passed")
    page.fill("#by", "Ann")
    page.keyboard.press("Enter")
    export(page)
    page.evaluate("localStorage.clear()")

    page = show(SPLITS[:1], labels="labels.csv")
    page.fill("#by", "Bo")
    page.click("text=Spot check")
    assert "Ann" not in page.inner_text("body")
    page.keyboard.press("f")
    expect(page.locator("#queue")).to_contain_text("Ann: pass")
    assert {(row["by"], row["label"]) for row in exported(page)} == {
        ("Ann", "pass"),
        ("Bo", "fail"),
    }


def test_a_label_that_settled_the_run_does_not_become_one_more_persons(show):
    page = show([settled("a")])
    (row,) = exported(page)
    load(page, as_csv([row | {"by": "Ann"}]))
    assert exported(page) == [row | {"by": "Ann"}]


@on_both
def test_the_diff_page_hides_runs_and_votes_until_both_outputs_have_a_label(visit):
    before, after = (
        [voted(str(n), [score] * 3, text=f"{word} {n}.", question=f"Q{n}") for n in range(12)]
        for score, word in ((0.9, "Yes"), (0.1, "No"))
    )
    Path("diff.html").write_text(render_diff(compare_results(before, after)), encoding="utf-8")
    page, firsts = visit("diff.html"), set()
    page.click("text=Blind comparison")
    for _ in before:
        one, other = page.locator("#queue section.holder pre").all_text_contents()
        firsts.add(one.split()[0])
        page.keyboard.type("pj" if "No" in one else "fj")
        shown = page.inner_text("body")
        assert not any(word in shown for word in ("Before", "After", "WORSE", "simulated", "✓"))
        page.keyboard.press("p" if "No" in other else "f")
        expect(page.locator("section.holder", has_text="Yes")).to_contain_text("Before. The judge")
        page.keyboard.press("j")
    assert (firsts, len(export(page))) == ({"Yes", "No"}, 24)
    people = compare_results(before, after, labels="labels.csv").people
    assert (people.labelled, people.verdict) == (12, "BETTER")
