"""The program that a round's new process runs: pytest, on the tests that it was ordered to run.

It reads a `Request` from standard input, and writes a line of JSON for each run and each record.
"""

from __future__ import annotations

import json
import os
import pickle
import shutil
import signal
import sys
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import pytest

from deepeval_multirun.pytest_plugin.collector import CHANNEL, COLLECTOR, IS_ROUND
from deepeval_multirun.pytest_plugin.confirming.further_run import (
    deepevals_table_set_aside,
    run_again,
)
from deepeval_multirun.pytest_plugin.confirming.same_test import find_again
from deepeval_multirun.pytest_plugin.confirming.sample import Order, Sample
from deepeval_multirun.pytest_plugin.ending import Ending
from deepeval_multirun.pytest_plugin.identity import TestIdentity
from deepeval_multirun.pytest_plugin.run import tear_down

SECONDS_TO_TEAR_DOWN = 5

_NOT_IMPORTED = (
    "The new process could not import this test. It imports no other test file, and the first "
    "process is still running. If the suite cannot allow that, use --multirun-same-process."
)
_NOT_COLLECTED = (
    "The new process did not collect this test. Its id must be the same in every run, so keep "
    "outputs out of it, for instance with ids=."
)

# What would stop a round early, wait for a person, or disturb the first round's files.
_OPTIONS = {
    "numprocesses": 0,
    "distload": False,
    "looponfail": False,
    "maxfail": 0,
    "continue_on_collection_errors": True,
    "usepdb": False,
    "trace": False,
    "lf": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "cacheclear": False,
    "log_file": os.devnull,
    "pastebin": None,
}


@dataclass(frozen=True)
class Request:
    arguments: list[str]
    import_path: list[str]
    worker_input: dict[str, Any]
    temp_folder: Path
    orders: Sequence[Order]


def main() -> None:
    # The tests get neither of the parent's pipes, and what they print goes with the errors.
    from_parent, to_parent = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    request: Request = pickle.load(from_parent)
    sys.path[:], sys.argv[:] = request.import_path, request.worker_input["mainargv"]

    signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupted = threading.Event()
    watch = (from_parent.fileno(), interrupted, request.temp_folder)
    threading.Thread(target=_end_with_parent, args=watch, daemon=True).start()
    try:
        sys.exit(pytest.main(request.arguments, plugins=[Round(request, to_parent)]))
    finally:
        if interrupted.is_set():
            _end_now(request.temp_folder)


def _end_with_parent(pipe: int, interrupted: threading.Event, temp_folder: Path) -> None:
    """The pipe closes when the parent is interrupted or killed. Fixtures get time to tear down."""
    os.read(pipe, 1)
    interrupted.set()
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(SECONDS_TO_TEAR_DOWN)
    _end_now(temp_folder)


def _end_now(temp_folder: Path) -> None:
    shutil.rmtree(temp_folder.parent, ignore_errors=True)
    kill_group(os.getpid())


def kill_group(leader: int) -> None:
    """Ends a round's process and all that it started. Windows can end only the process."""
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)


class Round:
    """The plugin that turns a pytest run into a round."""

    def __init__(self, request: Request, to_parent: IO[str]) -> None:
        self._request, self._to_parent = request, to_parent
        self._here: dict[pytest.Item, TestIdentity] = {}
        self._orders: dict[pytest.Item, int] = {}
        """The place of each test's order in the request."""
        self._paths = {order.test.path for order in request.orders}
        self._collection_errors: list[str] = []

    def send(self, entry: str) -> None:
        """Takes a record or a notice from the collector, as xdist's channel does."""
        self._write({"entry": entry})

    def _write(self, message: dict[str, object]) -> None:
        self._to_parent.write(json.dumps(message, default=str) + "\n")
        self._to_parent.flush()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        worker_input = self._request.worker_input | {CHANNEL: self, IS_ROUND: True}
        if "randomly_seed" in worker_input:  # Older releases let the command line overrule it.
            config.option.randomly_seed = worker_input["randomly_seed"]
        vars(config).update(workerinput=worker_input, workeroutput={})
        vars(config.option).update(_OPTIONS, basetemp=str(self._request.temp_folder))
        # A test that was named by its id may have another here, and is picked out below anyway.
        config.args = [each.partition("::")[0] for each in config.args]
        with deepevals_table_set_aside():
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        """Other files are not even imported, since they may call the application when they are."""
        if isinstance(collector, pytest.File) and str(collector.path) not in self._paths:
            return pytest.CollectReport(collector.nodeid, "passed", None, result=[])
        return None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._collection_errors.append(report.longreprtext)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        """Other plugins may order the tests, but not leave one out, as a sharding plugin would."""
        collected = list(items)
        yield
        self._here = {item: TestIdentity.of(item, item.nodeid) for item in collected}
        self._orders = find_again([order.test for order in self._request.orders], self._here)
        items[:] = [item for item in dict.fromkeys([*items, *collected]) if item in self._orders]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config, found, errors = session.config, set(self._orders.values()), self._collection_errors
        for place, order in enumerate(self._request.orders):
            if place not in found:
                why = "\n\n".join([_NOT_IMPORTED, *errors]) if errors else _NOT_COLLECTED
                sample = Sample.lost(order.test, why)
                self._write({"order": place, "sample": sample.to_plain(config)})
        # Registered anew, and so last, it comes before every plugin that reruns tests.
        config.pluginmanager.unregister(self)
        config.pluginmanager.register(self)

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        place, collector = self._orders[item], item.config.stash[COLLECTOR]
        order = self._request.orders[place]
        # Its cases keep the ids of the first round, even if it is numbered differently here.
        collector.reporting = collector.new_records(order.test)
        sample = replace(run_again(item, order, collector), found_as=self._here[item])
        with collector.watching(item, run=order.number):
            if (teardown := tear_down(item, keeping=nextitem)).failed:
                sample = replace(sample, ending=Ending.CRASH, report=teardown)
        self._write({"order": place, "sample": sample.to_plain(item.config)})
        return True
