"""Finds which of people's labels are about which output and metric, and what they decide.

`storage/labels.py` reads the file, in which a *row* is a label, a note, or a blank that clears an
earlier label. Matching it with an output takes three steps:

1. Find the rows about the output, by its fingerprint and its id, which may have moved since.
2. Keep the rows that are *in force*: each person's latest, under the nearest id.
3. Let the majority of people decide each metric (`deciding_labels`).

A test sees only its own output, and calls `settling_labels`. The commands see a whole run, and can
follow a label further with a `LabelFinder`.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from deepeval_multirun.analysis.evidence import combine_verdicts, pass_or_fail
from deepeval_multirun.analysis.pairing import distance_moved
from deepeval_multirun.core.text import list_first_few, one_line, plural
from deepeval_multirun.records import Record, Series, metric_id
from deepeval_multirun.storage.entry import BaselineEntry
from deepeval_multirun.storage.labels import (
    Label,
    Labels,
    latest_rows,
    normal_case_id,
    normalize_accents,
)

_OUTPUT_CHANGED_NOTE = (
    "The label for {} has lapsed: the output under that id has changed. "
    "A case that has only moved keeps its label."
)
_NO_FINGERPRINT_NOTE = (
    "A label with no fingerprint decides nothing, since it may be about another output. "
    "Labels exported from the HTML report have one."
)
_OVERRULED_NOTE = (
    "The row for {} that has no fingerprint contradicts the one that has, and is not used. "
    "Change the label in the row with the fingerprint."
)

FoundRows = Sequence[tuple[int, Label]]
"""Rows about one output, each after its distance: how far the case has moved from the row's id."""

_RENAMED = 3
"""The distance of a case with a wholly new id. It is greater than any from `distance_moved`."""


class Decision(NamedTuple):
    """What people's labels decide about one output."""

    by_series: dict[str, Label]
    """A label on the side of the majority, by the name of each series that has a majority."""
    has_tie: bool
    """Whether a labelled series is missing from `by_series` because people are tied on it."""


class LabelFinder:
    """Finds the labels of each output of one run.

    Unlike a single test, it sees all the outputs. So it can follow a label by its fingerprint alone
    when the case has a new id, and use a row with no fingerprint when that fits just one output.
    With `by_id=False`, the rows that have no fingerprint are never found.
    """

    def __init__(self, labels: Labels, outputs: Iterable[Record], *, by_id: bool = True) -> None:
        self._labels = labels
        self._outputs = list(outputs)
        self._by_id = by_id
        self._output_counts = Counter(normal_case_id(output.id) for output in self._outputs)
        self._case_ids_by_fingerprint = defaultdict[str | None, set[str]](set)
        # Several assertions can judge the same output of a case, and each leaves a record.
        self._assertions_by_output = defaultdict[tuple[str, str | None], list[Record]](list)
        for output in self._outputs:
            case_id = normal_case_id(output.id)
            self._assertions_by_output[case_id, output.fingerprint].append(output)
            self._case_ids_by_fingerprint[output.fingerprint].add(case_id)

    def labels_of(self, output: Record, with_current_criteria: Record | None = None) -> FoundRows:
        """Returns the labels that are in force on an output.

        A person's label with no fingerprint counts only if that person has none with one.
        `with_current_criteria` is the same output, if people now label it by other criteria.
        """
        in_force = _rows_in_force(self._rows_about(output), with_current_criteria or output)
        labels = _without_blanks(in_force)
        people_with_fingerprint = {label.person for _, label in labels if label.fingerprint}
        return [
            (distance, label)
            for distance, label in labels
            if label.fingerprint or label.person not in people_with_fingerprint
        ]

    def rows_of(self, output: Record) -> FoundRows:
        """Returns the rows that are in force on an output, including the blank ones."""
        return _rows_in_force(self._rows_about(output), output)

    def unmatched(self) -> list[Label]:
        """Returns the labels that are about none of the outputs."""
        matched = {row for output in self._outputs for _, row in self._rows_about(output)}
        return [label for label in self._labels if label not in matched]

    def is_shared(self, fingerprint: str | None) -> bool:
        """Returns whether several cases gave this output, so that only an id tells them apart."""
        return len(self._case_ids_by_fingerprint.get(fingerprint, ())) > 1

    def _rows_about(self, output: Record) -> FoundRows:
        """Returns every row about an output, whether it is in force or not."""
        rows = list(self._rows_by_fingerprint(output))
        if self._by_id:
            rows += self._rows_by_id_alone(output)
        return [
            (distance, row)
            for distance, row in rows
            if not self._is_for_other_assertion(row, output)
        ]

    def _rows_by_fingerprint(self, output: Record) -> Iterator[tuple[int, Label]]:
        cases_with_this_output = self._case_ids_by_fingerprint.get(output.fingerprint, set())
        for row in self._labels.of_output(output.fingerprint):
            distance = _distance_from_row(row, output)
            if distance != 0 and normal_case_id(row.id) in cases_with_this_output:
                continue  # It is the label of another case that gave the same output.
            if distance is not None:
                yield distance, row
            elif len(cases_with_this_output) == 1:
                yield _RENAMED, row

    def _rows_by_id_alone(self, output: Record) -> Iterator[tuple[int, Label]]:
        """Yields the rows with no fingerprint whose id can mean only this output."""
        is_only_output = self._output_counts[normal_case_id(output.id)] == 1
        for row in self._labels.of_case(output.id):
            if not row.fingerprint and (
                is_only_output or normalize_accents(row.id) == normalize_accents(output.id)
            ):
                yield 0, row

    def _is_for_other_assertion(self, row: Label, output: Record) -> bool:
        """Returns whether the row fits only another assertion's criteria for the same output."""
        if _fits_criteria(row, output):
            return False
        assertions = self._assertions_by_output.get(
            (normal_case_id(output.id), output.fingerprint), []
        )
        return any(_fits_criteria(row, other) for other in assertions)


