"""A baseline's lines, which leave out all that their key tells or that is usually so.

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
from deepeval_multirun.storage.entry import Entry

_NOT_STORED = ("key", "output", "replayed", "luck")
_MARKS = {True: "+", False: "-"}
# What a line's k and n count, and what usually goes with that. Most lines count outputs.
_USUAL: dict[str, dict[str, object]] = {
    "outputs": {"sampled": True, "confirmable": True, "drawn": "new processes", "votes": "3 of 5"},
    "votes": {"votes": "3 of 5"},
    "runs": {"confirmable": True, "drawn": "new processes"},
    "trials": {},
}


def line_of(record: Record, series: Series) -> Entry:
    """A check as the baseline keeps it, under an id that holds no place in a list."""
    entry = replace(Entry.of(record, series), id=lasting_id(record))
    return replace(entry, key=_key_of(entry))


def lasting_id(record: Record) -> str:
    """A case that has no name is known by its test and by what it asks."""
    if record.named:
        return record.id
    id = replace(CaseId.parse(record.id), again=0)
    if record.lasting_test and id.base == record.test:
        id = replace(id, base=record.lasting_test)
    if record.kind == "votes" and record.case and not id.question:
        id = replace(id, question=record.case, number=0)
    return str(id)


class FreeKeys:
    """Numbers a line whose key is taken, as where one test asks a question about two documents."""

    def __init__(self, taken: Container[str]) -> None:
        self._taken = taken
        self._tried: Counter[str] = Counter()

    def give(self, line: Entry) -> Entry:
        while True:
            self._tried[_key_of(line)] += 1
            id = CaseId(str(line.id)).nth("again", self._tried[_key_of(line)])
            numbered = replace(line, id=str(id))
            if _key_of(numbered) not in self._taken:
                return replace(numbered, key=_key_of(numbered))


def to_fields(line: Entry) -> dict[str, Any]:
    plain = codec.to_plain(line)
    fields = {name: value for name, value in plain.items() if name not in _NOT_STORED}
    if line.version or not line.id:
        return _without(fields | {"version": line.version or 1}, {})
    counts = _what_it_counts(line)
    usual = _usual(line.key, counts, line.k, line.n)
    del fields["outputs"]
    unusual = _without(dict.fromkeys(usual) | fields, usual)
    head = {"k": line.k, "n": line.n} | ({} if counts == "outputs" else {"counts": counts})
    return head | _outputs_in_short(line) | unusual


def from_fields(key: str, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of the `Entry` that a line of version 4 stands for. They are not checked yet."""
    if "version" in fields:
        return fields
    counts, k, n = fields.get("counts", "outputs"), fields.get("k"), fields.get("n")
    if not (isinstance(counts, str) and counts in _USUAL):
        raise ValueError(f"{key}.counts is not one of {', '.join(_USUAL)}")
    counted = codec.from_plain(dict[str, Entry], {key: {"k": k, "n": n}})[key]
    whole = _usual(key, counts, counted.k, counted.n) | fields
    whole = {name: value for name, value in whole.items() if value is not None}
    return whole | {"outputs": _outputs_in_full(key, whole, counts)}


def _key_of(line: Entry) -> str:
    return f"{line.id}::{line.metric}" if line.metric else str(line.id)


def _what_it_counts(line: Entry) -> str:
    if line.metric:
        return "outputs" if line.sampled else "votes"
    return "runs" if line.confirmable else "trials"


def _usual(key: str, counts: str, k: int, n: int) -> dict[str, object]:
    id, _, metric = key.rpartition("::") if counts in ("outputs", "votes") else (key, "", "")
    verdict = "PASS" if is_reliable(Count(k, n)) else "FAIL"
    told = {"id": id or key, "metric": metric, "case": CaseId.parse(id).question}
    return {name: v for name, v in told.items() if v} | {"verdict": verdict} | _USUAL[counts]


def _without(fields: Mapping[str, object], usual: Mapping[str, object]) -> dict[str, Any]:
    """Leaves out what is usual, and what is false or empty unless something else is usual."""

    def is_needed(name: str, value: object) -> bool:
        return value != usual[name] if name in usual else value is not False and value != []

    return {name: value for name, value in fields.items() if is_needed(name, value)}


def _outputs_in_short(line: Entry) -> dict[str, str]:
    """Each output's verdict and first vote as a mark, and its fingerprint if all have the same."""
    passes = _marks(each.passed for each in line.outputs)
    first_votes = _marks(each.first for each in line.outputs)
    fingerprints = {each.fingerprint for each in line.outputs}
    short = {}
    if len(set(passes)) > 1:
        short["passes"] = passes
    if first_votes != passes:
        short["first_votes"] = first_votes
    if len(fingerprints) == 1:
        short["output"] = fingerprints.pop()
    return short


def _outputs_in_full(key: str, fields: Mapping[str, Any], counts: str) -> list[dict[str, object]]:
    if counts == "outputs":
        k, n = fields["k"], fields["n"]
        passes = fields.get("passes", "+" * k + "-" * (n - k))
    elif "output" in fields:
        passes = _MARKS[fields.get("verdict") == "PASS"]
    else:
        return []
    first_votes = fields.get("first_votes", passes)
    for marks in (passes, first_votes):
        if not isinstance(marks, str) or marks.strip("+-") or len(marks) != len(passes):
            raise ValueError(f"{key} must have a + or a - for each output, and not {marks!r}")
    return [
        {
            "fingerprint": fields.get("output", f"unknown {number}"),
            "passed": passed == "+",
            "first": first == "+",
        }
        for number, (passed, first) in enumerate(zip(passes, first_votes, strict=True))
    ]


def _marks(passes: Iterable[bool]) -> str:
    return "".join(_MARKS[each] for each in passes)
