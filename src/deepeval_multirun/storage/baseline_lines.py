"""Converts a baseline's entry to and from its line in the file, and gives each entry its key.

People read these lines in diffs, so a line leaves out whatever its key shows, and every field that
has its default value. docs/reference/files.md lists the defaults.

    "test_bot.py::test_bot[refunds]#case-6d1318ff5026::correctness[geval]": {"k": 4, "n": 5, ...}
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import Any

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.confirming import is_reliable
from deepeval_multirun.stats.regression import Count
from deepeval_multirun.storage import codec
from deepeval_multirun.storage.entry import BaselineEntry

_FIELDS_NOT_STORED = ("key", "output", "replayed", "correlation_group")

# A line's unit is what its k and n count. It is stored as "counts", unless it is "outputs".
_DEFAULTS_BY_UNIT: dict[str, dict[str, object]] = {
    "outputs": {"sampled": True, "confirmable": True, "drawn": "new processes", "votes": "3 of 5"},
    "votes": {"votes": "3 of 5"},
    "runs": {"confirmable": True, "drawn": "new processes"},
    "trials": {},
}


def entry_to_save(record: Record, series: Series) -> BaselineEntry:
    """Returns the entry to save for a check, under the case's `lasting_id`."""
    return _with_id(BaselineEntry.from_record(record, series), lasting_id(record))


def lasting_id(record: Record) -> str:
    """Returns an id for the case that stays the same when cases are added or reordered.

    That is the user's name for the case, or else its test and the fingerprint of its question.
    """
    if record.named:
        return record.id
    id = replace(CaseId.parse(record.id), again=0)
    if record.lasting_test and id.base == record.test:
        id = replace(id, base=record.lasting_test)
    if record.kind == "votes" and record.case and not id.question:
        id = replace(id, question=record.case, number=0)
    return str(id)


class KeyAllocator:
    """Finds an unused key for an entry, by numbering its id as in "refunds (2)".

    Two checks can have the same key, as when one test asks the same question about two documents.
    """

    def __init__(self, taken: Container[str]) -> None:
        self._taken = taken
        # The numbering of a key goes on where it stopped, so many clashes take no long search.
        self._last_number: Counter[str] = Counter()

    def with_unused_key(self, entry: BaselineEntry) -> BaselineEntry:
        """Returns the entry under the next of its numbered keys that is not taken."""
        key = _key_of(entry)
        while True:
            self._last_number[key] += 1
            id = CaseId(str(entry.id)).nth("again", self._last_number[key])
            candidate = _with_id(entry, str(id))
            if candidate.key not in self._taken:
                return candidate


def _with_id(entry: BaselineEntry, id: str) -> BaselineEntry:
    """Returns the entry with another id, and with the key that follows from that id."""
    entry = replace(entry, id=id)
    return replace(entry, key=_key_of(entry))


def _key_of(entry: BaselineEntry) -> str:
    return f"{entry.id}::{entry.metric}" if entry.metric else str(entry.id)


def entry_to_line(entry: BaselineEntry) -> dict[str, Any]:
    """Returns the JSON object that the entry's line holds."""
    plain = codec.to_plain(entry)
    fields = {name: value for name, value in plain.items() if name not in _FIELDS_NOT_STORED}
    is_from_an_older_file = entry.version or not entry.id
    if is_from_an_older_file:
        return _without_defaults(fields | {"version": entry.version or 1}, defaults={})

    unit = _unit_of(entry)
    line: dict[str, Any] = {"k": entry.k, "n": entry.n}
    if unit != "outputs":
        line["counts"] = unit
    del fields["outputs"]
    line |= _encode_outputs(entry)
    defaults = _defaults(entry.key, unit, Count(entry.k, entry.n))
    # `fields` lacks those that are None. One that has a default must be written as null.
    with_nulls = dict.fromkeys(defaults) | fields
    return line | _without_defaults(with_nulls, defaults)


