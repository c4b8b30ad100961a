"""How far pytest got: the tests that ran, and the failures that no verdict explains."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path

import pytest

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import one_line, redactor
from deepeval_multirun.gate.policy import CUT_SHORT
from deepeval_multirun.pytest_plugin.ending import Ending, Report, ending_of
from deepeval_multirun.records import Notice

_COMPLETE = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
_XDIST_GROUP = re.compile(r"@[^\]:/]*$")
_LONGEST_MESSAGE = 500


class Tests:
    def __init__(self, root: Path, children: Mapping[str, Container[str]]) -> None:
        """From the node ids in each file and class that pytest collected, selected or not."""
        self._root, self._children = root, children

    def may_exist(self, case_id: str) -> bool:
        test = CaseId.parse(case_id).base
        file, *names = test.partition("[")[0].split("::")
        if file not in self._children:  # It was not collected, so any test may be in it.
            return bool(names) and (self._root / file).is_file()
        path = [*accumulate([file, *names[:-1]], "{}::{}".format), test]
        return all(node in self._children.get(up, [node]) for up, node in pairwise(path))


@dataclass(frozen=True)
class Progress:
    session: pytest.Session
    tests: Tests
    ran: set[str]
    failures: Sequence[Report]
    lost_worker: bool
    seconds: float

    @property
    def cut_short(self) -> bool:
        session = self.session
        stopped = session.shouldfail or session.shouldstop or session.exitstatus not in _COMPLETE
        return bool(stopped or self.lost_worker)

    def notices(self) -> Iterator[Notice]:
        if self.cut_short:
            yield CUT_SHORT
        redact = redactor()
        for report in self.failures:
            if (ending := ending_of(report)) is not Ending.VERDICTS:
                message = one_line(redact(_message(report)), _LONGEST_MESSAGE)
                test, is_check = _without_group(report.nodeid), ending is Ending.ASSERTION
                yield Notice(message, test, True, "check" if is_check else None)

    def left_out(self, case_id: str) -> bool:
        """Whether the case's test may still exist but did not run, as under -k or in a shard."""
        return CaseId.parse(case_id).base not in self._ran and self.tests.may_exist(case_id)

    @cached_property
    def _ran(self) -> set[str]:
        return set(map(_without_group, self.ran))


def _without_group(node_id: str) -> str:
    return _XDIST_GROUP.sub("", node_id)


def _message(report: Report) -> str:
    if crash := getattr(report.longrepr, "reprcrash", None):
        return str(crash.message).partition("\n")[0].removeprefix("deepeval_multirun.errors.")
    lines = report.longreprtext.splitlines() or ["It failed."]
    return next((line[1:] for line in lines if line.startswith("E ")), lines[-1])
