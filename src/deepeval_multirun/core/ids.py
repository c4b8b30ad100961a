"""The ids of cases and of pytest's tests.

A case's id is shown and stored as text. `CaseId` builds that text and takes it apart again. This id
has every part, though a real one has few:

    test_bot.py::test_bot[golden3]#case-6d1318ff5026#2 (repeat 3) (run 4) (5) (output 6)

They are, in order, the fields of `CaseId`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

_NUMBER = "[1-9][0-9]{0,8}"
# Every part is optional and the base takes whatever is left, so this matches any text.
_CASE_ID = re.compile(
    r"(?P<base>.*?)"
    # A "#" stands between the base and the question only if there is a base.
    r"(?:(?:^|(?<=.)#)case-(?P<question>[0-9a-f]{12}))?"
    rf"(?:#(?P<number>{_NUMBER}))?"
    rf"(?: \(repeat (?P<repeat>{_NUMBER})\))?"
    rf"(?: \(run (?P<run>{_NUMBER})\))?"
    rf"(?: \((?P<again>{_NUMBER})\))?"
    rf"(?: \(output (?P<output>{_NUMBER})\))?",
    re.DOTALL,
)
# pytest numbers a parameter that it cannot name, as in "[golden3]".
_PARAMETER_NUMBER = re.compile(r"(?<=[A-Za-z_])\d+(?=[-\]])")
# In a lasting id, a fingerprint takes the place of that number, as in "[golden~6d1318ff]".
_PARAMETER_FINGERPRINT = re.compile(r"~[0-9a-f]{8}[-\]]")
_ANY_FINGERPRINT_OR_NUMBER = re.compile(r"~[0-9a-f]{8}|\d+")


def without_parameters(test: str) -> str:
    """Returns a test's node id without its parameters."""
    return test.partition("[")[0]


def without_parameter_numbers(test: str) -> str:
    """Returns a test's node id without the numbers and fingerprints in its parameters.

    So "test_bot[golden3]" and "test_bot[golden~6d1318ff]" both give "test_bot[golden]".
    """
    function, bracket, parameters = test.partition("[")
    return function + bracket + _ANY_FINGERPRINT_OR_NUMBER.sub("", parameters)


def has_fingerprinted_parameter(test: str) -> bool:
    """Returns whether the id has a parameter's fingerprint, as "test_bot[golden~6d1318ff]" has."""
    return bool(_PARAMETER_FINGERPRINT.search(test))


@dataclass(frozen=True, slots=True)
class CaseId:
    """The parts of a case's id. A number is 0 where it does not apply, and is then not written."""

    base: str
    """A name that the user chose, a test's node id, or nothing."""
    question: str | None = None
    """The fingerprint of the input, for a case in a batch or outside any test."""
    number: int = 0
    """Which of a test's cases this is, or which of a batch's cases with one input. From 2."""
    repeat: int = 0
    """Which of pytest-repeat's repeats judged the case. From 2."""
    run: int = 0
    """Which run of a marked test judged the case. From 1."""
    again: int = 0
    """Which use of this id it is, as when one test judges the same case twice. From 2."""
    output: int = 0
    """Which of the application's outputs for the case this is. From 1."""

    @classmethod
    def parse(cls, text: str) -> CaseId:
        parts = _CASE_ID.fullmatch(text)
        assert parts is not None
        return cls(
            base=parts["base"],
            question=parts["question"],
            number=int(parts["number"] or 0),
            repeat=int(parts["repeat"] or 0),
            run=int(parts["run"] or 0),
            again=int(parts["again"] or 0),
            output=int(parts["output"] or 0),
        )

    def __str__(self) -> str:
        text = self.base
        if self.question:
            separator = "#" if self.base else ""
            text += f"{separator}case-{self.question}"
        if self.number:
            text += f"#{self.number}"
        if self.repeat:
            text += f" (repeat {self.repeat})"
        if self.run:
            text += f" (run {self.run})"
        if self.again:
            text += f" ({self.again})"
        if self.output:
            text += f" (output {self.output})"
        return text

    def nth(self, field: str, count: int) -> CaseId:
        """Returns this id with `field` set to `count`, or unchanged if it is the first of its kind.

        It is for the fields that count from 2: "number", "repeat" and "again".
        """
        if count <= 1:
            return self
        return replace(self, **{field: count})  # type: ignore[arg-type]

    @property
    def case(self) -> CaseId:
        """The id that all the runs and outputs of this case share."""
        stripped = replace(self, run=0, again=0, output=0)
        if stripped == self:
            return self
        # A user's name can itself end like a suffix, as "Invoice (2)" does. Stripping until nothing
        # is left gives the same id for "Invoice (2)" and for "Invoice (2) (run 1)".
        return CaseId.parse(str(stripped)).case

    @property
    def without_shifting_numbers(self) -> CaseId:
        """This id without the numbers that shift when another case is put before this one."""
        base = _PARAMETER_NUMBER.sub("", self.base)
        return CaseId(base, self.question, repeat=self.repeat, run=self.run)

    @property
    def without_file(self) -> CaseId | None:
        """This id without the path of its test's file. None if its base is not a node id."""
        test = self.base.partition("::")[2]
        return replace(self, base=test) if test else None
