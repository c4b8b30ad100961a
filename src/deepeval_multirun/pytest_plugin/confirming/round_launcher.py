"""Starts the new pytest process of a round, and gives its results to the held tests.

This is the parent's side of a round, and `round_process.py` is the child's. The child gets this
session's own arguments and environment, so it makes its outputs as the next CI run would. It poses
as an xdist worker, since plugins and conftest files already know not to write reports or start
shared services in one.
"""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import for_terminal, plural
from deepeval_multirun.engine.ledger import remove_ledger
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.pytest_plugin.collector import COLLECTOR_PLUGIN
from deepeval_multirun.pytest_plugin.confirming import round_process
from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest
from deepeval_multirun.pytest_plugin.confirming.judged_run import JudgedRun
from deepeval_multirun.pytest_plugin.confirming.round_process import RoundPlan
from deepeval_multirun.pytest_plugin.run_numbers import seed_for_run
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.storage.results_file import from_line

FURTHER_ROUNDS_PLUGIN = "multirun-further-rounds"
"""The name under which the plugin that owns the launcher is registered with pytest."""
_COVERAGE_PLUGIN = "_cov"

_MAX_PRINTED_LINES_SHOWN = 30
# `python -c` puts the current folder on the import path as "", which the pytest command does not.
_CHILD_PROGRAM = f"""
import sys
sys.path[:] = filter(None, sys.path)
from {round_process.__name__} import main
main()
"""


class RoundLauncher:
    """Runs each round in new processes.

    It copies the environment when the session starts, so no round inherits what a test changed.
    """

    def __init__(self, config: pytest.Config, notify: Callable[[Notice], None]) -> None:
        self._config = config
        self._notify = notify
        self._environment = dict(os.environ)
        self._import_path = list(sys.path)
        self.worker_inputs: dict[HeldTest, Mapping[str, Any]] = {}
        """Under xdist, the input of the worker that first ran each test."""
        self._worker_input_without_xdist: Mapping[str, Any] | None = None

    def run_round(self, round_number: int, tests: Sequence[HeldTest]) -> None:
        """Adds one run to each test. Under xdist, tests that shared a worker share a process."""
        tests_by_worker = defaultdict(list)
        for test in tests:
            tests_by_worker[self._worker_input_for(test)["workerid"]].append(test)
        groups = list(tests_by_worker.values())
        self._announce(round_number, tests, process_count=len(groups))

        with ExitStack() as cleanup:
            # Each round has its own, since workers share what they keep beside their temp folders.
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="multirun-")))
            children = [self._start_child(round_number, group, folder, cleanup) for group in groups]
            try:
                for child in children:
                    child.wait()
            finally:  # After Ctrl-C too, since what has been judged has been paid for.
                for child in children:
                    child.interrupt()
                for child, group in zip(children, groups, strict=True):
                    child.shut_down()
                    self._take_results(child, group)

    def _announce(self, round_number: int, tests: Sequence[HeldTest], process_count: int) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if not terminal:
            return
        is_for_baseline = any(test.needs_outputs_for_baseline() for test in tests)
        purpose = "for the baseline" if is_for_baseline else "to confirm failures"
        where = "a new process" if process_count == 1 else f"{process_count} new processes"
        if terminal._tw.width_of_current_line:  # End pytest's line of dots first.
            terminal.line("")
            terminal.currentfspath = None
        terminal.line(f"Round {round_number}: {plural(len(tests), 'test')} in {where}, {purpose}")
        terminal.flush()

    def _worker_input_for(self, test: HeldTest) -> Mapping[str, Any]:
        """Returns the input of the xdist worker that ran the test. Without xdist, makes one up."""
        if test in self.worker_inputs:
            return self.worker_inputs[test]
        if self._worker_input_without_xdist is None:
            # The budget has so far been counted in memory, where a child could not see it.
            ledger_id = current_run().share_ledger()
            self._config.add_cleanup(lambda: remove_ledger(ledger_id))
            self._worker_input_without_xdist = {
                "workerid": "gw0",
                "workercount": 1,
                "testrunuid": ledger_id,
            }
        return self._worker_input_without_xdist

    def _start_child(
        self, round_number: int, tests: Sequence[HeldTest], folder: Path, cleanup: ExitStack
    ) -> _ChildProcess:
        config = self._config
        worker = self._worker_input_for(tests[0])
        arguments = [str(argument) for argument in config.invocation_params.args]
        if config.pluginmanager.has_plugin(_COVERAGE_PLUGIN):
            # Coverage would start before the child could say that it is a worker.
            arguments.insert(0, "--no-cov")
        plan = RoundPlan(
            arguments=arguments,
            import_path=self._import_path,
            worker_input=self._worker_input_for_child(worker, round_number),
            temp_folder=folder / f"popen-{worker['workerid']}",
            runs=[test.plan_next_run() for test in tests],
        )
        environment = self._environment | {
            "PYTEST_XDIST_TESTRUNUID": worker["testrunuid"],
            "PYTEST_XDIST_WORKER": worker["workerid"],
            "PYTEST_XDIST_WORKER_COUNT": str(worker["workercount"]),
        }
        return _ChildProcess(plan, config.invocation_params.dir, environment, cleanup)

    def _worker_input_for_child(
        self, worker: Mapping[str, Any], round_number: int
    ) -> dict[str, Any]:
        """Returns the `workerinput` with which a child poses as this worker."""
        worker_input = {name: worker[name] for name in ("workerid", "workercount", "testrunuid")}
        worker_input["mainargv"] = sys.argv
        if self._config.pluginmanager.has_plugin("xdist"):
            self._let_other_plugins_configure(worker_input)
        seed = self._config.getoption("randomly_seed", None)
        if isinstance(seed, int):
            # pytest-randomly gives every worker one seed, but outputs made at import must differ.
            worker_input["randomly_seed"] = seed_for_run(seed, round_number)
        return worker_input

    def _let_other_plugins_configure(self, worker_input: dict[str, Any]) -> None:
        """Calls the hook in which plugins add what they expect to find in a worker's input."""
        plugins = self._config.pluginmanager
        # Our own plugins would open channels, which need a real worker.
        names = (COLLECTOR_PLUGIN, FURTHER_ROUNDS_PLUGIN, _COVERAGE_PLUGIN)
        left_out = [plugins.get_plugin(name) for name in names if plugins.has_plugin(name)]
        configure_node = plugins.subset_hook_caller("pytest_configure_node", left_out)
        gateway = SimpleNamespace(id=worker_input["workerid"])
        node = SimpleNamespace(config=self._config, workerinput=worker_input, gateway=gateway)
        configure_node(node=node)

    def _take_results(self, child: _ChildProcess, tests: Sequence[HeldTest]) -> None:
        """Gives each test its run. A test that the child died before running gets a crashed run."""
        tests_by_node_id = {test.identity.node_id: test for test in tests}
        not_yet_run = dict(enumerate(tests))
        for message in child.messages():
            if "run" in message:
                test = not_yet_run.pop(message["plan_index"])
                test.add_run(JudgedRun.from_plain(message["run"], self._config))
                continue
            record_or_notice = from_line(message["results_line"])
            if isinstance(record_or_notice, Record):
                test = tests_by_node_id[str(record_or_notice.test)]
                test.records.add_with_final_id(record_or_notice)
            else:
                self._notify(record_or_notice)

        was_interrupted = child.exit_code is None
        if not was_interrupted:
            reason = _explain_early_exit(child)
            for test in not_yet_run.values():
                test.add_run(JudgedRun.failed_to_run(test.identity, reason))


