"""Words the caveats of a comparison, such as the checks that were new, missing or not watched.

A note never makes a run red. It tells a reader how far to trust the gate's answer.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from deepeval_multirun.analysis.caveats import COMPARE_JUDGES_ADVICE, pairs_by_changed_field
from deepeval_multirun.analysis.pairing import EntryPair
from deepeval_multirun.core.text import list_first_few, plural
from deepeval_multirun.gate.index import ALPHA, BaselineCheck
from deepeval_multirun.gate.matching import Matching
from deepeval_multirun.gate.regressions import is_new_output
from deepeval_multirun.records import Record
from deepeval_multirun.stats.confirming import MAX_OUTPUTS
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage.entry import BaselineEntry

MAX_UNWATCHED_SHOWN = 25
_MAX_TURNED_SHOWN = 20

CONFIRMING_ADVICE = (
    "One new output that fails may be bad luck. To find out, confirm it with more: "
    "--multirun-confirm, or evaluate_app(baseline=...). If one input always gives one "
    "output, say so with --multirun-deterministic or deterministic=True."
)
PARTIAL_DROPS_NOTE = (
    "A check that fails only part of the time may pass or show as flaky. To see the chance of "
    "catching one, give the baseline to `deepeval-multirun plan --baseline`."
)
CANNOT_CONFIRM_NOTE = (
    "No failure was confirmed, as the baseline does not hold several outputs of each case."
)
_NOTHING_IN_COMMON = (
    "Nothing was compared, as no case has a count both in this run and in the baseline. Check that "
    "it is the right file."
)
_NO_RESULTS = (
    "Nothing was compared, as no test voted, was rerun or recorded a rate. The tests may have "
    "been skipped, and a plain assert_test votes only under --multirun."
)
_BASELINE_LACKS_OUTPUTS = (
    "The baseline does not say which outputs were judged, as in version 1, so every vote counts "
    "and one unlucky output can raise a false alarm. Save it again."
)
_TOO_FEW_TRIALS = (
    "There are too few trials to tell whether a case that turned has really dropped. To find out, "
    "take more votes, runs or samples, in the baseline too, and fix their number in advance."
)


@dataclass(frozen=True)
class Note:
    """A whole sentence, or the opening of a sentence that goes on to list cases or checks."""

    text: str
    names: Mapping[str, str] = field(default_factory=dict)
    """How to show each listed case or check, by its id or key."""
    max_shown: int = 5
    restates_status: bool = False
    """Whether it adds nothing about a case whose status a report has shown already."""

    def in_brief(self, more: str = "") -> str:
        """Returns the note with at most `max_shown` names, followed by `more` if there are more."""
        if not self.names:
            return self.text
        listed = list_first_few(list(self.names.values()), self.max_shown)
        suffix = more if len(self.names) > self.max_shown else ""
        return f"{self.text}: {listed}{suffix}."

    def in_full(self) -> str:
        return replace(self, max_shown=len(self.names)).in_brief()

    def without(self, shown: Container[str]) -> Note | None:
        """Returns what is left to say, if anything, once a report has `shown` these statuses."""
        if not self.restates_status:
            return self
        names = {key: name for key, name in self.names.items() if key not in shown}
        return replace(self, names=names) if names else None


def listing_note(
    opening: str, ids: Iterable[str], max_shown: int = 5, *, restates_status: bool = False
) -> Iterator[Note]:
    """Yields one note that lists the ids, or nothing if there are none."""
    if names := {id: id for id in ids}:
        yield Note(opening, names, max_shown, restates_status)


def listing_text(opening: str, ids: Iterable[str], max_shown: int = 5) -> Iterator[str]:
    """Yields one sentence that lists the ids, or nothing if there are none."""
    return (listed.in_brief() for listed in listing_note(opening, ids, max_shown))


def run_notes(
    records: Sequence[Record],
    run: Matching,
    regressed_keys: Container[str],
    deterministic: bool,
    is_missed: Callable[[BaselineEntry], bool],
) -> Iterator[Note]:
    """Yields all the notes on a run, in the order in which they are shown."""
    missing = [entry for entry in run.unclaimed_entries if is_missed(entry)]
    # If every entry's test was deselected or crashed, the reader knows why nothing was compared.
    is_explained = bool(run.unclaimed_entries) and not missing
    if not (run.compared_pairs or run.changed_keys or run.count_unjudged() or is_explained):
        yield Note(_NOTHING_IN_COMMON if records else _NO_RESULTS)
    yield from _turned_notes(run, regressed_keys, deterministic)
    if _baseline_lacks_outputs(run):
        yield Note(_BASELINE_LACKS_OUTPUTS)

    if run.confirmed_cases:
        yield from _unwatched_notes(run.unwatched())
        checks = (check for case in run.confirmed_cases for check in case.checks.values())
        yield from map(Note, shallow_baseline_warning(checks))
    else:
        yield from listing_note("New, so not compared", run.new_keys)
    yield from _missing_notes(missing, run.cases)
    yield from left_out_notes(records, "Not compared")
    yield from _difference_notes(run, deterministic)
    yield from listing_note(
        "Screened, so they rest on one vote though they must pass", _screened_must_pass(run.cases)
    )
    if run.confirmed_cases:
        yield Note(PARTIAL_DROPS_NOTE)


def turned_verdicts(pairs: Iterable[EntryPair]) -> dict[str, bool]:
    """Returns whether it passed, for each check whose verdict is opposite to the baseline's."""
    return {
        after.key: after.verdict is Outcome.PASS
        for before, after in pairs
        if {_baseline_verdict(before, after), after.verdict} == {Outcome.PASS, Outcome.FAIL}
    }