def entry_from_line(key: str, fields: dict[str, Any]) -> BaselineEntry:
    """Returns the entry that a line of a version 4 file stands for, or raises a ValueError."""
    if "version" in fields:  # The line was kept from an older file, and has no defaults.
        return entry_from_all_fields(key, fields)
    unit = fields.get("counts", "outputs")
    if not (isinstance(unit, str) and unit in _DEFAULTS_BY_UNIT):
        raise ValueError(f"{key}.counts is not one of {', '.join(_DEFAULTS_BY_UNIT)}")
    # The defaults depend on k and n, so those two are validated first.
    counts = entry_from_all_fields(key, {"k": fields.get("k"), "n": fields.get("n")})
    with_defaults = _defaults(key, unit, Count(counts.k, counts.n)) | fields
    all_fields = {name: value for name, value in with_defaults.items() if value is not None}
    all_fields["outputs"] = _decode_outputs(key, all_fields, unit)
    return entry_from_all_fields(key, all_fields)


def entry_from_all_fields(key: str, fields: Mapping[str, Any]) -> BaselineEntry:
    """Returns the entry that has exactly these fields, or raises a ValueError."""
    # The class has defaults for k and n, but a file must give both.
    plain = {"k": None, "n": None, **fields, "key": key}
    # Validating it inside a dictionary puts the key into the error's message.
    return codec.from_plain(dict[str, BaselineEntry], {key: plain})[key]


def _unit_of(entry: BaselineEntry) -> str:
    if entry.metric:
        return "outputs" if entry.sampled else "votes"
    return "runs" if entry.confirmable else "trials"


def _defaults(key: str, unit: str, count: Count) -> dict[str, object]:
    """Returns the value that each field has if a line with this key, unit and count omits it."""
    if unit in ("outputs", "votes"):  # The check is a metric, whose name ends the key.
        id, _, metric = key.rpartition("::")
    else:
        id, metric = key, ""
    from_key = {"id": id or key, "metric": metric, "case": CaseId.parse(id).question}
    defaults: dict[str, object] = {name: value for name, value in from_key.items() if value}
    defaults["verdict"] = "PASS" if is_reliable(count) else "FAIL"
    return defaults | _DEFAULTS_BY_UNIT[unit]


def _without_defaults(
    fields: Mapping[str, object], defaults: Mapping[str, object]
) -> dict[str, Any]:
    """Leaves out the fields that have their default. Outside `defaults`, that is False or []."""
    needed = {}
    for name, value in fields.items():
        if name in defaults:
            has_default_value = value == defaults[name]
        else:
            has_default_value = value is False or value == []
        if not has_default_value:
            needed[name] = value
    return needed


def _encode_outputs(entry: BaselineEntry) -> dict[str, str]:
    """Returns the fields that stand for the entry's `outputs` in its line.

    "passes" and "first_votes" have a + or a - for each output, as in "++-++". Each is left out if
    it can be inferred. "output" is the fingerprint, if all the outputs have the same one.
    """
    passes = _marks(output.passed for output in entry.outputs)
    first_votes = _marks(output.first for output in entry.outputs)
    fingerprints = {output.fingerprint for output in entry.outputs}
    fields = {}
    if "+" in passes and "-" in passes:
        fields["passes"] = passes
    if first_votes != passes:
        fields["first_votes"] = first_votes
    if len(fingerprints) == 1:
        fields["output"] = fingerprints.pop()
    return fields


def _decode_outputs(key: str, fields: Mapping[str, Any], unit: str) -> list[dict[str, object]]:
    """Returns the entry's `outputs` as plain values, from the fields of `_encode_outputs`."""
    if unit == "outputs":
        failures = fields["n"] - fields["k"]
        passes = fields.get("passes", "+" * fields["k"] + "-" * failures)
    elif "output" in fields:  # The line counts the votes on a single output.
        passes = "+" if fields.get("verdict") == "PASS" else "-"
    else:
        return []
    first_votes = fields.get("first_votes", passes)
    for marks in (passes, first_votes):
        is_valid = isinstance(marks, str) and set(marks) <= {"+", "-"} and len(marks) == len(passes)
        if not is_valid:
            raise ValueError(f"{key} must have a + or a - for each output, and not {marks!r}")
    return [
        {
            "fingerprint": fields.get("output", f"unknown {index}"),
            "passed": passes[index] == "+",
            "first": first_votes[index] == "+",
        }
        for index in range(len(passes))
    ]


def _marks(passes: Iterable[bool]) -> str:
    return "".join("+" if passed else "-" for passed in passes)
