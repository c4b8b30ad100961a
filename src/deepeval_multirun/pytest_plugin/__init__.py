"""The pytest plugin, which collects what tests judge, reruns them, and decides the session.

A *session* is one invocation of pytest, and a *run* is one execution of one test. A *marked* test
has `@pytest.mark.llm`. The hooks in this file only register the parts that a session needs. In the
order of a session, those are:

Starting
    options             defines and reads the command-line options and ini keys
    inventory           notes which tests exist, were selected and finished
    identity            gives each test an id that survives edits to its parameters

While a test runs
    collector           receives the test's results, and sends them to the process that writes
    case_records        gives each record its id, and ties it to its test
    deferred_failures   lets the test go on past a failed verdict
    ending              classifies how the test ended: failed verdicts, a crash, and so on

Running a test again
    runner              makes one run without logging it, through pytest's private functions
    run_numbers         tells a test and other plugins which run this is
    marker              turns the llm marker into a stopping rule
    reruns              runs a marked test until that rule decides
    rerun_report        merges those runs into one report
    confirming/         runs a failed test again until chance is ruled out (--multirun-confirm)

At the end
    session_end         says how the session ended, and which tests failed without a verdict
    session_results     sets the exit status, writes the files and prints the summary
    session_baseline    compares the session with the baseline, and saves to it
    absent_entries      says why an entry of the baseline matched no case
    suggested_commands  builds the pytest commands that messages suggest

pytest loads this package wherever it is installed, also in projects that never use it. So this
file, `options` and `collector` import everything else inside functions, on first use. None of those
imports hides a circle.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

import pytest

from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.pytest_plugin.collector import COLLECTOR, COLLECTOR_PLUGIN, Collector

if TYPE_CHECKING:
    from deepeval_multirun.pytest_plugin.confirming.first_round import FirstRound

_FIRST_ROUND = pytest.StashKey["FirstRound | None"]()


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    options.add_options(parser, pluginmanager)


def pytest_configure(config: pytest.Config) -> None:
    """Checks the options before any test has run, and registers the parts that they ask for."""
    config.addinivalue_line(
        "markers",
        "llm(max_runs=5, min_passes=4, threshold=None): run the test until it has min_passes "
        "passes or cannot get them; with threshold, until its pass rate is clearly above or below.",
    )
    with options.as_usage_error():
        options.check_combinations(config)
        collector = Collector(config)
        config.stash[COLLECTOR] = collector
        config.pluginmanager.register(collector, COLLECTOR_PLUGIN)
        if options.any_given(config, options.RERUN_COUNTS):
            from deepeval_multirun.pytest_plugin.marker import check_default_counts

            check_default_counts(config)
        needs_results = options.any_given(config, options.FILES) or options.must_pass_lists(config)
        if needs_results and not collector.is_worker:
            collector.session_results()  # Creating it checks the paths and reads the baseline.
        if options.any_given(config, options.VOTE_SETTINGS):
            _pass_settings_to_votes(config)
        if options.must_pass_lists(config):
            _pass_must_pass_names_to_votes(config, collector)
        config.stash[_FIRST_ROUND] = _set_up_confirming(config, collector)
        if options.is_on(config, options.VOTE_EVERYWHERE):
            _vote_in_every_assert_test(config)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Registers the plugin that reruns marked tests, if any test is marked."""
    marked_items = [item for item in items if item.get_closest_marker("llm")]
    if not marked_items:
        return
    from deepeval_multirun.pytest_plugin.marker import rules_for
    from deepeval_multirun.pytest_plugin.reruns import MarkerReruns

    collector = config.stash[COLLECTOR]
    try:
        with options.as_usage_error():
            rules = rules_for(marked_items, config)
    except pytest.UsageError as error:
        items.clear()
        collector.report_usage_error(error)
    else:
        # pytest calls the plugin that was registered last first. So this one comes before every
        # other rerun plugin, in whatever order they were loaded.
        config.pluginmanager.register(MarkerReruns(rules, collector, config.stash[_FIRST_ROUND]))


def _set_up_confirming(config: pytest.Config, collector: Collector) -> FirstRound | None:
    if not options.is_confirming(config):
        return None
    from deepeval_multirun.pytest_plugin.confirming.registration import register_plugins

    return register_plugins(config, collector)


def _pass_settings_to_votes(config: pytest.Config) -> None:
    """Makes --multirun-cache and --multirun-labels apply to every vote of the session."""
    from deepeval_multirun.core.checks import UserValue
    from deepeval_multirun.engine.run import current_run

    settings = {}
    for name in options.VOTE_SETTINGS:
        if option := options.lookup(config, name):
            # A relative path must mean the same file even if a test changes the directory.
            base = config.rootpath if option.is_from_ini_file else config.invocation_params.dir
            settings[name.removeprefix("multirun_")] = UserValue(
                *option, from_text=True, base_folder=base
            )

    shared = current_run()
    previous_settings = shared.options

    def restore() -> None:
        shared.options = previous_settings

    config.add_cleanup(restore)
    shared.options = settings
    _check_vote_settings()


def _pass_must_pass_names_to_votes(config: pytest.Config, collector: Collector) -> None:
    """Keeps a test that calls `evaluate_app` from screening the checks that must pass."""
    from deepeval_multirun.engine.run import current_run

    shared = current_run()
    previous_names = shared.must_pass

    def restore() -> None:
        shared.must_pass = previous_names

    config.add_cleanup(restore)
    shared.must_pass = collector.must_pass().names


def _vote_in_every_assert_test(config: pytest.Config) -> None:
    """Carries out --multirun, by patching DeepEval until the session ends."""
    from deepeval_multirun.adapter.runner import assert_test_redirected
    from deepeval_multirun.votes.metric import hook_deepeval

    _check_vote_settings()
    hook_deepeval()
    undo = ExitStack()
    undo.enter_context(assert_test_redirected())
    config.add_cleanup(undo.close)


def _check_vote_settings() -> None:
    """Raises on a bad setting, so that it is one usage error and not a failure of every test."""
    from deepeval_multirun.engine.settings import Settings
    from deepeval_multirun.votes.prepared import VotingContext

    # The panel is left out, since a conftest may yet set the API keys that its models need.
    VotingContext(replace(Settings.read({}), judges=()))
