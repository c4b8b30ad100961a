"""Explains why one case did not pass: its counts, an output that failed, and the judge's reason."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from deepeval_multirun.core.text import plural
from deepeval_multirun.gate import Regression
from deepeval_multirun.records import Record, Series
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Outcome


class Evidence(NamedTuple):
    """One line under a problem, such as "Output: Never."."""

    title: str
    text: str


class FailedOutput(NamedTuple):
    """An output that shows why a case failed, with the checks that failed it."""

    output: Record
    checks: Sequence[Series]


def explain_case(summary: Summary, case: Record) -> str:
    """Says in a sentence or two why the case has its status."""
    regressions = summary.regressions_of(case)
    # Confirming wrote its own explanation. Without a standing, a regression explains more.
    if case.why and (case.standing or not regressions):
        return case.why
    checks = summary.checks_to_report(case)
    if regressions:
        metric_names = {case.key(check): check.label for check in checks}
        return " ".join(
            _explain_regression(regression, metric_names.get(regression.id))
            for regression in regressions
        )
    sentences = []
    for check in checks:
        sentences.append(_explain_check(case, check))
        if summary.turned_to_fail(case, check) and not check.settled:
            sentences.append("It passed in the baseline.")
    return " ".join(sentences)


def _explain_regression(regression: Regression, metric_name: str | None) -> str:
    prefix = f"{metric_name}: " if metric_name else ""
    before, after = regression.before, regression.after
    return (
        f"{prefix}{after.k:,} of {after.n:,} passed, against {before.k:,} of {before.n:,} in the "
        "baseline. That is too much for chance."
    )


def _explain_check(case: Record, series: Series) -> str:
    """Says how far a check fell short of what it takes to pass."""
    prefix = f"{series.label}: " if series.label else ""
    if series.settled:
        return f"{prefix}A person's label fails this output."
    if phrases.is_decided_by_cascade(series):
        return f"{phrases.check_count(case, series)}, where the threshold is {series.threshold:g}."
    count = f"{prefix}{series.k:,} of {series.n:,} {_trial_noun(case)} passed"
    if series.interval and series.threshold:
        side = "below" if series.outcome is Outcome.FAIL else "on either side of"
        return (
            f"{count}. The true rate is likely {phrases.interval(series)}, {side} the threshold of "
            f"{series.threshold * 100:g}%."
        )
    if series.rule:
        return f"{count}, and it takes {series.rule.describe()}."
    return f"{count}."


def _trial_noun(case: Record) -> str:
    if case.kind == "votes":
        return "outputs" if case.samples else "votes"
    return "runs" if case.kind == "reruns" else "samples"


def evidence_for_case(summary: Summary, case: Record) -> list[Evidence]:
    """Returns the case's input, an output that failed, and each failed check's reason for it."""
    output, checks = find_failed_output(summary, case)
    titled_texts = [("Input", output.input or case.input), ("Output", output.output)]
    if any("tools_called" in (check.given or ()) for check in checks):
        titled_texts.append(("Tools called", output.shown.get("tools_called", "None.")))
    for check in checks:
        title = f"Reason from {check.label}" if len(checks) > 1 else "Reason"
        first_reason = next(iter(check.reasons(passed=False)), None)
        titled_texts.append((title, check.note or first_reason))
    return [Evidence(title, text) for title, text in titled_texts if text]


def evidence_for_suite_drop(summary: Summary) -> list[Evidence]:
    """Returns the metrics that failed in a drop across the suite, and one case as an example."""
    fallen = [
        case
        for case in summary.cases
        if case.standing == "FLAKY"
        or any(summary.turned_to_fail(case, series) for series in case.series)
    ]
    if not fallen:
        return []
    cases_by_metric = Counter(
        check.label for case in fallen for check in summary.checks_to_report(case) if check.label
    )
    evidence = []
    if cases_by_metric:
        counts = (f"{name} in {plural(n, 'case')}" for name, n in cases_by_metric.most_common())
        evidence.append(Evidence("Failed at least once", ", ".join(counts)))
    example = fallen[0]
    return [*evidence, Evidence("For example", example.id), *evidence_for_case(summary, example)]


def find_failed_output(summary: Summary, case: Record) -> FailedOutput:
    """Finds the first output that failed one of the checks that the report shows for the case.

    If there is none, the case itself stands in: a rate keeps no outputs, and a marked test may
    have failed a plain assertion.
    """
    checks = summary.checks_to_report(case)
    names = {check.name for check in checks}

    def failed_the_case(series: Series) -> bool:
        if series.outcome is not Outcome.FAIL or series.advisory:
            return False
        # A marked test is one check, which any metric inside it can fail.
        return series.name in names or case.kind == "reruns"

    for record in (case, *summary.runs_of(case)):
        for output in record.voted_outputs:
            if failed := [series for series in output.series if failed_the_case(series)]:
                return FailedOutput(output, failed)
    return FailedOutput(case, checks)
