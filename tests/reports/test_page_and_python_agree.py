"""The page shows the label that pytest and `calibrate` then use. In a real browser."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from deepeval_multirun import calibrate, compare_judges, load_labels
from deepeval_multirun.analysis.label_matching import settling_labels
from deepeval_multirun.reports.html import render_judges
from tests.reports.test_labelling import export, load
from tests.reports.test_no_label_is_lost import as_csv, row_of
from tests.support.mixed_run import changed, two_metrics, with_series
from tests.support.records import voted

OWN, SHIFTED, MOVED, RENAMED = "a.py::t[c0]", "a.py::t[c1]", "b.py::t[c0]", "a.py::other"


def judged(id=OWN, setup="today"):
    result = voted(id, [1, 1, 0], named=False)
    return with_series(result, name="GEval", metric="Correctness [GEval]", setup=setup)


def row(label, day=None, **cells):
    at = f"2020-01-0{day}" if day else ""
    return row_of(judged(), label, by="Ann", at=at, metric="", setup="", judged_on="") | cells


def form_of(page, result):
    return page.get_by_label(f"Your label for {result.record.id}", exact=True)


def press(page, result, button):
    form_of(page, result).get_by_role("button", name=button).click()


def shown(page, result):
    """Gives the verdict in the case's heading."""
    tag = page.locator(".case").filter(has=form_of(page, result)).locator(".tag.person")
    return {"labelled pass": True, "labelled fail": False}.get(tag.text_content())


def settled(labels, result):
    decided, _ = settling_labels(labels, result.record)
    (verdict,) = {label.passed for label in decided.values()} or {None}
    return verdict


def calibrated(labels, result):
    """The judge passed the result, so a disagreement is a person's failure."""
    found = calibrate([result], labels)
    return not found.disagreements if found.labelled else None


# The rows in the order of loading, the label that stands, and the verdict that it settles.
LOGS = {
    "own id": ([row("fail", 1), row("pass", 2, id=SHIFTED)], False, False),
    "own id, cleared": ([row("", 1), row("pass", 2, id=SHIFTED)], None, None),
    "nearer id": ([row("pass", 1, id=SHIFTED), row("fail", 2, id=MOVED)], True, True),
    "moved, renamed": ([row("pass", 1, id=MOVED), row("fail", 2, id=RENAMED)], True, True),
    "equally near": ([row("pass", 1, id=SHIFTED), row("fail", 2, id="a.py::t[c2]")], False, False),
    "short name": ([row("pass", 1, metric="Correctness"), row("fail", 2)], True, True),
    "key": ([row("pass", 1, metric="correctness"), row("fail", 2, metric="GEval")], False, False),
    "class name": ([row("fail", 1, metric="Correctness Metric")], False, False),
    "unknown metric": ([row("fail", 1, metric="Correctness #2")], None, None),
    "judged on": ([row("fail", 1, judged_on="Correctness")], False, False),
    "bare blank": ([row("pass", 1), row("", 2, fingerprint="")], None, None),
    "bare failure": ([row("pass", 1), row("fail", 2, fingerprint="")], False, None),
    "bare repeat": ([row("fail", 1), row("fail", 2, fingerprint="")], False, False),
    "bare, older": ([row("pass", 2, id=SHIFTED), row("fail", 1, fingerprint="")], True, True),
    "bare, no times": ([row("pass"), row("fail", fingerprint="")], True, True),
    "other criteria": ([row("fail", 1, setup="today"), row("pass", 2, setup="x")], False, False),
    "lapsed twice": ([row("pass", 1, setup="x"), row("fail", 2, setup="y")], False, None),
    "no criteria": ([row("pass", 1, setup="today"), row("fail", 2)], False, False),
}


@pytest.mark.parametrize("way", ["loaded", "built in"])
@pytest.mark.parametrize("log", LOGS)
def test_on_a_log_and_on_its_export(show, log, way):
    rows, stands, settles = LOGS[log]
    Path("log.csv").write_bytes(as_csv(rows))
    page = show([judged()], labels="log.csv" if way == "built in" else None)
    for each in rows if way == "loaded" else ():
        load(page, as_csv([each]))
    assert shown(page, judged()) is stands
    for labels in (load_labels("log.csv"), export(page)):
        assert (calibrated(labels, judged()), settled(labels, judged())) == (stands, settles)


@pytest.mark.parametrize(
    "other", [judged(SHIFTED), judged(f"{OWN} (2)", "other")], ids=["case", "assertion"]
)
def test_on_two_with_the_same_output(show, other):
    both = [judged(), other]
    page = show(both)
    press(page, both[0], "Fail")
    assert shown(page, other) is None
    assert calibrate(both, export(page)).labelled == 1
    press(page, other, "Pass")
    export(page)
    for each in (page, show(both, labels="labels.csv")):
        labels = export(each)
        assert [shown(each, result) for result in both] == [False, True]
        assert [settled(labels, result) for result in both] == [False, True]
        found = calibrate(both, labels)
        assert (found.labelled, found.disagreements) == (2, [OWN])


@pytest.mark.parametrize(
    "passes",
    [
        [{"metric": "Tone", "by": "Ann"}, {"metric": "Facts", "by": "Ann"}],
        [{"metric": "", "by": "Bo"}, {"metric": "", "by": "Cy"}],
    ],
)
def test_that_nothing_said_of_another_case_outweighs_a_failure(show, passes):
    own, twin = (two_metrics(id, [1, 1, 0], [1, 1, 0], named=False) for id in (OWN, SHIFTED))
    page = show([own, twin])
    press(page, own, "Fail")
    load(page, as_csv([row_of(twin, "pass", **cells) for cells in passes]))
    assert (shown(page, own), settled(export(page), own)) == (False, False)


def test_on_a_metrics_form_when_a_row_spells_it_otherwise(show):
    both = two_metrics("a", [1, 1, 0], [1, 1, 0])
    result = changed(both, series=(judged().record.series[0], both.record.series[1]))
    page = show([result])
    load(page, as_csv([row_of(result, "pass", metric="Correctness", by="Ann")]))
    form = page.locator(".label").first
    expect(form.locator(".passed")).to_have_attribute("aria-pressed", "true")
    form.get_by_role("button", name="Clear").click()
    assert len(export(page)) == 0


@pytest.mark.parametrize(
    ("cells", "settles"), [({"id": SHIFTED}, True), ({"setup": "older"}, None)]
)
def test_on_changing_undoing_and_clearing_a_label_that_has_moved_or_lapsed(show, cells, settles):
    page = show([judged()])
    load(page, as_csv([row("pass", 1, **cells)]))

    def verdicts():
        labels = export(page)
        return shown(page, judged()), calibrated(labels, judged()), settled(labels, judged())

    press(page, judged(), "Fail")
    assert verdicts() == (False, False, False)
    page.click("#undo")
    assert verdicts() == (True, True, settles)
    press(page, judged(), "Clear")
    assert verdicts() == (None, None, None)


def test_on_a_label_that_is_changed_under_the_new_judges_criteria(visit):
    before = [judged(setup="older")]
    after = [with_series(voted(OWN, [0], named=False), metric="Correctness [GEval]", setup="today")]
    Path("old.csv").write_bytes(as_csv([row("pass", 1, setup="older")]))
    html = render_judges(compare_judges(before, after, "old.csv"), load_labels("old.csv"))
    Path("judges.html").write_text(html, encoding="utf-8")
    page = visit("judges.html")
    press(page, before[0], "Fail")
    expect(page.locator(".tag.person")).to_have_text("labelled fail")
    assert compare_judges(before, after, export(page)).shared[0].people_passed is False
