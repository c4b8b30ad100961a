"""What one metric's votes would have decided at other thresholds, and whether one does better."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from deepeval_multirun.analysis.judged import Judged, Kind
from deepeval_multirun.records import Series
from deepeval_multirun.stats.rules import Early, Fixed
from deepeval_multirun.stats.rules.k_of_n import majority
from deepeval_multirun.stats.strata import Confusion, Stratum

_STEPS = 10
_FOLDS = 5
_Z_ONE_SIDED = 1.645


@dataclass(frozen=True)
class AtThreshold:
    threshold: float
    current: bool
    judged_pass_rate: float
    agreement: float | None
    false_pass_rate: float | None
    false_fail_rate: float | None


class _Case(NamedTuple):
    verdicts: Sequence[bool]
    """At each threshold."""
    person: bool | None
    weight: float
    """How many cases it stands for. In a kind that has no labels, each stands for itself."""


def by_threshold(
    rows: Sequence[Judged], kinds: Mapping[Kind, Stratum]
) -> tuple[list[AtThreshold], float | None]:
    """The table and the suggestion, if all these cases were scored by one metric and threshold."""
    every = [series for row in rows for series in row.series]
    alike = len({(series.metric_id, series.threshold) for series in every}) == 1
    if not alike or len(every) != len(rows) or not all(series.scores for series in every):
        return [], None
    if (current := every[0].threshold) is None:
        return [], None
    sign = -1 if any(series.lower_is_better for series in every) else 1
    thresholds = _candidates(every, current, sign)
    now = thresholds.index(current)
    cases = []
    for row in rows:
        score = _deciding_score(row.series[0], sign)
        verdicts = [sign * score >= sign * threshold for threshold in thresholds]
        verdicts[now] = bool(row.kind.verdict)
        cases.append(_Case(verdicts, row.person, _weight(row, kinds[row.kind])))
    table = [_figures(cases, at, each, at == now) for at, each in enumerate(thresholds)]
    better = _better(cases, now)
    return table, None if better is None else thresholds[better]


def _candidates(every: Sequence[Series], current: float, sign: int) -> list[float]:
    """Even steps, but for the end at which everything passes."""
    scores = [0.0, 1.0, *(score for series in every for score in series.scores)]
    low, high = min(scores), max(scores)
    steps = [round(low + (high - low) * step / _STEPS, 6) for step in range(_STEPS + 1)]
    return sorted({current, *steps[::sign][1:]})


def _deciding_score(series: Series, sign: int) -> float:
    """The score of the last vote that a pass needs. Fewer votes need the same share."""
    scores, rule = sorted(series.scores, key=lambda score: -sign * score), series.rule
    if isinstance(rule, Fixed | Early):
        return scores[math.ceil(rule.needed * len(scores) / rule.limit) - 1]
    return scores[majority(len(scores)) - 1]


def _weight(row: Judged, kind: Stratum) -> float:
    if not kind.labelled:
        return 1.0
    return 0.0 if row.person is None else kind.cases / kind.labelled


def _figures(cases: Sequence[_Case], at: int, threshold: float, current: bool) -> AtThreshold:
    cells = [0.0] * 4
    for verdicts, person, weight in cases:
        passes = weight / 2 if person is None else weight * person
        first = 0 if verdicts[at] else 2
        cells[first] += passes
        cells[first + 1] += weight - passes
    table = Confusion(*cells)
    return AtThreshold(
        threshold=threshold,
        current=current,
        judged_pass_rate=sum(case.verdicts[at] for case in cases) / len(cases),
        agreement=table.agreement(),
        false_pass_rate=table.false_pass_rate(),
        false_fail_rate=table.false_fail_rate(),
    )


def _better(cases: Sequence[_Case], now: int) -> int | None:
    """The best threshold, if choosing it on some labels clearly gains on the others.

    Best is the least sum of both error rates. By agreement alone, passing everything often wins.
    """
    counted = [case for case in cases if case.weight]
    nearest_first = sorted(range(len(cases[0].verdicts)), key=lambda at: abs(at - now))

    def right(case: _Case) -> bool:
        """Where nobody has looked, a changed verdict is taken to be a loss."""
        return case.verdicts[now] if case.person is None else case.person

    sizes = [sum(case.weight for case in counted if right(case) is side) for side in (False, True)]
    if not all(sizes):
        return None

    def gain(case: _Case, at: int) -> float:
        side = right(case)
        share = case.weight / sizes[side]
        return share * ((case.verdicts[at] == side) - (case.verdicts[now] == side))

    def best(among: Sequence[_Case]) -> int:
        return max(nearest_first, key=lambda at: math.fsum(gain(case, at) for case in among))

    held_out = []
    for fold in range(_FOLDS):
        choice = best([case for index, case in enumerate(counted) if index % _FOLDS != fold])
        held_out += [gain(case, choice) for case in counted[fold::_FOLDS]]
    clear = sum(held_out) > _Z_ONE_SIDED * math.hypot(*held_out)
    return choice if clear and (choice := best(counted)) != now else None
