"""Defines `compare_results`, which says whether one run of an application is better than another.

It is what the `diff` command runs. It pairs the cases (`pairing.py`), measures how each one moved
(`moves.py`), and tests the mean changes (`effects.py`). Each case counts once, however many outputs
and votes it had.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from deepeval_multirun.analysis.caveats import caveats
from deepeval_multirun.analysis.effects import (
    ChangeVerdict,
    Effect,
    SharedMetric,
    changed_ties,
    combined_verdict,
    effects_by_tag,
    effects_sharing_alpha,
    moved_cases,
    shared_metrics,
    suite_effects,
)
from deepeval_multirun.analysis.evidence import (
    MetricKey,
    cases_inside_reruns,
    cases_of,
    metric_key,
    without_confirming_outputs,
)
from deepeval_multirun.analysis.labelled_effect import (
    LabelledEffect,
    cases_with_outputs,
    labelled_effect,
)
from deepeval_multirun.analysis.moves import OVERALL, CaseMove, case_key, case_moves
from deepeval_multirun.analysis.pairing import PairedCase, pair_records
from deepeval_multirun.analysis.totals import count_cases
from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.core.text import list_first_few, plural
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.stats import paired
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage.labels import AnyLabels, as_labels
from deepeval_multirun.storage.results_file import AnyRun, read_run

__tracebackhide__ = True


@dataclass(frozen=True, kw_only=True)
class _Counted:
    """The verdict and the counts of cases, which a comparison has overall and for each metric."""

    verdict: ChangeVerdict
    cases: int
    wins: int
    losses: int
    ties: int
    unpaired: int


@dataclass(frozen=True, kw_only=True)
class MetricComparison(_Counted):
    """How one metric changed between two runs, in its pass rate and in its mean score.

    The fields mean what they do in `Comparison`, and those that start with `score_` are the
    score's. A metric that only scores has no `change`, and its wins and losses are the score's.
    """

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
    """How a run of an application compares with an earlier one. `compare_results` returns it.

        comparison = compare_results("before.jsonl", "after.jsonl")
        print(comparison.verdict, f"{comparison.change:+.1%}")
        for case in comparison.moved:
            print(case.after.id, case.before.output, case.after.output)

    The pass rate here is the share of a case's outputs that passed, averaged over the cases that
    both runs judged.

    Attributes:
        verdict: "BETTER", "WORSE" or "INCONCLUSIVE", from every metric's pass rate and score.
            INCONCLUSIVE means that the change could be chance, and not that the runs are equal.
        mixed: Whether one figure is clearly better and another clearly worse. The verdict is
            then WORSE.
        change, interval, p_value: The change in the pass rate, after minus before, with its
            confidence interval and its p-value.
        alpha: The chance of BETTER or WORSE when nothing changed.
        cases: The number of cases that were compared.
        wins, losses, ties: How many of those passed more often, less often and equally often.
        unpaired: The number of cases that were left out, since only one run judged them.
        by_metric: The same figures for each metric, and for its score.
        by_tag: The `change`, `interval` and `verdict` of each tag's pass rate.
        moved: The cases whose figures changed, starting with the one that moved most. Each has
            its records as `before` and `after`.
        changed: The cases that have another verdict or fail on a new output, although their
            pass rates are the same.
        cases_needed, size_to_find: If the verdict is INCONCLUSIVE, about how many cases would
            find a change of that size 80% of the time.
        people: The `change`, `interval` and `verdict` according to people's labels, or None if
            none were given. Every other figure is the judge's.
        notes: What else differs between the runs, such as the judge, and what was left out.

    The other attributes are there for the reports.
    """

    change: float
    interval: tuple[float, float]
    p_value: float
    by_metric: dict[str, MetricComparison]
    mixed: bool
    cases_needed: int | None
    size_to_find: float | None
    notes: list[str]
    alpha: float
    effects: list[Effect] = field(repr=False)
    """The effect on the overall pass rate, and then on each metric's figures."""
    moved: list[CaseMove] = field(repr=False)
    metrics: list[SharedMetric] = field(repr=False)
    people: LabelledEffect | None = None
    by_tag: dict[str, Effect] = field(default_factory=dict)
    runs: tuple[str, ...] = ()
    """A line for each of the two runs, which names it and counts its cases."""
    unjudged: Counter[str | None] = field(default_factory=Counter, repr=False)
    """The number of cases with no verdict in one run or both, by tag. The total is under None."""
    to_label: list[tuple[Record, Record]] = field(default_factory=list, repr=False)
    """An output from each run, for every case whose outputs changed."""
    changed: list[CaseMove] = field(default_factory=list, repr=False)

    @property
    def final_verdict(self) -> ChangeVerdict:
        """People's verdict if labels were given, and else the judge's. `diff` exits by it."""
        return self.people.verdict if self.people else self.verdict


