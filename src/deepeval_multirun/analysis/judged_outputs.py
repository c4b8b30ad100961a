"""Puts the judge's verdict on each distinct output beside people's, for `calibrate` to count.

It also sorts the outputs into kinds by their votes. People may choose what to label by the votes,
so calibration lets each kind's labels speak for that kind alone.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from deepeval_multirun.analysis.evidence import deciding_series, pass_or_fail
from deepeval_multirun.analysis.label_matching import (
    FoundRows,
    LabelFinder,
    deciding_labels,
    notes_on_overruled,
    peoples_verdict,
    series_named,
)
from deepeval_multirun.analysis.panel import majority_by_judge
from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.text import list_first_few, plural
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.strata import Stratum
from deepeval_multirun.storage.labels import Label, Labels, normal_case_id

__tracebackhide__ = True

StratumKey = TypeVar("StratumKey", bound=Hashable)

# The reasons why a label was not used.
_UNKNOWN_ID = "with an unknown id"
_OUTPUT_CHANGED = "of an output that has since changed"
_PEOPLE_TIED = "on which people are tied, which leaves the output unlabelled"
_NO_MATCH = "whose case has no verdict, no single output or too few labelled metrics to match"

# Each note takes the number of cases that it is about.
_NOTES = {
    "settled": "No judge decided the {} settled by a label, so the judge's figures are of the "
    "other cases. To check it on all, use a run without labels.",
    "undecided": "Left out: {} with no verdict.",
    "whole-case label": "For this metric, the label of a whole case stood in on {}. A person may "
    "have failed such a case for another metric's sake.",
    "partly labelled": "One failed metric fails a case, but a pass needs every metric. Finish "
    "labelling the {} with only some passed, or the figures will lean towards failing.",
}


class OutputKind(NamedTuple):
    """How the votes on an output fell, which is all that the choice of labels may depend on."""

    verdict: bool | None
    """Whether the judge passed the output. None if a label settled any of its metrics."""
    tenths_passing: int = 0
    """The share of passing votes on its weakest metric, in tenths."""
    split: bool = False
    """Whether the votes were split. For a settled output, whether the judge also had a say."""

    def __str__(self) -> str:
        if self.verdict is None:
            return "partly settled by a label" if self.split else "settled by a label"
        verdict = "passed" if self.verdict else "failed"
        if not self.split:
            return f"{verdict} unanimously"
        return f"{verdict}, about {self.tenths_passing * 10}% of votes to pass"


@dataclass(frozen=True, slots=True)
class JudgedOutput:
    """One distinct output, with the judge's verdict and people's if it is labelled."""

    record: Record
    series: Sequence[Series]
    """The metrics whose verdict is checked against people's."""
    kind: OutputKind
    people_passed: bool | None
    """Whether the majority of people passed it. None if it is unlabelled."""
    individual_verdicts: Sequence[bool] = ()
    """Each person's verdict, if several people labelled it."""

    @property
    def judge_passed(self) -> bool:
        return bool(self.kind.verdict)

    def people_agree_with(self, verdict: bool) -> bool | None:
        """Returns whether people gave this verdict, or None if the output is unlabelled."""
        return None if self.people_passed is None else self.people_passed == verdict

    def verdicts_by_judge(self) -> dict[str, bool]:
        """Returns the verdict that each judge of a panel would have given alone.

        A judge is left out unless its votes have a majority on every metric.
        """
        by_metric = [majority_by_judge(series) for series in self.series]
        if not by_metric:
            return {}
        judges = set(by_metric[0]).intersection(*by_metric)
        return {judge: all(majorities[judge] for majorities in by_metric) for judge in judges}


class MatchedOutputs(NamedTuple):
    """A run's outputs with their labels, and what had to be left out."""

    outputs: list[JudgedOutput]
    undecided: int
    """The number of outputs that were left out because they have no verdict."""
    unknown_ids: list[str]
    """The ids in the labels that belong to no case of the run."""
    notes: list[str]


def distinct_outputs(records: Iterable[Record]) -> list[Record]:
    """Returns each distinct output of each case once, in an order that looks random but is fixed.

    Of an output's repeats it prefers one with a verdict, and then one from outside a rerun test.
    """

    def preference(output: Record) -> tuple[bool, bool, str, str]:
        return output.outcome is None, bool(output.run), output.id, output.test or ""

    outputs = [output for record in records for output in record.voted_outputs]
    by_key: dict[str, Record] = {}
    for output in sorted(outputs, key=preference):
        by_key.setdefault(output_key(output), output)
    return [by_key[key] for key in sorted(by_key)]


def output_key(output: Record) -> str:
    """Returns a hash that is equal for the repeats of a case's output, under the same metrics."""
    case_id = normal_case_id(output.id) if output.fingerprint else output.id
    metrics = [(series.name, series.setup) for series in output.series]
    return fingerprint(repr((case_id, output.fingerprint, metrics)), 16)


