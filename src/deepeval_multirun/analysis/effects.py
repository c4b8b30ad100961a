"""The change in each figure that two runs share, and which of those changes are beyond chance."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from deepeval_multirun.analysis.levels import MetricKey, metric_key, metric_names, voted_series
from deepeval_multirun.analysis.moves import OVERALL, CaseMove, Figure, Move
from deepeval_multirun.analysis.pairing import PairedCase
from deepeval_multirun.stats import paired

Word = Literal["BETTER", "WORSE", "INCONCLUSIVE"]


@dataclass(frozen=True)
class Metric:
    key: MetricKey
    name: str
    label: str
    advisory: bool
    """DeepEval's `flaky` metric: shown, but it decides nothing."""
    lower_is_better: bool
    turned: bool
    """Its scores run in opposite directions in the two runs, so they are not compared."""


@dataclass(frozen=True, kw_only=True)
class Effect:
    """The interval and the p-value are those of this figure alone. The verdict allows for all."""

    figure: Figure
    metric: Metric | None
    before: float
    after: float
    change: float
    interval: tuple[float, float]
    p_value: float
    gains: tuple[float, ...] = field(repr=False)
    """Each case's change, with the sign turned where lower is better."""
    verdict: Word = "INCONCLUSIVE"

    @property
    def advisory(self) -> bool:
        return self.metric is not None and self.metric.advisory

    @property
    def wins(self) -> int:
        return sum(gain > 0 for gain in self.gains)

    @property
    def losses(self) -> int:
        return sum(gain < 0 for gain in self.gains)


def shared_metrics(pairs: Sequence[PairedCase]) -> Iterator[Metric]:
    deciding = set()
    directions = defaultdict[MetricKey, dict[int, bool]](dict)  # In each run whose votes show it.
    for pair in pairs:
        for old, new in pair.series:
            key = metric_key(pair.after, new)
            if new.score_only or not new.advisory:
                deciding.add(key)
            for run, judged in enumerate(((pair.before, old), (pair.after, new))):
                shown = (each.lower_is_better for each in voted_series(*judged))
                directions[key].update((run, lower) for lower in shown if lower is not None)
    for key, names in metric_names((p.after, new) for p in pairs for _, new in p.series).items():
        lower = set(directions[key].values())
        yield Metric(key, *names, key not in deciding, lower == {True}, turned=len(lower) > 1)


def effects_of(cases: Sequence[CaseMove], metrics: Sequence[Metric], alpha: float) -> list[Effect]:
    """That of whole cases comes first."""
    figures: dict[Figure, Metric | None] = {OVERALL: None}
    for metric in metrics:
        figures[metric.key, "pass rate"] = metric
        if not metric.turned:
            figures[metric.key, "score"] = metric
    effects = [
        _effect(figure, metric, having, alpha)
        for figure, metric in figures.items()
        if (having := [case for case in cases if figure in case.moves])
    ]
    cutoff = paired.family_cutoff([effect.p_value for effect in family(effects, alpha)], alpha)
    # An advisory figure is outside the family, and is held to the family's strictest level.
    limits = {False: cutoff, True: alpha / len(effects)}
    return [
        replace(effect, verdict="BETTER" if sum(effect.gains) > 0 else "WORSE")
        if effect.p_value <= limits[effect.advisory]
        else effect
        for effect in effects
    ]


def family(effects: Iterable[Effect], alpha: float) -> list[Effect]:
    """The figures that share `alpha`. Those that are one and the same count once."""
    distinct = {effect.gains: effect for effect in effects if not effect.advisory}
    return [each for each in distinct.values() if paired.could_be_significant(each.gains, alpha)]


def verdict_of(effects: Iterable[Effect]) -> Word:
    """A gain does not excuse a loss."""
    found = {effect.verdict for effect in effects}
    return "WORSE" if "WORSE" in found else "BETTER" if "BETTER" in found else "INCONCLUSIVE"


def _effect(figure: Figure, metric: Metric | None, cases: list[CaseMove], alpha: float) -> Effect:
    moves = [case.moves[figure] for case in cases]
    changes, values = [move.change for move in moves], [each for move in moves for each in move]
    scale = max(1.0, *values) - min(0.0, *values)  # Custom scores may exceed 1.
    alike = all(case.alike for case in cases)
    p_value, interval = paired.mean_change(changes, alpha, scale, symmetric=alike)
    sign = -1 if figure[1] == "score" and metric and metric.lower_is_better else 1
    return Effect(
        figure=figure,
        metric=metric,
        **Move.mean(moves)._asdict(),
        change=fmean(changes),
        interval=interval,
        p_value=p_value,
        gains=tuple(sign * change for change in changes),
    )
