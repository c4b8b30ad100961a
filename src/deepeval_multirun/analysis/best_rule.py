"""Chooses the judges, threshold and margin that fit people's labels best, for `calibrate`.

The rule is a cascade: its first judge decides alone, unless that judge's score is within the margin
of the threshold, and then the mean of all its judges decides. A rule always looks good on the
labels that chose it, so its error rates are measured by cross-validation.

Here a higher score is always better. Callers flip the sign of scores where lower is better.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from deepeval_multirun.analysis.judged_outputs import JudgedOutput
from deepeval_multirun.stats import cuts
from deepeval_multirun.stats.intervals import weighted_interval
from deepeval_multirun.stats.strata import Interval

ENOUGH_LABELS = 30
"""The fewest labels that give a first idea of a judge."""
_FOLDS = 5
_MAX_SHARE_OF_UNLABELLED_KINDS = 0.2
# A mean of all the judges is hard to beat, and a small lead over it is mostly luck.
_FULL_PANEL_BONUS = 1.1
# The share of the outputs on which the best judge may do worse than another, and still go first.
_FIRST_JUDGE_TOLERANCE = 0.02
_STEPS_PER_UNIT = 1000  # Thresholds and margins have three decimals.

Scores = Sequence[float]
"""Each judge's score on one output."""


class ScoredOutput(NamedTuple):
    output: JudgedOutput
    scores: Scores


@dataclass(frozen=True, kw_only=True)
class BestRule:
    """The judges, threshold and margin that fit people's labels best.

    Its error rates are measured on labels that were left out of the choice.
    """

    judges: list[str]
    """The judges' names, in the order in which to ask them."""
    threshold: float
    margin: float
    """The other judges are asked only if the first one's score is this near the threshold."""
    calls: float
    """The mean number of votes that this rule would take on an output of the run."""
    calls_today: float
    """The mean number of votes that the run did take."""
    false_pass_rate: float
    false_pass_interval: Interval
    false_fail_rate: float
    false_fail_interval: Interval
    clear: bool
    """Whether it errs less than the run's own rule, beyond chance."""


class _Rule(NamedTuple):
    """A candidate cascade."""

    judges: list[int]
    """Indexes into `Scores`, in the order in which the judges are asked."""
    threshold: float
    margin_steps: int = 0

    def steps_from_threshold(self, scores: Scores) -> int:
        """Returns how far the first judge's score is from the threshold, rounded up."""
        distance = abs(scores[self.judges[0]] - self.threshold)
        # Rounding first keeps a floating-point error from adding a step.
        return math.ceil(round(_STEPS_PER_UNIT * distance, 6))

    def judges_asked(self, scores: Scores) -> list[int]:
        is_close = self.steps_from_threshold(scores) <= self.margin_steps
        return self.judges if is_close else self.judges[:1]

    def passes(self, scores: Scores) -> bool:
        return _mean_score(scores, self.judges_asked(scores)) >= self.threshold


class _FittedRule(NamedTuple):
    rule: _Rule
    mismatches: int
    """The number of outputs on which it decides otherwise than the mean of all its judges."""


def best_rule(outputs: Sequence[ScoredOutput], judges: Sequence[str], sign: int) -> BestRule | None:
    """Returns the rule that fits the labels best, or None if the labels are too few to choose one.

    `judges` names the scores, and `sign` is -1 if the caller flipped them.
    """
    labelled = [scored for scored in outputs if scored.output.people_passed is not None]
    if not _has_enough_labels(outputs, labelled):
        return None
    # In this order, each fold gets its share of the passes and of the failures.
    labelled.sort(key=lambda scored: bool(scored.output.people_passed))
    labels = _labels_with_weights(outputs, labelled)
    labelled_scores = [scored.scores for scored in labelled]
    all_scores = [scored.scores for scored in outputs]

    balanced = cuts.class_balanced(labels)
    rule = _choose_rule(labelled_scores, balanced, all_scores)
    verdicts = _cross_validated_verdicts(labelled_scores, labels, all_scores)
    is_wrong = [verdict != passed for verdict, (passed, _) in zip(verdicts, labels, strict=True)]
    false_pass_rate, false_fail_rate = cuts.class_means(is_wrong, balanced)
    failure_weights = [weight for passed, weight in labels if not passed]
    pass_weights = [weight for passed, weight in labels if passed]
    current_verdicts = [scored.output.judge_passed for scored in labelled]
    return BestRule(
        judges=[judges[index] for index in rule.judges],
        threshold=(sign * rule.threshold) or 0.0,  # Never -0.0, which would be printed so.
        margin=rule.margin_steps / _STEPS_PER_UNIT,
        calls=fmean(len(rule.judges_asked(scores)) for scores in all_scores),
        calls_today=fmean(len(scored.output.series[0].trials) for scored in outputs),
        false_pass_rate=false_pass_rate,
        false_pass_interval=weighted_interval(false_pass_rate, failure_weights),
        false_fail_rate=false_fail_rate,
        false_fail_interval=weighted_interval(false_fail_rate, pass_weights),
        clear=cuts.is_significantly_better(current_verdicts, verdicts, balanced),
    )


