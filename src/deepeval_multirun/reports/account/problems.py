"""Each thing that made a run red, once, and what to do about it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from deepeval_multirun.core.text import plural
from deepeval_multirun.gate import SUITE, policy
from deepeval_multirun.records import CUT_SHORT, Notice, Record
from deepeval_multirun.reports.account.evidence import evidence_of, example_of_a_drop, why_of
from deepeval_multirun.reports.status import Status
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Outcome

_OF_THE_RUN = {
    "pass_rate": "the minimum pass rate was not met",
    "complete": "incomplete",
    "must_pass": "a check that must pass failed",
    "regression": "the run regressed",
    "baseline": "a problem with the baseline",
}
_ACCEPT = "Undo or mend the change that caused it. If the drop is intended, accept it with:"
_ADVICE = {
    "failed": "Mend the application or, if the verdict is wrong, the case or its metric.",
    "must pass": "Mend the application. A check that must pass is never excused.",
    "new": "Mend the application or the new check, or update the baseline to keep it as failing.",
    "unconfirmed": (
        "A failure is red until further outputs show it to be chance. No more are drawn after an "
        "error, or once ten cases are broken, so mend those first and run again."
    ),
    "inconclusive": (
        "Allow more samples with max_samples, or runs with max_runs; or lower the threshold, or "
        "improve the case."
    ),
    "no verdict": "Mend what the error names, and run again. It says nothing about the answers.",
}


@dataclass(frozen=True)
class Problem:
    names: Sequence[str]
    """The cases or tests that it struck. A problem of the whole run has none."""
    why: str
    evidence: Sequence[tuple[str, str]] = ()
    """Pairs of a title, such as "Output", and a text."""


@dataclass(frozen=True)
class Problems:
    """Problems of one kind, which share their word and their advice."""

    title: str | None
    in_headline: str
    each: Sequence[Problem]
    advice: str | None = None
    command: str | None = None
    """The command with which the advice ends."""
    are_cases: bool = False


def problems_of(summary: Summary) -> list[Problems]:
    """A run that was cut short says that first, since it puts all the rest in doubt."""
    red = [case for case in summary.cases if summary.is_red(case)]
    of_run = list(_of_the_run(summary, red))
    cut_short = [each for each in of_run if each.each[0].why == CUT_SHORT.text]
    return [
        *cut_short,
        *_of_cases(summary, red),
        *_of_the_suite(summary),
        *_of_tests(summary, red),
        *(each for each in of_run if each not in cut_short),
    ]


def _of_cases(summary: Summary, red: Sequence[Record]) -> Iterator[Problems]:
    groups: defaultdict[tuple[Status, str], list[Record]] = defaultdict(list)
    in_all: defaultdict[Status, int] = defaultdict(int)
    for case in red:
        status = summary.status(case)
        groups[status, _advice_for(case, status)].append(case)
        in_all[status] += 1
    first_of_test = {case.test: case for case in reversed(red) if case.outcome}
    for (status, advice), cases in groups.items():
        if status is Status.ERROR:
            problems = _by_error(summary, cases)
        else:
            problems = [_of_case(summary, case, first_of_test[case.test] is case) for case in cases]
        command = _accept_command(summary) if status is Status.BROKEN else None
        counted = f"{in_all[status]:,} {status.value.lower()}"
        yield Problems(status.value, counted, problems, advice, command, are_cases=True)


def _of_case(summary: Summary, case: Record, is_first_of_its_test: bool) -> Problem:
    evidence = evidence_of(summary, case)
    # An inconclusive rate fails its test with an ordinary assertion, which says the same again.
    if is_first_of_its_test and case.outcome is not Outcome.INCONCLUSIVE:
        evidence += (("Its test also failed", text) for text in summary.faults.of_test(case.test))
    return Problem([case.id], why_of(summary, case), evidence)


def _advice_for(case: Record, status: Status) -> str:
    if status is Status.BROKEN:
        return _ACCEPT
    if status is Status.ERROR:
        return _ADVICE["no verdict"]
    if status is Status.INCONCLUSIVE:
        return _ADVICE["inconclusive"]
    if case.broke_must_pass:
        return _ADVICE["must pass"]
    if case.standing == "NEW":
        return _ADVICE["new"]
    return _ADVICE["unconfirmed" if case.why and not case.settled else "failed"]


def _accept_command(summary: Summary) -> str:
    given = (each.text for each in summary.notices if each.about == "accept")
    return next(given, "pytest --multirun-accept")


def _by_error(summary: Summary, cases: Sequence[Record]) -> list[Problem]:
    """One outage is one problem, however many cases it struck."""
    gave_out = sorted({summary.faults.cause_of(case) for case in cases if case.stopped}, key=len)
    struck = defaultdict(list)
    for case in cases:
        cause = summary.faults.cause_of(case)
        # The error with which a judge is given up on quotes the one that its first cases met.
        struck[next((each for each in reversed(gave_out) if cause in each), cause)].append(case.id)
    return [Problem(ids, error) for error, ids in struck.items()]


def _of_the_suite(summary: Summary) -> Iterator[Problems]:
    for regression in summary.regressions:
        if regression.id == SUITE:
            problem = Problem(
                [], policy.describe_suite_drop(regression), example_of_a_drop(summary)
            )
            counted = "the suite as a whole has dropped"
            yield Problems(None, counted, [problem], _ACCEPT, _accept_command(summary))


def _of_tests(summary: Summary, red: Sequence[Record]) -> Iterator[Problems]:
    """Crashes and plain assertions, but for those that a red case of the same test tells."""
    with_a_red_case = {case.test for case in red if case.outcome}
    told_errors = {(c.test, summary.faults.cause_of(c)) for c in red if not c.outcome}
    problems = []
    for fault, tests in summary.faults.of_tests.items():
        untold = [t for t in tests if t not in with_a_red_case and (t, fault) not in told_errors]
        if untold:
            problems.append(Problem(untold, fault))
    if problems:
        failed = len({test for problem in problems for test in problem.names})
        advice = "Read the test's traceback in pytest's output. Such a failure is never excused."
        yield Problems("Other failure", plural(failed, "other failure"), problems, advice)


def _of_the_run(summary: Summary, red: Sequence[Record]) -> Iterator[Problems]:
    for notice in summary.notices:
        if notice.failed and not notice.test and not _is_told_by_cases(notice, summary, red):
            fallback = "the run was cut short" if notice == CUT_SHORT else "an error"
            in_headline = _OF_THE_RUN.get(str(notice.about), fallback)
            problems = Problems(None, in_headline, [Problem([], notice.text)])
            if notice.about == "regression":
                problems = replace(problems, advice=_ACCEPT, command=_accept_command(summary))
            yield problems


def _is_told_by_cases(notice: Notice, summary: Summary, red: Sequence[Record]) -> bool:
    if notice.about == "regression":
        return bool(summary.regressions) or any(case.standing == "BROKEN" for case in red)
    if notice == policy.BLIND:
        return any(case.outcome is None for case in red)
    return notice.about == "must_pass" and any(case.broke_must_pass for case in red)
