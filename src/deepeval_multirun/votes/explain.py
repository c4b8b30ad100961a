"""Puts votes into words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from deepeval_multirun.analysis.panel import by_judge
from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import one_line, plural
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.rules import Cascade, Outcome

_REASONS_SHOWN = 3
_SCORES_SHOWN = 21


def explain_failure(record: Record) -> str:
    failed = [each for each in record.series if each.outcome is Outcome.FAIL and not each.advisory]
    lines = [line for each in failed for line in _explain(each)]
    if len(record.series) > 1:
        lines.append(f"{len(failed)} of {plural(len(record.series), 'metric')} failed.")
    return redactor()("\n".join(lines))


def summarise(series: Series) -> str:
    """The reason that DeepEval's own tables show."""
    if series.settled:
        return f"{_settled(series)}."
    if series.score_only:
        return " ".join([f"Mean of {plural(series.n, 'vote')}.", *series.reasons(None)[:1]])
    return " ".join([f"{_count(series)}.", *series.reasons(series.outcome is Outcome.PASS)[:1]])


def _count(series: Series) -> str:
    assert series.rule
    if series.decided_at_first_sight:
        return (
            f"Screened: its first vote {'passed' if series.k else 'failed'}, and no other was cast"
        )
    how = f"{series.rule.describe()} needed"
    if isinstance(series.rule, Cascade):
        alone = f"its score was over {series.rule.margin:g} from the threshold, so it decided alone"
        how = f"and {alone if series.n < min(2, series.rule.limit) else 'the mean score decided'}"
    confidence = "high" if series.confident else "low"
    return f"{series.k} of {plural(series.n, 'vote')} passed, {how} ({confidence} confidence)"


def _settled(series: Series) -> str:
    said = f": {one_line(series.note)}" if series.note else ""
    return f"A person's label for this output decided, and no judge was asked{said}"


def _explain(series: Series) -> Iterator[str]:
    if series.settled:
        yield f"{one_line(series.label)} failed. {_settled(series)}"
        return
    yield f"{one_line(series.label)} failed: {_count(series)}"
    scores = ", ".join(f"{round(score, 3):g}" for score in series.scores[:_SCORES_SHOWN])
    more = ", ..." if series.n > _SCORES_SHOWN else ""
    yield f"  scores: {scores}{more} (mean {series.mean_score:.2f}, threshold {series.threshold})"
    if len(by_judge(series)) > 1 or isinstance(series.rule, Cascade):
        yield from map(_who_said_what, series.trials[:_SCORES_SHOWN])
        return
    yield from _side("failing votes said", series.reasons(False))
    yield from _side("passing votes said", series.reasons(True))
    yield from _side("errors, not counted as votes", list(dict.fromkeys(series.errors)))


def _who_said_what(vote: Trial) -> str:
    judge = one_line(str(vote.judge))
    if vote.score is None:
        return f"  {judge} gave no vote: {one_line(str(vote.error), 1_000)}"
    reason = f": {one_line(vote.reason, 1_000)}" if vote.reason else ""
    return f"  {judge} {'passed' if vote.passed else 'failed'} it ({vote.score:.3g}){reason}"


def _side(heading: str, texts: Sequence[str]) -> Iterator[str]:
    if texts:
        yield f"  {heading}:"
        yield from (f"    - {one_line(text, 1_000)}" for text in texts[:_REASONS_SHOWN])
