"""Chooses whether a held test is run again in new processes, or in the first one.

New processes are the default, as only they make outputs anew that come from an import or a shared
fixture. But a failure must be confirmed in the way that its baseline was drawn, or the two pass
rates would not be comparable.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import pytest

from deepeval_multirun.gate.saving import SaveMode
from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest
from deepeval_multirun.records import Drawn, Notice
from deepeval_multirun.storage.entry import BaselineEntry

_NO_NEW_PROCESS = (
    "Tests are run again in this process, as {}. An output that is made at import or in a shared "
    "fixture is then drawn only once, so bad luck can look like a break."
)
_DRAWN_IN_ONE_PROCESS = (
    "Failures are confirmed in one process, as the baseline was drawn in one. To make every output "
    "a fresh run, draw it again with: {}"
)
_DRAWN_IN_NEW_PROCESSES = (
    "The baseline was drawn in new processes, but --multirun-same-process confirms in one, so an "
    "unchanged suite may be red more than 5% of the time. Draw it again with: {}"
)


def new_process_obstacle(config: pytest.Config) -> str | None:
    """Returns why a new process could not repeat this session, or None if it could."""
    if config.invocation_params.plugins:
        return "pytest.main was given plugins"
    worker_specs = config.getoption("tx", None) or []
    workers_are_local = all(spec.endswith("popen") for spec in worker_specs)
    if config.getoption("dist", None) == "each" or not workers_are_local:
        return "xdist runs the tests in other environments"
    return None


@dataclass(frozen=True)
class ProcessChooser:
    """Makes that choice for each test, and warns the user where it weakens confirming."""

    same_process_requested: bool
    obstacle: str | None
    """What `new_process_obstacle` returned in the controller."""
    command_to_redraw: str
    notify: Callable[[Notice], None]

    def choose_for(self, test: HeldTest) -> Drawn:
        from_new_processes = [entry.drawn == "new processes" for entry in _entries_to_match(test)]
        if self.same_process_requested:
            if any(from_new_processes):
                self.notify(Notice(_DRAWN_IN_NEW_PROCESSES.format(self.command_to_redraw)))
            return "one process"
        if self.obstacle:
            self.notify(Notice(_NO_NEW_PROCESS.format(self.obstacle)))
            return "one process"
        if not all(from_new_processes):
            self.notify(Notice(_DRAWN_IN_ONE_PROCESS.format(self.command_to_redraw)))
            return "one process"
        return "new processes"


def _entries_to_match(test: HeldTest) -> list[BaselineEntry]:
    """Returns the entries whose way of drawing the test's further runs should follow."""
    state = test.state
    if state.saving is SaveMode.SAVE:
        return []  # All the test's entries are about to be drawn anew.
    own_entries = test.confirmable_entries()
    if own_entries or state.saving:
        return own_entries
    return state.baseline.example_entries()  # A new test follows the rest of the baseline.
