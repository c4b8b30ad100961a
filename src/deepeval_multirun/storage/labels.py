"""Reads the labels file: people's verdicts on outputs, in a CSV from the page or a spreadsheet.

The file is a log, in which a row is never edited. Of one person's rows on one output and metric,
the latest *stands* and replaces the others. `analysis/label_matching.py` then matches the standing
rows to the outputs of a run.

The HTML page reads the file by the same rules, in reports/scripts/csv.js and log.js, and is given
this module's public constants for that. A change to the rules must be made in both places.
"""

from __future__ import annotations

import csv
import io
import os
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import one_line, plural
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.records import metric_id
from deepeval_multirun.storage import files

__tracebackhide__ = True

SIZE_LIMIT = 20 * files.MEGABYTE
COLUMNS = ("id", "label", "metric", "fingerprint", "note", "judged_on", "setup", "by", "at")
HEADER_SEARCH_LINES = 20
"""How many lines at the top of the file are searched for the header."""
VERDICT_WORDS = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true", "1", "1.0"), True),
    **dict.fromkeys(("fail", "failed", "no", "n", "false", "0", "0.0"), False),
}
"""The words that the column `label` may hold, and whether each means a pass."""
SPREADSHEET_GUARD = re.compile(r"^'(?=[=+\-@\t\r']|\d[\d.,:/eE+-]*$)")
"""Matches the apostrophe that keeps a spreadsheet from reading a cell as a formula, number or date.

The page writes it, and reading the file removes it.
"""
# The groups have no names, because the page's script compiles this pattern too.
TIME_PATTERN = re.compile(
    r"^(\d{4})[-/]?(\d\d)[-/]?(\d\d)"  # The year, month and day.
    r"(?:[T ](\d\d?):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?"  # The hour, minute, second and fraction.
    r" ?(?:Z|UTC|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?)?)?$",  # The zone's sign, hours and minutes.
    re.ASCII | re.IGNORECASE,
)
"""Matches ISO 8601, also with the space, slashes or one-digit hour of a spreadsheet."""
TIME_ADVICE = (
    "give a time in ISO 8601, such as 2026-03-01T14:30:00Z, or leave it blank. If a spreadsheet "
    "has changed the times, format the column as text"
)

_DELIMITERS = ",;\t|"
_LONGEST_HEADER = 10_000
_LONGEST_QUOTED_CELL = 100
"""How much of a bad cell an error message quotes."""
_BEFORE_ANY_TIME = datetime.min.replace(tzinfo=timezone.utc)


@lru_cache(maxsize=65_536)
def normal_case_id(id: str) -> str:
    """Returns a case's id in a normal form, which all the runs and outputs of the case share."""
    return normalize_accents(str(CaseId.parse(id).case).strip())


def normalize_accents(text: str) -> str:
    """Encodes each accented letter in one way (NFC), since editors and file systems differ."""
    return unicodedata.normalize("NFC", text)


@dataclass(frozen=True, slots=True)
class Label:
    """One row of the labels file: a person's verdict on an output, or on one metric of it."""

    id: str
    """The id of the case."""
    passed: bool | None
    """None for a row that has only a note, or that clears an earlier label."""
    metric: str | None = None
    """The metric that the verdict is about. None if it is about the whole output."""
    fingerprint: str | None = None
    """The fingerprint of the output that was labelled."""
    note: str | None = None
    judged_on: tuple[str, ...] = ()
    """The metrics that the case had when it was labelled. If given, the label covers only those."""
    setups: tuple[str, ...] = ()
    """Each metric's `Series.setup`. If given, the label settles no metric whose setup changed."""
    by: str | None = None
    """The name of the person who gave the label."""
    at: datetime | None = None
    """When the label was given, in UTC."""

    @property
    def person(self) -> str:
        """The name in `by`, in a normal form. All the rows with no name count as one person's."""
        return " ".join(normalize_accents(self.by or "").casefold().split())

    @property
    def time(self) -> datetime:
        """The time by which rows are ordered. A row with no time is older than any that has one."""
        return self.at or _BEFORE_ANY_TIME


