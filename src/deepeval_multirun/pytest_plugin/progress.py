"""How far pytest got, and the failures that no verdict explains."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pytest

from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import one_line
from deepeval_multirun.pytest_plugin.ending import Ending, Report, ending_of
from deepeval_multirun.pytest_plugin.identity import without_group
from deepeval_multirun.records import CUT_SHORT, Notice

_COMPLETE = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
_LONGEST_MESSAGE = 500


@dataclass(frozen=True)
class Progress:
    session: pytest.Session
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
                test, is_check = without_group(report.nodeid), ending is Ending.ASSERTION
                yield Notice(message, test, True, "check" if is_check else None)


def _message(report: Report) -> str:
    if crash := getattr(report.longrepr, "reprcrash", None):
        return str(crash.message).partition("\n")[0].removeprefix("deepeval_multirun.errors.")
    lines = report.longreprtext.splitlines() or ["It failed."]
    return next((line[1:] for line in lines if line.startswith("E ")), lines[-1])
