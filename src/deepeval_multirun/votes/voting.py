"""One set of settings, with all that they name checked and opened before any request."""

from __future__ import annotations

from pathlib import Path

from deepeval_multirun.adapter.judges import panel_models
from deepeval_multirun.engine.budget import budgets_of
from deepeval_multirun.engine.permit import pace_of
from deepeval_multirun.engine.run import Run, current_run
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.storage.cache import open_cache
from deepeval_multirun.storage.labels import Labels, as_labels

__tracebackhide__ = True


class Voting:
    """Of one evaluator, wrapped metric, scorer or assertion."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.run = settings, current_run()
        self.budgets = budgets_of(settings, self.run)
        pace_of(settings, self.run)  # Refuses a Redis that cannot be used.
        self.panel = panel_models(settings)
        self.labels = _labels(settings, self.run)
        self.cache = open_cache(settings, self.run)


def _labels(settings: Settings, run: Run) -> Labels | None:
    """A file is read once for each state of it, and not by every assertion."""
    if (given := settings.labels) is None:
        return None
    if isinstance(given, Path):
        if not given.is_file():
            raise settings.source("labels").refused(
                f"there is no file {given}; export one from the HTML report, or leave it unset"
            )
        state = given, given.stat().st_mtime_ns, given.stat().st_size
        return run.shared(("labels", state), lambda: as_labels(given))
    return as_labels(given)
