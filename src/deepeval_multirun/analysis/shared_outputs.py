"""Finds the outputs that two runs both judged, each with the two verdicts and people's label.

This is the first step of `compare_judges`. Outputs are matched by their fingerprint, so the two
judges are always compared on the very same text.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from deepeval_multirun.analysis.evidence import MetricKey, deciding_series, metric_key, pass_or_fail
from deepeval_multirun.analysis.label_matching import (
    LabelFinder,
    deciding_labels,
    labels_of_lone_output,
    notes_on_unmatched,
    peoples_verdict,
    series_named,
)
from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.core.text import list_first_few, numbered_if_repeated, plural
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.rules import Early, Outcome
from deepeval_multirun.storage.labels import Label, Labels, normal_case_id

__tracebackhide__ = True

OutputPair = tuple[Record, Record]
"""One output's records, in the old run and in the new."""
MetricPair = tuple[Series, Series]
"""One metric's votes on an output, in the old run and in the new."""

_NO_SHARED_OUTPUT = (
    "The two runs share no output, so their judges cannot be compared. Let the new judge score the "
    "stored outputs: MultiRunEvaluator().evaluate(load_cases(results), metrics). To compare two "
    "versions of the application, use diff."
)
# Each note takes the number of outputs that it is about.
_NOTES = {
    "settled": "Left out: {} that a label settled, so that no judge was asked. To compare on "
    "those, let both judges score what load_cases gives.",
    "undecided": "Left out: {} on which one of the judges has no verdict.",
    "no shared metric": "Left out: {} on which the two runs have no metric in common.",
    "whole-case label": "On {}, a person failed the whole case, which has other metrics too. That "
    "counts as a failure here, though it may have been for another metric's sake.",
    "fewer votes": "Screening or confirming took fewer votes than usual on {}, which makes that "
    "run's judge look cheaper.",
}


@dataclass(frozen=True)
class JudgeVotes:
    """One judge's votes on one output, for the metrics that are compared."""

    output: Record
    series: tuple[Series, ...]

    @property
    def passed(self) -> bool:
        return all(series.outcome is Outcome.PASS for series in self.series)

    @property
    def split(self) -> bool:
        return any(series.split for series in self.series)

    @property
    def took_fewer_votes(self) -> bool:
        """Whether screening or confirming stopped its votes sooner than its strategy asks."""
        if any(series.screened for series in self.series):
            return True
        asks_for_all = self.output.settings.get("strategy") == "fixed"
        return asks_for_all and any(isinstance(series.rule, Early) for series in self.series)


@dataclass(frozen=True)
class SharedOutput:
    """An output that both judges scored, with each one's votes and people's verdict."""

    before: JudgeVotes
    after: JudgeVotes
    people_passed: bool | None
    """Whether the majority of people passed it. None if it is unlabelled."""

    @property
    def id(self) -> str:
        return self.before.output.id

    @property
    def differs(self) -> bool:
        """Whether the two judges gave different verdicts."""
        return self.before.passed != self.after.passed

    @property
    def after_is_right(self) -> bool | None:
        """Whether people side with the new judge. None if the output is unlabelled."""
        return None if self.people_passed is None else self.people_passed is self.after.passed


class Overlap(NamedTuple):
    """The outputs on which two judges can be compared, and what had to be left out."""

    outputs: list[SharedOutput]
    undecided: int
    """The number that were left out because one of the judges has no verdict on some metric."""
    notes: list[str]


def outputs_of_old_run(records: Sequence[Record]) -> list[Record]:
    """Returns the outputs with the old judge's votes.

    If one pytest run both made an output and judged it again, the first votes are the old judge's.
    """
    first_judged = merged_outputs(record for record in records if not record.judged_again)
    judged_again = merged_outputs(record for record in records if record.judged_again)
    known = {_case_and_fingerprint(output) for output in first_judged}
    others = [output for output in judged_again if _case_and_fingerprint(output) not in known]
    return first_judged + others


def outputs_of_new_run(records: Sequence[Record]) -> list[Record]:
    """Returns the outputs with the new judge's votes.

    If the run judged stored outputs again, only those count: its others may have had another judge.
    """
    judged_again = [record for record in records if record.judged_again]
    return merged_outputs(judged_again or records)


def merged_outputs(records: Iterable[Record]) -> list[Record]:
    """Returns one record for each distinct output of each case, with all the metrics on it.

    An output has several records if it came again in another run of its test, or if several
    assertions judged it.
    """
    copies_by_output: defaultdict[Hashable, list[Record]] = defaultdict(list)
    for record in records:
        for output in record.voted_outputs:
            copies_by_output[_case_and_fingerprint(output)].append(output)
    return [_merge_copies(copies) for copies in copies_by_output.values()]


