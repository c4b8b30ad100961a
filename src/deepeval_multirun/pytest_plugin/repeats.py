"""Which of another plugin's repeats or retries of a test this is."""

from __future__ import annotations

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


def stop_retries(item: pytest.Item) -> None:
    """Tells pytest-rerunfailures that the test has used up its attempts."""
    if hasattr(item, "execution_count"):
        item.execution_count = _NO_MORE_ATTEMPTS
