"""Draws the progress bar of a batch, but only at a terminal and never in CI."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from deepeval_multirun.core.text import dollars_spent
from deepeval_multirun.records import Record, Trial

_REFRESH_SECONDS = 0.1


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[Record], None]]:
    """Shows a bar for `total` cases, and yields the function to call with each finished one."""
    in_ci = os.environ.get("CI", "").strip().lower() not in ("", "0", "false")
    if in_ci or total < 2 or not sys.stderr.isatty():
        yield lambda record: None
        return
    with Progress(
        "Voting",
        BarColumn(),
        MofNCompleteColumn(),
        "{task.description}",
        TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,  # rich would start a thread for it.
        redirect_stdout=False,  # rich would move what is printed to stderr.
    ) as progress:
        yield _CaseBar(progress, total).advance


class _CaseBar:
    """A bar that also shows how many cases had split votes, and what has been spent."""

    def __init__(self, progress: Progress, total: int) -> None:
        self._progress = progress
        self._task = progress.add_task("cases", total=total)
        self._split_cases = 0
        self._spent = Trial()
        self._last_refresh = 0.0

    def advance(self, record: Record) -> None:
        if record.split:
            self._split_cases += 1
        trials = (trial for series in record.series for trial in series.trials)
        self._spent = Trial.spending([self._spent, *trials])
        cost = dollars_spent(self._spent.cost, self._spent.unpriced_requests)
        description = f"cases, {self._split_cases} split, cost {cost}"
        self._progress.update(self._task, advance=1, description=description)
        if time.monotonic() - self._last_refresh > _REFRESH_SECONDS:
            self._last_refresh = time.monotonic()
            self._progress.refresh()
