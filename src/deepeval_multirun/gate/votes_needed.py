"""How many votes a check needs on one output, where failures are confirmed against a baseline."""

from __future__ import annotations

from collections.abc import Mapping

from deepeval_multirun.gate.index import Check
from deepeval_multirun.gate.must_pass import MustPass
from deepeval_multirun.gate.saving import Saving, may_get_a_new_line
from deepeval_multirun.records import Record, VotesNeeded
from deepeval_multirun.storage.entry import Entry


def at_first_sight(
    case: Record, baseline: Mapping[str, Check], saving: Saving | None, must_pass: MustPass
) -> dict[str, VotesNeeded]:
    """Screens the first output of a case. The checks that are left out get all their votes.

    A wrong failure is caught by the votes and outputs that follow it. A wrong pass is not, so a
    check that must pass is never screened. One that is known to fail cannot turn the run red, so
    it needs no second vote either way.
    """
    return {
        metric.name: "one" if check.is_known_to_fail else "one if it passes"
        for metric in case.series
        if (check := baseline.get(metric.name)) and only_needs_a_verdict(check, saving)
        # The line has the tags of all the assertions that judge the case, also of later ones.
        if not (must_pass.covers(Entry.of(case, metric)) or must_pass.covers(check.line))
    }


def only_needs_a_verdict(check: Check | None, saving: Saving | None) -> bool:
    """Whether a check's outputs are only compared with its line, and are no samples for one."""
    return bool(check and check.is_comparable and not may_get_a_new_line(check, saving))
