"""Averages the cases' moves into one change for each figure, and tests whether it is beyond chance.

A comparison looks at several figures, so they share one chance of a false alarm, `alpha`. This file
also picks the cases that `diff` lists. The tests themselves are in `stats/paired.py`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from deepeval_multirun.analysis.evidence import (
    MetricKey,
    metric_key,
    metric_names,
    votes_per_output,
)
from deepeval_multirun.analysis.moves import (
    OVERALL,
    CaseMove,
    Figure,
    Move,
    average_move,
    case_key,
)
from deepeval_multirun.analysis.pairing import PairedCase
from deepeval_multirun.stats import paired

ChangeVerdict = Literal["BETTER", "WORSE", "INCONCLUSIVE"]


@dataclass(frozen=True)
class SharedMetric:
    """A metric that both runs used."""

    key: MetricKey
    name: str
    """Its key in `Comparison.by_metric`."""
    label: str
    """The name that reports show."""
    advisory: bool
    """Whether it is marked `flaky` in DeepEval, so that it is shown but decides nothing."""
    lower_is_better: bool
    turned: bool
    """Whether its scores run in opposite directions in the two runs, and so are not compared."""


@dataclass(frozen=True, kw_only=True)
class Effect:
    """The change in one figure between two runs, averaged over the cases that have it.

    `interval` and `p_value` are those of this figure taken alone. `verdict` is stricter, since it
    allows for all the figures that were tested.
    """

    figure: Figure
    metric: SharedMetric | None = None
    tag: str | None = None
    """Set if it is over the cases with this tag alone."""
    before: float | None = None
    after: float | None = None
    change: float
    interval: tuple[float, float]
    p_value: float
    gains: tuple[float, ...] = field(repr=False)
    """Each case's change, with the sign flipped where lower is better."""
    verdict: ChangeVerdict = "INCONCLUSIVE"

    @property
    def advisory(self) -> bool:
        return self.metric is not None and self.metric.advisory

    @property
    def sign(self) -> int:
        """1 if a rise in the figure is an improvement, and -1 if a fall is."""
        return _sign(self.figure, self.metric)

    @property
    def wins(self) -> int:
        return sum(gain > 0 for gain in self.gains)

    @property
    def losses(self) -> int:
        return sum(gain < 0 for gain in self.gains)


def shared_metrics(pairs: Sequence[PairedCase]) -> list[SharedMetric]:
    """Returns the metrics that both runs used on some case."""
    deciding: set[MetricKey] = set()
    # Only the votes show which way a score runs, so a run may not say.
    lower_is_better_by_run: defaultdict[MetricKey, dict[str, bool]] = defaultdict(dict)
    for pair in pairs:
        for old, new in pair.series:
            key = metric_key(pair.after, new)
            if new.score_only or not new.advisory:
                deciding.add(key)
            for run, record, series in (("before", pair.before, old), ("after", pair.after, new)):
                for votes in votes_per_output(record, series):
                    if votes.lower_is_better is not None:
                        lower_is_better_by_run[key][run] = votes.lower_is_better

    metrics = []
    checks = ((pair.after, new) for pair in pairs for _, new in pair.series)
    for key, names in metric_names(checks).items():
        directions = set(lower_is_better_by_run[key].values())
        metrics.append(
            SharedMetric(
                key=key,
                name=names.name,
                label=names.label,
                advisory=key not in deciding,
                lower_is_better=directions == {True},
                turned=len(directions) > 1,
            )
        )
    return metrics


def suite_effects(
    cases: Sequence[CaseMove], metrics: Sequence[SharedMetric], alpha: float
) -> list[Effect]:
    """Returns the effect on the overall pass rate, and then on each metric's passes and scores."""
    figures: dict[Figure, SharedMetric | None] = {OVERALL: None}
    for shared in metrics:
        figures[Figure(shared.key, "pass rate")] = shared
        if not shared.turned:
            figures[Figure(shared.key, "score")] = shared

    effects = []
    for figure, metric in figures.items():
        cases_with_figure = [case for case in cases if figure in case.moves]
        if cases_with_figure:
            effects.append(_measure_effect(figure, metric, cases_with_figure, alpha))

    family = effects_sharing_alpha(effects, alpha)
    family_cutoff = paired.hochberg_cutoff([effect.p_value for effect in family], alpha)
    # An advisory figure is outside the family, and is held to the family's strictest level.
    advisory_cutoff = alpha / len(effects)
    decided = []
    for effect in effects:
        cutoff = advisory_cutoff if effect.advisory else family_cutoff
        verdict = change_verdict(sum(effect.gains), is_significant=effect.p_value <= cutoff)
        decided.append(replace(effect, verdict=verdict))
    return decided


