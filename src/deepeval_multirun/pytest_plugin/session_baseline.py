"""Compares a finished session with its baseline, and saves the session's checks to it.

The statistics and the rules for saving are in `gate/`. This module adds what only pytest knows: the
options, and whether the test behind an unmatched entry has gone or just did not run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from deepeval_multirun import gate
from deepeval_multirun.gate import policy
from deepeval_multirun.gate.notes import CANNOT_CONFIRM_NOTE, CONFIRMING_ADVICE, listing_note
from deepeval_multirun.gate.saving import SaveMode
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.pytest_plugin.absent_entries import Absence
from deepeval_multirun.pytest_plugin.inventory import Inventory
from deepeval_multirun.pytest_plugin.suggested_commands import commands_for
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.storage import files
from deepeval_multirun.storage.baseline import read_baseline
from deepeval_multirun.storage.entry import BaselineEntry


def saving_mode(config: pytest.Config) -> SaveMode | None:
    """Returns how the session saves its baseline, or None if it saves none."""
    if config.getoption(options.UPDATE):
        return SaveMode.UPDATE
    if config.getoption(options.ACCEPT) or options.lookup(config, options.SAVE_BASELINE):
        return SaveMode.SAVE
    return None


def path_to_compare_with(config: pytest.Config) -> Path | None:
    """Returns the baseline's path, or None under --multirun-accept, which compares nothing."""
    if config.getoption(options.ACCEPT):
        return None
    return options.get_path(config, options.BASELINE)