class _Scope(NamedTuple):
    """The metrics and setups that a row is limited to. An empty set means no limit.

    Two assertions can judge one output by different metrics or criteria, and each can have its own
    label. So a row replaces another only if their scopes overlap.
    """

    metrics: frozenset[str]
    setups: frozenset[str]

    @classmethod
    def of(cls, row: Label) -> _Scope:
        metrics = () if row.metric else row.judged_on
        return cls(frozenset(name.casefold() for name in metrics), frozenset(row.setups))

    def overlaps(self, other: _Scope) -> bool:
        return _overlap(self.metrics, other.metrics) and _overlap(self.setups, other.setups)


def _overlap(one: frozenset[str], other: frozenset[str]) -> bool:
    if not one or not other:
        return True
    return not one.isdisjoint(other)


def latest_rows(rows: Sequence[Label], subject_of: Callable[[Label], Hashable]) -> list[Label]:
    """Leaves out each row that its author has replaced with a later one on the same subject.

    Rows replace each other only if they have a metric and a setup in common, or name none. Rows of
    equal time all stay.
    """
    # For each person and subject, this has the time of the latest row in each scope.
    latest_times: dict[Hashable, dict[_Scope, datetime]] = defaultdict(dict)
    for row in rows:
        time_by_scope = latest_times[row.person, subject_of(row)]
        scope = _Scope.of(row)
        time_by_scope[scope] = max(row.time, time_by_scope.get(scope, _BEFORE_ANY_TIME))

    def is_replaced(row: Label) -> bool:
        return any(
            time > row.time and scope.overlaps(_Scope.of(row))
            for scope, time in latest_times[row.person, subject_of(row)].items()
        )

    return [row for row in rows if not is_replaced(row)]


def _output_and_metric(row: Label) -> Hashable:
    """Returns the subject of a row: the output and the metric that it is about."""
    # Without a fingerprint, only the whole id tells a case's outputs apart.
    id = normal_case_id(row.id) if row.fingerprint else normalize_accents(row.id)
    return id, row.fingerprint, (row.metric or "").casefold()


class Labels(tuple[Label, ...]):
    """The standing labels of one file, as a tuple, with an index by case and by output."""

    rows: tuple[Label, ...]
    """All the standing rows, including those with no verdict, which an export must keep."""

    def __new__(cls, rows: Iterable[Label] = ()) -> Labels:
        standing = tuple(latest_rows(list(rows), _output_and_metric))
        labels = super().__new__(cls, (row for row in standing if row.passed is not None))
        labels.rows = standing
        return labels

    def __repr__(self) -> str:
        return f"<Labels: {len(self):,}>"

    def of_case(self, id: str) -> list[Label]:
        """Returns the rows, with a verdict or without, on any run or output of the case."""
        return self._rows_by_case.get(normal_case_id(id), [])

    def of_output(self, fingerprint: str | None) -> list[Label]:
        """Returns the rows, with a verdict or without, that have this fingerprint."""
        return self._rows_by_fingerprint.get(fingerprint, []) if fingerprint else []

    @cached_property
    def _rows_by_case(self) -> dict[str, list[Label]]:
        index = defaultdict(list)
        for row in self.rows:
            index[normal_case_id(row.id)].append(row)
        return index

    @cached_property
    def _rows_by_fingerprint(self) -> dict[str | None, list[Label]]:
        index = defaultdict(list)
        for row in self.rows:
            index[row.fingerprint].append(row)
        return index


AnyLabels = Labels | files.PathLike | Mapping[str, bool]
"""The ways in which a user may give labels: loaded, as a file's path, or as {case id: passed}."""


def as_labels(labels: AnyLabels) -> Labels:
    if isinstance(labels, Labels):
        return labels
    if isinstance(labels, str | os.PathLike):
        return load_labels(labels)
    if not isinstance(labels, Mapping):
        raise UserValue("labels", labels).refused(
            "give a CSV file's path, or {case id: True or False}"
        )
    rows = []
    for id, verdict in labels.items():
        passed = _parse_verdict(UserValue(f"labels[{id!r}]", verdict))
        rows.append(Label(str(id).strip(), passed))
    return Labels(rows)


class _Row(NamedTuple):
    """A row as it was read, with what an error message needs to say about it."""

    line: int
    label: Label
    unreadable_time: UserValue | None
    """The cell in the column `at`, if it is not blank and yet is no time."""