def _has_enough_labels(outputs: Sequence[ScoredOutput], labelled: Sequence[ScoredOutput]) -> bool:
    """Returns whether each fold can have a pass and a failure, and the common kinds have labels."""
    passes = sum(bool(scored.output.people_passed) for scored in labelled)
    failures = len(labelled) - passes
    if len(labelled) < ENOUGH_LABELS or min(passes, failures) < _FOLDS:
        return False
    labelled_kinds = {scored.output.kind for scored in labelled}
    of_unlabelled_kinds = sum(scored.output.kind not in labelled_kinds for scored in outputs)
    return of_unlabelled_kinds <= _MAX_SHARE_OF_UNLABELLED_KINDS * len(outputs)


def _labels_with_weights(
    outputs: Sequence[ScoredOutput], labelled: Sequence[ScoredOutput]
) -> list[tuple[bool, float]]:
    """Returns people's verdict on each labelled output, and how many of its kind it stands for."""
    outputs_of_kind = Counter(scored.output.kind for scored in outputs)
    labels_of_kind = Counter(scored.output.kind for scored in labelled)
    return [
        (bool(output.people_passed), outputs_of_kind[output.kind] / labels_of_kind[output.kind])
        for output, _ in labelled
    ]


def _cross_validated_verdicts(
    labelled_scores: Sequence[Scores],
    labels: Sequence[tuple[bool, float]],
    all_scores: Sequence[Scores],
) -> list[bool]:
    """Returns each labelled output's verdict under a rule that was chosen without its fold."""
    rules = []
    for fold in range(_FOLDS):
        training = [index for index in range(len(labels)) if index % _FOLDS != fold]
        training_scores = [labelled_scores[index] for index in training]
        training_labels = cuts.class_balanced([labels[index] for index in training])
        rules.append(_choose_rule(training_scores, training_labels, all_scores))
    return [rules[index % _FOLDS].passes(scores) for index, scores in enumerate(labelled_scores)]


def _choose_rule(
    labelled_scores: Sequence[Scores],
    labels: Sequence[cuts.WeightedLabel],
    all_scores: Sequence[Scores],
) -> _Rule:
    """Chooses the judges and the threshold by the labels, and the rest by all the outputs."""
    panel = _choose_panel(labelled_scores, labels)
    panel_means = [_mean_score(scores, panel) for scores in labelled_scores]
    threshold = round(cuts.logistic_threshold(panel_means, labels), 3)
    if len(panel) == 1:
        return _Rule(panel, threshold)

    panel_verdicts = [_mean_score(scores, panel) >= threshold for scores in all_scores]
    candidates = []
    for first in panel:
        order = [first, *(judge for judge in panel if judge != first)]
        candidates.append(_fit_margin(_Rule(order, threshold), all_scores, panel_verdicts))
    # The best judge goes first, unless it is too strict or lenient to share the mean's threshold.
    fewest_mismatches = min(candidate.mismatches for candidate in candidates)
    allowed = fewest_mismatches + _FIRST_JUDGE_TOLERANCE * len(all_scores)
    return next(candidate.rule for candidate in candidates if candidate.mismatches <= allowed)


def _choose_panel(
    labelled_scores: Sequence[Scores], labels: Sequence[cuts.WeightedLabel]
) -> list[int]:
    """Returns the top judges, best first, whose mean score correlates best with the labels."""

    def correlation(judges: Sequence[int]) -> float:
        return cuts.point_biserial_correlation(
            [_mean_score(scores, judges) for scores in labelled_scores], labels
        )

    judge_count = len(labelled_scores[0])

    def merit(panel: Sequence[int]) -> float:
        bonus = _FULL_PANEL_BONUS if len(panel) == judge_count else 1
        return correlation(panel) * bonus

    best_first = sorted(range(judge_count), key=lambda judge: -correlation([judge]))
    return max((best_first[:size] for size in range(1, judge_count + 1)), key=merit)


def _fit_margin(
    rule: _Rule, all_scores: Sequence[Scores], panel_verdicts: Sequence[bool]
) -> _FittedRule:
    """Gives a rule the margin with which it follows the mean of all its judges most closely.

    The margin is limited, so that the other judges are asked on at most half of the outputs, and
    an output takes at most two votes on average.
    """
    distances = [rule.steps_from_threshold(scores) for scores in all_scores]
    other_judges = len(rule.judges) - 1
    max_close_outputs = len(all_scores) // max(2, other_judges)
    too_wide = sorted(distances)[max_close_outputs]

    overturned = []  # The distances at which the mean overturns the first judge.
    for distance, scores, panel_passed in zip(distances, all_scores, panel_verdicts, strict=True):
        first_judge_passed = scores[rule.judges[0]] >= rule.threshold
        if first_judge_passed != panel_passed:
            overturned.append(distance)
    margin = max((distance for distance in overturned if distance < too_wide), default=0)
    mismatches = sum(distance > margin for distance in overturned)
    return _FittedRule(rule._replace(margin_steps=margin), mismatches)


def _mean_score(scores: Scores, judges: Sequence[int]) -> float:
    return round(sum(scores[judge] for judge in judges) / len(judges), 9)
