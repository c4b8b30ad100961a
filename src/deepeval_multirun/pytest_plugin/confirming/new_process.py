"""Runs a round in a new pytest process, as the next CI run will be.

The process is given this run's own arguments. It passes for an xdist worker, since plugins and
conftest files already know not to write reports or start shared services in one.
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
from deepeval_multirun.pytest_plugin.confirming import round_process
from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest
from deepeval_multirun.pytest_plugin.confirming.round_process import Request
from deepeval_multirun.pytest_plugin.confirming.sample import Sample
from deepeval_multirun.pytest_plugin.repeats import seed_of_run
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.storage.results_file import from_line

_LINES_SHOWN = 30
# Python puts the current folder on the import path, which the pytest command does not.
_PROGRAM = f"""
import sys
sys.path[:] = filter(None, sys.path)
from {round_process.__name__} import main
main()
"""


def why_no_new_process(config: pytest.Config) -> str | None:
    """Says why a new process could not repeat this run, if it could not."""
    if config.invocation_params.plugins:
        return "pytest.main was given plugins"
    workers = config.getoption("tx", None) or []
    if config.getoption("dist", None) == "each" or not all(w.endswith("popen") for w in workers):
        return "xdist runs the tests in other environments"
    return None


class NewProcesses:
    """Made when the session starts, so that no round inherits what the tests have changed."""

    def __init__(self, config: pytest.Config, notify: Callable[[Notice], None]) -> None:
        self._config, self._notify = config, notify
        self._environment, self._import_path = dict(os.environ), list(sys.path)
        self.workers: dict[HeldTest, Mapping[str, Any]] = {}
        """The input of the xdist worker that first ran each test."""
        self._alone: Mapping[str, Any] | None = None

    def run_round(self, number: int, tests: Sequence[HeldTest]) -> None:
        """Under xdist, the tests that shared a worker share a process."""
        by_worker = defaultdict(list)
        for test in tests:
            by_worker[self._worker_of(test)["workerid"]].append(test)
        self._announce(number, tests, len(by_worker))
        with ExitStack() as running:
            # A folder of its own, since workers share what they keep beside their temp folders.
            folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="multirun-")))
            processes = [
                self._start(number, group, folder, running) for group in by_worker.values()
            ]
            try:
                for process in processes:
                    process.wait()
            finally:  # After Ctrl-C too, since what has been judged has been paid for.
                for process in processes:
                    process.interrupt()
                for process, group in zip(processes, by_worker.values(), strict=True):
                    self._take_results(process, group)

    def _announce(self, number: int, tests: Sequence[HeldTest], processes: int) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            purpose = (
                "for the baseline" if any(t.is_sampling for t in tests) else "to confirm failures"
            )
            where = "a new process" if processes == 1 else f"{processes} new processes"
            if terminal._tw.width_of_current_line:
                terminal.line("")
                terminal.currentfspath = None
            terminal.line(f"Round {number}: {plural(len(tests), 'test')} in {where}, {purpose}")
            terminal.flush()

    def _worker_of(self, test: HeldTest) -> Mapping[str, Any]:
        if test in self.workers:
            return self.workers[test]
        if self._alone is None:
            # Without xdist the run's budget has been counted in memory, which a round cannot see.
            run_id = current_run().share_ledger()
            self._config.add_cleanup(lambda: remove_ledger(run_id))
            self._alone = {"workerid": "gw0", "workercount": 1, "testrunuid": run_id}
        return self._alone

    def _start(
        self, number: int, tests: Sequence[HeldTest], folder: Path, running: ExitStack
    ) -> _Process:
        config, worker = self._config, self._worker_of(tests[0])
        worker_input = {name: worker[name] for name in ("workerid", "workercount", "testrunuid")}
        arguments = [str(each) for each in config.invocation_params.args]
        if config.pluginmanager.has_plugin("_cov"):
            # Coverage starts before a process can say that it is a worker.
            arguments.insert(0, "--no-cov")
        worker_input = self._as_plugins_configure_it(worker_input | {"mainargv": sys.argv})
        if isinstance(seed := config.getoption("randomly_seed", None), int):
            # pytest-randomly gives every worker one seed, but outputs made at import must differ.
            worker_input["randomly_seed"] = seed_of_run(seed, number)
        request = Request(
            arguments=arguments,
            import_path=self._import_path,
            worker_input=worker_input,
            temp_folder=folder / f"popen-{worker['workerid']}",
            orders=[test.next_order() for test in tests],
        )
        environment = self._environment | {
            "PYTEST_XDIST_TESTRUNUID": worker["testrunuid"],
            "PYTEST_XDIST_WORKER": worker["workerid"],
            "PYTEST_XDIST_WORKER_COUNT": str(worker["workercount"]),
        }
        return _Process(request, config.invocation_params.dir, environment, running)

    def _as_plugins_configure_it(self, worker_input: dict[str, Any]) -> dict[str, Any]:
        """Other plugins put in a worker's input what they expect to find there."""
        plugins = self._config.pluginmanager
        if plugins.has_plugin("xdist"):
            unconcerned = ("multirun-collector", "multirun-further-rounds", "_cov")
            configure = plugins.subset_hook_caller(
                "pytest_configure_node", list(filter(None, map(plugins.get_plugin, unconcerned)))
            )
            gateway = SimpleNamespace(id=worker_input["workerid"])
            configure(
                node=SimpleNamespace(config=self._config, workerinput=worker_input, gateway=gateway)
            )
        return worker_input

    def _take_results(self, process: _Process, tests: Sequence[HeldTest]) -> None:
        process.end()
        by_node_id = {test.identity.node_id: test for test in tests}
        not_run = dict(enumerate(tests))
        for message in process.messages():
            if "sample" in message:
                not_run.pop(message["order"]).add(
                    Sample.from_plain(message["sample"], self._config)
                )
            elif isinstance(entry := from_line(message["entry"]), Record):
                by_node_id[str(entry.test)].records.keep(entry)
            else:
                self._notify(entry)
        if process.exit_code is None:  # We interrupted it.
            return
        ending = "\n".join(process.printed().splitlines()[-_LINES_SHOWN:])
        why = (
            f"The new process ended with the exit code {process.exit_code} before it had run this "
            "test.\nThis is the last that it printed:\n\n"
            + for_terminal(redactor()(ending), 10_000)
        )
        for test in not_run.values():
            test.add(Sample.lost(test.identity, why))