def _baseline_verdict(before: BaselineEntry, after: BaselineEntry) -> Outcome | None:
    if before.verdict or not after.metric:
        return before.verdict
    # Version 1 kept only the counts of a metric's votes, which tell its verdict if all agree.
    if before.k == before.n:
        return Outcome.PASS
    return Outcome.FAIL if before.k == 0 else None


def _turned_notes(
    run: Matching, regressed_keys: Container[str], deterministic: bool
) -> Iterator[Note]:
    """Lists the plain gate's verdicts that turned, with advice for falls that may be chance."""
    turned = turned_verdicts(run.plain_pairs)
    fell = [key for key, passed in turned.items() if not passed]
    rose = [key for key, passed in turned.items() if passed]
    yield from listing_note(
        "Turned from pass to fail", fell, _MAX_TURNED_SHOWN, restates_status=True
    )
    yield from listing_note("Turned from fail to pass", rose, _MAX_TURNED_SHOWN)

    advice = set()
    for before, after in run.plain_pairs:
        if turned.get(after.key) is False and after.key not in regressed_keys:
            rests_on_one_output = after.output and is_new_output(before, after, deterministic)
            advice.add(CONFIRMING_ADVICE if rests_on_one_output else _TOO_FEW_TRIALS)
    if run.confirmed_cases:
        advice.discard(CONFIRMING_ADVICE)  # It would recommend confirming to a run that does.
    yield from map(Note, sorted(advice))


def _baseline_lacks_outputs(run: Matching) -> bool:
    """Returns whether votes are compared with entries that do not say which output they judged."""
    if any(after.outputs and not before.outputs for before, after in run.plain_pairs):
        return True
    entries = run.index.entries.values()
    is_version_1 = bool(entries) and not any(entry.id for entry in entries)
    return is_version_1 and any(case.kind == "votes" for case in run.cases)


def _unwatched_notes(checks: Mapping[str, BaselineCheck | None]) -> Iterator[Note]:
    """Lists the checks that no drop could turn red, with a note for each reason."""
    by_reason: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for key, check in checks.items():
        if check is None:
            by_reason["as it is new or edited"][key] = key
        elif check.change:
            by_reason[f"as {check.change}"][key] = key
        else:
            with_count = f"{key} ({check.entry.k} of {check.entry.n})"
            by_reason["for too few passing outputs"][key] = with_count
    for reason, names in sorted(by_reason.items()):
        yield Note(f"Not watched, {reason}", names, restates_status=True)


