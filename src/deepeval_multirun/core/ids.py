"""A case's id, which is text only where it is shown or stored."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

_MARKS = {
    "number": "#{}",
    "repeat": " (repeat {})",
    "run": " (run {})",
    "again": " ({})",
    "output": " (output {})",
}
_TEXT = re.compile(
    r"(.*?)(?:(?:^|(?<=.)#)case-([0-9a-f]{12}))?"
    r"(?:#N)?(?: \(repeat N\))?(?: \(run N\))?(?: \(N\))?(?: \(output N\))?".replace(
        "N", "([1-9][0-9]{0,8})"
    ),
    re.DOTALL,
)
# pytest numbers a parameter that it cannot name, as in "[golden3]".
_PARAMETER_NUMBER = re.compile(r"(?<=[A-Za-z_])\d+(?=[-\]])")
_PLACE_OR_FINGERPRINT = re.compile(r"~[0-9a-f]{8}|\d+")
_FINGERPRINT = re.compile(r"~[0-9a-f]{8}[-\]]")


def function_of(test: str) -> str:
    """A test's node id without its parameters."""
    return test.partition("[")[0]


def family_of(test: str) -> str:
    """The same for the tests whose ids differ only in their parameters' numbers or fingerprints."""
    function, bracket, parameters = test.partition("[")
    return function + bracket + _PLACE_OR_FINGERPRINT.sub("", parameters)


def is_fingerprinted(test: str) -> bool:
    """Whether the id names a parameter by what it asks, as in "test_bot[golden~6d1318ff]"."""
    return bool(_FINGERPRINT.search(test))


@dataclass(frozen=True, slots=True)
class CaseId:
    """Each number is 0 where it does not apply."""

    base: str
    """A name that the user chose, a test's node id, or nothing."""
    question: str | None = None
    """The fingerprint of the input, for a case in a batch or outside any test."""
    number: int = 0
    """From 2: among the cases of a test, or of a batch that ask one question."""
    repeat: int = 0
    """From 2: which of pytest-repeat's repeats."""
    run: int = 0
    """Which run of a rerun test."""
    again: int = 0
    """From 2: the test judged this case before."""
    output: int = 0
    """Which of the application's outputs."""

    @classmethod
    def parse(cls, text: str) -> CaseId:
        base, question, *numbers = _TEXT.fullmatch(text).groups()  # type: ignore[union-attr]
        return cls(base, question, *(int(each or 0) for each in numbers))

    def __str__(self) -> str:
        head = "#".join(filter(None, (self.base, self.question and f"case-{self.question}")))
        marks = (mark.format(n) for name, mark in _MARKS.items() if (n := getattr(self, name)))
        return head + "".join(marks)

    def nth(self, field: str, count: int) -> CaseId:
        """For the fields that count from 2, since the first of its kind has no mark."""
        return replace(self, **{field: count}) if count > 1 else self  # type: ignore[arg-type]

    @property
    def case(self) -> CaseId:
        """The same for every run and output of a case."""
        once = replace(self, run=0, again=0, output=0)
        # A name can end as a mark does, and must come out the same with and without a real one.
        return self if once == self else CaseId.parse(str(once)).case

    @property
    def place(self) -> CaseId:
        """Without the numbers that shift when another case is put before this one."""
        return CaseId(_PARAMETER_NUMBER.sub("", self.base), self.question, 0, self.repeat, self.run)

    @property
    def in_file(self) -> CaseId | None:
        """Without the path of its test's file. None if it is no test's."""
        test = self.base.partition("::")[2]
        return replace(self, base=test) if test else None
