"""The labels file: people's verdicts, in a CSV as the page or a spreadsheet saves it."""

from __future__ import annotations

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import one_line
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.storage import files

__tracebackhide__ = True

SIZE_LIMIT = 20 * files.MEGABYTE
WORDS = dict.fromkeys(("pass", "passed", "yes", "y", "true", "1", "1.0"), True) | dict.fromkeys(
    ("fail", "failed", "no", "n", "false", "0", "0.0"), False
)
COLUMNS = ("id", "label", "metric", "fingerprint", "note", "judged_on", "setup", "by")
HEADER_WITHIN = 20
# The page writes an apostrophe before what a spreadsheet would take for a formula, number or date.
GUARD = re.compile(r"^'(?=[=+\-@\t\r']|\d[\d.,:/eE+-]*$)")


@lru_cache(maxsize=1 << 16)
def plain_id(id: str) -> str:
    """The same for every run and output of a case."""
    return str(CaseId.parse(id).case).strip()


@dataclass(frozen=True, slots=True)
class Label:
    """A person's verdict on a case, or on one metric of it."""

    id: str
    passed: bool | None
    """None for a note that has no label yet."""
    metric: str | None = None
    fingerprint: str | None = None
    """Of the output that was labelled."""
    note: str | None = None
    judged_on: tuple[str, ...] = ()
    """The metrics that the whole case had. If any are given, the label speaks of no others."""
    setups: tuple[str, ...] = ()
    """Of its metrics. If any are given, it settles none whose criteria have changed since."""
    by: str | None = None

    @property
    def person(self) -> str:
        """All the labels that name nobody are one person's."""
        return " ".join((self.by or "").casefold().split())


class Labels(tuple[Label, ...]):
    """The labels of one file, indexed so that finding a case's takes no search."""

    rows: tuple[Label, ...]
    """With the notes that have no label yet, which an export must keep."""

    def __new__(cls, rows: Iterable[Label] = ()) -> Labels:
        rows = tuple(rows)
        labels = super().__new__(cls, (row for row in rows if row.passed is not None))
        labels.rows = rows
        return labels

    def __repr__(self) -> str:
        return f"<Labels: {len(self):,}>"

    def of_case(self, id: str) -> list[Label]:
        """Of any run or output of the case."""
        return self._index.get(("id", plain_id(id)), [])

    def of_output(self, fingerprint: str | None) -> list[Label]:
        return self._index.get(("output", fingerprint), []) if fingerprint else []

    @cached_property
    def _index(self) -> dict[tuple[str, str | None], list[Label]]:
        index = defaultdict[tuple[str, str | None], list[Label]](list)
        for label in self:
            index["id", plain_id(label.id)].append(label)
            index["output", label.fingerprint].append(label)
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
    """Read a CSV with the columns id and label, and optionally metric, fingerprint, note and by."""
    first_seen: dict[object, tuple[int, Label]] = {}
    for line, row in _table(Path(path)):
        where = f"line {line} of the labels file {path}"
        passed = _verdict(Given("label", row["label"][:100], where))
        if passed is None and not (row["id"] and row["note"]):
            continue
        if not row["id"]:
            raise Given("id", "", where).refused("give the id of the case that the label is for")
        label = Label(
            id=row["id"],
            passed=passed,
            metric=row["metric"] or None,
            fingerprint=row["fingerprint"].lower() or None,
            note=row["note"] or None,
            judged_on=tuple(filter(None, map(str.strip, row["judged_on"].split(" | ")))),
            setups=tuple(row["setup"].lower().split()),
            by=row["by"] or None,
        )
        about = replace(label, passed=None, metric=row["metric"].casefold(), by=label.person)
        subject = (about,) if passed is None else replace(about, note=None)
        other_line, other = first_seen.setdefault(subject, (line, label))
        if other.passed != passed:
            raise ConfigError(
                f"The labels file {path} both passes and fails {one_line(label.id)!r}, at "
                f"line {other_line} and line {line}. Keep one of them, or say whose each is in "
                "a column named by."
            )
    return Labels(label for _, label in first_seen.values())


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
