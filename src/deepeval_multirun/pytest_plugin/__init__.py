"""The pytest plugin. Its hooks only wire; each part is imported when a run first needs it.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pytest

from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.pytest_plugin.collector import COLLECTOR, IS_ROUND, Collector

if TYPE_CHECKING:
    from deepeval_multirun.pytest_plugin.confirming.first_round import FirstRound

_CONFIRMING = pytest.StashKey["FirstRound | None"]()


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    options.add(parser, pluginmanager)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "llm(max_runs=5, min_passes=4, threshold=None): run the test until it has min_passes "
        "passes or cannot get them; with threshold, until its pass rate is clearly above or below.",
    )
    with options.as_usage_error():
        options.refuse_what_cannot_work(config)
        collector = config.stash[COLLECTOR] = Collector(config)
        config.pluginmanager.register(collector, "multirun-collector")
        if options.any_given(config, options.RERUN_COUNTS):
            from deepeval_multirun.pytest_plugin.marker import standing_rule

            standing_rule(config)
        has_outputs = options.any_given(config, options.FILES) or options.must_pass_names(config)
        if has_outputs and not collector.is_worker:
            collector.outputs()
        if options.any_given(config, options.SETTINGS):
            _hand_down_settings(config)
        if options.must_pass_names(config):
            _hand_down_must_pass(config, collector)
        config.stash[_CONFIRMING] = _set_up_confirming(config, collector)
        if options.is_on(config, "multirun"):
            _vote_everywhere(config)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not (marked := [item for item in items if item.get_closest_marker("llm")]):
        return
    from deepeval_multirun.pytest_plugin.marker import rules_for
    from deepeval_multirun.pytest_plugin.reruns import Reruns

    collector = config.stash[COLLECTOR]
    try:
        with options.as_usage_error():
            reruns = Reruns(rules_for(marked, config), collector, config.stash[_CONFIRMING])
    except pytest.UsageError as error:
        items.clear()
        collector.refuse(error)
    else:
        # Registered this late, it comes before every other rerun plugin, in any load order.
        config.pluginmanager.register(reruns)


def _set_up_confirming(config: pytest.Config, collector: Collector) -> FirstRound | None:
    if not options.is_confirming(config):
        return None
    from deepeval_multirun.pytest_plugin.confirming.shared_fixtures import SharedFixtures

    config.pluginmanager.register(SharedFixtures())
    if IS_ROUND in getattr(config, "workerinput", {}):
        collector.deferring()
        return None
    from deepeval_multirun.pytest_plugin.confirming.plugins import register

    return register(config, collector)


def _hand_down_settings(config: pytest.Config) -> None:
    """The options that are settings for votes. Their paths hold whatever folder a test is in."""
    from deepeval_multirun.core.checks import Given
    from deepeval_multirun.engine.run import current_run

    run, given = current_run(), {}
    for name in options.SETTINGS:
        if found := options.given(config, name):
            base = config.rootpath if found[2] == "ini file" else config.invocation_params.dir
            given[name.removeprefix("multirun_")] = Given(*found, typed=True, base=base)
    config.add_cleanup(partial(setattr, run, "options", run.options))
    run.options = given
    _check_settings()


def _hand_down_must_pass(config: pytest.Config, collector: Collector) -> None:
    """A test that calls `evaluate_app` must not screen the checks that these name."""
    from deepeval_multirun.engine.run import current_run

    run = current_run()
    config.add_cleanup(partial(setattr, run, "must_pass", run.must_pass))
    run.must_pass = collector.must_pass().names


def _vote_everywhere(config: pytest.Config) -> None:
    from deepeval_multirun.adapter.runner import every_assert_test_voting
    from deepeval_multirun.votes.metric import hook_deepeval

    _check_settings()
    hook_deepeval()
    undo = ExitStack()
    undo.enter_context(every_assert_test_voting())
    config.add_cleanup(undo.close)


def _check_settings() -> None:
    """A bad setting is one usage error, not a failure of every test."""
    from deepeval_multirun.engine.settings import Settings
    from deepeval_multirun.votes.prepared import Voting

    # A conftest may yet set the keys that the panel's models need.
    Voting(replace(Settings.read({}), judges=()))
