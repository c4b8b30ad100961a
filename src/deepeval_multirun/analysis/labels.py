"""Which of people's labels is about which case and metric."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from deepeval_multirun.analysis.pairing import Identity, distance
from deepeval_multirun.core.text import one_line, plural, some_of
from deepeval_multirun.records import Record, Series, metric_id
from deepeval_multirun.storage.labels import Label, Labels, composed, latest_rows, plain_id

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

_RENAMED = 3
"""Further than any move that `distance` knows."""


class LabelFinder:
    """Finds the labels of each output of one run.

    Unlike a single test, it sees all the outputs. So it can follow a label by its fingerprint alone
    when the case has a new id, and use a row with no fingerprint when that fits just one output.
    """

    def __init__(self, labels: Labels, outputs: Iterable[Record], *, by_id: bool = True) -> None:
        """Without `by_id`, the rows that have no fingerprint are never found."""
        self._labels, self._outputs, self._by_id = labels, list(outputs), by_id
        self._outputs_of_case = Counter(plain_id(output.id) for output in self._outputs)
        self._cases_with = defaultdict[str | None, set[str]](set)
        self._assertions_on = defaultdict[tuple[str, str | None], list[Record]](list)
        for output in self._outputs:
            self._assertions_on[plain_id(output.id), output.fingerprint].append(output)
            self._cases_with[output.fingerprint].add(plain_id(output.id))

    def labels_of(self, output: Record, today: Record | None = None) -> Found:
        """Gives each person's labels of that output, or else theirs that have only its id.

        `today` is the same output with the criteria that people label it by now.
        """
        found = _verdicts(_standing(self._candidates(output), today or output))
        exact = {label.person for _, label in found if label.fingerprint}
        return [(steps, x) for steps, x in found if x.fingerprint or x.person not in exact]

    def rows_of(self, output: Record) -> Found:
        """Gives the rows that stand on that output, including the blank ones."""
        return _standing(self._candidates(output), output)

    def unmatched(self) -> list[Label]:
        """Gives the labels that are about none of the outputs."""
        matched = {row for output in self._outputs for _, row in self._candidates(output)}
        return [label for label in self._labels if label not in matched]

    def is_shared(self, fingerprint: str | None) -> bool:
        """Says whether several cases gave this output, so that only an id tells them apart."""
        return len(self._cases_with.get(fingerprint, ())) > 1

    def _candidates(self, output: Record) -> Found:
        cases = self._cases_with.get(output.fingerprint, set())
        found = []
        for row in self._labels.of_output(output.fingerprint):
            steps = _distance(row, output)
            if steps != 0 and plain_id(row.id) in cases:
                continue  # It is the label of another case that gave the same output.
            if steps is not None or len(cases) == 1:
                found.append((_RENAMED if steps is None else steps, row))
        alone = self._outputs_of_case[plain_id(output.id)] == 1
        for row in self._labels.of_case(output.id) if self._by_id else ():
            if not row.fingerprint and (alone or composed(row.id) == composed(output.id)):
                found.append((0, row))
        assertions = self._assertions_on.get((plain_id(output.id), output.fingerprint), [])
        # A row that was given under the criteria of another assertion on this output is that one's.
        return [
            (steps, row)
            for steps, row in found
            if _fits(row, output) or not any(_fits(row, other) for other in assertions)
        ]


def unmatched_note(labels: Sequence[Label]) -> list[str]:
    """Says which labels are about no output that was compared, if there are any."""
    if not labels:
        return []
    ids = some_of(list(dict.fromkeys(label.id for label in labels)))
    return [f"Not used, {plural(len(labels), 'label')} of no output that was compared: {ids}."]


def settling(labels: Labels, record: Record) -> tuple[dict[str, Label], list[str]]:
    """The label that decides each series, by the series' name, and notes for the user."""
    found = of_this_output(labels, record)
    decided, disputed = deciding(found, record, same_setup=True)
    # A row under another id may be of another case with the same output, which one test cannot see.
    # So no such row, on one metric or by other people, outweighs a failure under the case's own id.
    own, _ = deciding([(0, label) for steps, label in found if not steps], record, same_setup=True)
    decided |= {name: label for name, label in own.items() if not label.passed}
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
        is_cleared = label.fingerprint and label.fingerprint == record.fingerprint
        if label.passed is not None and not is_cleared and covered(label, record):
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
        if label.passed is not None and not label.fingerprint and (0, label) not in found:
            others = [said[each.name] for each in covered(label, record) if each.name in said]
            is_replaced = any(x.person == label.person and x.time > label.time for x in others)
            if others and not is_replaced and all(x.passed for x in others) != label.passed:
                yield _OVERRULED.format(repr(one_line(label.id)))


