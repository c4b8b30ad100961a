"""Reads the options for confirming, and registers the plugins that this process needs.

| Process | Plugins, besides `SharedFixtureTracker` and `DeferredFailures` |
|---|---|
| pytest without xdist, or xdist's controller | `FirstRound` and `FurtherRounds` |
| an xdist worker | `FirstRound`, which sends its held tests to the controller |
| a further round | none here, as `round_process.py` brings its own |
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import pytest

from deepeval_multirun.core.checks import MAX_RUNS, UserValue
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.gate.index import BaselineIndex
from deepeval_multirun.gate.saving import SaveMode
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.pytest_plugin.collector import Collector
from deepeval_multirun.pytest_plugin.confirming.first_round import FirstRound
from deepeval_multirun.pytest_plugin.confirming.further_rounds import (
    HELD_TESTS_CHANNEL,
    NEW_PROCESS_OBSTACLE,
    FurtherRounds,
    send_to_controller,
)
from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest
from deepeval_multirun.pytest_plugin.confirming.process_choice import (
    ProcessChooser,
    new_process_obstacle,
)
from deepeval_multirun.pytest_plugin.confirming.recorder import SharedFixtureTracker
from deepeval_multirun.pytest_plugin.confirming.round_launcher import FURTHER_ROUNDS_PLUGIN
from deepeval_multirun.pytest_plugin.confirming.round_process import IS_ROUND
from deepeval_multirun.pytest_plugin.confirming.state import ConfirmingState
from deepeval_multirun.pytest_plugin.session_baseline import path_to_compare_with, saving_mode
from deepeval_multirun.pytest_plugin.suggested_commands import commands_for
from deepeval_multirun.storage.baseline import read_baseline

_DEFAULT_OUTPUTS_PER_ENTRY = 5


def register_plugins(config: pytest.Config, collector: Collector) -> FirstRound | None:
    """Registers confirming's plugins, and returns the one that watches the first round.

    Returns None in a further round, and if there is no baseline to confirm against or to save.
    """
    config.pluginmanager.register(SharedFixtureTracker())
    worker_input = getattr(config, "workerinput", {})
    if IS_ROUND in worker_input:
        collector.deferred_failures()  # Its hooks must be registered before the first test.
        return None
    state = _read_state(config, collector)
    if state is None:
        return None

    queue_for_rounds: Callable[[HeldTest], None]
    if worker_input:
        obstacle = worker_input[NEW_PROCESS_OBSTACLE]
        queue_for_rounds = partial(send_to_controller, config, worker_input.pop(HELD_TESTS_CHANNEL))
    else:
        obstacle = new_process_obstacle(config)
        further_rounds = FurtherRounds(config, collector, state, obstacle)
        config.pluginmanager.register(further_rounds, FURTHER_ROUNDS_PLUGIN)
        queue_for_rounds = further_rounds.queue

    process_chooser = ProcessChooser(
        same_process_requested=options.is_on(config, options.SAME_PROCESS),
        obstacle=obstacle,
        command_to_redraw=commands_for(config).accept([]),
        notify=collector.send,
    )
    first_round = FirstRound(collector, state, process_chooser, queue_for_rounds)
    config.pluginmanager.register(first_round, "multirun-first-round")
    return first_round


def _read_state(config: pytest.Config, collector: Collector) -> ConfirmingState | None:
    """Reads the options and the baseline. Returns None if no test could need a further run."""
    outputs_per_entry = _DEFAULT_OUTPUTS_PER_ENTRY
    if option := options.lookup(config, options.SAMPLES):
        outputs_per_entry = UserValue(*option, from_text=True).count(2, maximum=MAX_RUNS)
    path = path_to_compare_with(config)
    entries = read_baseline(path) if path else None
    baseline = BaselineIndex(entries or {})
    saving = saving_mode(config)
    _pass_saving_mode_to_votes(config, saving)
    if not collector.inventory or not (baseline.can_confirm or saving):
        return None
    is_screening = options.is_on(config, options.SCREEN)
    return ConfirmingState(baseline, outputs_per_entry, saving, is_screening, collector.inventory)


def _pass_saving_mode_to_votes(config: pytest.Config, saving: SaveMode | None) -> None:
    """Lets a test that calls `evaluate_app` know that the session is saving a baseline."""
    shared = current_run()
    previous_mode = shared.saving

    def restore() -> None:
        shared.saving = previous_mode

    config.add_cleanup(restore)
    shared.saving = saving.value if saving else None
