"""Is one run better than another? Cases are the unit, however many votes each had."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from deepeval_multirun.analysis import effects as figures
from deepeval_multirun.analysis.caveats import caveats
from deepeval_multirun.analysis.effects import Effect, Metric, Word, verdict_of
from deepeval_multirun.analysis.levels import (
    MetricKey,
    cases_of,
    metric_key,
    unconfirmed,
    votes_in_reruns,
)
from deepeval_multirun.analysis.moves import OVERALL, CaseMove, case_moves, unit
from deepeval_multirun.analysis.pairing import PairedCase, pair_records
from deepeval_multirun.analysis.people import People, in_peoples_eyes, labellable
from deepeval_multirun.analysis.totals import counts
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.stats import paired
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage.labels import AnyLabels, as_labels
from deepeval_multirun.storage.results_file import AnyRun, read_run

__tracebackhide__ = True


@dataclass(frozen=True, kw_only=True)
class _Counted:
    verdict: Word
    cases: int
    wins: int
    losses: int
    ties: int
    unpaired: int


@dataclass(frozen=True, kw_only=True)
class MetricComparison(_Counted):
    """A metric that only scores has no `change`, and its wins and losses are the score's."""

    change: float | None
    interval: tuple[float, float] | None
    p_value: float | None
    score_change: float | None
    score_interval: tuple[float, float] | None
    score_p_value: float | None
    score_wins: int
    score_losses: int


@dataclass(frozen=True, kw_only=True)
class Comparison(_Counted):
    """`verdict` rests on every metric's pass rate and score. The figures are the pass rate's."""

    change: float
    interval: tuple[float, float]
    p_value: float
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
    """The cases whose figures changed, from the one that moved most."""
    metrics: list[Metric] = field(repr=False)
    people: People | None = None
    """None without labels. Every other figure is the judge's."""
    by_tag: dict[str, Effect] = field(default_factory=dict)
    runs: tuple[str, ...] = ()
    """A line for each, which names it and counts its cases."""
    unjudged: Counter[str | None] = field(default_factory=Counter, repr=False)
    """The cases with no verdict in one run or both: for each tag, and under None in all."""
    to_label: list[tuple[Record, Record]] = field(default_factory=list, repr=False)
    """An output from each run, for every case whose outputs changed."""

    changed: list[CaseMove] = field(default_factory=list, repr=False)
    """The cases that have another verdict or fail on a new output, with the same pass rates."""

    @property
    def final_verdict(self) -> Word:
        """People's if there are labels, and else the judge's."""
        return self.people.verdict if self.people else self.verdict


def compare_results(
    before: AnyRun, after: AnyRun, alpha: float = 0.05, labels: AnyLabels | None = None
) -> Comparison:
    """Pairs two runs by case. If nothing changed, BETTER or WORSE has a chance of `alpha`."""
    alpha = Given("alpha", alpha).fraction()
    (old, old_notices), (new, new_notices) = read_run(before), read_run(after)
    notes = [*_failures(old_notices, "before"), *_failures(new_notices, "after")]
    old_cases, new_cases = ([*map(unconfirmed, cases_of(run))] for run in (old, new))
    runs = _named("Before", before, old_cases), _named("After", after, new_cases)
    old, new = old_cases + votes_in_reruns(old), new_cases + votes_in_reruns(new)
    pairs = pair_records(old, new)
    moves = list(case_moves(pairs))
    if not any(OVERALL in case.moves for case in moves):
        raise ConfigError(
            "The two runs have no case in common that both judged on the same metric. "
            f"Before: {_listed(old_cases)}. After: {_listed(new_cases)}. "
            "Cases are paired by name or by input, so evaluate the same goldens in both."
        )
    metrics = list(figures.shared_metrics(pairs))
    effects = figures.effects_of(moves, metrics, alpha)
    overall, deciding = effects[0], [effect for effect in effects if not effect.advisory]
    verdict = verdict_of(deciding)
    size, needed = _to_settle(effects, alpha) if verdict == "INCONCLUSIVE" else (None, None)
    seen = _cases_seen(old, new, pairs)
    if turned := some_of([metric.label for metric in metrics if metric.turned]):
        notes.append(f"The scores of {turned} changed direction, so only passes are compared.")
    people = None
    if labels is not None:
        people, unused = in_peoples_eyes(moves, effects, as_labels(labels), alpha)
        notes += unused
    moved = figures.beyond_noise(moves, effects)
    lost = {unit(r): r.tags for r in (*old_cases, *new_cases) if not (r.outcome or r.skipped)}
    return Comparison(
        verdict=verdict,
        change=overall.change,
        interval=overall.interval,
        p_value=overall.p_value,
        **_counts(overall, seen[None]),
        by_metric={
            metric.name: _of_metric(own, seen[metric.key])
            for metric in metrics
            if (own := [each for each in effects if each.metric is metric])
        },
        mixed={"BETTER", "WORSE"} <= {effect.verdict for effect in deciding},
        cases_needed=needed,
        size_to_find=size,
        notes=[*notes, *caveats(old_cases, new_cases, pairs)],
        alpha=alpha,
        effects=effects,
        moved=moved,
        changed=figures.changed_in_place(pairs, moved, effects),
        metrics=metrics,
        people=people,
        by_tag=figures.effects_by_tag(moves, alpha),
        runs=runs,
        unjudged=Counter(tag for tags in lost.values() for tag in (None, *tags)),
        to_label=[
            (case.before.voted_outputs[0], case.after.voted_outputs[0])
            for case in labellable(moves)
            if not case.same_output
        ],
    )


