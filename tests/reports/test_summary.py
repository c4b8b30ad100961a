"""The terminal and the Markdown give one account of a run."""

from dataclasses import replace

import pytest

from deepeval_multirun import gate
from deepeval_multirun.records import CUT_SHORT, Notice, Record, Series, Trial
from deepeval_multirun.reports import account
from deepeval_multirun.reports.markdown import render_markdown
from deepeval_multirun.reports.status import needs_review
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Terminal
from deepeval_multirun.reports.terminal_report import TerminalReport
from deepeval_multirun.stats.rules import Adaptive, Outcome
from tests.support.mixed_run import cascaded, confirmed_run
from tests.support.records import counted, voted

NO_TEST_FAILED = Notice("These cases were not asserted.", about="excused")


def case(case_id, scores, **fields):
    return voted(case_id, scores, **fields).to_record()


def votes(metric, scores, **fields):
    """Returns one metric's series, with a vote for each score."""
    return replace(case("", scores, metric=metric).series[0], **fields)


def shown(*records, comparison=None, notices=(), verbose=False):
    """Returns the terminal's lines, with single spaces, and the Markdown of one run."""
    summary = Summary(records, comparison, notices)
    lines = TerminalReport(summary, Terminal(120, "utf-8"), verbose=verbose).lines()
    return [" ".join(line.text.split()) for line in lines], render_markdown(summary)


def test_a_confirmed_run_tells_each_case_once():
    records, check = confirmed_run()
    lines, markdown = shown(*records, comparison=check)
    headline = "RED: 1 broken, 1 failed. Also 2 passed, 1 flaky, 1 known to fail."
    assert lines == [
        headline,
        "",
        "Broken: broken",
        "Failed on 2 outputs in a row.",
        "Input: Can I return these?",
        "Output: Never, take 1.",
        "Reason: simulated reason for 0.1",
        "What to do: Undo or mend the change that caused it. If the drop is intended, accept it "
        "with: pytest --multirun-accept",
        "",
        "Failed: unconfirmed",
        "It takes 5 failures to rule out chance.",
        "Input: A question?",
        "Output: An answer.",
        "Reason: simulated reason for 0",
        "What to do: A failure is red until further outputs show it to be chance. No more are "
        "drawn after an error, once ten cases are broken, or if the test's own assert failed. Mend "
        "those first; to have a metric confirmed, give it to assert_test.",
        "",
        "Flaky (1):",
        'flaky ("A question?"): GEval 2 of 3 outputs',
        "Known to fail (1):",
        'known ("A question?"): GEval 0 of 3 votes',
        "Known to fail, but passed this time (1):",
        'mended ("A question?"): GEval 3 of 3 votes',
        "Watching 4 of 6 checks.",
        "Spent: 17 judge requests, cost $0.0170.",
    ]
    assert [line for line in markdown.splitlines() if line.startswith("#")] == [
        f"## LLM tests {headline}",
        "### Broken: `broken`",
        "### Failed: `unconfirmed`",
        "### Flaky (1)",
        "### Known to fail (1)",
        "### Known to fail, but passed this time (1)",
        "### Notes",
    ]
    assert "- **Input:** Can I return these?\n- **Output:** Never, take 1." in markdown
    assert markdown.endswith(f"{lines[-1]}\n")
    assert shown(*records)[0][0] == headline  # As `report` gives it, with no baseline.


def test_a_failure_gives_the_reason_of_each_metric_that_failed_and_of_no_other():
    series = votes("Relevancy", [0.9, 0.9, 0.9, 0.3, 0.3]), votes("Tone", [0.1] * 5)
    lines, _ = shown(case("a", [0] * 5, series=(*series, votes("Bias", [0.2] * 5))))
    assert lines[2:8] == [
        "Failed: a",
        "Tone: 0 of 5 votes passed, and it takes 3 of 5. Bias: 0 of 5 votes passed, and it takes 3 "
        "of 5.",
        "Input: A question?",
        "Output: An answer.",
        "Reason from Tone: simulated reason for 0.1",
        "Reason from Bias: simulated reason for 0.2",
    ]


