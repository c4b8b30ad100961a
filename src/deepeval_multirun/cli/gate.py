"""The `gate` command, also called `compare`, which decides whether results broke a baseline.

It asks only whether anything dropped. A case that failed, but is no worse than in the baseline, is
a matter for the pytest run that judged it, and is excused here.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.cli.common import (
    BaselineArgument,
    VerboseOption,
    only_finished_runs,
    option,
    plain_errors,
    print_lines,
    pytest_commands,
    require_baseline,
    stdout_terminal,
)
from deepeval_multirun.gate import BaselineComparison, compare, policy
from deepeval_multirun.gate.must_pass import MustPass, names_in
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal_report import TerminalReport
from deepeval_multirun.storage.results_file import read_results

# The gate decides these itself, from all the shards, so it drops what each shard said of them.
_TOPICS_DECIDED_HERE = ("regression", "baseline", "pass_rate", "complete", "must_pass", "accept")
_NOTHING_COMPARED = Notice(
    "The gate cannot pass a run in which nothing was compared.", failed=True, about="baseline"
)


@dataclass(frozen=True, kw_only=True)
class _Findings:
    """What the gate found, from which both the report and the exit code are made."""

    records: Sequence[Record]
    comparison: BaselineComparison
    pass_rate: Notice | None
    """Whether --min-pass-rate was met. None without that option."""
    incomplete: Notice | None
    """The failure of --complete, if it failed."""
    broke_must_pass: Notice | None
    """The failure of the checks that must pass, if any failed."""
    stored_notices: Sequence[Notice]
    """The notices in the results files, apart from those that the gate decides again."""

    @property
    def is_strict(self) -> bool:
        """Whether a failed test or a missing verdict fails the gate.

        Confirming and a minimum pass rate speak for the whole run. A plain comparison speaks only
        for the cases that both sides have.
        """
        was_confirmed = self.comparison.watched is not None
        return was_confirmed or self.pass_rate is not None

    @property
    def missed_pass_rate(self) -> bool:
        return self.pass_rate is not None and self.pass_rate.failed

    def is_failed_by(self, stored: Notice) -> bool:
        """Returns whether a notice from the results files fails the gate."""
        return self.is_strict and stored.failed and bool(stored.test)


def gate(
    baseline: BaselineArgument,
    results: Annotated[list[Path], typer.Argument(help="One run's results files, a shard each.")],
    complete: Annotated[
        bool, typer.Option("--complete", help="Exit with 2 if a check could not be compared.")
    ] = False,
    min_pass_rate: Annotated[
        float | None, typer.Option(help="Exit with 1 if a smaller share of the cases passes.")
    ] = None,
    alpha: Annotated[
        float, typer.Option(help="The most that an unchanged suite may alarm.")
    ] = 0.05,
    method: Annotated[
        str, typer.Option(help="exact; or z, which tests each case alone.")
    ] = "exact",
    deterministic: Annotated[
        bool,
        typer.Option(
            "--deterministic", help="One input gives one output, so a new output is a real change."
        ),
    ] = False,
    must_pass: Annotated[
        list[str] | None,
        typer.Option(help="Exit with 1 on any failed verdict of this metric or tag; repeatable."),
    ] = None,
    verbose: VerboseOption = False,
) -> None:
    """Did this run break a case of the baseline? Exits with 1 if so, and 2 if it cannot tell."""
    with plain_errors(), only_finished_runs():
        records, notices = read_results(*results)
        entries = require_baseline(baseline)
        must_pass_checks = MustPass(list(names_in(option("--must-pass", must_pass or []))))
        must_pass_checks.refuse_unknown(records, entries.values())
        records = [must_pass_checks.enforce(record) for record in records]
        comparison = compare(records, entries, alpha, method, deterministic)
        pass_rate = None
        if min_pass_rate is not None:
            minimum = option("--min-pass-rate", min_pass_rate).fraction(inclusive=True)
            pass_rate = policy.pass_rate_notice(records, minimum)
    findings = _Findings(
        records=records,
        comparison=comparison,
        pass_rate=pass_rate,
        incomplete=_check_completeness(comparison) if complete else None,
        broke_must_pass=policy.must_pass_notice(records),
        stored_notices=[notice for notice in notices if notice.about not in _TOPICS_DECIDED_HERE],
    )
    summary = Summary(records, comparison, _notices(findings, baseline), _excuse_rule(findings))
    account = TerminalReport(summary, stdout_terminal(), verbose=verbose)
    print_lines(account.lines(_date_of_results(records)))
    raise typer.Exit(_exit_code(findings))


def _exit_code(findings: _Findings) -> int:
    """Returns 1 if the run got worse, 2 if the gate cannot tell, and otherwise 0.

    The code is not derived from the account, which knows only red and green. Telling 1 from 2 would
    take these conditions anyway, and this way no change to a report can turn CI green. `_notices`
    and `_excuse_rule` are there to make the account red when the code is not 0, and
    tests/pytest_plugin/test_account.py compares the two.
    """
    comparison = findings.comparison
    if findings.incomplete:
        return 2
    if comparison.regressions or findings.broke_must_pass:
        return 1
    saw_too_little = comparison.is_mostly_unjudged or not comparison.compared
    budget_or_judge_gave_out = any(record.stopped for record in findings.records)
    lacks_verdicts = findings.is_strict and comparison.unjudged > 0
    has_failed_test = any(findings.is_failed_by(notice) for notice in findings.stored_notices)
    if (
        saw_too_little
        or budget_or_judge_gave_out
        or lacks_verdicts
        or has_failed_test
        or comparison.unconfirmed
    ):
        return 2
    return 1 if findings.missed_pass_rate else 0


def _check_completeness(comparison: BaselineComparison) -> Notice | None:
    """Returns a failure if any check of the baseline could not be compared."""
    failure = policy.completeness_notice(comparison.missing, comparison.total)
    if failure and comparison.absent:
        hint = "Check first that the results file of every shard was given."
        return replace(failure, text=f"{failure.text} {hint}")
    return failure


def _notices(findings: _Findings, baseline: Path) -> list[Notice]:
    """Returns the notices to report: those from the results files, and the gate's own."""
    notices = []
    for notice in findings.stored_notices:
        if notice.failed and not findings.is_failed_by(notice):
            # It failed pytest but does not fail the gate, so it becomes a note.
            tests = [notice.test] if notice.test else []
            notices.append(Notice(phrases.pytest_failure(notice.text, tests)))
        else:
            notices.append(notice)

    comparison = findings.comparison
    notices += policy.comparison_notices(comparison, baseline)
    notices += filter(None, (findings.pass_rate, findings.incomplete, findings.broke_must_pass))
    if not comparison.compared:
        notices.append(_NOTHING_COMPARED)
    notices += policy.advice_notices(comparison, findings.records, pytest_commands(baseline))
    return notices


