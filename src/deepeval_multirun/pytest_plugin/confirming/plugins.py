"""Reads the options for confirming, and registers the plugins that carry it out."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import pytest

from deepeval_multirun.core.checks import MAX_RUNS, Given
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.gate.index import BaselineIndex
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.pytest_plugin.collector import Collector
from deepeval_multirun.pytest_plugin.commands import commands_for
from deepeval_multirun.pytest_plugin.confirming.first_round import FirstRound, Processes
from deepeval_multirun.pytest_plugin.confirming.further_rounds import (
    HELD_TESTS,
    WHY_NO_NEW_PROCESS,
    FurtherRounds,
    hand_over,
)
from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest
from deepeval_multirun.pytest_plugin.confirming.new_process import why_no_new_process
from deepeval_multirun.pytest_plugin.confirming.purpose import Purpose
from deepeval_multirun.pytest_plugin.keeping import how_it_saves, path_to_compare_with
from deepeval_multirun.storage.baseline import read_baseline

_DEFAULT_SAMPLES = 5


def register(config: pytest.Config, collector: Collector) -> FirstRound | None:
    """Gives None if there is neither a baseline to confirm against nor one to save."""
    given = options.given(config, options.SAMPLES)
    samples = Given(*given, typed=True).count(2, most=MAX_RUNS) if given else _DEFAULT_SAMPLES
    path = path_to_compare_with(config)
    baseline = BaselineIndex((path and read_baseline(path)) or {})
    saving = how_it_saves(config)
    run = current_run()
    config.add_cleanup(partial(setattr, run, "saving", run.saving))
    run.saving = saving.value if saving else None
    if not (collector.inventory and (baseline.can_confirm or saving)):
        return None
    screen = options.is_on(config, "multirun_screen")
    purpose = Purpose(baseline, samples, saving, screen, collector.inventory)
    wait_for_rounds: Callable[[HeldTest], None]
    if worker_input := getattr(config, "workerinput", None):
        why_no_new = worker_input[WHY_NO_NEW_PROCESS]
        wait_for_rounds = partial(hand_over, config, worker_input.pop(HELD_TESTS))
    else:
        why_no_new = why_no_new_process(config)
        further_rounds = FurtherRounds(config, collector, purpose, why_no_new)
        config.pluginmanager.register(further_rounds, "multirun-further-rounds")
        wait_for_rounds = further_rounds.wait_for_rounds
    same_asked_for = options.is_on(config, "multirun_same_process")
    processes = Processes(same_asked_for, why_no_new, commands_for(config).accept([]))
    first_round = FirstRound(collector, purpose, processes, wait_for_rounds)
    config.pluginmanager.register(first_round, "multirun-first-round")
    return first_round