def notes_on_unmatched(labels: Sequence[Label]) -> list[str]:
    """Returns a note that these labels are about no output that was compared, if there are any."""
    if not labels:
        return []
    ids = list_first_few(list(dict.fromkeys(label.id for label in labels)))
    return [f"Not used, {plural(len(labels), 'label')} of no output that was compared: {ids}."]


def settling_labels(labels: Labels, record: Record) -> tuple[dict[str, Label], list[str]]:
    """Finds the labels that settle an output during a test, so that no judge need be asked.

    Returns the label that decides each series, by the series' name, and notes for the user. A label
    that was given under other criteria settles nothing.
    """
    found = labels_of_lone_output(labels, record)
    decided, has_tie = deciding_labels(found, record, ignore_lapsed=True)
    # A row under another id may be of another case with the same output, which one test cannot see.
    # So no such row, on one metric or by other people, outweighs a failure under the case's own id.
    under_own_id = [(distance, label) for distance, label in found if distance == 0]
    for name, label in deciding_labels(under_own_id, record, ignore_lapsed=True).by_series.items():
        if not label.passed:
            decided[name] = label
    notes = _notes_on_settling(labels, record, found, Decision(decided, has_tie))
    return decided, list(dict.fromkeys(notes))


def _notes_on_settling(
    labels: Labels, record: Record, found: FoundRows, decision: Decision
) -> Iterator[str]:
    """Yields the reasons why labels that seem to be about this output did not settle it."""
    case = repr(one_line(normal_case_id(record.id)))
    for _, label in found:
        for series in _covered_series(label, record):
            if series.name not in decision.by_series and _has_lapsed(label, series):
                yield (
                    f"The label for {case} has lapsed: the criteria of {series.name} have changed."
                )
    if decision.has_tie:
        yield f"The labels for {case} disagree on one output, so they decide nothing."
    yield from notes_on_overruled(labels, record, found, decision.by_series)
    for distance, label in found:
        if label.metric and distance == 0 and not _covered_series(label, record):
            yield f"A label for {case} names {one_line(label.metric)!r}, not judged here."
    if found:
        return
    for label in labels.of_case(record.id):
        # A label with this very fingerprint would have been found, unless a later row cleared it.
        was_cleared = bool(label.fingerprint) and label.fingerprint == record.fingerprint
        if label.passed is not None and not was_cleared and _covered_series(label, record):
            yield _OUTPUT_CHANGED_NOTE.format(case) if label.fingerprint else _NO_FINGERPRINT_NOTE


