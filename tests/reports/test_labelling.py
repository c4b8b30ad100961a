"""Giving, keeping, exporting and loading labels, in a real browser."""

import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from deepeval_multirun import ConfigError, calibrate, load_labels, save_results
from deepeval_multirun.cli import app
from deepeval_multirun.errors import MultiRunWarning
from tests.storage.test_labels import (
    ROWS_THAT_TIME_DECIDES,
    ROWS_THAT_TIME_DOES_NOT_DECIDE,
    UNREADABLE_TIMES,
    WAYS_TO_WRITE_A_TIME,
    after_an_unreadable_time,
)
from tests.support.mixed_run import settled, two_metrics
from tests.support.records import voted

SPLITS = [voted(f"split {n}", [0.9, 0.9, 0.1], text=f"Answer {n}.") for n in range(3)]


def export(page):
    with page.expect_download() as download:
        page.click("#export")
    download.value.save_as("labels.csv")
    return load_labels("labels.csv")


def load(page, content):
    Path("given.csv").write_bytes(content)
    page.locator("#message").evaluate("(message) => message.replaceChildren()")
    page.set_input_files("#file", "given.csv")
    expect(page.locator("#message")).to_contain_text("oaded")
    return page.text_content("#message")


def verdicts(labels):
    return {label.id: label.passed for label in labels}


def test_by_keyboard_and_mouse_through_the_splits(show):
    page, seen = show([*SPLITS, voted("clear", [0.9] * 3)]), []
    page.click("text=Split votes (3 left)")
    seen.append(page.text_content("#queue code"))
    page.keyboard.type("nToo short, per Jo.")
    page.keyboard.press("Escape")
    page.keyboard.type("fj")
    seen.append(page.text_content("#queue code"))
    page.reload()
    expect(page.locator("#queue code")).to_have_text(seen[1])
    page.dblclick(".label .passed")
    page.click("#next")
    seen.append(page.text_content("#queue code"))
    page.keyboard.type("pj")
    expect(page.locator("#queue")).to_contain_text("every one has a label")
    expect(page.locator("#kept")).to_have_text("3 labels, not yet exported")

    labels = export(page)
    assert verdicts(labels) == dict(zip(seen, (False, True, True), strict=True))
    assert [label.note for label in labels] == ["Too short, per Jo.", None, None]
    assert calibrate(SPLITS, labels).disagreements == seen[:1]
    page.go_back()
    page.select_option("#views", "labelled")
    expect(page.locator(".case")).to_have_count(3)


def test_a_spot_check_hides_the_verdict_until_the_label_is_given(show):
    page = show([voted("only", [0.1] * 3, shown={"context": "The policy."})])
    page.click("text=Spot check")
    shown = page.inner_text("body")
    assert "The policy." in shown
    assert not any(word in shown for word in ("Failed", "0.1", "simulated", "0 of 3"))
    page.keyboard.press("p")
    expect(page.locator("#queue")).to_contain_text("The judge: ✕ Failed")


def test_in_the_list_a_metric_can_have_its_own_label(show):
    page = show([two_metrics("both", [0.1] * 3, [0.9] * 3), voted("clear", [0.9] * 3)])
    page.locator("section", has_text="Facts").locator("button.failed").click()
    page.click(".whole button.passed")
    page.keyboard.press("j")
    expect(page.locator(".case[open] > summary code")).to_have_text("clear")
    expect(page.locator(".tag.person").first).to_have_text("labelled fail")
    page.keyboard.press("f")
    assert len(export(page)) == 3
    page.click(".case[open] >> text=Clear >> nth=-1")
    said = {(label.id, label.metric, label.passed, label.judged_on) for label in export(page)}
    assert said == {("both", "Facts", False, ()), ("both", None, True, ("Tone", "Facts"))}


def test_one_output_under_other_metrics_has_a_label_of_its_own(show):
    page = show([voted("a", [1, 1, 0], metric="Tone"), voted("a (2)", [1, 1, 0], metric="Facts")])
    page.click("text=Split votes")
    page.keyboard.type("pjf")
    assert sorted(label.judged_on for label in export(page)) == [("Facts",), ("Tone",)]


def test_a_repeated_output_is_offered_once_with_the_votes_that_put_it_there(show):
    repeats = voted("a (output 1)", [1, 1, 0]), voted("a (output 2)", [1, 1, 1])
    page = show([voted("a", [1, 1], samples=tuple(each.record for each in repeats))])
    page.click("text=Split votes (1 left)")
    expect(page.locator("#queue")).to_contain_text("2 of 3 passed")


