"""Turns `@pytest.mark.llm`, and the defaults behind it, into a stopping rule for a test's runs.

A count on the marker overrules the FLAKY_MAX_RUNS variable, which overrules pytest's options.
`reruns.py` then runs the test by that rule.
"""

from __future__ import annotations

from collections.abc import Iterable

import pytest

from deepeval_multirun.core.checks import MAX_RUNS, UserValue
from deepeval_multirun.engine.settings import environment_variable
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.rates.explain import can_pass
from deepeval_multirun.stats.rules import Early, Sequential

RerunRule = Early | Sequential
"""`Early` asks for a number of passes, and `Sequential` for a pass rate."""

_COUNT_ARGUMENTS = ("max_runs", "min_passes")
_MARKER_ARGUMENTS = (*_COUNT_ARGUMENTS, "threshold")
_DEFAULT_RUNS = UserValue("max_runs", 5, "default")
_DEFAULT_RUNS_FOR_A_RATE = UserValue("max_runs", 200, "default")


def rules_for(items: Iterable[pytest.Item], config: pytest.Config) -> dict[pytest.Item, RerunRule]:
    """Returns the rule of each marked test, leaving out the tests that have the exclude marker."""
    exclude_marker = options.get_text(config, options.EXCLUDE_MARKER, "langsmith_dataset")
    defaults = _default_counts(config)
    return {
        item: _make_rule(defaults, _marker_arguments(item))
        for item in items
        if not item.get_closest_marker(exclude_marker)
    }


def is_exempt_from_confirming(item: pytest.Item, rule: RerunRule) -> bool:
    """Returns whether the test asks for a pass rate, or explicitly for every run to pass."""
    if isinstance(rule, Sequential):
        return True
    if rule.needed != rule.limit:
        return False
    arguments = _default_counts(item.config) | _marker_arguments(item)
    return "min_passes" in arguments


def check_default_counts(config: pytest.Config) -> None:
    """Raises a ConfigError if the session's default counts do not make a rule."""
    _make_rule(_default_counts(config), {})


def _default_counts(config: pytest.Config) -> dict[str, UserValue]:
    """Returns the `max_runs` and `min_passes` that the options and the environment set."""
    counts = {}
    for name in options.RERUN_COUNTS:
        if option := options.lookup(config, name):
            counts[name.removeprefix("llm_flaky_")] = UserValue(*option, from_text=True)
    if max_runs := environment_variable("FLAKY_MAX_RUNS"):
        counts["max_runs"] = max_runs
    return counts


def _marker_arguments(item: pytest.Item) -> dict[str, UserValue]:
    """Merges the arguments of the markers on the test, its class and its module."""
    source = f"marker on {item.nodeid}"
    arguments: dict[str, object] = {}
    for marker in reversed(list(item.iter_markers("llm"))):  # The closest comes last, and wins.
        _check_argument_names(marker, source)
        # These two exclude each other, so a closer marker's choice replaces a wider marker's.
        if "threshold" in marker.kwargs:
            arguments.pop("min_passes", None)
        if "min_passes" in marker.kwargs:
            arguments.pop("threshold", None)
        arguments.update(marker.kwargs)
    # Users of llm-flaky give one test counts of its own with the `flaky` marker.
    if flaky := item.get_closest_marker("flaky"):
        arguments = {name: flaky.kwargs.get(name) for name in _COUNT_ARGUMENTS} | arguments
    return {
        name: UserValue(name, value, source)
        for name, value in arguments.items()
        if value is not None
    }


def _check_argument_names(marker: pytest.Mark, source: str) -> None:
    unknown_keywords = [name for name in marker.kwargs if name not in _MARKER_ARGUMENTS]
    if unusable := [*marker.args, *unknown_keywords]:
        raise ConfigError(
            f"The llm {source} cannot take {unusable[0]!r}: give max_runs, min_passes or "
            "threshold by keyword. If llm is only a label here, set "
            "llm_flaky_exclude_marker = llm."
        )


def _make_rule(defaults: dict[str, UserValue], from_markers: dict[str, UserValue]) -> RerunRule:
    arguments = defaults | from_markers
    threshold = from_markers.get("threshold")
    max_runs = arguments.get("max_runs", _DEFAULT_RUNS_FOR_A_RATE if threshold else _DEFAULT_RUNS)
    limit = max_runs.count(maximum=MAX_RUNS)
    min_passes = arguments.get("min_passes")

    if threshold:
        if min_passes and "min_passes" in from_markers:
            raise min_passes.refused("a test has min_passes or a threshold; drop one")
        rule = Sequential(limit=limit, threshold=threshold.fraction())
        if not can_pass(rule):
            raise max_runs.refused(f"so few runs could never pass {threshold}; allow more")
        return rule

    if min_passes is None:
        return Early(limit=limit, needed=max(1, limit - 1))
    needed = min_passes.count()
    if needed > limit:
        raise min_passes.refused(f"it is more than {max_runs}; lower it, or allow more runs")
    return Early(limit=limit, needed=needed)
