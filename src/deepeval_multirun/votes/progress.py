"""A batch's progress bar, for a person at a terminal and no one else."""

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
    """Gives the function to call with each finished case."""
    in_ci = os.environ.get("CI", "").strip().lower() not in ("", "0", "false")
    if in_ci or total < 2 or not sys.stderr.isatty():
        yield lambda record: None
        return
    columns = (
        "Voting",
        BarColumn(),
        MofNCompleteColumn(),
        "{task.description}",
        TimeRemainingColumn(),
    )
    split, spent, drawn = 0, Trial(), 0.0
    # Drawn by hand, since rich's own refresh is a thread. Its redirect would move stdout to stderr.
    console = Console(stderr=True)
    with Progress(*columns, console=console, auto_refresh=False, redirect_stdout=False) as bar:
        task = bar.add_task("cases", total=total)

        def advance(record: Record) -> None:
            nonlocal split, spent, drawn
            trials = (trial for series in record.series for trial in series.trials)
            split, spent = split + record.split, Trial.spending([spent, *trials])
            cost = dollars_spent(spent.cost, spent.unpriced_requests)
            bar.update(task, advance=1, description=f"cases, {split} split, cost {cost}")
            if time.monotonic() - drawn > _REFRESH_SECONDS:
                drawn = time.monotonic()
                bar.refresh()

        yield advance