def of_this_output(labels: Labels, record: Record) -> Found:
    """Gives the labels that stand on this very output, under its id or one that it has moved from.

    A row with no fingerprint is never one of them, but it does replace its author's older rows.
    If it fails the case, it leaves their older failure standing, since it only agrees with that.
    """
    moves = ((_distance(row, record), row) for row in labels.of_output(record.fingerprint))
    rows = [(steps, row) for steps, row in moves if steps is not None]
    # The page may know this output by the id of one of the case's runs.
    ids = {composed(row.id) for steps, row in rows if not steps and _fits(row, record)}
    ids.add(composed(record.id))
    bare = [
        (0, x) for x in labels.of_case(record.id) if not x.fingerprint and composed(x.id) in ids
    ]
    standing = set(_standing([*rows, *bare], record))
    not_failing = [(steps, row) for steps, row in bare if row.passed is not False]
    if not_failing != bare:
        without_those = _standing([*rows, *not_failing], record)
        standing.update((steps, row) for steps, row in without_those if row.passed is False)
    return [(steps, row) for steps, row in _verdicts(rows) if (steps, row) in standing]


def _distance(row: Label, record: Record) -> int | None:
    return distance(plain_id(row.id), replace(Identity.of(record), id=plain_id(record.id)))


def _standing(rows: Found, record: Record) -> Found:
    """Gives each person's rows that stand on one output, however they spell its metrics.

    A label under today's criteria comes before any under others. The page decides by the same
    rules, in reports/scripts/standing.js.
    """
    rivals = defaultdict[Hashable, list[tuple[int, Label]]](list)
    for steps, row in rows:
        series = series_named(record, row.metric) if row.metric else None
        metric = series.name if series else row.metric
        rivals[row.person, metric, bool(covered(row, record))].append((steps, row))
    standing = set[tuple[int, Label]]()
    for own in rivals.values():
        current = _latest(_nearest([(steps, row) for steps, row in own if _fits(row, record)]))
        standing.update(current if _verdicts(current) else _latest(_nearest(own)))
    return [each for each in rows if each in standing]


def _nearest(rows: Found) -> Found:
    """Keeps the rows of the nearest id under which the output is labelled or cleared."""
    claims = (
        steps for steps, row in rows if row.fingerprint and (row.passed is not None or row.at)
    )
    least = min(claims, default=_RENAMED)
    return [(steps, row) for steps, row in rows if steps <= least]


def _latest(rows: Found) -> Found:
    """Takes one person's rows on one output and metric, and compares them whatever their setups."""
    latest = set(latest_rows([replace(row, setups=()) for _, row in rows], lambda row: None))
    return [(steps, row) for steps, row in rows if replace(row, setups=()) in latest]


def _verdicts(rows: Found) -> Found:
    return [(steps, row) for steps, row in rows if row.passed is not None]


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


def spellings_in_labels(record: Record, series: Series) -> list[str]:
    """The names by which `series_named` finds this series, for the page to match rows by."""
    names = {series.name.casefold(), (series.metric or "").casefold(), *_spellings(series)}
    return sorted(name for name in names if name and series_named(record, name) is series)


def _foremost(ranked: Sequence[tuple[tuple[bool, int], Label]]) -> Iterable[Label]:
    """One person's word. If they said both, the two cancel."""
    first = min(rank for rank, _ in ranked)
    return {label.passed: label for rank, label in reversed(ranked) if rank == first}.values()


def _lapsed(label: Label, series: Series) -> bool:
    return bool(label.setups) and series.setup not in label.setups


def _fits(label: Label, record: Record) -> bool:
    """Says whether a row speaks of some metric of this output under that metric's criteria."""
    return any(not _lapsed(label, series) for series in covered(label, record))


def _spellings(series: Series) -> tuple[str, ...]:
    """Such as "Correctness" for "Correctness [GEval]"."""
    return series.metric_id, series.metric_id.partition("[")[0], metric_id(series.name)