def load_labels(path: files.PathLike) -> Labels:
    """Reads people's verdicts from a CSV file with the columns id and label.

    The columns metric, fingerprint, note, by and at are optional. Of one person's rows on one
    output and metric, the latest stands.
    """
    rows = _without_unreadable_times(_read_rows(path))

    first_rows: dict[Hashable, _Row] = {}
    contradictions = []
    for row in rows:
        first = first_rows.setdefault(_duplicate_key(row.label), row)
        if first.label.passed != row.label.passed:
            contradictions.append((first, row))
    labels = Labels(row.label for row in first_rows.values())

    standing = set(labels)
    for first, second in contradictions:
        # Two opposite rows with a time do no harm if a later row has replaced them both.
        if first.label.at is None or first.label in standing:
            raise ConfigError(
                f"The labels file {path} both passes and fails {one_line(first.label.id)!r}, at "
                f"line {first.line} and line {second.line}. Keep one of them, give one a later "
                "time in a column named at, or say whose each is in a column named by."
            )
    return labels


def _duplicate_key(row: Label) -> Hashable:
    """Returns a key that two rows share if the second repeats or contradicts the first.

    Rows with a verdict share it if they differ only in verdict and note. Rows without a verdict
    share it only with their copies.
    """
    has_verdict = row.passed is not None
    normalized = replace(
        row,
        passed=None,
        metric=(row.metric or "").casefold(),
        note=None if has_verdict else row.note,
        by=row.person,
    )
    return has_verdict, normalized


def _without_unreadable_times(rows: list[_Row]) -> list[_Row]:
    """Treats each time that could not be read as no time, and warns about it.

    That is no error, because an older file may have a column named `at` of its own. It is an error
    if the time would decide which of a person's rows stands.
    """
    unreadable_times = [row.unreadable_time for row in rows if row.unreadable_time]
    if not unreadable_times:
        return rows
    _refuse_times_that_would_decide(rows)
    first = unreadable_times[0]
    warnings.warn(
        f"Read {plural(len(unreadable_times), 'row')} as having no time, the first of them with "
        f"at={first.value!r} ({first.source}). To use the times, {TIME_ADVICE}.",
        MultiRunWarning,
        stacklevel=3,
    )
    # A row that had nothing but such a time is now empty.
    return [row for row in rows if row.label.passed is not None or row.label.note or row.label.at]


def _refuse_times_that_would_decide(rows: list[_Row]) -> None:
    """Raises a ConfigError if a row with an unreadable time disagrees with one by its author."""
    # Rows that differ only in note and time are kept once, so a long history takes no long search.
    rivals: dict[Hashable, dict[Label, int]] = defaultdict(dict)
    for line, label, _ in rows:
        rivals[_person_case_and_metric(label)].setdefault(replace(label, note=None, at=None), line)
    for _, label, unreadable_time in rows:
        if not unreadable_time:
            continue
        for rival, rival_line in rivals[_person_case_and_metric(label)].items():
            if rival.passed != label.passed and _could_replace_each_other(label, rival):
                raise unreadable_time.refused(
                    f"it decides between this row and line {rival_line}, so {TIME_ADVICE}"
                )


def _person_case_and_metric(row: Label) -> Hashable:
    # The short name is the same for "Correctness" and "Correctness [GEval]".
    short_metric_name = metric_id(row.metric or "").partition("[")[0]
    return row.person, normal_case_id(row.id), short_metric_name


def _could_replace_each_other(row: Label, other: Label) -> bool:
    """Returns whether two rows on one case are about the same output, in scopes that overlap."""
    if row.fingerprint and other.fingerprint:
        is_same_output = row.fingerprint == other.fingerprint
    else:
        is_same_output = normalize_accents(row.id) == normalize_accents(other.id)
    return is_same_output and _Scope.of(row).overlaps(_Scope.of(other))


def _read_rows(path: files.PathLike) -> list[_Row]:
    """Returns the rows of the file that say something."""
    rows = []
    for line, cells in _read_cells(Path(path)):
        source = f"line {line} of the labels file {path}"
        label = _parse_row(cells, source)
        if label is None:
            continue
        unreadable_time = None
        if cells["at"] and not label.at:
            unreadable_time = UserValue("at", cells["at"][:_LONGEST_QUOTED_CELL], source)
        rows.append(_Row(line, label, unreadable_time))
    return rows


