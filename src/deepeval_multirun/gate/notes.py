"""What a reader should know in order to trust the gate's answer."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from deepeval_multirun.analysis.caveats import what_else_changed
from deepeval_multirun.analysis.pairing import Pair
from deepeval_multirun.core.text import some_of
from deepeval_multirun.gate.trials import is_new_output
from deepeval_multirun.records import Record
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage.baseline import Entry

_MOST_TURNS_SHOWN = 20
NOTHING = (
    "Nothing was compared, as no case has a count both in this run and in the baseline. Check that "
    "it is the right file, or save it again."
)
NO_RESULTS = (
    "Nothing was compared, as no test voted, was rerun or recorded a rate. A plain assert_test "
    "votes only under --multirun."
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
    "The gate names a watched case only if it now fails nearly every time. One that has just grown "
    "less reliable shows as flaky, and turns the run red only together with many others."
)
UNWATCHED = "Not watched, for too few passing outputs in the baseline, so never called broken"
NOT_CONFIRMED = (
    "No failure was confirmed, as the baseline does not hold several outputs of each case. Save it "
    "again, with --multirun-confirm or from evaluate_app."
)
_DRAW_MORE = (
    "For enough evidence on one case, take more votes, runs or samples on both sides, and fix "
    "their number in advance. Five can name only a case that falls from all to none."
)


def on_comparison(
    records: Sequence[Record],
    baseline: Mapping[str, Entry],
    pairs: Sequence[Pair],
    named: Container[str],
    deterministic: bool,
) -> Iterator[str]:
    """Of the `pairs` that were compared, some were `named` as regressions."""
    turns = turned(pairs)
    fell = [(old, new) for old, new in pairs if turns.get(new.key) is False]
    yield from note("Turned from pass to fail", (new.key for _, new in fell), _MOST_TURNS_SHOWN)
    yield from note("Turned from fail to pass", filter(turns.get, turns), _MOST_TURNS_SHOWN)
    yield from sorted(
        {
            SAMPLE_MORE if new.output and is_new_output(old, new, deterministic) else _DRAW_MORE
            for old, new in fell
            if new.key not in named
        }
    )
    version_1 = baseline and not any(entry.id for entry in baseline.values())
    if any(new.outputs and not old.outputs for old, new in pairs) or (
        version_1 and any(record.kind == "votes" and not record.run for record in records)
    ):
        yield _NO_OUTPUTS


def on_changes(pairs: Sequence[Pair], plain: Sequence[Pair], deterministic: bool) -> Iterator[str]:
    """The `plain` pairs are those that were not confirmed."""
    changed = what_else_changed(pairs)
    yield from note("The input changed", (str(new.id) for _, new in changed["case"]))
    yield from note(
        "The context or expected output changed", (str(new.id) for _, new in changed["variant"])
    )
    yield from note(
        "The metric's criteria or options changed", (e.key for _, e in changed["setup"])
    )
    for field, what in (("judge", "judge model"), ("threshold", "threshold")):
        values = (
            (new.key, getattr(old, field), getattr(new, field)) for old, new in changed[field]
        )
        yield from note(f"The {what} changed", ("{} ({} to {})".format(*each) for each in values))
    unpooled = (
        new.key
        for old, new in plain
        if old.stopped_by != new.stopped_by and not is_new_output(old, new, deterministic)
    )
    yield from note("The stopping rule changed, so left out of the suite-wide test", unpooled)


def left_out(records: Sequence[Record], lead: str) -> Iterator[str]:
    cases = sorted((record for record in records if not record.run), key=lambda each: each.id)
    undecided = (each.id for each in cases if each.outcome is None and not each.skipped)
    settled = (each.key(series) for each in cases for series in each.series if series.settled)
    yield from note(f"{lead} for having no verdict", undecided)
    yield from note(f"{lead} for being skipped", (each.id for each in cases if each.skipped))
    yield from note(f"{lead} for being settled by a person's label", settled)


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


def note(what: str, ids: Iterable[str], shown: int = 5) -> Iterator[str]:
    if listed := list(dict.fromkeys(ids)):
        yield f"{what}: {some_of(listed, shown)}."
