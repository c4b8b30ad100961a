"""The program of a round's new process, which is pytest limited to one run of each held test.

`round_launcher.py` starts it. It reads a pickled `RoundPlan` from standard input, and writes one
line of JSON to standard output for each message. There are two kinds:

    {"plan_index": 0, "run": ...}   the `JudgedRun` for the first of the plan's runs
    {"results_line": "..."}         a record or a notice that confirming does not use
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

from deepeval_multirun.pytest_plugin.collector import COLLECTOR, RECORDS_CHANNEL
from deepeval_multirun.pytest_plugin.confirming.find_tests import find_tests
from deepeval_multirun.pytest_plugin.confirming.judged_run import JudgedRun
from deepeval_multirun.pytest_plugin.confirming.recorder import (
    hidden_from_deepeval_table,
    run_again,
)
from deepeval_multirun.pytest_plugin.confirming.run_plan import RunPlan
from deepeval_multirun.pytest_plugin.ending import Ending
from deepeval_multirun.pytest_plugin.identity import TestIdentity
from deepeval_multirun.pytest_plugin.runner import tear_down

IS_ROUND = "multirun_is_round"
"""The key, in a worker's input, that tells a round's process from a real xdist worker."""
MESSAGE_PREFIXES = (b'{"plan_index"', b'{"results_line"')
SECONDS_TO_TEAR_DOWN = 5

_STDIN, _STDOUT, _STDERR = 0, 1, 2

_NOT_IMPORTED = (
    "The new process could not import this test. It imports no other test file, and the first "
    "process is still running. If the suite cannot allow that, use --multirun-same-process."
)
_NOT_COLLECTED = (
    "The new process did not collect this test. Its id must be the same in every run, so keep "
    "outputs out of it, for instance with ids=."
)

# These overrule the user's options that would start workers, stop a round early, wait for a person,
# or disturb the first round's files.
_OPTION_OVERRIDES = {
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
class RoundPlan:
    """All that a round's process needs in order to repeat its parent's session for a few tests."""

    arguments: list[str]
    import_path: list[str]
    worker_input: dict[str, Any]
    temp_folder: Path
    runs: Sequence[RunPlan]


def main() -> None:
    # Only this module talks to the parent. The tests read nothing, and print to standard error.
    from_parent = os.fdopen(os.dup(_STDIN), "rb")
    to_parent = os.fdopen(os.dup(_STDOUT), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
    os.dup2(_STDERR, _STDOUT)

    plan: RoundPlan = pickle.load(from_parent)
    sys.path[:] = plan.import_path
    sys.argv[:] = plan.worker_input["mainargv"]

    signal.signal(signal.SIGINT, signal.default_int_handler)  # The parent may be ignoring SIGINT.
    interrupted = threading.Event()
    threading.Thread(
        target=_stop_when_pipe_closes,
        args=(from_parent.fileno(), interrupted, plan.temp_folder),
        daemon=True,
    ).start()
    try:
        sys.exit(pytest.main(plan.arguments, plugins=[RoundPlugin(plan, to_parent)]))
    finally:
        if interrupted.is_set():
            _clean_up_and_die(plan.temp_folder)


def _stop_when_pipe_closes(pipe: int, interrupted: threading.Event, temp_folder: Path) -> None:
    """Ends this process if the parent is interrupted or killed. Fixtures get time to tear down."""
    os.read(pipe, 1)  # The parent writes nothing more, so this returns only when the pipe closes.
    interrupted.set()
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(SECONDS_TO_TEAR_DOWN)
    _clean_up_and_die(temp_folder)


def _clean_up_and_die(temp_folder: Path) -> None:
    """Removes the round's folder, which a killed parent cannot do, and kills this process group."""
    shutil.rmtree(temp_folder.parent, ignore_errors=True)
    kill_process_group(os.getpid())


def kill_process_group(leader_pid: int) -> None:
    """Kills a round's process and all that it started. On Windows, only the process is killed."""
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader_pid, signal.SIGTERM)
        else:
            os.killpg(leader_pid, signal.SIGKILL)