def match_with_labels(
    records: Iterable[Record], labels: Labels, metric: str | None
) -> MatchedOutputs:
    """Matches each distinct output with its labels, on one `metric` or else on the whole case."""
    outputs = distinct_outputs(records)
    finder = LabelFinder(labels, outputs)
    judged: list[JudgedOutput] = []
    notes: list[str] = []
    cases_by_note = Counter[str]()
    used_case_ids: set[str] = set()
    tied_labels: set[Label] = set()

    for output, checked in _series_to_check(outputs, metric):
        verdict = pass_or_fail(checked[0].outcome if metric else output.outcome)
        if verdict is None:
            cases_by_note["undecided"] += 1
            continue
        found = finder.labels_of(output)
        decided, has_tie = deciding_labels(found, output)
        people_passed = peoples_verdict(checked, decided)
        kind = _kind_of(verdict, checked)
        individual_verdicts = _individual_verdicts(found, output, checked)
        judged.append(JudgedOutput(output, checked, kind, people_passed, individual_verdicts))

        notes += notes_on_overruled(labels, output, found, decided)
        if kind.verdict is None:
            cases_by_note["settled"] += 1
        applied = [decided[series.name] for series in checked if series.name in decided]
        if applied and people_passed is not None:
            used_case_ids.update(normal_case_id(label.id) for _, label in found)
            if metric and not applied[0].metric and len(deciding_series(output)) > 1:
                cases_by_note["whole-case label"] += 1
        elif has_tie:
            tied_labels.update(label for _, label in found)
        elif applied:
            cases_by_note["partly labelled"] += 1

    unused = _unused_label_ids(labels, outputs, finder, used_case_ids, tied_labels, metric)
    notes += _notes_on_left_out(cases_by_note, unused)
    return MatchedOutputs(
        outputs=judged,
        undecided=cases_by_note["undecided"],
        unknown_ids=list(dict.fromkeys(unused.get(_UNKNOWN_ID, ()))),
        notes=list(dict.fromkeys(notes)),
    )


def _series_to_check(
    outputs: Sequence[Record], metric: str | None
) -> list[tuple[Record, list[Series]]]:
    """Returns each output with its series for `metric`, or with all that decide its verdict."""
    if not outputs:
        raise ConfigError(
            "These results hold no judge's votes to check against labels. Give the results of "
            "multirun_assert_test or MultiRunEvaluator."
        )
    to_check = []
    for output in outputs:
        if metric is None:
            if not output.series:  # A result built by hand may have a verdict and no metrics.
                output = replace(output, series=(Series(k=0, n=0),))
            to_check.append((output, deciding_series(output)))
        elif named := series_named(output, str(metric)):
            to_check.append((output, [named]))
    if not to_check:
        names = sorted({series.label for output in outputs for series in output.series})
        raise UserValue("metric", metric).refused(f"choose one of {list_first_few(names, 20)}")
    return to_check


def _kind_of(verdict: bool, checked: Sequence[Series]) -> OutputKind:
    if any(series.settled for series in checked):
        judge_had_a_say = peoples_verdict(checked, {}) is None
        return OutputKind(None, split=judge_had_a_say)
    if not any(series.split for series in checked):
        return OutputKind(verdict, tenths_passing=10 if verdict else 0)
    weakest = min(series.k / series.n for series in checked if series.n)
    return OutputKind(verdict, tenths_passing=round(10 * weakest), split=True)


def _individual_verdicts(found: FoundRows, output: Record, checked: Sequence[Series]) -> list[bool]:
    """Returns each person's verdict on the output, or nothing unless several labelled it."""
    people = {label.person for _, label in found}
    if len(people) < 2:
        return []
    verdicts = []
    for person in people:
        own_labels = [(distance, label) for distance, label in found if label.person == person]
        verdict = peoples_verdict(checked, deciding_labels(own_labels, output).by_series)
        if verdict is not None:
            verdicts.append(verdict)
    return sorted(verdicts)


def _unused_label_ids(
    labels: Labels,
    outputs: Sequence[Record],
    finder: LabelFinder,
    used_case_ids: Container[str],
    tied_labels: Container[Label],
    metric: str | None,
) -> dict[str, list[str]]:
    """Returns the ids of the labels that were not used, by the reason."""
    case_ids = {normal_case_id(output.id) for output in outputs}
    fingerprints = {output.fingerprint for output in outputs}
    unmatched = set(finder.unmatched())
    unused: defaultdict[str, list[str]] = defaultdict(list)
    for label in labels:
        case_id = normal_case_id(label.id)
        may_be_for_another_metric = bool(metric and label.metric)
        if label in unmatched and case_id not in case_ids:
            unused[_UNKNOWN_ID].append(label.id)
        elif label.fingerprint is not None and label.fingerprint not in fingerprints:
            unused[_OUTPUT_CHANGED].append(label.id)
        elif label in tied_labels:
            unused[_PEOPLE_TIED].append(label.id)
        elif case_id not in used_case_ids and not may_be_for_another_metric:
            unused[_NO_MATCH].append(label.id)
    return unused


def _notes_on_left_out(cases_by_note: Counter[str], unused: Mapping[str, list[str]]) -> list[str]:
    notes = []
    for topic, note in _NOTES.items():
        if cases_by_note[topic]:
            notes.append(note.format(plural(cases_by_note[topic], "case")))
    for reason, ids in unused.items():
        examples = list_first_few(list(dict.fromkeys(ids)))
        notes.append(f"Not used, {plural(len(ids), 'label')} {reason}: {examples}.")
    return notes


def count_strata(
    outputs: Iterable[tuple[StratumKey, bool | None, bool | None]],
) -> dict[StratumKey, Stratum]:
    """Counts the outputs and labels in each stratum, for `stats/strata.py`.

    Each output is given as its stratum's key, the judge's verdict and people's verdict, which is
    None if it is unlabelled. The outputs of one stratum must have the same verdict from the judge.
    """
    tallies = defaultdict[tuple[StratumKey, bool | None], Counter[bool | None]](Counter)
    for key, judge_passed, people_passed in outputs:
        tallies[key, judge_passed][people_passed] += 1
    by_key = {}
    for (key, judge_passed), tally in tallies.items():
        labelled = tally[True] + tally[False]
        by_key[key] = Stratum(judge_passed, tally.total(), labelled, tally[True])
    return by_key
