"""Sums up what each judge of a panel did across a run, for the run's report.

It also notices when a judge that was asked several times nearly always repeated its score, so that
the further votes were wasted.
"""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from deepeval_multirun.core.text import plural
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.records import Record, Series, Trial, total_cost
from deepeval_multirun.stats.rules import Cascade
from deepeval_multirun.stats.variance import krippendorff_alpha

# Real judges repeated themselves on 89% to 100% of answers at temperature 0.
_MIN_IDENTICAL_SHARE = 0.85
_MIN_VERDICTS_FOR_ADVICE = 5


@dataclass(frozen=True)
class JudgeFigures:
    """What one judge of a panel did across a run."""

    name: str
    votes: int
    passes: int
    missing: int
    """The votes that ended in an error. They are not counted in `votes`."""
    alone: int
    """How often all the other judges, at least two of them, gave the opposite verdict."""
    requests: int
    cost: float | None
    last_error: str | None
    unpriced_requests: int = 0


@dataclass(frozen=True)
class PanelFigures:
    """What each judge of a panel did across a run, and how well they agreed."""

    judges: list[JudgeFigures]
    agreement: float | None
    """Krippendorff's alpha, with one rating for each judge, metric and output."""


def votes_by_judge(series: Series) -> dict[str, list[Trial]]:
    """Groups the votes by the name of their judge. Votes that name none are left out."""
    votes: defaultdict[str, list[Trial]] = defaultdict(list)
    for trial in series.trials:
        if trial.judge is not None:
            votes[trial.judge].append(trial)
    return votes


def majority_by_judge(series: Series) -> dict[str, bool]:
    """Returns whether most of each judge's votes passed. A judge that is tied is left out."""
    majorities = {}
    for judge, votes in votes_by_judge(series).items():
        verdicts = [vote.passed for vote in votes if vote.passed is not None]
        passes = sum(verdicts)
        failures = len(verdicts) - passes
        if passes != failures:
            majorities[judge] = passes > failures
    return majorities


def panel_figures(records: Iterable[Record]) -> PanelFigures | None:
    """Returns the figures of the run's panel, or None if no metric had more than one judge."""
    all_votes: defaultdict[str, list[Trial]] = defaultdict(list)
    times_alone: Counter[str] = Counter()
    passes_and_ratings = []
    for series in _voted_series(records):
        is_cascade = isinstance(series.rule, Cascade)
        votes_of_judges = votes_by_judge(series)
        if len(votes_of_judges) < 2 and not is_cascade:
            continue
        for judge, votes in votes_of_judges.items():
            all_votes[judge] += votes
        verdicts = majority_by_judge(series)
        times_alone.update(_lone_dissenters(verdicts))
        # A cascade's judges meet only on the doubtful cases, which would understate agreement.
        if not is_cascade:
            passes_and_ratings.append((sum(verdicts.values()), len(verdicts)))

    if len(all_votes) < 2:
        return None
    judges = [_sum_up(judge, all_votes[judge], times_alone[judge]) for judge in sorted(all_votes)]
    return PanelFigures(judges, krippendorff_alpha(passes_and_ratings))


def _lone_dissenters(verdicts: Mapping[str, bool]) -> list[str]:
    """Returns the judge, if any, whose verdict all of two or more other judges opposed."""
    judges_with = Counter(verdicts.values())
    return [
        judge
        for judge, verdict in verdicts.items()
        if judges_with[verdict] == 1 and judges_with[not verdict] > 1
    ]


def _sum_up(judge: str, votes: list[Trial], times_alone: int) -> JudgeFigures:
    errors = [vote.error for vote in votes if vote.error is not None]
    return JudgeFigures(
        name=judge,
        votes=sum(vote.passed is not None for vote in votes),
        passes=sum(vote.passed is True for vote in votes),
        missing=len(errors),
        alone=times_alone,
        requests=sum(vote.requests for vote in votes),
        cost=total_cost(votes),
        last_error=errors[-1] if errors else None,
        unpriced_requests=sum(vote.unpriced_requests for vote in votes),
    )


def log_identical_votes_advice(records: Iterable[Record]) -> None:
    """Logs the advice on identical votes, if there is any, for the records that enable logging.

    Under pytest both a batch and the end of the run call this, so the same line is logged once.
    """
    logged_records = (record for record in records if record.settings.get("enable_logging"))
    if advice := identical_votes_advice(logged_records):
        log = partial(logging.getLogger("deepeval_multirun").info, "%s", advice)
        current_run().get_or_create(("logged", advice), log)


def identical_votes_advice(records: Iterable[Record]) -> str | None:
    """Returns a line of advice if a judge that was asked again nearly always repeated its score."""
    verdicts = 0
    identical = 0
    for series in _voted_series(records):
        if not (series.requests or series.cached):  # Such a metric has no judge to advise on.
            continue
        if repeated := _scores_of_repeated_judges(series):
            verdicts += 1
            if all(len(set(scores)) == 1 for scores in repeated):
                identical += 1
    if verdicts < _MIN_VERDICTS_FOR_ADVICE or identical < _MIN_IDENTICAL_SHARE * verdicts:
        return None
    gain = "nothing" if identical == verdicts else "little"
    return (
        f"Repeating the judge bought {gain}: its votes were identical in {identical:,} of "
        f"{plural(verdicts, 'verdict')}, so high confidence here means steady, not right. "
        "Ask different models once each with judges=[...], or spend less with strategy='early'."
    )


def _scores_of_repeated_judges(series: Series) -> list[list[float]]:
    """Returns the scores of each judge that scored this output more than once."""
    repeated = []
    for votes in votes_by_judge(series).values():
        scores = [vote.score for vote in votes if vote.score is not None]
        if len(scores) > 1:
            repeated.append(scores)
    return repeated


def _voted_series(records: Iterable[Record]) -> Iterator[Series]:
    """Yields the votes of each metric on each output."""
    for record in records:
        for output in record.separately_voted_outputs:
            yield from output.series
