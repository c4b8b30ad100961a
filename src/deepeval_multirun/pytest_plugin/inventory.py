"""Which tests the suite has and which of them ran, and so what became of a baseline's line."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import Any

import pytest

from deepeval_multirun.core.ids import family_of, function_of, is_fingerprinted
from deepeval_multirun.pytest_plugin.ending import ran_to_its_end
from deepeval_multirun.pytest_plugin.identity import lasting_id_of, without_group
from deepeval_multirun.storage.entry import Entry

_FROM_WORKER = "multirun_inventory"


class Fate(IntEnum):
    """Why no case of this run claimed a line. Where several may hold, the highest is taken."""

    GONE = 0
    SKIPPED = 1
    """Its test was selected, but was skipped or did not get to its end."""
    NOT_SELECTED = 2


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

    def may_exist(self, test: str) -> bool:
        file, *names = function_of(test).split("::")
        if file not in self._children:  # It was not collected, so any test may be in it.
            return (self._config.rootpath / file).is_file()
        path = [*accumulate([file, *names[:-1]], "{}::{}".format), test]
        return all(node in self._children.get(up, [node]) for up, node in pairwise(path))

    def fates(self, baseline: Mapping[str, Entry]) -> Callable[[Entry], Fate]:
        """A line has gone only if no test that was left out could be its own."""
        has_a_line = {line.judged_in for line in baseline.values()}
        by_test: dict[str, Fate] = {}
        by_family: dict[str, Fate] = {}
        with_no_line: dict[str, Fate] = {}
        for node_id, lasting_id in self._lasting_ids.items():
            fate = by_test[node_id] = self._fate_of_test(node_id)
            _raise_to(by_test, lasting_id, fate)
            _raise_to(by_family, family_of(node_id), fate)
            if has_a_line.isdisjoint({node_id, lasting_id}):
                _raise_to(with_no_line, function_of(node_id), fate)
        of_unknown_test = self._fate_of_unknown_test()

        def fate_of(line: Entry) -> Fate:
            if not (test := line.judged_in):
                # Since version 4 a line names its test, so another program has saved this one.
                return of_unknown_test if line.version else max(of_unknown_test, Fate.SKIPPED)
            if by_test.get(test):
                return by_test[test]
            if test not in by_test and self.may_exist(test):
                was_skipped = test.startswith(tuple(self._skipped_whole))
                return Fate.SKIPPED if was_skipped else Fate.NOT_SELECTED
            # Its case may now be under another id of the same function, or at another place.
            renamed = with_no_line.get(function_of(test), Fate.GONE)
            shifted = Fate.GONE if is_fingerprinted(test) else by_family.get(family_of(test))
            return max(renamed, shifted or Fate.GONE)

        return fate_of

    def _fate_of_test(self, node_id: str) -> Fate:
        """What the fate is of a line of this test that it did not claim."""
        if node_id in self._finished:
            return Fate.GONE
        return Fate.SKIPPED if node_id in self._selected else Fate.NOT_SELECTED

    def _fate_of_unknown_test(self) -> Fate:
        fates = [*map(self._fate_of_test, self._lasting_ids)]
        if self._skipped_whole:
            fates.append(Fate.SKIPPED)
        paths_were_given = self._config.args_source is pytest.Config.ArgsSource.ARGS
        if paths_were_given and Fate.SKIPPED not in fates:
            return Fate.NOT_SELECTED
        return max(fates, default=Fate.NOT_SELECTED)

    @pytest.hookimpl(wrapper=True, trylast=True)  # Before --last-failed thins them out.
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.skipped:
            self._skipped_whole.add(report.nodeid)
        # --last-failed reports a file that it does not even import as empty.
        elif report.passed and (report.result or not self._config.getoption("lf", False)):
            children = self._children[report.nodeid] = {node.nodeid for node in report.result}
            for item in (node for node in report.result if isinstance(node, pytest.Item)):
                self._lasting_ids[item.nodeid] = lasting_id_of(item, item.nodeid)
                children.add(self._lasting_ids[item.nodeid])
        return report

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._selected = {without_group(item.nodeid) for item in session.items}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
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


def _raise_to(fates: dict[str, Fate], key: str, fate: Fate) -> None:
    fates[key] = max(fates.get(key, Fate.GONE), fate)
