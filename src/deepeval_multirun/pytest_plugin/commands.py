"""The commands that messages give: this run's own, with what the advice needs added."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

import pytest

from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.gate.policy import Commands
from deepeval_multirun.pytest_plugin import options

_BASELINE, _SAVE = "--multirun-baseline", "--multirun-save-baseline"
_MOST_TESTS_NAMED = 10
# pytest-split's, pytest-shard's and pytest-test-groups'. With them a named test may not be run.
_SHARDING = (
    "--splits",
    "--group",
    "--shard-id",
    "--num-shards",
    "--test-group",
    "--test-group-count",
)


def commands_for(config: pytest.Config) -> Commands:
    given = [str(each) for each in config.invocation_params.args]
    arguments = _without([_SAVE, *_SHARDING], [each for each in given if each not in _modes()])
    path = options.path(config, "multirun_baseline") or options.path(
        config, "multirun_save_baseline"
    )
    baseline = os.path.relpath(str(path), config.invocation_params.dir)
    if options.is_confirming(config):
        if not options.given(config, "multirun_baseline"):
            arguments.append(f"{_BASELINE}={baseline}")
        to_update, to_accept = (["--multirun-update"], ["--multirun-accept"])
        for_accepting = arguments
    else:
        to_update = to_accept = [f"{_SAVE}={baseline}"]
        # A run that is compared with the baseline would refuse to save a drop.
        for_accepting = _without([_BASELINE], arguments)
        if config.getini("multirun_baseline"):
            for_accepting += ["--override-ini", "multirun_baseline="]

    def accept(tests: Sequence[str]) -> str:
        if not 0 < len(tests) <= _MOST_TESTS_NAMED:
            return _command(*for_accepting, *to_accept)
        selection = config.getoption("file_or_dir") or ()
        others = [each for each in for_accepting if each not in selection]
        return _command(*others, *to_accept, *(_from_here(test, config) for test in tests))

    return Commands(_command(*arguments, *to_update), accept)


def _modes() -> list[str]:
    return [options.flag(name) for name in (options.UPDATE, options.ACCEPT)]


def _without(unwanted: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """Takes options out with their values, whether a space or "=" joins the two."""
    previous = ["", *arguments]
    return [
        each
        for before, each in zip(previous, arguments, strict=False)
        if before not in unwanted and each.partition("=")[0] not in unwanted
    ]


def _from_here(node_id: str, config: pytest.Config) -> str:
    file, separator, rest = node_id.partition("::")
    return os.path.relpath(config.rootpath / file, config.invocation_params.dir) + separator + rest


def _command(*arguments: str) -> str:
    return redactor()(shlex.join(["pytest", *arguments]))