class SessionBaseline:
    """The baseline that a session is compared with, and the one that it saves to."""

    def __init__(
        self, config: pytest.Config, inventory: Inventory, display_path: Callable[[Path], str]
    ) -> None:
        """Raises a ConfigError, before any test runs, if a baseline cannot be read or written."""
        self._config = config
        self._inventory = inventory
        self._display_path = display_path
        self._saving = saving_mode(config)
        read = cache(read_baseline)  # The two paths are often the same.

        self._compare_path = path_to_compare_with(config)
        self._baseline = read(self._compare_path) if self._compare_path else None

        self._save_path: Path | None = None
        self._saved_at_start: Mapping[str, BaselineEntry] = {}
        if self._saving:
            has_own_path = options.lookup(config, options.SAVE_BASELINE)
            option_name = options.SAVE_BASELINE if has_own_path else options.BASELINE
            self._save_path = options.get_path(config, option_name)
            assert self._save_path  # `options.check_combinations` has seen to that.
            self._saved_at_start = read(self._save_path) or {}
            files.check_writable(self._save_path, options.flag(option_name))

        self._is_deterministic = options.is_on(config, options.DETERMINISTIC)
        self._must_be_complete = options.is_on(config, options.COMPLETE)
        self.comparison: gate.BaselineComparison | None = None
        """What `compare` found, if there was a baseline to compare with."""
        self._absent: dict[Absence, list[BaselineEntry]] = {absence: [] for absence in Absence}
        """The entries that matched no case, by the reason for that."""

    @property
    def entries(self) -> list[BaselineEntry]:
        """The entries of both baselines, as they were when the session started."""
        return [*(self._baseline or {}).values(), *self._saved_at_start.values()]

    @property
    def is_saving(self) -> bool:
        return self._saving is not None

    def compare(self, records: Sequence[Record]) -> Iterator[Notice]:
        """Compares the records with the baseline, and yields the verdicts and advice on that."""
        if not self._compare_path:
            return
        commands = commands_for(self._config)
        shown_path = self._display_path(self._compare_path)
        if self._baseline is None:
            if self._saving is not SaveMode.UPDATE:
                yield self._no_baseline_notice(shown_path, commands.update)
            return

        comparison = self._run_gate(records, self._baseline)
        can_confirm = any(entry.confirmable for entry in self._baseline.values())
        if options.is_confirming(self._config) and not can_confirm and not self._saving:
            yield Notice(CANNOT_CONFIRM_NOTE, about="baseline")
            remarks = [remark for remark in comparison.notes if remark.text != CONFIRMING_ADVICE]
            comparison = replace(comparison, notes=remarks, is_out_of_date=True)
        self.comparison = comparison
        yield from policy.comparison_notices(comparison, shown_path)
        if comparison.regressions or not self._saving:
            yield from policy.advice_notices(comparison, records, commands)

    def _no_baseline_notice(self, shown_path: str, update_command: str) -> Notice:
        text = f"There is no baseline {shown_path} yet, so nothing was compared."
        if self._saving:
            return Notice(text, about="baseline")
        text += f" Make one with: {update_command}"
        return Notice(text, failed=self._must_be_complete, about="baseline")

    def _run_gate(
        self, records: Sequence[Record], baseline: Mapping[str, BaselineEntry]
    ) -> gate.BaselineComparison:
        """Returns the gate's comparison, and sorts the entries that it left unmatched."""
        absences = self._inventory.absence_classifier(baseline, records)
        failed_midway = self._inventory.tests_that_failed_midway()

        def is_worth_listing(entry: BaselineEntry) -> bool:
            # A deselected test is no news, and a test that crashed is reported as a crash.
            was_selected = absences.classify(entry) is not Absence.NOT_SELECTED
            return was_selected and entry.judged_in not in failed_midway

        comparison = gate.compare(
            records,
            baseline,
            deterministic=self._is_deterministic,
            is_gone=absences.is_gone,
            is_missed=is_worth_listing,
        )
        for entry in comparison.absent:
            self._absent[absences.classify(entry)].append(entry)
        return comparison

    def reason_not_to_save(
        self, records: Sequence[Record], notices: Sequence[Notice]
    ) -> str | None:
        """Returns why this session must not be saved, or None if it may be."""
        if reason := policy.why_not_to_save(records, notices):
            return reason
        if policy.must_pass_notice(records) and not self._config.getoption(options.ACCEPT):
            return "a check that must pass failed"
        if self._saving is SaveMode.UPDATE and self._saved_at_start:
            return None  # Even with no records, an update may have entries to remove.
        return policy.why_nothing_to_save(records)

    def save(self, records: Sequence[Record]) -> list[str]:
        """Saves the records to the baseline, and returns lines of text that say what changed."""
        assert self._saving
        assert self._save_path
        gate.entries_of(records)  # Raises if two cases share an id.
        absences = self._inventory.absence_classifier(self._saved_at_start, records)

        def is_gone(entry: BaselineEntry) -> bool:
            # An entry that another session has saved in the meantime must stay.
            return entry.key in self._saved_at_start and absences.is_gone(entry)

        shown_path = self._display_path(self._save_path)
        changes = policy.save(records, self._save_path, shown_path, self._saving, is_gone)
        if self.comparison and self._saving is SaveMode.UPDATE:
            self._absent[Absence.GONE].clear()
            self.comparison = self._after_update(self.comparison, has_records=bool(records))
        return changes

    def _after_update(
        self, comparison: gate.BaselineComparison, *, has_records: bool
    ) -> gate.BaselineComparison:
        """Returns the comparison without what the update has made untrue.

        Nothing is new, changed or gone any more, and the update's own text says what is watched.
        """
        remarks = comparison.notes  # If there are no records, these say why.
        if has_records:
            skipped_keys = (entry.key for entry in self._absent[Absence.SKIPPED])
            heading = "Kept, as their tests were skipped or judged nothing"
            remarks = list(listing_note(heading, skipped_keys))
        return replace(comparison, notes=remarks, changed=[], watched=None)

    def incompleteness_notice(self) -> Notice | None:
        """Under --multirun-complete, returns a failure if a selected check was not compared."""
        if not (self._must_be_complete and self.comparison):
            return None
        absent_though_selected = [*self._absent[Absence.SKIPPED], *self._absent[Absence.GONE]]
        not_compared = replace(self.comparison, absent=absent_though_selected).missing
        return policy.completeness_notice(not_compared, self.comparison.total)
