"""The outputs that two runs both judged, each with the two verdicts and a person's label."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from deepeval_multirun.analysis.judged import people_say
from deepeval_multirun.analysis.labels import (
    LabelFinder,
    deciding,
    of_this_output,
    series_named,
    unmatched_note,
)
from deepeval_multirun.analysis.levels import metric_key, passed
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.text import numbered, plural, some_of
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.rules import Early, Outcome
from deepeval_multirun.storage.labels import Label, Labels, plain_id

__tracebackhide__ = True

MetricPair = tuple[Series, Series]

_NOTHING_SHARED = (
    "The two runs share no output, so their judges cannot be compared. Let the new judge score the "
    "stored outputs: MultiRunEvaluator().evaluate(load_cases(results), metrics). To compare two "
    "versions of the application, use diff."
)
_NOTES = {
    "settled": "Left out: {} that a label settled, so that no judge was asked. To compare on "
    "those, let both judges score what load_cases gives.",
    "undecided": "Left out: {} on which one of the judges has no verdict.",
    "other metrics": "Left out: {} on which the two runs have no metric in common.",
    "borrowed": "On {}, a person failed the whole case, which has other metrics too. That counts "
    "as a failure here, though it may have been for another metric's sake.",
    "fewer votes": "Screening or confirming took fewer votes than usual on {}, which makes that "
    "run's judge look cheaper.",
}


@dataclass(frozen=True)
class Side:
    """What one judge made of one output, on the metrics that are compared."""

    output: Record
    series: tuple[Series, ...]

    @property
    def passed(self) -> bool:
        return all(each.outcome is Outcome.PASS for each in self.series)

    @property
    def split(self) -> bool:
        return any(each.split for each in self.series)

    @property
    def took_fewer_votes(self) -> bool:
        """Whether its votes stopped sooner than its strategy asks."""
        takes_all = self.output.settings.get("strategy") == "fixed"
        return any(s.screened or (takes_all and isinstance(s.rule, Early)) for s in self.series)


@dataclass(frozen=True)
class SharedOutput:
    before: Side
    after: Side
    person: bool | None
    """By the majority, if several people labelled it."""

    @property
    def id(self) -> str:
        return self.before.output.id

    @property
    def differs(self) -> bool:
        return self.before.passed != self.after.passed

    @property
    def after_is_right(self) -> bool | None:
        """Whether people side with the new judge. None if the output has no label."""
        return None if self.person is None else self.person is self.after.passed


class Sharing(NamedTuple):
    outputs: list[SharedOutput]
    undecided: int
    """The outputs of both runs on which one of the judges has no verdict for some metric."""
    notes: list[str]


def outputs_of_old_run(records: Sequence[Record]) -> list[Record]:
    """If a pytest run both made an output and judged it again, the first is the old judge's."""
    own = outputs_in(each for each in records if not each.judged_again)
    again = outputs_in(each for each in records if each.judged_again)
    known = set(map(_identity, own))
    return [*own, *(output for output in again if _identity(output) not in known)]


def outputs_of_new_run(records: Sequence[Record]) -> list[Record]:
    """If a run judged outputs again, its other outputs may not be the new judge's."""
    again = [each for each in records if each.judged_again]
    return outputs_in(again or records)


def outputs_in(records: Iterable[Record]) -> list[Record]:
    """One record for each distinct output of each case, with each metric's first verdict on it."""
    copies: defaultdict[Hashable, list[Record]] = defaultdict(list)
    for output in (output for record in records for output in record.voted_outputs):
        copies[_identity(output)].append(output)
    return [_joined(same) for same in copies.values()]


def _identity(output: Record) -> Hashable:
    return plain_id(output.id), output.fingerprint


def _joined(copies: Sequence[Record]) -> Record:
    """An output may come again in another run, or be judged by several assertions."""
    if len(copies) == 1:
        return copies[0]
    first = next((each for each in copies if each.test_case), copies[0])
    by_metric: dict[Hashable, Series] = {}
    for copy in copies:
        for series in copy.series:
            known = by_metric.setdefault(metric_key(copy, series), series)
            if not _is_judged(known) and _is_judged(series):
                by_metric[metric_key(copy, series)] = series
    names = numbered(series.name for series in by_metric.values())
    named = zip(by_metric.values(), names, strict=True)
    return replace(first, series=tuple(replace(series, name=name) for series, name in named))


def shared_outputs(
    before: Sequence[Record], after: Sequence[Record], labels: Labels, metric: str | None
) -> Sharing:
    """Takes what `outputs_of_old_run` and `outputs_of_new_run` give."""
    pairs = list(_same_outputs(before, after))
    if not pairs:
        raise ConfigError(_NOTHING_SHARED)
    finder = LabelFinder(labels, before)
    shared, odd = [], Counter[str]()
    for (old, new), metrics in zip(pairs, _same_metrics(pairs, metric), strict=True):
        asked = [both for both in metrics if not any(series.settled for series in both)]
        if not asked:
            odd["settled" if metrics else "other metrics"] += 1
            continue
        if not all(_is_judged(series) for both in asked for series in both):
            odd["undecided"] += 1
            continue
        was, now = Side(old, tuple(s for s, _ in asked)), Side(new, tuple(s for _, s in asked))
        # A label holds whatever has become of the criteria, under either run's name for its metric.
        # An id alone finds it only in the old run, as the new one may give that id another output.
        found = finder.labels_of(old, today=_with_new_criteria(old, asked))
        said_before, _ = deciding(found, old)
        person = people_say(was.series, said_before)
        if person is None:
            said_after, _ = deciding([*found, *of_this_output(labels, new)], new)
            person = people_say(now.series, said_after)
        shared.append(SharedOutput(was, now, person))
        odd["borrowed"] += _may_be_for_another_metric(said_before, was)
        odd["fewer votes"] += was.took_fewer_votes or now.took_fewer_votes

    notes = [note.format(plural(odd[why], "output")) for why, note in _NOTES.items() if odd[why]]
    if not shared or odd["undecided"] > len(shared):
        problem = f"Only {len(shared):,} of {plural(len(pairs), 'output')} could be compared."
        raise ConfigError(" ".join([problem, *notes]))
    of_new_run = {label for _, new in pairs for _, label in of_this_output(labels, new)}
    notes += unmatched_note([label for label in finder.unmatched() if label not in of_new_run])
    return Sharing(shared, odd["undecided"], [*_on_coverage(before, after, shared), *notes])