def test_each_kind_of_case_is_called_what_it_is():
    label = Series(name="GEval", outcome=Outcome.PASS, k=0, n=0, settled=True, note="It is fine.")
    aside = votes("GEval", [1] * 5), votes("Tone", [0] * 5, advisory=True)
    lines, markdown = shown(
        case("flaky case", [0] * 5, advisory=True),
        case("expected", [0] * 5, test="t.py::xfail"),
        case("flaky metric", [1] * 5, series=aside),
        case("labelled", [1] * 5, series=(label,)),
        counted("unsure", 17, 20).to_record(),
        Record(id="skipped", kind="votes", skipped=True),
        Record(id="stopped", kind="votes", stopped=True, error="The budget is used up."),
        notices=[Notice("It failed no test.", "t.py::xfail", about="excused")],
    )
    headline = "RED: 1 inconclusive, 1 no verdict. Also 2 passed, 2 allowed to fail, 1 skipped."
    assert [line for line in lines[:-1] if line and not line.startswith("What to do")] == [
        headline,
        "Inconclusive: unsure",
        "17 of 20 samples passed. The true rate is likely 64% to 95%, on either side of the "
        "threshold of 80%.",
        "No verdict: stopped",
        "The budget is used up.",
        "Allowed to fail (2):",
        'expected ("A question?"): GEval 0 of 5',
        'flaky case ("A question?"): GEval 0 of 5',
        "Skipped (1):",
        "skipped",
        "Passed, but failed an advisory metric (1):",
        'flaky metric ("A question?"): Tone 0 of 5 (advisory)',
        "Settled by a person (1):",
        'labelled ("A question?"): GEval by a person\'s label',
    ]
    assert markdown.startswith(f"## LLM tests {headline}")


def test_a_green_run_with_nothing_to_say():
    records = [case(name, [1] * 5, question=name) for name in "abcdef"]
    lines, _ = shown(*records, comparison=gate.compare(records, gate.entries_of(records)))
    assert lines == [
        "GREEN: 6 passed. No regression against the baseline.",
        "Spent: 30 judge requests, cost $0.0300.",
    ]


def test_long_lists_are_cut_unless_verbose():
    known = [case(f"known {n}", [0] * 5, standing="KNOWN") for n in range(8)]
    failed = [case(f"failed {n}", [0] * 5) for n in range(12)]
    gone = gate.entries_of(case(f"gone {n}", [1] * 5, question=str(n)) for n in range(9))
    run = {"comparison": gate.compare([], gone)}
    brief, whole = ("\n".join(shown(*known, *failed, **run, verbose=v)[0]) for v in (False, True))
    for name, cut, total in (("known ", 5, 8), ("Failed: ", 10, 12), ("gone ", 5, 9)):
        assert (brief.count(f"\n{name}") or brief.count(name)) == cut
        assert (whole.count(f"\n{name}") or whole.count(name)) == total
    assert (brief.count("-v lists them all"), whole.count("-v lists them all")) == (3, 0)
    assert brief.count("What to do") == 1


def test_a_regression_without_confirming_is_one_broken_case():
    now = [case("a", [0.1] * 21)]
    check = gate.compare(now, gate.entries_of([case("a", [0.9] * 21)]))
    notices = [Notice("The run regressed against b.json: a.", None, True, "regression")]
    lines, markdown = shown(*now, comparison=check, notices=notices)
    assert lines[:4] == [
        "RED: 1 broken.",
        "",
        "Broken: a",
        "GEval: 0 of 21 passed, against 21 of 21 in the baseline. That is too much for chance.",
    ]
    assert not any(word in markdown for word in ("regressed", "Turned", "p = "))
    assert "The run regressed against b.json: a." in shown(*now, notices=notices)[0]


def test_a_case_that_regressed_on_one_metric_and_has_no_verdict_on_another_is_broken():
    before = case("a", [1], series=(votes("Facts", [1] * 21), votes("Tone", [1] * 21)))
    lost = votes("Tone", [1], k=0, n=0, outcome=None, trials=(Trial(error="Down."),))
    dropped = votes("Facts", [1] * 11 + [0] * 10)
    now = case("a", [1], series=(dropped, lost), outcome=None, error="Down.", test="t")
    comparison = gate.compare([now], gate.entries_of([before]))
    lines, _ = shown(now, comparison=comparison, notices=[Notice("Down.", "t", failed=True)])
    assert lines[:3] == ["RED: 1 broken, 1 other failure.", "", "Broken: a"]
    assert "Down." in lines