def _case_and_fingerprint(output: Record) -> Hashable:
    return normal_case_id(output.id), output.fingerprint


def _merge_copies(copies: Sequence[Record]) -> Record:
    """Merges the records of one output, and keeps each metric's first verdict from a judge."""
    if len(copies) == 1:
        return copies[0]
    by_metric: dict[MetricKey, Series] = {}
    for copy in copies:
        for series in copy.series:
            key = metric_key(copy, series)
            kept = by_metric.setdefault(key, series)
            if not _has_judges_verdict(kept) and _has_judges_verdict(series):
                by_metric[key] = series
    distinct_names = numbered_if_repeated(series.name for series in by_metric.values())
    merged = tuple(
        replace(series, name=name)
        for series, name in zip(by_metric.values(), distinct_names, strict=True)
    )
    with_stored_case = next((copy for copy in copies if copy.test_case), copies[0])
    return replace(with_stored_case, series=merged)


def _has_judges_verdict(series: Series) -> bool:
    return pass_or_fail(series.outcome) is not None and not series.settled


def find_overlap(
    before: Sequence[Record], after: Sequence[Record], labels: Labels, metric: str | None
) -> Overlap:
    """Matches the outputs from `outputs_of_old_run` and `outputs_of_new_run`, and their labels.

    Raises `ConfigError` if none can be compared, or if more lack a verdict than have one.
    """
    pairs = list(_pair_outputs(before, after))
    if not pairs:
        raise ConfigError(_NO_SHARED_OUTPUT)
    finder = LabelFinder(labels, before)
    shared = []
    outputs_by_note = Counter[str]()
    for (old, new), metrics in zip(pairs, _pair_metrics(pairs, metric), strict=True):
        voted = [both for both in metrics if not any(series.settled for series in both)]
        if not voted:
            outputs_by_note["settled" if metrics else "no shared metric"] += 1
            continue
        if not all(_has_judges_verdict(series) for both in voted for series in both):
            outputs_by_note["undecided"] += 1
            continue
        old_votes = JudgeVotes(old, tuple(series for series, _ in voted))
        new_votes = JudgeVotes(new, tuple(series for _, series in voted))

        # A label holds whatever has become of the criteria, under either run's name for its metric.
        # An id alone finds it only in the old run, as the new one may give that id another output.
        found = finder.labels_of(old, with_current_criteria=_with_new_criteria(old, voted))
        by_old_names = deciding_labels(found, old).by_series
        people_passed = peoples_verdict(old_votes.series, by_old_names)
        if people_passed is None:
            by_new_names = deciding_labels(
                [*found, *labels_of_lone_output(labels, new)], new
            ).by_series
            people_passed = peoples_verdict(new_votes.series, by_new_names)
        shared.append(SharedOutput(old_votes, new_votes, people_passed))

        if _may_have_failed_for_another_metric(by_old_names, old_votes):
            outputs_by_note["whole-case label"] += 1
        if old_votes.took_fewer_votes or new_votes.took_fewer_votes:
            outputs_by_note["fewer votes"] += 1

    notes = [
        note.format(plural(outputs_by_note[topic], "output"))
        for topic, note in _NOTES.items()
        if outputs_by_note[topic]
    ]
    undecided = outputs_by_note["undecided"]
    if not shared or undecided > len(shared):
        problem = f"Only {len(shared):,} of {plural(len(pairs), 'output')} could be compared."
        raise ConfigError(" ".join([problem, *notes]))
    in_new_run = {label for _, new in pairs for _, label in labels_of_lone_output(labels, new)}
    notes += notes_on_unmatched([label for label in finder.unmatched() if label not in in_new_run])
    return Overlap(shared, undecided, [*_notes_on_coverage(before, after, shared), *notes])


def _pair_outputs(before: Sequence[Record], after: Sequence[Record]) -> Iterator[OutputPair]:
    """Pairs the outputs that have the same fingerprint. Among several such, the same id wins."""
    unpaired: defaultdict[str | None, dict[str, Record]] = defaultdict(dict)
    for output in after:
        if output.fingerprint:
            unpaired[output.fingerprint][normal_case_id(output.id)] = output
    with_same_id = [unpaired[old.fingerprint].pop(normal_case_id(old.id), None) for old in before]
    for old, new in zip(before, with_same_id, strict=True):
        if new:
            yield old, new
        elif unpaired[old.fingerprint]:
            _, with_other_id = unpaired[old.fingerprint].popitem()
            yield old, with_other_id


