"""The change in each figure that two runs share, and which of those changes are beyond chance."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from deepeval_multirun.analysis.levels import MetricKey, metric_key, metric_names, voted_series
from deepeval_multirun.analysis.moves import CaseMove, Move
from deepeval_multirun.analysis.pairing import PairedCase
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats import paired

Word = Literal["BETTER", "WORSE", "INCONCLUSIVE"]
Figure = Literal["pass rate", "score"]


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

    metric: Metric | None
    """None for the pass rate of whole cases."""
    figure: Figure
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


def shared_metrics(pairs: Sequence[PairedCase]) -> list[Metric]:
    old = [(pair.before, series) for pair in pairs for series, _ in pair.series]
    new = [(pair.after, series) for pair in pairs for _, series in pair.series]
    was_lower, is_lower = (_directions(new, run) for run in (old, new))
    lower = was_lower | is_lower
    labels = metric_names(new, display=True)
    deciding = {metric_key(r, s) for r, s in new if s.score_only or not s.advisory}
    return [
        Metric(
            key,
            name,
            labels[key],
            advisory=key not in deciding,
            lower_is_better=lower.get(key, False),
            turned=was_lower.get(key, lower.get(key)) != lower.get(key),
        )
        for key, name in metric_names(new).items()
    ]


def effects_of(moves: Sequence[CaseMove], metrics: Sequence[Metric], alpha: float) -> list[Effect]:
    """That of whole cases comes first."""
    passes: defaultdict[MetricKey, list[Move]] = defaultdict(list)
    scores: defaultdict[MetricKey, list[Move]] = defaultdict(list)
    for case in moves:
        for gathered, own in ((passes, case.passes), (scores, case.scores)):
            for key, move in own.items():
                gathered[key].append(move)
    effects = [_effect(None, "pass rate", [case.overall for case in moves if case.overall], alpha)]
    for metric in metrics:
        if metric.key in passes:
            effects.append(_effect(metric, "pass rate", passes[metric.key], alpha))
        if metric.key in scores and not metric.turned:
            effects.append(_effect(metric, "score", scores[metric.key], alpha))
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


def _directions(
    named: Sequence[tuple[Record, Series]], judged: Sequence[tuple[Record, Series]]
) -> dict[MetricKey, bool]:
    """Whether lower is better, for each metric whose votes show it."""
    return {
        metric_key(*name): lower
        for name, (record, series) in zip(named, judged, strict=True)
        for votes in voted_series(record, series)
        if (lower := votes.lower_is_better) is not None
    }


def _effect(metric: Metric | None, figure: Figure, moves: Sequence[Move], alpha: float) -> Effect:
    before, after = [move.before for move in moves], [move.after for move in moves]
    changes = [move.change for move in moves]
    scale = max(1.0, *before, *after) - min(0.0, *before, *after)  # Custom scores may exceed 1.
    alike = all(move.alike for move in moves)
    p_value, interval = paired.mean_change(changes, alpha, scale, symmetric=alike)
    sign = -1 if figure == "score" and metric and metric.lower_is_better else 1
    return Effect(
        metric=metric,
        figure=figure,
        before=fmean(before),
        after=fmean(after),
        change=fmean(changes),
        interval=interval,
        p_value=p_value,
        gains=tuple(sign * change for change in changes),
    )