def test_a_long_text_keeps_its_two_ends():
    question = "Dear shop, " + "and so on " * 500 + "where is my order?"
    lines, markdown = shown(
        case("a", [0] * 5, question=question), case("b", [1, 1, 0], question=question)
    )
    for told in (*(line for line in lines if "Dear" in line), *markdown.split("###")[1:]):
        assert ("Dear shop" in told, "where is my order?" in told, len(told) < 1_500) == (True,) * 3


def test_a_split_is_reviewed_whatever_num_runs_says():
    split = votes("GEval", [1] * 11 + [0] * 10, rule=Adaptive(limit=21))
    assert needs_review(case("a", [1], series=(split,), settings={"num_runs": 1}))
    assert not needs_review(case("a", [1]))


def test_sampled_outputs_are_not_called_votes_and_a_failed_one_is_shown():
    outputs = tuple(case("a", [passed] * 3, text=str(passed)) for passed in (1, 0, 0))
    lines, _ = shown(case("a", [1, 0, 0], samples=outputs))
    assert lines[3] == "GEval: 1 of 3 outputs passed, and it takes 2 of 3."
    assert "Output: 0" in lines


def test_what_no_case_explains_is_red_too():
    crash = Notice("KeyError: 'x'", "test_a.py::test_b", failed=True)
    lines, markdown = shown(case("a", [1] * 5), notices=[crash, CUT_SHORT, Notice("A | note.")])
    assert lines[:6] == [
        "RED: the run was cut short, 1 other failure. Also 1 passed.",
        "",
        CUT_SHORT.text,
        "",
        "Other failure: test_a.py::test_b",
        "KeyError: 'x'",
    ]
    assert lines[-2] == "A | note."
    assert "- `A | note.`" in markdown


def test_a_crash_after_failed_cases_is_told_once_with_the_first():
    failed = (case(name, [0] * 5, test="t") for name in "ab")
    lines, _ = shown(*failed, notices=[Notice("KeyError", "t", failed=True)])
    assert (lines[0], lines[7]) == ("RED: 2 failed.", "Its test also failed: KeyError")
    assert "".join(lines).count("KeyError") == 1


PAID, FREE = Trial(requests=1, cost=0.5), Trial(cached=2, saved=0.25)


@pytest.mark.parametrize(
    ("trials", "spent"),
    [
        ([Trial(requests=1, cost=0.000084)], "1 judge request, cost $0.000084"),
        ([Trial(requests=1, cost=1e-9)], "1 judge request, cost under $0.000001"),
        ([Trial(requests=1, cost=1234.5)], "1 judge request, cost $1,234.50"),
        ([PAID, Trial(requests=1)], "2 judge requests, cost at least $0.5000"),
        ([Trial(requests=1)], "1 judge request, cost unknown"),
        ([Trial(requests=2, error="Timed out")], "2 judge requests, cost unknown"),
        ([FREE], "0 judge requests, cost $0; the cache answered 2 requests, which saved $0.2500"),
        ([PAID, Trial(cached=1)], "1 judge request, cost $0.5000; the cache answered 1 request"),
    ],
)
def test_spending(trials, spent):
    lines, markdown = shown(case("a", [1], series=(votes("GEval", [1], trials=tuple(trials)),)))
    assert lines[-1] == f"Spent: {spent}."
    assert f"Spent: {spent}.\n" in markdown


def test_a_panel_and_a_judge_that_was_down():
    patterns = [1, 1, 1], [0, 0, 0], [1, 1, 0]
    records = [case(str(n), scores, judges="abc") for n, scores in enumerate(patterns)]
    (two,) = case("", [1, 1], judges="ab").series
    down = replace(two, trials=(*two.trials, Trial(error="Wrong key.", judge="c")))
    records.append(case("3", [1, 1], series=(down,)))
    lines, markdown = shown(*records, notices=[NO_TEST_FAILED])
    assert "c 1 of 3 (33%) 1 1 $0.0030" in lines
    assert "| `c` | 1 of 3 (33%) | 1 | 1 | $0.0030 |" in markdown
    for phrase in (
        "Panel of 3 judges: agreement 0.64",
        "c missed 1 of 4 votes",
        "error: Wrong key.",
    ):
        assert phrase in "\n".join(lines)
        assert phrase in markdown


