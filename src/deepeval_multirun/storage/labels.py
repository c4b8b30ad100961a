"""The labels file: people's verdicts, in a CSV as the page or a spreadsheet saves it.

The file is a log. Of one person's rows on one output and metric, the latest stands. The page reads
it by the same rules, in reports/scripts/csv.js and log.js.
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
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import one_line, plural
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.records import metric_id
from deepeval_multirun.storage import files

__tracebackhide__ = True

SIZE_LIMIT = 20 * files.MEGABYTE
WORDS = dict.fromkeys(("pass", "passed", "yes", "y", "true", "1", "1.0"), True) | dict.fromkeys(
    ("fail", "failed", "no", "n", "false", "0", "0.0"), False
)
COLUMNS = ("id", "label", "metric", "fingerprint", "note", "judged_on", "setup", "by", "at")
HEADER_WITHIN = 20
# The page writes an apostrophe before what a spreadsheet would take for a formula, number or date.
GUARD = re.compile(r"^'(?=[=+\-@\t\r']|\d[\d.,:/eE+-]*$)")
# ISO 8601, also with the space, the slashes or the one-digit hour that a spreadsheet may give it.
TIME = re.compile(
    r"^(\d{4})[-/]?(\d\d)[-/]?(\d\d)"
    r"(?:[T ](\d\d?):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?"
    r" ?(?:Z|UTC|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?)?)?$",
    re.ASCII | re.IGNORECASE,
)
TIME_ADVICE = (
    "give a time in ISO 8601, such as 2026-03-01T14:30:00Z, or leave it blank. If a spreadsheet "
    "has changed the times, format the column as text"
)
_BEFORE_ANY_TIME = datetime.min.replace(tzinfo=timezone.utc)


@lru_cache(maxsize=1 << 16)
def plain_id(id: str) -> str:
    """The same for every run and output of a case, however its accents are composed."""
    return composed(str(CaseId.parse(id).case).strip())


def composed(text: str) -> str:
    """Writes each accented letter in one way, since editors and file systems differ in that."""
    return unicodedata.normalize("NFC", text)


@dataclass(frozen=True, slots=True)
class Label:
    """A person's verdict on a case, or on one metric of it."""

    id: str
    passed: bool | None
    """None for a row that has only a note, or that clears an earlier label."""
    metric: str | None = None
    fingerprint: str | None = None
    """Of the output that was labelled."""
    note: str | None = None
    judged_on: tuple[str, ...] = ()
    """The metrics that the whole case had. If any are given, the label speaks of no others."""
    setups: tuple[str, ...] = ()
    """Of its metrics. If any are given, it settles none whose criteria have changed since."""
    by: str | None = None
    at: datetime | None = None
    """When it was given, in UTC."""

    @property
    def person(self) -> str:
        """All the labels that name nobody are one person's."""
        return " ".join(composed(self.by or "").casefold().split())

    @property
    def time(self) -> datetime:
        """Orders the rows. One with no time is older than any that has one."""
        return self.at or _BEFORE_ANY_TIME


class _Scope(NamedTuple):
    """What a row is limited to, since two assertions can judge one output. Empty means no limit."""

    metrics: frozenset[str]
    setups: frozenset[str]

    @classmethod
    def of(cls, row: Label) -> _Scope:
        metrics = () if row.metric else (name.casefold() for name in row.judged_on)
        return cls(frozenset(metrics), frozenset(row.setups))

    def overlaps(self, other: _Scope) -> bool:
        return all(not a or not b or a & b for a, b in zip(self, other, strict=True))


def latest_rows(rows: Sequence[Label], subject_of: Callable[[Label], Hashable]) -> list[Label]:
    """Leaves out each row that its author has replaced with a later one on the same subject.

    Rows replace each other only if they have a metric and a setup in common, or name none. Rows of
    equal time all stay.
    """
    times = defaultdict[Hashable, dict[_Scope, datetime]](dict)
    for row in rows:
        latest, scope = times[row.person, subject_of(row)], _Scope.of(row)
        latest[scope] = max(row.time, latest.get(scope, _BEFORE_ANY_TIME))

    def is_replaced(row: Label) -> bool:
        return any(
            time > row.time and scope.overlaps(_Scope.of(row))
            for scope, time in times[row.person, subject_of(row)].items()
        )

    return [row for row in rows if not is_replaced(row)]


