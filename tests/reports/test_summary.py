"""The terminal and Markdown say the same of each kind of case."""

from dataclasses import replace

import pytest
from deepeval_multirun.reports.headings import needs_review

from deepeval_multirun import gate
from deepeval_multirun.records import Notice, Record, Series, Trial
from deepeval_multirun.reports.markdown import render_markdown
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Terminal
from deepeval_multirun.stats.rules import Adaptive, Outcome
from tests.support.mixed_run import cascaded, confirmed_run
from tests.support.records import voted


def case(case_id, scores, **fields):
    return voted(case_id, scores, **fields).to_record()


def votes(metric, scores, **fields):
    return replace(case("", scores, metric=metric).series[0], **fields)


def shown(*records, comparison=None, notices=()):
    summary, terminal = Summary(records, comparison, notices), Terminal(120, "utf-8")
    lines = [*terminal.summary(summary), *(terminal.gate(comparison) if comparison else [])]
    return [" ".join(line.text.split()) for line in lines], render_markdown(summary)


def test_a_verdict_stands_beside_the_metric_that_gave_it():
    series = votes("Relevancy", [1, 1, 1, 0, 0]), votes("Tone", [0] * 5), votes("Bias", [0] * 5)
    lines, markdown = shown(case("a", [0] * 5, series=series, confident=False))
    assert lines[2:5] == ["a Tone 0 of 5 FAILED", "Bias 0 of 5 FAILED", "Relevancy 3 of 5"]
    assert "FAILED | `Tone 0 of 5, Bias 0 of 5, Relevancy 3 of 5 (passed)`" in markdown


def test_each_kind_of_case_is_called_what_it_is():
    label = Series(name="GEval", outcome=Outcome.PASS, k=0, n=0, settled=True, note="It is fine.")
    aside = votes("GEval", [1] * 5), votes("Tone", [0] * 5, advisory=True)
    lines, markdown = shown(
        case("flaky case", [0] * 5, advisory=True),
        case("flaky metric", [1] * 5, series=aside),
        case("labelled", [1] * 5, series=(label,)),
        Record(id="skipped", kind="votes", skipped=True),
        Record(id="stopped", kind="votes", stopped=True, error="The budget is used up."),
    )
    headline = (
        "2 of 5 cases passed, 1 did not (1 advisory), 1 had no verdict, 1 skipped, "
        "1 settled by a person"
    )
    assert lines[:-1] == [
        f"Votes: {headline}; 15 votes",
        "No verdict (1):",
        "stopped ERROR",
        "Cause: The budget is used up.",
        "Settled by a person (1):",
        "labelled GEval by a person's label PASSED",
        "Advisory, so no test fails (2):",
        "flaky case GEval 0 of 5 ADVISORY",
        "flaky metric Tone 0 of 5 (advisory) PASSED",
        "Skipped (1):",
        "skipped SKIPPED",
    ]
    assert [line for line in markdown.splitlines() if line.startswith("#")] == [
        f"## LLM tests: {headline}",
        "### No verdict (1)",
        "### Settled by a person (1)",
        "### Advisory, so no test fails (2)",
        "### Skipped (1)",
    ]
    assert "| It is fine. |" in markdown


def test_a_split_is_reviewed_whatever_num_runs_says():
    split = votes("GEval", [1] * 11 + [0] * 10, rule=Adaptive(limit=21))
    assert needs_review(case("a", [1], series=(split,), settings={"num_runs": 1}))
    assert not needs_review(case("a", [1]))


def test_sampled_outputs_are_not_called_votes():
    outputs = tuple(case("a", [passed] * 3, text=str(passed)) for passed in (1, 0, 0))
    lines, _ = shown(case("a", [1, 0, 0], samples=outputs))
    assert (lines[0].endswith("; 6 votes"), lines[2]) == (True, "a GEval 1 of 3 outputs FAILED")


def test_a_failure_of_pytest_comes_first():
    notices = [Notice("KeyError: 'x'", "test_a.py::test_b", failed=True), Notice("A | note.")]
    lines, markdown = shown(case("a", [1] * 5), notices=notices)
    alert = "pytest failed in test_a.py::test_b: KeyError: 'x'"
    assert (lines[0], lines[-1]) == (alert, "A | note.")
    assert markdown.startswith(f"## LLM tests: pytest failed; 1 of 1 case passed\n\n- `{alert}`")
    assert "- `A | note.`" in markdown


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
    assert lines[-1] == f"Spent: {spent}"
    assert f"Spent: {spent}.\n" in markdown


def test_a_panel_and_a_judge_that_was_down():
    patterns = [1, 1, 1], [0, 0, 0], [1, 1, 0]
    records = [case(str(n), scores, judges="abc") for n, scores in enumerate(patterns)]
    (two,) = case("", [1, 1], judges="ab").series
    down = replace(two, trials=(*two.trials, Trial(error="Wrong key.", judge="c")))
    lines, markdown = shown(*records, case("3", [1, 1], series=(down,)))
    assert "c 1 of 3 (33%) 1 1 $0.0030" in lines
    assert "| `c` | 1 of 3 (33%) | 1 | 1 | $0.0030 |" in markdown
    for said in ("Panel of 3 judges: agreement 0.64", "c missed 1 of 4 votes", "error: Wrong key."):
        assert said in "\n".join(lines)
        assert said in markdown


