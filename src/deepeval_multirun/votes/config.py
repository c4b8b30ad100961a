"""Lets a test suite read the settings that its environment gives.

This module is in `votes` because importing that package loads DeepEval, and with it the project's
.env file, which counts as part of the environment.
"""

from __future__ import annotations

from typing import Any

from deepeval_multirun.engine.settings import Settings, environment_variable

__tracebackhide__ = True


def should_use_multirun_evaluation() -> bool:
    """Returns whether the environment variable ENABLE_MULTIRUN is set to a true value.

    This is for a suite that chooses between `assert_test` and `multirun_assert_test` by itself.
    Nothing else in the library reads the variable.
    """
    given = environment_variable("ENABLE_MULTIRUN")
    return given is not None and given.flag()


def get_multirun_config() -> dict[str, Any]:
    """Returns the settings in force, in the form that `MultiRunEvaluator(**config)` takes.

    Some settings are left out, and still apply. The Redis URL, the cache's settings, the judges and
    the labels could hold a password or an object. A budget that was passed as an argument would
    cover one evaluator instead of the whole run.
    """
    config = Settings.read({}).printable_values()
    del config["max_requests"], config["max_cost"]
    return config
