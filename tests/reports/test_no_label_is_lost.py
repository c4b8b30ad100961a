"""A label lands on the output that it was meant for, and stays. In a real browser."""

import csv
import io
import unicodedata
from pathlib import Path

import pytest
from playwright.sync_api import expect

from deepeval_multirun import calibrate, compare_results, load_labels
from deepeval_multirun.reports.html import render_diff
from tests.reports.test_labelling import SPLITS, export, load, verdicts
from tests.support.mixed_run import settled, two_metrics
from tests.support.programs import ROOT
from tests.support.records import voted

on_both = pytest.mark.parametrize("device", ["desktop", "phone"])
unnamed = pytest.mark.parametrize("labeller", [None])
SIXTY = [voted(f"case {n:02}", [0.9, 0.1, 0.1], text=f"Answer {n}.") for n in range(60)]


def exported(page):
    export(page)
    return list(csv.DictReader(io.StringIO(Path("labels.csv").read_text("utf-8-sig"))))


def message_on(page):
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


def by_whom(page):
    return {(label.id, label.by, label.passed) for label in export(page)}


def give_name(page, name, button="#save-name"):
    page.click("#name")
    page.fill("#by", name)
    page.click(button)


def correct_name(page, name):
    give_name(page, name, "#correct-name")


def row_of(result, label, **cells):
    record = result.record
    return {"id": record.id, "label": label, "fingerprint": record.fingerprint, **cells}


def test_an_older_file_puts_back_neither_a_longer_note_nor_a_cleared_label(show):
    page = show(SPLITS)
    pass_all(page)
    note = page.locator(".case[open] textarea").last
    note.fill("not correct")
    older = as_csv(exported(page))
    note.fill("correct")
    page.locator(".case").first.get_by_text("split 0").first.click()
    page.locator(".case").first.get_by_text("Clear").click()
    newer = exported(page)
    assert "later rows, which override 2 rows of the file" in load(page, older)
    assert exported(page) == newer

    # The file itself says so too, to a browser that has never seen these labels.
    page.evaluate("localStorage.clear()")
    page.reload()
    load(page, as_csv(newer))
    load(page, older)
    assert message_on(page) == {
        ("split 0", "", "", ""),
        ("split 1", "", "pass", ""),
        ("split 2", "", "pass", "correct"),
    }


def test_undoing_in_a_second_tab_leaves_the_first_tabs_labels(show, visit):
    first, second = show(SPLITS), visit("page.html")
    second.locator(".label .passed").nth(2).click()
    first.locator(".label .failed").nth(0).click()
    first.locator(".label .failed").nth(1).click()
    load(first, as_csv([row_of(each, "pass", by="Ann") for each in SPLITS[:2]]))
    expect(second.locator("#kept")).to_contain_text("3 labels")
    second.click("#undo")
    expect(first.locator("#kept")).to_contain_text("2 labels")
    assert verdicts(export(first)) == {"split 0": False, "split 1": False}


def test_undoing_leaves_a_label_that_another_tab_has_changed_since(show, visit):
    first, second = show(SPLITS[:1]), visit("page.html")
    first.click(".label .passed")
    expect(second.locator("#kept")).to_contain_text("1 label")
    second.click(".label .failed")
    expect(first.locator(".label .failed")).to_have_attribute("aria-pressed", "true")
    first.click("#undo")
    expect(first.locator("#message")).to_contain_text("has changed since")
    assert verdicts(export(first)) == {"split 0": False}


def test_settling_a_difference_with_a_file_keeps_a_note_written_since(show):
    page = show(SPLITS[:1])
    page.click(".label .failed")
    load(page, as_csv([row_of(SPLITS[0], "pass", by="Ann", note="Fine.")]))
    page.fill("textarea", "It is 30 days.")
    page.click(".label .passed")
    assert message_on(page) == {("split 0", "", "pass", "It is 30 days.")}
    page.click("#undo")
    assert message_on(page) == {("split 0", "", "fail", "It is 30 days.")}