def test_repeats_that_bought_nothing():
    lines, markdown = shown(*(case(str(n), [1] * 5) for n in range(5)))
    assert lines[-1].startswith("Repeating the judge bought nothing")
    assert lines[-1] in markdown


def test_advice_on_where_the_noise_comes_from():
    outputs = tuple(case("", [passed] * 3, text=str(n)) for n, passed in enumerate([1, 0, 1, 0]))
    lines, markdown = shown(*(case(name, [1, 0, 1, 0], samples=outputs) for name in "abc"))
    assert "application 100%, judge 0%. Sample more outputs" in lines[-1]
    assert lines[-1] in markdown


def test_a_gate_that_compared_nothing_is_not_green():
    comparison = gate.compare([case("a", [1] * 5)], gate.entries_of([case("b", [1] * 5)]))
    warning = "Warning: nothing was compared with the baseline"
    assert next(Terminal(80, "utf-8").gate(comparison)) == (warning, "yellow")
    assert f"**{warning}.**" in shown(comparison=comparison)[1]


def test_a_confirmed_run_opens_with_its_standings_and_lists_each_case_once():
    records, check = confirmed_run()
    lines, markdown = shown(*records, comparison=check)
    opening = (
        "1 broken, 1 failed but not confirmed, 1 flaky, 1 known to fail; watching 4 of 6 checks"
    )
    assert lines[: lines.index("")] == [
        opening,
        "Broken (1):",
        "broken",
        "Failed on 2 outputs in a row.",
        "Input: Can I return these?",
        "Output: Never, take 1.",
        "Reason: simulated reason for 0.1",
        "Failed, but not confirmed (1):",
        "unconfirmed GEval 0 of 3 FAILED",
        "Flaky (1):",
        "flaky GEval 1 of 2 votes FLAKY",
        "Known to fail (1):",
        "known GEval 0 of 3 votes KNOWN",
        "Known to fail, but passed this time (1):",
        "mended GEval 3 of 3 votes PASSED",
    ]
    assert not any("Failed clearly" in line for line in lines)
    assert markdown.startswith(f"## LLM tests: {opening}\n\n### Broken (1)")
    assert "- **Input:** Can I return these?\n- **Output:** Never, take 1." in markdown
    assert "| A question?<br>`known` | KNOWN |" in markdown


def test_without_its_baseline_a_confirmed_run_still_counts_every_failure():
    down = Record(id="down", kind="votes", error="No key.")
    lines, _ = shown(*confirmed_run()[0], down)
    assert lines[0] == (
        "1 broken, 1 failed but not confirmed, 1 flaky, 1 known to fail, 1 with no verdict"
    )


def test_one_error_of_many_cases_or_tests_is_told_once():
    error = "Unknown model 'gtp-4'."
    erred = (Record(id=f"case {n}", kind="votes", error=error) for n in range(10))
    notices = [Notice("No such setting.", f"test_{n}", failed=True) for n in range(10)]
    lines, markdown = shown(*erred, notices=notices)
    for text in ("\n".join(lines), markdown):
        assert text.count("gtp-4") == text.count("No such setting") == 1
        assert f"{error} (10 cases)" in text
        assert "pytest failed in 10 tests (test_0, test_1 and 8 more): No such" in text


def test_an_error_that_each_test_passes_on_under_its_own_name_is_told_once():
    down = Series(name="GEval", k=0, n=0, trials=(Trial(error="Wrong key."),))
    records = [Record(id=test, test=test, kind="votes", series=(down,)) for test in "abc"]
    notices = [Notice(f"No verdict on {test}: Wrong key.", test, failed=True) for test in "abc"]
    lines, markdown = shown(*records, notices=notices)
    assert lines[0] == "pytest failed in 3 tests (a, b and 1 more): Wrong key."
    assert "".join(lines).count("Wrong key") == markdown.count("Wrong key") == 1


def test_what_has_no_verdict_stands_beside_each_rate():
    errors = Series(k=0, n=0, trials=(Trial(error="Down."),) * 2)
    some = replace(errors, k=9, n=9, outcome=Outcome.PASS)
    tests = Record.of_one("a", "reruns", errors), Record.of_one("b", "reruns", some)
    lines, _ = shown(*tests, Record.of_one("rate", "rate", some))
    total = lines.index("Total 1 / 2 50.0%")
    assert lines[total + 1] == "1 test had no verdict, and did not count as passed."
    assert "rate 9 / 9 (2 errors) PASSED" in lines


def test_a_cascade_shows_the_score_that_decided():
    lines, _ = shown(cascaded("clear", [0.1]).record, cascaded("near", [0.45, 0.45, 0.9]).record)
    assert {"clear GEval 0.1 from 1 judge FAILED", "near GEval 0.6 from 3 judges PASSED"} < {*lines}
    assert any("one judge decided 1 of the cascade's 2 verdicts" in line for line in lines)


def test_no_advice_on_a_judge_that_was_never_asked():
    free = votes("Tools", [1] * 5, trials=(Trial(True, 1.0, judge="gpt-4.1"),) * 5)
    lines, _ = shown(*(case(str(n), [1] * 5, series=(free,)) for n in range(5)))
    assert lines == ["Votes: 5 of 5 cases passed; 25 votes"]