class RoundPlugin:
    """The plugin that turns a pytest session into a round."""

    def __init__(self, plan: RoundPlan, to_parent: IO[str]) -> None:
        self._plan = plan
        self._to_parent = to_parent
        self._wanted_paths = {run.identity.path for run in plan.runs}
        self._identities: dict[pytest.Item, TestIdentity] = {}
        """The identity of each collected test in this process."""
        self._plan_indices: dict[pytest.Item, int] = {}
        """For each wanted test that was found, the index of its run in the plan."""
        self._collection_errors: list[str] = []

    def send(self, results_line: str) -> None:
        """Takes a record or a notice from the collector, for which this plugin is the channel."""
        self._write({"results_line": results_line})

    def _send_run(self, plan_index: int, run: JudgedRun, config: pytest.Config) -> None:
        self._write({"plan_index": plan_index, "run": run.to_plain(config)})

    def _write(self, message: dict[str, object]) -> None:
        self._to_parent.write(json.dumps(message, default=str) + "\n")
        self._to_parent.flush()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        """Makes the session look like an xdist worker, before any plugin is configured."""
        worker_input = self._plan.worker_input | {RECORDS_CHANNEL: self, IS_ROUND: True}
        if "randomly_seed" in worker_input:
            # In older releases of pytest-randomly, the command line overrules a worker's input.
            config.option.randomly_seed = worker_input["randomly_seed"]
        vars(config).update(workerinput=worker_input, workeroutput={})
        vars(config.option).update(_OPTION_OVERRIDES, basetemp=str(self._plan.temp_folder))
        # A test that was named by its id may have another id here, so its whole file is collected.
        config.args = [argument.partition("::")[0] for argument in config.args]
        with hidden_from_deepeval_table():
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        """Reports the other files as empty, since importing them might call the application."""
        if isinstance(collector, pytest.File) and str(collector.path) not in self._wanted_paths:
            return pytest.CollectReport(collector.nodeid, "passed", None, result=[])
        return None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._collection_errors.append(report.longreprtext)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        """Selects the wanted tests. Other plugins may order them, but not drop any for a shard."""
        all_collected = list(items)
        yield
        self._identities = {item: TestIdentity.of(item, item.nodeid) for item in all_collected}
        wanted = [run.identity for run in self._plan.runs]
        self._plan_indices = find_tests(wanted, self._identities)
        kept_then_dropped = dict.fromkeys([*items, *all_collected])
        items[:] = [item for item in kept_then_dropped if item in self._plan_indices]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Reports each wanted test that was not found as a crashed run."""
        config = session.config
        if self._collection_errors:
            reason = "\n\n".join([_NOT_IMPORTED, *self._collection_errors])
        else:
            reason = _NOT_COLLECTED
        found_indices = set(self._plan_indices.values())
        for index, run_plan in enumerate(self._plan.runs):
            if index not in found_indices:
                self._send_run(index, JudgedRun.failed_to_run(run_plan.identity, reason), config)
        # pytest calls the plugin that was registered last first, and this one must come before
        # every plugin that reruns tests.
        config.pluginmanager.unregister(self)
        config.pluginmanager.register(self)

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """Runs the test once in place of pytest, and sends that run to the parent."""
        plan_index = self._plan_indices[item]
        run_plan = self._plan.runs[plan_index]
        collector = item.config.stash[COLLECTOR]
        # The test's cases keep the ids of the first round, even if it has another number here.
        collector.current_records = collector.new_records(run_plan.identity)

        run = run_again(item, run_plan, collector)
        run = replace(run, identity_in_round=self._identities[item])
        with collector.collecting(item, run_plan.run_number):
            teardown_report = tear_down(item, keeping=nextitem)
        if teardown_report.failed:
            run = replace(run, ending=Ending.CRASH, report=teardown_report)
        self._send_run(plan_index, run, item.config)
        return True