def _named(side: str, run: AnyRun, cases: Sequence[Record]) -> str:
    facts = [str(run)] if isinstance(run, str | os.PathLike) else []
    if origin := min((r.origin for r in cases if r.origin), key=lambda o: o.time, default=None):
        facts += [origin.time[:16].replace("T", " ") + " UTC"]
        facts += [f"commit {origin.commit[:7]}"] if origin.commit else []
    totals = counts(cases)
    passed = f"{totals['passed_cases']:,} of {plural(len(cases), 'case')} passed"
    if inconclusive := sum(record.outcome is Outcome.INCONCLUSIVE for record in cases):
        passed += f", {inconclusive:,} inconclusive"
    if totals["error_cases"]:
        passed += f", {totals['error_cases']:,} had no verdict"
    return f"{side}: {', '.join(facts)}; {passed}" if facts else f"{side}: {passed}"


def _failures(notices: Sequence[Notice], side: str) -> Iterator[str]:
    """How a run failed in ways that its records do not show."""
    yield from sorted({f"In the run {side}: {n.text}" for n in notices if n.failed and not n.test})
    if tests := sorted({each.test for each in notices if each.failed and each.test}):
        yield f"The run {side} had failures with no verdict to compare: {some_of(tests, 3)}."


def _listed(cases: Sequence[Record]) -> str:
    judged = [record.id for record in cases if record.outcome]
    return f"{plural(len(judged), 'judged case')}" + (f" ({some_of(judged, 3)})" if judged else "")


def _to_settle(effects: Sequence[Effect], alpha: float) -> tuple[float, int]:
    overall, tests = effects[0], max(len(figures.family(effects, alpha)), 1)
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


def _counts(effect: Effect, seen: int) -> dict[str, Any]:
    cases, wins, losses = len(effect.gains), effect.wins, effect.losses
    ties, unpaired = cases - wins - losses, seen - cases
    return {"cases": cases, "wins": wins, "losses": losses, "ties": ties, "unpaired": unpaired}


def _of_metric(own: Sequence[Effect], seen: int) -> MetricComparison:
    found = {each.figure[1]: each for each in own}
    rate, score = found.get("pass rate"), found.get("score")
    return MetricComparison(
        verdict=verdict_of(own),
        change=rate.change if rate else None,
        interval=rate.interval if rate else None,
        p_value=rate.p_value if rate else None,
        **_counts(own[0], seen),
        score_change=score.change if score else None,
        score_interval=score.interval if score else None,
        score_p_value=score.p_value if score else None,
        score_wins=score.wins if score else 0,
        score_losses=score.losses if score else 0,
    )
