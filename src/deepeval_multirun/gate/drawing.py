"""Says how much a run must draw for each check: outputs for a new entry, and votes on an output.

`standing.py` asks for the outputs that confirm a failure. A run that saves its baseline needs
further outputs for the new entries, each with all its votes. Outputs that will not be saved can do
with fewer votes.

In every function, `baseline` has the baseline's checks for one case by name, `outputs_per_entry` is
the number of outputs in a new entry, and `mode` is None if the run does not save.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from deepeval_multirun.gate.index import BaselineCheck
from deepeval_multirun.gate.must_pass import MustPass
from deepeval_multirun.gate.outputs import rule_for_new_entry
from deepeval_multirun.gate.saving import PASSES_TO_MEND, SaveMode
from deepeval_multirun.records import Record, Series, VotingMode
from deepeval_multirun.stats.rules import Fixed, Outcome
from deepeval_multirun.storage.entry import BaselineEntry


def checks_to_draw(
    outputs: Sequence[Record],
    baseline: Mapping[str, BaselineCheck],
    outputs_per_entry: int,
    mode: SaveMode | None,
) -> frozenset[str]:
    """Returns the names of a case's checks that need another output for their new entries."""
    return frozenset(
        name
        for name, verdicts in _verdicts_for_entries(outputs).items()
        if len(verdicts) < _outputs_needed(verdicts, baseline.get(name), outputs_per_entry, mode)
    )


def rules_for_new_entries(
    outputs: Sequence[Record],
    baseline: Mapping[str, BaselineCheck],
    outputs_per_entry: int,
    mode: SaveMode | None,
) -> dict[str, Fixed]:
    """Returns the rule of each of a case's checks whose outputs were drawn for a new entry."""
    return {
        name: rule_for_new_entry(len(verdicts))
        for name, verdicts in _verdicts_for_entries(outputs).items()
        if _outputs_needed(verdicts, baseline.get(name), outputs_per_entry, mode) > 0
    }


def _verdicts_for_entries(outputs: Sequence[Record]) -> dict[str, list[Series]]:
    """Returns each check's votes on each output, unless its metric gives only a score.

    Advisory checks are included, since they get entries too.
    """
    verdicts = defaultdict(list)
    for output in outputs:
        for votes in output.series:
            if not votes.score_only:
                verdicts[votes.name].append(votes)
    return verdicts


def _outputs_needed(
    verdicts: Sequence[Series],
    check: BaselineCheck | None,
    outputs_per_entry: int,
    mode: SaveMode | None,
) -> int:
    """Returns how many outputs a check's new entry needs, or 0 if it is not to get one."""
    if not _may_get_new_entry(check, mode):
        return 0
    if mode is SaveMode.UPDATE and check and check.is_comparable:
        # The check is not watched. Its entry can be mended for as long as every output passes.
        has_only_passed = all(votes.outcome is Outcome.PASS for votes in verdicts)
        return PASSES_TO_MEND if has_only_passed else 0
    return outputs_per_entry


def _may_get_new_entry(check: BaselineCheck | None, mode: SaveMode | None) -> bool:
    if mode is SaveMode.UPDATE and check and check.is_comparable:
        # An update leaves alone an unchanged check that is watched or advisory.
        return check.rule is None and not check.entry.advisory
    return mode is not None


def votes_when_screening(
    case: Record, baseline: Mapping[str, BaselineCheck], mode: SaveMode | None, must_pass: MustPass
) -> dict[str, VotingMode]:
    """Returns the votes that each check needs on the first output of a case that is screened.

    A check that is not in the result gets all its votes. A wrong failure is caught by the votes and
    outputs that follow it. A wrong pass is not, so a check that must pass is never screened.
    """
    votes_needed: dict[str, VotingMode] = {}
    for series in case.series:
        check = baseline.get(series.name)
        if check is None or not only_needs_a_verdict(check, mode):
            continue
        # The entry has the tags of all the assertions that judge the case, also of later ones.
        if must_pass.covers(BaselineEntry.from_record(case, series)) or must_pass.covers(
            check.entry
        ):
            continue
        # A check that is known to fail cannot turn the run red, so it needs no second vote.
        votes_needed[series.name] = "one" if check.is_known_to_fail else "one if it passes"
    return votes_needed


def only_needs_a_verdict(check: BaselineCheck | None, mode: SaveMode | None) -> bool:
    """Returns whether a check's outputs are only compared with its entry, and will not be saved.

    Voting on such an output may stop as soon as its verdict is settled.
    """
    return check is not None and check.is_comparable and not _may_get_new_entry(check, mode)
