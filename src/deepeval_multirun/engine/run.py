"""What all the votes of a run share. Each way in asks for it once, and hands it down."""

from __future__ import annotations

import itertools
import os
import threading
import uuid
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from deepeval_multirun.core.checks import Given
from deepeval_multirun.engine.ledger import FileLedger, Ledger, ledger_path
from deepeval_multirun.engine.origin import new_run_id
from deepeval_multirun.engine.slots import Slots

T = TypeVar("T")


class Run:
    """This process; or, through its ledger, all the workers under xdist."""

    def __init__(self) -> None:
        self.id = new_run_id()
        self.options: dict[str, Given] = {}
        """Settings from pytest's command line or ini file."""
        self.saving: str | None = None
        """How pytest is saving its baseline, if it is: a value of `gate.saving.Saving`."""
        self.must_pass: Sequence[Given] = ()
        """The names that pytest was given with --multirun-must-pass."""
        self.case_numbers = itertools.count()
        """Wherever votes queue, lower numbers go first, so an interruption leaves whole cases."""
        self._shared: dict[Hashable, Any] = {}
        self._seen: WeakValueDictionary[int, object] = WeakValueDictionary()
        self.forget_threads()

    @property
    def ledger(self) -> Ledger:
        xdist_run = os.environ.get("PYTEST_XDIST_TESTRUNUID")
        return self.shared(
            ("ledger", xdist_run),
            lambda: FileLedger(ledger_path(xdist_run)) if xdist_run else Ledger(),
        )

    def share_ledger(self) -> str:
        """Copies the ledger to a file for other processes, and gives the id that finds it."""
        shared_id = self.id + uuid.uuid4().hex[len(self.id) :]
        with self.ledger.open() as values, FileLedger(ledger_path(shared_id)).open() as copy:
            copy.update(values)
        return shared_id

    def shared(self, name: Hashable, make: Callable[[], T]) -> T:
        """The one thing of that name, made when it is first asked for."""
        with self._lock:
            if name not in self._shared:
                self._shared[name] = make()
            thing: T = self._shared[name]
        return thing

    def slots(self, *name: Hashable) -> Slots:
        """The semaphore of that name. It lasts as long as someone holds it or waits for it."""
        with self._lock:
            return self._slots.get(name) or self._slots.setdefault(name, Slots())

    def first_sight(self, thing: object) -> bool:
        with self._lock:
            known, self._seen[id(thing)] = id(thing) in self._seen, thing
        return not known

    def forget_threads(self) -> None:
        """A forked child has none of its parent's threads, so what they held is free."""
        self._lock = threading.RLock()
        self._slots: WeakValueDictionary[Hashable, Slots] = WeakValueDictionary()


_run = Run()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _run.forget_threads())


def current_run() -> Run:
    return _run