def notes_on_overruled(
    labels: Labels, record: Record, found: FoundRows, decided: Mapping[str, Label]
) -> Iterator[str]:
    """Yields a note for each unused row with no fingerprint that contradicts the deciding labels.

    Such a row was added by hand, and its author probably expects it to count.
    """
    for row in labels.of_case(record.id):
        if row.passed is None or row.fingerprint or (0, row) in found:
            continue
        names = (series.name for series in _covered_series(row, record))
        winners = [decided[name] for name in names if name in decided]
        if not winners:
            continue
        is_replaced = any(label.person == row.person and label.time > row.time for label in winners)
        if not is_replaced and all(label.passed for label in winners) != row.passed:
            yield _OVERRULED_NOTE.format(repr(one_line(row.id)))


def deciding_labels(found: FoundRows, record: Record, *, ignore_lapsed: bool = False) -> Decision:
    """Lets the majority of people decide each series of an output, from the labels in force on it.

    With `ignore_lapsed`, a label that was given under other criteria does not count.
    """
    by_series_and_person = defaultdict[str, dict[str, list[tuple[int, Label]]]](dict)
    for distance, label in found:
        for series in _covered_series(label, record):
            if ignore_lapsed and _has_lapsed(label, series):
                continue
            by_person = by_series_and_person[series.name]
            by_person.setdefault(label.person, []).append((distance, label))

    decided = {}
    has_tie = False
    for name, by_person in by_series_and_person.items():
        counted = [label for rows in by_person.values() for label in _labels_that_count(rows)]
        passes = [label for label in counted if label.passed]
        failures = [label for label in counted if not label.passed]
        if len(passes) > len(failures):
            decided[name] = passes[0]
        elif len(failures) > len(passes):
            decided[name] = failures[0]
        else:
            has_tie = True
    return Decision(decided, has_tie)


def _labels_that_count(rows: FoundRows) -> Iterable[Label]:
    """Picks, from one person's labels on one series, the one that counts as that person's verdict.

    A metric's own label comes before the whole case's, and then the nearest id. If a pass and a
    failure rank alike, both are returned, and so they cancel.
    """

    def rank(distance: int, label: Label) -> tuple[bool, int]:
        is_for_whole_case = label.metric is None
        return is_for_whole_case, distance

    best_rank = min(rank(distance, label) for distance, label in rows)
    by_verdict: dict[bool | None, Label] = {}
    for distance, label in rows:
        if rank(distance, label) == best_rank:
            by_verdict.setdefault(label.passed, label)
    return by_verdict.values()


def peoples_verdict(metrics: Sequence[Series], decided: Mapping[str, Label]) -> bool | None:
    """Returns whether people pass an output on all these metrics, or None if that is not known.

    A metric with no label in `decided` still has people's verdict if a label settled it in the run.
    """
    verdicts = []
    for series in metrics:
        if series.name in decided:
            verdicts.append(decided[series.name].passed)
        else:
            verdicts.append(pass_or_fail(series.outcome) if series.settled else None)
    return combine_verdicts(verdicts)


def labels_of_lone_output(labels: Labels, record: Record) -> FoundRows:
    """Returns the labels in force on an output, without knowing the other outputs of its run.

    They have its fingerprint, and its id or one that it has moved from. A row with no fingerprint
    is never one of them, but it does replace its author's older rows. If it fails the case, it
    leaves that author's older failure in force, since it only agrees with that.
    """
    with_fingerprint = []
    for row in labels.of_output(record.fingerprint):
        distance = _distance_from_row(row, record)
        if distance is not None:
            with_fingerprint.append((distance, row))

    # The page may know this output by the id of one of the case's runs.
    known_ids = {normalize_accents(record.id)}
    for distance, row in with_fingerprint:
        if distance == 0 and _fits_criteria(row, record):
            known_ids.add(normalize_accents(row.id))
    by_id_alone = [
        (0, row)
        for row in labels.of_case(record.id)
        if not row.fingerprint and normalize_accents(row.id) in known_ids
    ]

    in_force = set(_rows_in_force([*with_fingerprint, *by_id_alone], record))
    not_failing = [(distance, row) for distance, row in by_id_alone if row.passed is not False]
    if len(not_failing) < len(by_id_alone):
        for distance, row in _rows_in_force([*with_fingerprint, *not_failing], record):
            if row.passed is False:
                in_force.add((distance, row))
    return [found for found in _without_blanks(with_fingerprint) if found in in_force]