def compare_results(
    before: AnyRun, after: AnyRun, alpha: float = 0.05, labels: AnyLabels | None = None
) -> Comparison:
    """Pairs the cases of two runs, and says whether the second run is better or worse.

    Each run is a list of results or the path of a results file. If nothing changed, the chance of
    BETTER or WORSE is at most `alpha`. With `labels` on outputs of both runs, the comparison also
    says what people would make of the change. Raises `ConfigError` if the runs share no case.
    """
    alpha = UserValue("alpha", alpha).fraction()
    old_records, old_notices = read_run(before)
    new_records, new_notices = read_run(after)
    old_cases = [without_confirming_outputs(case) for case in cases_of(old_records)]
    new_cases = [without_confirming_outputs(case) for case in cases_of(new_records)]
    # What was voted on inside a rerun test counts for its metrics, but not for the pass rate.
    old_to_pair = old_cases + cases_inside_reruns(old_records)
    new_to_pair = new_cases + cases_inside_reruns(new_records)

    pairs = pair_records(old_to_pair, new_to_pair)
    moves = list(case_moves(pairs))
    if not any(OVERALL in case.moves for case in moves):
        raise ConfigError(
            "The two runs have no case in common that both judged on the same metric. "
            f"Before: {_list_judged(old_cases)}. After: {_list_judged(new_cases)}. "
            "Cases are paired by name or by input, so evaluate the same goldens in both."
        )

    metrics = shared_metrics(pairs)
    effects = suite_effects(moves, metrics, alpha)
    overall = effects[0]
    deciding = [effect for effect in effects if not effect.advisory]
    verdict = combined_verdict(deciding)
    size_to_find = cases_needed = None
    if verdict == "INCONCLUSIVE":
        size_to_find, cases_needed = _size_and_cases_to_settle(effects, alpha)

    notes = [*_notes_on_faults(old_notices, "before"), *_notes_on_faults(new_notices, "after")]
    if reversed_scores := list_first_few([metric.label for metric in metrics if metric.turned]):
        notes.append(
            f"The scores of {reversed_scores} changed direction, so only passes are compared."
        )
    people = None
    if labels is not None:
        people, label_notes = labelled_effect(moves, effects, as_labels(labels), alpha)
        notes += label_notes
    notes += caveats(old_cases, new_cases, pairs)

    cases_in_either_run = _count_cases_in_either_run(old_to_pair, new_to_pair, pairs)
    moved = moved_cases(moves, effects)
    return Comparison(
        verdict=verdict,
        change=overall.change,
        interval=overall.interval,
        p_value=overall.p_value,
        **_case_counts(overall, cases_in_either_run[None]),
        by_metric=_compare_metrics(metrics, effects, cases_in_either_run),
        mixed={"BETTER", "WORSE"} <= {effect.verdict for effect in deciding},
        cases_needed=cases_needed,
        size_to_find=size_to_find,
        notes=notes,
        alpha=alpha,
        effects=effects,
        moved=moved,
        changed=changed_ties(pairs, moved, effects),
        metrics=metrics,
        people=people,
        by_tag=effects_by_tag(moves, alpha),
        runs=(_describe_run("Before", before, old_cases), _describe_run("After", after, new_cases)),
        unjudged=_count_unjudged([*old_cases, *new_cases]),
        to_label=[
            (case.before.voted_outputs[0], case.after.voted_outputs[0])
            for case in cases_with_outputs(moves)
            if not case.same_output
        ],
    )


def _describe_run(side: str, run: AnyRun, cases: Sequence[Record]) -> str:
    """Returns a line with the run's file, time and commit, as far as known, and its counts."""
    facts = [str(run)] if isinstance(run, str | os.PathLike) else []
    origins = [case.origin for case in cases if case.origin]
    if origins:
        earliest = min(origins, key=lambda origin: origin.time)
        date_and_minute = earliest.time[:16].replace("T", " ")
        facts.append(f"{date_and_minute} UTC")
        if earliest.commit:
            facts.append(f"commit {earliest.commit[:7]}")

    totals = count_cases(cases)
    summary = f"{totals['passed_cases']:,} of {plural(len(cases), 'case')} passed"
    if inconclusive := sum(case.outcome is Outcome.INCONCLUSIVE for case in cases):
        summary += f", {inconclusive:,} inconclusive"
    if totals["error_cases"]:
        summary += f", {totals['error_cases']:,} had no verdict"
    return f"{side}: {', '.join(facts)}; {summary}" if facts else f"{side}: {summary}"