def shallow_baseline_warning(checks: Iterable[BaselineCheck]) -> Iterator[str]:
    """Yields one warning if any check has too few outputs for the bound on false alarms to hold."""
    sizes = [check.entry.n for check in checks if check.is_too_shallow]
    if sizes:
        yield (
            f"The baseline has too few outputs of {plural(len(sizes), 'check')} for a suite of "
            f"this size. Each is reported only after {MAX_OUTPUTS} failures in a row, and an "
            f"unchanged run may be red more than {ALPHA:.0%} of the time. Draw more, with "
            f"--multirun-accept --multirun-samples={max(2 * max(sizes), 10)}."
        )


def _missing_notes(missing: Sequence[BaselineEntry], cases: Sequence[Record]) -> Iterator[Note]:
    """Lists the entries that no case of the run claimed."""
    case_ids = {case.id for case in cases}
    names = []
    for entry in missing:
        # A named case that was edited is in the run, but its entry is of what it used to ask.
        was_edited = entry.named and entry.id in case_ids
        names.append(f"the former {entry.key}" if was_edited else entry.key)
    return listing_note("In the baseline but missing from this run", names)


def left_out_notes(records: Sequence[Record], opening: str) -> Iterator[Note]:
    """Lists the cases and checks that have no count, with a note for each reason."""
    cases = sorted((case for case in records if case.is_gated), key=lambda case: case.id)
    undecided = [case.id for case in cases if case.outcome is None and not case.skipped]
    skipped = [case.id for case in cases if case.skipped]
    settled = [case.key(series) for case in cases for series in case.series if series.settled]
    for reason, ids in (
        ("having no verdict", undecided),
        ("being skipped", skipped),
        ("being settled by a person's label", settled),
    ):
        yield from listing_note(f"{opening} for {reason}", ids, restates_status=True)


def _difference_notes(run: Matching, deterministic: bool) -> Iterator[Note]:
    """Says what, besides the application, differs in the pairs that the plain gate compared."""
    changed = pairs_by_changed_field(run.plain_pairs)
    inputs = [str(after.id) for _, after in changed["case"]]
    contexts = [str(after.id) for _, after in changed["variant"]]
    criteria = [after.key for _, after in changed["setup"]]
    judges = [
        f"{after.key} ({before.judge} to {after.judge})" for before, after in changed["judge"]
    ]
    thresholds = [
        f"{after.key} ({before.threshold} to {after.threshold})"
        for before, after in changed["threshold"]
    ]
    stopping_rules = [
        after.key
        for before, after in run.plain_pairs
        if before.stopped_by != after.stopped_by and not is_new_output(before, after, deterministic)
    ]
    yield from listing_note("The input changed", inputs)
    yield from listing_note("The context or expected output changed", contexts)
    yield from listing_note("The metric's criteria or options changed", criteria)
    yield from listing_note("The judge model changed", judges)
    yield from listing_note("The threshold changed", thresholds)
    yield from listing_note(
        "Stopped by another rule than in the baseline, so not counted towards a drop of the suite",
        stopping_rules,
    )
    if run.changed_keys or judges or criteria:
        yield Note(COMPARE_JUDGES_ADVICE)


def _screened_must_pass(cases: Sequence[Record]) -> Iterator[str]:
    """Yields the ids of the cases in which a single vote decided a check that must pass.

    That happens only if the check was named after the run, as by `gate --must-pass`.
    """
    for case in cases:
        must_pass = {series.name for series in case.series if series.must_pass}
        all_votes = (votes for output in case.voted_outputs for votes in output.series)
        if any(votes.name in must_pass and votes.decided_by_screening for votes in all_votes):
            yield case.id
