"""Puts votes into words, for a failed assertion and for the tables that DeepEval prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from deepeval_multirun.analysis.panel import votes_by_judge
from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import one_line, plural
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.rules import Cascade, Outcome

_REASONS_SHOWN = 3
_SCORES_SHOWN = 21
_REASON_LIMIT = 1_000


def explain_failure(record: Record) -> str:
    """Returns the message of a failed assertion: each failed metric, its scores and reasons."""
    failed = [
        series for series in record.series if series.outcome is Outcome.FAIL and not series.advisory
    ]
    lines = [line for series in failed for line in _failed_metric_lines(series)]
    if len(record.series) > 1:
        lines.append(f"{len(failed)} of {plural(len(record.series), 'metric')} failed.")
    redact = redactor()
    return redact("\n".join(lines))


def summarise(series: Series) -> str:
    """Returns the `reason` that DeepEval shows: the count, and one agreeing vote's reason."""
    if series.settled:
        return f"{_describe_label(series)}."
    if series.score_only:
        headline = f"Mean of {plural(series.n, 'vote')}."
        reasons = series.reasons(None)
    else:
        headline = f"{_describe_count(series)}."
        reasons = series.reasons(series.outcome is Outcome.PASS)
    return f"{headline} {reasons[0]}" if reasons else headline


def _describe_count(series: Series) -> str:
    """Says how many votes passed, and how the rule turned them into a verdict."""
    rule = series.rule
    assert rule
    if series.decided_by_screening:
        verdict = "passed" if series.k else "failed"
        return f"Screened: its first vote {verdict}, and no other was cast"
    if not isinstance(rule, Cascade):
        decision = f"{rule.describe()} needed"
    elif series.n < min(2, rule.limit):
        decision = f"and its score was over {rule.margin:g} from the threshold, so it decided alone"
    else:
        decision = "and the mean score decided"
    confidence = "high" if series.confident else "low"
    return f"{series.k} of {plural(series.n, 'vote')} passed, {decision} ({confidence} confidence)"


def _describe_label(series: Series) -> str:
    note = f": {one_line(series.note)}" if series.note else ""
    return f"A person's label for this output decided, and no judge was asked{note}"


def _failed_metric_lines(series: Series) -> Iterator[str]:
    if series.settled:
        yield f"{one_line(series.label)} failed. {_describe_label(series)}"
        return
    yield f"{one_line(series.label)} failed: {_describe_count(series)}"
    scores = ", ".join(f"{round(score, 3):g}" for score in series.scores[:_SCORES_SHOWN])
    if series.n > _SCORES_SHOWN:
        scores += ", ..."
    yield f"  scores: {scores} (mean {series.mean_score:.2f}, threshold {series.threshold})"

    has_several_judges = len(votes_by_judge(series)) > 1 or isinstance(series.rule, Cascade)
    if has_several_judges:
        for vote in series.trials[:_SCORES_SHOWN]:
            yield _line_with_judge(vote)
    else:
        yield from _bullet_list("failing votes said", series.reasons(False))
        yield from _bullet_list("passing votes said", series.reasons(True))
        yield from _bullet_list("errors, not counted as votes", list(dict.fromkeys(series.errors)))


def _line_with_judge(vote: Trial) -> str:
    """Says which judge cast a vote, and what it said."""
    judge = one_line(str(vote.judge))
    if vote.score is None:
        return f"  {judge} gave no vote: {one_line(str(vote.error), _REASON_LIMIT)}"
    verdict = "passed" if vote.passed else "failed"
    reason = f": {one_line(vote.reason, _REASON_LIMIT)}" if vote.reason else ""
    return f"  {judge} {verdict} it ({vote.score:.3g}){reason}"


def _bullet_list(heading: str, texts: Sequence[str]) -> Iterator[str]:
    """Yields a heading and the first few texts, or nothing if there are none."""
    if texts:
        yield f"  {heading}:"
    for text in texts[:_REASONS_SHOWN]:
        yield f"    - {one_line(text, _REASON_LIMIT)}"