def _notes_on_faults(notices: Sequence[Notice], side: str) -> Iterator[str]:
    """Yields notes on the failures of a run that its records do not show, such as a crash."""
    faults = [notice for notice in notices if notice.failed]
    for text in sorted({fault.text for fault in faults if not fault.test}):
        yield f"In the run {side}: {text}"
    if tests := sorted({fault.test for fault in faults if fault.test}):
        yield f"The run {side} had failures with no verdict to compare: {list_first_few(tests, 3)}."


def _list_judged(cases: Sequence[Record]) -> str:
    ids = [case.id for case in cases if case.outcome]
    count = plural(len(ids), "judged case")
    return f"{count} ({list_first_few(ids, 3)})" if ids else count


def _size_and_cases_to_settle(effects: Sequence[Effect], alpha: float) -> tuple[float, int]:
    """Returns a plausible change in the pass rate, and the number of cases that would find it."""
    overall = effects[0]
    low, high = overall.interval
    half_width = (high - low) / 2
    # No number of cases finds a change of nothing, so aim at no less than half the margin.
    size = max(abs(overall.change), half_width / 2)
    tests = max(len(effects_sharing_alpha(effects, alpha)), 1)
    return size, paired.cases_needed(size, len(overall.gains), half_width, alpha, tests)


def _count_cases_in_either_run(
    before: Sequence[Record], after: Sequence[Record], pairs: Sequence[PairedCase]
) -> Counter[MetricKey | None]:
    """Counts each metric's cases in the two runs, a pair as one. The total is under None."""
    new_key_of = {case_key(pair.before): case_key(pair.after) for pair in pairs}
    keyed = [(record, new_key_of.get(case_key(record), case_key(record))) for record in before]
    keyed += [(record, case_key(record)) for record in after]

    distinct: set[tuple[MetricKey | None, Hashable]] = set()
    for record, key in keyed:
        distinct.update((metric_key(record, series), key) for series in record.series)
        if not record.is_inside_marked_test:
            distinct.add((None, key))
    return Counter(metric for metric, _ in distinct)


def _count_unjudged(cases: Sequence[Record]) -> Counter[str | None]:
    """Counts the cases that have no verdict and were not skipped, by tag and under None in all."""
    tags_by_case = {
        case_key(case): case.tags for case in cases if not case.outcome and not case.skipped
    }
    unjudged: Counter[str | None] = Counter()
    for tags in tags_by_case.values():
        unjudged[None] += 1
        unjudged.update(tags)
    return unjudged


def _case_counts(effect: Effect, cases_in_either_run: int) -> dict[str, Any]:
    """Returns the counts of `_Counted`, as keyword arguments."""
    compared = len(effect.gains)
    return {
        "cases": compared,
        "wins": effect.wins,
        "losses": effect.losses,
        "ties": compared - effect.wins - effect.losses,
        "unpaired": cases_in_either_run - compared,
    }


def _compare_metrics(
    metrics: Sequence[SharedMetric],
    effects: Sequence[Effect],
    cases_in_either_run: Counter[MetricKey | None],
) -> dict[str, MetricComparison]:
    """Gathers the effects on each metric's pass rate and score, by the metric's name."""
    by_metric = {}
    for metric in metrics:
        metric_effects = [effect for effect in effects if effect.metric is metric]
        if not metric_effects:
            continue
        by_measure = {effect.figure.measure: effect for effect in metric_effects}
        rate = by_measure.get("pass rate")
        score = by_measure.get("score")
        by_metric[metric.name] = MetricComparison(
            verdict=combined_verdict(metric_effects),
            change=rate.change if rate else None,
            interval=rate.interval if rate else None,
            p_value=rate.p_value if rate else None,
            **_case_counts(metric_effects[0], cases_in_either_run[metric.key]),
            score_change=score.change if score else None,
            score_interval=score.interval if score else None,
            score_p_value=score.p_value if score else None,
            score_wins=score.wins if score else 0,
            score_losses=score.losses if score else 0,
        )
    return by_metric