def _parse_row(cells: Mapping[str, str], source: str) -> Label | None:
    """Returns None for a row that says nothing, such as one that is still to be labelled."""
    passed = _parse_verdict(UserValue("label", cells["label"][:_LONGEST_QUOTED_CELL], source))
    # A blank label says something if it has a note, or a time at which it clears an earlier label.
    is_note_or_clearing = cells["id"] and (cells["note"] or cells["at"])
    if passed is None and not is_note_or_clearing:
        return None
    if not cells["id"]:
        raise UserValue("id", "", source).refused("give the id of the case that the label is for")
    metric_names = [name.strip() for name in cells["judged_on"].split(" | ")]
    return Label(
        id=cells["id"],
        passed=passed,
        metric=cells["metric"] or None,
        fingerprint=cells["fingerprint"].lower() or None,
        note=cells["note"] or None,
        judged_on=tuple(name for name in metric_names if name),
        setups=tuple(cells["setup"].lower().split()),
        by=cells["by"] or None,
        at=_parse_time(cells["at"]),
    )


def _parse_time(text: str) -> datetime | None:
    """Returns the time in UTC, or None if the text is no time.

    A time with no zone is read as UTC, so that a file means the same on every machine.
    """
    match = TIME_PATTERN.match(text)
    if not match:
        return None
    *date_and_time, fraction, sign, zone_hours, zone_minutes = match.groups(default="0")
    year, month, day, hour, minute, second = map(int, date_and_time)
    microsecond = int(fraction[:6].ljust(6, "0"))
    zone_offset = timedelta(hours=int(zone_hours), minutes=int(zone_minutes))
    if sign == "-":
        zone_offset = -zone_offset
    try:
        as_written = datetime(year, month, day, hour, minute, second, microsecond, timezone.utc)
        return as_written - zone_offset
    except (ValueError, OverflowError):
        return None


def _parse_verdict(given: UserValue) -> bool | None:
    """Returns True for a pass, False for a failure, and None for a blank."""
    word = "" if given.value is None else str(given.value).strip().lower()
    if not word:
        return None
    if word not in VERDICT_WORDS:
        raise given.refused("give pass or fail (or yes/no, true/false, 1/0), or leave it blank")
    return VERDICT_WORDS[word]


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def _read_cells(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each row below the header, as the number of its first line and its cells by column."""
    text = files.read_text(path, "labels file", SIZE_LIMIT)
    lines = io.StringIO(text, newline="").readlines()
    header = _find_header(lines, path)
    for name in COLUMNS:
        if header.names.count(name) > 1:
            raise ConfigError(f"The labels file {path} has two columns named {name}. Keep one.")
    reader = csv.reader(
        lines[header.line :], delimiter=header.delimiter, skipinitialspace=True, strict=True
    )
    line = header.line + 1
    try:
        for row in reader:
            cells = dict(zip(header.names, row, strict=False))
            yield line, {name: _clean_cell(cells.get(name, "")) for name in COLUMNS}
            line = header.line + reader.line_num + 1  # A row may take several lines.
    except csv.Error as error:
        raise ConfigError(
            f"The labels file {path} is damaged at line {line}: {error}. Check its quotation marks."
        ) from None


def _clean_cell(text: str) -> str:
    return SPREADSHEET_GUARD.sub("", text.strip()).strip()


def _find_header(lines: list[str], path: Path) -> _Header:
    """Finds the first line that some delimiter splits into columns that include id and label.

    Other lines, such as a title, may stand above it.
    """
    for number, line in enumerate(lines[:HEADER_SEARCH_LINES], start=1):
        # The csv module raises on a very long cell, and before Python 3.11 on a NUL.
        text = line[:_LONGEST_HEADER].replace("\0", "")
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            names = ["_".join(cell.lower().split()) for cell in cells]
            if "id" in names and "label" in names:
                return _Header(number, delimiter, names)
    raise ConfigError(
        f"The labels file {path} has no header with the columns id and label in its first "
        f"{HEADER_SEARCH_LINES} lines. Add one, or export the labels from the HTML report."
    )
