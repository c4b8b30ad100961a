"""The change between two runs as people would see it, from their labels on some of the cases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from deepeval_multirun.analysis.effects import Effect, decided
from deepeval_multirun.analysis.judged import people_say
from deepeval_multirun.analysis.labels import LabelFinder, deciding, unmatched_note
from deepeval_multirun.analysis.moves import OVERALL, CaseMove
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.records import Record
from deepeval_multirun.stats import paired
from deepeval_multirun.storage.labels import Labels


@dataclass(frozen=True, kw_only=True)
class People(Effect):
    """The change in the share that people would pass. `gains` are those of the labelled cases."""

    labelled: int
    """The cases that are labelled in both runs."""
    informed: bool
    """False if outputs changed, and no label says what became of any."""
    cases: int
    """All the cases that `change` is for, with labels or without."""
    predicted: int
    """Those whose output changed and that lack labels. With any, `change` is an estimate."""


def labellable(cases: Sequence[CaseMove]) -> list[CaseMove]:
    return [case for case in cases if case.before.voted_outputs and case.after.voted_outputs]


def in_peoples_eyes(
    every: Sequence[CaseMove], effects: Sequence[Effect], labels: Labels, alpha: float
) -> tuple[People, list[str]]:
    """With notes on the labels that could not be used."""
    cases = labellable(every)
    signs = {e.figure: e.sign for e in effects if e.figure[1] == "score" and not e.advisory}
    guesses, known, gains, half = [], list[float | None](), [], []
    old = LabelFinder(labels, (x for case in cases for x in case.before.voted_outputs), by_id=False)
    new = LabelFinder(labels, (x for case in cases for x in case.after.voted_outputs), by_id=False)
    for case in cases:
        before, after = _share_passed(old, case.before), _share_passed(new, case.after)
        gain = None if before is None or after is None else after - before
        if gain is not None:
            gains.append(gain)
        if not case.same_output:  # Else people's verdict is the same too, with no label.
            scores = [signs[f] * move.change for f, move in case.moves.items() if f in signs]
            guesses.append(fmean(scores or [move.change for move in case.moves.values()]))
            known.append(gain)
            if (before is None) != (after is None):
                half.append(case.after.id)
    change, p_value, interval = paired.labelled_change(guesses, known, len(cases), alpha)
    people = People(
        figure=OVERALL,
        change=change,
        interval=interval,
        p_value=p_value,
        gains=tuple(gains),
        labelled=len(gains),
        cases=len(cases),
        predicted=known.count(None),
        informed=any(each is not None for each in known) if known else bool(cases),
        verdict=decided(change, p_value <= alpha),
    )
    not_in_new = set(new.unmatched())
    unmatched = [label for label in old.unmatched() if label.fingerprint and label in not_in_new]
    return people, [*_unused(labels, half, len(every) - len(cases)), *unmatched_note(unmatched)]


def _share_passed(finder: LabelFinder, case: Record) -> float | None:
    """Of all its outputs if all are labelled. Else the first, which nobody chose, stands in."""
    said = []
    for output in case.voted_outputs:
        series = [each for each in output.series if not each.advisory]
        said.append(people_say(series, deciding(finder.labels_of(output), output)[0]))
    known = [verdict for verdict in said if verdict is not None]
    return fmean(known if known == said else known[:1]) if known else None


def _unused(labels: Labels, half: Sequence[str], unseen: int) -> Iterator[str]:
    if unseen:
        yield f"People's figure leaves out {plural(unseen, 'case')} with no judged output to label."
    if bare := [label.id for label in labels if not label.fingerprint]:
        yield (
            f"Not used, {plural(len(bare), 'label')} with no fingerprint to say which run's output "
            f"was meant: {some_of(bare)}."
        )
    if half:
        yield (
            f"Not used, {plural(len(half), 'case')} with no label in one of the runs, or with "
            f"people tied there: {some_of(half)}."
        )