@unnamed
def test_a_name_never_signs_a_colleagues_unnamed_rows(show):
    page = show(SPLITS)
    load(page, as_csv([row_of(each, "pass") for each in SPLITS[:2]]))
    give_name(page, "Anm")
    page.locator(".label .failed").nth(1).click()
    correct_name(page, "Ann")
    assert {(row["id"], row["by"], row["label"]) for row in exported(page)} == {
        ("split 0", "", "pass"),
        ("split 1", "", "pass"),
        ("split 1", "Ann", "fail"),
    }


@unnamed
@on_both
def test_a_name_is_asked_for_once_before_the_first_label(show):
    page = show(SPLITS)
    page.click("text=Split votes")
    page.keyboard.press("p")
    page.keyboard.press("Escape")
    expect(page.locator("#export")).to_be_disabled()
    page.keyboard.type("f \n")
    expect(page.locator("#naming")).to_be_visible()
    page.keyboard.type("Jo Pfaff\njp")
    page.reload()
    page.keyboard.type("jp")
    assert [(each.by, each.passed) for each in export(page)] == [
        ("Jo Pfaff", passed) for passed in (False, True, True)
    ]


@unnamed
@on_both
def test_the_name_is_asked_for_when_the_note_takes_the_focus(show):
    page = show(SPLITS[:1])
    page.click("textarea")
    expect(page.locator("#by")).to_be_focused()
    page.keyboard.type("Jo\nwrong year")
    assert [(row["by"], row["note"]) for row in exported(page)] == [("Jo", "wrong year")]


@unnamed
def test_one_who_gives_no_name_can_move_on_from_the_note(show):
    page = show(SPLITS[:1])
    page.focus("textarea")
    page.keyboard.press("Escape")
    expect(page.locator("textarea")).to_be_focused()
    expect(page.locator("#naming")).to_be_hidden()


@unnamed
def test_one_who_labels_alone_can_go_on_with_their_unnamed_file(show):
    Path("old.csv").write_bytes(as_csv([row_of(SPLITS[0], "pass")]))
    page = show(SPLITS[:1], labels="old.csv")
    page.click(".label .failed")
    page.click("text=go on with no name")
    assert by_whom(page) == {("split 0", None, False)}


def test_a_name_that_was_exported_wrong_does_not_come_back_as_another_person(show):
    page = show(SPLITS[:1])
    page.click(".label .passed")
    wrong = as_csv(exported(page))
    correct_name(page, "Anne")
    load(page, wrong)
    assert by_whom(page) == {("split 0", "Anne", True)}


def test_correcting_a_colleagues_name_gives_them_their_labels_back(show):
    page = show(SPLITS)
    load(page, as_csv([row_of(each, "pass", by="Ann") for each in SPLITS]))
    page.locator(".label .failed").nth(0).click()
    page.locator(".label .failed").nth(1).click()
    page.click("#undo")
    page.locator("textarea").nth(2).fill("Agreed.")
    correct_name(page, "Bo")
    anns = {(f"split {n}", "Ann", True) for n in range(3)}
    assert by_whom(page) == anns | {("split 0", "Bo", False)}


def test_another_person_at_the_same_browser_takes_over_no_label(show):
    page = show(SPLITS[:1])
    page.click(".label .passed")
    give_name(page, "Bo")
    page.click(".label .failed")
    expect(page.locator(".tag.person")).to_have_text("people differ")
    assert by_whom(page) == {("split 0", "Ann", True), ("split 0", "Bo", False)}


def test_enter_moves_no_label_and_a_correction_refuses_another_persons_name(show):
    page = show(SPLITS)
    page.locator(".label .failed").nth(0).click()
    page.locator(".label .failed").nth(1).click()
    page.click("#name")
    expect(page.locator("#correct-name")).to_contain_text("move 2 labels")
    page.fill("#by", "Bo")
    page.keyboard.press("Enter")
    page.locator(".label .passed").nth(0).click()
    correct_name(page, " ANN")
    expect(page.locator("#naming")).to_contain_text("Nothing was moved: ANN has labels")
    page.keyboard.press("Escape")
    anns = {("split 0", "Ann", False), ("split 1", "Ann", False)}
    assert by_whom(page) == anns | {("split 0", "Bo", True)}
    correct_name(page, "Bob")
    expect(page.locator("#message")).to_have_text("Moved 1 label to Bob.")
    assert by_whom(page) == anns | {("split 0", "Bob", True)}