def _pair_metrics(pairs: Sequence[OutputPair], metric: str | None) -> list[list[MetricPair]]:
    """Returns, for each output, the metrics that have the same name in both runs.

    If there are none, but each run has just one metric, that metric was renamed or replaced, and
    the two are paired. Raises `ConfigError` if it is not clear what to compare.
    """
    if metric and not any(series_named(output, metric) for pair in pairs for output in pair):
        known = sorted({series.label for old, _ in pairs for series in old.series})
        raise UserValue("metric", metric).refused(f"choose one of {list_first_few(known, 20)}")

    candidates = [_candidate_metrics(old, new, metric) for old, new in pairs]
    same_name = [[(old[key], new[key]) for key in old if key in new] for old, new in candidates]
    if any(same_name):
        return same_name

    old_names = sorted({series.label for old, _ in candidates for series in old.values()})
    new_names = sorted({series.label for _, new in candidates for series in new.values()})
    share_another_metric = any(_metric_ids(old) & _metric_ids(new) for old, new in pairs)
    if len(old_names) > 1 or len(new_names) > 1 or share_another_metric:
        raise ConfigError(
            f"The two runs have no metric to compare: the old has {list_first_few(old_names)}, "
            f"and the new {list_first_few(new_names)}. Keep the metric's name, or else judge again "
            "with one metric alone, and give the old one's name as the metric to compare."
        )
    return [list(zip(old.values(), new.values(), strict=False)) for old, new in candidates]


def _candidate_metrics(
    old: Record, new: Record, metric: str | None
) -> tuple[dict[MetricKey, Series], dict[MetricKey, Series]]:
    """Returns the series of one output that may be compared, in the old run and in the new.

    A run in which the output has `metric` offers just that one. Otherwise it offers all that
    decide, since the metric may have another name there. If neither run has it, neither offers any.
    """
    old_named = series_named(old, metric) if metric else None
    new_named = series_named(new, metric) if metric else None
    if metric and not old_named and not new_named:
        return {}, {}
    old_series = [old_named] if old_named else deciding_series(old)
    new_series = [new_named] if new_named else deciding_series(new)
    return (
        {metric_key(old, series): series for series in old_series},
        {metric_key(new, series): series for series in new_series},
    )


def _metric_ids(output: Record) -> set[str]:
    return {series.metric_id for series in output.series}


def _with_new_criteria(old: Record, metrics: Sequence[MetricPair]) -> Record:
    """Returns the old output with the new run's criteria, by which the page has people label it."""
    new_setups = {before.name: after.setup for before, after in metrics}
    updated = tuple(
        replace(series, setup=new_setups.get(series.name, series.setup)) for series in old.series
    )
    return replace(old, series=updated)


def _may_have_failed_for_another_metric(decided: Mapping[str, Label], votes: JudgeVotes) -> bool:
    """Returns whether people failed the compared metrics only by labels that cover others too."""
    compared = {series.name for series in votes.series}
    failures = [label for name, label in decided.items() if name in compared and not label.passed]
    on_other_metrics = [label for name, label in decided.items() if name not in compared]
    return bool(failures) and all(label in on_other_metrics for label in failures)


def _notes_on_coverage(
    before: Sequence[Record], after: Sequence[Record], shared: Sequence[SharedOutput]
) -> Iterator[str]:
    """Yields notes on what the comparison covers, and what it does not."""
    if len(after) < len(before) and all(output.people_passed is not None for output in shared):
        yield (
            f"Only {len(shared):,} labelled outputs of the old run's {len(before):,} are here. "
            "The figures and the verdict hold for the rest only if those were chosen at random."
        )
    old_run_judged_again = all(output.judged_again for output in before)
    if old_run_judged_again and not any(output.judged_again for output in after):
        yield "It is the old run whose outputs were judged again. Check the order of the two."
    if any(
        old.setup != new.setup or old.threshold != new.threshold
        for output in shared
        for old, new in zip(output.before.series, output.after.series, strict=True)
    ):
        yield "The new run has other criteria, options or thresholds, which are compared too."

    old_metric_ids = {series.metric_id for output in before for series in output.series}
    only_in_new_run = {
        series.label
        for output in after
        for series in output.series
        if series.metric_id not in old_metric_ids
    }
    compared = {series.label for output in shared for series in output.after.series}
    if not_compared := sorted(only_in_new_run - compared):
        names = list_first_few(not_compared)
        yield f"Not compared, as the old run has no metric of that name: {names}."
