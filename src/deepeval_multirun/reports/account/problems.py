"""Finds each thing that made a run red, and says what to do about it.

A problem is a red case, a drop across the suite, a test that crashed or failed a plain assertion,
or a failure of the whole run. One cause often shows up as several of these, and is reported once.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from deepeval_multirun.core.text import plural
from deepeval_multirun.gate import SUITE_ID, policy
from deepeval_multirun.records import CUT_SHORT, Notice, Record
from deepeval_multirun.reports.account.evidence import (
    Evidence,
    evidence_for_case,
    evidence_for_suite_drop,
    explain_case,
)
from deepeval_multirun.reports.status import Status
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Outcome

# What the headline calls a failure of the whole run, by the topic of its notice.
_HEADLINE_PHRASES: dict[str | None, str] = {
    "pass_rate": "the minimum pass rate was not met",
    "complete": "incomplete",
    "must_pass": "a check that must pass failed",
    "regression": "the run regressed",
    "baseline": "a problem with the baseline",
}

_ADVICE_REGRESSION = (
    "Undo or mend the change that caused it. If the drop is intended, accept it with:"
)
_ADVICE_FAILED = "Mend the application or, if the verdict is wrong, the case or its metric."
_ADVICE_MUST_PASS = "Mend the application. A check that must pass is never excused."
_ADVICE_NEW = "Mend the application or the new check, or update the baseline to keep it as failing."
_ADVICE_UNCONFIRMED = (
    "A failure is red until further outputs show it to be chance. No more are drawn after an "
    "error, once ten cases are broken, or if the test's own assert failed. Mend those first; to "
    "have a metric confirmed, give it to assert_test."
)
_ADVICE_INCONCLUSIVE = (
    "Allow more samples with max_samples, or runs with max_runs; or lower the threshold, or "
    "improve the case."
)
_ADVICE_NO_VERDICT = "Mend what the error names, and run again. It says nothing about the answers."
_ADVICE_OTHER_FAILURE = (
    "Read the test's traceback in pytest's output. Such a failure is never excused."
)


@dataclass(frozen=True)
class Problem:
    """One thing that made the run red."""

    names: Sequence[str]
    """The ids of the cases or tests that it affected. A problem of the whole run has none."""
    explanation: str
    evidence: Sequence[Evidence] = ()


@dataclass(frozen=True, kw_only=True)
class ProblemGroup:
    """Problems of one kind, which share a title and their advice."""

    title: str | None = None
    """What goes before each problem's names, such as "Broken". None if they have no names."""
    headline_phrase: str
    """What the headline says of the group, such as "2 broken"."""
    problems: Sequence[Problem]
    advice: str | None = None
    command: str | None = None
    """The command with which the advice ends."""
    names_are_cases: bool = False
    """Whether the problems name cases, to which the page can link, and not tests."""


def find_problem_groups(summary: Summary) -> list[ProblemGroup]:
    """Returns all that made the run red, in the order in which to report it."""
    red_cases = [case for case in summary.cases if summary.is_red(case)]
    run_failures = [
        notice
        for notice in summary.notices
        if notice.failed and not notice.test and not _is_shown_by_cases(summary, notice, red_cases)
    ]
    # A run that was cut short says that first, since it puts all the rest in doubt.
    cut_short = [notice for notice in run_failures if notice.text == CUT_SHORT.text]
    other_run_failures = [notice for notice in run_failures if notice.text != CUT_SHORT.text]
    return [
        *(_run_failure_group(summary, notice) for notice in cut_short),
        *_case_groups(summary, red_cases),
        *_suite_drop_groups(summary),
        *_test_failure_groups(summary, red_cases),
        *(_run_failure_group(summary, notice) for notice in other_run_failures),
    ]


def _case_groups(summary: Summary, red_cases: Sequence[Record]) -> Iterator[ProblemGroup]:
    """Yields one group for each pair of a status and its advice that the red cases have."""
    by_status_and_advice: defaultdict[tuple[Status, str], list[Record]] = defaultdict(list)
    status_counts: Counter[Status] = Counter()
    first_in_test: dict[str | None, Record] = {}
    for case in red_cases:
        status = summary.status(case)
        by_status_and_advice[status, _advice_for(case, status)].append(case)
        status_counts[status] += 1
        if case.outcome:
            first_in_test.setdefault(case.test, case)

    for (status, advice), cases in by_status_and_advice.items():
        if status is Status.ERROR:
            problems = _problems_by_error(summary, cases)
        else:
            problems = [
                _case_problem(summary, case, is_first_in_test=first_in_test.get(case.test) is case)
                for case in cases
            ]
        yield ProblemGroup(
            title=status.value,
            headline_phrase=f"{status_counts[status]:,} {status.value.lower()}",
            problems=problems,
            advice=advice,
            command=_accept_command(summary) if status is Status.BROKEN else None,
            names_are_cases=True,
        )


