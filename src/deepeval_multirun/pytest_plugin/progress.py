"""How far pytest got, and the failures that no verdict explains."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pytest

from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import one_line
from deepeval_multirun.pytest_plugin.ending import Ending, Report, ending_of
from deepeval_multirun.pytest_plugin.identity import without_group
from deepeval_multirun.records import CUT_SHORT, Notice, Record

_COMPLETE = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
_FINE = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
_LONGEST_MESSAGE = 500


@dataclass(frozen=True)
class Progress:
    session: pytest.Session
    failures: Sequence[Report]
    was_interrupted: bool
    """By Ctrl-C, by `pytest.exit` with whatever code, or by the loss of an xdist worker."""
    seconds: float

    @property
    def cut_short(self) -> bool:
        session = self.session
        stopped = session.shouldfail or session.shouldstop or session.exitstatus not in _COMPLETE
        return bool(stopped or self.was_interrupted)

    @property
    def nothing_went_wrong(self) -> bool:
        return self.session.exitstatus in _FINE and not self.was_interrupted

    @property
    def failed_tests(self) -> set[str]:
        return {without_group(report.nodeid) for report in self.failures}

    def notices(self, records: Sequence[Record]) -> Iterator[Notice]:
        if self.cut_short:
            yield CUT_SHORT
        redact = redactor()
        with_a_failed_case = {each.test for each in records if not (each.passed or each.run)}
        for report in self.failures:
            ending, test = ending_of(report), without_group(report.nodeid)
            if not (ending is Ending.VERDICTS and test in with_a_failed_case):
                message = one_line(redact(_message(report)), _LONGEST_MESSAGE)
                yield Notice(message, test, True, None if ending is Ending.CRASH else "check")


def _message(report: Report) -> str:
    if crash := getattr(report.longrepr, "reprcrash", None):
        return str(crash.message).partition("\n")[0].removeprefix("deepeval_multirun.errors.")
    lines = report.longreprtext.splitlines() or ["It failed."]
    return next((line[1:] for line in lines if line.startswith("E ")), lines[-1])