@pytest.mark.parametrize("keys", ["pz", "nAsk legal."])
@pytest.mark.parametrize("way", ["loaded", "built in"])
def test_a_file_that_an_undo_or_a_note_overrides_says_so(show, keys, way):
    older = as_csv([row_of(SPLITS[0], "fail", by="Ann", at="2020-01-01")])
    page = show(SPLITS[:1])
    page.click("text=Split votes")
    page.keyboard.type(keys)
    if way == "loaded":
        load(page, older)
    else:
        Path("older.csv").write_bytes(older)
        page = show(SPLITS[:1], labels="older.csv")
    expect(page.locator("#message")).to_contain_text("1 row of the file: split 0 (Ann: fail).")
    assert len(export(page)) == 0


@pytest.mark.parametrize("at", ["", "2026-03-01"])
def test_a_file_says_which_labels_it_replaced(show, at):
    first, second = (
        as_csv([row_of(SPLITS[0], label, at=at), row_of(SPLITS[1], "pass", at=at)])
        for label in ("fail", "pass")
    )
    page = show(SPLITS)
    assert load(page, first) == "Loaded 2 labels. "
    assert load(page, second) == "Loaded 2 labels. The file replaced 1 label here: split 0 (fail). "
    assert "override 1 row of the file: split 0 (fail)." in load(page, first)


def test_a_click_wins_over_a_row_from_a_clock_that_is_ahead(show):
    ahead = as_csv([row_of(SPLITS[0], "pass", by="Ann", at="2199-01-01T00:00:00.0009+01:00")])
    page = show(SPLITS[:1])
    load(page, ahead)
    page.click(".label .failed")
    load(page, ahead)
    assert verdicts(export(page)) == {"split 0": False}


@pytest.mark.parametrize("way", ["loaded", "built in"])
def test_an_edit_in_a_spreadsheet_stands_though_its_time_is_unchanged(show, way):
    page = show(SPLITS)
    first, second, third = pass_all(page)
    edited = [first | {"label": "fail"}, second | {"label": ""}, third | {"note": "Agreed."}]
    Path("shared.csv").write_bytes(as_csv(edited))
    if way == "loaded":
        load(page, as_csv(edited))
    else:
        page = show(SPLITS, labels="shared.csv")
    load(page, as_csv([first, second, third]))
    assert export(page).rows == load_labels("shared.csv").rows


@pytest.mark.parametrize("way", ["loaded", "built in"])
def test_a_label_under_an_old_id_is_shown_and_can_be_cleared(show, way):
    results = [voted("café", [1, 1, 0]), voted("renamed", [1, 1, 0], text="Another.")]
    ids = unicodedata.normalize("NFD", "café"), "old name"
    old = [row_of(each, "fail", by="Ann", id=id) for each, id in zip(results, ids, strict=True)]
    Path("old.csv").write_bytes(as_csv(old))
    page = show(results, labels="old.csv" if way == "built in" else None)
    load(page, as_csv(old))
    expect(page.locator(".tag.person")).to_have_text(["labelled fail"] * 2)
    for clear in page.get_by_role("button", name="Clear").all():
        clear.click()
    expect(page.locator(".tag.person")).to_have_text([""] * 2)
    assert calibrate(results, export(page)).labelled == 0


def open_what_0_3_kept(page):
    """The sample is what that release's page stored after the steps in the test below."""
    kept = (ROOT / "tests/samples/browser-labels-0.3.0.json").read_text("utf-8")
    page.evaluate(
        "(kept) => localStorage[`deepeval-multirun:labels:${location.pathname}`] = kept", kept
    )
    page.reload()


@unnamed
def test_what_0_3_kept_in_the_browser_is_still_there_with_its_open_questions(show):
    """With no name, 00 was passed and exported; 01 and 02 were failed, and 03 was passed and
    cleared. Then a colleague's file passed 01, 02 and 04, and a note was written on 02."""
    page = show(SIXTY[:5])
    open_what_0_3_kept(page)
    expect(page.locator("#kept")).to_contain_text("not yet exported")
    assert message_on(page) == {
        ("case 00", "", "pass", "Exported."),
        ("case 01", "", "fail", "Mine."),
        ("case 02", "", "fail", "Written since."),
        ("case 04", "", "pass", ""),
    }


