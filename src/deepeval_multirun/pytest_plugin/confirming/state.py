"""Holds what all the tests of a session share while their failures are confirmed.

That is the baseline, the options, which test has claimed which entry, and the count of broken
cases. Each xdist worker has its own copy, and only that count is shared between them.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field

from deepeval_multirun.engine.run import current_run, new_run_id
from deepeval_multirun.gate.index import BaselineCheck, BaselineIndex
from deepeval_multirun.gate.saving import SaveMode
from deepeval_multirun.gate.standing import MAX_BROKEN_CASES
from deepeval_multirun.pytest_plugin.inventory import Inventory
from deepeval_multirun.records import Record
from deepeval_multirun.stats.confirming import passes_to_be_reliable
from deepeval_multirun.stats.rules import Early
from deepeval_multirun.storage.entry import BaselineEntry


@dataclass(frozen=True)
class ConfirmingState:
    """The session's baseline and options for confirming, and what its tests have found so far."""

    baseline: BaselineIndex
    outputs_per_entry: int
    """How many outputs are drawn for a new entry of the baseline (--multirun-samples)."""
    saving: SaveMode | None
    is_screening: bool
    """Whether a check of the baseline may pass on its first vote (--multirun-screen)."""
    inventory: Inventory
    claiming_test_by_key: dict[str, str | None] = field(default_factory=dict)
    """The test that has claimed each entry of the baseline, by the entry's key."""
    first_questions: set[tuple[str, str]] = field(default_factory=set)
    """The function of each numbered test, with the first question that the test's run judged."""
    session_id: str = field(default_factory=new_run_id)

    @property
    def rule_for_new_checks(self) -> Early:
        """The rule by which a check that has no entry, and fails, must show that it is reliable."""
        limit = self.outputs_per_entry
        return Early(limit=limit, needed=passes_to_be_reliable(limit))

    def claim_checks(self, case: Record, used_keys: Container[str]) -> dict[str, BaselineCheck]:
        """Finds a case's checks in the baseline, by name, and claims their entries for its test.

        Later tests have not run yet, so a case gets another test's entry only if that test has gone
        or moved, and no other test has claimed it. The entries in `used_keys` are passed over.
        """
        if shared_by_repeats := self.baseline.find_for_repeat(case):
            return shared_by_repeats

        def is_gone(entry: BaselineEntry) -> bool:
            return not self.inventory.may_exist(str(entry.judged_in))

        is_available = self.baseline.may_take_if(is_gone)

        def may_take(case: Record, entry: BaselineEntry) -> bool:
            claiming_test = self.claiming_test_by_key.get(entry.key, case.test)
            return claiming_test == case.test and is_available(case, entry)

        checks = self.baseline.find(case, may_take, used_keys)
        for check in checks.values():
            self.claiming_test_by_key[check.entry.key] = case.test
        return checks

    def broken_cases_left(self) -> int:
        """Returns how many more cases may be found broken before the session stops confirming."""
        with current_run().ledger.open() as counts:
            return MAX_BROKEN_CASES - int(counts[self._broken_cases_key])

    def add_broken_cases(self, count: int) -> None:
        with current_run().ledger.open() as counts:
            counts[self._broken_cases_key] += count

    @property
    def _broken_cases_key(self) -> str:
        """The key of the count of broken cases in the ledger, which xdist's workers share."""
        return f"broken in {self.session_id}"
