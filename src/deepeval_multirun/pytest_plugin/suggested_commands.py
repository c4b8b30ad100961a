"""Builds the pytest commands that messages suggest for updating the baseline or accepting a drop.

Each is the user's own command line with the needed options added, so it can be pasted as it is.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from itertools import pairwise

import pytest

from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.gate.policy import BaselineCommands
from deepeval_multirun.pytest_plugin import options

_BASELINE_FLAG = options.flag(options.BASELINE)
_SAVE_FLAG = options.flag(options.SAVE_BASELINE)
_UPDATE_FLAG = options.flag(options.UPDATE)
_ACCEPT_FLAG = options.flag(options.ACCEPT)
# The options of pytest-split, pytest-shard and pytest-test-groups. They are dropped, because a
# test that the command names might belong to another shard.
_SHARDING_FLAGS = (
    "--splits",
    "--group",
    "--shard-id",
    "--num-shards",
    "--test-group",
    "--test-group-count",
)
_MAX_TESTS_NAMED = 10


def commands_for(config: pytest.Config) -> BaselineCommands:
    """Returns the commands that update this session's baseline, and that accept its drops."""
    arguments = _arguments_to_keep(config)
    baseline = _relative_baseline_path(config)
    if options.is_confirming(config):
        if not options.lookup(config, options.BASELINE):
            arguments.append(f"{_BASELINE_FLAG}={baseline}")
        update_arguments = [*arguments, _UPDATE_FLAG]
        accept_arguments = [*arguments, _ACCEPT_FLAG]
    else:
        save_argument = f"{_SAVE_FLAG}={baseline}"
        update_arguments = [*arguments, save_argument]
        # A session that is compared with the baseline would refuse to save a drop.
        accept_arguments = _without_options([_BASELINE_FLAG], arguments)
        if config.getini(options.BASELINE):
            accept_arguments += ["--override-ini", f"{options.BASELINE}="]
        accept_arguments.append(save_argument)

    def accept_command(tests: Sequence[str]) -> str:
        """Names the tests in place of the user's own selection, if there are only a few."""
        if not 0 < len(tests) <= _MAX_TESTS_NAMED:
            return _command(accept_arguments)
        selection = config.getoption("file_or_dir") or ()
        other_arguments = [argument for argument in accept_arguments if argument not in selection]
        return _command([*other_arguments, *(_relative_node_id(test, config) for test in tests)])

    return BaselineCommands(_command(update_arguments), accept_command)


def _arguments_to_keep(config: pytest.Config) -> list[str]:
    """Returns the session's arguments, without those that save a baseline or select a shard."""
    arguments = [str(argument) for argument in config.invocation_params.args]
    arguments = [argument for argument in arguments if argument not in (_UPDATE_FLAG, _ACCEPT_FLAG)]
    return _without_options([_SAVE_FLAG, *_SHARDING_FLAGS], arguments)


def _without_options(flags: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """Removes these options and their values, whether a space or "=" joins the two."""
    kept = []
    for previous, argument in pairwise(["", *arguments]):
        is_option = argument.partition("=")[0] in flags
        is_value_of_option = previous in flags
        if not (is_option or is_value_of_option):
            kept.append(argument)
    return kept


def _relative_baseline_path(config: pytest.Config) -> str:
    path = options.get_path(config, options.BASELINE)
    if path is None:
        path = options.get_path(config, options.SAVE_BASELINE)
    return os.path.relpath(str(path), config.invocation_params.dir)


def _relative_node_id(node_id: str, config: pytest.Config) -> str:
    """Returns the node id with its path starting where pytest was called, and not at the root."""
    file, separator, rest = node_id.partition("::")
    return os.path.relpath(config.rootpath / file, config.invocation_params.dir) + separator + rest


def _command(arguments: Sequence[str]) -> str:
    redact = redactor()
    return redact(shlex.join(["pytest", *arguments]))
