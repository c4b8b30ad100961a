"""The judges, threshold and margin that people's labels choose, tried on labels left out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from deepeval_multirun.analysis.judged import Judged
from deepeval_multirun.stats import cuts
from deepeval_multirun.stats.intervals import weighted_interval
from deepeval_multirun.stats.strata import Interval

ENOUGH_LABELS = 30
_FOLDS = 5
_MOST_UNSEEN = 0.2  # The share of the cases whose kind may have no label.
_CLEARLY_MORE = 1.1  # A mean of all the judges is hard to beat, and a small lead is mostly luck.
_FEW_CASES = 0.02
_STEPS = 1000  # Thresholds and margins have three decimals.

Scores = Sequence[float]
"""Each judge's score on one case, with the sign turned where lower is better."""


@dataclass(frozen=True, kw_only=True)
class BestRule:
    """Its error rates are measured on labels that were left out of the choice."""

    judges: list[str]
    """In the order to ask them."""
    threshold: float
    margin: float
    calls: float
    """For each of these cases, on average."""
    calls_today: float
    false_pass_rate: float
    false_pass_interval: Interval
    false_fail_rate: float
    false_fail_interval: Interval
    clear: bool
    """It errs less than today's rule, beyond chance."""


class _Choice(NamedTuple):
    judges: list[int]
    threshold: float
    margin: int = 0

    def distance(self, scores: Scores) -> int:
        return math.ceil(round(_STEPS * abs(scores[self.judges[0]] - self.threshold), 6))

    def asked(self, scores: Scores) -> list[int]:
        return self.judges if self.distance(scores) <= self.margin else self.judges[:1]

    def passes(self, scores: Scores) -> bool:
        return _mean(scores, self.asked(scores)) >= self.threshold


def best_rule(
    cases: Sequence[tuple[Judged, Scores]], judges: Sequence[str], sign: int
) -> BestRule | None:
    """None if the labels are too few, on either side or where most of the cases are."""
    sizes = Counter(row.kind for row, _ in cases)
    # In this order, each fold gets its share of the passes and of the failures.
    known = sorted((c for c in cases if c[0].person is not None), key=lambda c: bool(c[0].person))
    labelled = Counter(row.kind for row, _ in known)
    labels = [(bool(row.person), sizes[row.kind] / labelled[row.kind]) for row, _ in known]
    passes = sum(passed for passed, _ in labels)
    few = len(labels) < ENOUGH_LABELS or min(passes, len(labels) - passes) < _FOLDS
    if few or sum(sizes[kind] for kind in sizes.keys() - labelled) > _MOST_UNSEEN * len(cases):
        return None
    every = [scores for _, scores in cases]

    def chosen_without(fold: int | None) -> _Choice:
        kept = [at for at in range(len(known)) if at % _FOLDS != fold]
        weighted = cuts.balanced([labels[at] for at in kept])
        return _choose([known[at][1] for at in kept], weighted, every)

    choice, *by_fold = map(chosen_without, (None, *range(_FOLDS)))
    verdicts = [by_fold[at % _FOLDS].passes(scores) for at, (_, scores) in enumerate(known)]
    weighted = cuts.balanced(labels)
    wrong = [verdict != passed for verdict, (passed, _) in zip(verdicts, labels, strict=True)]
    false_passes, false_fails = cuts.by_side(wrong, weighted)
    return BestRule(
        judges=[judges[index] for index in choice.judges],
        threshold=sign * choice.threshold or 0.0,
        margin=choice.margin / _STEPS,
        calls=fmean(len(choice.asked(scores)) for scores in every),
        calls_today=fmean(len(row.series[0].trials) for row, _ in cases),
        false_pass_rate=false_passes,
        false_pass_interval=weighted_interval(false_passes, [w for p, w in labels if not p]),
        false_fail_rate=false_fails,
        false_fail_interval=weighted_interval(false_fails, [w for p, w in labels if p]),
        clear=cuts.clear_gain([bool(row.kind.verdict) for row, _ in known], verdicts, weighted),
    )


def _choose(
    known: Sequence[Scores], labels: Sequence[cuts.Weighted], every: Sequence[Scores]
) -> _Choice:
    """The labels choose the judges and the threshold. All the cases choose the rest."""

    def merit(judges: Sequence[int]) -> float:
        return cuts.separation([_mean(scores, judges) for scores in known], labels)

    ranked = sorted(range(len(known[0])), key=lambda judge: -merit([judge]))
    panels = [ranked[:size] for size in range(1, len(ranked) + 1)]
    panel = max(panels, key=lambda each: merit(each) * (_CLEARLY_MORE if each == ranked else 1))
    threshold = round(cuts.even_odds([_mean(scores, panel) for scores in known], labels), 3)
    if len(panel) == 1:
        return _Choice(panel, threshold)
    orders = ([first, *(judge for judge in panel if judge != first)] for first in panel)
    by_all = [_mean(scores, panel) >= threshold for scores in every]
    cascades = [_cascade(_Choice(order, threshold), every, by_all) for order in orders]
    # The best judge goes first, unless it is too strict or lenient to share the mean's threshold.
    allowed = min(astray for astray, _ in cascades) + _FEW_CASES * len(every)
    return next(choice for astray, choice in cascades if astray <= allowed)


def _cascade(choice: _Choice, every: Sequence[Scores], by_all: list[bool]) -> tuple[int, _Choice]:
    """With the margin that follows the panel's mean best, and the cases on which it does not.

    The others are asked on at most half of the cases, and for at most two calls a case.
    """
    judges, distances = choice.judges, [choice.distance(scores) for scores in every]
    too_far = sorted(distances)[len(every) // max(2, len(judges) - 1)]
    astray = [
        distance
        for distance, scores, passed in zip(distances, every, by_all, strict=True)
        if (scores[judges[0]] >= choice.threshold) != passed
    ]
    margin = max((distance for distance in astray if distance < too_far), default=0)
    return sum(distance > margin for distance in astray), choice._replace(margin=margin)


def _mean(scores: Scores, judges: Sequence[int]) -> float:
    return round(sum(scores[judge] for judge in judges) / len(judges), 9)