@unnamed
def test_correcting_the_name_signs_only_what_0_3_knew_to_be_labelled_here(show):
    page = show(SIXTY[:5])
    open_what_0_3_kept(page)
    correct_name(page, "Ann")
    page.reload()
    unsigned = {(f"case 0{n}", None, True) for n in (0, 1, 2, 4)}
    assert by_whom(page) == unsigned | {("case 01", "Ann", False), ("case 02", "Ann", False)}


@unnamed
@pytest.mark.parametrize(
    ("passed", "in_file", "message"),
    [(False, "pass", "override 1 row of the file"), (True, "fail", "replaced 1 label here")],
)
def test_where_an_export_of_0_3_and_a_file_differ_the_failure_stands(
    show, passed, in_file, message
):
    """The file may be older than the export, or an edit of it."""
    Path("old.csv").write_bytes(as_csv([row_of(SPLITS[0], in_file)]))
    page = show(SPLITS, labels="old.csv")
    row = {"id": "split 0", "passed": passed, "fingerprint": SPLITS[0].record.fingerprint}
    page.evaluate(
        """(kept) => {
          localStorage[`deepeval-multirun:labels:${location.pathname}`] = JSON.stringify(kept);
        }""",
        {"changes": {"subject": row | {"judged_on": "GEval"}}, "unexported": []},
    )
    page.reload()
    expect(page.locator("#message")).to_contain_text(message)
    assert verdicts(export(page)) == {"split 0": False}


def test_what_0_2_kept_in_the_browser_is_still_there(show):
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
    assert message_on(page) == {("split 0", "", "fail", "Old.")}


@on_both
@pytest.mark.parametrize("place", ["queue", "list"])
def test_words_typed_after_a_label_are_its_note(show, device, place):
    page = show(SIXTY)
    if place == "queue":
        page.click("text=Failures")
    id = page.locator(".case code").first.text_content()
    fail = page.locator(".label .failed").first
    fail.tap() if device == "phone" else fail.click()
    page.keyboard.type("off policy, just a joke")
    assert message_on(page) == {(id, "", "fail", "off policy, just a joke")}


@pytest.mark.parametrize(
    ("key", "words"),
    [("f", "policy is 30 days"), ("f", "Policy"), ("f", "false"), ("p", "fine"), ("f", "30 pages")],
)
def test_words_typed_after_a_key_never_change_its_label(show, key, words):
    page = show(SIXTY)
    page.click("text=Failures")
    id = page.text_content("#queue code")
    page.keyboard.type(key + words)
    assert message_on(page) == {(id, "", {"f": "fail", "p": "pass"}[key], words)}


def test_j_after_a_click_goes_on(show):
    page = show(SIXTY)
    page.click("text=Failures")
    id = page.text_content("#queue code")
    page.click(".label .failed")
    page.keyboard.press("j")
    expect(page.locator("#queue")).to_contain_text("2 of 60")
    assert message_on(page) == {(id, "", "fail", "")}


@pytest.mark.parametrize("device", ["phone"])
def test_on_a_phone_the_form_is_below_the_text_and_its_note_is_wide(show):
    page = show([voted("long", [0] * 3, text="A line.\n" * 60, reason="Why. " * 200)])
    page.click("text=Failures")
    form, note = (page.locator(f"#queue {each}").bounding_box() for each in (".whole", "textarea"))
    text = page.locator("#queue .vote").last.bounding_box()
    assert form["y"] >= text["y"] + text["height"]
    assert note["width"] > 0.8 * page.viewport_size["width"]


def test_by_keyboard_a_note_follows_its_label_and_anything_can_be_undone(show):
    page = show(SIXTY)
    page.click("text=Spot check")
    id = page.text_content("#queue code")
    page.keyboard.type("fnRude.")
    page.keyboard.press("Escape")
    page.keyboard.type("xpjf")
    assert len(export(page)) == 2
    page.keyboard.press("z")
    assert [(each.id, each.passed, each.note) for each in export(page)] == [(id, True, "Rude.")]
    page.keyboard.press("Control+z")
    page.keyboard.press("z")
    assert [(each.id, each.passed, each.note) for each in export(page)] == [(id, False, "Rude.")]
    page.click("#undo")
    assert (len(export(page)), (id, "", "", "Rude.") in message_on(page)) == (0, True)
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
    assert message_on(page) == {("case 10", "", "pass", "")}