class _Process:
    """A round's process. It ends itself when its standard input closes, as it does on any kill."""

    def __init__(
        self, request: Request, folder: Path, environment: Mapping[str, str], running: ExitStack
    ) -> None:
        self._messages = running.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._printed = running.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=self._messages,
            stderr=self._printed,
            cwd=folder,
            env=environment,
            start_new_session=True,  # So that whatever it starts can be ended with it.
        )
        self._has_ended = False
        running.callback(self.end)
        self.exit_code: int | None = None
        """None unless it ended by itself."""
        assert self._process.stdin
        with suppress(BrokenPipeError):  # It died at once, and `wait` will say so.
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()

    def wait(self) -> None:
        self.exit_code = self._process.wait()

    def messages(self) -> list[dict[str, Any]]:
        """All but one that a crash cut off, and whatever was printed before the round began."""
        self._messages.seek(0)
        whole = (line for line in self._messages if line.endswith(b"}\n"))
        return [json.loads(line) for line in whole if line.startswith((b'{"order"', b'{"entry"'))]

    def printed(self) -> str:
        self._printed.seek(0)
        return self._printed.read().decode(errors="replace")

    def interrupt(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()

    def end(self) -> None:
        """Gives its fixtures time to tear down, and then ends all that is left of it."""
        if self._has_ended:
            return
        self._has_ended = True
        self.interrupt()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(round_process.SECONDS_TO_TEAR_DOWN)
        finally:
            round_process.kill_group(self._process.pid)
            self._process.wait()
