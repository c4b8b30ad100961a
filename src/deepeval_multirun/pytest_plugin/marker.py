"""From `@pytest.mark.llm` and the settings behind it to a stopping rule."""

from __future__ import annotations

from collections.abc import Iterable

import pytest

from deepeval_multirun.core.checks import MAX_RUNS, Given
from deepeval_multirun.engine.settings import variable
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.rates.explain import can_pass
from deepeval_multirun.stats.rules import Early, Sequential

RerunRule = Early | Sequential

_ARGUMENTS = ("max_runs", "min_passes", "threshold")
_DEFAULT_RUNS = Given("max_runs", 5, "default")
_DEFAULT_RUNS_FOR_A_RATE = Given("max_runs", 200, "default")


def rules_for(items: Iterable[pytest.Item], config: pytest.Config) -> dict[pytest.Item, RerunRule]:
    """The rule of each marked test that is not excluded."""
    excluded = options.text(config, "llm_flaky_exclude_marker", "langsmith_dataset")
    standing = _standing(config)
    return {
        item: _rule(standing, _from_markers(item))
        for item in items
        if not item.get_closest_marker(excluded)
    }


def keeps_its_own_rule(item: pytest.Item, rule: RerunRule) -> bool:
    """Confirming leaves alone a test that asks for a pass rate, or for every run to pass."""
    if isinstance(rule, Sequential):
        return True
    return rule.needed == rule.limit and "min_passes" in _standing(item.config) | _from_markers(
        item
    )


def standing_rule(config: pytest.Config) -> RerunRule:
    return _rule(_standing(config), {})


def _standing(config: pytest.Config) -> dict[str, Given]:
    given = {
        name.removeprefix("llm_flaky_"): Given(*found, typed=True)
        for name in options.RERUN_COUNTS
        if (found := options.given(config, name))
    }
    if runs := variable("FLAKY_MAX_RUNS"):
        given["max_runs"] = runs
    return given


def _from_markers(item: pytest.Item) -> dict[str, Given]:
    source = f"marker on {item.nodeid}"
    arguments: dict[str, object] = {}
    for marker in reversed(list(item.iter_markers("llm"))):  # The closest comes last, and wins.
        if wrong := [*marker.args, *(name for name in marker.kwargs if name not in _ARGUMENTS)]:
            raise ConfigError(
                f"The llm {source} cannot take {wrong[0]!r}: give max_runs, min_passes or "
                "threshold by keyword. If llm is only a label here, set "
                "llm_flaky_exclude_marker = llm."
            )
        for name, rival in (("threshold", "min_passes"), ("min_passes", "threshold")):
            if name in marker.kwargs:
                arguments.pop(rival, None)
        arguments.update(marker.kwargs)
    # Under llm-flaky, this was how one test got counts of its own.
    if flaky := item.get_closest_marker("flaky"):
        arguments = {name: flaky.kwargs.get(name) for name in _ARGUMENTS[:2]} | arguments
    return {name: Given(name, v, source) for name, v in arguments.items() if v is not None}


def _rule(standing: dict[str, Given], marked: dict[str, Given]) -> RerunRule:
    given = standing | marked
    threshold = marked.get("threshold")
    runs = given.get("max_runs", _DEFAULT_RUNS_FOR_A_RATE if threshold else _DEFAULT_RUNS)
    limit = runs.count(most=MAX_RUNS)
    if threshold:
        if "min_passes" in marked:
            raise marked["min_passes"].refused("a test has min_passes or a threshold; drop one")
        rule = Sequential(limit=limit, threshold=threshold.fraction())
        if not can_pass(rule):
            raise runs.refused(f"so few runs could never pass {threshold}; allow more")
        return rule
    if "min_passes" not in given:
        return Early(limit=limit, needed=max(1, limit - 1))
    if (needed := given["min_passes"].count()) > limit:
        raise given["min_passes"].refused(f"it is more than {runs}; lower it, or allow more runs")
    return Early(limit=limit, needed=needed)