def test_ids_survive_and_nothing_becomes_a_formula(show):
    ids = ["=1+1", "+a", "-a", "@a", "'a", '"a", b;\tc', "two\nlines", "007", "1e5", "12", "é (2)"]
    results = [voted(id, [1, 1, 0]) for id in ids]
    page = show(results)
    page.click("text=Split votes")
    for _ in ids:
        page.fill("textarea", " =HYPERLINK(1)")
        page.click(".label .passed")
        page.click("#next")
    labels = export(page)
    assert (set(verdicts(labels)), calibrate(results, labels).labelled) == (set(ids), len(ids))
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert {"'007", "'1e5", "12"} <= cells

    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#forget")
    expect(page.locator("#export")).to_be_disabled()
    assert load(page, Path("labels.csv").read_bytes()) == "Loaded 11 labels. "
    assert export(page) == labels


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            'My labels\r\n\r\n"ID"; Label;x\r\nsplit 0;YES;\r\nsplit 1;;\r\n"other; id";0',
            "utf-8-sig",
        ),
        ('label\tid\tnote\nTRUE\tsplit 0\t"a\n""b"""\nFail\tother; id\n', "utf-16"),
    ],
)
def test_the_page_reads_a_spreadsheet_as_load_labels_does(show, text, encoding):
    page = show(SPLITS)
    assert "1 for no output here, kept for export: other; id" in load(page, text.encode(encoding))
    assert export(page) == load_labels("given.csv")
    page.select_option("#views", "labelled")
    expect(page.locator(".case")).to_have_count(1)


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ('"a\nb",pass\nc,maybe', "ine 4"),
        ("a,pass\na,fail", "ine 3"),
        ('a,1\n"b,0', "ine 3"),
        ("a,pass,2026-03-01T12:00Z\na,fail,2026-03-01T13:00+01:00", "ine 3"),
    ],
)
def test_a_bad_file_names_its_line_and_changes_nothing(show, rows, line):
    page = show(SPLITS)
    assert line in load(page, f"id,label,at\n{rows}".encode())
    expect(page.locator("#export")).to_be_disabled()
    with pytest.raises(ConfigError, match=line):
        load_labels("given.csv")


def test_the_page_reads_times_as_load_labels_does(show):
    rows = ["id,label,at"]
    for number, time in enumerate(WAYS_TO_WRITE_A_TIME):
        rows += [
            f'before {number},pass,"{time}"',
            f"before {number},fail,2026-03-01T09:29:59.999999Z",
        ]
        rows += [
            f'after {number},fail,"{time}"',
            f"after {number},pass,2026-03-01T09:30:00.000001Z",
        ]
    page = show(SPLITS)
    load(page, "\n".join(rows).encode())
    labels = export(page)
    assert [label.passed for label in labels] == [True] * 2 * len(WAYS_TO_WRITE_A_TIME)
    assert labels == load_labels("given.csv")


def test_the_page_refuses_an_unreadable_time_only_where_load_labels_does(show):
    page = show(SPLITS)
    for row in ROWS_THAT_TIME_DECIDES:
        message = load(page, after_an_unreadable_time(row).encode())
        assert "Nothing was loaded" in message
        assert "between this row and line 3" in message
    for row in ROWS_THAT_TIME_DOES_NOT_DECIDE:
        assert "as having no time" in load(page, after_an_unreadable_time(row).encode())


def test_the_page_reads_an_unreadable_time_as_none(show):
    rows = [f"{n},pass,{time}\nblank {n},,{time}" for n, time in enumerate(UNREADABLE_TIMES)]
    page = show(SPLITS)
    assert "Read 10 rows as having no time" in load(
        page, "\n".join(["id,label,at", *rows]).encode()
    )
    with pytest.warns(MultiRunWarning, match="Read 10 rows as having no time"):
        given = load_labels("given.csv")
    assert export(page).rows == given.rows


def test_two_tabs_lose_nothing(show, visit):
    first, second = show(SPLITS), visit("page.html")
    first.locator(".label .passed").nth(0).click()
    expect(second.locator("#kept")).to_contain_text("1 label")
    second.locator(".label .failed").nth(2).click()
    assert verdicts(export(second)) == {"split 0": True, "split 2": False}


def test_a_browser_that_keeps_nothing_says_so_and_still_exports(show):
    page = show(SPLITS)
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    page.click("text=Split votes")
    page.keyboard.type("pjf")
    expect(page.locator("#message")).to_contain_text("will not keep labels")
    assert len(export(page)) == 2


@pytest.mark.parametrize("labeller", ["Bo", ""])
@pytest.mark.parametrize("labels", [None, "given.csv"])
def test_the_labels_that_settled_the_run_are_shown_and_never_exported(show, labels):
    Path("given.csv").write_text("id,label\n", encoding="utf-8")
    page = show([settled("settled", note="Right.")], labels=labels)
    page.click(".case > summary")
    expect(page.locator(".case")).to_contain_text("Settled this run: pass (Right.)")
    expect(page.locator("#export")).to_be_disabled()
    page.fill("textarea", "Is it?")
    assert [(row.passed, row.note) for row in export(page).rows] == [(None, "Is it?")]
    expect(page.locator("#message")).to_contain_text("without the 1 label that settled this run")


def test_report_puts_labels_and_the_calibration_on_the_page(visit):
    save_results(SPLITS, "r.jsonl")
    Path("given.csv").write_text("id,label,by\nsplit 1,fail,Ann\ngone,pass\n", encoding="utf-8")
    done = CliRunner().invoke(app, "report r.jsonl --labels given.csv -o page.html")
    assert done.exit_code == 0
    page = visit("page.html")
    for words in ("1 label on 3 cases", "Too few labels", "unknown id: gone", "0.5 (now)"):
        expect(page.locator("#calibration")).to_contain_text(words)
    page.click("#calibration a")
    expect(page.locator(".case")).to_contain_text("no fingerprint")
    page.click("text=Most useful next (2 left)")
    page.keyboard.press("p")
    assert len(export(page)) == 3
