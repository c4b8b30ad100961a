"""Why one case did not pass: its counts, an output that failed, and that metric's reason."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from deepeval_multirun.core.text import plural
from deepeval_multirun.gate import Regression
from deepeval_multirun.records import Record, Series
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Outcome


def why_of(summary: Summary, case: Record) -> str:
    drops = summary.regressions_of(case)
    if case.why and (case.standing or not drops):
        return case.why
    checks = summary.checks_to_tell(case)
    if drops:
        labels = {case.key(series): series.label for series in checks}
        return " ".join(_drop(each, labels.get(each.id)) for each in drops)
    return " ".join(_shortfall(summary, case, series) for series in checks)


def evidence_of(summary: Summary, case: Record) -> list[tuple[str, str]]:
    """Its input, an output that its failed check failed, and what that check said of it."""
    output, failed = failed_output(summary, case)
    told = [("Input", output.input or case.input), ("Output", output.output)]
    if any("tools_called" in (series.given or ()) for series in failed):
        told.append(("Tools called", output.shown.get("tools_called", "None.")))
    for series in failed:
        title = f"Reason from {series.label}" if len(failed) > 1 else "Reason"
        told.append((title, series.note or next(iter(series.reasons(False)), None)))
    return [(title, text) for title, text in told if text]


def example_of_a_drop(summary: Summary) -> list[tuple[str, str]]:
    """For a drop across the suite: the metrics that failed in it, and one case that shows it."""
    turned = {key for key, passes in summary.check.turned.items() if not passes}
    fell = [
        case
        for case in summary.cases
        if case.standing == "FLAKY" or not turned.isdisjoint(map(case.key, case.series))
    ]
    if not fell:
        return []
    failed = Counter(each.label for case in fell for each in summary.checks_to_tell(case))
    metrics = ", ".join(
        f"{name} in {plural(n, 'case')}" for name, n in failed.most_common() if name
    )
    told = [("Failed at least once", metrics)] if metrics else []
    return [*told, ("For example", fell[0].id), *evidence_of(summary, fell[0])]


def input_of(summary: Summary, case: Record) -> str | None:
    return next((each.input for each in (case, *summary.runs_of(case)) if each.input), None)


def failed_output(summary: Summary, case: Record) -> tuple[Record, Sequence[Series]]:
    """The first output that the case's failed checks failed, with their votes on it."""
    checks = summary.checks_to_tell(case)
    names = {series.name for series in checks}
    outputs = [out for each in (case, *summary.runs_of(case)) for out in each.voted_outputs]
    for output in outputs:
        failed = [s for s in output.series if s.outcome is Outcome.FAIL and not s.advisory]
        # A marked test is one check, which any metric inside it can fail.
        if failed := [each for each in failed if each.name in names or case.kind == "reruns"]:
            return output, failed
    # A rate has no outputs of its own, and a marked test may have failed a plain assertion.
    return case, checks


def _drop(regression: Regression, label: str | None) -> str:
    before, after = regression.before, regression.after
    return (
        f"{label + ': ' if label else ''}{after.k:,} of {after.n:,} passed, against {before.k:,} "
        f"of {before.n:,} in the baseline. That is too much for chance."
    )


def _shortfall(summary: Summary, case: Record, series: Series) -> str:
    name = f"{series.label}: " if series.label else ""
    if series.settled:
        return f"{name}A person's label fails this output."
    if phrases.by_cascade(series):
        said = f"{phrases.count_of(case, series)}, where the threshold is {series.threshold:g}."
    else:
        unit = {"votes": "outputs" if case.samples else "votes", "reruns": "runs"}
        said = f"{name}{series.k:,} of {series.n:,} {unit.get(case.kind, 'samples')} passed"
        if series.interval and series.threshold:
            side = "below" if series.outcome is Outcome.FAIL else "on either side of"
            said += (
                f". The true rate is likely {phrases.interval(series)}, {side} the threshold of "
                f"{series.threshold * 100:g}%."
            )
        else:
            said += f", and it takes {series.rule.describe()}." if series.rule else "."
    passed_before = summary.check.turned.get(case.key(series)) is False
    return f"{said} It passed in the baseline." if passed_before else said
