"""Describes how a pytest session ended, and words the failures that no verdict explains.

A crash or a plain assertion leaves no failed record. The notices made here put such failures in the
results, so that a report cannot look green for a session that was red.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pytest

from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import one_line
from deepeval_multirun.pytest_plugin.ending import Ending, Report, ending_of
from deepeval_multirun.pytest_plugin.identity import without_xdist_group
from deepeval_multirun.records import CUT_SHORT, Notice, Record

_EXIT_CODES_OF_A_FULL_SESSION = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
_EXIT_CODES_WITHOUT_ERROR = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
_MAX_MESSAGE_LENGTH = 500


@dataclass(frozen=True)
class SessionEnd:
    """A session that has run its last test. Its exit status may still change."""

    session: pytest.Session
    failed_reports: Sequence[Report]
    was_interrupted: bool
    """Whether Ctrl-C, `pytest.exit` with any code, or the loss of an xdist worker ended it."""
    seconds: float

    @property
    def was_cut_short(self) -> bool:
        session = self.session
        if self.was_interrupted or session.shouldfail or session.shouldstop:
            return True
        return session.exitstatus not in _EXIT_CODES_OF_A_FULL_SESSION

    @property
    def nothing_went_wrong(self) -> bool:
        return self.session.exitstatus in _EXIT_CODES_WITHOUT_ERROR and not self.was_interrupted

    @property
    def failed_tests(self) -> set[str]:
        return {without_xdist_group(report.nodeid) for report in self.failed_reports}

    def notices(self, records: Sequence[Record]) -> Iterator[Notice]:
        """Yields a notice if the session was cut short, and one for each unexplained failure."""
        if self.was_cut_short:
            yield CUT_SHORT
        redact = redactor()
        with_a_failed_case = {
            record.test for record in records if not (record.passed or record.is_inside_marked_test)
        }
        for report in self.failed_reports:
            ending = ending_of(report)
            test = without_xdist_group(report.nodeid)
            if ending is Ending.FAILED_VERDICTS and test in with_a_failed_case:
                continue
            message = one_line(redact(_error_message(report)), _MAX_MESSAGE_LENGTH)
            yield Notice(
                message, test, failed=True, about=None if ending is Ending.CRASH else "check"
            )


def _error_message(report: Report) -> str:
    """Returns the one line of a failed report that best says what went wrong."""
    if crash := getattr(report.longrepr, "reprcrash", None):
        first_line = str(crash.message).partition("\n")[0]
        return first_line.removeprefix("deepeval_multirun.errors.")
    lines = report.longreprtext.splitlines() or ["It failed."]
    for line in lines:
        if line.startswith("E "):  # pytest marks the lines of an exception so.
            return line.removeprefix("E")
    return lines[-1]
