"""The change in each figure that two runs share, and which of those changes are beyond chance."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from deepeval_multirun.analysis.levels import MetricKey, metric_key, metric_names, voted_series
from deepeval_multirun.analysis.moves import OVERALL, CaseMove, Figure, Move, case_moves, unit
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
    metric: Metric | None = None
    tag: str | None = None
    before: float | None = None
    after: float | None = None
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
    def sign(self) -> int:
        return _sign(self.figure, self.metric)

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
        replace(each, verdict=decided(sum(each.gains), each.p_value <= limits[each.advisory]))
        for each in effects
    ]


def effects_by_tag(cases: Sequence[CaseMove], alpha: float) -> dict[str, Effect]:
    """Each tag's pass rate, from the one that fell most. Tests and intervals share `alpha`."""
    tagged = defaultdict(list)
    for case in cases:
        for tag in dict.fromkeys(case.after.tags or case.before.tags):
            if OVERALL in case.moves:
                tagged[tag].append(case)
    changes = ([case.moves[OVERALL].change for case in own] for own in tagged.values())
    level = alpha / max(1, sum(paired.could_be_significant(each, alpha) for each in changes))
    effects = {tag: _effect(OVERALL, None, own, level) for tag, own in tagged.items()}
    return {
        tag: replace(each, tag=tag, verdict=decided(each.change, each.p_value <= level))
        for tag, each in sorted(effects.items(), key=lambda item: (item[1].change, item[0]))
    }


def beyond_noise(cases: Sequence[CaseMove], effects: Sequence[Effect]) -> list[CaseMove]:
    """The cases that moved, from the one that moved most. Scores always waver, so one counts only
    where its metric's verdict turned, or where it went the way that the whole run clearly did."""
    trend = {e.figure: e.change * (e.verdict != "INCONCLUSIVE") for e in effects}
    moved = []
    for case in cases:
        turned = {
            key for (key, what), move in case.moves.items() if what != "score" and move.change
        }
        real = {
            figure: move
            for figure, move in case.moves.items()
            if figure in trend and move.change
            if figure[0] in turned or move.change * trend[figure] > 0
        }
        if real:
            moved.append(case._replace(moves=real))
    return sorted(moved, key=lambda case: case.size, reverse=True)


def changed_in_place(
    pairs: Sequence[PairedCase], moved: Sequence[CaseMove], effects: Sequence[Effect]
) -> list[CaseMove]:
    """The cases that have another verdict or a new output that fails, though no pass rate moved.

    Listing them changes no figure. Those that newly fail come first, and then those whose scores
    fell most.
    """
    signs = {effect.figure: effect.sign for effect in effects}
    listed = {unit(case.after) for case in moved if case.a_pass_rate_moved}
    changed = []
    judged = (pair for pair in pairs if pair.before.outcome and pair.after.outcome)
    # Each pair is taken alone, as any one of the tests that share a question may have changed.
    for case in (case for pair in judged for case in case_moves([pair])):
        if unit(case.after) not in listed and (case.verdict_changed or case.fails_on_a_new_output):
            listed.add(unit(case.after))
            moves = {f: move for f, move in case.moves.items() if f in signs and move.change}
            changed.append(case._replace(moves=moves))

    def worst_first(case: CaseMove) -> tuple[bool, bool, float]:
        gain = sum(signs[figure] * move.change for figure, move in case.moves.items())
        return case.after.passed, not case.verdict_changed, gain

    return sorted(changed, key=worst_first)


def decided(gain: float, clear: bool) -> Word:
    return "INCONCLUSIVE" if not clear else "BETTER" if gain > 0 else "WORSE"


def family(effects: Iterable[Effect], alpha: float) -> list[Effect]:
    """The figures that share `alpha`. Those that are one and the same count once."""
    distinct = {effect.gains: effect for effect in effects if not effect.advisory}
    return [each for each in distinct.values() if paired.could_be_significant(each.gains, alpha)]


def verdict_of(effects: Iterable[Effect]) -> Word:
    """A gain does not excuse a loss."""
    found = {effect.verdict for effect in effects}
    return "WORSE" if "WORSE" in found else "BETTER" if "BETTER" in found else "INCONCLUSIVE"


def _sign(figure: Figure, metric: Metric | None) -> int:
    return -1 if figure[1] == "score" and metric and metric.lower_is_better else 1


def _effect(figure: Figure, metric: Metric | None, cases: list[CaseMove], alpha: float) -> Effect:
    moves = [case.moves[figure] for case in cases]
    changes, values = [move.change for move in moves], [each for move in moves for each in move]
    scale = max(1.0, *values) - min(0.0, *values)  # Custom scores may exceed 1.
    alike = all(case.alike for case in cases)
    p_value, interval = paired.mean_change(changes, alpha, scale, symmetric=alike)
    return Effect(
        figure=figure,
        metric=metric,
        **Move.mean(moves)._asdict(),
        change=fmean(changes),
        interval=interval,
        p_value=p_value,
        gains=tuple(_sign(figure, metric) * change for change in changes),
    )
