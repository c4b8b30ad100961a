"""The environment's settings, with those of the .env file that DeepEval loads."""

from __future__ import annotations

from typing import Any

from deepeval_multirun.engine.settings import Settings, variable

__tracebackhide__ = True


def should_use_multirun_evaluation() -> bool:
    """The value of ENABLE_MULTIRUN, for a suite that votes only in some environments."""
    given = variable("ENABLE_MULTIRUN")
    return given is not None and given.flag()


def get_multirun_config() -> dict[str, Any]:
    """The settings in force, as `MultiRunEvaluator(**config)` takes them.

    The Redis URL and the budget are left out and still apply. As arguments, the first could be
    printed with its password, and the second would cover one evaluator instead of the run.
    """
    config = Settings.read({}).shareable()
    del config["max_requests"], config["max_cost"]
    return config
