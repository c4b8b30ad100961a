"""`deepeval-multirun gate`, which is also called `compare`, and `save-baseline`."""

import shlex
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.cli.common import Verbose, only_finished_runs, plain_errors, styled, terminal
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.ids import family_of
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.gate import BaselineCheck, compare, policy
from deepeval_multirun.gate.entries import JUDGED_AGAIN, were_all_judged_again
from deepeval_multirun.gate.from_runs import pooled
from deepeval_multirun.gate.index import IsGone
from deepeval_multirun.gate.must_pass import MustPass, names_in
from deepeval_multirun.gate.notes import note
from deepeval_multirun.gate.saving import Saving
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal_account import TerminalAccount
from deepeval_multirun.storage.baseline import read_baseline
from deepeval_multirun.storage.entry import Entry
from deepeval_multirun.storage.results_file import read_results

_Baseline = Annotated[Path, typer.Argument(help="The baseline file.")]
_Shards = Annotated[list[Path], typer.Argument(help="One run's results files, a shard each.")]
_Runs = Annotated[list[Path], typer.Argument(help="The results files of one or more runs.")]
_DECIDED_ANEW = ("regression", "baseline", "pass_rate", "complete", "must_pass", "accept")
_NOTHING_COMPARED = Notice(
    "The gate cannot pass a run in which nothing was compared.", failed=True, about="baseline"
)


def gate(
    baseline: _Baseline,
    results: _Shards,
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
    verbose: Verbose = False,
) -> None:
    """Did this run break a case of the baseline? Exits with 1 if so, and 2 if it cannot tell."""
    with plain_errors(), only_finished_runs():
        records, notices = read_results(*results)
        saved = existing_baseline(baseline)
        never_forgiven = MustPass(
            list(names_in(Given("--must-pass", must_pass or [], "command line")))
        )
        never_forgiven.refuse_unknown(records, saved.values())
        records = list(map(never_forgiven.enforce, records))
        check = compare(records, saved, alpha, method, deterministic)
        rate = None
        if min_pass_rate is not None:
            least = Given("--min-pass-rate", min_pass_rate, "command line").fraction(ends=True)
            rate = policy.on_pass_rate(records, least)
    incomplete = policy.on_completeness(check.missing, check.total) if complete else None
    if incomplete and check.absent:
        text = f"{incomplete.text} Check first that the results file of every shard was given."
        incomplete = replace(incomplete, text=text)
    broke_must_pass = policy.on_must_pass(records)
    verdicts = [
        *policy.on_baseline(check, baseline),
        *filter(None, (rate, incomplete, broke_must_pass)),
        *([] if check.compared else [_NOTHING_COMPARED]),
        *policy.advice(check, records, commands_for(baseline)),
    ]
    # A plain comparison is only of the cases that both sides have.
    is_strict = check.watched is not None or bool(rate)
    of_the_run = [each for each in notices if each.about not in _DECIDED_ANEW]
    of_the_run = [each if is_strict and each.test else _as_a_note(each) for each in of_the_run]
    failed_tests = {each.test for each in of_the_run if each.failed}
    is_excused = _excuses(
        check, failed_tests, is_strict=is_strict, is_rate_missed=bool(rate and rate.failed)
    )
    summary = Summary(records, check, [*of_the_run, *verdicts], is_excused)
    # A run that could not start leaves the last run's file in place.
    times = sorted(record.origin.time for record in records if record.origin)
    when = [f"These results are from {time[:16]} UTC." for time in times[:1]]
    typer.echo(styled(TerminalAccount(summary, terminal(), verbose=verbose).lines(when)), nl=False)

    if (check.regressions or broke_must_pass) and not incomplete:
        raise typer.Exit(1)
    crashed = is_strict and (check.unjudged or any(each.failed for each in of_the_run))
    gave_out = any(record.stopped for record in records)
    saw_too_little = incomplete or check.blind or gave_out or not check.compared
    if saw_too_little or crashed or check.unconfirmed:
        raise typer.Exit(2)
    raise typer.Exit(1 if rate and rate.failed else 0)


def _excuses(
    check: BaselineCheck,
    failed_tests: Container[str | None],
    *,
    is_strict: bool,
    is_rate_missed: bool,
) -> Callable[[Record], bool]:
    """The gate asks whether anything dropped. A case that merely failed is its own run's matter."""
    unconfirmed = set(check.unconfirmed)

    def is_excused(case: Record) -> bool:
        if case.stopped or case.id in unconfirmed or case.test in failed_tests:
            return False
        if case.broke_must_pass and not case.advisory:
            return False
        deciding = (each for each in case.series if not (each.advisory or each.outcome))
        lacks_a_verdict = any(case.key(each) in check.baseline for each in deciding)
        if lacks_a_verdict and is_strict:
            return False
        return not (is_rate_missed and case.is_gated)

    return is_excused


def _as_a_note(notice: Notice) -> Notice:
    """Words a failure of the run that does not decide the gate."""
    if not notice.failed:
        return notice
    return Notice(phrases.alert(notice.text, [notice.test] if notice.test else []))


def save_baseline(baseline: _Baseline, results: _Runs) -> None:
    """Put checks in a baseline, from ordinary runs or from the shards of one that was saving.

    Where several runs have a case, each gives one output of it: its first.
    """
    with plain_errors(), only_finished_runs():
        files, screened = [], []
        for path in {path.resolve(): path for path in results}.values():
            of_file, notices = read_results(path, may_be_several_runs=True)
            if reason := policy.why_not_to_save(of_file, notices):
                raise ConfigError(f"The baseline was not saved, as in {path} {reason}.")
            if were_all_judged_again(of_file):
                raise ConfigError(f"The baseline was not saved, as in {path} {JUDGED_AGAIN}.")
            files.append(of_file)
            if any(record.screened for record in of_file):
                screened.append(str(path))
        checks = pooled(files)
        if reason := policy.why_nothing_to_save(checks):
            raise ConfigError(f"The baseline was not saved, as {reason}.")
        said = policy.save(checks, baseline, baseline, Saving.SAVE, _gone_from(checks))
    said += note(
        "A screened check is no sample for a baseline, so those were left out of", screened
    )
    typer.echo("\n".join(terminal().safe(text, 8_000) for text in said))


def _gone_from(records: Sequence[Record]) -> IsGone:
    """Results do not say which tests were left out, so a line has gone only if its own test ran.

    A test with a number in its id may stand at another's place, and proves nothing.
    """
    ran = {
        record.test for record in records if record.test and family_of(record.test) == record.test
    }
    return lambda line: line.judged_in in ran


def commands_for(baseline: Path) -> policy.Commands:
    """These work whether or not an ini file has the settings."""
    pytest = ["pytest", "--multirun", f"--multirun-baseline={baseline}"]
    return policy.Commands(
        update=shlex.join([*pytest, "--multirun-update"]),
        accept=lambda tests: shlex.join([*pytest, "--multirun-accept", *tests]),
    )


def existing_baseline(path: Path) -> dict[str, Entry]:
    if (baseline := read_baseline(path)) is None:
        raise ConfigError(
            f"There is no baseline {path}. Make one with: {commands_for(path).update}"
        )
    return baseline
