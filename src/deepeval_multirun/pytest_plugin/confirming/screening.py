"""--multirun-screen: finds a case's lines in the baseline before its first vote is cast."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from deepeval_multirun.gate.votes_needed import at_first_sight
from deepeval_multirun.pytest_plugin.cases import TestRecords
from deepeval_multirun.pytest_plugin.confirming.purpose import Purpose
from deepeval_multirun.records import Record, VotesNeeded


@dataclass(frozen=True)
class Screening:
    """Screens the assertions in the first run of one test."""

    records: TestRecords
    purpose: Purpose
    used_lines: set[str] = field(default_factory=set)
    """A line is of one check. If the test judges the same question again, that check is new."""

    def votes_needed(self, case: Record) -> dict[str, VotesNeeded]:
        if not self.purpose.screen:
            return {}
        case = self.records.tied(replace(case, id=str(self.records.id_of(case))))
        checks = self.purpose.find(case, self.used_lines)
        self.used_lines.update(check.line.key for check in checks.values())
        return at_first_sight(case, checks, self.purpose.saving, self.records.must_pass)
