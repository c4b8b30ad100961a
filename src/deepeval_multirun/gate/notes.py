"""What a reader should know in order to trust the gate's answer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from deepeval_multirun.analysis.caveats import TO_COMPARE_JUDGES, what_else_changed
from deepeval_multirun.analysis.pairing import Pair
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.gate.index import ALPHA, Check
from deepeval_multirun.gate.matching import Matching
from deepeval_multirun.gate.trials import is_new_output
from deepeval_multirun.records import Record
from deepeval_multirun.stats.confirming import MOST_OUTPUTS
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage.entry import Entry

_MOST_TURNS_SHOWN = 20
MOST_UNWATCHED_SHOWN = 25
_NOTHING = (
    "Nothing was compared, as no case has a count both in this run and in the baseline. Check that "
    "it is the right file."
)
_NO_RESULTS = (
    "Nothing was compared, as no test voted, was rerun or recorded a rate. The tests may have "
    "been skipped, and a plain assert_test votes only under --multirun."
)
_NO_OUTPUTS = (
    "The baseline does not say which outputs were judged, as in version 1, so every vote counts "
    "and one unlucky output can raise a false alarm. Save it again."
)
SAMPLE_MORE = (
    "One new output that fails may be bad luck. To find out, confirm it with more: "
    "--multirun-confirm, or evaluate_app(baseline=...). If one input always gives one "
    "output, say so with --multirun-deterministic or deterministic=True."
)
LIMIT = (
    "A check that fails only part of the time may pass or show as flaky. To see how often one "
    "is named, give the baseline to `deepeval-multirun plan --baseline`."
)
NOT_CONFIRMED = (
    "No failure was confirmed, as the baseline does not hold several outputs of each case."
)
_DRAW_MORE = (
    "There are too few trials to tell whether a case that turned has really dropped. To find out, "
    "take more votes, runs or samples, in the baseline too, and fix their number in advance."
)


@dataclass(frozen=True)
class Note:
    """A sentence, or the opening of one that goes on to list cases or checks."""

    text: str
    names: Mapping[str, str] = field(default_factory=dict)
    """How each is shown, by its id or key."""
    most_shown: int = 5
    restates_status: bool = False
    """It says no more of a case than its status does, wherever that is shown."""

    def in_brief(self, more: str = "") -> str:
        """`more` follows a list that was cut."""
        if not self.names:
            return self.text
        listed = some_of(list(self.names.values()), self.most_shown)
        return f"{self.text}: {listed}{more if len(self.names) > self.most_shown else ''}."

    def in_full(self) -> str:
        return replace(self, most_shown=len(self.names)).in_brief()

    def without(self, told: Container[str]) -> Note | None:
        """What is left to say once the status of these cases and checks has been shown."""
        if not self.restates_status:
            return self
        names = {key: name for key, name in self.names.items() if key not in told}
        return replace(self, names=names) if names else None


def on_run(
    records: Sequence[Record],
    run: Matching,
    named: Container[str],
    deterministic: bool,
    is_missed: Callable[[Entry], bool],
) -> Iterator[Note]:
    """All the notes on a run, some of whose checks were `named` as regressions."""
    missing = list(filter(is_missed, run.absent))
    is_explained = run.absent and not missing  # Every line's test was left out, or crashed.
    if not (run.compared or run.changed or run.unjudged() or is_explained):
        yield Note(_NOTHING if records else _NO_RESULTS)
    for each in _on_comparison(records, run.index.lines, run.plain, named, deterministic):
        if not (run.confirmed and each.text == SAMPLE_MORE):
            yield each
    if run.confirmed:
        yield from _on_unwatched(run.unwatched())
        checks = (check for case in run.confirmed for check in case.checks.values())
        yield from map(Note, on_shallow_lines(checks))
    else:
        yield from listing("New, so not compared", run.new)
    yield from _on_absent(missing, run.cases)
    yield from left_out(records, "Not compared")
    changed = what_else_changed(run.plain)
    yield from _on_changes(run.plain, changed, deterministic)
    if run.changed or changed["judge"] or changed["setup"]:
        yield Note(TO_COMPARE_JUDGES)
    yield from listing(
        "Screened, so they rest on one vote though they must pass", _screened_must_pass(run.cases)
    )
    if run.confirmed:
        yield Note(LIMIT)


def _screened_must_pass(cases: Sequence[Record]) -> Iterator[str]:
    """The cases that were named as must-pass only after their votes, as by `gate`."""
    for case in cases:
        must_pass = {series.name for series in case.series if series.must_pass}
        votes = (series for output in case.voted_outputs for series in output.series)
        if any(each.name in must_pass and each.decided_at_first_sight for each in votes):
            yield case.id


def _on_comparison(
    records: Sequence[Record],
    baseline: Mapping[str, Entry],
    pairs: Sequence[Pair],
    named: Container[str],
    deterministic: bool,
) -> Iterator[Note]:
    """Of the `pairs` that were compared, some were `named` as regressions."""
    turns = turned(pairs)
    fell = [(old, new) for old, new in pairs if turns.get(new.key) is False]
    keys = (new.key for _, new in fell)
    yield from listing("Turned from pass to fail", keys, _MOST_TURNS_SHOWN, restates_status=True)
    yield from listing("Turned from fail to pass", filter(turns.get, turns), _MOST_TURNS_SHOWN)
    advice = {
        SAMPLE_MORE if new.output and is_new_output(old, new, deterministic) else _DRAW_MORE
        for old, new in fell
        if new.key not in named
    }
    yield from map(Note, sorted(advice))
    version_1 = baseline and not any(entry.id for entry in baseline.values())
    if any(new.outputs and not old.outputs for old, new in pairs) or (
        version_1 and any(record.kind == "votes" and record.is_gated for record in records)
    ):
        yield Note(_NO_OUTPUTS)


def _on_unwatched(checks: Mapping[str, Check | None]) -> Iterator[Note]:
    """Lists the checks that no drop could turn red, with a note for each reason."""
    by_reason: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for key, check in checks.items():
        if not check:
            by_reason["as it is new or edited"][key] = key
        elif check.change:
            by_reason[f"as {check.change}"][key] = key
        else:
            by_reason["for too few passing outputs"][key] = (
                f"{key} ({check.line.k} of {check.line.n})"
            )
    for reason, names in sorted(by_reason.items()):
        yield Note(f"Not watched, {reason}", names, restates_status=True)


def on_shallow_lines(checks: Iterable[Check]) -> Iterator[str]:
    """Says so where the baseline is too shallow for the bound on false alarms to hold."""
    if shallow := [check.line.n for check in checks if check.is_too_shallow]:
        yield (
            f"The baseline has too few outputs of {plural(len(shallow), 'check')} for a suite of "
            f"this size. Each is named only after {MOST_OUTPUTS} failures in a row, and an "
            f"unchanged run may be red more than {ALPHA:.0%} of the time. Draw more, with "
            f"--multirun-accept --multirun-samples={max(2 * max(shallow), 10)}."
        )


def _on_absent(absent: Sequence[Entry], cases: Sequence[Record]) -> Iterator[Note]:
    """A named case that was edited is in the run, but its line is of what it used to ask."""
    ids = {case.id for case in cases}
    names = (
        f"the former {line.key}" if line.named and line.id in ids else line.key for line in absent
    )
    return listing("In the baseline but missing from this run", names)


def _on_changes(
    plain: Sequence[Pair], changed: Mapping[str, list[Pair]], deterministic: bool
) -> Iterator[Note]:
    """Says what else differs in the pairs that the gate without confirming compared."""
    yield from listing("The input changed", (str(new.id) for _, new in changed["case"]))
    yield from listing(
        "The context or expected output changed", (str(new.id) for _, new in changed["variant"])
    )
    yield from listing(
        "The metric's criteria or options changed", (e.key for _, e in changed["setup"])
    )
    for name, what in (("judge", "judge model"), ("threshold", "threshold")):
        values = ((new.key, getattr(old, name), getattr(new, name)) for old, new in changed[name])
        yield from listing(
            f"The {what} changed", ("{} ({} to {})".format(*each) for each in values)
        )
    unpooled = (
        new.key
        for old, new in plain
        if old.stopped_by != new.stopped_by and not is_new_output(old, new, deterministic)
    )
    yield from listing(
        "Stopped by another rule than in the baseline, so not counted towards a drop of the suite",
        unpooled,
    )


def left_out(records: Sequence[Record], lead: str) -> Iterator[Note]:
    cases = sorted((record for record in records if record.is_gated), key=lambda each: each.id)
    undecided = (each.id for each in cases if each.outcome is None and not each.skipped)
    settled = (each.key(series) for each in cases for series in each.series if series.settled)
    for reason, ids in (
        ("having no verdict", undecided),
        ("being skipped", (each.id for each in cases if each.skipped)),
        ("being settled by a person's label", settled),
    ):
        yield from listing(f"{lead} for {reason}", ids, restates_status=True)


def turned(pairs: Iterable[Pair]) -> dict[str, bool]:
    """Whether it passes now, for each key whose verdict is not the baseline's."""

    def was(old: Entry, new: Entry) -> Outcome | None:
        unanimous = {0: Outcome.FAIL, old.n: Outcome.PASS}.get(old.k)
        return old.verdict or (unanimous if new.metric else None)  # Version 1 kept only the votes.

    return {
        new.key: new.verdict is Outcome.PASS
        for old, new in pairs
        if {was(old, new), new.verdict} == {Outcome.PASS, Outcome.FAIL}
    }


def listing(
    what: str, ids: Iterable[str], shown: int = 5, *, restates_status: bool = False
) -> Iterator[Note]:
    """A note that lists the ids, if there are any."""
    if names := {id: id for id in ids}:
        yield Note(what, names, shown, restates_status)


def note(what: str, ids: Iterable[str], shown: int = 5) -> Iterator[str]:
    """The same, as text."""
    return (each.in_brief() for each in listing(what, ids, shown))
