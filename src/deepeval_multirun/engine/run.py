"""Holds the state that all the votes of a run share, and stamps records with their run.

An assertion, an evaluator or a wrapped metric calls `current_run()` once, and passes the run down.
"""

from __future__ import annotations

import itertools
import os
import threading
import uuid
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime, timezone
from functools import cache
from importlib.metadata import version
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.engine.ledger import FileLedger, Ledger, ledger_path
from deepeval_multirun.engine.slots import Slots
from deepeval_multirun.records import Origin

T = TypeVar("T")

_COMMIT_VARIABLES = (
    "GITHUB_SHA",
    "CI_COMMIT_SHA",  # GitLab
    "CIRCLE_SHA1",
    "BUILDKITE_COMMIT",
    "BUILD_SOURCEVERSION",  # Azure Pipelines
    "BITBUCKET_COMMIT",
    "GIT_COMMIT",  # Jenkins
)


class Run:
    """The shared state of one process. Under pytest-xdist, all the workers share its ledger."""

    def __init__(self) -> None:
        self.id = new_run_id()
        self.options: dict[str, UserValue] = {}
        """The settings that come from pytest's command line or ini file."""
        self.saving: str | None = None
        """How pytest is saving its baseline, if it is. It is a value of `gate.saving.SaveMode`."""
        self.must_pass: Sequence[UserValue] = ()
        """The names that pytest was given with --multirun-must-pass."""
        self.case_numbers = itertools.count()
        """Numbers the cases. Lower numbers go first in every queue, so that an interrupted run
        leaves whole cases."""
        self._shared_objects: dict[Hashable, Any] = {}
        self._seen_objects: WeakValueDictionary[int, object] = WeakValueDictionary()
        self.reset_locks()

    @property
    def ledger(self) -> Ledger:
        """The run's counters: in a file if several processes share them, and else in memory."""
        xdist_run_id = os.environ.get("PYTEST_XDIST_TESTRUNUID")

        def open_ledger() -> Ledger:
            return FileLedger(ledger_path(xdist_run_id)) if xdist_run_id else Ledger()

        return self.get_or_create(("ledger", xdist_run_id), open_ledger)

    def share_ledger(self) -> str:
        """Copies the ledger to a file for another process, and returns the id that finds it.

        A process that gets this id as PYTEST_XDIST_TESTRUNUID uses the copy. The id starts with
        this run's own, so that process also stamps its records with the same run.
        """
        shared_id = self.id + uuid.uuid4().hex[len(self.id) :]
        with self.ledger.open() as values, FileLedger(ledger_path(shared_id)).open() as copy:
            copy.update(values)
        return shared_id

    def get_or_create(self, key: Hashable, create: Callable[[], T]) -> T:
        """Returns the run's one object for `key`, which `create` makes on the first call."""
        with self._lock:
            if key not in self._shared_objects:
                self._shared_objects[key] = create()
            shared_object: T = self._shared_objects[key]
        return shared_object

    def slots(self, *name: Hashable) -> Slots:
        """Returns the semaphore of that name. It lasts while someone holds it or waits for it."""
        with self._lock:
            slots = self._slots.get(name)
            if slots is None:
                slots = Slots()
                self._slots[name] = slots
            return slots

    def is_first_use(self, thing: object) -> bool:
        """Remembers an object, and returns True if the run had not seen that very object before."""
        with self._lock:
            is_new = id(thing) not in self._seen_objects
            self._seen_objects[id(thing)] = thing
        return is_new

    def reset_locks(self) -> None:
        """Makes the lock and all the semaphores anew.

        A forked child needs this, since the threads that held them do not exist in it.
        """
        self._lock = threading.RLock()
        self._slots: WeakValueDictionary[Hashable, Slots] = WeakValueDictionary()


def new_run_id() -> str:
    """Returns a random id, or the id that all the workers of a pytest-xdist run have in common."""
    return os.environ.get("PYTEST_XDIST_TESTRUNUID", uuid.uuid4().hex)[:12]


def new_origin(run_id: str) -> Origin:
    """Returns the stamp for a record that is made now: its run, time, version and commit."""
    now = datetime.now(timezone.utc).isoformat(timespec="microseconds")
    return Origin(run_id, now, _library_version(), _commit_in_ci())


@cache
def _library_version() -> str:
    return version("deepeval-multirun")


def _commit_in_ci() -> str | None:
    for name in _COMMIT_VARIABLES:
        if commit := os.environ.get(name):
            return commit
    return None


_run = Run()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _run.reset_locks())


def current_run() -> Run:
    return _run