def _output_and_metric(row: Label) -> Hashable:
    """Without a fingerprint, only the whole id tells a case's outputs apart."""
    id = plain_id(row.id) if row.fingerprint else composed(row.id)
    return id, row.fingerprint, (row.metric or "").casefold()


class Labels(tuple[Label, ...]):
    """The labels that stand in one file, indexed so that finding a case's takes no search."""

    rows: tuple[Label, ...]
    """All the rows that stand, including those with a blank label, which an export must keep."""

    def __new__(cls, rows: Iterable[Label] = ()) -> Labels:
        standing = tuple(latest_rows(list(rows), _output_and_metric))
        labels = super().__new__(cls, (row for row in standing if row.passed is not None))
        labels.rows = standing
        return labels

    def __repr__(self) -> str:
        return f"<Labels: {len(self):,}>"

    def of_case(self, id: str) -> list[Label]:
        """Gives the rows, blank or not, of any run or output of the case."""
        return self._index.get(("id", plain_id(id)), [])

    def of_output(self, fingerprint: str | None) -> list[Label]:
        """Gives the rows, blank or not, that have this fingerprint."""
        return self._index.get(("output", fingerprint), []) if fingerprint else []

    @cached_property
    def _index(self) -> dict[tuple[str, str | None], list[Label]]:
        index = defaultdict[tuple[str, str | None], list[Label]](list)
        for row in self.rows:
            index["id", plain_id(row.id)].append(row)
            index["output", row.fingerprint].append(row)
        return index


AnyLabels = Labels | files.PathLike | Mapping[str, bool]


def as_labels(labels: AnyLabels) -> Labels:
    if isinstance(labels, Labels):
        return labels
    if isinstance(labels, str | os.PathLike):
        return load_labels(labels)
    if not isinstance(labels, Mapping):
        raise Given("labels", labels).refused("give a CSV file's path, or {case id: True or False}")
    given = ((id, Given(f"labels[{id!r}]", value)) for id, value in labels.items())
    return Labels(Label(str(id).strip(), _verdict(said)) for id, said in given)


def load_labels(path: files.PathLike) -> Labels:
    """Read a CSV with the columns id and label, and maybe metric, fingerprint, note, by and at.

    Of one person's rows on one output and metric, the latest stands.
    """
    first_seen: dict[object, tuple[int, Label]] = {}
    contradicted = []
    for line, label in _rows(path):
        metric = (label.metric or "").casefold()
        about = replace(label, passed=None, metric=metric, by=label.person)
        subject = (about,) if label.passed is None else replace(about, note=None)
        first_line, first = first_seen.setdefault(subject, (line, label))
        if first.passed != label.passed:
            contradicted.append((first, first_line, line))
    labels = Labels(label for _, label in first_seen.values())
    standing = set(labels)
    for label, first_line, line in contradicted:
        if label.at is None or label in standing:
            raise ConfigError(
                f"The labels file {path} both passes and fails {one_line(label.id)!r}, at "
                f"line {first_line} and line {line}. Keep one of them, give one a later time in a "
                "column named at, or say whose each is in a column named by."
            )
    return labels


def _rows(path: files.PathLike) -> list[tuple[int, Label]]:
    """Gives the rows that say something, each with its line's number.

    An older file may have a column named at of its own. So a time that cannot be read counts as
    none, unless it would decide which of a person's rows stands.
    """
    rows, unread = [], []
    for line, cells in _table(Path(path)):
        where = f"line {line} of the labels file {path}"
        if row := _row(cells, where):
            rows.append((line, row))
            if cells["at"] and not row.at:
                unread.append((row, Given("at", cells["at"][:100], where)))
    if not unread:
        return rows
    alike = defaultdict[Hashable, dict[Label, int]](dict)
    for line, row in rows:
        alike[_person_case_and_metric(row)].setdefault(replace(row, note=None, at=None), line)
    for row, time in unread:
        for other, line in alike[_person_case_and_metric(row)].items():
            if other.passed != row.passed and _are_of_one_output(row, other):
                raise time.refused(f"it decides between this row and line {line}, so {TIME_ADVICE}")
    first = unread[0][1]
    warnings.warn(
        f"Read {plural(len(unread), 'row')} as having no time, the first of them with "
        f"at={first.value!r} ({first.source}). To use the times, {TIME_ADVICE}.",
        MultiRunWarning,
        stacklevel=3,
    )
    return [(line, row) for line, row in rows if row.passed is not None or row.note or row.at]