def effects_by_tag(cases: Sequence[CaseMove], alpha: float) -> dict[str, Effect]:
    """Returns the effect on each tag's pass rate, starting with the tag that fell most.

    The tags' tests and intervals share `alpha` equally, among those that could be significant.
    """
    cases_by_tag: defaultdict[str, list[CaseMove]] = defaultdict(list)
    for case in cases:
        if OVERALL in case.moves:
            for tag in dict.fromkeys(case.after.tags or case.before.tags):
                cases_by_tag[tag].append(case)

    testable_tags = sum(
        paired.could_be_significant([case.moves[OVERALL].change for case in tagged], alpha)
        for tagged in cases_by_tag.values()
    )
    alpha_per_tag = alpha / max(1, testable_tags)
    effects = {}
    for tag, tagged in cases_by_tag.items():
        effect = _measure_effect(OVERALL, None, tagged, alpha_per_tag)
        verdict = change_verdict(effect.change, is_significant=effect.p_value <= alpha_per_tag)
        effects[tag] = replace(effect, tag=tag, verdict=verdict)
    worst_first = sorted(effects, key=lambda tag: (effects[tag].change, tag))
    return {tag: effects[tag] for tag in worst_first}


def _measure_effect(
    figure: Figure, metric: SharedMetric | None, cases: list[CaseMove], alpha: float
) -> Effect:
    """Returns the mean change in a figure that all these cases have, with no verdict yet."""
    moves = [case.moves[figure] for case in cases]
    changes = [move.change for move in moves]
    values = [value for move in moves for value in (move.before, move.after)]
    value_range = max(1.0, *values) - min(0.0, *values)  # Custom scores may exceed 1.
    sampled_alike = all(case.alike for case in cases)
    p_value, interval = paired.pvalue_and_interval(
        changes, alpha, value_range, symmetric=sampled_alike
    )
    mean = Move.mean(moves)
    return Effect(
        figure=figure,
        metric=metric,
        before=mean.before,
        after=mean.after,
        change=fmean(changes),
        interval=interval,
        p_value=p_value,
        gains=tuple(_sign(figure, metric) * change for change in changes),
    )


def _sign(figure: Figure, metric: SharedMetric | None) -> int:
    return -1 if figure.is_score and metric and metric.lower_is_better else 1


def effects_sharing_alpha(effects: Iterable[Effect], alpha: float) -> list[Effect]:
    """Returns the effects among which `alpha` is divided.

    That leaves out advisory ones, and those in which too few cases moved to ever be significant.
    Effects with the same gains in every case, such as a lone metric's pass rate and the overall
    one, count once.
    """
    distinct = {effect.gains: effect for effect in effects if not effect.advisory}
    return [
        effect for effect in distinct.values() if paired.could_be_significant(effect.gains, alpha)
    ]


def change_verdict(gain: float, *, is_significant: bool) -> ChangeVerdict:
    if not is_significant:
        return "INCONCLUSIVE"
    return "BETTER" if gain > 0 else "WORSE"


def combined_verdict(effects: Iterable[Effect]) -> ChangeVerdict:
    """Returns WORSE if any effect is worse, even beside a gain, and else BETTER if any is."""
    verdicts = {effect.verdict for effect in effects}
    if "WORSE" in verdicts:
        return "WORSE"
    if "BETTER" in verdicts:
        return "BETTER"
    return "INCONCLUSIVE"


def moved_cases(cases: Sequence[CaseMove], effects: Sequence[Effect]) -> list[CaseMove]:
    """Returns the cases that moved, each with only the moves worth showing, largest first.

    Every move in a pass rate is kept. Scores always waver, so a move in a score is kept only if
    the same metric's pass rate moved too, or if the whole run's score clearly went the same way.
    """
    clear_changes = {
        effect.figure: 0.0 if effect.verdict == "INCONCLUSIVE" else effect.change
        for effect in effects
    }
    moved = []
    for case in cases:
        metrics_whose_rate_moved = {
            figure.metric
            for figure, move in case.moves.items()
            if move.change and not figure.is_score
        }
        kept = {}
        for figure, move in case.moves.items():
            if figure not in clear_changes or not move.change:
                continue
            follows_the_run = move.change * clear_changes[figure] > 0
            if figure.metric in metrics_whose_rate_moved or follows_the_run:
                kept[figure] = move
        if kept:
            moved.append(case._replace(moves=kept))
    return sorted(moved, key=lambda case: case.size, reverse=True)


def changed_ties(
    pairs: Sequence[PairedCase], moved: Sequence[CaseMove], effects: Sequence[Effect]
) -> list[CaseMove]:
    """Returns the cases that have another verdict or fail on a new output, at the same pass rates.

    Listing them changes no figure. Those that newly fail come first, and then those whose scores
    fell most.
    """
    signs = {effect.figure: effect.sign for effect in effects}
    already_listed = {case_key(case.after) for case in moved if case.a_pass_rate_moved}
    changed = []
    for pair in pairs:
        if not (pair.before.outcome and pair.after.outcome):
            continue
        # Each pair is taken alone, as any one of the tests that share an input may have changed.
        case = average_move([pair])
        key = case_key(case.after)
        if key not in already_listed and (case.verdict_changed or case.fails_on_a_new_output):
            already_listed.add(key)
            moves = {
                figure: move
                for figure, move in case.moves.items()
                if figure in signs and move.change
            }
            changed.append(case._replace(moves=moves))

    def worst_first(case: CaseMove) -> tuple[bool, bool, float]:
        gain = sum(signs[figure] * move.change for figure, move in case.moves.items())
        return case.after.passed, not case.verdict_changed, gain

    return sorted(changed, key=worst_first)
