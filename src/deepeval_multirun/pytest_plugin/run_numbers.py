"""Says which run of a test this is, as other plugins tell us and as we tell them.

pytest-repeat and pytest-rerunfailures run tests again by themselves, and their numbers go into our
records. When we run a test again, we give it its number, and pytest-randomly a new seed.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

_NO_MORE_RETRIES = 1_000_000
"""An `execution_count` so high that pytest-rerunfailures takes its retries to be used up."""


def parameters_of(item: pytest.Item) -> dict[str, Any]:
    return getattr(getattr(item, "callspec", None), "params", {})


def repeat_number(item: pytest.Item) -> int | None:
    """Returns which of pytest-repeat's repeats this is, from 1. None if it is not repeated."""
    step = parameters_of(item).get("__pytest_repeat_step_number")
    return None if step is None else int(step) + 1


def retry_number(item: pytest.Item) -> int | None:
    """Returns which of pytest-rerunfailures' attempts this is, from 2. None for the first."""
    attempt: int = getattr(item, "execution_count", 1)
    return attempt if 1 < attempt < _NO_MORE_RETRIES else None


def stop_retries(item: pytest.Item) -> None:
    """Tells pytest-rerunfailures that the test has used up its attempts."""
    if hasattr(item, "execution_count"):
        item.execution_count = _NO_MORE_RETRIES


@contextmanager
def numbered_run(item: pytest.Item, run_number: int) -> Iterator[None]:
    """Sets the test's `execution_count` and pytest-randomly's seed for one run.

    The block must end before the teardown. There pytest-rerunfailures would take the count for its
    own, and keep the shared fixtures for a retry that never comes.
    """
    seed = item.config.getoption("randomly_seed", None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(item), "execution_count", run_number)
        if isinstance(seed, int):
            patch.setattr(item.config.option, "randomly_seed", seed_for_run(seed, run_number))
        yield


def seed_for_run(user_seed: int, run_number: int) -> int:
    """Returns the user's seed for the first run, and a repeatable new one for each later run."""
    if run_number == 1:
        return user_seed
    return random.Random(f"{user_seed} {run_number}").getrandbits(32)