def _case_problem(summary: Summary, case: Record, *, is_first_in_test: bool) -> Problem:
    """Describes one red case. The first one in a test also reports the test's other failures."""
    evidence = evidence_for_case(summary, case)
    # An inconclusive rate fails its test with an ordinary assertion, which says the same again.
    if is_first_in_test and case.outcome is not Outcome.INCONCLUSIVE:
        for fault in summary.faults.of_test(case.test):
            evidence.append(Evidence("Its test also failed", fault))
    return Problem([case.id], explain_case(summary, case), evidence)


def _advice_for(case: Record, status: Status) -> str:
    if status is Status.BROKEN:
        return _ADVICE_REGRESSION
    if status is Status.ERROR:
        return _ADVICE_NO_VERDICT
    if status is Status.INCONCLUSIVE:
        return _ADVICE_INCONCLUSIVE
    if case.broke_must_pass:
        return _ADVICE_MUST_PASS
    if case.standing == "NEW":
        return _ADVICE_NEW
    if case.why and not case.settled:  # Confirming was tried, and reached no standing.
        return _ADVICE_UNCONFIRMED
    return _ADVICE_FAILED


def _accept_command(summary: Summary) -> str:
    """Returns the command that accepts the regressions: the run's own, or else a general one."""
    for notice in summary.notices:
        if notice.about == "accept":
            return notice.text
    return "pytest --multirun-accept"


def _problems_by_error(summary: Summary, cases: Sequence[Record]) -> list[Problem]:
    """Groups cases without a verdict by their error, so that one outage is one problem."""
    # When a run gives up on a judge, its error quotes the one that the first cases met. Those
    # cases are filed under the longest such error.
    stopping_errors = {summary.faults.cause_of(case) for case in cases if case.stopped}
    longest_first = sorted(stopping_errors, key=len, reverse=True)
    ids_by_error = defaultdict(list)
    for case in cases:
        own_error = summary.faults.cause_of(case)
        quoting_errors = (error for error in longest_first if own_error in error)
        ids_by_error[next(quoting_errors, own_error)].append(case.id)
    return [Problem(ids, error) for error, ids in ids_by_error.items()]


def _suite_drop_groups(summary: Summary) -> Iterator[ProblemGroup]:
    """Yields a group if the suite's pass rate dropped, though no one case stands out."""
    for regression in summary.regressions:
        if regression.id == SUITE_ID:
            explanation = policy.describe_suite_drop(regression)
            yield ProblemGroup(
                headline_phrase="the suite as a whole has dropped",
                problems=[Problem([], explanation, evidence_for_suite_drop(summary))],
                advice=_ADVICE_REGRESSION,
                command=_accept_command(summary),
            )


def _test_failure_groups(summary: Summary, red_cases: Sequence[Record]) -> Iterator[ProblemGroup]:
    """Yields a group of the crashes and plain assertions that no red case reports already."""
    tests_with_red_verdict = {case.test for case in red_cases if case.outcome}
    reported_errors = {
        (case.test, summary.faults.cause_of(case))
        for case in red_cases
        if summary.status(case) is Status.ERROR
    }
    problems = []
    for fault, tests in summary.faults.tests_by_fault.items():
        unreported = [
            test
            for test in tests
            if test not in tests_with_red_verdict and (test, fault) not in reported_errors
        ]
        if unreported:
            problems.append(Problem(unreported, fault))
    if problems:
        failed_tests = {test for problem in problems for test in problem.names}
        yield ProblemGroup(
            title="Other failure",
            headline_phrase=plural(len(failed_tests), "other failure"),
            problems=problems,
            advice=_ADVICE_OTHER_FAILURE,
        )


def _run_failure_group(summary: Summary, notice: Notice) -> ProblemGroup:
    """Describes a failure that belongs to no test, such as a missed minimum pass rate."""
    if notice == CUT_SHORT:
        headline_phrase = "the run was cut short"
    else:
        headline_phrase = _HEADLINE_PHRASES.get(notice.about, "an error")
    is_regression = notice.about == "regression"
    return ProblemGroup(
        headline_phrase=headline_phrase,
        problems=[Problem([], notice.text)],
        advice=_ADVICE_REGRESSION if is_regression else None,
        command=_accept_command(summary) if is_regression else None,
    )


def _is_shown_by_cases(summary: Summary, notice: Notice, red_cases: Sequence[Record]) -> bool:
    """Returns whether a failure of the whole run only repeats what other problems report."""
    if notice.about == "regression":
        return bool(summary.regressions) or any(case.standing == "BROKEN" for case in red_cases)
    if notice == policy.MOSTLY_UNJUDGED:
        return any(case.outcome is None for case in red_cases)
    if notice.about == "must_pass":
        return any(case.broke_must_pass for case in red_cases)
    return False
