"""Notes which tests the suite has, which were selected, and which ran to their end.

A session with a baseline needs this to tell a test that was deleted from one that did not run.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping
from itertools import pairwise
from typing import Any

import pytest

from deepeval_multirun.core.ids import without_parameters
from deepeval_multirun.pytest_plugin.absent_entries import Absence, AbsenceClassifier
from deepeval_multirun.pytest_plugin.ending import ran_to_its_end
from deepeval_multirun.pytest_plugin.identity import assign_lasting_ids, without_xdist_group
from deepeval_multirun.records import Record
from deepeval_multirun.storage.entry import BaselineEntry

_COLLECTED = "multirun_inventory"
"""The key, in an xdist worker's output, of what the worker collected."""


class Inventory:
    """The plugin that watches collection and the tests' reports, where there is a baseline."""

    def __init__(self, config: pytest.Config, *, failures_are_deferred: bool) -> None:
        self._config = config
        self._failures_are_deferred = failures_are_deferred
        self._children: dict[str, set[str]] = {}
        """The ids in each file and class, selected or not. A test also has its lasting id there."""
        self._lasting_ids: dict[str, str] = {}
        """The lasting id of every collected test, by its node id."""
        self._skipped_parents: set[str] = set()
        """The files and classes that were skipped as a whole during collection."""
        self._selected: set[str] = set()
        self._finished: set[str] = set()
        self._failed: set[str] = set()

    def may_exist(self, test: str) -> bool:
        """Returns False if the test with this node id or lasting id is known to have gone."""
        file, *names = without_parameters(test).split("::")
        if file not in self._children:
            return self._exists_but_was_not_collected(file)
        ancestors = [file]
        for class_name in names[:-1]:
            ancestors.append(f"{ancestors[-1]}::{class_name}")
        for parent, child in pairwise([*ancestors, test]):
            if parent in self._children and child not in self._children[parent]:
                return False
        return True

    def absence_classifier(
        self, baseline: Mapping[str, BaselineEntry], records: Iterable[Record]
    ) -> AbsenceClassifier:
        """Returns the classifier for this baseline's unmatched entries, once all tests have run."""
        # A test that judged nothing proves nothing: it may have lacked an API key, or --multirun.
        judged_in_full = self._finished & {record.test for record in records}
        by_node_id = {}
        for node_id in self._lasting_ids:
            if node_id in judged_in_full:
                by_node_id[node_id] = Absence.GONE
            elif node_id in self._selected:
                by_node_id[node_id] = Absence.SKIPPED
            else:
                by_node_id[node_id] = Absence.NOT_SELECTED
        return AbsenceClassifier(
            by_node_id,
            self._lasting_ids,
            baseline,
            if_not_collected=self._absence_if_not_collected,
            if_test_is_unknown=self._absence_if_test_is_unknown(),
        )

    def tests_that_failed_midway(self) -> set[str]:
        """Returns the node ids and lasting ids of the tests that failed before their end."""
        node_ids = self._failed - self._finished
        return node_ids | {self._lasting_ids.get(node_id, node_id) for node_id in node_ids}

    def _exists_but_was_not_collected(self, file: str) -> bool:
        root = self._config.rootpath
        # The baseline may have been saved from a higher folder, where its paths then start.
        for folder in (root, *root.parents):
            path = folder / file
            if path.is_file():
                if not path.is_relative_to(root):
                    return True
                return path.relative_to(root).as_posix() not in self._children
        return False

    def _absence_if_not_collected(self, test: str) -> Absence:
        if not self.may_exist(test):
            return Absence.GONE
        if test.startswith(tuple(self._skipped_parents)):
            return Absence.SKIPPED
        return Absence.NOT_SELECTED

    def _absence_if_test_is_unknown(self) -> Absence:
        """Returns GONE only if the whole suite ran, since the entry could be any test's."""
        deselected = self._lasting_ids.keys() - self._selected
        if deselected:
            return Absence.NOT_SELECTED
        unfinished = self._selected - self._finished
        if self._skipped_parents or unfinished:
            return Absence.SKIPPED
        paths_were_given = self._config.args_source is pytest.Config.ArgsSource.ARGS
        return Absence.NOT_SELECTED if paths_were_given else Absence.GONE

    # The innermost wrapper, so that it sees the tests before --last-failed removes any.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.skipped:
            self._skipped_parents.add(report.nodeid)
        elif report.passed and not self._may_be_hidden_by_last_failed(report):
            items = [node for node in report.result if isinstance(node, pytest.Item)]
            lasting_ids = assign_lasting_ids(items)
            self._lasting_ids |= lasting_ids
            node_ids = {node.nodeid for node in report.result}
            self._children[report.nodeid] = node_ids | set(lasting_ids.values())
        return report

    def _may_be_hidden_by_last_failed(self, report: pytest.CollectReport) -> bool:
        """Returns whether the report may be empty only because --last-failed skipped its file."""
        return not report.result and bool(self._config.getoption("lf", False))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._selected = {without_xdist_group(item.nodeid) for item in session.items}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed.add(without_xdist_group(report.nodeid))
        is_of_a_subtest = type(report) is not pytest.TestReport
        if is_of_a_subtest:
            return
        if ran_to_its_end(report, failures_are_deferred=self._failures_are_deferred):
            self._finished.add(without_xdist_group(report.nodeid))

    def pytest_sessionfinish(self) -> None:
        """In an xdist worker, sends what was collected to the controller, which collects none."""
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_COLLECTED] = {
                "children": self._children,
                "lasting_ids": self._lasting_ids,
                "skipped_parents": self._skipped_parents,
                "selected": self._selected,
            }

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """In xdist's controller, takes over what a worker collected. All collect the same."""
        if collected := getattr(node, "workeroutput", {}).get(_COLLECTED):
            self._children = collected["children"]
            self._lasting_ids = collected["lasting_ids"]
            self._skipped_parents = collected["skipped_parents"]
            self._selected = collected["selected"]