def _person_case_and_metric(row: Label) -> Hashable:
    """Equal for "Correctness" and "Correctness [GEval]"."""
    return row.person, plain_id(row.id), metric_id(row.metric or "").partition("[")[0]


def _are_of_one_output(row: Label, other: Label) -> bool:
    """Takes two rows of one case, and says whether the later could replace the earlier."""
    if row.fingerprint and other.fingerprint:
        is_same = row.fingerprint == other.fingerprint
    else:
        is_same = composed(row.id) == composed(other.id)
    return is_same and _Scope.of(row).overlaps(_Scope.of(other))


def _row(cells: Mapping[str, str], where: str) -> Label | None:
    """Gives None for a row that says nothing, such as one that is still to be labelled."""
    passed = _verdict(Given("label", cells["label"][:100], where))
    if passed is None and not (cells["id"] and (cells["note"] or cells["at"])):
        return None
    if not cells["id"]:
        raise Given("id", "", where).refused("give the id of the case that the label is for")
    return Label(
        id=cells["id"],
        passed=passed,
        metric=cells["metric"] or None,
        fingerprint=cells["fingerprint"].lower() or None,
        note=cells["note"] or None,
        judged_on=tuple(filter(None, map(str.strip, cells["judged_on"].split(" | ")))),
        setups=tuple(cells["setup"].lower().split()),
        by=cells["by"] or None,
        at=_time(cells["at"]),
    )


def _time(text: str) -> datetime | None:
    """A time with no zone is in UTC, so that a file means the same on every machine."""
    found = TIME.match(text)
    if not found:
        return None
    *fields, fraction, sign, zone_hours, zone_minutes = found.groups("0")
    year, month, day, hour, minute, second = map(int, fields)
    microsecond = int(fraction[:6].ljust(6, "0"))
    ahead_of_utc = timedelta(hours=int(sign + zone_hours), minutes=int(sign + zone_minutes))
    try:
        written = datetime(year, month, day, hour, minute, second, microsecond, timezone.utc)
        return written - ahead_of_utc
    except (ValueError, OverflowError):
        return None


def _verdict(given: Given) -> bool | None:
    word = "" if given.value is None else str(given.value).strip().lower()
    if word and word not in WORDS:
        raise given.refused("give pass or fail (or yes/no, true/false, 1/0), or leave it blank")
    return WORDS.get(word)


def _table(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, each with its line's number."""
    lines = io.StringIO(files.read_text(path, "labels file", SIZE_LIMIT), newline="").readlines()
    above, delimiter, names = _header(lines, path)
    for name in COLUMNS:
        if names.count(name) > 1:
            raise ConfigError(f"The labels file {path} has two columns named {name}. Keep one.")
    reader = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for cells in reader:
            row = dict(zip(names, cells, strict=False))
            texts = {name: GUARD.sub("", row.get(name, "").strip()) for name in COLUMNS}
            yield line, {name: text.strip() for name, text in texts.items()}
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ConfigError(
            f"The labels file {path} is damaged at line {line}: {error}. Check its quotation marks."
        ) from None


def _header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The header's line, and the delimiter that makes it one. A title may stand above it."""
    for number, line in enumerate(islice(lines, HEADER_WITHIN), start=1):
        for delimiter in ",;\t|":
            text = line[:10_000].replace("\0", "")
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            names = ["_".join(cell.lower().split()) for cell in cells]
            if {"id", "label"} <= set(names):
                return number, delimiter, names
    raise ConfigError(
        f"The labels file {path} has no header with the columns id and label in its first "
        f"{HEADER_WITHIN} lines. Add one, or export the labels from the HTML report."
    )
