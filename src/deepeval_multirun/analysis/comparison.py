"""Is one run better than another? Cases are the unit, however many votes each had."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from deepeval_multirun.analysis.caveats import caveats
from deepeval_multirun.analysis.effects import (
    Effect,
    Figure,
    Metric,
    Word,
    effects_of,
    family,
    shared_metrics,
    verdict_of,
)
from deepeval_multirun.analysis.levels import MetricKey, cases_of, metric_key, votes_in_reruns
from deepeval_multirun.analysis.moves import CaseMove, case_moves, unit
from deepeval_multirun.analysis.pairing import PairedCase, pair_records
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record
from deepeval_multirun.results import Result, to_records
from deepeval_multirun.stats import paired
from deepeval_multirun.storage.files import PathLike
from deepeval_multirun.storage.results_file import read_results

__tracebackhide__ = True


@dataclass(frozen=True, kw_only=True)
class MetricComparison:
    """A metric that only scores has no `change`, and its wins and losses are the score's."""

    verdict: Word
    change: float | None
    interval: tuple[float, float] | None
    p_value: float | None
    cases: int
    wins: int
    losses: int
    ties: int
    unpaired: int
    score_change: float | None
    score_interval: tuple[float, float] | None
    score_p_value: float | None
    score_wins: int
    score_losses: int


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """`verdict` rests on every metric's pass rate and score. The figures are the pass rate's."""

    verdict: Word
    change: float
    interval: tuple[float, float]
    p_value: float
    cases: int
    wins: int
    losses: int
    ties: int
    unpaired: int
    by_metric: dict[str, MetricComparison]
    mixed: bool
    """Something is clearly better and something clearly worse. The verdict is then WORSE."""
    cases_needed: int | None
    """If inconclusive: about how many cases would find a change of `size_to_find`."""
    size_to_find: float | None
    notes: list[str]
    alpha: float
    effects: list[Effect] = field(repr=False)
    """The pass rate of whole cases, and then each metric's figures."""
    moved: list[CaseMove] = field(repr=False)
    """The cases that changed, from the one that moved most."""
    metrics: list[Metric] = field(repr=False)


def compare_results(
    before: Iterable[Result] | PathLike, after: Iterable[Result] | PathLike, alpha: float = 0.05
) -> Comparison:
    """Pairs two runs by case. If nothing changed, BETTER or WORSE has a chance of `alpha`."""
    alpha = Given("alpha", alpha).fraction()
    (old, old_alerts), (new, new_alerts) = _run(before, "before"), _run(after, "after")
    old_cases, new_cases = cases_of(old), cases_of(new)
    old, new = old_cases + votes_in_reruns(old), new_cases + votes_in_reruns(new)
    pairs = pair_records(old, new)
    moves = case_moves(pairs)
    if not any(move.overall for move in moves):
        raise ConfigError(
            "The two runs have no case in common that both judged on the same metric. "
            f"Before: {_listed(old_cases)}. After: {_listed(new_cases)}. "
            "Cases are paired by name or by input, so evaluate the same goldens in both."
        )
    metrics = shared_metrics(pairs)
    effects = effects_of(moves, metrics, alpha)
    overall, deciding = effects[0], [effect for effect in effects if not effect.advisory]
    verdict = verdict_of(deciding)
    size, needed = _to_settle(effects, alpha) if verdict == "INCONCLUSIVE" else (None, None)
    seen = _cases_seen(old, new, pairs)
    return Comparison(
        verdict=verdict,
        change=overall.change,
        interval=overall.interval,
        p_value=overall.p_value,
        cases=len(overall.gains),
        wins=overall.wins,
        losses=overall.losses,
        ties=overall.gains.count(0),
        unpaired=seen[None] - len(overall.gains),
        by_metric={
            metric.name: _of_metric(own, seen[metric.key])
            for metric in metrics
            if (own := {each.figure: each for each in effects if each.metric is metric})
        },
        mixed={"BETTER", "WORSE"} <= {effect.verdict for effect in deciding},
        cases_needed=needed,
        size_to_find=size,
        notes=[*old_alerts, *new_alerts, *caveats(old_cases, new_cases, pairs, metrics)],
        alpha=alpha,
        effects=effects,
        moved=sorted((m for m in moves if any(m.size)), key=lambda m: m.size, reverse=True),
        metrics=metrics,
    )


def _run(given: Iterable[Result] | PathLike, side: str) -> tuple[list[Record], list[str]]:
    """Its records, and a note if it failed in a way that they do not show."""
    if not isinstance(given, str | os.PathLike):
        return to_records(given), []
    records, notices = read_results(Path(given))
    failed = [notice for notice in notices if notice.failed]
    notes = sorted({f"In the run {side}: {each.text}" for each in failed if not each.test})
    if tests := sorted({each.test for each in failed if each.test}):
        notes += [f"The run {side} had failures with no verdict to compare: {some_of(tests, 3)}."]
    return records, notes


def _listed(cases: Sequence[Record]) -> str:
    judged = [record.id for record in cases if record.outcome]
    return f"{plural(len(judged), 'judged case')}" + (f" ({some_of(judged, 3)})" if judged else "")


def _to_settle(effects: Sequence[Effect], alpha: float) -> tuple[float, int]:
    overall, tests = effects[0], max(len(family(effects, alpha)), 1)
    half_width = (overall.interval[1] - overall.interval[0]) / 2
    # No number of cases finds a change of nothing, so aim at no less than half the margin.
    size = max(abs(overall.change), half_width / 2)
    return size, paired.cases_to_find(size, len(overall.gains), half_width, alpha, tests)


def _cases_seen(
    old: Sequence[Record], new: Sequence[Record], pairs: Sequence[PairedCase]
) -> Counter[MetricKey | None]:
    """In both runs together, with a pair as one: for each metric, and under None in all."""
    became = {unit(pair.before): unit(pair.after) for pair in pairs}
    cases = [*((r, became.get(unit(r), unit(r))) for r in old), *((r, unit(r)) for r in new)]
    seen = {(metric_key(r, series), case) for r, case in cases for series in r.series}
    whole = {(None, case) for record, case in cases if not record.run}
    return Counter(key for key, _ in (*seen, *whole))


def _of_metric(figures: dict[Figure, Effect], seen: int) -> MetricComparison:
    rate, score = figures.get("pass rate"), figures.get("score")
    counted = rate or figures["score"]
    return MetricComparison(
        verdict=verdict_of(figures.values()),
        change=rate.change if rate else None,
        interval=rate.interval if rate else None,
        p_value=rate.p_value if rate else None,
        cases=len(counted.gains),
        wins=counted.wins,
        losses=counted.losses,
        ties=counted.gains.count(0),
        unpaired=seen - len(counted.gains),
        score_change=score.change if score else None,
        score_interval=score.interval if score else None,
        score_p_value=score.p_value if score else None,
        score_wins=score.wins if score else 0,
        score_losses=score.losses if score else 0,
    )
