"""Defines what confirming keeps of one run of a test: how it ended, and what it judged.

`recorder.py` makes a `JudgedRun`, and `held_test.py` takes it. In between it may travel as JSON,
from a round's process or an xdist worker to the controller.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pytest

from deepeval_multirun.pytest_plugin.ending import Ending
from deepeval_multirun.pytest_plugin.identity import TestIdentity
from deepeval_multirun.pytest_plugin.runner import report_from_plain, report_to_plain
from deepeval_multirun.records import Record, Series
from deepeval_multirun.storage import codec


@dataclass(frozen=True)
class Judgement:
    """The result of one call such as `assert_test`, which judged one output with its metrics.

    A marked test has one judgement for each run, in which the run itself is the output.
    """

    record: Record
    fails_test: bool = False
    """Whether it failed the test, as opposed to being returned to the test or expected by it."""
    carried_over: tuple[str, ...] = ()
    """The metrics whose checks were already decided. Their votes are copies from an earlier run."""
    is_from_shared_fixture: bool = False
    """Whether it was made for all the tests that share a fixture, of which this one came first."""

    @property
    def fresh_series(self) -> list[Series]:
        """The votes of the metrics that did judge this output."""
        return [series for series in self.record.series if series.name not in self.carried_over]


@dataclass(frozen=True)
class JudgedRun:
    """One run of a test, with the judgements that it made."""

    ending: Ending
    report: pytest.TestReport
    """The report of the phase in which the run ended."""
    judgements: tuple[Judgement, ...] = ()
    identity_in_round: TestIdentity | None = None
    """The test's identity in a new process, where its parameters were made anew."""

    @classmethod
    def failed_to_run(cls, identity: TestIdentity, reason: str) -> JudgedRun:
        """Returns a crashed run, which stands for one that a round should have made."""
        location = (identity.path, None, identity.node_id)
        report = pytest.TestReport(identity.node_id, location, {}, "failed", reason, "call")
        return cls(Ending.CRASH, report)

    def to_plain(self, config: pytest.Config) -> dict[str, Any]:
        """Returns the run as values that JSON can carry to another process."""
        return {
            "ending": self.ending.value,
            "report": report_to_plain(self.report, config),
            "judgements": codec.to_plain(self.judgements),
            "identity_in_round": codec.to_plain(self.identity_in_round),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], config: pytest.Config) -> JudgedRun:
        identity = plain["identity_in_round"]
        return cls(
            ending=Ending(plain["ending"]),
            report=report_from_plain(plain["report"], config),
            judgements=codec.from_plain(tuple[Judgement, ...], plain["judgements"]),
            identity_in_round=codec.from_plain(TestIdentity, identity) if identity else None,
        )
