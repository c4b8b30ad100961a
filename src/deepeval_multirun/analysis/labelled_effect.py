"""Estimates the change between two runs as people would see it, for `diff --labels`.

People label both outputs of some of the cases. For the other cases whose output changed, what
people would say is predicted from how the judge's scores moved, in `stats/paired.py`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from deepeval_multirun.analysis.effects import Effect, change_verdict
from deepeval_multirun.analysis.evidence import deciding_series
from deepeval_multirun.analysis.label_matching import (
    LabelFinder,
    deciding_labels,
    notes_on_unmatched,
    peoples_verdict,
)
from deepeval_multirun.analysis.moves import OVERALL, CaseMove, Figure
from deepeval_multirun.core.text import list_first_few, plural
from deepeval_multirun.records import Record
from deepeval_multirun.stats import paired
from deepeval_multirun.storage.labels import Label, Labels


@dataclass(frozen=True, kw_only=True)
class LabelledEffect(Effect):
    """The change in the share of outputs that people would pass.

    `change` and `interval` are for all the cases. `gains`, `wins` and `losses` are for the
    labelled cases alone.
    """

    labelled: int
    """The number of cases that are labelled in both runs."""
    informed: bool
    """False if the labels show nothing, as when no changed case is labelled in both runs."""
    cases: int
    """The number of cases that `change` is for, with labels or without."""
    predicted: int
    """The number of changed cases that lack labels. If there are any, `change` is an estimate."""


def cases_with_outputs(cases: Sequence[CaseMove]) -> list[CaseMove]:
    """Returns the cases that people could label, since both runs recorded a judged output."""
    return [case for case in cases if case.before.voted_outputs and case.after.voted_outputs]


def labelled_effect(
    all_cases: Sequence[CaseMove], effects: Sequence[Effect], labels: Labels, alpha: float
) -> tuple[LabelledEffect, list[str]]:
    """Returns the change according to the labels, and notes on what could not be used."""
    cases = cases_with_outputs(all_cases)
    old_finder = _label_finder(labels, (case.before for case in cases))
    new_finder = _label_finder(labels, (case.after for case in cases))
    score_signs = {
        effect.figure: effect.sign
        for effect in effects
        if effect.figure.is_score and not effect.advisory
    }

    labelled_gains: list[float] = []
    half_labelled_ids: list[str] = []
    # These two have an item for each case whose output changed.
    judges_gains: list[float] = []
    peoples_gains: list[float | None] = []
    for case in cases:
        before = _peoples_pass_rate(old_finder, case.before)
        after = _peoples_pass_rate(new_finder, case.after)
        gain = None
        if before is not None and after is not None:
            gain = after - before
            labelled_gains.append(gain)
        if case.same_output:  # People's verdict is the same too, so it is a tie without a label.
            continue
        judges_gains.append(_judges_gain(case, score_signs))
        peoples_gains.append(gain)
        if (before is None) != (after is None):
            half_labelled_ids.append(case.after.id)

    change, p_value, interval = paired.estimate_labelled_change(
        judges_gains, peoples_gains, len(cases), alpha
    )
    unlabelled = peoples_gains.count(None)
    some_output_changed = bool(peoples_gains)
    effect = LabelledEffect(
        figure=OVERALL,
        change=change,
        interval=interval,
        p_value=p_value,
        gains=tuple(labelled_gains),
        labelled=len(labelled_gains),
        cases=len(cases),
        predicted=unlabelled,
        informed=unlabelled < len(peoples_gains) if some_output_changed else bool(cases),
        verdict=change_verdict(change, is_significant=p_value <= alpha),
    )
    notes = list(_notes_on_unused(labels, half_labelled_ids, len(all_cases) - len(cases)))
    notes += notes_on_unmatched(_unmatched_in_both(old_finder, new_finder))
    return effect, notes


def _label_finder(labels: Labels, cases: Iterable[Record]) -> LabelFinder:
    """Returns a finder for one run. An id alone cannot say which run's output a label is about."""
    outputs = (output for case in cases for output in case.voted_outputs)
    return LabelFinder(labels, outputs, by_id=False)


def _judges_gain(case: CaseMove, score_signs: Mapping[Figure, int]) -> float:
    """Returns the case's mean gain in score, or in all its figures if no score counts."""
    score_gains = [
        score_signs[figure] * move.change
        for figure, move in case.moves.items()
        if figure in score_signs
    ]
    if score_gains:
        return fmean(score_gains)
    if not case.moves:  # The judge gave no verdict in one of the runs, so it saw no change.
        return 0.0
    return fmean([move.change for move in case.moves.values()])


def _peoples_pass_rate(finder: LabelFinder, case: Record) -> float | None:
    """Returns the share of the case's outputs that people passed, or None if none is labelled.

    If only some are labelled, people may have picked them for how they look. The first labelled
    output then stands for the case.
    """
    verdicts = []
    for output in case.voted_outputs:
        decision = deciding_labels(finder.labels_of(output), output)
        verdicts.append(peoples_verdict(deciding_series(output), decision.by_series))
    known = [verdict for verdict in verdicts if verdict is not None]
    if not known:
        return None
    return fmean(known) if len(known) == len(verdicts) else float(known[0])


def _unmatched_in_both(old_finder: LabelFinder, new_finder: LabelFinder) -> list[Label]:
    """Returns the labels whose fingerprint is of no output in either run."""
    not_in_new_run = set(new_finder.unmatched())
    return [
        label for label in old_finder.unmatched() if label.fingerprint and label in not_in_new_run
    ]


def _notes_on_unused(
    labels: Labels, half_labelled_ids: Sequence[str], cases_without_outputs: int
) -> Iterator[str]:
    if cases_without_outputs:
        yield (
            f"People's figure leaves out {plural(cases_without_outputs, 'case')} with no judged "
            "output to label."
        )
    without_fingerprint = [label.id for label in labels if not label.fingerprint]
    if without_fingerprint:
        yield (
            f"Not used, {plural(len(without_fingerprint), 'label')} with no fingerprint to say "
            f"which run's output was meant: {list_first_few(without_fingerprint)}."
        )
    if half_labelled_ids:
        yield (
            f"Not used, {plural(len(half_labelled_ids), 'case')} with no label in one of the runs, "
            f"or with people tied there: {list_first_few(half_labelled_ids)}."
        )
