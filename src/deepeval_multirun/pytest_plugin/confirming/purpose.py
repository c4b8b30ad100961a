"""What all the tests of a run share while their outputs are drawn."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field

from deepeval_multirun.engine.origin import new_run_id
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.gate.index import BaselineIndex, Check
from deepeval_multirun.gate.saving import Saving
from deepeval_multirun.pytest_plugin.inventory import Inventory
from deepeval_multirun.records import Record
from deepeval_multirun.stats.confirming import passes_to_be_reliable
from deepeval_multirun.stats.rules import Early
from deepeval_multirun.storage.entry import Entry


@dataclass(frozen=True)
class Purpose:
    """What a run draws outputs for."""

    baseline: BaselineIndex
    samples: int
    """The outputs that a baseline has of each check."""
    saving: Saving | None
    screen: bool
    """Whether a check of the baseline passes on its first vote."""
    inventory: Inventory
    claimed: dict[str, str | None] = field(default_factory=dict)
    """The test that has each line so far, by the line's key."""
    first_questions: set[tuple[str, str]] = field(default_factory=set)
    """What each numbered test asked first in the first round, with the test's function."""
    run_id: str = field(default_factory=new_run_id)

    @property
    def rule_for_new(self) -> Early:
        return Early(limit=self.samples, needed=passes_to_be_reliable(self.samples))

    def find(self, case: Record, taken: Container[str]) -> dict[str, Check]:
        """Finds a case's checks while the run is still going on, and later tests are not known."""
        if shared := self.baseline.find_for_repeat(case):
            return shared
        is_free = self.baseline.taking_from(
            lambda line: not self.inventory.may_exist(str(line.judged_in))
        )

        def may_take(case: Record, line: Entry) -> bool:
            return self.claimed.get(line.key, case.test) == case.test and is_free(case, line)

        checks = self.baseline.find(case, may_take, taken)
        self.claimed.update((check.line.key, case.test) for check in checks.values())
        return checks

    def broken_so_far(self) -> int:
        """The cases that were found broken, also by xdist's other workers."""
        with current_run().ledger.open() as values:
            return int(values[f"broken in {self.run_id}"])

    def add_broken(self, cases: int) -> None:
        with current_run().ledger.open() as values:
            values[f"broken in {self.run_id}"] += cases