def test_repeats_that_bought_nothing():
    lines, markdown = shown(*(case(str(n), [1] * 5) for n in range(5)))
    assert lines[-2].startswith("Repeating the judge bought nothing")
    assert lines[-2] in markdown


def test_tips_are_computed_only_where_they_are_shown(monkeypatch):
    calls = []
    monkeypatch.setattr(account, "find_tips", lambda summary: calls.append(summary) or [])
    red = case("a", [0] * 5)
    shown(red)
    assert not calls
    shown(red, verbose=True)
    assert len(calls) == 1


def test_advice_on_where_the_noise_comes_from():
    outputs = tuple(case("", [passed] * 3, text=str(n)) for n, passed in enumerate([1, 0, 1, 0]))
    lines, markdown = shown(
        *(case(name, [1, 0, 1, 0], samples=outputs) for name in "abc"), notices=[NO_TEST_FAILED]
    )
    assert "application 100%, judge 0%. Sample more outputs" in lines[-2]
    assert lines[-2] in markdown


def test_a_gate_that_compared_nothing_says_so():
    now = case("a", [1] * 5)
    lines, _ = shown(now, comparison=gate.compare([now], gate.entries_of([case("b", [1] * 5)])))
    assert lines[0] == "GREEN: 1 passed, but nothing was compared with the baseline."


def test_one_error_of_many_cases_or_tests_is_told_once():
    error = "Unknown model 'gtp-4'."
    erred = (Record(id=f"case {n}", kind="votes", error=error) for n in range(10))
    notices = [Notice("No such setting.", f"test_{n}", failed=True) for n in range(10)]
    lines, markdown = shown(*erred, notices=notices)
    for text in ("\n".join(lines), markdown):
        assert text.count("gtp-4") == text.count("No such setting") == 1
        assert text.count(" and 5 more") == 2
    assert lines[0] == "RED: 10 no verdict, 10 other failures."


def test_an_error_that_each_test_passes_on_under_its_own_name_is_told_once():
    down = Series(name="GEval", k=0, n=0, trials=(Trial(error="Wrong key."),))
    records = [Record(id=test, test=test, kind="votes", series=(down,)) for test in "abc"]
    notices = [Notice(f"No verdict on {test}: Wrong key.", test, failed=True) for test in "abc"]
    lines, markdown = shown(*records, notices=notices)
    assert lines[:4] == ["RED: 3 no verdict.", "", "No verdict: a, b, c", "Wrong key."]
    assert "".join(lines).count("Wrong key") == markdown.count("Wrong key") == 1


def test_what_has_no_verdict_stands_beside_each_rate():
    errors = Series(k=0, n=0, trials=(Trial(error="Down."),) * 2)
    some = replace(errors, k=9, n=9, outcome=Outcome.PASS)
    tests = Record.of_one("a", "reruns", errors), Record.of_one("b", "reruns", some)
    lines, _ = shown(*tests, Record.of_one("rate", "rate", some))
    total = lines.index("Total 1 / 2 50.0%")
    assert lines[total + 1] == "1 test had no verdict, and did not count as passed."
    assert "rate: 9 of 9 (2 errors)" in lines


def test_a_cascade_shows_the_score_that_decided():
    lines, _ = shown(cascaded("clear", [0.1]).record, cascaded("near", [0.45, 0.45, 0.9]).record)
    assert "GEval 0.1 from 1 judge, where the threshold is 0.5." in lines
    assert 'near ("A question?"): GEval 0.6 from 3 judges' in lines
    assert any("one judge decided 1 of the cascade's 2 verdicts" in line for line in lines)


def test_no_advice_on_a_judge_that_was_never_asked():
    free = votes("Tools", [1] * 5, trials=(Trial(True, 1.0, judge="gpt-4.1"),) * 5)
    lines, _ = shown(*(case(str(n), [1] * 5, series=(free,)) for n in range(5)))
    assert lines == ["GREEN: 5 passed."]