def _with_new_criteria(old: Record, metrics: Sequence[MetricPair]) -> Record:
    """The page that compares two judges has people label the old outputs by the new criteria."""
    setups = {before.name: after.setup for before, after in metrics}
    return replace(
        old, series=tuple(replace(s, setup=setups.get(s.name, s.setup)) for s in old.series)
    )


def _on_coverage(
    before: Sequence[Record], after: Sequence[Record], shared: Sequence[SharedOutput]
) -> Iterator[str]:
    """Notes on what the comparison speaks for, and what it does not."""
    if len(after) < len(before) and all(each.person is not None for each in shared):
        yield (
            f"Only {len(shared):,} labelled outputs of the old run's {len(before):,} are here. "
            "The figures and the verdict hold for the rest only if those were chosen at random."
        )
    if all(each.judged_again for each in before) and not any(each.judged_again for each in after):
        yield "It is the old run whose outputs were judged again. Check the order of the two."
    metrics = (zip(each.before.series, each.after.series, strict=True) for each in shared)
    if any((a.setup, a.threshold) != (b.setup, b.threshold) for both in metrics for a, b in both):
        yield "The new run has other criteria, options or thresholds, which are compared too."
    compared = {series.label for each in shared for series in each.after.series}
    known = {series.metric_id for output in before for series in output.series}
    new = {s.label for output in after for s in output.series if s.metric_id not in known}
    if uncompared := sorted(new - compared):
        yield f"Not compared, as the old run has no metric of that name: {some_of(uncompared)}."


def _is_judged(series: Series) -> bool:
    return passed(series.outcome) is not None and not series.settled


def _same_outputs(
    before: Sequence[Record], after: Sequence[Record]
) -> Iterator[tuple[Record, Record]]:
    """The fingerprint proves that an output is the same. Among equal ones, the id chooses."""
    waiting: defaultdict[str | None, dict[str, Record]] = defaultdict(dict)
    for output in after:
        if output.fingerprint:
            waiting[output.fingerprint][plain_id(output.id)] = output
    by_id = [waiting[old.fingerprint].pop(plain_id(old.id), None) for old in before]
    for old, new in zip(before, by_id, strict=True):
        if new:
            yield old, new
        elif under_other_ids := waiting[old.fingerprint]:
            yield old, under_other_ids.popitem()[1]


def _same_metrics(
    pairs: Sequence[tuple[Record, Record]], metric: str | None
) -> list[list[MetricPair]]:
    """For each output, the metrics that have one name in both runs.

    If there are none, but each run has just one metric, that metric was renamed or replaced.
    """

    def candidates(output: Record) -> dict[Hashable, Series]:
        named = series_named(output, metric) if metric else None
        chosen = [named] if named else [each for each in output.series if not each.advisory]
        return {metric_key(output, series): series for series in chosen}

    sides = [(candidates(old), candidates(new)) for old, new in pairs]
    if metric:
        is_named = [any(series_named(output, metric) for output in pair) for pair in pairs]
        if not any(is_named):
            known = sorted({series.label for old, _ in pairs for series in old.series})
            raise Given("metric", metric).refused(f"choose one of {some_of(known, 20)}")
        sides = [both if named else ({}, {}) for both, named in zip(sides, is_named, strict=True)]
    same = [[(old[key], new[key]) for key in old if key in new] for old, new in sides]
    if any(same):
        return same
    names = [sorted({s.label for both in sides for s in both[side].values()}) for side in (0, 1)]
    in_both_runs = (
        {s.metric_id for s in old.series} & {s.metric_id for s in new.series} for old, new in pairs
    )
    if any(len(of_a_run) > 1 for of_a_run in names) or any(in_both_runs):
        raise ConfigError(
            f"The two runs have no metric to compare: the old has {some_of(names[0])}, and the new "
            f"{some_of(names[1])}. Keep the metric's name, or else judge again with one metric "
            "alone, and give the old one's name as the metric to compare."
        )
    return [list(zip(old.values(), new.values(), strict=False)) for old, new in sides]


def _may_be_for_another_metric(said: Mapping[str, Label], side: Side) -> bool:
    """Whether people failed these metrics only by labels that speak of other metrics too."""
    compared = {series.name for series in side.series}
    failures = [label for name, label in said.items() if name in compared and not label.passed]
    of_others = [label for name, label in said.items() if name not in compared]
    return bool(failures) and all(label in of_others for label in failures)