def test_keys_reach_each_output_of_a_sampled_case(show):
    outputs = (voted(f"a (output {n})", [0] * 3, text=f"Take {n}.").record for n in (1, 2))
    page = show([voted("a", [0, 0], samples=tuple(outputs))])
    page.keyboard.type("jfjpjf")
    assert verdicts(export(page)) == {"a (output 1)": True, "a (output 2)": False}


def test_a_note_needs_no_label(show):
    page = show(SPLITS)
    page.click("text=Split votes")
    id = page.text_content("#queue code")
    page.fill("textarea", "Ask Jo.")
    page.click("#next")
    page.reload()
    page.click("#previous")
    expect(page.locator("textarea")).to_have_value("Ask Jo.")
    assert (message_on(page), len(load_labels("labels.csv"))) == ({(id, "", "", "Ask Jo.")}, 0)
    page.evaluate("localStorage.clear()")
    assert message_on(show(SPLITS, labels="labels.csv")) == {(id, "", "", "Ask Jo.")}


def test_keys_stay_with_a_metric_and_one_failed_metric_fails_its_case(show):
    results = [two_metrics(id, [0.9] * 3, [0.9, 0.9, 0.1], text=id) for id in "abc"]
    page = show(results)
    page.click("text=Split votes")
    for _ in results:
        page.locator("section", has_text="Facts").locator("textarea").fill("Made up.")
        page.keyboard.press("Escape")
        page.keyboard.type("fj")
    expect(page.locator("#queue")).to_contain_text("every one has a label")
    assert message_on(page) == {(id, "Facts", "fail", "Made up.") for id in "abc"}
    assert calibrate(results, "labels.csv").labelled == 3


def test_a_click_replaces_a_row_with_no_fingerprint_and_undoing_it_settles_nothing(show):
    page = show(SPLITS[:1])
    load(page, b"id,label,by\nsplit 0,fail,Ann")
    page.click(".label .passed")
    assert [(each.passed, bool(each.fingerprint)) for each in export(page)] == [(True, True)]
    page.click("#undo")
    assert [(each.passed, bool(each.fingerprint)) for each in export(page)] == [(False, False)]
    assert calibrate(SPLITS, "labels.csv").disagreements == ["split 0"]


def test_several_people_each_keep_their_own_row(show):
    page = show(SPLITS[:1])
    page.click(".label .passed")
    export(page)
    page.evaluate("localStorage.clear()")

    page = show(SPLITS[:1], labels="labels.csv")
    give_name(page, "Bo")
    page.click("text=Spot check")
    assert "Ann" not in page.inner_text("body")
    page.keyboard.press("f")
    expect(page.locator("#queue")).to_contain_text("People differ on this outputAnn: pass")
    assert {(row["by"], row["label"]) for row in exported(page)} == {
        ("Ann", "pass"),
        ("Bo", "fail"),
    }


def test_a_label_that_settled_the_run_does_not_become_one_more_persons(show):
    page = show([settled("a")])
    load(page, as_csv([row_of(settled("a"), "fail", by="Ann")]))
    expect(page.locator(".tag.person").last).to_have_text("labelled fail")
    assert by_whom(page) == {("a", "Ann", False)}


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


def test_in_a_blind_comparison_each_metric_stands_above_both_outputs(visit):
    before, after = ([two_metrics("a", [s], [s], text=f"Take {s}.")] for s in (0.9, 0.1))
    Path("diff.html").write_text(render_diff(compare_results(before, after)), encoding="utf-8")
    page = visit("diff.html")
    page.click("text=Blind comparison")
    expect(page.locator("#queue")).to_contain_text("For both outputs")
    one, other = (each.bounding_box() for each in page.get_by_text("Judge it on").all())
    assert (one["x"], one["y"] < other["y"]) == (other["x"], True)
