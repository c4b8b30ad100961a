"""What a pytest run does with its baseline at the end: compares with it, and saves to it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from deepeval_multirun import gate
from deepeval_multirun.gate import policy
from deepeval_multirun.gate.notes import NOT_CONFIRMED, SAMPLE_MORE, listing
from deepeval_multirun.gate.saving import Saving
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.pytest_plugin.commands import commands_for
from deepeval_multirun.pytest_plugin.fates import Fate
from deepeval_multirun.pytest_plugin.inventory import Inventory
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.storage import files
from deepeval_multirun.storage.baseline import read_baseline
from deepeval_multirun.storage.entry import Entry

_BASELINE, _SAVE = "multirun_baseline", "multirun_save_baseline"


def how_it_saves(config: pytest.Config) -> Saving | None:
    if config.getoption(options.UPDATE):
        return Saving.UPDATE
    return Saving.SAVE if config.getoption(options.ACCEPT) or options.given(config, _SAVE) else None


def path_to_compare_with(config: pytest.Config) -> Path | None:
    """A run that accepts whatever it draws is compared with nothing."""
    return None if config.getoption(options.ACCEPT) else options.path(config, _BASELINE)


class Keeping:
    def __init__(
        self, config: pytest.Config, inventory: Inventory, shown: Callable[[Path], str]
    ) -> None:
        """Refuses a baseline that cannot be read or written, before any test has run."""
        self._config, self._inventory, self._shown = config, inventory, shown
        self._how, self._path = how_it_saves(config), path_to_compare_with(config)
        self._target = self._how and (
            options.path(config, _SAVE) or options.path(config, _BASELINE)
        )
        read = cache(read_baseline)  # Both are often one file.
        self._baseline = read(self._path) if self._path else None
        self._saved_before = (read(self._target) if self._target else None) or {}
        if self._target:
            option = _SAVE if options.given(config, _SAVE) else _BASELINE
            files.check_writable(self._target, options.flag(option))
        self._deterministic = options.is_on(config, "multirun_deterministic")
        self._must_be_complete = options.is_on(config, options.COMPLETE)
        self.comparison: gate.BaselineCheck | None = None
        self._absent: dict[Fate, list[Entry]] = {fate: [] for fate in Fate}
        """The lines that no case claimed."""

    @property
    def lines(self) -> list[Entry]:
        return [*(self._baseline or {}).values(), *self._saved_before.values()]

    def compare(self, records: Sequence[Record]) -> Iterator[Notice]:
        if not self._path:
            return
        commands, shown = commands_for(self._config), self._shown(self._path)
        if self._baseline is None:
            if self._how is not Saving.UPDATE:
                make_one = "" if self._how else f" Make one with: {commands.update}"
                text = f"There is no baseline {shown} yet, so nothing was compared.{make_one}"
                yield Notice(
                    text, failed=self._must_be_complete and not self._how, about="baseline"
                )
            return
        fates = self._inventory.fates(self._baseline, records)
        crashed = self._inventory.ended_in_an_error()

        def is_missed(line: Entry) -> bool:
            """A test that was deselected is no news, and one that crashed is told as such."""
            return fates.of(line) is not Fate.NOT_SELECTED and line.judged_in not in crashed

        check = self.comparison = gate.compare(
            records,
            self._baseline,
            deterministic=self._deterministic,
            is_gone=fates.is_gone,
            is_missed=is_missed,
        )
        for line in check.absent:
            self._absent[fates.of(line)].append(line)
        can_confirm = any(line.confirmable for line in self._baseline.values())
        if options.is_confirming(self._config) and not (can_confirm or self._how):
            yield Notice(NOT_CONFIRMED, about="baseline")
            notes = [each for each in check.remarks if each.text != SAMPLE_MORE]
            check = self.comparison = replace(check, remarks=notes, is_out_of_date=True)
        yield from policy.on_baseline(check, shown)
        if check.regressions or not self._how:
            yield from policy.advice(check, records, commands)

    def why_not_to_save(self, records: Sequence[Record], notices: Sequence[Notice]) -> str | None:
        if reason := policy.why_not_to_save(records, notices):
            return reason
        if policy.on_must_pass(records) and not self._config.getoption(options.ACCEPT):
            return "a check that must pass failed"
        if self._how is Saving.UPDATE and self._saved_before:
            return None  # It may still have lines to remove.
        return policy.why_nothing_to_save(records)

    @property
    def saves(self) -> bool:
        return self._how is not None

    def save(self, records: Sequence[Record]) -> list[str]:
        """Gives the lines that say what changed."""
        assert self._how
        assert self._target
        gate.entries_of(records)  # Refuses cases that share an id.
        fates = self._inventory.fates(self._saved_before, records)

        def is_gone(line: Entry) -> bool:
            was_there = line.key in self._saved_before  # Another run may have saved more since.
            return was_there and fates.is_gone(line)

        said = policy.save(records, self._target, self._shown(self._target), self._how, is_gone)
        if self.comparison and self._how is Saving.UPDATE:
            # What was new, changed or gone is so no longer, and `said` tells what is watched now.
            self._absent[Fate.GONE].clear()
            skipped = (line.key for line in self._absent[Fate.SKIPPED])
            notes = list(listing("Kept, as their tests were skipped or judged nothing", skipped))
            notes = notes if records else self.comparison.remarks  # Those say why there are none.
            self.comparison = replace(self.comparison, remarks=notes, changed=[], watched=None)
        return said

    def on_completeness(self) -> Notice | None:
        """With --multirun-complete, every line of the selected tests must have been compared."""
        if not (self._must_be_complete and (check := self.comparison)):
            return None
        selected = [*self._absent[Fate.SKIPPED], *self._absent[Fate.GONE]]
        return policy.on_completeness(replace(check, absent=selected).missing, check.total)
