"""What each judge of a panel did across a run, and whether repeating one judge told anything."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from deepeval_multirun.core.text import plural
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.records import Record, Series, Trial, total_cost
from deepeval_multirun.stats.agreement import krippendorff_alpha
from deepeval_multirun.stats.rules import Cascade

# Real judges repeated themselves on 89% to 100% of answers at temperature 0.
_NEARLY_ALL = 0.85
_FEWEST_TO_TELL = 5


@dataclass(frozen=True)
class JudgeFigures:
    name: str
    votes: int
    passes: int
    missing: int
    """Votes that ended in an error."""
    alone: int
    """The times that two or more other judges all said the opposite."""
    requests: int
    cost: float | None
    last_error: str | None
    unpriced_requests: int = 0


@dataclass(frozen=True)
class PanelFigures:
    judges: list[JudgeFigures]
    agreement: float | None
    """Krippendorff's alpha, with one rating for each judge, metric and output."""


def by_judge(series: Series) -> dict[str, list[Trial]]:
    trials = defaultdict(list)
    for trial in series.trials:
        if trial.judge is not None:
            trials[trial.judge].append(trial)
    return trials


def leanings(series: Series) -> dict[str, bool]:
    """The side that most of each judge's votes took. A judge that is tied has none."""
    lead = {
        judge: sum(1 if trial.passed else -1 for trial in trials if trial.passed is not None)
        for judge, trials in by_judge(series).items()
    }
    return {judge: votes > 0 for judge, votes in lead.items() if votes}


def panel_figures(records: Iterable[Record]) -> PanelFigures | None:
    """None if no metric had more than one judge."""
    trials: defaultdict[str, list[Trial]] = defaultdict(list)
    alone: Counter[str] = Counter()
    units = []
    for series in _voted(records):
        cascade = isinstance(series.rule, Cascade)
        if len(judges := by_judge(series)) < 2 and not cascade:
            continue
        for judge, own in judges.items():
            trials[judge] += own
        sides = leanings(series)
        sizes = Counter(sides.values())
        if not cascade:  # Its judges meet only on the doubtful cases.
            units.append((sizes[True], len(sides)))
        alone.update(judge for judge, side in sides.items() if sizes[side] == 1 < sizes[not side])
    figures = [_figures(judge, trials[judge], alone[judge]) for judge in sorted(trials)]
    return PanelFigures(figures, krippendorff_alpha(units)) if len(figures) > 1 else None


def log_advice(records: Iterable[Record]) -> None:
    """Once, though a batch under pytest and the run itself both come here."""
    if advice := repeats_bought_nothing(r for r in records if r.settings.get("enable_logging")):
        log = partial(logging.getLogger("deepeval_multirun").info, "%s", advice)
        current_run().shared(("logged", advice), log)


def repeats_bought_nothing(records: Iterable[Record]) -> str | None:
    """A line that says so, if a judge that was asked again nearly always gave the same score."""
    identical = []
    for series in _voted(records):
        if not (series.requests or series.cached):  # Such a metric has no judge to advise on.
            continue
        each = ([t.score for t in own if t.score is not None] for own in by_judge(series).values())
        if repeats := [scores for scores in each if len(scores) > 1]:
            identical.append(all(len(set(scores)) == 1 for scores in repeats))
    if len(identical) < _FEWEST_TO_TELL or sum(identical) < _NEARLY_ALL * len(identical):
        return None
    return (
        f"Repeating the judge bought {'nothing' if all(identical) else 'little'}: its votes were "
        f"identical in {sum(identical):,} of {plural(len(identical), 'verdict')}, so high "
        "confidence here means steady, not right. "
        "Ask different models once each with judges=[...], or spend less with strategy='early'."
    )


def _voted(records: Iterable[Record]) -> Iterator[Series]:
    for record in records:
        for output in record.separately_voted_outputs:
            yield from output.series


def _figures(name: str, trials: list[Trial], alone: int) -> JudgeFigures:
    errors = [trial.error for trial in trials if trial.error is not None]
    return JudgeFigures(
        name=name,
        votes=sum(trial.passed is not None for trial in trials),
        passes=sum(trial.passed is True for trial in trials),
        missing=len(errors),
        alone=alone,
        requests=sum(trial.requests for trial in trials),
        cost=total_cost(trials),
        last_error=errors[-1] if errors else None,
        unpriced_requests=sum(trial.unpriced_requests for trial in trials),
    )
