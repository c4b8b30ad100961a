"""Random sequences of labelling in two tabs of a real browser, against a simple model."""

from datetime import datetime, timedelta, timezone
from pathlib import Path
from random import Random

import pytest
from playwright.sync_api import expect

from deepeval_multirun import calibrate
from tests.reports.test_labelling import export, load
from tests.reports.test_no_label_is_lost import as_csv, give_name
from tests.support.mixed_run import two_metrics
from tests.support.records import voted

RESULTS = [voted("a", [1, 1, 0], text="A."), two_metrics("b", [1, 1, 0], [1, 1, 0], text="B.")]
FINGERPRINTS = {each.record.id: each.record.fingerprint for each in RESULTS}
TARGETS = [("a", None), ("b", None), ("b", "Tone"), ("b", "Facts")]
NOTES = ["", "correct", "not correct", 'a "b", c']
WORDS = {True: "pass", False: "fail", None: ""}
NOTHING = (None, "")
NOON = datetime(2026, 3, 1, 12, tzinfo=timezone.utc)
SHOWN = """(expected) => expected.every(([name, word, note]) => {
  const form = document.querySelector(`[aria-label="${name}"]`);
  const pressed = form.querySelector("[aria-pressed=true]")?.className.slice(0, 4) ?? "";
  return pressed === word && form.querySelector("textarea").value === note;
})"""


def name_of(target):
    return "Your label for " + " of ".join(filter(None, reversed(target)))


class Session:
    """Does each step on the page and in the model, which knows nothing of rows or merging.

    In the model, my label is what I did last, and a colleague's is the latest that was loaded.
    """

    def __init__(self, tabs, random):
        self.tabs, self.random = tabs, random
        self.name, self.mine, self.colleagues = "Ann", {}, {}
        self.undoable = {tab: [] for tab in tabs}
        self.files = []
        self.minutes = iter(random.sample(range(-5000, 5000), 1000))

    def label(self, tab):
        self._click(tab, self.random.choice(TARGETS), self.random.choice([True, False]))

    def clear(self, tab):
        if labelled := [target for target, (passed, _) in self.mine.items() if passed is not None]:
            self._click(tab, self.random.choice(labelled), None)

    def _click(self, tab, target, passed):
        button = {True: "Pass", False: "Fail", None: "Clear"}[passed]
        self._form(tab, target).get_by_role("button", name=button).dispatch_event("click")
        before, note = self.mine.get(target, NOTHING)
        self.mine[target] = passed, note
        if before != passed:
            self.undoable[tab].append((target, before, passed))

    def note(self, tab):
        target, note = self.random.choice(TARGETS), self.random.choice(NOTES)
        self._form(tab, target).locator("textarea").fill(note)
        self.mine[target] = self.mine.get(target, NOTHING)[0], note

    def undo(self, tab):
        if not self.undoable[tab]:
            expect(tab.locator("#undo")).to_be_disabled()
            return
        tab.click("#undo")
        target, before, given = self.undoable[tab].pop()
        passed, note = self.mine[target]
        if passed == given:
            self.mine[target] = before, note

    def load_an_earlier_file(self, tab):
        if self.files:
            load(tab, self.random.choice(self.files))

    def load_a_colleagues_file(self, tab):
        rows = []
        for target in self.random.choices(TARGETS, k=3):
            entry = self.random.choice(list(WORDS)), self.random.choice(NOTES)
            zone = timezone(timedelta(hours=self.random.randint(-11, 11)))
            time = (NOON + timedelta(minutes=next(self.minutes))).astimezone(zone)
            if target not in self.colleagues or time > self.colleagues[target][0]:
                self.colleagues[target] = time, entry
            id, metric = target
            row = {"id": id, "metric": metric, "fingerprint": FINGERPRINTS[id], "by": "Bo"}
            rows.append(row | {"label": WORDS[entry[0]], "note": entry[1], "at": time.isoformat()})
        self.files.append(as_csv(rows))
        load(tab, self.files[-1])

    def reload(self, tab):
        tab.reload()
        self.undoable[tab].clear()

    def set_the_clock(self, tab):
        """It stands still in between, and as often goes back as forward."""
        tab.evaluate("(now) => { Date.now = () => now; }", self.random.randint(1, 4) * 10**12)

    def correct_the_name(self, tab):
        self.name = self.random.choice([each for each in ("Ann", "Anne") if each != self.name])
        has_labels = any(entry != NOTHING for entry in self.mine.values())
        give_name(tab, self.name, "#correct-name" if has_labels else "#save-name")
        for each in self.tabs:
            expect(each.locator("#name")).to_have_text(f"Labelling as {self.name}")
            self.undoable[each].clear()

    def export(self, tab):
        expected = {(self.name, *target): entry for target, entry in self.mine.items()}
        expected |= {("Bo", *target): entry for target, (_, entry) in self.colleagues.items()}
        if all(entry == NOTHING for entry in expected.values()):
            return
        rows = [((x.by, x.id, x.metric), (x.passed, x.note or "")) for x in export(tab).rows]
        assert len(dict(rows)) == len(rows)
        assert {row for row in rows if row[1] != NOTHING} == {
            row for row in expected.items() if row[1] != NOTHING
        }
        on_a = {passed for (_, id, _), (passed, _) in expected.items() if id == "a"} - {None}
        found = calibrate(RESULTS[:1], "labels.csv")
        assert (found.labelled, found.disagreements) == (len(on_a) == 1, ["a"] * (on_a == {False}))
        self.files.append(Path("labels.csv").read_bytes())

    def check_both_tabs(self):
        entry = {target: self.mine.get(target, NOTHING) for target in TARGETS}
        expected = [[name_of(x), WORDS[passed], note] for x, (passed, note) in entry.items()]
        stored = "JSON.stringify(Object.entries(localStorage).sort())"
        # A tab hears of the other's rows a moment later.
        for _ in range(500):
            if len({tab.evaluate(stored) for tab in self.tabs}) == 1 and all(
                tab.evaluate(SHOWN, expected) for tab in self.tabs
            ):
                return
            self.tabs[0].wait_for_timeout(20)
        pytest.fail(f"The tabs do not both show {expected}")

    def _form(self, tab, target):
        return tab.get_by_label(name_of(target), exact=True)


STEPS = {
    Session.label: 8,
    Session.clear: 3,
    Session.note: 3,
    Session.undo: 4,
    Session.export: 3,
    Session.load_an_earlier_file: 3,
    Session.load_a_colleagues_file: 2,
    Session.set_the_clock: 2,
    Session.reload: 1,
    Session.correct_the_name: 1,
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_the_page_and_its_export_follow_the_model(show, visit, seed):
    random = Random(seed)
    session = Session([show(RESULTS), visit("page.html")], random)
    for step in random.choices(list(STEPS), list(STEPS.values()), k=60):
        step(session, random.choice(session.tabs))
        session.check_both_tabs()
    for tab in session.tabs:
        session.export(tab)