def _excuse_rule(findings: _Findings) -> Callable[[Record], bool]:
    """Returns the function that tells `Summary` which cases may fail without failing the gate."""
    comparison = findings.comparison
    unconfirmed_ids = set(comparison.unconfirmed)
    failed_tests = {
        notice.test for notice in findings.stored_notices if findings.is_failed_by(notice)
    }

    def lacks_a_verdict_to_compare(case: Record) -> bool:
        return any(
            series.outcome is None
            and not series.advisory
            and case.key(series) in comparison.baseline
            for series in case.series
        )

    def is_excused(case: Record) -> bool:
        if case.stopped or case.id in unconfirmed_ids or case.test in failed_tests:
            return False
        if case.broke_must_pass and not case.advisory:
            return False
        if findings.is_strict and lacks_a_verdict_to_compare(case):
            return False
        return not (findings.missed_pass_rate and case.is_gated)

    return is_excused


def _date_of_results(records: Iterable[Record]) -> list[str]:
    """Returns a line with the time of the earliest record, or no line if none has a time.

    A run that could not start leaves the last run's file in place, and the date gives that away.
    """
    times = [record.origin.time for record in records if record.origin]
    if not times:
        return []
    to_the_minute = min(times)[: len("2025-01-31T12:00")]
    return [f"These results are from {to_the_minute} UTC."]
