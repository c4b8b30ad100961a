"""Which tests the suite has and which of them ran to their end."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping
from itertools import accumulate, pairwise
from typing import Any

import pytest

from deepeval_multirun.core.ids import function_of
from deepeval_multirun.pytest_plugin.ending import ran_to_its_end
from deepeval_multirun.pytest_plugin.fates import Fate, Fates
from deepeval_multirun.pytest_plugin.identity import give_lasting_ids, without_group
from deepeval_multirun.records import Record
from deepeval_multirun.storage.entry import Entry

_FROM_WORKER = "multirun_inventory"


class Inventory:
    """A plugin, registered where there is a baseline."""

    def __init__(self, config: pytest.Config, *, tests_go_on: bool) -> None:
        """`tests_go_on` says whether a test goes on after a failed verdict."""
        self._config, self._tests_go_on = config, tests_go_on
        self._children: dict[str, set[str]] = {}
        """The ids in each file and class, selected or not. A test is there under both its ids."""
        self._lasting_ids: dict[str, str] = {}
        """Of every test that was collected, by its node id."""
        self._skipped_whole: set[str] = set()
        """The files and classes that were skipped when they were collected."""
        self._selected: set[str] = set()
        self._finished: set[str] = set()
        self._failed: set[str] = set()

    def may_exist(self, test: str) -> bool:
        file, *names = function_of(test).split("::")
        if file not in self._children:
            return self._is_uncollected(file)
        path = [*accumulate([file, *names[:-1]], "{}::{}".format), test]
        return all(node in self._children.get(up, [node]) for up, node in pairwise(path))

    def fates(self, baseline: Mapping[str, Entry], records: Iterable[Record]) -> Fates:
        """Says of each line what became of it, now that the run has ended."""
        # A test that judged nothing may have lacked its key, or this run --multirun.
        judged_in_full = self._finished & {record.test for record in records}
        tests = {}
        for node_id in self._lasting_ids:
            left_out = Fate.SKIPPED if node_id in self._selected else Fate.NOT_SELECTED
            tests[node_id] = Fate.GONE if node_id in judged_in_full else left_out
        return Fates(tests, self._lasting_ids, baseline, self._if_not_collected, self._if_unknown())

    def ended_in_an_error(self) -> set[str]:
        """The tests that failed before they had judged all that they have, under both their ids."""
        tests = self._failed - self._finished
        return tests | {self._lasting_ids.get(test, test) for test in tests}

    def _is_uncollected(self, file: str) -> bool:
        """Whether the file exists unseen. A run from a higher folder may have saved its name."""
        root = self._config.rootpath
        for path in (folder / file for folder in (root, *root.parents)):
            if path.is_file():
                is_here = path.is_relative_to(root)
                return not (is_here and path.relative_to(root).as_posix() in self._children)
        return False

    def _if_not_collected(self, test: str) -> Fate:
        if not self.may_exist(test):
            return Fate.GONE
        return Fate.SKIPPED if test.startswith(tuple(self._skipped_whole)) else Fate.NOT_SELECTED

    def _if_unknown(self) -> Fate:
        """A line that does not name its test has gone only if the whole suite ran."""
        if self._lasting_ids.keys() - self._selected:
            return Fate.NOT_SELECTED
        if self._skipped_whole or self._selected - self._finished:
            return Fate.SKIPPED
        paths_were_given = self._config.args_source is pytest.Config.ArgsSource.ARGS
        return Fate.NOT_SELECTED if paths_were_given else Fate.GONE

    @pytest.hookimpl(wrapper=True, trylast=True)  # Before --last-failed thins them out.
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.skipped:
            self._skipped_whole.add(report.nodeid)
        # --last-failed reports a file that it does not even import as empty.
        elif report.passed and (report.result or not self._config.getoption("lf", False)):
            lasting = give_lasting_ids([n for n in report.result if isinstance(n, pytest.Item)])
            self._lasting_ids |= lasting
            self._children[report.nodeid] = {*(n.nodeid for n in report.result), *lasting.values()}
        return report

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._selected = {without_group(item.nodeid) for item in session.items}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed.add(without_group(report.nodeid))
        is_subtest = type(report) is not pytest.TestReport
        if not is_subtest and ran_to_its_end(report, tests_go_on=self._tests_go_on):
            self._finished.add(without_group(report.nodeid))

    def pytest_sessionfinish(self) -> None:
        if hasattr(self._config, "workeroutput"):
            collected = self._children, self._lasting_ids, self._skipped_whole, self._selected
            self._config.workeroutput[_FROM_WORKER] = collected

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """xdist's controller collects nothing, and every worker collects the same."""
        if collected := getattr(node, "workeroutput", {}).get(_FROM_WORKER):
            self._children, self._lasting_ids, self._skipped_whole, self._selected = collected