def _distance_from_row(row: Label, record: Record) -> int | None:
    """Returns how far the case has moved from the row's id, or None if the ids are unrelated."""
    case = replace(BaselineEntry.from_record(record), id=normal_case_id(record.id))
    return distance_moved(normal_case_id(row.id), case)


def _rows_in_force(rows: FoundRows, record: Record) -> FoundRows:
    """Keeps each person's latest rows on each metric of one output, however they spell the metric.

    A label under the record's own criteria comes before any row under other criteria. The page
    decides by the same rules, in reports/scripts/standing.js.
    """
    competing_rows = defaultdict[Hashable, list[tuple[int, Label]]](list)
    for distance, row in rows:
        series = series_named(record, row.metric) if row.metric else None
        metric = series.name if series else row.metric
        covers_a_series = bool(_covered_series(row, record))
        competing_rows[row.person, metric, covers_a_series].append((distance, row))

    in_force = set[tuple[int, Label]]()
    for group in competing_rows.values():
        fitting = [(distance, row) for distance, row in group if _fits_criteria(row, record)]
        winners = _latest(_nearest(fitting))
        if not _without_blanks(winners):
            winners = _latest(_nearest(group))
        in_force.update(winners)
    return [found for found in rows if found in in_force]


def _nearest(rows: FoundRows) -> FoundRows:
    """Drops the rows beyond the nearest id under which the output is labelled or cleared."""
    distances = []
    for distance, row in rows:
        # A blank row needs a time in order to clear a label.
        labels_or_clears = row.passed is not None or row.at is not None
        if row.fingerprint and labels_or_clears:
            distances.append(distance)
    nearest = min(distances, default=_RENAMED)
    return [(distance, row) for distance, row in rows if distance <= nearest]


def _latest(rows: FoundRows) -> FoundRows:
    """Keeps the latest of one person's rows on one output and metric, whatever their criteria."""
    without_criteria = [replace(row, setups=()) for _, row in rows]
    # All these rows are on one subject.
    latest = set(latest_rows(without_criteria, lambda row: None))
    return [(distance, row) for distance, row in rows if replace(row, setups=()) in latest]


def _without_blanks(rows: FoundRows) -> FoundRows:
    return [(distance, row) for distance, row in rows if row.passed is not None]


def _covered_series(label: Label, record: Record) -> list[Series]:
    """Returns the record's series that a label is about: all of them, unless it names metrics."""
    names = (label.metric,) if label.metric else label.judged_on
    if not names:
        return list(record.series)
    named = (series_named(record, name) for name in names)
    return [series for series in named if series]


def _has_lapsed(label: Label, series: Series) -> bool:
    """Returns whether the label is known to have been given under other criteria."""
    return bool(label.setups) and series.setup not in label.setups


def _fits_criteria(label: Label, record: Record) -> bool:
    """Returns whether the label is about some metric of the record, and has not lapsed for it."""
    return any(not _has_lapsed(label, series) for series in _covered_series(label, record))


def series_named(record: Record, name: str) -> Series | None:
    """Finds a series by its key, or by any spelling of its name that fits no other series."""
    wanted = name.strip().casefold()
    matches = [series for series in record.series if series.name.casefold() == wanted]
    if not matches and "#" not in wanted:
        matches = [series for series in record.series if metric_id(wanted) in _spellings(series)]
    if not matches:
        matches = [series for series in record.series if (series.metric or "").casefold() == wanted]
    return matches[0] if len(matches) == 1 else None


def name_in_labels(record: Record, series: Series) -> str:
    """Returns the name to write in the labels file for this series.

    That is the display name if it is unambiguous, since a key such as "GEval" fits many metrics.
    """
    display_name = series.metric or series.label
    return display_name if series_named(record, display_name) is series else series.name


def spellings_in_labels(record: Record, series: Series) -> list[str]:
    """Returns the names by which `series_named` finds the series, for the page to match rows by."""
    names = {series.name.casefold(), (series.metric or "").casefold(), *_spellings(series)}
    return sorted(name for name in names if name and series_named(record, name) is series)


def _spellings(series: Series) -> tuple[str, ...]:
    """Returns the metric's ids, such as "correctness[geval]", "correctness" and "geval"."""
    without_brackets = series.metric_id.partition("[")[0]
    return series.metric_id, without_brackets, metric_id(series.name)
