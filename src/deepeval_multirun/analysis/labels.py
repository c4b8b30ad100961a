"""Which of people's labels is about which case and metric."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from deepeval_multirun.analysis.pairing import Identity, distance
from deepeval_multirun.core.text import one_line
from deepeval_multirun.records import Record, Series, metric_id
from deepeval_multirun.storage.labels import Label, Labels, plain_id

_LAPSED = (
    "The label for {} has lapsed: the output under that id has changed. "
    "A case that has only moved keeps its label."
)
_NO_FINGERPRINT = (
    "A label with no fingerprint decides nothing, since it may be about another output. "
    "Labels exported from the HTML report have one."
)
_OVERRULED = (
    "The row for {} that has no fingerprint contradicts the one that has, and is not used. "
    "Change the label in the row with the fingerprint."
)

Found = Sequence[tuple[int, Label]]
"""Labels of one output, each with how far the case has moved since."""


def settling(labels: Labels, record: Record) -> tuple[dict[str, Label], list[str]]:
    """The label that decides each series, by the series' name, and notes for the user."""
    found = of_this_output(labels, record)
    decided, disputed = deciding(found, record, same_setup=True)
    case = repr(one_line(plain_id(record.id)))
    notes = [
        f"The label for {case} has lapsed: the criteria of {series.name} have changed."
        for _, label in found
        for series in covered(label, record)
        if series.name not in decided and _lapsed(label, series)
    ]
    if disputed:
        notes.append(f"The labels for {case} disagree on one output, so they decide nothing.")
    notes += overruled(labels, record, found, decided)
    for steps, label in found:
        if label.metric and not steps and not covered(label, record):
            notes.append(f"A label for {case} names {one_line(label.metric)!r}, not judged here.")
    for label in [] if found else labels.of_case(record.id):
        if covered(label, record):
            notes.append(_LAPSED.format(case) if label.fingerprint else _NO_FINGERPRINT)
    return decided, list(dict.fromkeys(notes))


def deciding(
    found: Found, record: Record, *, same_setup: bool = False
) -> tuple[dict[str, Label], bool]:
    """A label of the majority for each series, and whether any was left out over a tie."""
    claims = defaultdict[str, dict[str, list[tuple[tuple[bool, int], Label]]]](dict)
    for steps, label in found:
        for series in covered(label, record):
            if not (same_setup and _lapsed(label, series)):
                # A metric's own label comes before the whole case's, and then the nearest.
                rank = label.metric is None, steps
                claims[series.name].setdefault(label.person, []).append((rank, label))
    agreed = {}
    for name, people in claims.items():
        voices = [label for own in people.values() for label in _foremost(own)]
        if lead := sum(1 if label.passed else -1 for label in voices):
            agreed[name] = next(label for label in voices if label.passed == (lead > 0))
    return agreed, len(agreed) < len(claims)


def overruled(
    labels: Labels, record: Record, found: Found, said: Mapping[str, Label]
) -> Iterator[str]:
    """A note, if a row that was added by hand says the opposite of what decides."""
    for label in labels.of_case(record.id):
        if not label.fingerprint and (0, label) not in found:
            others = [
                said[each.name].passed for each in covered(label, record) if each.name in said
            ]
            if others and all(others) != label.passed:
                yield _OVERRULED.format(repr(one_line(label.id)))


def of_this_output(labels: Labels, record: Record) -> list[tuple[int, Label]]:
    """The labels given to this very output of this case."""
    if not (given := labels.of_output(record.fingerprint)):
        return []
    case = replace(Identity.of(record), id=plain_id(record.id))
    moves = ((distance(plain_id(label.id), case), label) for label in given)
    return [(steps, label) for steps, label in moves if steps is not None]


def covered(label: Label, record: Record) -> list[Series]:
    """The series that a label speaks of."""
    names = (label.metric,) if label.metric else label.judged_on
    if not names:
        return list(record.series)
    return [series for name in names if (series := series_named(record, name))]


def series_named(record: Record, name: str) -> Series | None:
    """By its key, or by any spelling of its name that fits no other."""
    wanted = name.strip().casefold()
    found = [series for series in record.series if series.name.casefold() == wanted]
    if not found and "#" not in wanted:
        found = [series for series in record.series if metric_id(wanted) in _spellings(series)]
    found = found or [each for each in record.series if (each.metric or "").casefold() == wanted]
    return found[0] if len(found) == 1 else None


def name_in_labels(record: Record, series: Series) -> str:
    """The display name where that is enough, since a key such as "GEval" fits many metrics."""
    shown = series.metric or series.label
    return shown if series_named(record, shown) is series else series.name


def _foremost(ranked: Sequence[tuple[tuple[bool, int], Label]]) -> Iterable[Label]:
    """One person's word. If they said both, the two cancel."""
    first = min(rank for rank, _ in ranked)
    return {label.passed: label for rank, label in reversed(ranked) if rank == first}.values()


def _lapsed(label: Label, series: Series) -> bool:
    return bool(label.setups) and series.setup not in label.setups


def _spellings(series: Series) -> tuple[str, ...]:
    """Such as "Correctness" for "Correctness [GEval]"."""
    return series.metric_id, series.metric_id.partition("[")[0], metric_id(series.name)