def _explain_early_exit(child: _ChildProcess) -> str:
    redact = redactor()
    last_lines = "\n".join(child.printed_text().splitlines()[-_MAX_PRINTED_LINES_SHOWN:])
    return (
        f"The new process ended with the exit code {child.exit_code} before it had run this "
        "test.\nThis is the last that it printed:\n\n" + for_terminal(redact(last_lines), 10_000)
    )


class _ChildProcess:
    """A round's process, as its parent sees it.

    The child ends itself when its standard input closes. That also happens if the parent is killed,
    so no child is left behind.
    """

    def __init__(
        self, plan: RoundPlan, cwd: Path, environment: Mapping[str, str], cleanup: ExitStack
    ) -> None:
        """Starts the process, and leaves it to `cleanup` to end it and close its files."""
        self._stdout = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._stderr = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-c", _CHILD_PROGRAM],
            stdin=subprocess.PIPE,
            stdout=self._stdout,
            stderr=self._stderr,
            cwd=cwd,
            env=environment,
            start_new_session=True,  # So that whatever it starts can be ended with it.
        )
        self._is_shut_down = False
        cleanup.callback(self.shut_down)
        self.exit_code: int | None = None
        """None unless the process ended by itself."""
        assert self._process.stdin
        with suppress(BrokenPipeError):  # It died at once, which its exit code will show.
            pickle.dump(plan, self._process.stdin)
            self._process.stdin.flush()

    def wait(self) -> None:
        self.exit_code = self._process.wait()

    def messages(self) -> list[dict[str, Any]]:
        """Returns the child's messages.

        Skips a line that a crash cut off, and whatever was printed before the child's `main` began.
        """
        self._stdout.seek(0)
        return [
            json.loads(line)
            for line in self._stdout
            if line.startswith(round_process.MESSAGE_PREFIXES) and line.endswith(b"}\n")
        ]

    def printed_text(self) -> str:
        self._stderr.seek(0)
        return self._stderr.read().decode(errors="replace")

    def interrupt(self) -> None:
        """Asks the process to stop, by closing its standard input."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()

    def shut_down(self) -> None:
        """Gives the fixtures time to tear down, and then kills all that is left of the process."""
        if self._is_shut_down:
            return
        self._is_shut_down = True
        self.interrupt()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(round_process.SECONDS_TO_TEAR_DOWN)
        finally:
            round_process.kill_process_group(self._process.pid)
            self._process.wait()
