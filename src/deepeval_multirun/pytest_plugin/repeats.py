"""Which run of a test this is, as other plugins tell us and as we tell them."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

_NO_MORE_ATTEMPTS = 1_000_000


def parameters(item: pytest.Item) -> dict[str, Any]:
    return getattr(getattr(item, "callspec", None), "params", {})


def repeat_of(item: pytest.Item) -> int | None:
    """Which of pytest-repeat's repeats this is, from 1."""
    step = parameters(item).get("__pytest_repeat_step_number")
    return None if step is None else int(step) + 1


def retry_of(item: pytest.Item) -> int | None:
    """Which of pytest-rerunfailures' attempts this is, from the second on."""
    attempt: int = getattr(item, "execution_count", 1)
    return attempt if 1 < attempt < _NO_MORE_ATTEMPTS else None


@contextmanager
def as_run(item: pytest.Item, number: int) -> Iterator[None]:
    """Tells the test which run it is in, and has pytest-randomly give that run numbers of its own.

    It must end before the teardown, where pytest-rerunfailures would take the count for its own
    and keep the wider fixtures for a retry that never comes.
    """
    seed = item.config.getoption("randomly_seed", None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(item), "execution_count", number)
        if isinstance(seed, int):
            patch.setattr(item.config.option, "randomly_seed", seed_of_run(seed, number))
        yield


def seed_of_run(seed: int, number: int) -> int:
    """The first run keeps the user's seed. The others follow from it, so they can be repeated."""
    return seed if number == 1 else random.Random(f"{seed} {number}").getrandbits(32)


def stop_retries(item: pytest.Item) -> None:
    """Tells pytest-rerunfailures that the test has used up its attempts."""
    if hasattr(item, "execution_count"):
        item.execution_count = _NO_MORE_ATTEMPTS
